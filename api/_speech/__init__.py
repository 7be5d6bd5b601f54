"""How words follow gaze: the lead that predicts them best, and the topics that go with each area."""
