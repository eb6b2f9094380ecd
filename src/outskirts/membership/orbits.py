"""Which galaxies have passed a pericentre about which cluster, and the classes that follow."""

from dataclasses import dataclass

import numpy as np

from outskirts.catalogue.snapshot import CENTRAL, Snapshot
from outskirts.membership.pairs import BACKGROUND, INFALLING, ORBITING

UNTRACED = -1


@dataclass(frozen=True)
class Orbits:
    """Pairs of cluster and galaxy rows, each with a ``state``: `ORBITING` or `UNTRACED`.

    A pair that is not listed has had no pericentre.
    """

    cluster: np.ndarray
    galaxy: np.ndarray
    state: np.ndarray


def classify(
    snapshot: Snapshot, orbits: Orbits, turnaround: float, cluster: np.ndarray, galaxy: np.ndarray
) -> np.ndarray:
    """The class of each pair of rows, or `UNTRACED`. The turnaround radius is in R200m."""
    galaxy = _leaders(snapshot, cluster, galaxy)
    inside = snapshot.distance(cluster, galaxy) < turnaround
    label = np.where(inside, INFALLING, BACKGROUND).astype(np.int8)
    n_galaxies = np.int64(len(snapshot.galaxies.id))
    key, listed = cluster * n_galaxies + galaxy, orbits.cluster * n_galaxies + orbits.galaxy
    label[inside & np.isin(key, listed[orbits.state == UNTRACED])] = UNTRACED
    label[np.isin(key, listed[orbits.state == ORBITING])] = ORBITING
    return label


def _leaders(snapshot: Snapshot, cluster: np.ndarray, galaxy: np.ndarray) -> np.ndarray:
    """The galaxy whose class each one takes: its outermost host short of the cluster itself."""
    host, leader = snapshot.galaxies.host, galaxy.copy()
    if host is None:
        return leader
    pending = np.arange(len(leader))
    while len(pending := pending[host[leader[pending]] >= 0]):
        pending = pending[snapshot.distance(cluster[pending], host[leader[pending]]) > CENTRAL]
        leader[pending] = host[leader[pending]]
    return leader
