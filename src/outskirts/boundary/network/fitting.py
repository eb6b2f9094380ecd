"""Training one network: the paper's loss, cosine schedule and early stopping."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from outskirts.boundary.network import kernels
from outskirts.core.errors import require
from outskirts.core.simd import BATCH

Recipe = Literal["converged", "paper"]

DROPOUT = 0.1
FIRST_RATE = 5e-5
LAST_RATE = 9e-6
MAX_EPOCHS = 200
PATIENCE = 5  # epochs
# The paper's schedule counts epochs, and one of TNG300's is 470 to 660 updates. Smaller samples
# converge only if theirs is as long.
FEWEST_UPDATES = 450
CURVE_ROWS = 2048  # the training curve is measured on this many galaxies


@dataclass(frozen=True)
class FittedNetwork:
    """The checkpoint with the lowest validation loss, and the losses of every epoch."""

    parameters: np.ndarray
    running: np.ndarray
    training_loss: np.ndarray
    validation_loss: np.ndarray
    steps: int


def recipe_cautions(recipe: Recipe) -> list[str]:
    """What a reader must know of this recipe. An unknown one is refused."""
    require(recipe in get_args(Recipe), f"Unknown recipe {recipe!r}. Choose converged or paper.")
    if recipe != "paper":
        return []
    return [
        "The paper's recipe uses one split and seed, so the errors are too small; in a box smaller "
        "than TNG300 it also stops before the network has converged."
    ]


def learning_rate(epoch: int) -> float:
    """Cosine annealing, from epoch 0."""
    return LAST_RATE + (FIRST_RATE - LAST_RATE) * (1 + math.cos(math.pi * epoch / MAX_EPOCHS)) / 2


def updates_per_epoch(n_rows: int, recipe: Recipe) -> int:
    """One pass through the training rows, or several if the recipe allows and they are few."""
    one_pass = math.ceil(n_rows / BATCH)
    return one_pass if recipe == "paper" else max(one_pass, FEWEST_UPDATES)


def weighted_loss(logits: np.ndarray, labels: np.ndarray, field_weight: float) -> float:
    """Binary cross-entropy, with the weight on the field class (label 1)."""
    is_field = labels.astype(np.float32)
    margin = logits * (1 - 2 * is_field)  # positive on the wrong side of zero
    losses = np.maximum(margin, 0) + np.log1p(np.exp(-np.abs(margin)))
    return float(np.mean(losses * (1 + np.float32(field_weight - 1) * is_field)))


def train(
    x: np.ndarray,
    labels: np.ndarray,
    training: np.ndarray,
    validation: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
) -> FittedNetwork:
    """Train on the rows ``training`` of the float32 inputs ``x``, stopping on ``validation``."""
    state = kernels.new_state(x.shape[1], rng)
    n_field = np.count_nonzero(labels[training])
    field_weight = (len(training) - n_field) / n_field  # both classes weigh the same
    updates = updates_per_epoch(len(training), recipe)
    deck = training.astype(np.uint32)
    rows = np.empty(updates * BATCH, np.uint32)
    curve_rows = rng.choice(deck, CURVE_ROWS)
    validation = validation.astype(np.uint32)

    def loss(rows: np.ndarray) -> float:
        return weighted_loss(_logits(state, x, rows), labels[rows], field_weight)

    training_loss, validation_loss = [], []
    best_epoch = 0
    for epoch in range(MAX_EPOCHS):
        kernels.deal(deck, state.random, rows)
        rate = learning_rate(epoch)
        kernels.train_steps(state, x, labels, rows, field_weight, rate, epoch * updates, DROPOUT)
        training_loss.append(loss(curve_rows))
        validation_loss.append(loss(validation))
        if epoch == 0 or validation_loss[epoch] < validation_loss[best_epoch]:
            best_epoch = epoch
            parameters, running = state.parameters.copy(), state.running.copy()
        elif epoch - best_epoch >= PATIENCE:
            break
    steps = updates * len(validation_loss)
    return FittedNetwork(
        parameters, running, np.array(training_loss), np.array(validation_loss), steps
    )


def predict(network: FittedNetwork, x: np.ndarray) -> np.ndarray:
    """The logit of each row of ``x``. Above zero, a galaxy looks more like the field's."""
    state = kernels.new_state(x.shape[1], np.random.default_rng(0))
    state.parameters[:], state.running[:] = network.parameters, network.running
    return _logits(state, x, np.arange(len(x), dtype=np.uint32))


def _logits(state: kernels.State, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    logits = np.empty(len(rows), np.float32)
    kernels.predict(state, x, rows, logits)
    return logits
