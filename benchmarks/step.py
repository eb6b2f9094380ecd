"""One training step beside PyTorch's (eager, fused AdamW), each on one thread."""

import time
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from outskirts.boundary import kernels, network
from outskirts.boundary.simd import BATCH
from validation import pytorch
from validation.checks import Checks

STEPS = 400


def cpu_seconds(work: Callable[[], object]) -> float:
    """The median of seven runs, after one to warm up."""
    times = []
    for _ in range(8):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times[1:]))


def pytorch_step(n_inputs: int) -> float:
    """CPU seconds per update, with the batches ready and no validation."""
    torch.set_num_threads(1)
    model, data = pytorch.build(n_inputs, network.DROPOUT), pytorch.problem(n_inputs, STEPS)
    adamw = pytorch.optimiser(model)
    return cpu_seconds(lambda: pytorch.train_steps(model, adamw, *data, 1 / 3)) / STEPS


def our_step(n_inputs: int) -> float:
    state, data = (
        kernels.new_state(n_inputs, np.random.default_rng(0)),
        pytorch.problem(n_inputs, STEPS),
    )
    settings = (1 / 3, network.FIRST_RATE, 0, network.DROPOUT)
    return cpu_seconds(lambda: kernels.train_steps(state, *data, *settings)) / STEPS


def product_flops(n_inputs: int) -> int:
    """Of one step's matrix products. The inputs need no gradient."""
    weights = np.multiply((n_inputs, *kernels.HIDDEN), (*kernels.HIDDEN, 1))
    return int(2 * BATCH * (3 * weights.sum() - weights[0]))


def main() -> None:
    checks = Checks()
    with threadpool_limits(1):
        for n_inputs in (6, 15):
            ours, theirs = our_step(n_inputs), pytorch_step(n_inputs)
            figure = (
                f"{ours * 1e6:.1f} µs against {theirs * 1e6:.0f} µs, {theirs / ours:.0f} times; "
                f"{product_flops(n_inputs) / ours / 1e9:.0f} GFLOP/s"
            )
            checks.goal(f"Step with {n_inputs} inputs", figure, theirs / ours >= 40)
        square = np.ones((2048, 2048), np.float32)
        rate = 2 * 2048**3 / cpu_seconds(lambda: square @ square) / 1e9
    kernel = next(
        (pool["architecture"] for pool in threadpool_info() if "architecture" in pool), ""
    )
    print(f"        A 2048 x 2048 float32 product: {rate:.0f} GFLOP/s (BLAS kernel {kernel})")


if __name__ == "__main__":
    main()
