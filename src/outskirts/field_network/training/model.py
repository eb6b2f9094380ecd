"""The network in PyTorch. `outskirts.field_network.layers` is its twin in NumPy."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import relu, silu

from outskirts.field_network.inputs import Inputs
from outskirts.field_network.layers import POOLED, SIZES, SPLITS, Weights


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

    def read(self, inputs: Inputs) -> dict[str, Tensor]:
        """As `layers.read_fields`, but with logits for its probabilities."""
        arrays = inputs.each, inputs.rings, inputs.sky, inputs.velocity, inputs.whole
        each, rings, sky, v, told = map(torch.from_numpy, arrays)
        owner = torch.from_numpy(np.repeat(np.arange(len(told)), inputs.blocks))

        def total(values: Tensor) -> Tensor:
            return torch.zeros(len(told), *values.shape[1:]).index_add(0, owner, values)

        def pool(values: Tensor) -> Tensor:
            means = total(rings.mT @ values) / (in_ring + 2)
            return torch.cat([means, torch.log(in_ring + 0.5) / 2 - 0.7], 2).flatten(1)

        in_ring, weight = total(rings.sum(1))[:, :, None], rings.sum(2)
        first = relu(self["first"](each))
        context = silu(self["context"](torch.cat([pool(self["first_out"](first)), told], 1)))
        context = silu(self["context_out"](context))

        gain, shift = self["tell"](context).index_select(0, owner)[:, None].chunk(2, 2)
        second = torch.addcmul(shift, self["second"](torch.cat([each, first], 2)), 1 + gain)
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
        parts = [pool(rest), *moments, offset, mean, context, told]
        whole = silu(self["whole"](torch.cat(parts, 1)))
        whole = whole + silu(self["whole_hidden"](whole))
        out = self["answer"](whole)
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
            "edge": out[:, 14],
            "star_forming": out[:, 15],
            "summary": self["summary"](whole),
            "member": logit[:, :, 0],
            "weight": weight,
            "owner": owner,
        }

    def placed(self, inputs: Tensor, local: Tensor, summary: Tensor, told: Tensor) -> list[Tensor]:
        """Logits for inputs of shape (fields, galaxies, ...). ``told`` masks the summaries."""
        whole = self["place_summary"](summary) * told[:, None]
        hidden = relu(self["place"](inputs) + self["place_local"](local) + whole[:, None])
        hidden = relu(self["place_last"](relu(self["place_hidden"](hidden))))
        return list(self["place_out"](hidden).tensor_split(SPLITS.tolist(), 2))
