"""The most massive hosts that each galaxy ever had, from SubLink trees, with a cache."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from outskirts.core.errors import InputError, require, warn
from outskirts.core.progress import log
from outskirts.io import store
from outskirts.simulations.catalogue import MAX_HOST_SNAPSHOTS
from outskirts.simulations.subfind import sublink

_FIELD = "Group_M_Mean200"
_KIND = "host masses"


@dataclass(frozen=True)
class _Cached:
    key: str
    masses: np.ndarray  # in the trees' own unit


def host_masses(
    run: Path,
    snapshot: int,
    ids: np.ndarray,
    *,
    h: float,
    trees: Path | None = None,
    cache: Path | None = None,
) -> np.ndarray:
    """The largest few host M200m along each subhalo's main branch, the present included.

    Parameters
    ----------
    run
        The simulation's folder, which holds ``postprocessing/trees/SubLink``.
    snapshot, ids
        The snapshot number, and SubfindIDs at that snapshot.
    h
        H0 / (100 km/s/Mpc). The trees do not record it.
    trees
        The folder of the tree files, if they lie elsewhere.
    cache
        The folder in which to keep the result. By default ``$XDG_CACHE_HOME/outskirts`` or
        ``~/.cache/outskirts``. If it cannot be written, the trees are read each time.

    Returns
    -------
    numpy.ndarray
        For each ID a row of falling masses in Msun, or of NaN if the trees do not hold it.
    """
    distinct, inverse = np.unique(ids, return_inverse=True)
    require(
        distinct.dtype.kind in "iu" and np.all((distinct >= 0) & (distinct < 2**31)),
        "History labels need SubfindIDs, which are rows of the group catalogue.",
    )
    distinct = distinct.astype(np.int64)
    files = sublink.tree_files(run, trees)
    key = joblib.hash((_KIND, int(snapshot), distinct, [_identity(path) for path in files]), "sha1")
    path = (cache or _default_cache()) / f"history-{key}.h5"
    masses = _recall(path, key)
    if masses is None:
        masses = np.full((len(distinct), MAX_HOST_SNAPSHOTS), np.nan, np.float32)
        for branches in sublink.main_branches(files, snapshot, distinct, [_FIELD]):
            masses[branches.which] = branches.largest(_FIELD, MAX_HOST_SNAPSHOTS)
        _remember(path, _Cached(key, masses))
    sublink.check_complete(run, files, snapshot, distinct, np.isfinite(masses[:, 0]))
    return masses[inverse] * np.float64(sublink.MASS_UNIT / h)


def _identity(path: Path) -> tuple[str, int, int, int]:
    """Changes whenever the file does. Unlike the modification time, ctime cannot be set back."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outskirts"


def _recall(path: Path, key: str) -> np.ndarray | None:
    with suppress(InputError, OSError):  # absent or damaged
        cached = store.read(path, _KIND, _Cached)
        if cached.key == key:
            log.info("Using the host histories cached in %s", path)
            return cached.masses
    return None


def _remember(path: Path, cached: _Cached) -> None:
    try:
        store.write(path, _KIND, cached)
    except OSError as error:
        warn(
            f"Cannot cache the host histories in {path.parent} ({error.strerror}), so the trees "
            "will be read again next time. Set XDG_CACHE_HOME to a folder that you can write."
        )
