"""Which files each export writes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from outskirts.clusters.result import MembersResult
from outskirts.core.errors import require
from outskirts.exports import ds9, explore, journal, votable
from outskirts.exports.content import classified

EXPORTS: dict[str, dict[str, Callable[[MembersResult, Path], None]]] = {
    "journal": {
        "clusters.tex": journal.clusters_latex,
        "clusters.mrt": journal.clusters_mrt,
        "galaxies.mrt": journal.galaxies_mrt,
    },
    "votable": {"galaxies.vot": votable.galaxies, "clusters.vot": votable.clusters},
    "ds9": {"galaxies.reg": ds9.write},
}


def check_exports(exports: str | Sequence[str]) -> list[str]:
    """The names as a list, if all are known. Call it before long work."""
    names = [exports] if isinstance(exports, str) else list(exports)
    for name in names:
        require(name in EXPORTS, f"There is no export {name!r}. Choose from {', '.join(EXPORTS)}.")
    return names


def run_files(
    result: MembersResult, exports: str | Sequence[str] = ()
) -> dict[str, Callable[[Path], object]]:
    """What writes ``explore.html`` and the files beside it, and each file of these exports.

    Parameters
    ----------
    exports : str or list of str
        Also write files for other tools: any of ``"journal"``, ``"votable"`` and ``"ds9"``.
    """
    writers: dict[str, Callable[[MembersResult, Path], None]] = {}
    for name in check_exports(exports):
        writers |= EXPORTS[name]
    if (np.isnan(result.catalogue.ra) & result.catalogue.used).any():
        require(not writers, "This run kept too few positions to export. Run members again.")
        return {}
    if not len(result.clusters):
        return {}
    if "galaxies.mrt" in writers and next(classified(result), None) is None:
        del writers["galaxies.mrt"]  # the format has no empty table
    exported = {file: partial(write, result) for file, write in writers.items()}
    return explore.writers(result) | exported
