"""Galaxies matched to their nearest clusters: what every model of a run starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outskirts.boundary import features
from outskirts.boundary.layout import MAX_RADIUS
from outskirts.catalogue import periodic
from outskirts.catalogue.catalogue import Catalogue, Columns, apply_cuts, take
from outskirts.catalogue.snapshot import CENTRAL
from outskirts.errors import require

FEW_FAR = 0.25


@dataclass(frozen=True)
class Sample:
    """A catalogue's usable galaxies, each with its nearest cluster's row and r / R200m."""

    catalogue: Catalogue
    features: Columns
    cluster: np.ndarray
    radius: np.ndarray

    @property
    def m200m(self) -> np.ndarray:
        return self.catalogue.clusters["m200m"]

    @property
    def r200m(self) -> np.ndarray:
        simulation = self.catalogue.simulation
        return simulation.cosmology.radius(self.m200m, simulation.redshift, "200m")


def match(catalogue: Catalogue, names: Sequence[str]) -> Sample:
    """Compute the features, drop the galaxies that lack one, and find the nearest clusters."""
    for objects, columns in (("subhaloes", catalogue.galaxies), ("haloes", catalogue.clusters)):
        removed = [f"{c.removed:,}: {c.reason}" for c in catalogue.cuts if c.objects == objects]
        require(
            len(columns["id"]),
            f"No {objects} pass the cuts ({'; '.join(removed)}). Check the mass units, or lower "
            "the cuts.",
        )
    values = features.compute(names, catalogue.galaxies)
    tests = {f"no value for {name}": np.isfinite(column) for name, column in values.items()}
    keep, cuts = apply_cuts("subhaloes", tests)
    cuts = tuple(cut for cut in cuts if cut.removed)
    worst = max(cuts, key=lambda cut: cut.removed, default=None)
    cautions = catalogue.cautions
    if worst and np.mean(keep) < 0.98:
        lost = f"{1 - np.mean(keep):.0%} of the galaxies lack a feature (most have {worst.reason})"
        require(np.mean(keep) > 0.5, f"{lost}. Fill in the values, or leave that feature out.")
        cautions += (f"{lost} and were left out. That biases the radii if they are not typical.",)
    catalogue = replace(
        catalogue,
        galaxies=take(catalogue.galaxies, keep),
        cuts=catalogue.cuts + cuts,
        cautions=cautions,
    )
    simulation = catalogue.simulation
    distance, cluster = periodic.nearest(
        catalogue.galaxies["position"], catalogue.clusters["position"], simulation.box_size
    )
    sample = Sample(catalogue, take(values, keep), cluster, distance)
    radius = distance * simulation.scale_factor / sample.r200m[cluster]
    if (far := np.mean(radius > MAX_RADIUS)) < FEW_FAR:
        caution = (
            f"Only {far:.0%} of the galaxies lie beyond {MAX_RADIUS:g} R200m; in a complete volume "
            "about half do. If this catalogue is a zoom or omits small haloes, its field galaxies "
            "are not typical, and the radii are biased."
        )
        catalogue = replace(catalogue, cautions=(*cautions, caution))
    return replace(sample, catalogue=catalogue, radius=np.where(radius < CENTRAL, 0.0, radius))
