"""The turnaround radius, from the stacked radial velocities around all clusters."""

from dataclasses import dataclass

import numpy as np

from outskirts.simulations.catalogue import CENTRAL, Catalogue

REACH = 8.0  # R200m
BIN_WIDTH = 0.25  # R200m
MIN_PAIRS = 10  # in a bin, for its mean to count


@dataclass(frozen=True)
class InfallProfile:
    """The radial velocities (in v_c) of ``n_pairs`` around each radius (in R200m)."""

    radius: np.ndarray
    mean: np.ndarray
    n_pairs: np.ndarray
    mean_square: np.ndarray


def infall_profile(snapshot: Catalogue) -> InfallProfile:
    """Stack all clusters. The means are NaN in a bin with too few pairs."""
    n_bins = round(REACH / BIN_WIDTH)
    totals, count = np.zeros((2, n_bins)), np.zeros(n_bins, np.int64)
    for cluster, galaxy in snapshot.pairs_within(REACH * snapshot.r200m):
        r = snapshot.distance(cluster, galaxy)
        used = (r > CENTRAL) & (r < REACH)
        bins = (r[used] / BIN_WIDTH).astype(int)
        outward = snapshot.radial_velocity(cluster[used], galaxy[used])
        totals += [np.bincount(bins, outward**power, n_bins) for power in (1, 2)]
        count += np.bincount(bins, minlength=n_bins)
    mean, square = totals / np.where(count >= MIN_PAIRS, count, np.nan)
    return InfallProfile(BIN_WIDTH * (np.arange(n_bins) + 0.5), mean, count, square)


def turnaround_radius(profile: InfallProfile) -> float | None:
    """Where infall outside R200m gives way to expansion, in R200m, or ``None`` if it does not.

    Of several crossings this takes the one with the most net infall inside it, so that noise in
    a single bin does not decide.
    """
    used = (profile.radius > 1) & np.isfinite(profile.mean)
    radius, mean = profile.radius[used], profile.mean[used]
    if len(mean) < 2:
        return None
    last = int(np.argmin(np.cumsum(mean)))
    if mean[last] >= 0 or last == len(mean) - 1:
        return None
    return float(np.interp(0, mean[last : last + 2], radius[last : last + 2]))


def quietest_radius(profile: InfallProfile) -> float | None:
    """The middle of the bin outside R200m with the least mean squared radial velocity.

    This is the turnaround radius of Farid et al. (arXiv:2205.01700). It is ``None`` if that bin is
    the first or the last, and so no minimum.
    """
    used = (profile.radius > 1) & np.isfinite(profile.mean_square)
    least = int(np.argmin(profile.mean_square[used])) if used.any() else 0
    return float(profile.radius[used][least]) if 0 < least < used.sum() - 1 else None
