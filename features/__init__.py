"""Files to tidy tables, and tables to model arrays."""
