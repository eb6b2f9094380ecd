"""Fine-tuning a trained network on a user's mock surveys.

Only the last layers move: the mass's, and those of each galaxy's state, 3D radius and infall time,
where the simulation knows them. So the redshift, the centre, the evidence and the flags stay
exactly as they were, on the many kinds of survey that the new examples do not cover.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from outskirts.core.cuts import Columns, concatenate, take
from outskirts.core.errors import require
from outskirts.core.progress import log, track
from outskirts.field_network.inputs import Inputs
from outskirts.field_network.layers import COMPONENTS, OUTCOMES, Weights
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.training.examples import (
    LABELS,
    UNKNOWN,
    Example,
    TrainingSurvey,
    cases,
    make_examples,
)
from outskirts.field_network.training.model import Model, losses

EXAMPLES = 12_000
_COPIES = (3, 12)  # the fewest and the most examples from one field
_AT_ONCE = 64  # examples
_SLICE = 0.025  # in redshift; under a flux limit, richness means the same only within about this
_TAUGHT = {"state": "classes", "shell": "3D radii", "time": "infall times"}

# Ridge penalties on the change of the weights. A weaker one is taken if it helps on other haloes.
# The mass's stay strong. With weaker ones it learns how far the box's clusters stand out from their
# background, and is then wrong wherever a survey has favoured members or covers only the core.
_MASS_PENALTIES = (3000.0, 300.0, 30.0)
_MEMBERSHIP_PENALTIES = (1.0, 0.03, 1e-3)
_BIAS_PENALTY = 1e-3  # on the part of a change that is the same for all examples
_MIN_GAIN = 0.002  # the least fall in the loss for which a weaker penalty is taken
_VALIDATION = 0.8  # haloes with a split value above this choose the penalty
_STEP = 0.04  # dex
_OUTLIERS = 1e-4  # the probability of a true mass that bears no relation to the field
_ALIKE = 250  # examples whose richnesses are taken to be the same
_MAX_GALAXIES = 60_000

Loss = Callable[[Tensor, Tensor], Tensor]  # from the changes of the outputs at some rows
Batches = Iterable[tuple[Sequence[Example], Columns]]


def retrain(
    network: FieldNetwork, surveys: Sequence[TrainingSurvey], source: str, seed: int
) -> tuple[FieldNetwork, list[str]]:
    """The new network, and what it was taught. ``source`` names the surveys."""
    weights, taught = _fine_tune(network, track(_batches(surveys, seed), "Making examples"), seed)
    card = replace(
        network.card,
        name=f"{network.card.name}, retrained",
        source=f"{network.card.source}, and then {source}",
        mock=network.card.mock or any(training.seen.simulation.mock for training in surveys),
    )
    return FieldNetwork(card, weights), taught


def shifted(network: FieldNetwork, dex: float) -> FieldNetwork:
    """The same network, with every mass higher by this much."""
    bias = network.weights["answer.bias"].copy()
    bias[:COMPONENTS] += dex
    return FieldNetwork(network.card, network.weights | {"answer.bias": bias})


def _batches(
    surveys: Sequence[TrainingSurvey], seed: int
) -> Iterator[tuple[list[Example], Columns]]:
    """Examples, with the ``split`` value, the ``count`` of galaxies and the ``part`` of each.

    Those of one part have a survey and a range of redshift in common.
    """
    rng = np.random.default_rng(seed)
    fields = sum(len(training.rows) for training in surveys)
    copies = int(np.clip(EXAMPLES // fields, *_COPIES))
    total = 0
    for number, training in enumerate(surveys):
        table = training.seen.true_clusters
        most = math.ceil(len(training.rows) * EXAMPLES / (copies * fields))
        chosen = _evenly(training.rows, np.asarray(table["log_m200c"]), most, rng)
        made = cases(replace(training, rows=chosen), copies, rng)
        part = 1000 * number + (np.log1p(np.asarray(table["z"])) / _SLICE).astype(int)
        while batch := list(islice(made, _AT_ONCE)):
            rows, some = [row for row, _ in batch], [case for _, case in batch]
            count = np.array([len(case.view.galaxies) for case in some])
            about = {"split": training.split[rows], "part": part[rows], "count": count}
            total += len(rows)
            yield make_examples(some, rng), about
    require(total, "No cluster shows in its field. Observe the simulation more deeply.")
    log.info("Learning from %s examples", f"{total:,}")


def _evenly(
    rows: np.ndarray, log_mass: np.ndarray, most: int, rng: np.random.Generator
) -> np.ndarray:
    """At most so many of the rows. Those of the commonest masses go first."""
    cell = np.unique(np.floor(10 * log_mass[rows]), return_inverse=True)[1]
    return np.sort(rows[np.argsort(np.bincount(cell)[cell] * rng.random(len(rows)))[:most]])


def _fine_tune(network: FieldNetwork, batches: Batches, seed: int) -> tuple[Weights, list[str]]:
    """New weights, and what they were taught."""
    model, rng = Model(network.weights), np.random.default_rng(seed)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        parts = [_last_layers(model, some, about, network.card.masses) for some, about in batches]
    fields = concatenate([of_fields for of_fields, _ in parts])
    galaxies = concatenate([of_galaxies for _, of_galaxies in parts])
    weights = {name: values.copy() for name, values in network.weights.items()}

    # All Gaussians get one shift of the mean, and one change of the log width.
    change = _fit(fields["features"], 2, _mass_loss(fields), fields["split"], _MASS_PENALTIES)
    _add(weights, "answer", slice(2 * COMPONENTS), change.repeat(COMPONENTS, axis=1))
    taught = ["masses"]

    for label, cells in zip(LABELS, OUTCOMES, strict=True):
        rows = rng.permutation(np.flatnonzero(galaxies[label] != UNKNOWN))[:_MAX_GALAXIES]
        split = galaxies["split"][rows]
        if 0 < np.sum(split > _VALIDATION) < len(rows):
            loss = _class_loss(galaxies["logits"][rows, cells], galaxies[label][rows])
            features = galaxies["features"][rows]
            change = _fit(features, cells.stop - cells.start, loss, split, _MEMBERSHIP_PENALTIES)
            _add(weights, "place_out", cells, change)
            taught.append(_TAUGHT[label])
    return weights, taught


def _last_layers(
    model: Model, examples: Sequence[Example], about: Columns, masses: tuple[float, float]
) -> tuple[Columns, Columns]:
    """What enters the last layers and what leaves them: for fields, and for sampled galaxies."""
    caught: dict[str, Any] = {}
    hooks = [
        model[name].register_forward_hook(
            lambda _, x, y, name=name: caught.update({name: (x[0].numpy(), y.numpy())})
        )
        for name in ("answer", "place_out")
    ]
    out = model.predict_fields(Inputs.joined([example.inputs for example in examples]))
    losses(model, examples, masses)
    for hook in hooks:
        hook.remove()
    features, _ = caught["answer"]
    log_mass = np.array([example.answers.log_mass for example in examples])
    fields = about | {"features": features, "mixture": out["mixture"].numpy(), "log_mass": log_mass}

    galaxies = {name: np.stack([example.sample[name] for example in examples]) for name in LABELS}
    labelled = np.any([labels != UNKNOWN for labels in galaxies.values()], axis=0)
    galaxies["features"], galaxies["logits"] = caught["place_out"]
    galaxies["split"] = np.broadcast_to(about["split"][:, None], labelled.shape)
    return fields, take(galaxies, labelled)


def _mass_loss(fields: Columns) -> Loss:
    """For a shift of the posterior, and a change of its log width.

    In a box most clusters are light, and a cluster's count of galaxies tells its mass. A survey of
    unknown depth shares neither. So the network's answer is first multiplied by the distribution of
    masses among examples of the same count. All that it can gain by is then what positions and
    velocities say, and its own prior stays flat (Greenberg et al. 2019, arXiv:1905.07488).
    """
    cell = np.rint(fields["log_mass"] / _STEP).astype(np.int64)
    cells, truth = np.unique(cell, return_inverse=True)
    prior = np.zeros((len(cell), len(cells)), np.float32)
    for part in np.unique(fields["part"]):
        rows = np.flatnonzero(fields["part"] == part)
        rows = rows[np.argsort(fields["count"][rows], kind="stable")]
        for alike in np.array_split(rows, max(len(rows) // _ALIKE, 1)):
            prior[alike] = np.bincount(truth[alike], minlength=len(cells))
    log_prior, grid = torch.from_numpy(prior).log(), torch.from_numpy(cells * _STEP).float()
    mixture, labels = torch.from_numpy(fields["mixture"])[..., None], torch.from_numpy(truth)

    def loss(change: Tensor, rows: Tensor) -> Tensor:
        middle, log_width, logit = mixture[rows].unbind(1)
        shift, widening = change[:, :, None, None].unbind(1)
        log_width = log_width + widening
        terms = logit - log_width - 0.5 * ((grid - middle - shift) * (-log_width).exp()) ** 2
        each = cross_entropy(terms.logsumexp(1) + log_prior[rows], labels[rows], reduction="none")
        return -torch.log(torch.exp(-each) + _OUTLIERS).mean()

    return loss


def _class_loss(logits: np.ndarray, truth: np.ndarray) -> Loss:
    old, labels = torch.from_numpy(logits), torch.from_numpy(truth).long()
    return lambda change, rows: cross_entropy(old[rows] + change, labels[rows])


def _fit(
    features: np.ndarray, outputs: int, loss: Loss, split: np.ndarray, penalties: Sequence[float]
) -> np.ndarray:
    """The change of a linear layer, as (features + 1, outputs), with that of its bias last."""
    mean = features.mean(axis=0)
    spread = float(np.sqrt(np.mean((features - mean) ** 2)))
    x = torch.from_numpy(np.c_[(features - mean) / spread, np.ones(len(features))]).float()

    def solve(start: Tensor, penalty: float, rows: Tensor) -> Tensor:
        ridge = torch.tensor([penalty] * len(mean) + [_BIAS_PENALTY])[:, None]
        step = (1 + ridge).rsqrt()  # in these units the loss is about equally steep every way
        free, shown = (start / step).requires_grad_(), x[rows]
        optimiser = torch.optim.LBFGS(
            [free], max_iter=25, tolerance_change=1e-6, line_search_fn="strong_wolfe"
        )

        def total() -> Tensor:
            optimiser.zero_grad()
            change = free * step
            value = loss(shown @ change, rows) + (ridge * change**2).sum()
            value.backward()
            return value.detach()

        optimiser.step(total)
        return free.detach() * step

    training = torch.from_numpy(np.flatnonzero(split <= _VALIDATION))
    validation = torch.from_numpy(np.flatnonzero(split > _VALIDATION))
    best = change = torch.zeros(x.shape[1], outputs)
    chosen, least = penalties[0], np.inf
    if len(training) and len(validation):
        for penalty in penalties:
            change = solve(change, penalty, training)
            value = float(loss(x[validation] @ change, validation))
            if value < least - _MIN_GAIN:
                best, chosen, least = change, penalty, value
    found = solve(best, chosen, torch.arange(len(x))).numpy()
    slope = found[:-1] / spread
    return np.vstack([slope, found[-1] - mean @ slope])


def _add(weights: Weights, layer: str, outputs: slice, change: np.ndarray) -> None:
    weights[f"{layer}.weight"][outputs] += change[:-1].T
    weights[f"{layer}.bias"][outputs] += change[-1]
