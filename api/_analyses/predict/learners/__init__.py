"""The classifiers of a label, one a file. Each learns and tunes on the training trials alone."""
