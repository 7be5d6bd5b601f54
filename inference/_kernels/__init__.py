"""Sweeps of moves, as NumPyro kernels."""
