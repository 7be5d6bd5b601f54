"""The laws of the phases."""
