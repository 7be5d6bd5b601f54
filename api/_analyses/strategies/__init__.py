"""Whether people move among the eye states in distinct ways."""
