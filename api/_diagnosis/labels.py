def check_request(*a, **k):
    raise NotImplementedError
