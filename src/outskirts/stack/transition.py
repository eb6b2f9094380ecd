"""The 3D radius at which half of the galaxies are cluster-like, from one number per galaxy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from outskirts.clusters.populations.deproject import MIN_CLUSTERS, Bootstrap, binned, spread
from outskirts.clusters.populations.places import RADII

# In R200m: about 0.5 and 5 splashback radii, which are the default labels of `boundary`.
INNER, OUTER = 0.63, 6.4
GRID = np.geomspace(0.2, 5, 81)  # where a transition is sought
FEWEST = 15  # galaxies inside INNER, and beyond OUTER
LEAST_SIGMAS = 3.0
LEAST_AUROC = 0.6  # a weaker trend could be what is left of a selection effect
CALIBRATION = 0.03  # how far the network's radii are off in the boxes that it was trained on
NAMES = ("r0", "r0_low", "r0_high", "r_reach")

_CENTRES, _WIDTHS = (a.reshape(-1, 1) for a in np.meshgrid(GRID, np.geomspace(0.08, 0.8, 8)))
_STEPS, _CURVES = (expit(np.log(_CENTRES / r) / _WIDTHS) for r in (RADII, GRID))
_BINS = 48
_SMOOTHING = 0.06  # of the logit, as a share of the labelled galaxies in order of their values


@dataclass(frozen=True)
class Transition:
    """Radii in R200m. One that cannot be measured is NaN, with the ``reason``."""

    r0: float = np.nan
    r0_error: float = np.nan
    r0_low: float = np.nan
    r0_high: float = np.nan
    r_reach: float = np.nan
    r_reach_error: float = np.nan
    auroc: float = np.nan
    sigmas: float = np.nan
    reason: str | None = None
    share: np.ndarray | None = None  # that is cluster-like, along GRID: percentiles 16, 50 and 84

    def numbers(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "share"}

    def cells(self) -> dict[str, Any]:
        """As a row of a table, whose text column cannot hold ``None``."""
        return self.numbers() | {"reason": self.reason or ""}


def find_transitions(
    sample: Bootstrap,
    shells: np.ndarray,
    score: np.ndarray,
    projected: np.ndarray,
    groups: Sequence[np.ndarray] = (),
    scale_error: float = 0.0,
) -> list[Transition]:
    """The transition of the whole sample, then of each group of its galaxies.

    ``projected`` radii are in R200m. The whole sample sets what is cluster-like for every group.
    ``scale_error`` is a fractional error of R200m that resampling does not show.
    """
    if reason := _too_little(sample.total(shells), projected):
        return [Transition(reason=reason)] * (1 + len(groups))
    inside = binned(score, _BINS)[1]
    common = sample.total(inside) / sample.weight.sum()
    rank = np.cumsum(common) - common / 2
    whole = _Sums.of(sample, shells, inside)
    cluster, field = whole.ends(rank)
    if cluster[0] @ rank > field[0] @ rank:
        rank = 1 - rank
    auroc = float(cluster[0] @ ((np.sign(rank - rank[:, None]) + 1) / 2) @ field[0])

    both = np.maximum(cluster[0] + field[0], common / 2)
    place = (np.cumsum(both) - both / 2) / both.sum()
    blur = np.exp(-0.5 * ((place - place[:, None]) / _SMOOTHING) ** 2)
    floor = 0.01 * common @ blur
    logit = np.log(np.maximum(field @ blur, floor) / np.maximum(cluster @ blur, floor))
    below = field @ (rank[:, None] < rank)
    # For each radius: how much of each bin counts, and the share of galaxies that then marks it.
    marks = [(expit((level - logit) / 0.03), 0.5) for level in (0, -1, 1)]
    marks.append((np.clip((0.5 - below) / np.maximum(field, 1e-9), 0, 1), 0.75))

    def measure(sums: _Sums, radii: np.ndarray) -> Transition:
        sigmas = sums.sigmas(rank)
        if not (sigmas >= LEAST_SIGMAS and auroc >= LEAST_AUROC):
            reason = (
                f"no clear trend with radius ({sigmas:.1f}σ and an AUROC of {auroc:.2f}, where "
                f"{LEAST_SIGMAS:g}σ and {LEAST_AUROC} are needed)"
            )
            return Transition(auroc=auroc, sigmas=sigmas, reason=reason)
        shares = [sums.curve(counted) for counted, _ in marks]
        extent = min(np.quantile(radii, 0.99), GRID[-1])
        found = [_radius(s, level, extent) for s, (_, level) in zip(shares, marks, strict=True)]
        found = [(r, r * math.hypot(error, scale_error, CALIBRATION)) for r, error in found]
        share = np.percentile(shares[0], [16, 50, 84], axis=0).clip(0, 1)
        lacking = ", ".join(n for n, (r, _) in zip(NAMES, found, strict=True) if np.isnan(r))
        span = f"between {GRID[0]:g} and {extent:.1f} R200m"
        why = f"no sure crossing for {lacking} {span}"
        if np.isnan(found[0][0]):
            first, last = np.interp([0, extent], GRID, share[1])
            why = (
                f"{span} the cluster-like share goes from {first:.0%} to {last:.0%}, with no sure "
                "crossing of a half"
            )
        numbers = *found[0], found[1][0], found[2][0], *found[3], auroc, sigmas
        return Transition(*numbers, why if lacking else None, share)

    results = [measure(whole, projected)]
    for rows in groups:
        part = sample.take(rows)
        if reason := _too_little(part.total(shells[rows]), projected[rows]):
            results.append(Transition(reason=reason))
        elif len(np.unique(part.block)) < MIN_CLUSTERS:
            results.append(Transition(reason=f"too few clusters; {MIN_CLUSTERS} are needed"))
        else:
            sums = _Sums.of(part, shells[rows], inside[rows], whole.slopes)
            results.append(measure(sums, projected[rows]))
    return results


@dataclass(frozen=True)
class _Sums:
    """Each resampling's sums over galaxies, once the controls' ``slopes`` are taken out.

    ``counts`` are those in each shell, ``right`` those times each bin's indicator, and
    ``variance`` the sum of squares of each trial step about its mean.
    """

    counts: np.ndarray
    right: np.ndarray
    variance: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(
        cls,
        sample: Bootstrap,
        shells: np.ndarray,
        inside: np.ndarray,
        slopes: np.ndarray | None = None,
    ) -> "_Sums":
        k = len(RADII)
        normal, right = sample.moments(shells, inside)
        counts = normal[:, :k, :k].sum(axis=2)
        if slopes is None:
            prior = np.eye(normal.shape[1])
            prior[:k, :k] -= 1 / k  # the common level is free
            slopes = np.linalg.solve(normal + prior, right)[:, k:]
        pairs = (_STEPS[:, None] * _STEPS[..., None]).reshape(-1, k * k)
        squares = normal[:, :k, :k].reshape(-1, k * k) @ pairs.T
        variance = squares - (counts @ _STEPS.T) ** 2 / counts.sum(axis=1, keepdims=True)
        return cls(counts, right[:, :k] - normal[:, :k, k:] @ slopes, variance + 1e-9, slopes)

    def _steps(self, value: np.ndarray) -> tuple[np.ndarray, ...]:
        """For a value given to each bin: its mean, and each step's mean, height and chi-square."""
        value, total = np.atleast_2d(value), self.counts.sum(axis=1, keepdims=True)
        sums = (self.right @ value[..., None])[..., 0]
        mean, centres = sums.sum(axis=1, keepdims=True) / total, self.counts @ _STEPS.T / total
        height = (sums - mean * self.counts) @ _STEPS.T / self.variance
        noise = (self.right.sum(axis=1) * (value - mean) ** 2).sum(axis=1, keepdims=True) / total
        return mean, centres, height, height**2 * self.variance / np.maximum(noise, 1e-9)

    def curve(self, value: np.ndarray) -> np.ndarray:
        """The profile along GRID: the mean of the trial steps, weighted by their likelihoods."""
        mean, centres, height, gain = self._steps(value)
        weighted = softmax(gain / 2, axis=1) * height
        return mean + weighted @ _CURVES - (weighted * centres).sum(axis=1, keepdims=True)

    def sigmas(self, rank: np.ndarray) -> float:
        """How surely the rank rises outwards, by the galaxies' errors or the clusters' if worse."""
        _, _, height, gain = self._steps(-rank)
        best = gain[0].argmax()
        by_cluster = height[0, best] / max(spread(height[1:, best]), 1e-9)
        return float(np.clip(by_cluster, 0, np.sqrt(gain[0, best])))

    def ends(self, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of each bin among galaxies inside INNER, and beyond OUTER."""
        _, centres, _, gain = self._steps(rank)
        chance, common = softmax(gain / 2, axis=1), self.right.sum(axis=1)
        common /= common.sum(axis=1, keepdims=True)
        excess = self.right - self.counts[..., None] * common[:, None]
        shares = []
        for zone in (RADII < INNER, RADII > OUTER):
            counts = self.counts * zone
            level = counts @ _STEPS.T / counts.sum(axis=1, keepdims=True) - centres
            pull = (chance * level / self.variance) @ _STEPS
            shares.append(common + (pull[:, None] @ excess)[:, 0])
        return shares[0], shares[1]


def _too_little(counts: np.ndarray, projected: np.ndarray) -> str | None:
    inner, outer = counts[RADII < INNER].sum(), counts[RADII > OUTER].sum()
    if len(projected) and (extent := np.quantile(projected, 0.99)) < 1:
        return f"the survey covers only the cores, out to {extent:.2f} R200m"
    if min(inner, outer) < FEWEST:
        return (
            f"too few galaxies (about {inner:.0f} within {INNER:g} R200m and {outer:.0f} beyond "
            f"{OUTER:g}, in 3D; {FEWEST} of each are needed)"
        )
    return None


def _radius(shares: np.ndarray, level: float, extent: float) -> tuple[float, float]:
    """Where the first profile falls through the level, and its fractional error from the rest."""
    k = np.clip((shares > level).sum(axis=1), 1, len(GRID) - 1)
    before, after = shares[np.arange(len(k)), k - 1], shares[np.arange(len(k)), k]
    crosses = (before > level) & (after <= level)
    part = np.clip((before - level) / np.maximum(before - after, 1e-9), 0, 1)
    log_radius = np.interp(k - 1 + part, np.arange(len(GRID)), np.log(GRID))
    radius = float(np.exp(log_radius[0]))
    if not crosses[0] or crosses.mean() < 0.84 or radius > extent:
        return np.nan, np.nan
    return radius, float(spread(log_radius[1:]))
