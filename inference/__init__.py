"""Moves and NumPyro kernels."""
