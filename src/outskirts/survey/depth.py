"""How a survey's density of galaxies changes with redshift, and how even it is across the sky."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from scipy.spatial import KDTree

from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.core.sphere import directions
from outskirts.survey.footprint import Footprint, thinned
from outskirts.survey.sky import comoving

POWER = 2.5e4  # Mpc³: large-scale structure gives the count in a volume V a variance of this / V
_BINS = 80
_NEAREST = 0.002
_FADED = (0.0005, 0.998)  # the quantiles at which an end that is not cut is taken to end
_PENALTY = 3.0  # the gain in log likelihood that each further parameter of the curve must bring
_PATCHES = (6, 200)
_NOISE = 0.12  # the scatter between patches of an even survey that their size is chosen to give
_SAMPLE = 200_000


@dataclass(frozen=True, eq=False)
class Depth:
    """A smooth curve of the ``counts`` of galaxies per unit redshift, at the redshifts ``z``."""

    z: np.ndarray
    counts: np.ndarray

    @classmethod
    def fit(
        cls,
        z: np.ndarray,
        weight: np.ndarray | None,
        limits: tuple[float, float],
        solid_angle: float,
    ) -> "Depth":
        """The simplest curve that these redshifts allow, given the volume's walls and voids."""
        low, high = np.where(np.isfinite(limits), limits, np.quantile(z, _FADED))
        low = max(low, _NEAREST)
        high = max(high, low + 1e-3)
        # Bins and knots follow the galaxies, but leave no long stretch of redshift without any.
        grid = np.linspace(low, high, 25 * _BINS + 1)
        fine = np.histogram(z, len(grid) - 1, (low, high), weights=weight)[0].round(6)
        below = np.r_[0, fine.cumsum()]
        rank = below / max(below[-1], 1) + np.linspace(0, 1, len(grid))
        edges = np.unique(np.searchsorted(rank / rank[-1], np.linspace(0, 1, _BINS + 1)))
        counts, edges = np.diff(below[edges]), grid[edges]
        volume = np.diff(comoving(edges, Cosmology()) ** 3) / 3
        variance = np.clip(POWER / (volume * solid_angle), 1e-6, 4)
        middles, grid = (edges[1:] + edges[:-1]) / 2, grid[::5]
        fits = []
        for spline in _splines(edges):
            terms, score = _regress(spline(middles), counts, volume, variance)
            fits.append((score - _PENALTY * len(terms), spline(grid) @ terms))
        log_density = max(fits, key=lambda fit: fit[0])[1]
        return cls(grid, np.exp(log_density) * shell(grid, Cosmology()))

    @property
    def total(self) -> float:
        return float(np.trapezoid(self.counts, self.z))

    def density(self, z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
        """Galaxies per comoving Mpc³, times the solid angle. It is level beyond the curve."""
        return np.interp(np.asarray(z, float), self.z, self.counts / shell(self.z, cosmology))

    def volume(self, beyond: float = 0.0) -> float:
        """The Mpc³ per steradian of an even survey that samples as much large-scale structure."""
        counts = self.counts * (self.z >= min(beyond, self.z[-2]))
        crowding = np.trapezoid(counts**2 / shell(self.z, Cosmology()), self.z)
        return float(np.trapezoid(counts, self.z) ** 2 / crowding)


def shell(z: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    """Comoving Mpc³ per steradian and unit redshift."""
    return comoving(z, cosmology) ** 2 * LIGHT / cosmology.hubble(z)


def unevenness(
    ra: np.ndarray, dec: np.ndarray, z: np.ndarray, footprint: Footprint, depth: Depth
) -> float:
    """The fractional scatter in density between patches of sky, beyond what clustering explains.

    It is the larger of those for all the galaxies, which shows uneven completeness, and for the
    farther half, which shows uneven depth.
    """
    kept = thinned(ra, dec, _SAMPLE)
    places, z, rng = directions(ra[kept], dec[kept]), z[kept], np.random.default_rng(0)
    even = directions(*footprint.sample(_SAMPLE // 2, rng))
    excess = 0.0
    for beyond in (-np.inf, float(np.median(z))):
        chosen = places[z >= beyond]
        noise = POWER / (depth.volume(beyond) * footprint.solid_angle) + 1 / len(chosen)
        noise += 1 / len(even)
        patches = KDTree(even[: int(np.clip(_NOISE**2 / noise, *_PATCHES))])
        area, count = (
            np.bincount(patches.query(points)[1], minlength=patches.n) / len(points)
            for points in (even, chosen)
        )
        allowed = noise * (patches.n + 3 * np.sqrt(2 * patches.n))
        excess = max(excess, np.sum((count - area) ** 2 / area) - allowed)
    return float(np.sqrt(excess))


def _splines(edges: np.ndarray) -> Iterator[BSpline]:
    """Bases of ever more freedom: polynomials up to the cubic, and then cubic splines."""
    for degree, pieces in [(0, 1), (1, 1), (2, 1), (3, 1), (3, 2), (3, 4), (3, 8), (3, 16)]:
        inner = np.quantile(edges, np.linspace(0, 1, pieces + 1))
        if degree + pieces < len(edges):
            yield BSpline(np.pad(inner, degree, "edge"), np.eye(degree + pieces), degree)


def _regress(
    basis: np.ndarray, counts: np.ndarray, volume: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, float]:
    """The terms of log density that best fit negative binomial counts, and the log likelihood."""
    terms = np.full(basis.shape[1], np.log(max(counts.sum(), 1) / volume.sum()))
    floor = terms[0] - 20
    for _ in range(60):
        mean = volume * np.exp(basis @ terms)
        root = np.sqrt(mean / (1 + variance * mean))
        step = np.linalg.lstsq(basis * root[:, None], root * (counts / mean - 1))[0]
        terms = np.maximum(terms + step / max(1, np.abs(step).max() / 2), floor)
        if np.abs(step).max() < 1e-5:
            break
    mean = volume * np.exp(basis @ terms)
    return terms, np.sum(
        counts * np.log(mean) - (counts + 1 / variance) * np.log1p(variance * mean)
    )
