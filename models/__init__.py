"""Generative models as pure JAX functions over Equinox pytrees."""
