"""Ways to fit the relevance vector machine."""
