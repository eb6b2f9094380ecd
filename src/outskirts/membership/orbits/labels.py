"""Which galaxies have passed a pericentre about which cluster, and the classes that follow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from outskirts.core.compiled import compiled
from outskirts.core.cosmology import circular_velocity
from outskirts.core.errors import require
from outskirts.membership.orbits.pairs import BACKGROUND, INFALLING, ORBITING
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.tracks import Tracks

UNTRACED = -1
REACH = 5.0  # R200m: orbits are followed this far out, or to the turnaround radius if farther
TOP_SPEED = 2.0  # v_c: the fastest that a galaxy is taken to travel to R200m and back unseen

_CORE = 0.1  # R200m: a host this near to the centre stands for the cluster itself
_MAX_HOSTS = 50  # above any one galaxy


@dataclass(frozen=True)
class Orbits:
    """Pairs of cluster and galaxy rows, each with a ``state``: `ORBITING` or `UNTRACED`.

    A pair that is not listed has had no pericentre.
    """

    cluster: np.ndarray
    galaxy: np.ndarray
    state: np.ndarray

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(_key(self.cluster, self.galaxy))

    def state_of(self, cluster: np.ndarray, galaxy: np.ndarray) -> np.ndarray:
        """The state of these pairs, and `INFALLING` for those not listed."""
        rows = self._index.get_indexer(_key(cluster, galaxy))
        state = np.full(len(rows), INFALLING, np.int8)
        state[rows >= 0] = self.state[rows[rows >= 0]]
        return state


def find_orbits(tracks: Tracks, reach: float) -> Orbits:
    """Search the track of every galaxy within ``reach`` R200m of a cluster for a pericentre."""
    simulation, a = tracks.snapshot.simulation, tracks.scale_factor
    cluster, galaxy = tracks.snapshot.neighbours(reach)
    hubble = simulation.cosmology.hubble(1 / a - 1)
    steps = np.diff(np.log(a)) * (1 / hubble[1:] + 1 / hubble[:-1]) / 2
    time = np.concatenate([[0], np.cumsum(steps)])  # Mpc / (km/s)
    m200m = np.where(tracks.cluster_m200m > 0, tracks.cluster_m200m, np.nan)
    r200m = simulation.cosmology.radius(m200m, 1 / a - 1, "200m")
    state = _states(
        cluster,
        tracks.path_of[galaxy],
        (tracks.clusters.position, tracks.clusters.velocity),
        (r200m, circular_velocity(m200m, r200m)),
        (tracks.galaxies.position, tracks.galaxies.velocity),
        (a, hubble, time),
        float(simulation.box_size or 0),
    )
    listed = state != INFALLING
    return Orbits(cluster[listed], galaxy[listed], state[listed])


def classify(
    snapshot: Catalogue, orbits: Orbits, turnaround: float, cluster: np.ndarray, galaxy: np.ndarray
) -> np.ndarray:
    """The class of each pair of rows, or `UNTRACED`. The turnaround radius is in R200m."""
    galaxy = _leaders(snapshot, cluster, galaxy)
    inside = snapshot.distance(cluster, galaxy) < turnaround
    label = orbits.state_of(cluster, galaxy)
    label[~inside & (label != ORBITING)] = BACKGROUND
    return label


def _key(cluster: np.ndarray, galaxy: np.ndarray) -> np.ndarray:
    return cluster.astype(np.int64) << 32 | galaxy


def _leaders(snapshot: Catalogue, cluster: np.ndarray, galaxy: np.ndarray) -> np.ndarray:
    """The galaxy whose class each one takes: its outermost host short of the cluster itself."""
    host, leader = snapshot.galaxies.get("host"), galaxy.copy()
    if host is None:
        return leader
    pending = np.arange(len(leader))
    for _ in range(_MAX_HOSTS):
        pending = pending[host[leader[pending]] >= 0]
        pending = pending[snapshot.distance(cluster[pending], host[leader[pending]]) > _CORE]
        leader[pending] = host[leader[pending]]
    require(not len(pending), "Some galaxies are each other's hosts. Mend the catalogue's hosts.")
    return leader


@compiled
def _states(
    cluster: np.ndarray,
    path: np.ndarray,
    centres: tuple[np.ndarray, np.ndarray],
    scales: tuple[np.ndarray, np.ndarray],
    galaxies: tuple[np.ndarray, np.ndarray],
    epochs: tuple[np.ndarray, np.ndarray, np.ndarray],
    box: float,
) -> np.ndarray:
    """ORBITING, INFALLING (no pericentre yet) or UNTRACED for each pair. A box of 0 is none."""
    (r200m, vc), (a, hubble, time) = scales, epochs
    state = np.full(len(cluster), UNTRACED, np.int8)
    for pair in range(len(cluster)):
        c, g = cluster[pair], path[pair]
        if g < 0:
            continue
        before, r_before, outward_before = -1, 0.0, 0.0
        seen, passed, blind = 0, False, False
        for now in range(len(a)):
            squared, outward = 0.0, 0.0  # r^2 and r v_r, both physical
            for k in range(3):
                offset = float(galaxies[0][g, now, k]) - centres[0][c, now, k]
                offset = a[now] * (offset - box * np.rint(offset / box) if box else offset)
                peculiar = galaxies[1][g, now, k] - centres[1][c, now, k]
                squared += offset * offset
                outward += offset * (peculiar + hubble[now] * offset)
            r = np.sqrt(squared) / r200m[c, now]
            if np.isnan(r + outward):  # not isfinite, which reassociation compiles to True
                continue
            if seen:
                passed |= outward_before < 0 <= outward and min(r, r_before) < 1
                # In more than a dynamical time a whole passage can go unseen.
                gap = (time[now] - time[before]) * vc[c, now] / r200m[c, now]
                blind |= gap > 1 and TOP_SPEED * gap > r + r_before - 2
            else:
                passed = r < 1
            before, r_before, outward_before, seen = now, r, outward, seen + 1
        if seen > 1 and passed:
            state[pair] = ORBITING
        elif seen > 1 and before == len(a) - 1 and not blind:
            state[pair] = INFALLING
    return state
