"""How much a fit depends on the number of topics that it starts from."""
