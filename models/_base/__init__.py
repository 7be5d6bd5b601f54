"""Errors, compilation, and arithmetic that only gazezoo's own code uses."""
