"""Fields of a simulation box along its three axes, and the cones that an observer would have."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.field_network.frame import ALONE, APERTURE, HUBBLE, Galaxies, matter, scale
from outskirts.survey.sky import Cone, distance, moved
from training.field_network.boxes import CENTRAL, ENTRY, ORBITING, Box
from training.field_network.scenes import SPEED, Scene

COSMOLOGY = Cosmology(0.6777, 0.307115)
NEAREST = 0.03  # the redshift at which the snapshot of z = 0 is put


def scenes(box: Box, clusters: Iterable[int]) -> list[Scene]:
    """Each cluster along each axis, with every galaxy of the box's own that could be read."""
    clusters, found = list(clusters), []
    for axes in (1, 2, 0), (2, 0, 1), (0, 1, 2):
        tree = KDTree(box.tree.data[:, axes[:2]], boxsize=box.size, balanced_tree=False)
        for k in clusters:
            radius = max(7 * box.r200m[k], 1.6 * APERTURE)
            rows = tree.query_ball_point(box.centre[k, axes[:2]], radius, return_sorted=True)
            table = box.around(k, np.array(rows))
            table[:, :6] = table[:, [*axes, *np.add(axes, 3)]]
            near = np.abs(table[:, 5] + HUBBLE * table[:, 2]) < SPEED
            table = table[near & (table[:, CENTRAL] == 0)]
            found.append(
                Scene(table, ALONE, box.log_mass[k], box.r200m[k], 1, box.matter, box.turnaround)
            )
    return found


def stretched(scene: Scene, log_mass: float) -> Scene:
    """The same scene, rescaled to this mass."""
    factor, table = 10 ** ((log_mass - scene.log_mass) / 3), scene.table.copy()
    table[:, :6] *= factor
    return replace(
        scene, table=table, log_mass=log_mass, r200m=scene.r200m * factor, stretch=factor
    )


def joined(scene: Scene, other: Scene, east: float, velocity: float) -> Scene:
    """The scene with a second cluster's own galaxies added, in the Hubble flow."""
    table = other.table[other.r3d < 2]
    table[:, [0, 2]] += [east, velocity / HUBBLE]
    table[:, ORBITING], table[:, ENTRY] = 0, np.nan
    return replace(scene, table=np.vstack([scene.table, table]))


def redshift(scene: Scene) -> float:
    today = COSMOLOGY.omega_m / (1 - COSMOLOGY.omega_m)
    z = max(np.cbrt(scene.matter / (1 - scene.matter) / today) - 1, NEAREST)
    assert abs(matter(z, COSMOLOGY) - scene.matter) < 0.03
    return float(z)


def true_mass(scene: Scene) -> float:
    """log10 M200c in Msun."""
    return scene.log_mass - np.log10(scale(redshift(scene), COSMOLOGY))


def radians(z: float) -> float:
    """The angle of one scaled Mpc."""
    return 1 / (scale(z, COSMOLOGY) * distance(z, COSMOLOGY))


def cone(galaxies: Galaxies, z: float, limits: tuple[float, float]) -> Cone:
    """``limits`` are the velocities at which the survey is known to be cut."""
    sky, error = galaxies.sky * radians(z), galaxies.error * (1 + z) / LIGHT
    rows, redshifts = np.arange(len(galaxies)), moved(z, galaxies.velocity)
    return Cone(
        rows,
        sky.real,
        sky.imag,
        redshifts,
        error,
        galaxies.weight,
        (moved(z, limits[0]), moved(z, limits[1])),
    )
