"""Redshift surveys of the mock: of its most massive cluster, and of the box around that."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from outskirts.core import periodic
from outskirts.core.cuts import take
from outskirts.mock import haloes
from outskirts.mock.haloes import COSMOLOGY
from outskirts.mock.universe import Universe
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.observe.design import DEC, RA, Design
from outskirts.simulations.simulation import Simulation

REDSHIFT = 0.05
WIDTH = 3.0  # the radius of the cluster's field, in R200m
DEPTH = 100.0  # Mpc in front of the cluster and behind it, if the box is that deep
LEAST_SSFR = 1e-13  # per year, for a galaxy that forms no stars

_CARRIED = ("log_mstar", "colour", "log_ssfr")
_PER_MPC = float(COSMOLOGY.hubble(REDSHIFT)) / (1 + REDSHIFT)  # km/s


@dataclass(frozen=True, eq=False)
class ObservedCluster:
    """A mock cluster as an observer has it, and its true mass.

    Attributes
    ----------
    galaxies : astropy.table.Table
        ``id``, ``ra`` and ``dec`` in degrees, ``z``, ``log_mstar``, ``colour`` (g - r) and
        ``log_ssfr``, of members and interlopers alike.
    ra, dec, z : float
        The cluster's centre, in degrees, and its redshift.
    m200c : float
        Its true mass, in Msun.
    """

    galaxies: Table
    ra: float
    dec: float
    z: float
    m200c: float


class ObservedBox(NamedTuple):
    """The mock box as an observer has it.

    Attributes
    ----------
    galaxies : astropy.table.Table
        With the columns of `ObservedCluster.galaxies`.
    clusters : astropy.table.Table
        ``name``, ``ra``, ``dec``, ``z``, and ``truth``, which is log10(M200c / Msun).
    """

    galaxies: Table
    clusters: Table


def observe_cluster(catalogue: Catalogue) -> ObservedCluster:
    """Put the most massive cluster on the sky, seen along the box's third axis."""
    from outskirts.simulations.observe.survey import observe  # late, to keep `mock` quick

    radius = WIDTH * catalogue.r200m[0] / (1 + REDSHIFT)
    design = Design("z", (REDSHIFT, REDSHIFT), radius=radius, max_velocity=DEPTH * _PER_MPC)
    alone = replace(catalogue, clusters=take(catalogue.clusters, np.arange(1)))
    seen = observe(alone, replace(design, min_cluster_mass=0, carry=_CARRIED))
    seen.galaxies.sort("id")
    mass = 10 ** float(seen.true_clusters["log_m200c"][0])
    return ObservedCluster(seen.galaxies, RA, DEC, REDSHIFT, mass)


def observe_box(catalogue: Catalogue, box: float) -> ObservedBox:
    """The widest cone that the box holds, with the clusters that lie wholly inside it."""
    from outskirts.simulations.observe.survey import observe

    depth = min(box / 2, DEPTH) * _PER_MPC
    design = Design(z=(REDSHIFT, REDSHIFT), max_velocity=depth, carry=_CARRIED)
    seen = observe(catalogue, design)
    clusters = seen.clusters
    clusters["name"] = [f"mock-{row}" for row in seen.true_clusters["id"]]
    clusters["truth"] = seen.true_clusters["log_m200c"]
    seen.galaxies.sort("id")
    return ObservedBox(seen.galaxies, clusters[np.asarray(seen.true_clusters["whole"])])


def around_heaviest(universe: Universe, ids: np.ndarray) -> Catalogue:
    """The box as an open volume, so that no galaxy is seen twice. ``ids`` names each."""
    today, rows = universe.today, np.arange(universe.n_clusters)
    light, m200m = today.properties, today.m200m[rows].astype(float)
    motion = {
        "position": periodic.separation(today.position, today.position[0], universe.box),
        "velocity": today.velocity.astype(float),
    }
    galaxies = motion | {
        "id": ids,
        "log_mstar": np.log10(light["stellar_mass"]),
        "colour": light["mag_g"] - light["mag_r"],
        "log_ssfr": np.log10(np.maximum(light["sfr"] / light["stellar_mass"], LEAST_SSFR)),
    }
    clusters = take(motion, rows) | {"id": rows, "m200m": m200m, "m200c": haloes.m200c(m200m, 1.0)}
    return Catalogue(Simulation("the mock", None, 0.0, COSMOLOGY, mock=True), galaxies, clusters)
