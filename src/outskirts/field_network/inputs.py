"""The network's inputs, which training and inference both build here.

No input changes when the sky is rotated, or depends on which other fields share the batch. The bare
numbers only bring each input to about zero mean and unit spread. The weights were trained with
them, so none may change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from outskirts.field_network.companions import (
    cluster_points,
    companion_sums,
    galaxy_points,
    neighbour_inputs,
    proximities,
)
from outskirts.field_network.frame import (
    APERTURE,
    HUBBLE,
    MAX_ERROR,
    WINDOW,
    Galaxies,
    Others,
    View,
    r200c,
)

N_LOCAL = 11  # the `local_inputs` of a galaxy
N_GALAXY = 10 + N_LOCAL  # all the inputs of a galaxy
N_FIELD = 17  # those of a field as a whole
N_MEMBERSHIP = 11  # the `membership_inputs` of a galaxy
RINGS = np.array([0.1, 0.3, 0.55, 0.9, 1.4, 2.1, 3.1, 4.5])  # scaled Mpc: overlapping annuli

_MAX_GALAXIES = 512  # a richer field is shown as one of this many galaxies, with less noise
_MAX_IN_CORE = 160  # the same, within 1 scaled Mpc
_MAX_COMPANIONS = 10_000  # in one field, beyond which only some of its galaxies count as such
_OMEGA_M_RANGE = (0.28, 0.80)  # the Omega_m(z) that training covers
_BLOCK = 16  # galaxies that are multiplied together
_CACHED_GALAXIES = 4096  # whose layers stay in the processor's cache


class Batch:
    """Where each of some fields lies in one array, given their numbers of galaxies, all above 0.

    Each field is padded to whole blocks, which are multiplied one by one.
    """

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = np.asarray(counts)
        self.starts = np.cumsum(self.counts) - self.counts
        self.blocks = (self.counts + _BLOCK - 1) // _BLOCK
        first_slots = _BLOCK * (np.cumsum(self.blocks) - self.blocks)
        self._slots = np.arange(self.counts.sum()) + self.each(first_slots - self.starts)

    def each(self, values: np.ndarray) -> np.ndarray:
        """A value of each field, for each of its galaxies."""
        return np.repeat(values, self.counts, axis=0)

    def total(self, values: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
        """The sum over each field's galaxies, or another reduction."""
        return operation.reduceat(values, self.starts)

    def padded(self, values: np.ndarray) -> np.ndarray:
        """A row for each galaxy as (blocks, galaxies, ...), with zeros to fill a field's last."""
        out = np.zeros((_BLOCK * self.blocks.sum(), *values.shape[1:]), np.float32)
        out[self._slots] = values
        return out.reshape(-1, _BLOCK, *values.shape[1:])


def spans(counts: Sequence[int] | np.ndarray) -> list[slice]:
    """The slices of things with these lengths that lie one after another."""
    return [slice(start, stop) for start, stop in pairwise([0, *np.cumsum(counts).tolist()])]


def portions(counts: Sequence[int]) -> Iterator[slice]:
    """Runs of fields, with these numbers of galaxies, that are best worked on together."""
    start = held = 0
    for stop, count in enumerate(counts, 1):
        held += count
        if held >= _CACHED_GALAXIES or stop == len(counts):
            yield slice(start, stop)
            start, held = stop, 0


@dataclass(frozen=True)
class Inputs:
    """Some fields. The first four arrays have a row for each galaxy, as `Batch.padded` gives them.

    ``rings`` is each galaxy's weight in each annulus, ``sky`` its offsets in scaled Mpc, and
    ``velocity`` is in 1000 km/s. The rest have a row for each field: ``blocks`` is how many it
    fills, and ``thinning`` is its `thinning_factor`.
    """

    galaxy: np.ndarray
    rings: np.ndarray
    sky: np.ndarray
    velocity: np.ndarray
    field: np.ndarray
    blocks: np.ndarray
    thinning: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Inputs"]) -> "Inputs":
        names = (field.name for field in fields(cls))
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def split(self) -> list["Inputs"]:
        """Each field alone."""
        return [
            Inputs(
                **{n: getattr(self, n)[span] for n in ("galaxy", "rings", "sky", "velocity")},
                **{n: getattr(self, n)[k : k + 1] for n in ("field", "blocks", "thinning")},
            )
            for k, span in enumerate(spans(self.blocks))
        ]


def thinning_factor(count: np.ndarray | int, in_core: np.ndarray | int) -> np.ndarray:
    """The factor, at most 1, that brings these counts of galaxies within those of training."""
    return 1 / np.maximum(np.maximum(count / _MAX_GALAXIES, in_core / _MAX_IN_CORE), 1)


def field_inputs(views: Sequence[View]) -> Inputs:
    """The inputs from which the network estimates each field's mass, redshift and centre."""
    batch = Batch([len(view.galaxies) for view in views])
    galaxies = Galaxies.joined([view.galaxies for view in views])
    others = [view.others for view in views]
    radius, v = np.abs(galaxies.sky), galaxies.velocity / 1000
    speed = np.abs(v)
    thinning = thinning_factor(batch.counts, batch.total((radius < 1).astype(int)))
    # Galaxies fade out at the edges, so that the answer does not jump as one crosses them.
    fade = np.minimum((APERTURE - radius) / 0.3, 1) * np.minimum((WINDOW / 1000 - speed) / 0.5, 1)
    weight = _effective_weights(batch, galaxies.weight, thinning) * fade.clip(0, 1)
    ring = np.interp(radius, RINGS, np.arange(len(RINGS))).astype(np.float32)
    rings = (1 - np.abs(ring - np.arange(len(RINGS), dtype=np.float32)[:, None])).clip(0, 1)
    log_count = np.log(batch.total(weight) + 1) / 1.5 - 3

    # How far the survey is known to reach, and how far its galaxies do, in front and behind.
    limits = (np.array([view.limits for view in views]).T * [[-1e-3], [1e-3]]).clip(-0.3, 30)
    extent = np.stack([batch.total(-v, np.maximum), batch.total(v, np.maximum)])

    def near_edge(reach: np.ndarray, width: float) -> np.ndarray:
        front, back = (batch.each(side.astype(np.float32)) for side in reach)
        return 3 * np.exp(np.minimum(front + v, back - v).clip(0, 10) / -width)

    of_galaxy = [
        radius / 1.5 - 1.3,
        np.log(radius + 0.05),
        v / 2,
        np.arcsinh(3 * v) / 2,
        speed / 1.5 - 1,
        np.log(speed + 0.1),
        np.log1p(galaxies.error / 100),
        batch.each(log_count),
        near_edge(limits, 0.5),
        near_edge(extent, 0.25),
        local_inputs(batch, galaxies, thinning, others),
    ]
    weighted = galaxy_points(replace(galaxies, weight=weight), batch.counts)
    of_field = [
        _epoch(np.array([view.density for view in views])),
        log_count,
        neighbour_inputs(weighted, cluster_points(others)),
        np.log(batch.total(radius, np.maximum) + 0.1) - 1,
        extent / 3 - 1,
        3 * np.exp(-extent.clip(-0.3) / 0.8),
        3 * np.exp(-limits / 0.8),
        np.exp(-limits / 6),
        np.log1p(np.array([view.beyond for view in views]).T * thinning) / 2,
        2 * np.array([view.star_forming for view in views]),
    ]
    return Inputs(
        galaxy=batch.padded(np.vstack(of_galaxy).T),
        rings=batch.padded((rings * weight).T),
        sky=batch.padded(np.column_stack([galaxies.sky.real, galaxies.sky.imag])),
        velocity=batch.padded(v),
        field=np.vstack(of_field).T.astype(np.float32, order="C"),
        blocks=batch.blocks,
        thinning=thinning,
    )


def membership_inputs(
    galaxies: Galaxies,
    centre: np.ndarray,
    log_mass: np.ndarray,
    density: np.ndarray,
    star_forming: np.ndarray,
    axis: int = -1,
) -> np.ndarray:
    """Projected phase space in the R200c and V200c of this scaled mass. The arguments broadcast."""
    radius = r200c(log_mass).astype(np.float32)
    v200c = 10 * HUBBLE * radius
    from_given = np.abs(galaxies.sky) / radius
    from_fitted = np.abs(galaxies.sky - centre.astype(np.complex64)) / radius
    u = galaxies.velocity / v200c
    columns = [
        np.log(from_given + 0.05) - 0.5,
        np.log(from_fitted + 0.05) - 0.5,
        from_fitted / 2.5 - 1.2,
        np.arcsinh(2 * u),
        np.minimum(abs(u), 3) - 1,
        np.log(abs(u) + 0.1) + 0.5,
        np.log(from_fitted**2 + 100 * u**2 + 0.01) / 2 - 2,  # its distance in the Hubble flow
        np.log1p(5 * galaxies.error / v200c),
        log_mass - 14.3,
        _epoch(density),
        star_forming,
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=axis, dtype=np.float32)


def local_inputs(
    batch: Batch,
    galaxies: Galaxies,
    thinning: np.ndarray,
    others: Sequence[Others],
    chosen: tuple[Batch, np.ndarray] | None = None,
) -> np.ndarray:
    """Each galaxy's local environment, as (`N_LOCAL`, galaxies).

    That is the density of its companions under four kernels; their mean offset, mean velocity and
    velocity dispersion under the last; and its proximity to other clusters. ``chosen`` asks for
    only some rows of each field.
    """
    weight = _effective_weights(batch, galaxies.weight, thinning) * (galaxies.error < MAX_ERROR)
    for span in spans(batch.counts):
        _subsample(galaxies, weight, span)
    counted = weight > 0
    companions = replace(galaxies, weight=weight).take(counted)
    asked, rows = chosen or (batch, slice(None))
    at = galaxy_points(galaxies.take(rows), asked.counts)
    sums = companion_sums(at, galaxy_points(companions, batch.total(counted.astype(int))))

    counts = np.maximum(sums[:4] - weight[rows], 0)  # a galaxy is not its own companion
    # The divisor shrinks a mean to zero where there are few companions.
    east, north, mean_velocity, variance = sums[4:] / (counts[-1] + 1)
    outward = (east * at.east + north * at.north) / (np.abs(galaxies.sky[rows]) + 0.05)
    return np.vstack(
        [
            np.log(counts + 0.3) / 1.5 - 0.7,
            3 * outward,
            3 * np.sqrt(east**2 + north**2) - 1,
            3 * mean_velocity / 1000,
            4 * np.sqrt(variance) / 1000 - 2,
            np.log1p(proximities(at, cluster_points(others))) / 2,
        ]
    )


def _effective_weights(batch: Batch, weight: np.ndarray, thinning: np.ndarray) -> np.ndarray:
    """Weights that sum to each field's effective number, sum(w)² / sum(w²), times its thinning."""
    factor = thinning * batch.total(weight) / batch.total(weight**2)
    return weight * batch.each(factor.astype(np.float32))


def _subsample(galaxies: Galaxies, weight: np.ndarray, span: slice) -> None:
    """In a huge field, give all the ``weight`` to only some galaxies, which count as companions.

    They are evenly spaced in order of velocity, so the time is linear in the number of galaxies and
    the order of the rows does not matter.
    """
    count = span.stop - span.start
    if count <= _MAX_COMPANIONS:
        return
    tie_break = 1e-7 * np.abs(galaxies.sky[span]).astype(float)
    order = np.argsort(galaxies.velocity[span] + tie_break)
    ranks = ((np.arange(_MAX_COMPANIONS) + 0.5) * count / _MAX_COMPANIONS).astype(int)
    rows = span.start + order[ranks]
    kept = weight[rows] * (count / _MAX_COMPANIONS)
    weight[span] = 0
    weight[rows] = kept


def _epoch(density: np.ndarray) -> np.ndarray:
    return (np.clip(density, *_OMEGA_M_RANGE) - 0.45) * 5
