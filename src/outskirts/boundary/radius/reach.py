"""How far out galaxies differ from the field's, whatever the logit's zero and scale."""

import numpy as np

from outskirts.boundary.radii import PIVOT
from outskirts.boundary.radius import profiles
from outskirts.boundary.radius.layout import Layout

FEWEST_IN_FIELD = 100
WINDOW = 0.4  # dex on each side of r_reach, within which its slope with mass is fitted


def excess(
    layout: Layout, logits: np.ndarray, counts: np.ndarray, quantile: float = 0.5
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's galaxies by radial bin: those above this quantile of the field's logits, and
    all. Third, for each resampling, half of the field's own share above it, or NaN."""
    field = logits[layout.field]
    threshold = np.quantile(field, quantile) if len(field) >= FEWEST_IN_FIELD else np.nan
    above = np.heaviside(logits - threshold, 0.5)
    hits, total = (
        np.bincount(layout.field_cluster, weights, len(counts)) @ counts
        for weights in (above[layout.field], np.ones(len(field)))
    )
    level = np.divide(hits, 2 * total, out=np.full(len(total), np.nan), where=total > 0)
    return *profiles.tally(layout, above), level


def crossings(
    layout: Layout, logits: np.ndarray, counts: np.ndarray, quantile: float = 0.5
) -> np.ndarray:
    """log10 r_reach (bins, draws)."""
    return profiles.share_crossings(layout, counts, *excess(layout, logits, counts, quantile))


def slopes(layout: Layout, logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The slope of log r_reach with log mass in each resampling, with no mass bins.

    Near a trial power law, the share above the field's median is fitted as a plane in log radius
    and log mass. Where the plane meets the level is the next trial, until that stays put.
    """
    above, total, level = excess(layout, logits, counts)
    lacking = np.full(counts.shape[1], np.nan)
    x = layout.bins.log_mass - PIVOT
    mass = np.column_stack([np.ones(len(x)), x])
    pooled = above.sum(axis=0) - level[0] * total.sum(axis=0)
    line = np.array([profiles.RINGS[np.argmin(np.cumsum(pooled))], 0.0])

    def steps(draws: slice) -> np.ndarray:
        offset = profiles.RINGS - (mass @ line)[:, None]
        kernel = np.maximum(1 - np.abs(offset) / WINDOW, 0)
        terms = np.stack(np.broadcast_arrays(1.0, x[:, None], offset), axis=1)
        weighted = terms * kernel[:, None]
        moments = (weighted * total[:, None]) @ terms.transpose(0, 2, 1)
        sums = np.concatenate([moments, weighted @ above[:, :, None]], axis=2)
        sums = np.einsum("cd,cij->dij", counts[:, draws], sums)
        plane = (np.linalg.pinv(sums[:, :, :3]) @ sums[:, :, 3:])[:, :, 0]
        rise = np.where(plane[:, 2:] > 0, plane[:, 2:], np.nan)
        return np.column_stack([level[draws] - plane[:, 0], -plane[:, 1]]) / rise

    for _ in range(50 if np.isfinite(level[0]) else 0):
        step = steps(slice(1))[0]
        if np.isnan(step).any():
            break
        if np.abs(step).max() < 1e-4:
            inside = line[0] + line[1] * np.median(x) < profiles.RINGS[-1]
            return line[1] + steps(slice(None))[:, 1] if inside else lacking
        line += np.clip(0.7 * step, -0.1, 0.1)
    return lacking
