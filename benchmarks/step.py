"""One training step beside PyTorch's (eager, fused AdamW), each on one thread."""

import argparse
import importlib.util
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from outskirts.boundary.network import fitting, kernels
from outskirts.core.simd import BATCH
from validation.checks import Checks

ROUNDS = 60
SIDE = 1024  # of the large matrices

Work = Callable[[], object]


def cpu_seconds(rounds: int, *works: Work) -> np.ndarray:
    """The least time of each, in turns. Other work on the machine slows PyTorch more than us."""
    times = []
    for work in works * (rounds + 1):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return np.reshape(times, (-1, len(works)))[1:].min(axis=0)  # the first round warms up


def pytorch_steps(n_inputs: int, steps: int) -> Work:
    """Updates with the batches ready, and no validation."""
    import torch

    from validation import pytorch

    torch.set_num_threads(1)
    model, data = pytorch.build(n_inputs, fitting.DROPOUT), pytorch.problem(n_inputs, steps)
    adamw = pytorch.optimiser(model)
    return lambda: pytorch.train_steps(model, adamw, *data, 1 / 3)


def our_steps(n_inputs: int, steps: int) -> Work:
    from validation import pytorch

    state = kernels.new_state(n_inputs, np.random.default_rng(0))
    data, settings = pytorch.problem(n_inputs, steps), (fitting.FIRST_RATE, 0, fitting.DROPOUT)
    rows = np.arange(steps * BATCH, dtype=np.uint32)
    return lambda: kernels.train_steps(state, *data, rows, 1 / 3, *settings)


def product_flops(n_inputs: int) -> int:
    """Of one step's matrix products. The inputs need no gradient."""
    weights = np.multiply((n_inputs, *kernels.HIDDEN), (*kernels.HIDDEN, 1))
    return int(2 * BATCH * (3 * weights.sum() - weights[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only see that it runs")
    tiny = parser.parse_args().tiny
    if not importlib.util.find_spec("torch"):
        print("PyTorch is not installed, so there is nothing to compare with.")
        return
    checks, square = Checks(), np.ones((SIDE, SIDE), np.float32)
    kernel = next(pool["architecture"] for pool in threadpool_info() if "architecture" in pool)
    for n_inputs in (6, 15):
        works = our_steps(n_inputs, 300), pytorch_steps(n_inputs, 10), lambda: square @ square
        with threadpool_limits(1):
            ours, theirs, product = cpu_seconds(1 if tiny else ROUNDS, *works) / (300, 10, 1)
        figure = (
            f"{ours * 1e6:.1f} µs against {theirs * 1e6:.0f} µs, {theirs / ours:.0f} times; "
            f"{product_flops(n_inputs) / ours / 1e9:.0f} GFLOP/s, and a large product "
            f"{2 * SIDE**3 / product / 1e9:.0f} with BLAS's {kernel} kernel"
        )
        checks.require(f"Step with {n_inputs} inputs", figure, tiny or theirs / ours >= 25)
    checks.finish()


if __name__ == "__main__":
    main()
