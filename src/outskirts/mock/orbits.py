"""Orbits about growing NFW haloes in an expanding universe.

Offsets are physical Mpc from the cluster's centre, and velocities are their rates of change in
km/s, Hubble flow included. Both have shape (3, galaxies). Times are in Mpc / (km/s).
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from outskirts.catalogue.cosmology import G
from outskirts.mock import haloes
from outskirts.mock.haloes import COSMOLOGY

GYR = 977.792  # Gyr in one Mpc / (km/s)
STEPS = 8  # between snapshots
REACH = 3.0  # galaxies start in the sphere that held this many times the cluster's final mass
STIR = 0.12  # their first random velocity along each axis, over their Hubble velocity
PULL = 0.25  # the steady pull of their surroundings along each axis, over H0^2 times distance


def age(a: np.ndarray | float) -> np.ndarray:
    """The time since the Big Bang."""
    dark_energy = 1 - COSMOLOGY.omega_m
    rate = 1.5 * COSMOLOGY.hubble(0) * np.sqrt(dark_energy)
    return np.arcsinh(np.sqrt(dark_energy / COSMOLOGY.omega_m * np.asarray(a) ** 3)) / rate


def gravity(offset: np.ndarray, m200m: np.ndarray, a: float, cluster: np.ndarray) -> np.ndarray:
    """The acceleration towards each galaxy's cluster, whose NFW profile runs on past R200m."""
    c = haloes.concentration(m200m, a)
    scale_radius = COSMOLOGY.radius(m200m, 1 / a - 1, "200m") / c
    strength = G * m200m / haloes.nfw_mass(c)
    r = np.sqrt(np.einsum("ij,ij->j", offset, offset))
    return offset * (-strength[cluster] * haloes.nfw_mass(r / scale_radius[cluster]) / (r * r * r))


def expansion(a: float) -> float:
    """The acceleration per Mpc that the mean density and dark energy give."""
    return float(COSMOLOGY.hubble(0) ** 2 * (1 - COSMOLOGY.omega_m * (1 + 0.5 / a**3)))


def advance(
    offset: np.ndarray,
    velocity: np.ndarray,
    start: float,
    stop: float,
    acceleration: Callable[[np.ndarray, float], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Leapfrog (drift, kick, drift) from one scale factor to another."""
    for before, after in pairwise(np.linspace(start, stop, STEPS + 1)):
        step = age(after) - age(before)
        offset = offset + velocity * (step / 2)
        velocity = velocity + acceleration(offset, (before + after) / 2) * step
        offset += velocity * (step / 2)
    return offset, velocity


def fall(
    m200m: np.ndarray,
    growth: np.ndarray,
    cluster: np.ndarray,
    scale_factors: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield offsets and velocities at each scale factor, starting from the Hubble flow.

    ``m200m`` (today's) and ``growth`` describe the clusters; ``cluster`` names each galaxy's.
    """
    shape, first = (3, len(cluster)), scale_factors[0]
    sphere = COSMOLOGY.radius(200 * REACH * m200m, 0, "200m")[cluster]
    distance = sphere * np.cbrt(rng.random(len(cluster)))  # comoving
    direction = rng.normal(size=shape)
    direction /= np.linalg.norm(direction, axis=0)
    offset = first * distance * direction
    flow = COSMOLOGY.hubble(1 / first - 1) * first * distance
    velocity = flow * (direction + STIR * rng.normal(size=shape))
    pull = PULL * COSMOLOGY.hubble(0) ** 2 * distance * rng.normal(size=shape)

    def acceleration(offset: np.ndarray, a: float) -> np.ndarray:
        mass = haloes.grown(m200m, growth, a)
        return gravity(offset, mass, a, cluster) + expansion(a) * offset + pull

    yield offset, velocity
    for start, stop in pairwise(scale_factors):
        offset, velocity = advance(offset, velocity, start, stop, acceleration)
        yield offset, velocity
