"""Where a galaxy cluster's influence ends, and which galaxies belong to it.

The public names are listed in ``__init__.pyi`` and imported on first use, which keeps the
command's start-up fast.
"""

import lazy_loader

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _public(name)
