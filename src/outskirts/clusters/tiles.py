"""Working on a large survey one tile of sky at a time, on this machine's cores or on Dask's.

A tile answers for the galaxies and clusters that lie in it. It is also given all those around it
that bear on them, so the answers hardly depend on the cuts. Those depend on the survey alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from outskirts.clusters.options import Setup
from outskirts.core.compiled import compiled
from outskirts.core.cosmology import LIGHT
from outskirts.core.cuts import Columns, take
from outskirts.core.progress import quietly, track
from outskirts.core.sphere import directions
from outskirts.survey.sky import comoving
from outskirts.survey.survey import Survey

Done = TypeVar("Done")

TILE = 160_000  # galaxies, at most, besides those around it
_MULTIPLE = 4  # of which their number is, so that a few cores finish together
MARGIN = 12.0  # comoving Mpc about a tile that bear on its haloes: the diameter of the largest
_SLICE = 1500.0  # km/s: the steps in depth at which a tile's border can change its width
_SLICES = int(LIGHT * np.log(1 + 10) / _SLICE)  # out to z = 10
_BLOCK = 2048  # galaxies whose distances stay in the processor's cache


@dataclass(frozen=True)
class Cones:
    """The galaxies that each cluster bears on: within an angle in radians, and two redshifts."""

    angle: np.ndarray
    near: np.ndarray
    far: np.ndarray


@dataclass(frozen=True)
class Part:
    """One tile's work: part of the ``survey``, and the ``clusters`` that reach into it.

    ``rows`` and ``indices`` are their places in the whole run. The two masks mark its own.
    Once there are ``pairs`` of galaxies and clusters, it has those that it needs.
    """

    survey: Survey
    rows: np.ndarray
    own_galaxies: np.ndarray
    clusters: Columns
    indices: np.ndarray
    own_clusters: np.ndarray
    features: Columns
    pairs: Columns = field(default_factory=dict)


def map_tiles(
    function: Callable[[Part, Setup], Done],
    description: str,
    survey: Survey,
    setup: Setup,
    clusters: Columns | None = None,
    cones: Callable[[], Cones] | None = None,
    margin: float = 0.0,
    steps: int = 1,
    pairs_of: Callable[[Part], Columns] = lambda _: {},
) -> Iterator[Done]:
    """``function(part, setup)`` for each tile, in any order.

    With no ``steps``, a part has the galaxies within ``margin`` comoving Mpc of its tile. One step
    adds those in the ``cones`` of its own clusters, and a second those of every cluster that
    reaches any of these. It always has each cluster whose cone may hold one of its galaxies, and
    its ``pairs_of``.
    """
    clusters = clusters or {"ra": np.zeros(0), "dec": np.zeros(0)}
    used = survey.used

    def with_pairs(part: Part) -> Part:
        return replace(part, pairs=pairs_of(part))

    if not is_tiled(survey, setup):
        rows, indices = np.arange(len(used)), np.arange(len(clusters["ra"]))
        whole = Part(survey, rows, used, clusters, indices, indices >= 0, setup.features)
        yield function(with_pairs(whole), setup)
        return

    every_tenth = survey.vectors.take(np.flatnonzero(used)[::10], axis=1)
    count = _MULTIPLE * math.ceil(np.count_nonzero(used) / TILE / _MULTIPLE)
    unbounded = np.full(3, np.inf, np.float32)
    tiles = _cut(every_tenth, -unbounded, unbounded, count)
    slices = np.where(used, _slice_of(survey.z), np.int16(-1))
    slice_z = np.expm1(np.maximum(np.arange(_SLICES + 1) - 2, 0.5) * _SLICE / LIGHT)
    least_border = margin / comoving(slice_z, setup.cosmology)
    centres = np.nan_to_num(directions(clusters["ra"], clusters["dec"]))
    centres = np.ascontiguousarray(centres.T, np.float32)
    reach = cones() if cones else Cones(*np.zeros((3, 0)))
    angle, near, far = np.nan_to_num(reach.angle), _slice_of(reach.near), _slice_of(reach.far)

    def part(low: np.ndarray, high: np.ndarray) -> Part:
        outside, own = _distance_outside(centres, low, high), _is_inside(centres, low, high)

        def reaching(border: np.ndarray) -> np.ndarray:
            return own | (outside < angle + _widest(border, near, far))

        border = least_border
        for step in range(steps):
            held = reaching(border) if step else own
            border = _widened(border, (outside + angle)[held], near[held], far[held])
        indices = np.flatnonzero(reaching(border))
        rows, is_own = _rows_within(survey.vectors, low, high, border, slices)
        return Part(
            survey.tile(rows),
            rows,
            is_own,
            take(clusters, indices),
            indices,
            own[indices],
            take(setup.features, rows),
        )

    parts = (with_pairs(part(low, high)) for low, high in track(tiles, description))
    shared = function, setup.for_tile()
    yield from setup.executor.map(_in_worker, parts, shared, ordered=False, slow=True)


def is_tiled(survey: Survey, setup: Setup) -> bool:
    """A small survey is one tile, whose clusters are then spread over the cores in batches."""
    return len(survey.z) > TILE and not setup.single


def _in_worker(part: Part, shared: tuple[Callable[[Part, Setup], Any], Setup]) -> Any:
    function, setup = shared
    with quietly():
        return function(part, setup)


def _cut(
    vectors: np.ndarray, low: np.ndarray, high: np.ndarray, count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """So many boxes with equal numbers of these unit vectors, by cuts across the longest side."""
    if count > 1:
        axis, half = np.argmax(np.ptp(vectors, axis=1)), count // 2
        middle = np.quantile(vectors[axis], half / count, method="higher")
        below, is_axis = vectors[axis] < middle, np.arange(3) == axis
        if below.any():
            lower, upper = vectors.compress(below, axis=1), vectors.compress(~below, axis=1)
            first = _cut(lower, low, np.where(is_axis, middle, high), half)
            rest = _cut(upper, np.where(is_axis, middle, low), high, count - half)
            return first + rest
    return [(low, high)]


def _is_inside(vectors: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.all((vectors >= low[:, None]) & (vectors < high[:, None]), axis=0)


def _distance_outside(vectors: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """At most the angle to the box, in radians."""
    return np.maximum(low[:, None] - vectors, vectors - high[:, None]).max(axis=0).clip(min=0)


@compiled
def _widened(
    border: np.ndarray, widths: np.ndarray, near: np.ndarray, far: np.ndarray
) -> np.ndarray:
    """A border, in radians for each slice, that has at least these widths between these slices."""
    border = border.copy()
    for i, width in enumerate(widths):
        for k in range(near[i], far[i] + 1):
            border[k] = max(border[k], width)
    return border


def _widest(border: np.ndarray, near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """A border's greatest width between each two slices."""
    onwards = np.triu(np.tile(border, (len(border), 1)))
    return np.maximum.accumulate(onwards, axis=1)[near, far]


@compiled
def _rows_within(
    vectors: np.ndarray, low: np.ndarray, high: np.ndarray, border: np.ndarray, slices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows within the ``border`` of their slice about a box, and which of those are in the box.

    A row whose slice is -1 is left out. Every tile tests the whole survey, so the distances have a
    loop of their own, which vectorises.
    """
    rows, is_inside = np.empty(len(slices), np.int64), np.empty(len(slices), np.bool_)
    below = np.nextafter(low, np.float32(-np.inf))  # so that the lower faces are inside
    count, outside = 0, np.empty(_BLOCK, np.float32)
    for start in range(0, len(slices), _BLOCK):
        outside[:] = -1
        for axis in range(3):
            least, most, along = below[axis], high[axis], vectors[axis, start : start + _BLOCK]
            for i in range(len(along)):
                outside[i] = max(outside[i], least - along[i], along[i] - most)
        for i, k in enumerate(slices[start : start + _BLOCK]):
            if k >= 0 and outside[i] <= border[k]:
                rows[count], is_inside[count] = start + i, outside[i] < 0
                count += 1
    return rows[:count].copy(), is_inside[:count].copy()


def _slice_of(z: np.ndarray) -> np.ndarray:
    depth = LIGHT * np.log1p(np.clip(np.nan_to_num(z), 0, 10)) / _SLICE
    return depth.astype(np.int16)
