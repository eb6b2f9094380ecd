"""How well the predicted classes give back each true class's distributions and dispersions."""

from dataclasses import dataclass

import numpy as np

from outskirts.core.cuts import Columns, concatenate
from outskirts.membership.features import FLOORS, RADII, VELOCITIES, encode
from outskirts.membership.orbits.pairs import BACKGROUND, CLASSES
from outskirts.membership.scoring.dispersion import weighted_dispersions
from outskirts.membership.scoring.scores import ratio, sum_error

MEMBER_CLASSES = CLASSES[:BACKGROUND]
SCHEMES = ("probabilistic", "deterministic")
PROFILE_BINS = 20
MIN_MEMBERS = 5  # of a class, for a cluster's dispersion to be compared with the truth


@dataclass(frozen=True)
class Dispersion:
    """One class under one scheme. All but ``stacked`` are predicted over true.

    ``median_ratio`` and ``scatter`` (half of the 16-84% range) are over single clusters.
    """

    stacked: float
    stacked_ratio: float
    stacked_ratio_error: float
    median_ratio: float
    scatter: float


def weights(probabilities: np.ndarray, labels: np.ndarray, k: int) -> Columns:
    """How much each pair counts in class ``k``: in truth, and under each of `SCHEMES`."""
    called = probabilities.argmax(axis=1)
    return {"true": labels == k, "probabilistic": probabilities[:, k], "deterministic": called == k}


def binned(name: str, columns: Columns, n_bins: int) -> tuple[str, np.ndarray, np.ndarray]:
    """The name of what is binned, the edges, and each pair's bin, or ``n_bins`` if it is in none.

    Bins are equal. Those of radius and velocity reach well past the true members.
    """
    quantity, values = _in_dex(name, columns[name])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if name in RADII + VELOCITIES:
        members = np.abs(values[columns["label"] != BACKGROUND]).max(initial=0) or np.inf
        high = min(max(high, -low), float(members) * (2 if name in RADII else 1.1))
        low = -high if low < 0 else 0
    bounds = np.linspace(low, high if high > low else low + 1, n_bins + 1)
    bins = np.searchsorted(bounds[1:-1], values, side="right")
    return quantity, bounds, np.where((values >= bounds[0]) & (values <= bounds[-1]), bins, n_bins)


def profiles(
    probabilities: np.ndarray, columns: Columns, names: list[str], cluster: np.ndarray
) -> Columns:
    """The number of pairs of each class in bins of each quantity, true and predicted.

    ``error`` is that of the probabilistic count less the true one, from the scatter between
    clusters, and never below what independent galaxies would give.
    """
    counted = [weights(probabilities, columns["label"], k) for k in range(len(CLASSES))]
    parts, n = [], PROFILE_BINS
    for name in names:
        quantity, bounds, bins = binned(name, columns, n)
        for title, weight in zip(CLASSES, counted, strict=True):
            p = weight["probabilistic"]
            error = sum_error(p - weight["true"], bins, n + 1, cluster)
            least = np.sqrt(np.bincount(bins, p * np.abs(1 - p), n + 1))
            parts.append(
                {"quantity": np.full(n, quantity), "class": np.full(n, title)}
                | {"low": bounds[:-1], "high": bounds[1:]}
                | {scheme: np.bincount(bins, w, n + 1)[:n] for scheme, w in weight.items()}
                | {"error": np.maximum(error, least)[:n]}
            )
    return concatenate(parts)


def dispersions(
    probabilities: np.ndarray, columns: Columns, cluster: np.ndarray
) -> tuple[Columns, dict[str, dict[str, Dispersion]]]:
    """Line-of-sight dispersions of each cluster on each axis, and a summary by class and scheme."""
    v, view = columns["v"].astype(float), np.unique(columns["cluster_id"], return_inverse=True)[1]
    if "axis" in columns:
        axis = np.unique(columns["axis"], return_inverse=True)[1]
        view = view * (axis.max() + 1) + axis
    _, first, view = np.unique(view, return_index=True, return_inverse=True)
    folded = bool(v.min() >= 0)
    table: Columns = {
        name: columns[name][first] for name in ("cluster_id", "axis") if name in columns
    }
    summary: dict[str, dict[str, Dispersion]] = {}
    for k, name in enumerate(MEMBER_CLASSES):
        weight = weights(probabilities, columns["label"], k)
        each = {
            s: weighted_dispersions(v, w, view, len(first), folded=folded)
            for s, w in weight.items()
        }
        table[f"n_{name}"] = np.bincount(view, weight["true"]).astype(int)
        table |= {f"sigma_{name}_{scheme}": sigma for scheme, sigma in each.items()}
        rich = (table[f"n_{name}"] >= MIN_MEMBERS) & (each["true"] > 0)
        true, true_pull = _stacked(v, weight["true"], folded)
        summary[name] = {}
        for scheme in SCHEMES:
            sigma, pull = _stacked(v, weight[scheme], folded)
            error = sum_error(pull - true_pull, np.zeros(len(v), int), 1, cluster)[0]
            overall = ratio(sigma, true)
            spread = _median_and_scatter(each[scheme][rich] / each["true"][rich])
            summary[name][scheme] = Dispersion(sigma, overall, float(overall * error), *spread)
    return table, summary


def _in_dex(name: str, values: np.ndarray) -> tuple[str, np.ndarray]:
    """A property's logarithm, if it is ours or has a long tail, as masses and rates do."""
    if name in FLOORS:
        return f"log_{name}", encode(name, values)
    if name not in RADII + VELOCITIES and np.nanmin(values) >= 0 and np.nanmax(values) > 0:
        least, median, most = np.quantile(values[values > 0], [0, 0.5, 0.99])
        if most > 10 * median:
            return f"log_{name}", np.log10(np.maximum(values, least))
    return name, values


def _stacked(v: np.ndarray, weight: np.ndarray, folded: bool) -> tuple[float, np.ndarray]:
    """The dispersion of all clusters together, and each pair's pull on its logarithm."""
    sigma = float(weighted_dispersions(v, weight, np.zeros(len(v), int), 1, folded=folded)[0])
    return sigma, weight * (v**2 - sigma**2) * ratio(0.5, sigma**2 * weight.sum())


def _median_and_scatter(ratios: np.ndarray) -> tuple[float, float]:
    ratios = ratios[np.isfinite(ratios)]
    if len(ratios) < 2:
        return np.nan, np.nan
    low, median, high = np.percentile(ratios, [16, 50, 84])
    return float(median), float(high - low) / 2
