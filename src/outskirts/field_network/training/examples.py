"""Training examples: fields whose truth is known, as the network's inputs and the right answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outskirts.field_network.batch import Batch, spans
from outskirts.field_network.frame import WINDOW, Galaxies, View, readable, usual_sigma
from outskirts.field_network.inputs import Inputs, field_inputs
from outskirts.field_network.layers import SHELLS, TIMES
from outskirts.field_network.surroundings import LOCAL, surroundings

PLACED = 40  # galaxies of each example on which the placing layers are trained
UNKNOWN = -1  # a label that teaches nothing


@dataclass(frozen=True)
class Answers:
    """A field's cluster, in the scaled units and the frame of its `View`.

    The last four are 1, 0 or `UNKNOWN`: a second clump lies over the core; the survey is cut
    within two dispersions of the cluster; it holds only star-forming galaxies, and the view does
    not say so; there is a cluster at all.
    """

    log_mass: float
    r200m: float
    velocity: float = 0.0
    centre: complex = 0j
    blend: int = UNKNOWN
    edge: int = UNKNOWN
    star_forming: int = UNKNOWN
    has_cluster: int = 1


@dataclass(frozen=True)
class Case:
    """A view, its answers, and the truth of each of ``galaxies``, whose readable ones it holds.

    ``r3d`` is in R200m. ``state`` indexes `layers.STATES`, or is `UNKNOWN`. ``entry`` is the time
    since first entering R200m, times H(z); it is NaN if the galaxy never has, or nobody knows.
    """

    view: View
    answers: Answers
    galaxies: Galaxies
    r3d: np.ndarray
    state: np.ndarray
    entry: np.ndarray


@dataclass(frozen=True)
class Example:
    """A `Case` that is ready for the loss.

    ``marks`` (blocks, BLOCK, 2) says which galaxies are inside R200m, and shares a weight of 1
    among those nearest to the true centre. ``placed`` has `PLACED` rows: the state, shell and time
    to be learnt; east, north, velocity and error; and the galaxy's surroundings.
    """

    inputs: Inputs
    answers: Answers
    density: float
    star_forming: bool
    marks: np.ndarray
    placed: np.ndarray


def make_examples(cases: Sequence[Case], rng: np.random.Generator) -> list[Example]:
    """A few dozen at a time is quickest. No view may be empty."""
    inputs = field_inputs([case.view for case in cases])
    marks, placed = _marks(cases), _placed(cases, inputs.share, rng)
    return [
        Example(shown, case.answers, case.view.density, case.view.star_forming, marks[span], rows)
        for case, shown, span, rows in zip(
            cases, inputs.split(), spans(inputs.blocks), placed, strict=True
        )
    ]


def _marks(cases: Sequence[Case]) -> np.ndarray:
    batch = Batch([len(case.view.galaxies) for case in cases])
    member = np.concatenate([c.r3d[readable(c.galaxies)] < c.answers.has_cluster for c in cases])
    away = [np.abs(c.view.galaxies.sky - c.answers.centre) / c.answers.r200m for c in cases]
    central = (member + 1e-6) / (0.1 + (2 * np.concatenate(away)) ** 2) ** 2
    return batch.padded(np.c_[member, central / batch.each(batch.total(central))])


def _placed(cases: Sequence[Case], share: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Galaxies near the cluster are drawn more often.

    That depends only on what the network is told, so it biases no probability.
    """
    rows = np.zeros((len(cases), PLACED, 7 + LOCAL), np.float32)
    rows[:, :, :3] = UNKNOWN
    used, near, drawn, truth = [], [], [], []
    for k, case in enumerate(cases):
        x, v = np.abs(case.galaxies.sky) / case.answers.r200m, case.galaxies.velocity
        inside = np.flatnonzero((x < rng.uniform(4.3, 5.8)) & (np.abs(v) < WINDOW))
        if case.answers.has_cluster and len(inside):
            fast = v[inside] / (3 * usual_sigma(case.answers.log_mass))
            odds = (1 + x[inside]) * np.minimum(1 + fast**2, 12)
            which = np.argsort(rng.exponential(odds))[:PLACED]
            used.append(k)
            near.append(case.galaxies.take(inside))
            drawn.append(which)
            truth.append([values[inside[which]] for values in (case.state, case.r3d, case.entry)])
    if not used:
        return rows
    batch, asked = Batch([len(one) for one in near]), Batch([len(one) for one in drawn])
    galaxies, which = Galaxies.joined(near), np.concatenate(drawn) + asked.each(batch.starts)
    others = [cases[k].view.others for k in used]
    local = surroundings(batch, galaxies, share[used], others, (asked, which))
    (state, r3d, entry), at = np.hstack(truth), galaxies.take(which)
    shell = np.where(np.isnan(r3d), UNKNOWN, np.digitize(r3d, SHELLS))
    time = np.where(np.isnan(entry), UNKNOWN, np.digitize(entry, TIMES[1:-1]))
    columns = state, shell, time, at.sky.real, at.sky.imag, at.velocity, at.error, local
    place = np.arange(len(which)) - asked.each(asked.starts)
    rows[asked.each(np.array(used)), place] = np.vstack(columns).T
    return rows
