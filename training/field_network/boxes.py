"""Simulation boxes, and what lies around a cluster or along a random line of sight in them.

Lengths and masses are scaled as in `outskirts.field_network.frame`, so the Hubble flow is
`HUBBLE` times a distance at every redshift.
"""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from outskirts.core.cosmology import G
from outskirts.field_network.frame import HUBBLE, matter, r200c, scale, usual_sigma
from outskirts.simulations.nbody import read_box
from training.boxes import REDSHIFTS, TURNAROUND
from training.simulator.merge import orbit_reach

SPHERE = 32.0  # within this distance of a cluster, galaxies are its own surroundings
GYR = 977.79  # 1 / (km/s/Mpc)

# The columns of a table of galaxies. Times are multiplied by H(z).
POSITION, VELOCITY = slice(0, 3), slice(3, 6)
SPACING = 6  # the distance to the fourth nearest galaxy
ORBITING, ENTRY = 7, 8  # about the cluster in question; the time since first entering its R200m
SETTLED = 9  # the time since first entering any of the box's clusters, or 0
REACH = 10  # how far its orbit goes from the cluster that holds it, in R200m
CENTRAL = 11  # 1 for the galaxy that is added at the centre of each cluster
FIELD_GALAXY = np.array([0, 0, 0, 0, 0, 0, 3, 0, np.nan, 0, 10, 0], np.float32)

_CENTRAL_SPEED = 0.2  # of the dispersion (Guo et al. 2015, arXiv:1407.4811)


class Box:
    """One snapshot, with a central galaxy added to each cluster."""

    def __init__(self, folder: Path, z: float) -> None:
        snapshot, orbits = read_box(folder / f"z{z:.2f}.hdf5")
        galaxies, clusters, simulation = snapshot.galaxies, snapshot.clusters, snapshot.simulation
        factor = scale(simulation.redshift, simulation.cosmology)
        length = factor * simulation.scale_factor
        assert simulation.box_size is not None
        self.size = simulation.box_size * length
        self.matter = matter(simulation.redshift, simulation.cosmology)
        self.turnaround = TURNAROUND[REDSHIFTS.index(z)]
        self.centre, self.motion = clusters["position"] * length % self.size, clusters["velocity"]
        self.log_mass = np.log10(clusters["m200c"] * factor)
        self.r200m = snapshot.r200m * factor

        position = np.vstack([self.centre, galaxies["position"] * length % self.size])
        self.tree = KDTree(position, boxsize=self.size, balanced_tree=False)
        self.flat_tree = KDTree(position[:, :2], boxsize=self.size, balanced_tree=False)
        drift = np.random.default_rng(0).normal(0, _CENTRAL_SPEED, self.motion.shape)
        centrals = self.motion + drift * usual_sigma(self.log_mass)[:, None]
        self.table = np.tile(FIELD_GALAXY, (len(position), 1))
        self.table[:, POSITION] = position
        self.table[:, VELOCITY] = np.vstack([centrals, galaxies["velocity"]])
        order = self.tree.indices  # neighbours in turn, which is several times as quick
        self.table[order, SPACING] = self.tree.query(position[order], [5])[0][:, 0]
        self.table[: len(centrals), [SETTLED, CENTRAL]] = 1

        self._cluster, self._galaxy = orbits["cluster"], orbits["galaxy"] + len(centrals)
        self._orbiting = np.isfinite(orbits["first_pericentre"])
        self._entry = orbits["first_inside_r200m"] * factor * HUBBLE / GYR
        np.fmax.at(self.table[:, SETTLED], self._galaxy, self._entry)
        r, speed = self._pairs()
        r, depth = r / self.r200m[self._cluster], G * clusters["m200m"] * factor / self.r200m
        reach = orbit_reach(r, speed**2 / 2 / depth[self._cluster])
        np.minimum.at(self.table[:, REACH], self._galaxy[r < 1], reach[r < 1])
        self._spheres: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def satellites(self, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Inside R200c of the clusters above a log mass: each galaxy's `REACH`, and its speed.

        That is along one axis, and over the dark matter's dispersion (Evrard et al. 2008,
        arXiv:astro-ph/0702241).
        """
        (r, speed), log_mass = self._pairs(), self.log_mass[self._cluster]
        inside = (log_mass > least) & (r < r200c(log_mass))
        sigma = 1082.9 * (10**log_mass * HUBBLE / 100 / 1e15) ** 0.3361
        return self.table[self._galaxy[inside], REACH], (speed / sigma / 3**0.5)[inside]

    def around(self, cluster: int, rows: np.ndarray) -> np.ndarray:
        """These galaxies (sorted rows) in the frame of a cluster, with their orbits about it."""
        table = self.table[rows]
        table[:, POSITION] = self.wrap(self.tree.data[rows] - self.centre[cluster])
        table[:, VELOCITY] -= self.motion[cluster]
        own = np.arange(*self._cluster.searchsorted(np.array([cluster, cluster + 1], np.int32)))
        _, at, which = np.intersect1d(rows, self._galaxy[own], True, True)
        table[at, ORBITING], table[at, ENTRY] = self._orbiting[own[which]], self._entry[own[which]]
        table[rows == cluster, ORBITING] = 1
        return table

    def sphere(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        """The galaxies within `SPHERE`, and other clusters (position, velocity and log mass)."""
        if cluster not in self._spheres:
            rows = self.tree.query_ball_point(self.centre[cluster], SPHERE, return_sorted=True)
            near = [k for k in rows[: np.searchsorted(rows, len(self.centre))] if k != cluster]
            offset = self.wrap(self.centre[near] - self.centre[cluster])
            others = np.c_[offset, self.motion[near] - self.motion[cluster], self.log_mass[near]]
            self._spheres[cluster] = self.around(cluster, np.array(rows, int)), others
        return self._spheres[cluster]

    def sightline(self, radius: float, rng: np.random.Generator) -> np.ndarray:
        """The galaxies in a cylinder through the whole box, about a random point."""
        point = rng.uniform(0, self.size, 3)
        table = self.table[self.flat_tree.query_ball_point(point[:2], radius, return_sorted=False)]
        table[:, POSITION] = self.wrap(table[:, POSITION] - point.astype(np.float32))
        return table

    def wrap(self, offset: np.ndarray) -> np.ndarray:
        return offset - self.size * np.rint(offset / self.size)

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The distance and the speed of each galaxy that has entered a cluster, from that one."""
        table = self.table[self._galaxy]
        offset = self.wrap(table[:, POSITION] - self.centre[self._cluster])
        motion = table[:, VELOCITY] - self.motion[self._cluster]
        return np.linalg.norm(offset, axis=1), np.linalg.norm(motion, axis=1)
