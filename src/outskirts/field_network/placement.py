"""Where each galaxy is: its class, its distance from the cluster in 3D, and when it fell in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outskirts.core.cosmology import Cosmology
from outskirts.field_network import inputs, layers
from outskirts.field_network.fit import Fit, Neighbour, others_around
from outskirts.field_network.inputs import HUBBLE, Galaxies
from outskirts.field_network.layers import SHELLS, TIMES
from outskirts.field_network.network import FieldNetwork
from outskirts.survey.field import Field

_PERCENTILES = np.array([0.16, 0.5, 0.84], np.float32)
_GYR = 977.79  # 1 / (km/s/Mpc)
_SHELL_EDGES = np.r_[0, SHELLS, 1.4 * SHELLS[-1]]
_CHUNK = 4096  # galaxies times masses at a time


@dataclass(frozen=True, eq=False)
class Placement:
    """Each galaxy's place, averaged over the cluster's mass.

    Attributes
    ----------
    classes : array, (n, 3)
        The probabilities of orbiting, infalling and background.
    backsplash : array, (n,)
        The probability of orbiting and being now outside R200m.
    shells : array, (n, len(SHELLS) + 1)
        The probability that the 3D radius is below the first of `SHELLS`, between each two, and
        beyond the last.
    r3d : array, (n, 3)
        The 16th, 50th and 84th percentiles of the 3D radius, in R200m.
    infall_time : array, (n, 3)
        Those of the time since first entering R200m, in Gyr, given that the galaxy has. NaN for a
        galaxy so fast that it is certainly background.
    """

    classes: np.ndarray
    backsplash: np.ndarray
    shells: np.ndarray
    r3d: np.ndarray
    infall_time: np.ndarray


def place_fields(
    network: FieldNetwork,
    fields: Sequence[tuple[Field, Fit, Sequence[Neighbour]]],
    cosmology: Cosmology,
) -> list[Placement]:
    """`place_galaxies` for many clusters."""
    return [place_galaxies(network, field, fit, cosmology, near) for field, fit, near in fields]


def place_galaxies(
    network: FieldNetwork,
    field: Field,
    fit: Fit,
    cosmology: Cosmology,
    neighbours: Sequence[Neighbour] = (),
) -> Placement:
    """Place the galaxies of a field in the frame of ``fit.z``, for a fit that has a mass.

    Give all galaxies within a projected 5 R200m together: each is judged by its companions too.
    """
    galaxies, scale = Galaxies.of(field, cosmology), inputs.scale(fit.z, cosmology)
    log_masses = np.unique(fit.log_masses) if np.ptp(fit.log_masses) == 0 else fit.log_masses
    log_masses, density = log_masses + np.log10(scale), inputs.matter(fit.z, cosmology)
    states = np.zeros((len(field), len(layers.STATES)), np.float32)
    shells = np.zeros((len(field), len(SHELLS) + 1), np.float32)
    r3d, time = np.full((2, len(field), len(_PERCENTILES)), np.nan, np.float32)

    inside = np.abs(galaxies.velocity) < inputs.WINDOW
    rows = np.flatnonzero(inside)
    near, centre = galaxies.take(rows), complex(fit.east, fit.north) * scale
    others = others_around(fit.z, cosmology, neighbours)
    if fit.reading is None:
        summary, share = None, inputs.shown_share(near.take(inputs.readable(near)))
    else:
        summary, share = fit.reading.summary, fit.reading.share
    local = inputs.surroundings(near, np.arange(len(near)), others, share)
    size = max(_CHUNK // len(log_masses), 1)
    for start in range(0, len(near), size):
        part = slice(start, start + size)
        seen = near.sky[part], centre, near.velocity[part], near.error[part]
        shown = inputs.placing_inputs(*seen, log_masses[:, None], density)
        states[rows[part]], in_shell, times = layers.place(
            network.weights, shown, local[part], summary
        )
        shells[rows[part]], r3d[rows[part]] = in_shell, _percentiles(in_shell, _SHELL_EDGES)
        time[rows[part]] = _percentiles(times, TIMES) * _GYR / (HUBBLE * scale)

    rows = np.flatnonzero(~inside)  # these are in the Hubble flow
    away = np.hypot(np.abs(galaxies.sky[rows]), galaxies.velocity[rows] / HUBBLE)
    r200m = inputs.rough_r200m(np.quantile(log_masses, [0.9, 0.5, 0.1]), density)
    r3d[rows] = away[:, None] / r200m
    shells[rows, np.digitize(r3d[rows, 1], SHELLS)] = states[rows, -1] = 1
    classes = np.c_[states[:, 0] + states[:, 1], states[:, 2:]].clip(0, 1)
    return Placement(classes, states[:, 1], shells, r3d, time)


def _percentiles(probabilities: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each row of probabilities, which are spread evenly between the edges."""
    below = probabilities @ np.tri(len(edges) - 1, dtype=np.float32).T
    cell = (below.T.copy() <= _PERCENTILES[:, None, None]).sum(axis=1, dtype=np.int8).T
    row = np.arange(len(below))[:, None]
    beyond = (below[row, cell] - _PERCENTILES) / probabilities[row, cell]
    return edges[cell + 1] - beyond * np.diff(edges)[cell]
