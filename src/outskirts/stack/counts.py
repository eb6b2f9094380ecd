"""Galaxies counted in rings about each cluster, against what the survey holds on average.

The network has no part in this but the clusters' sizes: its 3D radii would return its training.
"""

from dataclasses import dataclass

import numpy as np

from outskirts.boundary.splashback import EDGES, MIDDLES, DensityFit, fit_splashback
from outskirts.core.cosmology import Cosmology, circular_velocity
from outskirts.core.cuts import Columns, Cut, apply_cuts
from outskirts.core.progress import track
from outskirts.survey.depth import shell
from outskirts.survey.sky import comoving, moved
from outskirts.survey.survey import Survey

WINDOW = 2.5  # Vc to either side: nearly four dispersions, and about 14 R200m of the Hubble flow
LEAST_WINDOW = 1.5  # Vc, that must lie within the survey's redshift limits
LEAST_COVERED = 0.8  # of the disc inside R200m

_STEPS = (np.arange(16) + 0.5) / 16  # across the window
_SLICES = 30  # of redshift, in which a subsample's share of the survey is measured


@dataclass(frozen=True)
class Rings:
    """For each galaxy in a ring, its ``row`` in the survey and its ``cell``, by cluster and ring.

    Each cluster has its rings' ``areas`` in the footprint (steradians), and the survey's mean
    ``numbers`` per steradian at each of the steps ``z`` across its window. Only the ``usable``
    clusters are counted. ``depth`` is the window's half-length in R200m.
    """

    survey: Survey
    usable: np.ndarray
    cuts: tuple[Cut, ...]
    row: np.ndarray
    cell: np.ndarray
    areas: np.ndarray
    z: np.ndarray
    numbers: np.ndarray
    depth: float

    @classmethod
    def count(cls, survey: Survey, clusters: Columns, cosmology: Cosmology) -> "Rings":
        ra, dec, z, r200m = (clusters[name] for name in ("ra", "dec", "z", "r200m"))
        speed = circular_velocity(10 ** clusters["log_m200m"], r200m)
        angles = EDGES * (r200m * (1 + z) / comoving(z, cosmology))[:, None]
        covered = survey.footprint.coverage(ra[:, None], dec[:, None], angles)
        areas = np.maximum(np.diff(2 * np.pi * (1 - np.cos(angles)) * covered), 0)
        near, far = (moved(z, side * WINDOW * speed) for side in (-1, 1))
        first, last = (moved(z, side * LEAST_WINDOW * speed) for side in (-1, 1))
        low, high = survey.z_range
        tests = {
            "at the survey's edge": covered[:, np.searchsorted(EDGES, 1)] >= LEAST_COVERED,
            "at its limits in redshift": (first > low) & (last < high),
        }
        usable, cuts = apply_cuts("clusters, for the counts", tests)
        near, far = np.maximum(near, low), np.minimum(far, high)
        steps = near[:, None] + (far - near)[:, None] * _STEPS
        numbers = survey.density(steps, cosmology) * shell(steps, cosmology)
        numbers *= (far - near)[:, None] / len(_STEPS)

        rows, cells = [np.zeros(0, int)], [np.zeros(0, int)]
        for i in track(np.flatnonzero(usable), "Counting galaxies"):
            cone = survey.index.cone(ra[i], dec[i], angles[i, -1], (near[i], far[i]))
            ring = np.searchsorted(angles[i, :-1], np.hypot(cone.east, cone.north)) - 1
            rows.append(cone.rows[ring >= 0])
            cells.append(i * len(MIDDLES) + ring[ring >= 0])
        depth = float(np.median(WINDOW * speed / (cosmology.hubble(z) * r200m)))
        found = np.concatenate(rows), np.concatenate(cells)
        return cls(survey, usable, cuts, *found, areas, steps, numbers, depth)

    def tally(self, galaxies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The counts of the survey's galaxies that a mask marks, and those expected."""
        used = self.survey.used
        weight = np.ones(len(used)) if self.survey.weight is None else self.survey.weight
        marked, z = weight * galaxies, self.survey.z[used]
        counts = np.bincount(self.cell, marked[self.row], self.areas.size).reshape(self.areas.shape)
        edges = np.unique(np.quantile(z, np.linspace(0, 1, _SLICES + 1)))
        some, every = (np.histogram(z, edges, weights=w[used])[0] for w in (marked, weight))
        share = np.interp(self.z, (edges[1:] + edges[:-1]) / 2, some / np.maximum(every, 1e-9))
        expected = self.areas * (self.numbers * share).sum(axis=1, keepdims=True)
        scale = weight[self.row].sum() / max(weight[self.row] @ weight[self.row], 1e-9)
        return counts * scale, expected * scale  # so that weights add no false precision

    def fits(self, galaxies: np.ndarray, groups: list[np.ndarray], seed: int) -> list[DensityFit]:
        """The profile of those galaxies about each of these masks of the clusters."""
        counts, expected = self.tally(galaxies)
        kept = [group & self.usable & expected.any(axis=1) for group in groups]
        return [fit_splashback(counts[k], expected[k], self.depth, seed) for k in kept]
