"""Train the field network from the simulation boxes, and write the shipped weights.

Run as ``python -m training.field_network DATA``. It needs PyTorch.
"""

import argparse
from pathlib import Path

import torch

from outskirts.field_network.network import KIND, SHIPPED, FieldNetwork
from outskirts.io import store
from training.field_network.model import Network
from training.field_network.scenes import load_boxes
from training.field_network.train import SETTLING, STEPS, settle, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder that holds the boxes")
    parser.add_argument("--steps", type=int, default=STEPS, help="steps of the optimiser")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=SHIPPED, help="file for the weights")
    options = parser.parse_args()
    torch.set_num_threads(1)  # the matrices are small
    torch.set_flush_denormal(True)
    torch.manual_seed(options.seed)
    network, boxes = Network(), load_boxes(options.data)
    train(network, boxes, options.steps, options.seed)
    settle(network, boxes, options.steps // SETTLING, options.seed)
    weights = {name: values.numpy() for name, values in network.state_dict().items()}
    store.write(options.out, KIND, FieldNetwork(FieldNetwork.load().card, weights))


if __name__ == "__main__":
    main()
