"""Fitting any model: sampling with checkpoints, labels, estimates and storage."""
