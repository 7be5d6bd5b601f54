"""Topics of words, which each phase weighs in its own way."""
