"""Conditionals, moves and kernels of the phase model."""
