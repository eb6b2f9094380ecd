"""The null test: what slope and scatter would appear if every cluster had the same profile?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outskirts.boundary.radii import Radii
from outskirts.boundary.radius import bins as radius
from outskirts.boundary.radius import crossing
from outskirts.boundary.radius.layout import Bins, Layout

SHUFFLES = 199
RING = 0.02  # dex; galaxies this close in r / R200m count as being at the same radius
MASS_SLICE = 0.25  # dex; across a whole mass bin, a trend with mass would still pass for scatter


@dataclass(frozen=True)
class NullTest:
    """Results with the logits shuffled among galaxies at the same r / R200m.

    Shuffles among all masses give the mean ``slope``, its ``slope_scatter``, and each mass bin's
    ``r0``. Shuffles among clusters of like mass give ``r0_p16`` and ``r0_p84``. A ``p_`` value is
    the chance of a slope as far from the mean, or a scatter as wide, as the measured one.
    """

    slope: float
    slope_scatter: float
    p_slope: float
    r0: np.ndarray
    r0_p16: np.ndarray
    r0_p84: np.ndarray
    p_scatter: np.ndarray


def rings(log_radius: np.ndarray) -> np.ndarray:
    """A number for each galaxy that it shares with those at the same radius."""
    return np.floor(log_radius / RING).astype(int)


def shuffled(
    values: np.ndarray, group: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """`SHUFFLES` copies of the values, each permuted within every group."""
    order = np.argsort(group, kind="stable")
    first = np.searchsorted(group[order], group[order])
    for _ in range(SHUFFLES):
        yield values[crossing.permutation(order, first, rng.random(len(order)))]


def p_value(as_extreme: np.ndarray) -> np.ndarray:
    """From which shuffles (the first axis) were as extreme as the measurement."""
    return (1 + np.sum(as_extreme, axis=0)) / (1 + len(as_extreme))


def null_test(layout: Layout, logits: np.ndarray, measured: Radii, seed: int) -> NullTest:
    """Repeat the measurement on shuffled logits."""
    bins, once = layout.bins, layout.bins.counts[:, :1].copy()
    mixed, alike = (shuffled_splits(layout, logits, seed, by_mass) for by_mass in (False, True))
    log_r0 = np.array([radius.medians(bins, splits, once)[:, 0] for splits in mixed])
    low, high, p_scatter = scatter_test(bins, alike, measured)
    typical = [
        np.ma.median(np.ma.masked_invalid(x), axis=0).filled(np.nan) for x in (log_r0, low, high)
    ]
    r0, p16, p84 = np.where([row.r0 > 0 for row in measured.bins], 10 ** np.array(typical), np.nan)
    return NullTest(*slope_test(bins, mixed, measured), r0, p16, p84, p_scatter)


def shuffled_splits(layout: Layout, logits: np.ndarray, seed: int, by_mass: bool) -> np.ndarray:
    """Best splits (shuffles, clusters), shuffling among all masses or only among like ones."""
    bins, group = layout.bins, rings(layout.near_log_radius)
    if by_mass:
        kinds = np.floor(bins.log_mass / MASS_SLICE) * (len(bins) + 1) + bins.of_cluster + 1
        kind = np.unique(kinds, return_inverse=True)[1]
        group = group * (kind.max() + 1) + np.repeat(kind, np.diff(layout.near.starts))
    shuffles = shuffled(logits[layout.near.rows], group, np.random.default_rng([seed, 3, by_mass]))
    return np.array([radius.best_splits(layout, each) for each in shuffles])


def slope_test(bins: Bins, splits: np.ndarray, measured: Radii) -> tuple[float, float, float]:
    """The mean and the scatter of the shuffles' slopes, and the p value."""
    once = np.ones((len(bins.log_mass), 1), np.uint8)
    slopes = np.concatenate([radius.slopes(bins.log_mass, each, once) for each in splits])
    slopes = slopes[np.isfinite(slopes)]
    if np.isnan(measured.fit.slope) or len(slopes) < 2:
        return np.nan, np.nan, np.nan
    as_far = np.abs(slopes - slopes.mean()) >= abs(measured.fit.slope - slopes.mean())
    return float(slopes.mean()), float(slopes.std(ddof=1)), float(p_value(as_far))


def scatter_test(bins: Bins, splits: np.ndarray, measured: Radii) -> tuple[np.ndarray, ...]:
    """The 16th and 84th percentiles (shuffles, bins), and each mass bin's p value."""
    low, high = np.moveaxis(radius.scatter(bins, splits), 0, -1)
    width = np.log10([row.r0_p84 / row.r0_p16 for row in measured.bins])
    p = p_value(~(high - low < width))  # a percentile with no transition is as wide as any
    return low, high, np.where(np.isfinite(width), p, np.nan)
