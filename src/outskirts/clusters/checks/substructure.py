"""Two tests for a disturbed cluster: Dressler & Shectman 1988, and Gaussian velocities."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import ndtr

from outskirts.survey.field import Field

MIN_GALAXIES = 20
MAX_GALAXIES = 2000  # a richer cluster is thinned evenly in radius
NEIGHBOURS = 10
CLIP = 3.0  # dispersions
_SHUFFLES = 1999  # so that the smallest p-value is 0.0005
_BATCHES = (0, 48, 128, 384, 1024, _SHUFFLES)  # where each starts
_ENOUGH = 20  # shuffles that beat the data, after which p is known to a fifth of itself
_NULL_SIZES = (20, 30, 50, 100, 300)  # the statistic's distribution changes slowly with size
_CLIPPED_WIDTH = 0.985  # of a Gaussian, once clipping has settled
_PER_RING, _MAX_RINGS = 20, 10  # so a ring has at most 200 galaxies, numbered in one byte


@dataclass(frozen=True, eq=False)
class Substructure:
    """The p-values, from ``count`` galaxies. ``delta`` is NaN for a galaxy that was not tested."""

    count: int
    delta: np.ndarray
    ds_p: float = np.nan
    gaussian_p: float = np.nan


def find_substructure(field: Field, aperture: float, sigma: float, seed: int = 0) -> Substructure:
    """Test the galaxies within ``aperture`` (Mpc). Clipping starts from ``sigma`` (km/s).

    Classes play no part, since a choice of members trims the velocities in a way of its own.
    """
    rows = np.flatnonzero((field.radius < aperture) & (field.error < sigma / 2))
    if len(rows) < MIN_GALAXIES:
        return Substructure(len(rows), np.full(len(field), np.nan))
    rows = rows[np.lexsort((field.velocity[rows], field.radius[rows].round(9)))]
    velocity, delta = field.velocity[rows], np.full(len(field), np.nan)
    start = np.abs(velocity) < CLIP * sigma
    if start.sum() >= MIN_GALAXIES:
        start = _clipped(velocity, start)
    rows = rows[start]
    if len(rows) < MIN_GALAXIES or np.ptp(field.velocity[rows]) == 0:
        return Substructure(len(rows), delta)
    if len(rows) > MAX_GALAXIES:
        rows = rows[np.linspace(0, len(rows) - 1, MAX_GALAXIES).round().astype(int)]
    velocity, position = field.velocity[rows], np.column_stack([field.east, field.north])[rows]
    delta[rows], ds_p = _dressler_shectman(position, velocity, seed)
    null = _gaussian_null(min(_NULL_SIZES, key=lambda size: abs(size - len(rows))))
    gaussian_p = float(np.sum(null >= _anderson_darling(velocity)) + 1) / (len(null) + 1)
    return Substructure(len(rows), delta, ds_p, gaussian_p)


def _clipped(velocity: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Which velocities stay within `CLIP` standard deviations of the mean of those that stay."""
    for _ in range(20):
        square = (velocity - velocity @ kept / kept.sum()) ** 2
        within = square <= CLIP**2 * (square @ kept) / kept.sum()
        if (within == kept).all():
            break
        kept = within
    return kept


def _dressler_shectman(
    position: np.ndarray, velocity: np.ndarray, seed: int
) -> tuple[np.ndarray, float]:
    """Each galaxy's deviation, and the p-value of their sum. Galaxies come in order of radius.

    Velocities are shuffled within rings, as a relaxed cluster's dispersion also falls outward.
    Shuffling stops once p is plainly large (Besag & Clifford 1991).
    """
    count, group = len(velocity), NEIGHBOURS + 1
    nearest = KDTree(position).query(position, group)[1].ravel()
    starts = group * np.arange(count + 1)
    mean = csr_array(
        (np.full(nearest.size, 1 / group, np.float32), nearest, starts), (count, count)
    )

    def deviations(u: np.ndarray) -> np.ndarray:
        local = mean @ u
        variance = np.maximum(mean @ u**2 - local**2, 0) * group / NEIGHBOURS
        return np.sqrt(group * (local**2 + (np.sqrt(variance) - 1) ** 2))

    scaled = ((velocity - velocity.mean()) / velocity.std(ddof=1)).astype(np.float32)
    delta, beaten = deviations(scaled), np.empty(0, bool)
    n_rings = min(count // _PER_RING, _MAX_RINGS)
    rings = [scaled[k * count // n_rings : (k + 1) * count // n_rings] for k in range(n_rings)]
    orders = [_orders(len(ring), seed)[:, k:] for k, ring in enumerate(rings)]
    for start, stop in pairwise(_BATCHES):
        parts = [x.take(order[:, start:stop]) for x, order in zip(rings, orders, strict=True)]
        beaten = np.append(beaten, deviations(np.concatenate(parts)).sum(axis=0) >= delta.sum())
        if beaten.sum() >= _ENOUGH:
            return delta, _ENOUGH / float(np.flatnonzero(beaten)[_ENOUGH - 1] + 1)
    return delta, float(beaten.sum() + 1) / (len(beaten) + 1)


@lru_cache(maxsize=256)
def _orders(size: int, seed: int) -> np.ndarray:
    """Shuffles in columns. They are costly, so rings share them, each starting at its own."""
    places = np.tile(np.arange(size, dtype=np.uint8), (_SHUFFLES + _MAX_RINGS, 1))
    return np.random.default_rng(seed).permuted(places, axis=1).T.copy()


def _anderson_darling(velocity: np.ndarray) -> float:
    """The distance of clipped velocities from a clipped Gaussian of their mean and width."""
    count, tail = len(velocity), ndtr(-CLIP * _CLIPPED_WIDTH)
    share = ndtr(_CLIPPED_WIDTH * (np.sort(velocity) - velocity.mean()) / velocity.std())
    share = np.clip((share - tail) / (1 - 2 * tail), 0.1 / count, 1 - 0.1 / count)
    return float(-count - np.arange(1, 2 * count, 2) @ np.log(share * (1 - share[::-1])) / count)


@cache
def _gaussian_null(size: int) -> np.ndarray:
    """The statistic of Gaussian samples that were clipped as the data are."""
    samples = np.random.default_rng(size).normal(size=(_SHUFFLES, size))
    return np.array([_anderson_darling(v[_clipped(v, np.abs(v) < CLIP)]) for v in samples])
