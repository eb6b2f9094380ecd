"""Each galaxy's membership probabilities, 3D radius and infall time, given a fitted cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from outskirts.core.compiled import compiled
from outskirts.core.cosmology import GYR, Cosmology
from outskirts.field_network import frame, layers
from outskirts.field_network.frame import HUBBLE, WINDOW, Galaxies
from outskirts.field_network.inputs import (
    Batch,
    local_inputs,
    membership_inputs,
    portions,
    spans,
    thinning_factor,
)
from outskirts.field_network.layers import SHELLS, STATES, TIMES
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.query import Fit, Neighbours, others_around
from outskirts.survey.sky import Field

_PERCENTILES = np.array([0.16, 0.5, 0.84], np.float32)
_SHELL_EDGES = np.r_[0, SHELLS, 1.4 * SHELLS[-1]]
_WIDTHS = {"states": len(STATES), "shells": len(SHELLS) + 1, "r3d": 3, "time": 3}


class FittedField(NamedTuple):
    """A field in the frame of a fit that has a mass, and the clusters beside it.

    The field should hold all galaxies within a projected 5 R200m, since each is judged by its
    companions too. ``which`` are the positions of those wanted, if not all.
    """

    field: Field
    fit: Fit
    neighbours: Neighbours = ()
    which: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Membership:
    """What is known of each galaxy, averaged over the cluster's mass.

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


def membership_probabilities(
    network: FieldNetwork, fields: Sequence[tuple], cosmology: Cosmology
) -> list[Membership]:
    """The `Membership` of the galaxies of each `FittedField`, or of a plain tuple like one.

    No answer depends on the other fields.
    """
    found = []
    for part in portions([len(field) for field, *_ in fields]):
        scaled = [_ScaledField(FittedField(*one), cosmology) for one in fields[part]]
        if with_galaxies := [one for one in scaled if len(one.chosen)]:
            _predict(network, with_galaxies)
        found += [one.membership() for one in scaled]
    return found


class _ScaledField:
    """A field in scaled units, and the answers for its wanted galaxies as they are filled in.

    ``near`` are all its galaxies in the velocity window. Of those wanted, ``in_window`` marks
    which are among them, and ``chosen`` says where.
    """

    def __init__(self, fitted: FittedField, cosmology: Cosmology) -> None:
        field, fit, neighbours, which = fitted
        self.fit = fit
        self.scale = frame.scale(fit.z, cosmology)
        self.density = frame.matter(fit.z, cosmology)
        self.log_masses = fit.log_masses + np.log10(self.scale)
        length = fit.mpc_per_radian(cosmology) if len(neighbours) else 0
        self.others = others_around(neighbours, fit.z, length, cosmology)

        galaxies = Galaxies.of(field, cosmology)
        near = np.abs(galaxies.velocity) < WINDOW
        wanted = slice(None) if which is None else which
        self.near = galaxies.take(near.nonzero()[0])
        self.in_window = near[wanted]
        self.chosen = (near.cumsum() - 1)[wanted][self.in_window]
        self.answers = {
            name: np.zeros((len(self.in_window), width), np.float32)
            for name, width in _WIDTHS.items()
        }
        if not self.in_window.all():
            self._fill_background(galaxies.take(wanted).take(~self.in_window))

    @property
    def thinning(self) -> float:
        if self.fit.prediction is not None:
            return self.fit.prediction.thinning
        radius = np.abs(self.near.sky[frame.readable(self.near)])
        return float(thinning_factor(len(radius), (radius < 1).sum()))

    def membership(self) -> Membership:
        inside, backsplash, infalling, background = self.answers["states"].T
        classes = np.minimum(np.column_stack([inside + backsplash, infalling, background]), 1)
        time = self.answers["time"] * np.float32(GYR / (HUBBLE * self.scale))
        return Membership(classes, backsplash, self.answers["shells"], self.answers["r3d"], time)

    def _fill_background(self, fast: Galaxies) -> None:
        """Galaxies beyond the window are background, at the distance of the Hubble flow."""
        rows = ~self.in_window
        away = np.hypot(np.abs(fast.sky), fast.velocity / HUBBLE)
        heaviest_first = np.sort(self.log_masses)[[-1, len(self.log_masses) // 2, 0]]
        r3d = away[:, None] / frame.rough_r200m(heaviest_first, self.density)
        self.answers["states"][rows, STATES.index("background")] = 1
        self.answers["shells"][rows, SHELLS.searchsorted(r3d[:, 1], "right")] = 1
        self.answers["r3d"][rows] = r3d
        self.answers["time"][rows] = np.nan


def _predict(network: FieldNetwork, fields: list[_ScaledField]) -> None:
    """Fill in the answers of each field's chosen galaxies."""
    batch = Batch([len(one.near) for one in fields])
    asked = Batch([len(one.chosen) for one in fields])
    galaxies = Galaxies.joined([one.near for one in fields])
    rows = np.concatenate([one.chosen for one in fields]) + asked.each(batch.starts)
    thinning = np.array([one.thinning for one in fields])
    local = local_inputs(batch, galaxies, thinning, [one.others for one in fields], (asked, rows))

    def of_galaxies(values: Sequence | np.ndarray) -> np.ndarray:
        return np.repeat(np.transpose(values), asked.counts, axis=-1)

    fits = [one.fit for one in fields]
    inputs = membership_inputs(
        galaxies.take(rows),
        centre=of_galaxies([complex(one.fit.east, one.fit.north) * one.scale for one in fields]),
        log_mass=of_galaxies(np.array([one.log_masses for one in fields], np.float32)),
        density=of_galaxies([one.density for one in fields]),
        star_forming=of_galaxies([fit.star_forming for fit in fits]),
        axis=1,
    )
    summaries = [None if fit.prediction is None else fit.prediction.summary for fit in fits]
    summary = np.repeat(layers.summary_inputs(summaries), asked.counts, axis=1)
    states, shells, times = layers.predict_membership(network.weights, inputs, local, summary)
    r3d, time = _percentiles(shells, _SHELL_EDGES), _percentiles(times, TIMES)
    for name, values in {"states": states, "shells": shells, "r3d": r3d, "time": time}.items():
        for one, span in zip(fields, spans(asked.counts), strict=True):
            one.answers[name][one.in_window] = values[:, span].T


@compiled
def _percentiles(probabilities: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For probabilities (cells, galaxies), which are spread evenly between the edges."""
    found = np.empty((len(_PERCENTILES), probabilities.shape[1]), np.float32)
    for i in range(probabilities.shape[1]):
        cell, below = 0, 0.0
        for k, level in enumerate(_PERCENTILES):
            while below + probabilities[cell, i] < level and cell < len(probabilities) - 1:
                below += probabilities[cell, i]
                cell += 1
            passed = (level - below) / probabilities[cell, i]
            found[k, i] = edges[cell] + passed * (edges[cell + 1] - edges[cell])
    return found
