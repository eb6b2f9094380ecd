"""The field network in NumPy against the same weights in PyTorch, on random inputs.

Run as ``python -m validation.network_torch``.
"""

import numpy as np
import torch

from outskirts.field_network import inputs, layers
from outskirts.field_network.inputs import Galaxies, Others
from outskirts.field_network.network import FieldNetwork
from training.field_network.model import Network
from validation.checks import Checks

WEIGHTS = FieldNetwork.load().weights


def differences(network: Network, count: int, rng: np.random.Generator) -> dict[str, float]:
    sky = 4.9 * rng.random(count) ** 2 * np.exp(2j * np.pi * rng.random(count))
    velocity, error = rng.normal(200, 900, count), rng.uniform(0, 200, count)
    galaxies = Galaxies(sky, velocity, error, rng.uniform(1, 2, count))
    others = Others(np.array([2 + 1j]), np.array([500.0]), np.array([14.2]))
    shown = inputs.field_inputs(galaxies, np.array([3, 0]), others, 0.4)
    ours, theirs = layers.read_field(WEIGHTS, shown), network.read([shown, shown])
    pairs = {
        "mixture": (ours.mixture, theirs["mixture"][1]),
        "velocity": (ours.velocity / 1000, theirs["velocity"][1] / 1000),
        "its error": (ours.velocity_error / 1000, theirs["velocity_error"][1] / 1000),
        "centre": ([ours.centre.real, ours.centre.imag], theirs["centre"][1]),
        "off centre": (ours.p_off_centre, theirs["off_centre"][1].sigmoid()),
        "evidence": (ours.log_evidence, theirs["log_evidence"][1]),
        "blend": (ours.p_blend, theirs["blend"][1].sigmoid()),
    }
    local = inputs.surroundings(galaxies, np.arange(count), others, shown.share)
    seen = inputs.placing_inputs(sky, ours.centre, velocity, error, np.c_[[14.2, 14.9]], 0.4)
    for told, summary in (1.0, ours.summary), (0.0, None):
        given = torch.from_numpy(seen), torch.from_numpy(local), theirs["summary"]
        logits = network.placed(*given, torch.full([2], told))
        placed = zip(layers.place(WEIGHTS, seen, local, summary), logits, strict=True)
        for name, (found, logit) in zip(("states", "shells", "times"), placed, strict=True):
            pairs[name if told else f"{name}, with no summary"] = found, logit.softmax(2).mean(0)
    return {name: np.abs(a - b.numpy()).max() for name, (a, b) in pairs.items()}


def main() -> None:
    checks, network, rng = Checks(), Network(), np.random.default_rng(0)
    network.load_state_dict({k: torch.from_numpy(v) for k, v in WEIGHTS.items()})
    with torch.no_grad():
        found = [differences(network, count, rng) for count in (5, 37, 400, 3000)]
    for name in found[0]:
        worst = max(one[name] for one in found)
        checks.require(f"NumPy against PyTorch, {name}", f"{worst:.1e}", worst < 1e-3)
    checks.finish()


if __name__ == "__main__":
    main()
