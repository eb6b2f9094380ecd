"""Where a galaxy cluster's influence ends, and which galaxies belong to it.

The public names are listed in ``__init__.pyi`` and imported on first use, which keeps the
command's start-up fast.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
