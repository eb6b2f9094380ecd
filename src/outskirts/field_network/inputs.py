"""What the network is shown. Training and inference both build their inputs here.

No input changes when the sky is rotated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from outskirts.field_network.batch import Batch, spans
from outskirts.field_network.frame import APERTURE, HUBBLE, WINDOW, Galaxies, View, r200c
from outskirts.field_network.surroundings import LOCAL, MOST, company, counted, surroundings

MOST_IN_CORE = 160  # as `MOST`, within 1 scaled Mpc
RINGS = np.array([0.1, 0.3, 0.55, 0.9, 1.4, 2.1, 3.1, 4.5])  # the middles of overlapping annuli
MATTER = (0.28, 0.80)  # the matter densities that training covers
EACH, WHOLE, PLACING = 10 + LOCAL, 17, 11  # inputs of a galaxy, of a field, and to place a galaxy


@dataclass(frozen=True)
class Inputs:
    """Some fields. The first four arrays have a row for each galaxy, as `Batch.padded` gives them.

    ``rings`` is each galaxy's weight in each annulus, ``sky`` its offsets in scaled Mpc, and
    ``velocity`` is in 1000 km/s. The rest have a row for each field: ``blocks`` is how many it
    fills, and ``share`` is its `shown_share`.
    """

    each: np.ndarray
    rings: np.ndarray
    sky: np.ndarray
    velocity: np.ndarray
    whole: np.ndarray
    blocks: np.ndarray
    share: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Inputs"]) -> "Inputs":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def split(self) -> list["Inputs"]:
        """Each field alone."""
        arrays = [getattr(self, field.name) for field in fields(self)]
        return [
            Inputs(*(a[span] for a in arrays[:4]), *(a[k : k + 1] for a in arrays[4:]))
            for k, span in enumerate(spans(self.blocks))
        ]


def shown_share(count: np.ndarray | int, in_core: np.ndarray | int) -> np.ndarray:
    """The factor that brings these counts of readable galaxies within those of training."""
    return 1 / np.maximum(np.maximum(count / MOST, in_core / MOST_IN_CORE), 1)


def field_inputs(views: Sequence[View]) -> Inputs:
    """The inputs of the fit."""
    batch = Batch([len(view.galaxies) for view in views])
    galaxies = Galaxies.joined([view.galaxies for view in views])
    radius, v = np.abs(galaxies.sky), galaxies.velocity / 1000
    speed, share = np.abs(v), shown_share(batch.counts, batch.total((radius < 1).astype(int)))
    # Galaxies fade out at the edges, so that the answer does not jump as one crosses them.
    fade = np.minimum((APERTURE - radius) / 0.3, 1) * np.minimum((WINDOW / 1000 - speed) / 0.5, 1)
    weight = counted(batch, galaxies.weight, share) * fade.clip(0, 1)
    place = np.interp(radius, RINGS, np.arange(len(RINGS))).astype(np.float32)
    rings = (1 - np.abs(place - np.arange(len(RINGS), dtype=np.float32)[:, None])).clip(0, 1)
    count = np.log(batch.total(weight) + 1) / 1.5 - 3

    # How far the survey is known to reach, and how far its galaxies do, in front and behind.
    limits = (np.array([view.limits for view in views]).T * [[-1e-3], [1e-3]]).clip(-0.3, 30)
    extent = np.stack([batch.total(-v, np.maximum), batch.total(v, np.maximum)])

    def nearness(reach: np.ndarray, width: float) -> np.ndarray:
        front, back = (batch.each(side.astype(np.float32)) for side in reach)
        return 3 * np.exp(np.minimum(front + v, back - v).clip(0, 10) / -width)

    own = [radius / 1.5 - 1.3, np.log(radius + 0.05), v / 2, np.arcsinh(3 * v) / 2]
    own += [speed / 1.5 - 1, np.log(speed + 0.1), np.log1p(galaxies.error / 100)]
    own += [batch.each(count), nearness(limits, 0.5), nearness(extent, 0.25)]
    local = surroundings(batch, galaxies, share, [view.others for view in views])

    weighted = replace(galaxies, weight=weight)
    near = [company(weighted.take(s), f.others) for s, f in zip(batch.spans(), views, strict=True)]
    whole = [_epoch(np.array([view.density for view in views])), count, *np.transpose(near)]
    whole += [np.log(batch.total(radius, np.maximum) + 0.1) - 1, *(extent / 3 - 1)]
    whole += [*(3 * np.exp(-extent.clip(-0.3) / 0.8)), *(3 * np.exp(-limits / 0.8))]
    whole += [*np.exp(-limits / 6), *np.log1p(np.array([f.beyond for f in views]).T * share) / 2]
    whole += [2 * np.array([view.star_forming for view in views])]
    sky = np.stack([galaxies.sky.real, galaxies.sky.imag])
    each = [batch.padded(rows.T) for rows in (np.vstack([*own, local]), rings * weight, sky, v)]
    return Inputs(*each, *[np.stack(whole, axis=1, dtype=np.float32), batch.blocks, share])


def placing_inputs(
    at: Galaxies,
    centre: np.ndarray,
    log_mass: np.ndarray,
    density: np.ndarray,
    star_forming: np.ndarray,
    axis: int = -1,
) -> np.ndarray:
    """Galaxies in the units of a cluster of this scaled mass. The arguments broadcast."""
    radius = r200c(log_mass).astype(np.float32)
    speed = 10 * HUBBLE * radius
    given, fitted = np.abs(at.sky) / radius, np.abs(at.sky - centre.astype(np.complex64)) / radius
    u = at.velocity / speed
    columns = [np.log(given + 0.05) - 0.5, np.log(fitted + 0.05) - 0.5, fitted / 2.5 - 1.2]
    columns += [np.arcsinh(2 * u), np.minimum(abs(u), 3) - 1, np.log(abs(u) + 0.1) + 0.5]
    columns += [np.log(fitted**2 + 100 * u**2 + 0.01) / 2 - 2]  # its distance in the Hubble flow
    columns += [np.log1p(5 * at.error / speed), log_mass - 14.3, _epoch(density), star_forming]
    return np.stack(np.broadcast_arrays(*columns), axis=axis, dtype=np.float32)


def _epoch(density: np.ndarray) -> np.ndarray:
    return (np.clip(density, *MATTER) - 0.45) * 5
