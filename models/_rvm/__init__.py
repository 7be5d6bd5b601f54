"""The multiple-kernel multinomial-probit relevance vector machine."""
