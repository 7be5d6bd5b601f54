"""A process and its streams, put together."""
