import importlib.util
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outskirts import Labels, find_boundary
from outskirts.boundary.network import fitting, kernels
from tests.planted_catalogue import describe, planted_tables

WEIGHT = 0.3
ROWS = np.arange(256, dtype=np.uint32)


def reference_logits(parameters, x, masks=(1, 1, 1), running=None):
    """The network in plain float64."""
    hidden, at = x, 0
    for depth, units in enumerate(kernels.HIDDEN):
        size = units * hidden.shape[1]
        weights = parameters[at : at + size].reshape(units, -1)
        bias, gain, shift = parameters[at + size : at + size + 3 * units].reshape(3, units)
        linear = hidden @ weights.T + bias
        mean, variance = running[depth] if running else (linear.mean(0), linear.var(0))
        hidden = np.maximum(gain * (linear - mean) / np.sqrt(variance + 1e-5) + shift, 0)
        hidden, at = hidden * masks[depth], at + size + 3 * units
    return hidden @ parameters[at:-1] + parameters[-1]


def reference_loss(logits, y):
    p = 1 / (1 + np.exp(-logits))
    return -np.mean(WEIGHT * y * np.log(p) + (1 - y) * np.log(1 - p))


def batch(n_inputs, rows=256):
    rng = np.random.default_rng(n_inputs)
    state = kernels.new_state(n_inputs, rng)
    state.parameters[:] += rng.normal(0, 0.1, len(state.parameters))
    x = rng.uniform(-1, 1, (rows, n_inputs)).astype(np.float32)
    return state, x, (x[:, 0] + rng.normal(0, 0.3, rows) > -0.4).astype(np.int8)


def live_units(state, x, dropout, random):
    """Which outputs of each layer are positive in a training pass."""
    state.layers[0].inputs[:, :256] = x.T
    for layer in state.layers:
        kernels._forward(layer, random, dropout)
    return [layer.outputs[:, :256].T > 0 for layer in state.layers]


def test_six_inputs_have_the_papers_parameter_count():
    assert kernels.count_parameters(6) == 336 + 96 + 1176 + 48 + 300 + 24 + 13


@pytest.fixture(scope="module", params=["+avx512f", "+avx", "+sse2", "arm64"])
def simd(request):
    """The module as another processor would tile it, compiled for this one."""
    numba.njit(lambda: 0)()  # Numba has now learnt the real processor
    spec = importlib.util.find_spec("outskirts.core.simd")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("numba.config.CPU_FEATURES", request.param)
        patch.setattr("platform.machine", lambda: request.param)
        patch.setattr("outskirts.core.compiled.in_place", numba.njit)
        spec.loader.exec_module(module)
    assert {"+avx512f": 16, "+avx": 8}.get(request.param, 4) == module.LANES
    return module


@given(n_inputs=st.integers(1, 20), units=st.sampled_from(kernels.HIDDEN))
def test_products_agree_with_numpy(simd, n_inputs, units):
    rng = np.random.default_rng(n_inputs)
    x, out = simd.allocate(n_inputs), simd.allocate(units)
    x[:], weights = rng.normal(size=x.shape), rng.normal(size=(units, n_inputs)).astype("f4")
    simd.product(weights, x, out, False)
    np.testing.assert_allclose(out[:, :256], weights @ x[:, :256], atol=1e-4)
    was_positive = out[:, :256] > 0
    simd.product(weights[::-1].copy(), x, out, True)
    np.testing.assert_allclose(out[:, :256], was_positive * (weights[::-1] @ x[:, :256]), atol=1e-4)
    simd.outer_product(out, x, weights)
    np.testing.assert_allclose(weights, out[:, :256] @ x[:, :256].T, atol=1e-2)


def test_row_sums_agree_with_numpy(simd):
    a, b, row_sums = simd.allocate(2), simd.allocate(2), simd.row_sums
    a[:], b[:] = np.random.default_rng(0).normal(size=(2, *a.shape))
    found = numba.njit(lambda a, b: row_sums(a, b, 1, 0.5, -2.0))(a, b)
    a, b = a[1, :256] - 0.5, b[1, :256] + 2
    assert found == pytest.approx((a.sum(), a @ b), rel=1e-5)


@pytest.mark.parametrize(("n_inputs", "dropout"), [(6, 0.0), (4, 0.1)])
def test_gradients_match_finite_differences(n_inputs, dropout):
    state, x, y = batch(n_inputs)
    start = state.parameters.astype(float)
    live = live_units(state, x, dropout, state.random.copy())
    masks = [units / (1 - dropout) if dropout else 1 for units in live]
    kernels.train_steps(state, x, y, ROWS, WEIGHT, 0.0, 0, dropout)
    nudges = 1e-7 * np.eye(len(start))
    losses = [
        [reference_loss(reference_logits(start + s * n, x, masks), y) for n in nudges]
        for s in (1, -1)
    ]
    np.testing.assert_allclose(state.gradient, np.subtract(*losses) / 2e-7, atol=2e-6, rtol=1e-3)


def test_dropout_removes_a_tenth_and_another_tenth_next_time():
    state, x, _ = batch(6)
    alive = [live_units(state, x, dropout, state.random)[0] for dropout in (0.0, 0.1, 0.1)]
    assert alive[1][alive[0]].mean() == pytest.approx(0.9, abs=0.015)
    assert (alive[1] & alive[2])[alive[0]].mean() == pytest.approx(0.81, abs=0.02)


def test_updates_follow_adamw():
    state, x, y = batch(6)
    expected, mean, square = state.parameters.astype(float), 0, 0
    for step in range(1, 4):
        kernels.train_steps(state, x, y, ROWS, WEIGHT, 0.1, step - 1, 0.0)
        mean, square = 0.9 * mean + 0.1 * state.gradient, 0.999 * square + 0.001 * state.gradient**2
        move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        expected = expected * (1 - 0.1 * 1e-4) - 0.1 * move
    np.testing.assert_allclose(state.parameters, expected, atol=2e-6)


def test_prediction_uses_the_remembered_statistics():
    state, x, y = batch(5, rows=300)
    for _ in range(150):
        kernels.train_steps(state, x, y, ROWS, WEIGHT, 0.0, 0, 0.0)
    logits = fitting.predict(fitting.FittedNetwork(state.parameters, state.running, [], [], 0), x)
    running = [layer.running for layer in state.layers]
    np.testing.assert_allclose(
        logits, reference_logits(state.parameters, x, running=running), atol=1e-4
    )
    np.testing.assert_allclose(logits[:256], reference_logits(state.parameters, x[:256]), atol=0.03)


def test_each_pass_deals_every_row_once():
    rows = np.empty(20, np.intp)
    kernels.deal(np.arange(7), batch(1)[0].random, rows)
    assert sorted(rows[:7]) == sorted(rows[7:14]) == list(range(7))
    assert rows[:7].tolist() != rows[7:14].tolist()


def test_freshly_compiled_and_cached_code_round_alike(tmp_path):
    program = (
        "import numpy as np; from outskirts.boundary.network import fitting;"
        "rng = np.random.default_rng(0); x = rng.random((900, 4), 'f4'); rows = np.arange(900);"
        "trained = fitting.train(x, np.int8(x[:, 0] > 0.4), rows, rows, 'paper', rng);"
        "print(fitting.predict(trained, x).tolist())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (
        subprocess.check_output([sys.executable, "-c", program], env=environment) for _ in range(2)
    )
    assert fresh == cached


def test_schedule():
    assert [fitting.learning_rate(e) for e in (0, 100, 200)] == pytest.approx([5e-5, 2.95e-5, 9e-6])
    assert fitting.updates_per_epoch(5000, "paper") == 20
    assert fitting.updates_per_epoch(5000, "converged") == 450
    assert fitting.updates_per_epoch(120_000, "converged") == fitting.updates_per_epoch(
        120_000, "paper"
    )


def test_logit_zero_means_equal_likelihood_and_the_best_epoch_is_kept():
    rng = np.random.default_rng(0)
    y = (rng.random(20_000) < 0.85).astype(np.int8)
    x = (rng.normal(2 * y - 1) / 5).astype(np.float32)[:, None]  # likelihoods cross at 0
    training, validation = np.split(np.arange(len(y)), [16_000])
    trained = fitting.train(x, y, training, validation, "converged", rng)
    below, above = fitting.predict(trained, np.float32([[-0.025], [0.025]]))
    assert below < 0 < above
    assert len(trained.validation_loss) == np.argmin(trained.validation_loss) + 1 + 5
    weight = np.sum(y[training] == 0) / np.sum(y[training])
    kept = fitting.weighted_loss(fitting.predict(trained, x[validation]), y[validation], weight)
    assert kept == pytest.approx(trained.validation_loss.min())


def test_the_shipped_schedule_finds_a_planted_radius():
    """The other tests of whole runs take a quicker one."""
    labels = Labels(radius="r200m", inner=0.45, outer=5.0)  # symmetric in log r about 1.5
    result = find_boundary(describe(*planted_tables()), features="colour", labels=labels, repeats=2)
    for row in result.summary()["bins"][:2]:
        assert abs(row["r0"] - 1.5) < 3 * row["r0_error"] < 0.4
