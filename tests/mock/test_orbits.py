from itertools import pairwise

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM

from outskirts.core.cosmology import GYR, G
from outskirts.mock import haloes, orbits
from outskirts.mock.haloes import COSMOLOGY
from outskirts.mock.universe import SCALE_FACTORS


def follow(offset, velocity, acceleration):
    for start, stop in pairwise(SCALE_FACTORS):
        offset, velocity = orbits.advance(offset, velocity, start, stop, acceleration)
    return offset, velocity


def test_ages_agree_with_astropy():
    expected = FlatLambdaCDM(100 * COSMOLOGY.h, COSMOLOGY.omega_m).age(1 / SCALE_FACTORS - 1)
    np.testing.assert_allclose(orbits.age(SCALE_FACTORS) * GYR, expected.value, rtol=1e-5)


def test_a_static_halo_conserves_energy_and_angular_momentum():
    mass, rng = np.array([2e14]), np.random.default_rng(0)
    radius, c = COSMOLOGY.radius(mass, 0, "200m"), haloes.concentration(mass, 1.0)
    speed = np.sqrt(G * mass / radius)

    def energy(offset, velocity):  # in units of the circular velocity squared
        x = np.hypot(np.linalg.norm(offset, axis=0) / radius, orbits.SOFTENING)
        nfw = -np.log(1 + c * x) / x / (np.log(1 + c) - c / (1 + c))
        potential = (1 - orbits.OUTSKIRTS) * nfw + orbits.OUTSKIRTS * 2 * np.sqrt(x)
        return potential + (velocity**2).sum(axis=0) / speed**2 / 2

    start = 0.5 * radius * rng.normal(size=(3, 300)), 0.5 * speed * rng.normal(size=(3, 300))
    end = follow(*start, lambda offset, a: orbits.gravity(offset, mass, 1.0, np.zeros(300, int)))
    assert np.median(np.linalg.norm(end[0] - start[0], axis=0)) > 0.5 * radius
    np.testing.assert_allclose(energy(*end), energy(*start), atol=0.005)
    np.testing.assert_allclose(np.cross(*end, axis=0), np.cross(*start, axis=0), atol=1e-6)


def test_with_no_halo_a_galaxy_stays_in_the_hubble_flow():
    first = np.full((3, 1), 10 * SCALE_FACTORS[0])
    flow = first * COSMOLOGY.hubble(1 / SCALE_FACTORS[0] - 1)
    offset, velocity = follow(first, flow, lambda offset, a: orbits.expansion(a) * offset)
    assert offset == pytest.approx(10, rel=1e-3)
    assert velocity == pytest.approx(1000 * COSMOLOGY.h, rel=1e-3)
