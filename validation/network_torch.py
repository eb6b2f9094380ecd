"""The field network in NumPy against the same weights in PyTorch, on random inputs.

Run as ``python -m validation.network_torch``.
"""

import numpy as np
import torch

from outskirts.field_network import layers
from outskirts.field_network.frame import Galaxies, Others, View
from outskirts.field_network.inputs import N_LOCAL, N_MEMBERSHIP, field_inputs
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.training.model import Model
from validation.checks import Checks


def any_view(count: int, rng: np.random.Generator) -> View:
    sky = 4.9 * rng.random(count) ** 2 * np.exp(2j * np.pi * rng.random(count))
    velocity, error = rng.normal(200, 900, count), rng.uniform(0, 200, count)
    galaxies = Galaxies(sky, velocity, error, rng.uniform(1, 2, count))
    others = Others(np.array([2 + 1j]), np.array([500.0]), np.array([14.2]))
    return View(galaxies, np.array([3, 0]), 0.4, others, (-np.inf, velocity.max()), count > 99)


@torch.no_grad()
def main() -> None:
    checks, weights, rng = (
        Checks("network_torch"),
        FieldNetwork.load().weights,
        np.random.default_rng(0),
    )
    model, shown = Model(weights), field_inputs([any_view(n, rng) for n in (5, 37, 400, 3000)])
    predictions, theirs = layers.predict_fields(weights, shown), model.predict_fields(shown)

    def ours(name: str) -> np.ndarray:
        return np.array([getattr(one, name) for one in predictions])

    pairs = {name: (ours(name), theirs[name]) for name in ("mixture", "log_evidence", "summary")}
    pairs["centre"] = np.c_[ours("centre").real, ours("centre").imag], theirs["centre"]
    for name in "velocity", "velocity_error":
        pairs[name] = ours(name) / 1000, theirs[name] / 1000
    for name in "off_centre", "blend", "edge", "star_forming":
        pairs[name] = ours(f"p_{name}"), theirs[name].sigmoid()

    seen, local = (rng.standard_normal((4, 16, n), np.float32) for n in (N_MEMBERSHIP, N_LOCAL))
    summary = layers.summary_inputs([*ours("summary")[:3], None])
    given = torch.from_numpy(seen), torch.from_numpy(local), theirs["summary"]
    logits = model.predict_membership(*given, torch.tensor([1, 1, 1, 0]))
    columns = np.vstack(seen).T[None], np.vstack(local).T, np.repeat(summary, 16, axis=1)
    outputs = layers.predict_membership(weights, *columns)
    for name, found, logit in zip(("states", "shells", "times"), outputs, logits, strict=True):
        pairs[name] = found.T, logit.softmax(2).flatten(0, 1)
    for name, (found, twin) in pairs.items():
        checks.aim("NumPy against PyTorch", name, difference=np.abs(found - twin.numpy()).max())
    checks.finish()


if __name__ == "__main__":
    main()
