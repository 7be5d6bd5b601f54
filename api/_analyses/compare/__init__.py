"""Whether people differ with a label."""
