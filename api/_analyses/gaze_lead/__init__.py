"""How long before a word the area looked at predicts it."""
