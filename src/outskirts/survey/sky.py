"""From positions on the sky and redshifts to a cluster's own frame."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import hyp2f1

from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.survey.limits import UNCUT


def comoving(z: ArrayLike, cosmology: Cosmology) -> np.ndarray:
    """Comoving distances in Mpc: the integral of c dz / H(z), in its closed form for flat LCDM."""

    def remaining(growth: np.ndarray | float) -> np.ndarray:
        ratio = (1 - 1 / cosmology.omega_m) / growth**3
        return hyp2f1(1 / 6, 1 / 2, 7 / 6, ratio) / np.sqrt(growth)

    length = 2 * LIGHT / (100 * cosmology.h * math.sqrt(cosmology.omega_m))
    return length * (remaining(1.0) - remaining(np.add(1.0, z)))


def distance(z: float, cosmology: Cosmology) -> float:
    """The angular-diameter distance in Mpc: the comoving distance over 1 + z."""
    return float(comoving(z, cosmology) / (1 + z))


def rest_velocity(z: np.ndarray, z_cluster: np.ndarray | float) -> np.ndarray:
    """Line-of-sight velocities in the cluster's frame, in km/s: c (z - z_cl) / (1 + z_cl)."""
    return LIGHT * (z - z_cluster) / (1 + z_cluster)


def moved(z: Any, velocity: Any) -> Any:
    """z + (1 + z) v / c: the redshift of what has this velocity in the frame of ``z``."""
    return z + (1 + z) * velocity / LIGHT


@dataclass(frozen=True, eq=False)
class Field:
    """The galaxies around a centre, in the rest frame of the redshift ``z``.

    Attributes
    ----------
    z : float
        The redshift at which velocities are zero and angles become lengths.
    rows : array of int
        Each galaxy's row in the survey.
    east, north : array
        Its offsets from the centre, in physical Mpc.
    velocity, error : array
        Its line-of-sight velocity and the error of that, in km/s.
    weight : array
        One over its completeness.
    """

    z: float
    rows: np.ndarray
    east: np.ndarray
    north: np.ndarray
    velocity: np.ndarray
    error: np.ndarray
    weight: np.ndarray

    @classmethod
    def exact(cls, z: float, east: np.ndarray, north: np.ndarray, velocity: np.ndarray) -> "Field":
        """A complete field with no redshift errors, such as a simulation gives."""
        count = len(velocity)
        return cls(z, np.arange(count), east, north, velocity, np.zeros(count), np.ones(count))

    @cached_property
    def radius(self) -> np.ndarray:
        """Projected distances from the centre, in physical Mpc."""
        return np.sqrt(self.east**2 + self.north**2)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: np.ndarray) -> "Field":
        """The galaxies at these positions in the field, or where this mask is true."""
        return Field(
            z=self.z,
            rows=self.rows[which],
            east=self.east[which],
            north=self.north[which],
            velocity=self.velocity[which],
            error=self.error[which],
            weight=self.weight[which],
        )

    def centred_on(self, velocity: float) -> "Field":
        """The same galaxies, with velocities counted from this one."""
        return replace(self, velocity=self.velocity - velocity)


def as_counts(weight: np.ndarray) -> np.ndarray:
    """Weights scaled to sum to their effective number, (sum w)² / sum w²."""
    return weight * weight.sum() / (weight @ weight) if len(weight) else weight


@dataclass(frozen=True)
class Cone:
    """Galaxies near a point: their ``rows`` in the survey, and angles from it in radians.

    ``z_limits`` are the redshifts at which the survey is cut; infinite where it only fades.
    """

    rows: np.ndarray
    east: np.ndarray
    north: np.ndarray
    z: np.ndarray
    z_error: np.ndarray
    weight: np.ndarray
    z_limits: tuple[float, float] = UNCUT

    def take(self, which: np.ndarray) -> "Cone":
        """The galaxies at these positions in the cone, or where this mask is true."""
        arrays = self.rows, self.east, self.north, self.z, self.z_error, self.weight
        rows, east, north, z, z_error, weight = (values[which] for values in arrays)
        return Cone(rows, east, north, z, z_error, weight, self.z_limits)

    def field(self, z: float, cosmology: Cosmology, length: float | None = None) -> Field:
        """The galaxies in the frame of a cluster at this redshift, and ``length`` Mpc if given."""
        scale = length or distance(z, cosmology)
        velocity, error = rest_velocity(self.z, z), LIGHT * self.z_error / (1 + z)
        east, north = self.east * scale, self.north * scale
        return Field(z, self.rows, east, north, velocity, error, self.weight)
