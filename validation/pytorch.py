"""The paper's network in PyTorch, and a check of our trainer's updates against it."""

import numpy as np
import torch
from torch import nn

from outskirts.boundary.network import fitting, kernels
from outskirts.core.simd import BATCH
from validation.checks import Checks

STEPS = 200


def build(n_inputs: int, dropout: float) -> nn.Sequential:
    layers = []
    for fan_in, units in zip((n_inputs, *kernels.HIDDEN), kernels.HIDDEN, strict=False):
        layers += [nn.Linear(fan_in, units), nn.BatchNorm1d(units), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(kernels.HIDDEN[-1], 1), nn.Flatten(0))


def optimiser(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), 5e-5, weight_decay=1e-4, fused=True)


def train_steps(model, adamw, x: np.ndarray, labels: np.ndarray, field_weight: float) -> None:
    """One update for each batch of rows, in order."""
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(field_weight))
    inputs, targets = torch.from_numpy(x), torch.from_numpy(labels).float()
    for batch, target in zip(inputs.split(BATCH), targets.split(BATCH), strict=True):
        adamw.zero_grad()
        loss(model(batch), target).backward()
        adamw.step()


def problem(n_inputs: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Two overlapping classes, three quarters of them field."""
    rng = np.random.default_rng(0)
    labels = (rng.random(steps * BATCH) < 0.75).astype(np.int8)
    return rng.normal(0.3 * labels[:, None], 0.3, (len(labels), n_inputs)).astype("f4"), labels


def main() -> None:
    torch.set_num_threads(1)
    checks = Checks("pytorch")
    for n_inputs in (6, 15):
        x, labels = problem(n_inputs, STEPS)
        state, model = kernels.new_state(n_inputs, np.random.default_rng(1)), build(n_inputs, 0)
        start = state.parameters.copy()
        nn.utils.vector_to_parameters(torch.from_numpy(start.copy()), model.parameters())
        rows = np.arange(len(x), dtype=np.uint32)
        kernels.train_steps(state, x, labels, rows, 1 / 3, fitting.FIRST_RATE, 0, 0.0)
        train_steps(model, optimiser(model), x, labels, 1 / 3)
        theirs = nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
        # Batch norm cancels a bias, so PyTorch moves those by rounding error alone.
        live = state.moments[1] > 0
        error = np.linalg.norm((state.parameters - theirs)[live]) / np.linalg.norm(
            (theirs - start)[live]
        )
        ours = fitting.predict(fitting.FittedNetwork(state.parameters, state.running, x, x, 0), x)
        gap = np.abs(ours - model.eval()(torch.from_numpy(x)).detach().numpy()).max()
        checks.aim(
            "Against PyTorch",
            f"{n_inputs} inputs, {STEPS} updates",
            difference_over_distance_moved=error,
            difference_in_logit=gap,
        )
    checks.finish()


if __name__ == "__main__":
    main()
