def predict_labels(*a, **k):
    raise NotImplementedError
