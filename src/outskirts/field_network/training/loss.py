"""How far the network's answers are from the truth: mean negative log likelihoods."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus

from outskirts.field_network.frame import Galaxies, r200c
from outskirts.field_network.inputs import Inputs, placing_inputs
from outskirts.field_network.layers import OFF_CENTRE
from outskirts.field_network.training.examples import UNKNOWN, Example
from outskirts.field_network.training.model import Model

NO_SUMMARY = 0.15  # how often the placing layers must do without the summary of the field
WEIGHTS = {
    "mass": 1.0,
    "velocity": 0.2,
    "centre": 0.3,
    "off_centre": 1.0,
    "evidence": 1.5,
    "blend": 1.0,
    "edge": 1.0,
    "star_forming": 1.0,
    "member": 1.0,
    "state": 2.0,
    "shell": 1.0,
    "time": 0.5,
}


def losses(
    model: Model, examples: Sequence[Example], masses: tuple[float, float]
) -> dict[str, Tensor]:
    """Each part of the loss, by its name in `WEIGHTS`. ``masses`` bound the prior."""

    def answer(name: str) -> np.ndarray:
        return np.array([getattr(example.answers, name) for example in examples])

    out = model.read(Inputs.joined([example.inputs for example in examples]))
    w, log_mass, centre = _tensor(answer("has_cluster")), answer("log_mass"), answer("centre")
    middle, log_width, logit = out["mixture"].unbind(1)
    width = log_width.exp()
    terms = logit - log_width - 0.5 * ((_tensor(log_mass)[:, None] - middle) / width) ** 2
    low, high = (torch.special.ndtr((edge - middle) / width) for edge in masses)
    inside = torch.logsumexp(logit + (high - low + 1e-6).log(), 1)
    # Student's t for the velocity, so that a few wild ones do not steer the rest.
    slip = (out["velocity"] - _tensor(answer("velocity"))) / out["velocity_error"]
    slip = 4.5 * torch.log1p(slip**2 / 8) + (out["velocity_error"] / 150).log()
    # The centre is a weighted mean of positions. It learns mostly from fields that are off centre.
    radius, owner = r200c(log_mass), out["owner"]
    member, central = _tensor(np.concatenate([example.marks for example in examples])).unbind(2)
    off = _tensor(np.abs(centre) > OFF_CENTRE * radius)
    miss = (out["centre_if_off"] - _tensor(np.c_[centre.real, centre.imag])).norm(dim=1)
    surprise = -(central * (out["central"] + 1e-8).log()).sum(1)
    miss = (miss / _tensor(radius)).index_add(0, owner, surprise)
    # With equal weight on the two sides, the log odds are the log of the Bayes factor. Random
    # lines of sight cross many small groups, so those count for less as clusters.
    real, odds = w * _tensor(np.interp(log_mass, [12.8, 13.6], [0.1, 1])), out["log_evidence"]
    counts = torch.zeros(len(w)).index_add(0, owner, out["weight"].sum(1)) + 1
    parts = {
        "mass": _mean(inside - terms.logsumexp(1), w),
        "velocity": _mean(slip, w),
        "centre": _mean(miss, w * (off + 0.05)),
        "off_centre": _yes_or_no(out["off_centre"], off, w),
        "evidence": (_mean(softplus(-odds), real) + _mean(softplus(odds), 1 - w)) / 2,
        "member": _yes_or_no(out["member"], member, out["weight"] / counts[owner, None].sqrt()),
    }
    for name in "blend", "edge", "star_forming":
        parts[name] = _yes_or_no(out[name], _tensor(answer(name)), w)
    return parts | _placing(model, examples, out, log_mass)


def _placing(
    model: Model, examples: Sequence[Example], out: dict[str, Tensor], log_mass: np.ndarray
) -> dict[str, Tensor]:
    """Galaxies are placed for the true mass, but about the fitted centre and velocity."""
    rows = np.stack([example.placed for example in examples])
    east, north, v, error = np.moveaxis(rows[:, :, 3:7], 2, 0)
    at = Galaxies(east + 1j * north, v - out["velocity"].detach().numpy()[:, None], error, error)
    fitted = out["centre"].detach().numpy() @ np.array([[1], [1j]])
    told = np.array([(example.density, example.star_forming) for example in examples])
    seen = placing_inputs(at, fitted, log_mass[:, None], told[:, :1], told[:, 1:])
    summarised = torch.rand(len(examples)) > NO_SUMMARY
    logits = model.placed(_tensor(seen), _tensor(rows[:, :, 7:]), out["summary"], summarised)
    parts = {}
    for k, name in enumerate(("state", "shell", "time")):
        right = torch.from_numpy(rows[:, :, k]).long()
        total = cross_entropy(logits[k].mT, right, ignore_index=UNKNOWN, reduction="sum")
        parts[name] = total / (right != UNKNOWN).sum().clamp(1)
    return parts


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(1e-6)


def _yes_or_no(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    each = binary_cross_entropy_with_logits(logits, truth.clamp(0), reduction="none")
    return _mean(each, weights * (truth != UNKNOWN))
