"""The forward pass, backward pass and AdamW update of the paper's network, compiled.

Three hidden layers, each Linear, batch norm, ReLU and dropout, lead to one logit. All parameters
live in one flat float32 vector: for each hidden layer its weights (units, inputs), then a row each
of biases, gains and shifts; last, the output's weights and its bias.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from outskirts.core.compiled import in_place
from outskirts.core.simd import (
    BATCH,
    allocate,
    outer_product,
    prefetch,
    product,
    row_sums,
)

HIDDEN = (48, 24, 12)
WEIGHT_DECAY = 1e-4
BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8
NORM_MOMENTUM, NORM_EPSILON = np.float32(0.1), np.float32(1e-5)
ZERO, ONE = np.float32(0), np.float32(1)


class Layer(NamedTuple):
    """One hidden layer: views of the flat vectors, and its own scratch arrays."""

    weights: np.ndarray
    norm: np.ndarray  # rows: bias, gain, shift
    weights_gradient: np.ndarray
    norm_gradient: np.ndarray
    running: np.ndarray  # rows: mean, variance
    batch: np.ndarray  # rows: this batch's mean, and one over its standard deviation
    inputs: np.ndarray
    linear: np.ndarray
    outputs: np.ndarray  # the backward pass replaces them with the loss's gradient


class State(NamedTuple):
    """All that one network needs to predict and to learn."""

    parameters: np.ndarray
    running: np.ndarray
    gradient: np.ndarray
    moments: np.ndarray
    layers: tuple[Layer, ...]
    logits: np.ndarray
    random: np.ndarray  # one xorshift generator per galaxy of a batch


def count_parameters(n_inputs: int) -> int:
    """The length of the flat vector: 1,993 for six inputs."""
    fan_in = (n_inputs, *HIDDEN[:-1])
    return sum(units * (n + 3) for n, units in zip(fan_in, HIDDEN, strict=True)) + HIDDEN[-1] + 1


def new_state(n_inputs: int, rng: np.random.Generator) -> State:
    """An untrained network, initialised as PyTorch would."""
    parameters, gradient = np.zeros((2, count_parameters(n_inputs)), np.float32)
    running = np.zeros(2 * sum(HIDDEN), np.float32)
    layers, inputs, at, first_unit = [], allocate(n_inputs), 0, 0
    for units in HIDDEN:
        fan_in = len(inputs)
        weights, norm = (
            slice(at, at + units * fan_in),
            slice(at + units * fan_in, at + units * (fan_in + 3)),
        )
        layer = Layer(
            weights=parameters[weights].reshape(units, fan_in),
            norm=parameters[norm].reshape(3, units),
            weights_gradient=gradient[weights].reshape(units, fan_in),
            norm_gradient=gradient[norm].reshape(3, units),
            running=running[2 * first_unit : 2 * (first_unit + units)].reshape(2, units),
            batch=np.zeros((2, units), np.float32),
            inputs=inputs,
            linear=allocate(units),
            outputs=allocate(units),
        )
        layer.weights[:] = rng.uniform(-1, 1, layer.weights.shape) / np.sqrt(fan_in)
        layer.norm[0] = rng.uniform(-1, 1, units) / np.sqrt(fan_in)
        layer.norm[1] = layer.running[1] = 1
        layers.append(layer)
        inputs, at, first_unit = layer.outputs, norm.stop, first_unit + units
    parameters[at:] = rng.uniform(-1, 1, HIDDEN[-1] + 1) / np.sqrt(HIDDEN[-1])
    moments = np.zeros((2, len(parameters)), np.float32)
    random = rng.integers(1, 2**32, BATCH, dtype=np.uint32)
    return State(parameters, running, gradient, moments, tuple(layers), allocate(1)[0], random)


@in_place
def _xorshift(bits: np.uint32) -> np.uint32:
    bits = np.uint32(bits ^ np.uint32(bits << np.uint32(13)))
    bits = np.uint32(bits ^ np.uint32(bits >> np.uint32(17)))
    return np.uint32(bits ^ np.uint32(bits << np.uint32(5)))


@in_place
def _gather(x: np.ndarray, rows: np.ndarray, inputs: np.ndarray) -> None:
    for feature in range(len(inputs)):  # outermost, so that the first pass's cache misses overlap
        for i in range(len(rows)):
            inputs[feature, i] = x[rows[i], feature]


@in_place
def _forward(layer: Layer, random: np.ndarray, dropout: float) -> None:
    """One hidden layer in training. The bias cancels in the norm, and enters only its memory."""
    linear, outputs, norm, running = layer.linear, layer.outputs, layer.norm, layer.running
    product(layer.weights, layer.inputs, linear, False)
    threshold, boost = np.uint32(dropout * 2.0**32), np.float32(1 / (1 - dropout))
    for unit in range(len(linear)):
        origin = linear[unit, 0]  # keeps float32 accurate
        total, squares = row_sums(linear, linear, unit, origin, origin)
        offset = total / np.float32(BATCH)
        variance = max(squares / np.float32(BATCH) - offset * offset, ZERO)
        layer.batch[0, unit] = origin + offset
        layer.batch[1, unit] = ONE / np.sqrt(variance + NORM_EPSILON)
        unbiased = variance * np.float32(BATCH / (BATCH - 1))
        running[0, unit] += NORM_MOMENTUM * (origin + offset + norm[0, unit] - running[0, unit])
        running[1, unit] += NORM_MOMENTUM * (unbiased - running[1, unit])
    for unit in range(len(linear)):
        gain = boost * norm[1, unit] * layer.batch[1, unit]
        shift = boost * norm[2, unit] - gain * layer.batch[0, unit]
        for i in range(BATCH):
            bits = random[i] = _xorshift(random[i])
            value = linear[unit, i] * gain + shift
            outputs[unit, i] = value if (value > ZERO) & (bits >= threshold) else ZERO


@partial(in_place, fastmath={"contract"})  # rearranged, it would take four operations for two
def _mix(a: np.ndarray, b: np.ndarray, row: int, of_a: float, of_b: float, shift: float) -> None:
    for i in range(BATCH):
        a[row, i] = of_a * a[row, i] + (of_b * b[row, i] + shift)


@in_place
def _backward(layer: Layer, dropout: float) -> None:
    """From the gradient by the live outputs, get those by the linear part and the parameters."""
    linear, delta = layer.linear, layer.outputs
    boost = np.float32(1 / (1 - dropout))
    for unit in range(len(linear)):
        mean, inverse_std = layer.batch[0, unit], layer.batch[1, unit]
        total, moment = row_sums(delta, linear, unit, ZERO, mean)
        layer.norm_gradient[1, unit] = boost * moment * inverse_std
        layer.norm_gradient[2, unit] = boost * total
        gain = boost * layer.norm[1, unit] * inverse_std
        slope = gain * moment * inverse_std * inverse_std / np.float32(BATCH)
        shift = gain * total / np.float32(BATCH) - slope * mean
        _mix(delta, linear, unit, gain, -slope, -shift)
    outer_product(delta, layer.inputs, layer.weights_gradient)


@in_place
def _output(parameters: np.ndarray, hidden: np.ndarray, logits: np.ndarray) -> None:
    first = len(parameters) - len(hidden) - 1
    for i in range(BATCH):
        logits[i] = parameters[-1]
    for unit in range(len(hidden)):
        weight = parameters[first + unit]
        for i in range(BATCH):
            logits[i] += weight * hidden[unit, i]


@in_place
def _output_backward(
    state: State, labels: np.ndarray, rows: np.ndarray, field_weight: float
) -> None:
    """The gradient of the weighted cross-entropy, back to the last hidden layer's outputs."""
    hidden, error = state.layers[-1].outputs, state.logits
    for i in range(BATCH):
        error[i] = np.exp(-error[i])  # alone, so that the next loop can vectorise
    total = ZERO
    for i in range(BATCH):
        is_field, p_field = np.float32(labels[rows[i]]), ONE / (ONE + error[i])
        weight = ONE + is_field * np.float32(field_weight - 1)
        error[i] = weight * (p_field - is_field) / np.float32(BATCH)
        total += error[i]
    state.gradient[-1] = total
    first = len(state.parameters) - len(hidden) - 1
    for unit in range(len(hidden)):
        weight, total = state.parameters[first + unit], ZERO
        for i in range(BATCH):
            total += error[i] * hidden[unit, i]
            pull = weight * error[i]
            hidden[unit, i] = pull if hidden[unit, i] > ZERO else ZERO
        state.gradient[first + unit] = total


@in_place
def _adamw(state: State, rate: float, step: int) -> None:
    parameters, gradient, moments = state.parameters, state.gradient, state.moments
    decay = np.float32(1 - rate * WEIGHT_DECAY)
    stride = np.float32(rate / (1 - BETA1**step))
    correction = np.float32(1 / (1 - BETA2**step))
    for i in range(len(parameters)):
        mean = moments[0, i] + np.float32(1 - BETA1) * (gradient[i] - moments[0, i])
        square = moments[1, i] + np.float32(1 - BETA2) * (gradient[i] ** 2 - moments[1, i])
        moments[0, i], moments[1, i] = mean, square
        size = np.sqrt(square * correction) + np.float32(ADAM_EPSILON)
        parameters[i] = decay * parameters[i] - stride * mean / size


@in_place
def train_steps(
    state: State,
    x: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    field_weight: float,
    rate: float,
    steps_before: int,
    dropout: float,
) -> None:
    """One update for each `BATCH` of the unsigned ``rows`` of ``x`` and ``labels`` (1 is field)."""
    layers = state.layers
    for step in range(len(rows) // BATCH):
        batch = rows[step * BATCH : (step + 1) * BATCH]
        _gather(x, batch, layers[0].inputs)
        upcoming = rows[(step + 1) * BATCH : (step + 2) * BATCH]
        for depth in range(len(layers)):
            for row in upcoming[depth :: len(layers)]:  # a few at a time, between the arithmetic
                prefetch(x, row * x.shape[1])
                prefetch(x, (row + 1) * x.shape[1] - 1)
            _forward(layers[depth], state.random, dropout)
        _output(state.parameters, layers[-1].outputs, state.logits)
        _output_backward(state, labels, batch, field_weight)
        for depth in range(len(layers) - 1, -1, -1):
            _backward(layers[depth], dropout)
            if depth:
                product(layers[depth].weights.T, layers[depth].outputs, layers[depth].inputs, True)
        _adamw(state, rate, steps_before + step + 1)


@in_place
def predict(state: State, x: np.ndarray, rows: np.ndarray, logits: np.ndarray) -> None:
    """Fill ``logits`` for these rows of ``x``, with the remembered statistics and no dropout."""
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        _gather(x, batch, state.layers[0].inputs)
        for layer in state.layers:
            outputs, norm, running = layer.outputs, layer.norm, layer.running
            product(layer.weights, layer.inputs, outputs, False)
            for unit in range(len(outputs)):
                gain = norm[1, unit] / np.sqrt(running[1, unit] + NORM_EPSILON)
                shift = norm[2, unit] + gain * (norm[0, unit] - running[0, unit])
                for i in range(BATCH):
                    outputs[unit, i] = max(outputs[unit, i] * gain + shift, ZERO)
        _output(state.parameters, state.layers[-1].outputs, state.logits)
        for i in range(len(batch)):
            logits[start + i] = state.logits[i]


@in_place
def deal(deck: np.ndarray, random: np.ndarray, rows: np.ndarray) -> None:
    """Fill ``rows`` from the deck, shuffled afresh (Fisher-Yates) each time that it runs out."""
    top = 0
    for i in range(len(rows)):
        bits = random[i % BATCH] = _xorshift(random[i % BATCH])
        pick = top + (np.int64(bits) * (len(deck) - top) >> 32)
        rows[i] = deck[pick]
        deck[pick], deck[top] = deck[top], deck[pick]
        top = top + 1 if top + 1 < len(deck) else 0
