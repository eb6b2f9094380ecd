"""A soft limit on the mass of a group that lies, on the sky, inside a richer listed cluster.

The cluster's fast galaxies cover the group's core, and the network credits it with some of them.
One survey sees both, though, so here counts do tell the ratio of the masses.
"""

import numpy as np
from scipy.special import ndtr

from outskirts.field_network.inputs import Galaxies, Others, r200c
from outskirts.survey.field import as_counts

_CORE, _SPEED = 0.5, 2000.0  # scaled Mpc and km/s
# In the training boxes a core's count grows as this power of the mass, with this scatter in dex.
_SLOPE, _SCATTER = 0.4, 0.13
_FLOOR = 0.02  # the chance that counts mislead, as where the group's core was observed less deeply


def ceiling(galaxies: Galaxies, others: Others, log_masses: np.ndarray) -> np.ndarray:
    """A factor for the probability of each scaled log mass; 1 if no cluster covers the centre."""
    factor = np.ones(len(log_masses))
    covers = (np.abs(others.sky) < r200c(others.log_mass)) & (np.abs(others.velocity) < _SPEED)
    for k in np.flatnonzero(covers):
        own, other = _count(galaxies, 0, 0), _count(galaxies, others.sky[k], others.velocity[k])
        if other > own:
            limit = others.log_mass[k] + np.log10(own / other) / _SLOPE
            noise = (0.5 / own + 0.5 / other) / np.log(10) ** 2  # Poisson's, under a Gaussian
            width = np.sqrt(2 * _SCATTER**2 + noise) / _SLOPE
            factor = np.minimum(factor, _FLOOR + ndtr((limit - log_masses) / width))
    return factor


def _count(galaxies: Galaxies, sky: complex, velocity: float) -> float:
    apart, faster = np.abs(galaxies.sky - sky) / _CORE, (galaxies.velocity - velocity) / _SPEED
    return 1 + float(np.exp(-(apart**2) - faster**2) @ as_counts(galaxies.weight))
