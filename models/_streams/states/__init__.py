"""Hidden states in time, each a mixture of components."""
