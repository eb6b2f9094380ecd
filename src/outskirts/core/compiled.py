"""Numba compilation, with the options that every kernel shares."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from outskirts.core.progress import log

# Lets sums vectorise, but keeps NaN and infinity, unlike ``fastmath=True``. Test for them with
# ``np.isnan``: Numba's ``np.isfinite`` subtracts a number from itself, which these optimise away.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def compiled(function: Callable[..., Any], **more: Any) -> Callable[..., Any]:
    """Compile on first call, release the GIL, and cache the code if any folder is writable."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"} | more
    function.__qualname__ += "_" + _digest(function.__code__.co_filename)  # it names the cache
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        return numba.njit(**options)(function)


@cache
def _digest(file: str) -> str:
    """A hash of this module, of `simd`, and of the files beside a kernel's own that it mentions.

    Numba notices a change only to a kernel's own file, though the code and constants that it
    imports are compiled into it. So a kernel may take those only from these.
    """
    own = Path(file)
    text = own.read_text("utf-8") if own.is_file() else ""
    used = [Path(__file__), Path(__file__).with_name("simd.py")]
    used += sorted(path for path in own.parent.glob("*.py") if path.stem in text)
    return hashlib.sha256(b"".join(path.read_bytes() for path in used)).hexdigest()[:12]


def in_place(function: Callable[..., Any], **more: Any) -> Callable[..., Any]:
    """`compiled`, for a kernel that makes no array and so need not count references to any.

    It is inlined into its callers. Otherwise a fresh compilation and a cached one would call two
    differently optimised copies of it, and round differently.
    """
    return compiled(function, _nrt=False, forceinline=True, **more)


class _Notice(event.Listener):
    """Says why a first run is slow. Numba has this event only for code that it has not cached."""

    given = False

    def on_start(self, compiling: Any) -> None:
        module = compiling.data["dispatcher"].__module__ or ""  # a user's code comes here too
        if not self.given and module.startswith("outskirts."):
            log.info("Compiling for this machine, which takes about half a minute, once")
            self.given = True

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Notice())
