"""Files to tidy tables, and tables to model arrays."""

import lazy_loader

# Reading files does not need JAX. The names are listed in `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
