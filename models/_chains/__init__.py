"""Timelines, and the filters that run along them."""
