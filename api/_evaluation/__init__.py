"""What every study that predicts a label shares: label joins, folds, a classifier, tuning and tests."""
