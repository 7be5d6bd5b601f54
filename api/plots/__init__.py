"""Every figure of the reports, as a function that draws on Matplotlib axes and returns them.

A figure with one panel returns its `Axes`, and one with several returns a list. Without `ax`, it makes a
new pyplot figure. For several panels, `ax` is that many axes, or one whose place they share.
"""

import lazy_loader

# The names are listed in `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
