"""Stacked logit profiles: each cluster's median in 0.1 dex of radius, then the clusters' median."""

import numpy as np

from outskirts.boundary.radii import Profiles
from outskirts.boundary.radius import crossing
from outskirts.boundary.radius.layout import LOG_CENTRES, MAX_RADIUS, Layout

FEWEST_FOR_CROSSING = 2  # clusters in a radial bin
SHARPNESS_WINDOW = 0.25  # dex on each side of the crossing

RINGS = LOG_CENTRES[np.log10(MAX_RADIUS) > LOG_CENTRES]  # those in which a crossing is sought


def cell_medians(layout: Layout, logits: np.ndarray) -> np.ndarray:
    """Each cluster's median logit in each radial bin that it fills."""
    return crossing.run_medians(layout.cells.starts, logits[layout.cells.rows])


def stack(layout: Layout, logits: np.ndarray) -> Profiles:
    """The profiles of the paper's Figure 3, with the scatter between clusters."""
    cells = cell_medians(layout, logits)
    counts = np.array([[len(rows) for rows in rings] for rings in layout.stacks])
    levels = np.full((3, *counts.shape), np.nan)
    for index, ring in np.argwhere(counts):
        levels[:, index, ring] = np.quantile(cells[layout.stacks[index][ring]], [0.5, 0.16, 0.84])
    return Profiles(LOG_CENTRES, counts, *levels)


def tally(layout: Layout, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of the galaxies' ``marks``, and their number, by cluster and each of `RINGS`."""
    sums, sizes = np.zeros((2, len(layout.bins.log_mass), len(LOG_CENTRES)))
    cells, starts = (layout.cell_cluster, layout.cell_ring), layout.cells.starts
    sums[cells] = np.add.reduceat(marks[layout.cells.rows], starts[:-1], dtype=float)
    sizes[cells] = np.diff(starts)
    return sums[:, : len(RINGS)], sizes[:, : len(RINGS)]


def share_crossings(
    layout: Layout, counts: np.ndarray, hits: np.ndarray, total: np.ndarray, level: np.ndarray
) -> np.ndarray:
    """The log radius (bins, draws) at which a mass bin's ``hits`` over its ``total``, both by
    cluster and ring, rise through each resampling's ``level``."""
    bins, places = layout.bins, np.zeros((len(total), len(LOG_CENTRES)))
    places[layout.cell_cluster, layout.cell_ring] = layout.cell_log_radius
    crossings = np.full((len(bins), counts.shape[1]), np.nan)
    for index in range(len(bins) if np.isfinite(level[0]) else 0):
        rows = bins.of_cluster == index
        held = counts[rows].T.astype(float)
        above, weights = held @ hits[rows], held @ total[rows]
        share = above / np.maximum(weights, 1) - level[:, None]
        weights[(weights < FEWEST_FOR_CROSSING) | np.isnan(share)] = 0
        x = np.sum(places[rows, : len(RINGS)] * total[rows], axis=0)
        x /= np.maximum(total[rows].sum(axis=0), 1)  # where each ring's galaxies really lie
        crossings[index] = crossing.zero_crossings(x, share, weights)
    return crossings


def stacked_crossings(layout: Layout, logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """log10 of each stack's zero crossing (bins, draws): where half of the clusters are field-like.

    Only signs count. Between two peaks of logits a median jumps, and the mean of a middle pair
    leans to the farther peak, so interpolating the medians themselves would be biased.
    """
    votes, sizes = tally(layout, np.sign(logits))
    filled, half = (sizes > 0) * 1.0, np.full(counts.shape[1], 0.5)
    return share_crossings(layout, counts, filled * np.heaviside(votes, 0.5), filled, half)


def sharpness(layout: Layout, logits: np.ndarray, crossings: np.ndarray) -> np.ndarray:
    """The rise of each mass bin's stack at its crossing, in logits per dex."""
    cells, rises = cell_medians(layout, logits), np.full(len(crossings), np.nan)
    for index, rings in enumerate(layout.stacks):
        close = np.flatnonzero(np.abs(RINGS - crossings[index]) < SHARPNESS_WINDOW)
        filled = [k for k in close if len(rings[k]) >= FEWEST_FOR_CROSSING]
        if len(filled) > 1:
            medians = [np.median(cells[rings[k]]) for k in filled]
            rises[index] = np.polyfit(RINGS[filled], medians, 1)[0]
    return rises


def first_crossings(layout: Layout, logits: np.ndarray) -> np.ndarray:
    """Per mass bin, the median of where each cluster's own profile first rises through zero.

    Noise in a sparse profile makes this too small, and more so for lighter clusters. It is
    measured only to set beside the paper's values.
    """
    y, x, cluster = cell_medians(layout, logits), LOG_CENTRES[layout.cell_ring], layout.cell_cluster
    rises = np.flatnonzero((y[:-1] <= 0) & (y[1:] > 0) & (cluster[:-1] == cluster[1:]))
    k = rises[np.unique(cluster[rises], return_index=True)[1]]
    radii = 10 ** (x[k] - y[k] * (x[k + 1] - x[k]) / (y[k + 1] - y[k]))
    by_bin = (radii[layout.bins.of_cluster[cluster[k]] == i] for i in range(len(layout.bins)))
    return np.array([np.median(values) if len(values) else np.nan for values in by_bin])
