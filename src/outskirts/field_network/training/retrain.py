"""A network that goes on from another, on a user's mock surveys."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from outskirts.core.cuts import Columns
from outskirts.core.errors import require
from outskirts.core.progress import log, track
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.training.adapt import adapt
from outskirts.field_network.training.examples import Example, make_examples
from outskirts.field_network.training.observed import Lesson, cases

EXAMPLES = 12_000
COPIES = (3, 12)  # the fewest and the most examples from one field
_COMPONENTS = 3  # the first outputs are the means of so many Gaussians
_AT_ONCE = 64
_SLICE = 0.025  # in redshift; under a flux limit, counts mean the same only within about this


def retrain(
    network: FieldNetwork, lessons: Sequence[Lesson], source: str, seed: int
) -> tuple[FieldNetwork, tuple[str, ...]]:
    """The new network, and what it was taught. ``source`` names the surveys."""
    rng, fields = np.random.default_rng(seed), sum(len(lesson.rows) for lesson in lessons)
    copies = int(np.clip(EXAMPLES // fields, *COPIES))

    def batches() -> Iterator[tuple[list[Example], Columns]]:
        total = 0
        for number, lesson in enumerate(lessons):
            table = lesson.seen.true_clusters
            most = int(np.ceil(len(lesson.rows) * EXAMPLES / (copies * fields)))
            rows = _evenly(lesson.rows, np.asarray(table["log_m200c"]), most, rng)
            made = cases(replace(lesson, rows=rows), copies, rng)
            part = 1000 * number + (np.log1p(np.asarray(table["z"])) / _SLICE).astype(int)
            while batch := list(islice(made, _AT_ONCE)):
                row, some = np.array([k for k, _ in batch]), [case for _, case in batch]
                count, total = np.array([len(c.view.galaxies) for c in some]), total + len(row)
                told = {"lot": lesson.lots[row], "part": part[row], "count": count}
                yield make_examples(some, rng), told
        require(total, "No cluster shows in its field. Observe the simulation more deeply.")
        log.info("Learning from %s examples", f"{total:,}")

    weights, taught = adapt(network, track(batches(), "Making examples"), seed)
    card = replace(
        network.card,
        name=f"{network.card.name}, retrained",
        source=f"{network.card.source}, and then {source}",
        mock=network.card.mock or any(lesson.seen.simulation.mock for lesson in lessons),
    )
    return FieldNetwork(card, weights), taught


def shifted(network: FieldNetwork, dex: float) -> FieldNetwork:
    """The same network, with every mass higher by this much."""
    bias = network.weights["answer.bias"].copy()
    bias[:_COMPONENTS] += dex
    return FieldNetwork(network.card, network.weights | {"answer.bias": bias})


def _evenly(
    rows: np.ndarray, log_mass: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """At most so many of the rows. Those of the commonest masses go first."""
    cell = np.unique(np.floor(10 * log_mass[rows]), return_inverse=True)[1]
    return np.sort(rows[np.argsort(np.bincount(cell)[cell] * rng.random(len(rows)))[:most]])
