"""The N-body boxes of `training.simulator` in our units, with their answer key of orbits."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from outskirts.core.cosmology import Cosmology
from outskirts.membership.orbits.labels import Orbits
from outskirts.membership.orbits.pairs import ORBITING
from outskirts.membership.orbits.turnaround import infall_profile, turnaround_radius
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.simulation import Simulation

REDSHIFTS = (0.0, 0.25, 0.51, 1.0)
# Where infalling ends, in R200m, at each redshift. It is part of what the classes mean, so it is
# the same in every shipped file and every release.
TURNAROUND = (3.1, 3.5, 3.9, 4.3)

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


def simulation(file: h5py.File) -> Simulation:
    """What the root attributes of one of a box's files describe."""
    h, size = float(file.attrs["h"]), float(file.attrs["box_size"])
    cosmology = Cosmology(h, float(file.attrs["omega_m"]), 0.048206, 0.8228, 0.96)
    redshift = 1 / float(file.attrs["scale_factor"]) - 1
    return Simulation(f"{size:g} Mpc/h N-body box", size / h, redshift, cosmology)


def load(folder: Path, redshift: float) -> Box:
    """The snapshot at one of `REDSHIFTS`."""
    with h5py.File(folder / f"z{redshift:.2f}.hdf5") as file:
        described = simulation(file)
        h = described.cosmology.h
        clusters, galaxies, key = (
            {name: values[:].astype(float) for name, values in file[group].items()}
            for group in ("clusters", "galaxies", "orbits")
        )
    snapshot = Catalogue(
        described,
        {
            "id": np.arange(len(galaxies["position"])),
            "position": galaxies["position"] / h,
            "velocity": galaxies["velocity"],
        },
        {
            "id": np.arange(len(clusters["m200m"])),
            "position": clusters["position"] / h,
            "velocity": clusters["velocity"],
            "m200m": clusters["m200m"] / h,
        },
    )
    passed = np.isfinite(key["first_pericentre"])
    cluster, galaxy = (key[name][passed].astype(np.int64) for name in ("cluster", "galaxy"))
    orbits = Orbits(cluster, galaxy, np.full(len(cluster), ORBITING))
    turnaround = turnaround_radius(infall_profile(snapshot))
    assert turnaround is not None
    return Box(snapshot, orbits, clusters["m200c"] / h, turnaround)
