"""Bayesian models of where people look and what they say."""

import lazy_loader

# So that `import gazezoo` does not wait for JAX. The names are listed in `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
