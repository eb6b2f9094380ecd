"""Whether logit 0 still divides cluster from field in a catalogue that the networks never saw."""

import numpy as np
from scipy.special import expit

from outskirts.boundary.labels import CLUSTER, FIELD
from outskirts.report.page import with_error

TOLERANCE = 0.3  # logits
FEWEST_PER_CLASS = 20


def check(
    logits: np.ndarray,
    labels: np.ndarray,
    cluster: np.ndarray,
    counts: np.ndarray,
    fixed_zero: bool,
) -> tuple[str | None, str]:
    """For galaxies new to the networks: any reason to give no radius, and a caution."""
    offset, error = zero_offset(logits, labels, cluster, counts)
    veto = verdict(offset, error)
    size = f"off by {with_error(-offset, error)} on this catalogue's labels"
    if veto and fixed_zero:
        return None, (
            f"The saved networks' logit is {'unchecked' if np.isnan(offset) else size}. The radii "
            "say where galaxies look cluster-like by the other run's standard, and are not those "
            "that training here would give."
        )
    return veto, "" if veto else f"The networks come from another run; their logit is {size}."


def verdict(offset: float, error: float) -> str | None:
    """Why networks with this `zero_offset` give no radius, if so.

    Shifting the logits is no cure: networks from another simulation also rank galaxies otherwise.
    """
    if not error < 0.5:
        return (
            "there are too few labelled galaxies to check the saved run's logit on this catalogue. "
            "Train on it by leaving out `model`"
        )
    if abs(offset) > max(TOLERANCE, 2 * error):
        return (
            f"on this catalogue's labels the saved networks' logit is off by {-offset:+.2f} ± "
            f"{error:.2f}, so their radii would be wrong. Train on it by leaving out `model`"
        )
    return None


def zero_offset(
    logits: np.ndarray, labels: np.ndarray, cluster: np.ndarray, counts: np.ndarray
) -> tuple[float, float]:
    """How much too low the logits are near 0, and the error from resampling clusters.

    A logit that is ``d`` below the log likelihood ratio makes the field's mean of w expit(-logit)
    exp(d) times the cluster galaxies' mean of w expit(logit), for any weight w (Bennett 1976).
    """
    means, near_zero = [], np.exp(-(logits**2) / 4)
    for label, sign in ((FIELD, -1), (CLUSTER, 1)):
        rows = labels == label
        if rows.sum() < FEWEST_PER_CLASS:
            return np.nan, np.nan
        total, size = (
            np.bincount(cluster[rows], weights[rows], len(counts)) @ counts
            for weights in (near_zero * expit(sign * logits), np.ones(len(logits)))
        )
        means.append((total + 1e-3) / np.maximum(size, 1))
    offsets = np.log(means[0] / means[1])
    return float(offsets[0]), float(offsets[1:].std())
