"""Simulation boxes, and what lies around a cluster or along a random line of sight in them.

Lengths and masses are scaled as in `outskirts.field_network.inputs`, so the Hubble flow is
`HUBBLE` times a distance at every redshift.
"""

from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import KDTree

from outskirts.core.cosmology import Cosmology
from outskirts.field_network.inputs import HUBBLE, matter, scale

REDSHIFTS = (0.0, 0.25, 0.51, 1.0)
TURNAROUND = (3.1, 3.5, 3.9, 4.3)  # in R200m at each redshift: where the class infalling ends
SPHERE = 32.0  # within this distance of a cluster, galaxies are its own surroundings

# The columns of a table of galaxies. ENTRY is the time since first entering R200m, times H(z).
POSITION, VELOCITY = slice(0, 3), slice(3, 6)
SPACING, ORBITING, ENTRY = 6, 7, 8  # SPACING is the distance to the fourth nearest galaxy
GYR = 977.79  # 1 / (km/s/Mpc)


class Box:
    """One snapshot."""

    def __init__(self, folder: Path, z: float) -> None:
        with h5py.File(folder / f"z{z:.2f}.hdf5") as file:
            self.cosmology = Cosmology(float(file.attrs["h"]), float(file.attrs["omega_m"]))
            self.z = 1 / float(file.attrs["scale_factor"]) - 1
            size = float(file.attrs["box_size"])
            galaxies, clusters, orbits = (
                {name: values[:] for name, values in file[group].items()}
                for group in ("galaxies", "clusters", "orbits")
            )
        self.scale = scale(self.z, self.cosmology)
        self.matter = matter(self.z, self.cosmology)
        self.turnaround = TURNAROUND[REDSHIFTS.index(z)]
        length = self.scale / (1 + self.z) / self.cosmology.h
        self.size = size * length
        position = galaxies["position"].astype(float) * length % self.size
        self.tree = KDTree(position, boxsize=self.size, balanced_tree=False)
        self.flat_tree = KDTree(position[:, :2], boxsize=self.size, balanced_tree=False)
        spacing = self.tree.query(position, [5])[0]
        never = np.tile([0, np.nan], (len(position), 1))
        self.table = np.hstack([position, galaxies["velocity"], spacing, never], dtype=np.float32)
        self.centre = clusters["position"].astype(float) * length % self.size
        self.motion = clusters["velocity"].astype(float)
        self.log_mass = np.log10(clusters["m200c"].astype(float) / self.cosmology.h * self.scale)
        self.r200m = clusters["r200m"].astype(float) * length
        self._orbits = orbits
        self._spheres: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def around(self, cluster: int, rows: np.ndarray) -> np.ndarray:
        """These galaxies (sorted rows) in the frame of a cluster, with their orbits about it."""
        table = self.table[rows]
        table[:, POSITION] = self.wrap(table[:, POSITION] - self.centre[cluster])
        table[:, VELOCITY] -= self.motion[cluster]
        own = np.flatnonzero(self._orbits["cluster"] == cluster)
        _, at, which = np.intersect1d(rows, self._orbits["galaxy"][own], True, True)
        table[at, ORBITING] = np.isfinite(self._orbits["first_pericentre"][own[which]])
        table[at, ENTRY] = (
            self._orbits["first_inside_r200m"][own[which]] * self.scale * HUBBLE / GYR
        )
        return table

    def sphere(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        """The galaxies within `SPHERE`, and other clusters (position, velocity and log mass)."""
        if cluster not in self._spheres:
            rows = self.tree.query_ball_point(self.centre[cluster], SPHERE, return_sorted=True)
            offset = self.wrap(self.centre - self.centre[cluster])
            distance = np.linalg.norm(offset, axis=1)
            others = np.c_[offset, self.motion - self.motion[cluster], self.log_mass]
            near = (distance > 0) & (distance < SPHERE)
            self._spheres[cluster] = self.around(cluster, np.array(rows, int)), others[near]
        return self._spheres[cluster]

    def sightline(self, radius: float, rng: np.random.Generator) -> np.ndarray:
        """The galaxies in a cylinder through the whole box, about a random point."""
        point = rng.uniform(0, self.size, 3)
        table = self.table[self.flat_tree.query_ball_point(point[:2], radius, return_sorted=False)]
        table[:, POSITION] = self.wrap(table[:, POSITION] - point.astype(np.float32))
        return table

    def wrap(self, offset: np.ndarray) -> np.ndarray:
        return offset - self.size * np.rint(offset / self.size)
