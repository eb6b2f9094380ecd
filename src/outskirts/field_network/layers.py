"""The trained network, run in NumPy. `training.model` is its twin in PyTorch."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from outskirts.field_network.inputs import N_FIELD, N_GALAXY, N_LOCAL, N_MEMBERSHIP, RINGS, Inputs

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
SPLITS = np.cumsum([len(STATES), len(SHELLS) + 1])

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
    "place_out": (64, int(SPLITS[-1]) + len(TIMES) - 1),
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


def summary_terms(weights: Weights, summaries: list[np.ndarray | None]) -> np.ndarray:
    """What each field's summary adds to the first membership layer. None adds nothing."""
    given = np.array([np.zeros(SUMMARY) if s is None else s for s in summaries], np.float32)
    known = np.array([summary is not None for summary in summaries])
    return _linear(weights, "place_summary", given[:, None])[:, 0] * known[:, None]


def predict_membership(
    weights: Weights, inputs: np.ndarray, local: np.ndarray, summary: np.ndarray
) -> list[np.ndarray]:
    """Probabilities of the `STATES`, `SHELLS` and `TIMES`, averaged over the masses.

    ``inputs`` is (masses, `N_MEMBERSHIP`, galaxies), ``local`` is (`N_LOCAL`, galaxies) and
    ``summary`` has the `summary_terms` of each galaxy's field. Galaxies run along the last axis of
    that and of the answers too, where sums over a few outputs are quick.
    """

    def layer(name: str, x: np.ndarray) -> np.ndarray:
        out = weights[f"{name}.weight"] @ x
        out += weights[f"{name}.bias"][:, None]
        return out

    first = weights["place.weight"] @ inputs
    first += layer("place_local", local) + summary + weights["place.bias"][:, None]
    hidden = _relu(layer("place_last", _relu(layer("place_hidden", _relu(first)))))
    parts = []
    for logits in np.split(layer("place_out", hidden), SPLITS, axis=1):
        logits -= logits.max(axis=1, keepdims=True)
        part = np.exp(logits.clip(-30, 0, out=logits), out=logits)
        parts.append(np.einsum("mcg,mg->cg", part, 1 / (len(part) * part.sum(axis=1))))
    return parts


def _linear(weights: Weights, name: str, *parts: np.ndarray) -> np.ndarray:
    x = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
    out = x @ np.ascontiguousarray(weights[f"{name}.weight"].T)
    out += weights[f"{name}.bias"]
    return out


def _relu(x: np.ndarray) -> np.ndarray:
    return x.clip(0, np.inf, out=x)  # twice as fast as np.maximum


def _silu(x: np.ndarray) -> np.ndarray:
    return x * expit(x)
