"""Two tests for substructure: Dressler & Shectman 1988, and Anderson-Darling for Gaussianity."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr

from outskirts.survey.sky import Field

MIN_GALAXIES = 20
MAX_GALAXIES = 2000  # a richer cluster is thinned evenly in radius
CLIP = 3.0  # dispersions
_SAMPLES = 1999  # so that the smallest p-value is 0.0005
_NULL_SIZES = (20, 30, 50, 100, 300)  # the statistic's distribution changes slowly with size
_CLIPPED_WIDTH = 0.985  # of a Gaussian, once clipping has settled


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
    rows = _tested(field, aperture, sigma)
    delta = np.full(len(field), np.nan)
    if len(rows) < MIN_GALAXIES or np.ptp(field.velocity[rows]) == 0:
        return Substructure(len(rows), delta)
    if len(rows) > MAX_GALAXIES:
        rows = rows[np.linspace(0, len(rows) - 1, MAX_GALAXIES).round().astype(int)]
    from outskirts.diagnostics.dressler_shectman import dressler_shectman  # Numba loads slowly

    east = field.east[rows].astype(float)
    north = field.north[rows].astype(float)
    velocity = field.velocity[rows].astype(float)
    delta[rows], ds_p = dressler_shectman(east, north, velocity, np.random.default_rng(seed))
    null = _gaussian_null(min(_NULL_SIZES, key=lambda size: abs(size - len(rows))))
    gaussian_p = float(np.sum(null >= _anderson_darling(velocity)) + 1) / (len(null) + 1)
    return Substructure(len(rows), delta, ds_p, gaussian_p)


def _tested(field: Field, aperture: float, sigma: float) -> np.ndarray:
    """The galaxies to test, in order of radius, so that the input's order does not matter."""
    rows = np.flatnonzero((field.radius < aperture) & (field.error < sigma / 2))
    if len(rows) < MIN_GALAXIES:
        return rows
    rows = rows[np.lexsort((field.velocity[rows], field.radius[rows].round(9)))]
    kept = np.abs(field.velocity[rows]) < CLIP * sigma
    if kept.sum() >= MIN_GALAXIES:
        kept = _clipped(field.velocity[rows], kept)
    return rows[kept]


def _clipped(velocity: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Which velocities stay within `CLIP` standard deviations of the mean of those that stay.

    Each row is a sample of its own.
    """
    for _ in range(20):
        count = kept.sum(axis=-1, keepdims=True)
        square = (velocity - np.vecdot(velocity, kept)[..., None] / count) ** 2
        within = square <= CLIP**2 * np.vecdot(square, kept)[..., None] / count
        if (within == kept).all():
            break
        kept = within
    return kept


def _anderson_darling(velocity: np.ndarray) -> np.ndarray:
    """A² = -n - Σ (2i - 1) ln[F(i) (1 - F(n + 1 - i))] / n, for F that of a clipped Gaussian.

    Each row is a sample of its own.
    """
    n = velocity.shape[-1]
    tail = ndtr(-CLIP * _CLIPPED_WIDTH)
    offset = np.sort(velocity) - velocity.mean(axis=-1, keepdims=True)
    cdf = ndtr(_CLIPPED_WIDTH * offset / np.sqrt(np.vecdot(offset, offset) / n)[..., None])
    cdf = np.clip((cdf - tail) / (1 - 2 * tail), 0.1 / n, 1 - 0.1 / n)
    return -n - np.log(cdf * (1 - cdf[..., ::-1])) @ np.arange(1, 2 * n, 2) / n


@cache
def _gaussian_null(size: int) -> np.ndarray:
    """The statistic of Gaussian samples that were clipped as the data are, in no order."""
    samples = np.random.default_rng(size).normal(size=(_SAMPLES, size))
    kept = _clipped(samples, np.abs(samples) < CLIP)
    counts = kept.sum(axis=1)
    alike = (samples[kept & (counts == n)[:, None]].reshape(-1, n) for n in np.unique(counts))
    return np.concatenate([_anderson_darling(each) for each in alike])
