"""The network in PyTorch, and its loss. `outskirts.field_network.layers` is its twin in NumPy."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    relu,
    silu,
    softplus,
)

from outskirts.field_network.frame import Galaxies, r200c
from outskirts.field_network.inputs import Inputs, membership_inputs
from outskirts.field_network.layers import (
    COMPONENTS,
    MIXTURE_OFFSETS,
    OFF_CENTRE,
    OUTCOMES,
    OUTPUTS,
    POOLED,
    SIZES,
    Weights,
)
from outskirts.field_network.training.examples import LABELS, UNKNOWN, Example

NO_SUMMARY = 0.15  # how often the membership layers must do without the field's summary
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


class Model(nn.ModuleDict):
    """The layers of `SIZES`, with these weights or else with random ones."""

    def __init__(self, weights: Weights | None = None) -> None:
        super().__init__({name: nn.Linear(*size) for name, size in SIZES.items()})
        if weights is None:
            self.state_dict()["answer.bias"][:6] = torch.tensor([-0.3, 0, 0.3, 1, 1, 1])
        else:
            self.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})

    def weights(self) -> Weights:
        """A copy, for a `FieldNetwork`."""
        return {name: values.numpy().copy() for name, values in self.state_dict().items()}

    def predict_fields(self, inputs: Inputs) -> dict[str, Tensor]:
        """As `layers.predict_fields`, but with logits for its probabilities."""
        arrays = inputs.galaxy, inputs.rings, inputs.sky, inputs.velocity, inputs.field
        galaxy, rings, sky, v, field = map(torch.from_numpy, arrays)
        owner = torch.from_numpy(np.repeat(np.arange(len(field)), inputs.blocks))

        def total(values: Tensor) -> Tensor:
            return torch.zeros(len(field), *values.shape[1:]).index_add(0, owner, values)

        def pool(values: Tensor) -> Tensor:
            means = total(rings.mT @ values) / (in_ring + 2)
            return torch.cat([means, torch.log(in_ring + 0.5) / 2 - 0.7], 2).flatten(1)

        in_ring, weight = total(rings.sum(1))[:, :, None], rings.sum(2)
        first = relu(self["first"](galaxy))
        context = silu(self["context"](torch.cat([pool(self["first_out"](first)), field], 1)))
        context = silu(self["context_out"](context))

        gain, shift = self["tell"](context).index_select(0, owner)[:, None].chunk(2, 2)
        second = torch.addcmul(shift, self["second"](torch.cat([galaxy, first], 2)), 1 + gain)
        second = self["second_out"](relu(self["second_hidden"](second.relu_())))
        logit, central, rest = second.split([1, 1, POOLED], 2)
        powers = torch.stack([torch.ones_like(v), v, v**2], 2)
        count, moment, square = total(rings.mT @ (logit.sigmoid() * powers)).unbind(2)
        members = count.sum(1, keepdim=True) + 0.1
        mean = moment.sum(1, keepdim=True) / members
        variance = (relu(square - 2 * mean * moment + mean**2 * count) + 0.1) / (count + 0.5)
        overall = (variance * count).sum(1, keepdim=True) / members + 0.01
        central = central[:, :, 0].clamp(-15, 15).exp() * weight
        central = central / (total(central.sum(1)) + 1e-9)[owner, None]
        centre = total((central[:, :, None] * sky).sum(1))

        moments = [torch.log(count + 0.3) / 1.5, variance.log() + 1, overall.log() + 1]
        offset = (centre.square().sum(1, keepdim=True) + 1e-4).sqrt()
        parts = [pool(rest), *moments, offset, mean, context, field]
        whole = silu(self["whole"](torch.cat(parts, 1)))
        whole = whole + silu(self["whole_hidden"](whole))
        mixture, rest = self["answer"](whole).tensor_split([3 * COMPONENTS], 1)
        out = dict(zip(OUTPUTS, rest.unbind(1), strict=True))
        return out | {
            "mixture": mixture.unflatten(1, (3, COMPONENTS)) + torch.tensor(MIXTURE_OFFSETS),
            "velocity": 1000 * (mean[:, 0] + 0.2 * out["velocity"]),
            "velocity_error": 150 * out["log_error"].exp(),
            "centre": centre * (2 * out["off_centre"][:, None]).sigmoid(),
            "centre_if_off": centre,
            "central": central,
            "summary": self["summary"](whole),
            "member": logit[:, :, 0],
            "weight": weight,
            "owner": owner,
        }

    def predict_membership(
        self, inputs: Tensor, local: Tensor, summary: Tensor, has_summary: Tensor
    ) -> list[Tensor]:
        """Logits of each of `LABELS`, for inputs of shape (fields, galaxies, ...)."""
        whole = self["place_summary"](summary) * has_summary[:, None]
        hidden = relu(self["place"](inputs) + self["place_local"](local) + whole[:, None])
        hidden = relu(self["place_last"](relu(self["place_hidden"](hidden))))
        logits = self["place_out"](hidden)
        return [logits[:, :, cells] for cells in OUTCOMES]


def losses(
    model: Model, examples: Sequence[Example], masses: tuple[float, float]
) -> dict[str, Tensor]:
    """Mean negative log likelihoods, by their names in `WEIGHTS`. ``masses`` bound the prior."""

    def answer(name: str) -> np.ndarray:
        return np.array([getattr(example.answers, name) for example in examples])

    out = model.predict_fields(Inputs.joined([example.inputs for example in examples]))
    is_cluster, owner = _tensor(answer("has_cluster")), out["owner"]
    log_mass, centre = answer("log_mass"), answer("centre")

    middle, log_width, logit = out["mixture"].unbind(1)
    width = log_width.exp()
    terms = logit - log_width - 0.5 * ((_tensor(log_mass)[:, None] - middle) / width) ** 2
    low, high = (torch.special.ndtr((edge - middle) / width) for edge in masses)
    log_norm = torch.logsumexp(logit + (high - low + 1e-6).log(), 1)
    parts = {"mass": _mean(log_norm - terms.logsumexp(1), is_cluster)}

    # Student's t with 8 degrees of freedom, so that a few wild velocities do not steer the rest.
    t = (out["velocity"] - _tensor(answer("velocity"))) / out["velocity_error"]
    velocity = 4.5 * torch.log1p(t**2 / 8) + (out["velocity_error"] / 150).log()
    parts["velocity"] = _mean(velocity, is_cluster)

    # The centre is a weighted mean of positions. It learns mostly from fields that are off centre.
    radius = r200c(log_mass)
    central = _tensor(np.concatenate([example.central for example in examples]))
    is_off = _tensor(np.abs(centre) > OFF_CENTRE * radius)
    miss = (out["centre_if_off"] - _tensor(np.c_[centre.real, centre.imag])).norm(dim=1)
    entropy = -(central * (out["central"] + 1e-8).log()).sum(1)
    miss = (miss / _tensor(radius)).index_add(0, owner, entropy)
    parts["centre"] = _mean(miss, is_cluster * (is_off + 0.05))
    parts["off_centre"] = _binary_loss(out["off_centre"], is_off, is_cluster)

    # With equal weight on the two sides, the log odds are the log of the Bayes factor. Random
    # lines of sight cross many small groups, so those count for less as clusters.
    real, odds = (
        is_cluster * _tensor(np.interp(log_mass, [12.8, 13.6], [0.1, 1])),
        out["log_evidence"],
    )
    parts["evidence"] = (_mean(softplus(-odds), real) + _mean(softplus(odds), 1 - is_cluster)) / 2

    member = _tensor(np.concatenate([example.member for example in examples]))
    counts = torch.zeros(len(examples)).index_add(0, owner, out["weight"].sum(1)) + 1
    parts["member"] = _binary_loss(
        out["member"], member, out["weight"] / counts[owner, None].sqrt()
    )
    for name in "blend", "edge", "star_forming":
        parts[name] = _binary_loss(out[name], _tensor(answer(name)), is_cluster)
    return parts | _membership_losses(model, examples, out, log_mass)


def _membership_losses(
    model: Model, examples: Sequence[Example], out: dict[str, Tensor], log_mass: np.ndarray
) -> dict[str, Tensor]:
    """Galaxies are classified for the true mass, but about the fitted centre and velocity."""
    sample = {n: np.stack([example.sample[n] for example in examples]) for n in examples[0].sample}
    velocity = sample["velocity"] - out["velocity"].detach().numpy()[:, None]
    inputs = membership_inputs(
        Galaxies(sample["sky"], velocity, sample["error"], np.ones(0)),
        centre=out["centre"].detach().numpy() @ np.array([[1], [1j]]),
        log_mass=log_mass[:, None],
        density=np.array([[example.density] for example in examples]),
        star_forming=np.array([[example.star_forming] for example in examples]),
    )
    has_summary = torch.rand(len(examples)) > NO_SUMMARY
    local = _tensor(sample["local"])
    outputs = model.predict_membership(_tensor(inputs), local, out["summary"], has_summary)
    parts = {}
    for name, logits in zip(LABELS, outputs, strict=True):
        labels = torch.from_numpy(sample[name]).long()
        total = cross_entropy(logits.mT, labels, ignore_index=UNKNOWN, reduction="sum")
        parts[name] = total / (labels != UNKNOWN).sum().clamp(1)
    return parts


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(1e-6)


def _binary_loss(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    each = binary_cross_entropy_with_logits(logits, truth.clamp(0), reduction="none")
    return _mean(each, weights * (truth != UNKNOWN))
