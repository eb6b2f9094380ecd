"""Clusters of one list that lie close together, and the galaxies that they share."""

import numpy as np
from scipy.spatial import KDTree

from outskirts.core.cosmology import Cosmology
from outskirts.core.sphere import directions, offsets
from outskirts.field_network.fit import APERTURE, Neighbour
from outskirts.membership.orbits.pairs import INFALLING, ORBITING
from outskirts.survey.sky import comoving, rest_velocity

# A cluster within this distance (Mpc) and speed (km/s) has members in the field that is fitted.
_RADIUS, _SPEED = APERTURE + 2, 5000.0
# Clusters overlap if others claim this share of one's orbiting galaxies and this many; or in a poor
# group, the last share.
_OVERLAP, _MANY, _MUCH = 0.05, 5, 0.4


def find_neighbours(clusters: np.ndarray, cosmology: Cosmology) -> list[tuple[Neighbour, ...]]:
    """For each row of RA, Dec, z and log M200c, the others near it. Both must have a mass."""
    found: list[tuple[Neighbour, ...]] = [()] * len(clusters)
    measured = np.flatnonzero(np.isfinite(clusters[:, 3]))
    ra, dec, z, log_mass = clusters[measured].T
    places = directions(ra, dec)
    away = comoving(np.maximum(z, 1e-4), cosmology)
    around = KDTree(places).query_ball_point(places, _RADIUS * (1 + z) / away, return_sorted=True)
    for k, row in enumerate(measured):
        near = np.array(around[k])
        near = near[(near != k) & (np.abs(rest_velocity(z[near], z[k])) < _SPEED)]
        if len(near):
            east, north = offsets(places[near], ra[k], dec[k]).tolist()
            found[row] = tuple(
                map(Neighbour, east, north, z[near].tolist(), log_mass[near].tolist())
            )
    return found


def share(rows: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Let no galaxy orbit more than one cluster, given each pair's survey row and classes.

    Where a galaxy's probabilities of orbiting add up to more than 1 they are scaled down together,
    and what a cluster loses becomes infalling: such a galaxy is well inside its turnaround radius.
    Returns the classes, and the probability of orbiting another cluster.
    """
    total = np.bincount(rows, np.nan_to_num(classes[:, ORBITING])).astype(classes.dtype)[rows]
    shared, scale = classes.copy(), np.where(total > 1, total * (1 + 1e-6), 1)
    shared[:, INFALLING] += classes[:, ORBITING] * (1 - 1 / scale)
    shared[:, ORBITING] /= scale
    return shared, np.nan_to_num((total - classes[:, ORBITING]) / scale).astype(np.float32)


def overlaps(classes: np.ndarray, taken: np.ndarray) -> bool:
    """Whether others claim many of a cluster's orbiting galaxies, from its rows of `share`."""
    orbiting = classes[:, ORBITING]
    claimed, count = np.nansum(np.minimum(taken, orbiting)), max(np.nansum(orbiting), 1)
    return bool(claimed > min(max(_OVERLAP * count, _MANY), _MUCH * count))
