"""The interfaces of the parts that a user can add to a model."""
