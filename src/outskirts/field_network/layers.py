"""The trained network, run without PyTorch. `training.model` is its twin in PyTorch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from outskirts.core import simd
from outskirts.core.compiled import compiled
from outskirts.field_network.inputs import (
    N_FIELD,
    N_GALAXY,
    N_LOCAL,
    N_MEMBERSHIP,
    RINGS,
    Inputs,
    spans,
)

Weights = dict[str, np.ndarray]
OFF_CENTRE = 0.3  # R200c: the network gives the probability that the centre is further off

# The outputs for a field: a mixture of Gaussians in scaled log mass, and then these.
COMPONENTS = 3
MIXTURE_OFFSETS = [[14.3], [-1.3], [0]]  # added to the means, the log widths and the logits
OUTPUTS = ("velocity", "log_error", "off_centre", "log_evidence", "blend", "edge", "star_forming")

# The outputs for a galaxy: probabilities of four states, of shells of 3D radius in R200m, and of
# intervals of the time since first entering R200m, in units of 1 / H(z).
STATES = ("orbiting inside R200m", "backsplash", "infalling", "background")
SHELLS = np.r_[0.1 * 2 ** (np.arange(19) / 3), 8, 11, 15, 21, 30, 42, 60, 85, 120]
TIMES = np.r_[0, 0.02, 0.04, 0.07, np.arange(0.1, 0.86, 0.05)]
OUTCOMES = spans([len(STATES), len(SHELLS) + 1, len(TIMES) - 1])  # among those outputs

POOLED = 20  # features that are averaged in each annulus
SUMMARY = 24  # features of a field that the membership layers are given
_POOLS = len(RINGS) * (POOLED + 1)
# Each layer's inputs and outputs, under its name in network.h5. "place" is for membership.
SIZES = {
    "first": (N_GALAXY, 48),
    "first_out": (48, POOLED),
    "context": (_POOLS + N_FIELD, 128),
    "context_out": (128, 64),
    "tell": (64, 2 * 64),
    "second": (N_GALAXY + 48, 64),
    "second_hidden": (64, 48),
    "second_out": (48, 2 + POOLED),
    "whole": (_POOLS + 2 * len(RINGS) + 3 + 64 + N_FIELD, 128),
    "whole_hidden": (128, 128),
    "answer": (128, 3 * COMPONENTS + len(OUTPUTS)),
    "summary": (128, SUMMARY),
    "place": (N_MEMBERSHIP, 80),
    "place_local": (N_LOCAL, 80),
    "place_summary": (SUMMARY, 80),
    "place_hidden": (80, 64),
    "place_last": (64, 64),
    "place_out": (64, OUTCOMES[-1].stop),
}


@dataclass(frozen=True)
class Prediction:
    """The network's outputs for a field, in scaled units."""

    mixture: np.ndarray  # (3, components): means, log widths and logits of Gaussians in log mass
    velocity: float  # the cluster's, in km/s
    velocity_error: float
    centre: complex
    log_evidence: float
    p_off_centre: float
    p_blend: float  # that a second clump lies over the core
    p_edge: float  # that the survey is cut within two dispersions of the cluster
    p_star_forming: float  # that it holds only such galaxies, though the network was not told so
    summary: np.ndarray  # for `predict_membership`
    thinning: float  # that of the `Inputs`


def predict_fields(weights: Weights, inputs: Inputs) -> list[Prediction]:
    """Pool the galaxies in annuli, condition each galaxy on the result, and pool them again."""
    starts = np.cumsum(inputs.blocks) - inputs.blocks
    rings, v = inputs.rings.mT, inputs.velocity

    def layer(name: str, *parts: np.ndarray) -> np.ndarray:
        return _linear(weights, name, *parts)

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    def pool(values: np.ndarray) -> np.ndarray:
        """The mean in each annulus, shrunk to zero where it has few galaxies, and its count."""
        parts = total(rings @ values) / (in_ring + 2), np.log(in_ring + 0.5) / 2 - 0.7
        return np.concatenate(parts, axis=2).reshape(len(starts), 1, -1)

    in_ring = total(rings.sum(axis=2, keepdims=True))
    field = inputs.field[:, None]  # a matrix of one row, so multiplied apart from other fields
    first = _relu(layer("first", inputs.galaxy))
    context = _silu(layer("context", pool(layer("first_out", first)), field))
    context = _silu(layer("context_out", context))

    gain, shift = np.split(np.repeat(layer("tell", context), inputs.blocks, 0), 2, 2)
    second = layer("second", inputs.galaxy, first)
    second *= 1 + gain
    second += shift
    second = layer("second_out", _relu(layer("second_hidden", _relu(second))))
    member_logit, log_centrality, features = second[:, :, 0], second[:, :, 1], second[:, :, 2:]

    # The members' count, mean velocity and velocity variance in each annulus, and their centroid.
    member = expit(member_logit)
    sums = total(np.stack([member, member * v, member * v**2], axis=1) @ inputs.rings)
    count, moment, square = np.split(sums, 3, axis=1)
    members = count.sum(axis=2, keepdims=True) + 0.1
    mean = moment.sum(axis=2, keepdims=True) / members
    variance = (np.maximum(square - 2 * mean * moment + mean**2 * count, 0) + 0.1) / (count + 0.5)
    overall = (variance * count).sum(axis=2, keepdims=True) / members + 0.01
    central = (np.exp(log_centrality.clip(-15, 15)) * rings.sum(axis=1))[:, None]
    centre = total(central @ inputs.sky) / (total(central.sum(axis=2, keepdims=True)) + 1e-9)

    moments = np.log(count + 0.3) / 1.5, np.log(variance) + 1, np.log(overall) + 1
    offset = np.sqrt(np.square(centre).sum(axis=2, keepdims=True) + 1e-4)
    whole = _silu(layer("whole", pool(features), *moments, offset, mean, context, field))
    whole += _silu(layer("whole_hidden", whole))
    mixture, rest = np.split(layer("answer", whole)[:, 0].astype(float), [3 * COMPONENTS], axis=1)
    out = dict(zip(OUTPUTS, rest.T, strict=True))
    east, north = centre[:, 0].T
    numbers = {
        "velocity": 1000 * (mean.ravel() + 0.2 * out["velocity"]),
        "velocity_error": 150 * np.exp(out["log_error"]),
        "centre": (east + 1j * north) * expit(2 * out["off_centre"]),
        "log_evidence": out["log_evidence"],
        "thinning": inputs.thinning,
        **{f"p_{n}": expit(out[n]) for n in ("off_centre", "blend", "edge", "star_forming")},
    }
    columns = {name: values.tolist() for name, values in numbers.items()}
    columns["mixture"] = mixture.reshape(-1, 3, COMPONENTS) + MIXTURE_OFFSETS
    columns["summary"] = layer("summary", whole)[:, 0]
    return [Prediction(**{n: c[k] for n, c in columns.items()}) for k in range(len(starts))]


def posteriors(
    mixtures: np.ndarray, log_masses: np.ndarray, prior: tuple[float, float]
) -> np.ndarray:
    """Each mixture on its row of evenly spaced scaled log masses, cut to the prior; sums are 1."""
    mean, log_width, logit = mixtures.transpose(1, 2, 0)[..., None]
    terms = logit - log_width - 0.5 * ((log_masses - mean) / np.exp(log_width)) ** 2
    inside = np.minimum(log_masses - prior[0], prior[1] - log_masses)
    allowed = np.clip(inside / (log_masses[:, 1:2] - log_masses[:, :1]) + 0.5, 0, 1)
    top = np.where(allowed > 0, terms.max(axis=0), -np.inf).max(axis=1, keepdims=True)
    density = np.exp((terms - top).clip(-200, 0)).sum(axis=0) * allowed
    return density / density.sum(axis=1, keepdims=True)


def summary_inputs(summaries: list[np.ndarray | None]) -> np.ndarray:
    """A column for each field: its summary and a 1, or zeros if it has none."""
    rows = [np.zeros(SUMMARY + 1) if each is None else np.append(each, 1) for each in summaries]
    return np.array(rows, np.float32).T


def predict_membership(
    weights: Weights, inputs: np.ndarray, local: np.ndarray, summary: np.ndarray
) -> list[np.ndarray]:
    """Probabilities of the `STATES`, `SHELLS` and `TIMES`, averaged over the masses.

    ``inputs`` is (masses, `N_MEMBERSHIP`, galaxies), ``local`` is (`N_LOCAL`, galaxies) and
    ``summary`` has the `summary_inputs` of each galaxy's field. Galaxies run along the last axis of
    the answers too. The products are our own, since BLAS rounds a column differently according to
    its place, and a galaxy's answer must not depend on which others are asked for.
    """
    matrices, masses, count = _membership_matrices(weights), len(inputs), inputs.shape[2]
    sizes = [matrices[0].shape[1], *map(len, matrices)]
    units = tuple(simd.allocate(masses * size).reshape(masses, size, -1) for size in sizes)
    units[0][:, -1] = 1
    answers = np.empty((SIZES["place_out"][1], count), np.float32)
    for start in range(0, count, simd.BATCH):
        some, width = slice(start, start + simd.BATCH), min(simd.BATCH, count - start)
        units[0][:, :N_MEMBERSHIP, :width] = inputs[..., some]
        units[0][:, N_MEMBERSHIP:-1, :width] = np.vstack([local[:, some], summary[:, some]])
        _forward(matrices, units)
        for cells in OUTCOMES:
            answers[cells, some] = _mean_softmax(units[-1], cells.start, cells.stop)[:, :width]
    return [answers[cells] for cells in OUTCOMES]


def _membership_matrices(weights: Weights) -> tuple[np.ndarray, ...]:
    """The layers, with each bias as the weight of a last unit that is always 1.

    Rows of zeros make up the multiples of six that `simd.product` takes.
    """
    given = [weights[f"place{name}.weight"] for name in ("", "_local", "_summary")]
    first = np.column_stack([*given, weights["place_summary.bias"]])
    layers = [(first, weights["place.bias"] + weights["place_local.bias"])]
    for name in "place_hidden", "place_last", "place_out":
        layers.append((weights[f"{name}.weight"], weights[f"{name}.bias"]))
    matrices, n_inputs = [], first.shape[1] + 1
    for weight, bias in layers:
        matrix = np.zeros((len(bias) // 6 * 6 + 6, n_inputs), np.float32)
        matrix[: len(bias), : weight.shape[1]] = weight
        matrix[: len(bias), -1], matrix[-1, -1] = bias, 1
        matrices.append(matrix)
        n_inputs = len(matrix)
    return tuple(matrices)


@compiled
def _forward(matrices: tuple[np.ndarray, ...], units: tuple[np.ndarray, ...]) -> None:
    """Fill in each layer's ``units`` from those before, with a ReLU between the layers."""
    for mass in range(len(units[0])):
        for k, matrix in enumerate(matrices):
            simd.product(matrix, units[k][mass], units[k + 1][mass], False)
            if k < len(matrices) - 1:
                hidden = units[k + 1][mass].reshape(-1)
                for i in range(len(hidden)):
                    hidden[i] = max(hidden[i], np.float32(0))


@compiled
def _mean_softmax(logits: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The probabilities of some outcomes of (masses, outcomes, galaxies), averaged over masses."""
    masses, _, count = logits.shape
    mean = np.zeros((stop - start, count), np.float32)
    odds, top = np.empty_like(mean), np.empty(count, np.float32)
    for mass in range(masses):
        top[:], total = -np.inf, np.zeros(count, np.float32)
        for k in range(start, stop):
            for i in range(count):
                top[i] = max(top[i], logits[mass, k, i])
        for k in range(len(odds)):
            for i in range(count):
                odds[k, i] = _exp(logits[mass, start + k, i] - top[i])
                total[i] += odds[k, i]
        for k in range(len(odds)):
            for i in range(count):
                mean[k, i] += odds[k, i] / (np.float32(masses) * total[i])
    return mean


@compiled
def _exp(x: Any) -> Any:
    """For x up to 0, and no less than exp(-30). Unlike a call to ``exp``, a series vectorises."""
    small, series = max(x, np.float32(-30)) / np.float32(64), np.float32(1)
    for n in range(6, 0, -1):
        series = np.float32(1) + series * small / np.float32(n)
    for _ in range(6):  # to the 64th power
        series *= series
    return series


def _linear(weights: Weights, name: str, *parts: np.ndarray) -> np.ndarray:
    x = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
    out = x @ np.ascontiguousarray(weights[f"{name}.weight"].T)
    out += weights[f"{name}.bias"]
    return out


def _relu(x: np.ndarray) -> np.ndarray:
    return x.clip(0, np.inf, out=x)  # twice as fast as np.maximum


def _silu(x: np.ndarray) -> np.ndarray:
    return x * expit(x)
