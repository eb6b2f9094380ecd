"""The ways in which real surveys choose their galaxies and measure their redshifts."""

from dataclasses import dataclass, replace

import numpy as np

from outskirts.field_network.frame import (
    BEYOND,
    HUBBLE,
    NO_LIMITS,
    WINDOW,
    Galaxies,
    r200c,
    readable,
)
from training.field_network.boxes import CENTRAL, SETTLED, SPACING, SPHERE
from training.field_network.scenes import Scene


@dataclass(frozen=True)
class MockSurvey:
    """A selection. The defaults are a complete survey, centred on the cluster.

    Lengths are in scaled Mpc and speeds in km/s, unless a comment says otherwise.
    """

    reach: float = np.inf
    centre: complex = 0j  # the observer's, from the true one, in R200c
    on_galaxy: bool = False  # whether the centre is then moved to the nearest likely member
    at_redshift: bool = False  # whether the cluster's redshift is known, as from a group finder
    taper: tuple[float, float, float] = (np.inf, 1, 0)  # thinning outward: radius, power, floor
    collisions: tuple[float, float] = (0, 1)  # the share lost at the centre, and within what radius
    edges: tuple[float, float] = NO_LIMITS  # cuts in velocity
    edges_told: bool = False
    slope: float = 0.0  # of the log of the density with distance, per 4000 km/s of Hubble flow
    red: float = 0.0  # how strongly it prefers galaxies in crowded places, which are red
    fading: tuple[float, float] = (1, 1)  # how soon after infall galaxies drop out; the share left
    star_forming: bool = False  # whether that is the cause
    star_forming_told: bool = False
    members: tuple[float, float, float] = (np.inf, 0, 0)  # cut in sigmas, its fall, others kept
    strip: tuple[float, float] = (-np.inf, np.inf)  # the footprint's edges, east of the centre
    hole: tuple[complex, float] = (0j, 0)
    weighted: bool = False  # whether completeness weights are given
    error: float = 0.0
    errors_given: bool = True
    photometric: tuple[float, float] = (0, 0)  # their share, and their error

    def sky(self, scene: Scene) -> np.ndarray:
        return scene.sky - self.centre * float(r200c(scene.log_mass))

    def completeness(self, radius: np.ndarray) -> np.ndarray:
        (size, power, floor), (lost, core) = self.taper, self.collisions
        outward = floor + (1 - floor) / (1 + (radius / size) ** power)
        return outward * (1 - lost / (1 + (radius / core) ** 2))

    def chance(self, scene: Scene) -> np.ndarray:
        """Each galaxy's relative chance of being in the catalogue."""
        sky, v, table = self.sky(scene), scene.velocity, scene.table
        radius = np.abs(sky)
        seen = (radius < self.reach) & (sky.real > self.strip[0]) & (sky.real < self.strip[1])
        seen &= np.abs(sky - self.hole[0]) >= self.hole[1]
        seen &= (v > self.edges[0] - 2 * self.error) & (v < self.edges[1] + 2 * self.error)
        chance = seen * self.completeness(radius)
        if self.slope:
            chance *= np.exp(np.minimum(self.slope * HUBBLE / 4000 * table[:, 2], 0.6))
        if self.red:
            chance *= (0.25 + 0.75 / (1 + (table[:, SPACING] / 1.6) ** 2)) ** self.red
        time, left = self.fading
        if left < 1:
            chance *= left + (1 - left) / (1 + (table[:, SETTLED] / time) ** 3)
        cut, fall, rest = self.members
        if np.isfinite(cut):
            limit = cut * scene.sigma / (1 + radius / r200c(scene.log_mass)) ** fall
            chance *= np.where(np.abs(v) < limit, 1, rest)
        return chance

    def observe(
        self, scene: Scene, share: float, rng: np.random.Generator
    ) -> tuple[Scene, Galaxies]:
        """The part of a scene that a survey of this share of its galaxies holds, and as what."""
        chance = self.chance(scene) * share
        if not self.star_forming:  # centrals are the brightest, and so are seldom missed
            chance *= 1 + scene.table[:, CENTRAL] * np.where(scene.r3d < 1e-3, 50, 4)
        rows = np.flatnonzero(rng.random(len(chance)) < chance)
        error = self.error * rng.lognormal(0, 0.3, len(rows))
        error[rng.random(len(rows)) < self.photometric[0]] = self.photometric[1]
        velocity = scene.velocity[rows] + error * rng.standard_normal(len(rows))
        inside = (velocity > self.edges[0]) & (velocity < self.edges[1])
        scene = replace(scene, table=scene.table[rows[inside]])
        sky, error = self.sky(scene), error[inside] * self.errors_given
        weight = 1 / self.completeness(np.abs(sky)).clip(0.05) if self.weighted else 1 + 0 * error
        return scene, Galaxies(sky, velocity[inside], error, weight)

    def beyond(self, scene: Scene, galaxies: Galaxies, rng: np.random.Generator) -> np.ndarray:
        """The counts on either side of the window, which is all that the boxes are deep enough for.

        They follow the background inside it, loosely: the depth of a survey changes with redshift.
        """
        near, ends = SPHERE * scene.stretch / 2, np.array([-self.edges[0], self.edges[1]])
        far = readable(galaxies) & (np.abs(scene.table[:, 2]) > near)
        span = (np.minimum(ends, WINDOW) - near * HUBBLE).clip(0).sum()
        density = (far.sum() + 0.5) / max(span, 2000)
        if np.isfinite(self.members[0]):
            density *= self.members[2]
        room = ends.clip(WINDOW, BEYOND) - WINDOW
        if rng.random() < 0.3:  # many catalogues end somewhere in this range
            room = room * rng.random(2).clip(0.15) ** 2
        return rng.poisson(density * room * rng.lognormal(-0.1, 0.7, 2))


class _Dice:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def sometimes(self, share: float) -> bool:
        return self.rng.random() < share

    def between(self, low: float, high: float) -> float:
        """Evenly in the logarithm."""
        return low * (high / low) ** self.rng.random()

    def bearing(self) -> complex:
        return complex(np.exp(2j * np.pi * self.rng.random()))


def any_survey(sigma: float, rng: np.random.Generator) -> MockSurvey:
    """A survey, with a random few of the faults of real ones, of a cluster of this dispersion."""
    dice = _Dice(rng)
    sometimes, between, even = dice.sometimes, dice.between, dice.sometimes(0.42)
    chosen: dict = {"error": between(10, 120), "errors_given": sometimes(0.4)}
    off = rng.uniform(0.2, 1.3) if sometimes(0.1) else rng.exponential(0.08) * sometimes(0.6)
    chosen |= {"centre": off * dice.bearing(), "on_galaxy": sometimes(0.35)}
    chosen |= {"at_redshift": sometimes(0.5 if even else 0.1), **_cuts(sigma, even, dice)}
    if sometimes(0.25 if even else 0.6):
        chosen["reach"] = between(0.35, 3) if sometimes(0.45) else between(2.5, 8)
    if sometimes(0.45):
        chosen["slope"] = rng.normal(0.2, 0.8)
    if sometimes(0.13):
        chosen |= {"star_forming": True, "star_forming_told": sometimes(0.6)}
        chosen |= {"fading": (between(0.05, 0.3), between(0.03, 0.3)), "red": rng.uniform(-0.6, 0)}
    elif sometimes(0.3):  # faint galaxies are scarcer in clusters than the boxes' are
        chosen["fading"] = between(0.02, 0.2), rng.uniform(0.5, 1)
    elif sometimes(0.1 if even else 0.4):
        chosen["red"] = rng.uniform(-0.4, 1.3)
    if sometimes(0.15):
        chosen["strip"] = -between(0.2, 4), between(0.4, 12)
    return MockSurvey(**(chosen if even else chosen | _faults(dice)))


def fair_survey(sigma: float, rng: np.random.Generator) -> MockSurvey:
    """As `any_survey`, but seldom one that prefers members or shuns them without saying so."""
    survey = any_survey(sigma, rng)
    if rng.random() < 0.75:
        survey = replace(survey, members=MockSurvey.members, taper=MockSurvey.taper)
    if survey.star_forming:
        return replace(survey, star_forming_told=True)
    return replace(survey, red=0, fading=MockSurvey.fading)


def _cuts(sigma: float, even: bool, dice: _Dice) -> dict:
    """A survey's limits pay no heed to any one cluster, and so some cut through it."""
    rng, sometimes, between = dice.rng, dice.sometimes, dice.between
    if sometimes(0.13):
        near, far = rng.uniform(-0.6, 2.2) * sigma, 2.5 * sigma + between(1000, 30_000)
        edges = (-far, near) if sometimes(0.5) else (-near, far)
        return {"edges": edges, "edges_told": sometimes(0.6)}
    if sometimes(0.33):
        low, high = (between(1200, 12_000) if sometimes(0.75) else np.inf for _ in range(2))
    elif sometimes(0.15):
        low = high = rng.uniform(2500, 6000)
    else:
        return {}
    edges = -max(low, 1.7 * sigma), max(high, 1.7 * sigma)
    return {"edges": edges, "edges_told": sometimes(0.75 if even else 0.45)}


def _faults(dice: _Dice) -> dict:
    """Those of a survey that was aimed at the cluster."""
    rng, sometimes, between = dice.rng, dice.sometimes, dice.between
    chosen: dict = {"weighted": sometimes(0.15)}
    if sometimes(0.33):
        chosen["taper"] = between(0.5, 4), rng.uniform(1, 3), between(0.01, 0.5)
    if sometimes(0.3):
        chosen["collisions"] = rng.uniform(0.1, 0.6), between(0.15, 1)
    if sometimes(0.2):
        fall = rng.uniform(0.2, 0.7) * sometimes(0.5)
        chosen["members"] = rng.uniform(2.2, 3.6), fall, rng.uniform(0, 0.6) * sometimes(0.4)
    if sometimes(0.07):
        away = between(0.3, 4)
        chosen["hole"] = away * dice.bearing(), away * rng.uniform(0.2, 0.9)
    if sometimes(0.14):
        chosen |= {"error": between(100, 500), "errors_given": True}
    if sometimes(0.07):
        chosen["photometric"] = rng.uniform(0.03, 0.4), between(1000, 12_000)
    return chosen
