"""Generative models as pure JAX functions over Equinox pytrees."""

import lazy_loader

# The readers raise this package's errors, and should not wait for JAX. `__init__.pyi` lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
