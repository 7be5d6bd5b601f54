"""The classifiers that an expertise study can evaluate, one a file."""
