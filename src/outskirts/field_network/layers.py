"""The trained network, run in NumPy. ``training/field_network/model.py`` is its twin in PyTorch."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from outskirts.field_network.inputs import Inputs

Weights = dict[str, np.ndarray]
TRAINED_MASSES = (12.6, 16.0)  # the flat prior on the scaled log mass

# What the placing layers tell apart: four states, shells of 3D radius in R200m, and spans of the
# time since first entering R200m, in units of 1 / H(z).
STATES = ("orbiting inside R200m", "backsplash", "infalling", "background")
SHELLS = np.r_[0.1 * 2 ** (np.arange(19) / 3), 8, 11, 15, 21, 30, 42, 60, 85, 120]
TIMES = np.r_[0, 0.02, 0.04, 0.07, np.arange(0.1, 0.86, 0.05)]
SPLITS = np.cumsum([len(STATES), len(SHELLS) + 1])


@dataclass(frozen=True)
class Reading:
    """What the network makes of a field, in scaled units.

    ``mixture`` (3, components) holds the means, the log widths and the logits of Gaussians in log
    mass. ``velocity`` is the cluster's, in km/s. ``summary`` is what the placing layers are told of
    the field, and ``share`` is that of its `Inputs`.
    """

    mixture: np.ndarray
    velocity: float
    velocity_error: float
    centre: complex
    p_off_centre: float
    log_evidence: float
    p_blend: float
    summary: np.ndarray
    share: float


def read_field(weights: Weights, inputs: Inputs) -> Reading:
    """Pool the galaxies in annuli, show each galaxy the result, and pool them again."""
    first = _relu(_linear(weights, "first", inputs.each))
    pooled = _pool(inputs.rings, _linear(weights, "first_out", first))
    context = _silu(_linear(weights, "context", np.concatenate([pooled, inputs.whole])))
    context = _silu(_linear(weights, "context_out", context))

    gain, shift = np.split(_linear(weights, "tell", context), 2)
    second = _linear(weights, "second", np.hstack([inputs.each, first])) * (1 + gain) + shift
    second = _linear(weights, "second_out", _relu(_linear(weights, "second_hidden", _relu(second))))
    member, central, v = expit(second[:, 0]), np.exp(second[:, 1].clip(-15, 15)), inputs.velocity
    count, moment, square = np.stack([member, member * v, member * v**2]) @ inputs.rings
    mean = moment.sum() / (count.sum() + 0.1)
    variance = (np.maximum(square - 2 * mean * moment + mean**2 * count, 0) + 0.1) / (count + 0.5)
    overall = (variance * count).sum(keepdims=True) / (count.sum() + 0.1) + 0.01
    central = central * inputs.rings.sum(axis=1)
    east, north = central @ inputs.sky / (central.sum() + 1e-9)

    moments = np.concatenate([np.log(count + 0.3) / 1.5, np.log(variance) + 1, np.log(overall) + 1])
    pooled = _pool(inputs.rings, second[:, 2:])
    offset = np.array([np.sqrt(east**2 + north**2 + 1e-4), mean], np.float32)
    whole = _silu(_linear(weights, "whole", np.concatenate([pooled, moments, offset, context])))
    whole = whole + _silu(_linear(weights, "whole_hidden", whole))
    out = _linear(weights, "answer", whole).astype(float)
    return Reading(
        mixture=out[:9].reshape(3, 3) + np.array([[14.3], [-1.3], [0]]),
        velocity=1000 * float(mean + 0.2 * out[9]),
        velocity_error=150 * float(np.exp(out[10])),
        centre=complex(east, north) * float(expit(2 * out[11])),
        p_off_centre=float(expit(out[11])),
        log_evidence=float(out[12]),
        p_blend=float(expit(out[13])),
        summary=_linear(weights, "summary", whole),
        share=inputs.share,
    )


def posterior(mixture: np.ndarray, log_masses: np.ndarray) -> np.ndarray:
    """The probability of each of these evenly spaced scaled masses, from a `Reading`'s mixture."""
    mean, log_width, logit = mixture[:, :, None]
    terms = logit - log_width - 0.5 * ((log_masses - mean) / np.exp(log_width)) ** 2
    inside = np.minimum(log_masses - TRAINED_MASSES[0], TRAINED_MASSES[1] - log_masses)
    prior = np.clip(inside / (log_masses[1] - log_masses[0]) + 0.5, 0, 1)
    density = np.exp(np.minimum(terms - terms[:, prior > 0].max(), 0)).sum(axis=0) * prior
    return density / density.sum()


def place(
    weights: Weights, inputs: np.ndarray, local: np.ndarray, summary: np.ndarray | None
) -> list[np.ndarray]:
    """Probabilities of the `STATES`, the `SHELLS` and the `TIMES`, averaged over the masses.

    ``inputs`` has shape (masses, galaxies, inputs), and ``local`` is the galaxies' surroundings.
    With no ``summary``, nothing is assumed of the field as a whole.
    """
    masses, count, _ = inputs.shape
    first = _linear(weights, "place", inputs.reshape(masses * count, -1)).reshape(masses, count, -1)
    told = _linear(weights, "place_local", local)
    first += told if summary is None else told + _linear(weights, "place_summary", summary)
    hidden = _relu(first).reshape(masses * count, -1)
    hidden = _relu(_linear(weights, "place_last", _relu(_linear(weights, "place_hidden", hidden))))
    # Galaxies run along the last axis, where sums over a few outputs are quick.
    logits = weights["place_out.weight"] @ hidden.T + weights["place_out.bias"][:, None]
    parts = []
    for part in np.split(logits, SPLITS):
        part = np.exp((part - part.max(axis=0)).clip(-30, 0))
        part /= part.sum(axis=0)
        parts.append(part.reshape(-1, masses, count).mean(axis=1).T)
    return parts


def _linear(weights: Weights, name: str, x: np.ndarray) -> np.ndarray:
    out = x @ weights[f"{name}.weight"].T
    out += weights[f"{name}.bias"]
    return out


def _relu(x: np.ndarray) -> np.ndarray:
    return x.clip(0, np.inf, out=x)  # twice as fast as np.maximum


def _silu(x: np.ndarray) -> np.ndarray:
    return x * expit(x)


def _pool(rings: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean in each annulus, shrunk to zero where it has few galaxies, and its count."""
    count = rings.sum(axis=0)[:, None]
    return np.hstack([rings.T @ values / (count + 2), np.log(count + 0.5) / 2 - 0.7]).ravel()
