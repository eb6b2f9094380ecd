"""A cluster of any mass, seen from any direction, with all that lies along the line of sight."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from outskirts.field_network.frame import (
    ALONE,
    APERTURE,
    HUBBLE,
    WINDOW,
    Others,
    r200c,
    usual_sigma,
)
from training.boxes import REDSHIFTS
from training.field_network.boxes import (
    CENTRAL,
    ENTRY,
    FIELD_GALAXY,
    ORBITING,
    POSITION,
    SPACING,
    SPHERE,
    VELOCITY,
    Box,
)

WIDE, SMALL = "nbody-wide-full", "nbody-groups-full"
HOLLOW = ("nbody-wide", "nbody-bright")  # these have lost most of their tightly bound galaxies
BOXES = {WIDE: 1.0, SMALL: 1.5} | dict.fromkeys(HOLLOW, 0.07)  # and the weight of each cluster
ORDINARY = BOXES | dict.fromkeys(HOLLOW, 1e-3)
EPOCHS = (0.46, 0.23, 0.17, 0.14)  # the share of each redshift
HELD_OUT = 0.12  # the slab of each box whose clusters are kept for choosing between networks
PLACED = 5.5  # in R200m: galaxies are placed out to 5, with a fitted mass
SPEED = WINDOW + 1500  # km/s; the frame is not exactly the cluster's
_HEAVY = 14.17  # 1e14 Msun/h
_MERGED = np.linspace(1e-3, 0.5, 11)


@dataclass(frozen=True)
class Scene:
    """A table of galaxies (see `boxes`) seen along the third axis, with the cluster at rest at 0.

    ``stretch`` is the factor by which the box's lengths and speeds were multiplied. A scene with
    no cluster keeps a ``log_mass``, which sets the size of the things that surveys cut.
    """

    table: np.ndarray
    others: Others
    log_mass: float
    r200m: float
    stretch: float
    matter: float
    turnaround: float
    box: str = WIDE
    has_cluster: bool = True

    @property
    def hollow(self) -> bool:
        return self.box in HOLLOW

    @cached_property
    def sky(self) -> np.ndarray:
        return self.table[:, 0] + 1j * self.table[:, 1]

    @cached_property
    def velocity(self) -> np.ndarray:
        return self.table[:, 5] + HUBBLE * self.table[:, 2]

    @cached_property
    def r3d(self) -> np.ndarray:
        position = self.table[:, POSITION]
        return np.sqrt(np.einsum("ij,ij->i", position, position)) / self.r200m

    @cached_property
    def sigma(self) -> float:
        """The usual dispersion for the mass, in km/s."""
        return float(usual_sigma(self.log_mass))


class Universe:
    """The training boxes, and their clusters on one side of the held-out slab."""

    def __init__(
        self,
        boxes: dict[tuple[str, float], Box],
        weights: Mapping[str, float] = BOXES,
        held_out: bool = False,
    ) -> None:
        self.boxes = boxes
        self.clusters = {}
        for z in REDSHIFTS:
            rows = [
                (box.log_mass[i], k, i, weights[name])
                for k, name in enumerate(BOXES)
                for box in [boxes[name, z]]
                for i in np.flatnonzero((box.centre[:, 0] < HELD_OUT * box.size) == held_out)
            ]
            mass, box, row, weight = np.array(sorted(rows)).T
            self.clusters[z] = mass, box.astype(int), row.astype(int), np.cumsum(np.r_[0, weight])
        self._dispersions = {}
        for name in BOXES:
            reach, speed = boxes[name, 0].satellites(_HEAVY)
            left = np.minimum(reach / _MERGED[:, None], 1) ** 2
            self._dispersions[name] = np.sqrt(left @ speed**2 / left.sum(axis=1))

    def dispersion(self, box: str, merged: float) -> float:
        """That of a box's heavy clusters over the dark matter's, once some galaxies have merged."""
        return float(np.interp(merged, _MERGED, self._dispersions[box]))

    def pick(self, z: float, log_mass: float, rng: np.random.Generator) -> tuple[str, int]:
        """A cluster of about this mass. The few heaviest stand in for all that are heavier."""
        mass, box, row, total = self.clusters[z]
        wanted = np.clip(log_mass, mass[len(mass) // 100], mass[-max(len(mass) // 80, 5)])
        low, high = np.searchsorted(mass, [wanted - 0.12, wanted + 0.12])
        high = len(mass) if log_mass > wanted else high
        k = np.searchsorted(total, rng.uniform(total[low], total[high]), side="right") - 1
        return list(BOXES)[box[k]], row[k]

    def scene(
        self, log_mass: float, parent: float, reach: float, rng: np.random.Generator
    ) -> Scene:
        """A cluster of about the mass ``parent``, stretched to ``log_mass``.

        Multiplying lengths and speeds by s makes a cluster s³ as heavy, in the same Hubble flow.
        """
        z = REDSHIFTS[np.searchsorted(np.cumsum(EPOCHS), rng.random())]
        name, cluster = self.pick(z, parent, rng)
        box = self.boxes[name, z]
        stretch = 10 ** ((log_mass - box.log_mass[cluster]) / 3)
        radius = min(reach / stretch, max((APERTURE + 1) / stretch, PLACED * box.r200m[cluster]))
        turn = _any_turn(rng)
        near, others = box.sphere(cluster)
        east, north = turn.T[:2] @ near[:, POSITION].T
        near, others = _turned(near[east**2 + north**2 < radius**2], turn), _turned(others, turn)
        # The small box is shorter than the line of sight.
        far = self.boxes[WIDE if name == SMALL else name, z].sightline(radius, rng)
        far = far[(far[:, POSITION] ** 2).sum(axis=1) > SPHERE**2]
        table = _stretched(np.vstack([near, far]), stretch)
        others[:, :6] *= stretch
        listed = Others(
            others[:, 0] + 1j * others[:, 1],
            others[:, 5] + HUBBLE * others[:, 2],
            others[:, 6] + 3 * np.log10(stretch),
        )
        r200m = box.r200m[cluster] * stretch
        return Scene(table, listed, log_mass, r200m, stretch, box.matter, box.turnaround, name)

    def empty(
        self, log_mass: float, reach: float, uniform: bool, rng: np.random.Generator
    ) -> Scene:
        """A random line of sight, or galaxies with no structure at all."""
        z = REDSHIFTS[np.searchsorted(np.cumsum(EPOCHS), rng.random())]
        box = self.boxes[WIDE, z]
        stretch, radius = 10 ** rng.uniform(-0.2, 0.1), min(reach, APERTURE + 1)
        table = _stretched(box.sightline(radius / stretch, rng), stretch)
        if uniform:
            table = np.tile(FIELD_GALAXY, (1000, 1))
            table[:, POSITION] = rng.uniform(-1, 1, (1000, 3)) * [radius, radius, SPEED / HUBBLE]
        r200m = 1.6 * float(r200c(log_mass))
        return Scene(
            table, ALONE, log_mass, r200m, stretch, box.matter, box.turnaround, WIDE, False
        )

    def with_companion(
        self,
        scene: Scene,
        log_mass: float,
        place: tuple[complex, float, float],
        rng: np.random.Generator,
        slowed: float = 1.0,
    ) -> Scene:
        """Add a second cluster at a ``place``: its offset, its depth and its velocity.

        The speeds of its galaxies, and its depth, are multiplied by ``slowed``.
        """
        z = min(REDSHIFTS, key=lambda z: abs(self.boxes[WIDE, z].matter - scene.matter))
        name, cluster = self.pick(z, log_mass - 3 * np.log10(scene.stretch), rng)
        box, (sky, depth, velocity) = self.boxes[name, z], place
        table = box.sphere(cluster)[0]
        table = table[np.linalg.norm(table[:, POSITION], axis=1) < 2.5 * box.r200m[cluster]]
        table = _stretched(_turned(table, _any_turn(rng)), scene.stretch)
        table[:, 2:6:3] *= slowed
        table[:, :6] += np.array([sky.real, sky.imag, depth, 0, 0, velocity - HUBBLE * depth])
        table[:, ORBITING], table[:, ENTRY] = 0, np.nan
        others = Others(
            np.r_[scene.others.sky, sky],
            np.r_[scene.others.velocity, velocity],
            np.r_[scene.others.log_mass, box.log_mass[cluster] + 3 * np.log10(scene.stretch)],
        )
        return replace(scene, table=np.vstack([scene.table, table]), others=others)


def load_boxes(data: Path) -> dict[tuple[str, float], Box]:
    return {(name, z): Box(data / name, z) for name in BOXES for z in REDSHIFTS}


def deepened(scene: Scene, copies: int, rng: np.random.Generator) -> Scene:
    """A deeper survey, made of altered copies of each galaxy.

    The cluster's galaxies are turned about its centre, which keeps their orbits. They are tilted
    only a little, so that the cluster keeps its shape along the line of sight. Other galaxies are
    moved a little, so that groups and filaments stay where they are. Copies add less information
    than real galaxies would, so the intervals learnt from them are cautious.
    """
    if copies == 1:
        return scene
    own = (scene.r3d < 1) | (scene.table[:, ORBITING] > 0)
    copied = scene.table[:, CENTRAL] == 0
    inner, outer = (np.tile(scene.table[rows & copied], (copies - 1, 1)) for rows in (own, ~own))
    if len(inner):
        tilt = 0.3 + 1.5 / np.sqrt(own.sum())
        turns = Rotation.from_rotvec(rng.normal(0, [tilt, tilt, 0.8], (len(inner), 3))).as_matrix()
        for part in POSITION, VELOCITY:
            inner[:, part] = np.einsum("ijk,ik->ij", turns, inner[:, part])
            inner[:, part] *= rng.lognormal(-0.005, 0.08, (len(inner), 1))
    noise = rng.standard_normal((len(outer), 4), np.float32) * scene.stretch
    outer[:, POSITION] += noise[:, :3] * np.minimum(0.4 * outer[:, [SPACING]], 1.5)
    outer[:, 5] += 110 * noise[:, 3]
    return replace(scene, table=np.vstack([scene.table, inner, outer]))


def _any_turn(rng: np.random.Generator) -> np.ndarray:
    a, b = rng.standard_normal((2, 3))
    a /= np.sqrt(a @ a)
    b -= a * (a @ b)
    b /= np.sqrt(b @ b)
    return np.array([a, b, a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]]], np.float32)


def _turned(table: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return np.hstack([table[:, POSITION] @ turn, table[:, VELOCITY] @ turn, table[:, 6:]])


def _stretched(table: np.ndarray, stretch: float) -> np.ndarray:
    table = table[np.abs(table[:, 5] + HUBBLE * table[:, 2]) < SPEED / stretch]
    table[:, :6] *= stretch
    return table
