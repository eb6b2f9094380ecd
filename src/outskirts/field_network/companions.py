"""The network's inputs that are sums over pairs: of two galaxies, or a galaxy and another cluster.

The loops are compiled, and each call serves many fields. `Points` says which rows are whose.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from outskirts.core.compiled import compiled, in_place
from outskirts.field_network.frame import HUBBLE, Galaxies, Others, r200c

# The reach, in scaled Mpc and km/s, of each kernel under which a galaxy's companions are counted.
_KERNELS = np.array([(0.8, 1100), (6.3, 1300), (1.6, 1e6), (2.5, 2800)], np.float32)
_STRIPS, _STRIPS_IN_REACH = 128, 8  # into which a field is cut, and to which a kernel extends
_WHOLE = 64  # companions that the widest processors take in one step
_CORE_RADIUS = 0.5  # scaled Mpc, of the cores whose richnesses are compared
_CORE_VELOCITY = 2000.0  # km/s
_ZERO: Any = np.float32(0)  # a plain number would double the precision
_ONE: Any = np.float32(1)


class Points(NamedTuple):
    """The galaxies or clusters of several fields. Field ``k`` has rows ``starts[k]`` onwards.

    Offsets are in scaled Mpc and velocities in km/s, and all are finite. The ``size`` is a galaxy's
    weight, or a cluster's scaled R200c.
    """

    east: np.ndarray
    north: np.ndarray
    velocity: np.ndarray
    size: np.ndarray
    starts: np.ndarray


def galaxy_points(galaxies: Galaxies, counts: Sequence[int] | np.ndarray) -> Points:
    """Galaxies, of which each field in turn has so many."""
    columns = galaxies.sky.real, galaxies.sky.imag, galaxies.velocity, galaxies.weight
    east, north, velocity, weight = np.array(columns, np.float32)
    return Points(east, north, velocity, weight, np.append(0, np.cumsum(counts)))


def cluster_points(others: Sequence[Others]) -> Points:
    """The other clusters of each field."""
    sky = np.concatenate([near.sky for near in others])
    radius = r200c(np.concatenate([near.log_mass for near in others]))
    columns = sky.real, sky.imag, np.concatenate([near.velocity for near in others]), radius
    east, north, velocity, radius = np.array(columns, np.float32)
    return Points(east, north, velocity, radius, np.cumsum([0, *(len(x.sky) for x in others)]))


@compiled
def companion_sums(galaxies: Points, companions: Points) -> np.ndarray:
    """Sums over each galaxy's companions, as (8, galaxies).

    Four are their weights under each kernel. The rest are under the last: their offsets from the
    galaxy to the east, to the north and in velocity, and the square of that in velocity. The first
    two kernels are narrow in velocity and the others on the sky, so each pair needs only a strip.
    """
    sums = np.empty((8, len(galaxies.east)), np.float32)
    for field in range(len(galaxies.starts) - 1):
        by_velocity = _strips(companions, field, companions.velocity, _KERNELS[:2, 1].max())
        by_east = _strips(companions, field, companions.east, _KERNELS[2:, 0].max())
        for i in range(galaxies.starts[field], galaxies.starts[field + 1]):
            east, north, velocity = galaxies.east[i], galaxies.north[i], galaxies.velocity[i]
            first = second = third = last = sum_east = sum_north = sum_v = sum_v2 = _ZERO
            start, stop = _within_reach(by_velocity, velocity)
            for j in range(start, stop):
                x, y, v, weight = _offsets(by_velocity, j, east, north, velocity)
                first += weight * _kernel(x * x + y * y, v * v, 0)
                second += weight * _kernel(x * x + y * y, v * v, 1)
            start, stop = _within_reach(by_east, east)
            for j in range(start, stop):
                x, y, v, weight = _offsets(by_east, j, east, north, velocity)
                third += weight * _kernel(x * x + y * y, v * v, 2)
                share = weight * _kernel(x * x + y * y, v * v, 3)
                last += share
                sum_east += share * x
                sum_north += share * y
                sum_v += share * v
                sum_v2 += share * v * v
            for k, total in enumerate(
                (first, second, third, last, sum_east, sum_north, sum_v, sum_v2)
            ):
                sums[k, i] = total
    return sums


class _Strips(NamedTuple):
    """A field's companions in order of strips of one coordinate, and then some of no weight."""

    columns: np.ndarray  # east, north, velocity and weight
    starts: np.ndarray
    width: float


@compiled
def _strips(points: Points, field: int, along: np.ndarray, reach: float) -> _Strips:
    rows, width = range(points.starts[field], points.starts[field + 1]), reach / _STRIPS_IN_REACH
    starts = np.zeros(_STRIPS + 1, np.int64)
    for i in rows:
        starts[_strip_of(along[i], width) + 1] += 1
    starts = starts.cumsum()
    columns, filled = np.zeros((4, len(rows) + _WHOLE), np.float32), starts.copy()
    for i in rows:
        strip = _strip_of(along[i], width)
        for k, values in enumerate(points[:4]):
            columns[k, filled[strip]] = values[i]
        filled[strip] += 1
    return _Strips(columns, starts, width)


@in_place
def _strip_of(coordinate: float, width: float) -> int:
    place = coordinate / width + _STRIPS / 2
    return int(min(place, _STRIPS - 1)) if place > 0 else 0


@in_place
def _within_reach(strips: _Strips, coordinate: float) -> tuple[Any, Any]:
    """The range of the strips' columns, lengthened so that it fills whole vector registers."""
    strip = _strip_of(coordinate, strips.width)
    start = strips.starts[max(strip - _STRIPS_IN_REACH, 0)]
    stop = strips.starts[min(strip + _STRIPS_IN_REACH + 1, _STRIPS)]
    return np.uint64(start), np.uint64(stop + (start - stop) % _WHOLE)


@in_place
def _offsets(
    strips: _Strips, j: int, east: float, north: float, velocity: float
) -> tuple[float, float, float, float]:
    """Those of a companion from a galaxy, and its weight."""
    columns = strips.columns
    return columns[0, j] - east, columns[1, j] - north, columns[2, j] - velocity, columns[3, j]


@compiled
def _kernel(r2: float, v2: float, k: int) -> float:
    """(1 - d²)⁴ for d below 1, which is much like a Gaussian and quicker to compute."""
    across, along = _KERNELS[k, 0], _KERNELS[k, 1]
    inside = max(_ONE - r2 / (across * across) - v2 / (along * along), _ZERO)
    return (inside * inside) * (inside * inside)


@compiled
def proximities(galaxies: Points, clusters: Points) -> np.ndarray:
    """Each galaxy's `_proximity`, summed over the other clusters of its field, as (3, galaxies)."""
    sums = np.zeros((3, len(galaxies.east)), np.float32)
    for field in range(len(galaxies.starts) - 1):
        for i in range(galaxies.starts[field], galaxies.starts[field + 1]):
            place = galaxies.east[i], galaxies.north[i], galaxies.velocity[i]
            for j in range(clusters.starts[field], clusters.starts[field + 1]):
                for k, value in enumerate(_proximity(*place, clusters, j)):
                    sums[k, i] += value
    return sums


@compiled
def neighbour_inputs(galaxies: Points, clusters: Points) -> np.ndarray:
    """The `_proximity` of each field's centre to other clusters, and how much richer those are.

    One survey sees them all, so here richness does tell the ratio of the masses.
    """
    inputs = np.empty((3, len(galaxies.starts) - 1), np.float32)
    for field in range(inputs.shape[1]):
        own = _log_richness(_ZERO, _ZERO, _ZERO, galaxies, field)
        all_narrow = all_wide = richer = 0.0
        for j in range(clusters.starts[field], clusters.starts[field + 1]):
            narrow, wide, _ = _proximity(_ZERO, _ZERO, _ZERO, clusters, j)
            all_narrow += narrow
            all_wide += wide
            place = clusters.east[j], clusters.north[j], clusters.velocity[j]
            richer += wide * (_log_richness(*place, galaxies, field) - own)
        inputs[0, field] = np.log1p(all_narrow) / 2
        inputs[1, field] = np.log1p(all_wide) / 2
        inputs[2, field] = richer / (all_wide + 0.5)
    return inputs


@compiled
def _proximity(
    east: float, north: float, velocity: float, clusters: Points, j: int
) -> tuple[float, float, float]:
    """How close a point is to another cluster in phase space.

    The first two are rough densities of the cluster, for a narrow and a wide spread of velocities.
    The third is how much nearer the point is to that cluster than to this centre.
    """
    radius = clusters.size[j]
    apart = np.sqrt((east - clusters.east[j]) ** 2 + (north - clusters.north[j]) ** 2)
    x, u2 = apart / radius, ((velocity - clusters.velocity[j]) / (10 * HUBBLE * radius)) ** 2
    profile = 1 / (0.1 + x**2)
    narrow, wide = 10 * _falling(u2 * (1 + x / 2)), 3 * _falling(u2 / 4)
    return narrow * profile, wide * profile**2, wide * (east**2 + north**2) / (apart + 0.2) ** 2


@compiled
def _log_richness(
    east: float, north: float, velocity: float, galaxies: Points, field: int
) -> float:
    """That of a field's galaxies in a core about this point."""
    richness = 0.0
    for i in range(galaxies.starts[field], galaxies.starts[field + 1]):
        r2 = (galaxies.east[i] - east) ** 2 + (galaxies.north[i] - north) ** 2
        v2 = (galaxies.velocity[i] - velocity) ** 2
        richness += galaxies.size[i] * _falling(r2 / _CORE_RADIUS**2 + v2 / _CORE_VELOCITY**2)
    return np.log1p(richness)


@compiled
def _falling(exponent: float) -> float:
    """exp(-exponent), which most pairs are too far apart to need."""
    return np.exp(np.float32(-exponent)) if exponent < 30 else _ZERO
