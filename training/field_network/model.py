"""The network in PyTorch, and its loss. `outskirts.field_network.layers` is its NumPy twin."""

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

from outskirts.field_network.fit import OFF_CENTRE
from outskirts.field_network.inputs import RINGS, Inputs, placing_inputs, r200c
from outskirts.field_network.layers import SPLITS, TIMES, TRAINED_MASSES
from training.field_network.examples import Example

BLOCK = 16  # each field is padded to whole blocks of galaxies, which are pooled as matrices
EACH, WHOLE, LOCAL, PLACING = 19, 9, 11, 10  # the numbers of inputs
POOLED = 20
NO_SUMMARY = 0.15  # how often the placing layers must do without the summary of the field
LOSS_WEIGHTS = {
    "mass": 1.0,
    "velocity": 0.2,
    "centre": 0.3,
    "off_centre": 1.0,
    "evidence": 1.5,
    "blend": 1.0,
    "member": 1.0,
    "state": 2.0,
    "shell": 1.0,
    "time": 0.5,
}


def blocks(arrays: Sequence[np.ndarray]) -> Tensor:
    """Arrays with a row for each galaxy, padded with zeros: (blocks, BLOCK, ...)."""
    padding = np.zeros((BLOCK, *arrays[0].shape[1:]), np.float32)
    parts = [part for array in arrays for part in (array, padding[: -len(array) % BLOCK])]
    return torch.from_numpy(np.concatenate(parts, dtype=np.float32)).unflatten(0, (-1, BLOCK))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pooled = len(RINGS) * (POOLED + 1)
        sizes = {
            "first": (EACH, 45),
            "first_out": (45, POOLED),
            "context": (pooled + WHOLE, 128),
            "context_out": (128, 64),
            "tell": (64, 2 * 64),
            "second": (EACH + 45, 64),
            "second_hidden": (64, 48),
            "second_out": (48, 2 + POOLED),
            "whole": (pooled + 2 * len(RINGS) + 3 + 64, 128),
            "whole_hidden": (128, 128),
            "answer": (128, 14),
            "summary": (128, 24),
            "place": (PLACING, 80),
            "place_local": (LOCAL, 80),
            "place_summary": (24, 80),
            "place_hidden": (80, 64),
            "place_last": (64, 64),
            "place_out": (64, SPLITS[-1] + len(TIMES) - 1),
        }
        for name, size in sizes.items():
            self.add_module(name, nn.Linear(*size))
        with torch.no_grad():
            self.answer.bias[:3] = torch.tensor([-0.3, 0, 0.3])
            self.answer.bias[3:6] = 1

    def read(self, fields: Sequence[Inputs]) -> dict[str, Tensor]:
        each, rings, sky, v = (
            blocks([getattr(field, name) for field in fields])
            for name in ("each", "rings", "sky", "velocity")
        )
        owner = np.repeat(np.arange(len(fields)), [-(-len(f.each) // BLOCK) for f in fields])
        owner, weight = torch.from_numpy(owner), rings.sum(2)

        def total(values: Tensor) -> Tensor:
            return torch.zeros(len(fields), *values.shape[1:]).index_add(0, owner, values)

        def pool(values: Tensor) -> Tensor:
            count = total(rings.sum(1))[:, :, None]
            means = total(rings.mT @ values) / (count + 2)
            return torch.cat([means, torch.log(count + 0.5) / 2 - 0.7], 2).flatten(1)

        first = relu(self.first(each))
        whole = torch.from_numpy(np.stack([field.whole for field in fields]))
        context = silu(self.context(torch.cat([pool(self.first_out(first)), whole], 1)))
        context = silu(self.context_out(context))

        gain, shift = self.tell(context).index_select(0, owner)[:, None].chunk(2, 2)
        second = torch.addcmul(shift, self.second(torch.cat([each, first], 2)), 1 + gain)
        second = self.second_out(relu(self.second_hidden(relu(second))))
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
        whole = silu(self.whole(torch.cat([pool(rest), *moments, offset, mean, context], 1)))
        whole = whole + silu(self.whole_hidden(whole))
        out = self.answer(whole)
        return {
            "mixture": out[:, :9].unflatten(1, (3, 3)) + torch.tensor([[14.3], [-1.3], [0]]),
            "velocity": 1000 * (mean[:, 0] + 0.2 * out[:, 9]),
            "velocity_error": 150 * out[:, 10].exp(),
            "centre": centre * (2 * out[:, 11:12]).sigmoid(),
            "centre_if_off": centre,
            "central": central,
            "off_centre": out[:, 11],
            "log_evidence": out[:, 12],
            "blend": out[:, 13],
            "summary": self.summary(whole),
            "member": logit[:, :, 0],
            "weight": weight,
            "owner": owner,
        }

    def placed(self, inputs: Tensor, local: Tensor, summary: Tensor, told: Tensor) -> list[Tensor]:
        """Logits for inputs of shape (fields, galaxies, ...). ``told`` masks the summaries."""
        whole = self.place_summary(summary) * told[:, None]
        hidden = relu(self.place(inputs) + self.place_local(local) + whole[:, None])
        hidden = relu(self.place_last(relu(self.place_hidden(hidden))))
        return self.place_out(hidden).tensor_split(SPLITS.tolist(), 2)


def losses(network: Network, examples: Sequence[Example]) -> dict[str, Tensor]:
    """Mean negative log likelihoods."""

    def column(name: str) -> np.ndarray:
        return np.array([getattr(example, name) for example in examples])

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32))

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum() / weights.sum().clamp(1e-6)

    out, w = network.read([example.inputs for example in examples]), tensor(column("has_cluster"))
    log_mass, centre = column("log_mass"), column("centre")
    middle, log_width, logit = out["mixture"].unbind(1)
    width = log_width.exp()
    terms = logit - log_width - 0.5 * ((tensor(log_mass)[:, None] - middle) / width) ** 2
    low, high = (torch.special.ndtr((edge - middle) / width) for edge in TRAINED_MASSES)
    inside = torch.logsumexp(logit + (high - low + 1e-6).log(), 1)
    # Student's t for the velocity, so that a few wild ones do not steer the rest.
    slip = (out["velocity"] - tensor(column("velocity"))) / out["velocity_error"]
    # The centre is a weighted mean of positions. It learns mostly from fields that are off centre.
    radius, owner = r200c(log_mass), out["owner"]
    off = tensor(np.abs(centre) > OFF_CENTRE * radius)
    miss = (out["centre_if_off"] - tensor(np.c_[centre.real, centre.imag])).norm(dim=1)
    surprise = -(blocks([e.central for e in examples]) * (out["central"] + 1e-8).log()).sum(1)
    miss = (miss / tensor(radius)).index_add(0, owner, surprise)
    off_centre = binary_cross_entropy_with_logits(out["off_centre"], off, reduction="none")
    counts = tensor(np.array([len(example.member) for example in examples]))
    # With equal weight on the two sides, the log odds are the log of the Bayes factor. Random
    # lines of sight cross many small groups, so those count for less as clusters.
    real, odds = w * tensor(np.interp(log_mass, [12.8, 13.6], [0.1, 1])), out["log_evidence"]
    evidence = (mean(softplus(-odds), real) + mean(softplus(odds), 1 - w)) / 2
    blend = binary_cross_entropy_with_logits(
        out["blend"], tensor(column("blend")), reduction="none"
    )
    member = blocks([example.member for example in examples])
    member = binary_cross_entropy_with_logits(out["member"], member, reduction="none")

    rows = column("placed")
    fitted = out["centre"].detach().numpy() @ np.array([1, 1j])
    seen = placing_inputs(
        rows[:, :, 4] + 1j * rows[:, :, 5],
        fitted[:, None],
        rows[:, :, 6] - out["velocity"].detach().numpy()[:, None],
        rows[:, :, 7],
        log_mass[:, None],
        column("matter")[:, None],
    )
    told = torch.rand(len(examples)) > NO_SUMMARY
    logits = network.placed(tensor(seen), tensor(rows[:, :, 8:]), out["summary"], told)
    placing = {}
    for k, name in enumerate(("state", "shell", "time")):
        right = torch.from_numpy(rows[:, :, k + 1]).long().flatten()
        each = cross_entropy(logits[k].flatten(0, 1), right.clamp(0), reduction="none")
        placing[name] = mean(each, tensor(rows[:, :, 0]).flatten() * (right >= 0))
    return placing | {
        "mass": mean(inside - terms.logsumexp(1), w),
        "velocity": mean(4.5 * torch.log1p(slip**2 / 8) + (out["velocity_error"] / 150).log(), w),
        "centre": mean(miss, w * (off + 0.05)),
        "off_centre": mean(off_centre, w),
        "evidence": evidence,
        "blend": mean(blend, w),
        "member": mean(member, out["weight"] / counts[owner, None].sqrt()),
    }
