"""Train the field network from the simulation boxes, and write the shipped weights.

Run as ``python -m training.field_network DATA``. It needs PyTorch.
"""

import argparse
from pathlib import Path

import torch

from outskirts.field_network.network import SHIPPED, FieldNetwork, NetworkCard
from outskirts.field_network.training.model import Model
from training.field_network.cases import MASSES
from training.field_network.scenes import load_boxes
from training.field_network.train import SETTLING, STEPS, settle, train

CARD = NetworkCard(
    "shipped", "mock surveys of four gravity-only N-body boxes, from z = 0 to 1", MASSES
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds the boxes")
    parser.add_argument("--steps", type=int, default=STEPS, help="steps of the optimiser")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=SHIPPED, help="file for the weights")
    parser.add_argument("--checkpoint", type=Path, help="file for the first stage's, as it goes")
    options = parser.parse_args()
    torch.set_num_threads(1)  # the matrices are small
    torch.set_flush_denormal(True)
    torch.manual_seed(options.seed)
    model, boxes = Model(), load_boxes(options.data)

    def write(path: Path | None) -> None:
        if path is not None:
            FieldNetwork(CARD, model.weights()).save(path)

    train(model, boxes, options.steps, options.seed, lambda: write(options.checkpoint))
    settle(model, boxes, options.steps // SETTLING, options.seed)
    write(options.out)


if __name__ == "__main__":
    main()
