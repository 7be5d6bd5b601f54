"""What a model observes: each stream explains one channel of the data."""
