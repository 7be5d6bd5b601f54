"""Conjugate emission families."""
