"""The N-body boxes of `training.simulator` in our units, with their answer key of orbits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from outskirts.membership.orbits.labels import Orbits
from outskirts.membership.orbits.pairs import ORBITING
from outskirts.membership.orbits.turnaround import infall_profile, turnaround_radius
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.nbody import read_box
from outskirts.simulations.observe import truth

REDSHIFTS, TURNAROUND = tuple(truth.TURNAROUND), tuple(truth.TURNAROUND.values())

# The simulator's mode and seed for each folder.
RUNS = {
    "nbody": ("fine", 1),
    "nbody-wide": ("wide", 5),
    "nbody-bright": ("bright", 3),
    "nbody-groups": ("groups", 4),
}
SCORING = "nbody"  # nothing that is shipped may learn from it
TRAINING = tuple(name for name in RUNS if name != SCORING)


@dataclass(frozen=True)
class Box:
    """One snapshot. IDs are row numbers, ``m200c`` is in Msun and ``turnaround`` in R200m."""

    snapshot: Catalogue
    orbits: Orbits
    m200c: np.ndarray
    turnaround: float


def load(folder: Path, redshift: float) -> Box:
    """The snapshot at one of `REDSHIFTS`."""
    snapshot, key = read_box(folder / f"z{redshift:.2f}.hdf5")
    passed = np.isfinite(key["first_pericentre"])
    cluster, galaxy = (key[name][passed].astype(np.int64) for name in ("cluster", "galaxy"))
    orbits = Orbits(cluster, galaxy, np.full(len(cluster), ORBITING))
    turnaround = turnaround_radius(infall_profile(snapshot))
    assert turnaround is not None
    return Box(snapshot, orbits, snapshot.clusters["m200c"], turnaround)
