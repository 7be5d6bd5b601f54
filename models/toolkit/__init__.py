"""The functions from which the built-in streams and moves are made, for writing your own."""
