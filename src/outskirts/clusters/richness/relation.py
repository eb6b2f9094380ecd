"""The distribution of mass at a given count, fitted to the clusters' kinematic masses.

The kinematic masses are noisy but set the scale; the counts are precise but have none. To fit mass
given count, and not the reverse, leaves the fit unbiased where clusters were chosen by their
counts, and builds in that light clusters are commoner than heavy ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from outskirts.clusters.richness.counting import Counts

# Kinematic errors hide so small a scatter, so the fit may only raise these: that of a rich cluster
# in dex, and the further one of a cluster of one galaxy, which falls as the root of the count.
LEAST_SCATTER, LEAST_NOISE = 0.07, 0.5
_UNCOVERED = 0.3  # dex of further scatter for a cluster that is not covered at all
_TAILS = 6.0  # the degrees of freedom of Student's t, which lets a few clusters lie far off
_SPREAD = 1.0843  # half of its 68% interval
# Priors on the terms of `_design`, which matter only where the clusters are few.
_MEANS, _WIDTHS = np.array([14.0, 1.0, 0, 0, 0]), np.array([2.0, 0.2, 0.05, 0.5, 0.1])
_MOST = 3000  # clusters that are fitted, besides the richest 500
_STEP = 3  # of the grid of masses, in the fit


@dataclass(frozen=True)
class Relation:
    """log10 M200c is `_design` times ``terms``, about the ``pivot`` in log volume and density."""

    pivot: tuple[float, float]
    terms: np.ndarray
    covariance: np.ndarray
    scatter: float
    noise: float
    n_clusters: int

    def predict(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """The median log mass at each count, and its 68% width with the fit's own error."""
        design = _design(counts, self.pivot)
        own = np.einsum("ij,jk,ik->i", design, self.covariance, design)
        return design @ self.terms, np.sqrt(_variance(counts, self.scatter, self.noise) + own)

    @property
    def density(self) -> float:
        """The survey's density, per comoving Mpc³, where its clusters typically are."""
        return 10 ** self.pivot[1]

    def mass_of(self, volume: np.ndarray) -> np.ndarray:
        """The log mass whose mean count is that in this volume, by the power law at the pivot."""
        return self.terms[0] + self.terms[1] * (np.log10(volume) - self.pivot[0])

    def summary(self) -> dict[str, float]:
        return {
            "n_clusters": self.n_clusters,
            "pivot": 10 ** self.pivot[0] * self.density,
            "log_m200c_at_pivot": self.terms[0],
            "slope": self.terms[1],
            "scatter": self.scatter,
            "density": self.density,
        }

    def volume_of(self, log_mass: np.ndarray) -> np.ndarray:
        """The inverse of `mass_of`."""
        return 10 ** (self.pivot[0] + (log_mass - self.terms[0]) / self.terms[1])


def fit_relation(counts: Counts, likelihood: np.ndarray, grid: np.ndarray) -> Relation:
    """``likelihood`` has a row for each cluster, over the ``grid`` of log masses."""
    logs = np.log10([counts.volume, counts.density])
    pivot = tuple(np.average(logs, axis=1, weights=counts.seen).tolist())
    order = np.lexsort((counts.volume, -counts.seen))
    some = np.r_[order[:500], order[500 :: max(len(order) // _MOST, 1)]]
    counts = counts.take(some)
    design = _design(counts, pivot)
    grid, likelihood = _extended(grid[::_STEP], likelihood[some, ::_STEP])

    def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
        variance = _variance(counts, *x[-2:])
        miss = grid - (design @ x[:-2])[:, None]
        joint = likelihood * prior(miss, np.sqrt(variance)[:, None])
        total = joint.sum(axis=1)
        pull = joint * (_TAILS + 1) * miss / (_TAILS * variance[:, None] / _SPREAD**2 + miss**2)
        by_mean = pull.sum(axis=1) / total
        by_variance = ((pull * miss).sum(axis=1) / total - 1) / variance
        off = (x[:-2] - _MEANS) / _WIDTHS
        by_width = x[-2] * by_variance.sum(), x[-1] * by_variance @ (1 / (counts.seen + 1))
        slope = np.r_[off / _WIDTHS - by_mean @ design, np.negative(by_width)]
        return (off @ off / 2 - np.log(total).sum()) / len(some), slope / len(some)

    share = likelihood / likelihood.sum(axis=1, keepdims=True)
    mean = share @ grid
    start = np.r_[np.average(mean, weights=counts.seen), _MEANS[1:], LEAST_SCATTER, LEAST_NOISE]
    bounds = [(None, None)] * len(_MEANS) + [(LEAST_SCATTER, 1), (LEAST_NOISE, 2)]
    *terms, scatter, noise = minimize(cost, start, jac=True, bounds=bounds, tol=1e-11).x
    variance = share @ grid**2 - mean**2 + _variance(counts, scatter, noise)
    covariance = np.linalg.inv(design.T / variance @ design + np.diag(_WIDTHS**-2.0))
    return Relation(pivot, np.array(terms), covariance, float(scatter), float(noise), len(order))


def prior(miss: np.ndarray, width: np.ndarray) -> np.ndarray:
    """The density, but for a constant, of lying this far from the median."""
    return (1 + (miss * _SPREAD / width) ** 2 / _TAILS) ** (-(_TAILS + 1) / 2) / width


def _design(counts: Counts, pivot: tuple[float, ...]) -> np.ndarray:
    """A low count is more often a light group's luck; a shallow survey sees mostly centrals."""
    x, depth = np.log10(counts.volume) - pivot[0], np.log10(counts.density) - pivot[1]
    return np.c_[np.ones(len(x)), x, x**2, 1 / (counts.seen + 1), depth]


def _variance(counts: Counts, scatter: float, noise: float) -> np.ndarray:
    return scatter**2 + noise**2 / (counts.seen + 1) + (_UNCOVERED * (1 - counts.coverage)) ** 2


def _extended(grid: np.ndarray, likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The network knows no mass below its prior, so there the likelihood stays as at its edge."""
    edge = (likelihood > 0).argmax(axis=1) + 1
    level = likelihood[np.arange(len(edge)), edge][:, None]
    below = grid[0] - (grid[1] - grid[0]) * np.arange(10, 0, -1)
    inside = np.where(np.arange(len(grid)) < edge[:, None], level, likelihood)
    return np.r_[below, grid], np.hstack([np.repeat(level, len(below), axis=1), inside]) + 1e-9
