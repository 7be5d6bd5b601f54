"""The phase study: fit, scores, tables and a summary in words."""
