"""Calibrate the caustic's filling factor and scatter: python -m training.caustic DATA"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from outskirts.clusters.checks.caustic import (
    APERTURE,
    CALIBRATION,
    WINDOW,
    Calibration,
    find_caustic,
)
from outskirts.core.cosmology import Cosmology
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.observe.design import Design
from outskirts.simulations.observe.result import Observation
from outskirts.simulations.observe.survey import observe
from outskirts.survey.field import Field
from outskirts.survey.sky import distance
from outskirts.survey.survey import Survey
from training import boxes

BOX = "nbody-wide-full"  # the one with many rich clusters, and none hollow
LIGHTEST = 4e14  # M200m in Msun, above which its clusters have about 60 galaxies inside R200m
# Its softened forces leave sigma at 0.89 of the dark matter's (Evrard et al. 2008,
# arXiv:astro-ph/0702241). These factors put it at 0.92 to 1.05, as other simulations' galaxies are.
FASTER, WITHIN = (0.92 / 0.89, 1.05 / 0.89), 1.5  # R200m


@dataclass(frozen=True)
class Simulated:
    """A cluster's field, and its true masses in Msun."""

    field: Field
    cosmology: Cosmology
    m200c: float
    m200m: float


def warmed(box: Catalogue, rng: np.random.Generator) -> Catalogue:
    """With the motions about each cluster raised by a factor of its own."""
    cluster, galaxy = box.neighbours(WITHIN)
    order = np.argsort(box.clusters["m200m"][cluster], kind="stable")  # the heaviest has its way
    cluster, galaxy = cluster[order], galaxy[order]
    velocity, bulk = box.galaxies["velocity"].copy(), box.clusters["velocity"][cluster]
    factor = rng.uniform(*FASTER, len(box.r200m))[cluster, None]
    velocity[galaxy] = bulk + factor * (velocity[galaxy] - bulk)
    return replace(box, galaxies=box.galaxies | {"velocity": velocity})


def simulated(seen: Observation) -> Iterator[Simulated]:
    """The field of each listed cluster, from its true centre."""
    sky, cosmology = Survey.read(seen.galaxies).index, seen.simulation.cosmology
    for ra, dec, z, *masses in seen.true_clusters.iterrows(
        "ra", "dec", "z", "log_m200c", "log_m200m"
    ):
        field = sky.cone(ra, dec, APERTURE / distance(z, cosmology)).field(z, cosmology)
        yield Simulated(field, cosmology, *10 ** np.array(masses))


def residuals(cluster: Simulated, calibration: Calibration | None = None) -> np.ndarray:
    """Rows of the offset from the truth and its stated error, in dex.

    The columns are M(<r) at the true R200c, the same at the true R200m, and M200c.
    """
    found, z = find_caustic(cluster.field, cluster.cosmology, 0, calibration), cluster.field.z
    if not len(found.radius):
        return np.full((2, 3), np.nan)
    radius = cluster.cosmology.radius
    radii = [radius(cluster.m200c, z, "200c"), radius(cluster.m200m, z, "200m")]
    mass, error = (
        np.interp(radii, found.radius, y, right=np.nan)
        for y in (found.log_mass, found.log_mass_error)
    )
    truth = np.log10([cluster.m200c, cluster.m200m, cluster.m200c])
    return np.array([[*mass, found.log_m200c] - truth, [*error, found.log_m200c_error]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of the boxes")
    data, rng, found = parser.parse_args().data, np.random.default_rng(0), []
    for z, axes in (0.0, "xy"), (0.25, "z"):
        design = Design(axes, radius=APERTURE, max_velocity=WINDOW, min_cluster_mass=LIGHTEST)
        seen = observe(warmed(boxes.load(data / BOX, z).snapshot, rng), design)
        found += [residuals(cluster, Calibration(1, 0)) for cluster in simulated(seen)]
    offset, error = np.array(found)[:, :, 0].T
    offset, error = offset[np.isfinite(offset)], error[np.isfinite(offset)]
    bias = np.median(offset)  # of M(<R200c)
    needed = np.percentile((offset - bias) ** 2 - error**2, 68.3)
    calibration = Calibration(*np.round([10**-bias, np.sqrt(needed)], 3).tolist())
    CALIBRATION.write_text(json.dumps(asdict(calibration), indent=2) + "\n", "utf-8")
    print(f"{calibration}, from {len(offset)} of {len(found)} fields")


if __name__ == "__main__":
    main()
