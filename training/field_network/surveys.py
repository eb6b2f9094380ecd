"""The ways in which real surveys choose their galaxies and measure their redshifts."""

from dataclasses import dataclass, replace

import numpy as np

from outskirts.field_network.inputs import BEYOND, HUBBLE, WINDOW, Galaxies, r200c, readable
from training.field_network.boxes import SPACING, SPHERE
from training.field_network.scenes import Scene


@dataclass(frozen=True)
class Survey:
    """A selection. The defaults are a complete survey, centred on the cluster.

    Lengths are in scaled Mpc and speeds in km/s, unless a comment says otherwise.
    """

    reach: float = np.inf
    centre: complex = 0j  # the observer's, from the true one, in R200c
    taper: tuple[float, float, float] = (np.inf, 1, 0)  # thinning outward: radius, power, floor
    collisions: tuple[float, float] = (0, 1)  # the share lost at the centre, and within what radius
    edges: tuple[float, float] = (-np.inf, np.inf)  # cuts in velocity
    slope: float = 0.0  # of the log of the selection with velocity, per 4000 km/s
    red: float = 0.0  # how strongly it prefers galaxies in crowded places, which are red
    members: tuple[float, float, float] = (np.inf, 0, 0)  # cut in sigmas, its fall, others kept
    strip: tuple[float, float] = (-np.inf, np.inf)  # the footprint's edges, east of the centre
    hole: tuple[complex, float] = (0j, 0)
    weighted: bool = False  # whether completeness weights are given
    error: float = 0.0
    errors_given: bool = True
    photometric: tuple[float, float] = (0, 0)  # their share, and their error
    velocity_bias: float = 1.0

    def sky(self, scene: Scene) -> np.ndarray:
        return scene.sky - self.centre * float(r200c(scene.log_mass))

    def completeness(self, radius: np.ndarray) -> np.ndarray:
        (size, power, floor), (lost, core) = self.taper, self.collisions
        outward = floor + (1 - floor) / (1 + (radius / size) ** power)
        return outward * (1 - lost / (1 + (radius / core) ** 2))

    def chance(self, scene: Scene) -> np.ndarray:
        """Each galaxy's relative chance of being in the catalogue."""
        sky, v = self.sky(scene), scene.velocity
        radius = np.abs(sky)
        seen = (radius < self.reach) & (sky.real > self.strip[0]) & (sky.real < self.strip[1])
        seen &= np.abs(sky - self.hole[0]) >= self.hole[1]
        least = 1.7 * scene.sigma  # nobody cuts through the middle of their cluster
        seen &= (v > min(self.edges[0], -least)) & (v < max(self.edges[1], least))
        chance = seen * self.completeness(radius) * np.exp(np.minimum(self.slope * v / 4000, 0.5))
        if self.red:
            chance *= (0.25 + 0.75 / (1 + (scene.table[:, SPACING] / 1.6) ** 2)) ** self.red
        cut, fall, rest = self.members
        if np.isfinite(cut):
            limit = cut * scene.sigma / (1 + radius / r200c(scene.log_mass)) ** fall
            chance *= np.where(np.abs(v) < limit, 1, rest)
        return chance

    def measure(self, scene: Scene, rng: np.random.Generator) -> Galaxies:
        """The catalogue of a scene's galaxies, all of which were chosen."""
        sky, count = self.sky(scene), len(scene.table)
        error = self.error * rng.lognormal(0, 0.3, count)
        error[rng.random(count) < self.photometric[0]] = self.photometric[1]
        bias = (self.velocity_bias - 1) * scene.table[:, 5] * (scene.r3d < 1.5)
        velocity = scene.velocity + bias + error * rng.standard_normal(count)
        weight = 1 / self.completeness(np.abs(sky)).clip(0.05) if self.weighted else np.ones(count)
        return Galaxies(sky.astype(complex), velocity, error * self.errors_given, weight)

    def beyond(self, scene: Scene, galaxies: Galaxies, rng: np.random.Generator) -> np.ndarray:
        """The counts on either side of the window, which is all that the boxes are deep enough for.

        They follow the background inside it, loosely: the depth of a survey changes with redshift.
        """
        near = SPHERE * scene.stretch / 2
        far = readable(galaxies) & (np.abs(scene.table[:, 2]) > near)
        span = np.minimum(np.abs(self.edges), WINDOW).sum() - 2 * near * HUBBLE
        density = (far.sum() + 0.5) / max(span, 2000)
        if np.isfinite(self.members[0]):
            density *= self.members[2]
        room = np.clip(np.abs(self.edges), WINDOW, BEYOND) - WINDOW
        if rng.random() < 0.3:  # many catalogues end somewhere in this range
            room = room * rng.random(2).clip(0.15) ** 2
        return rng.poisson(density * room * rng.lognormal(-0.1, 0.7, 2))


def any_survey(rng: np.random.Generator) -> Survey:
    """A survey with a random few of the faults that real ones have."""

    def sometimes(share: float) -> bool:
        return rng.random() < share

    def between(low: float, high: float) -> float:
        return low * (high / low) ** rng.random()

    def bearing() -> complex:
        return complex(np.exp(2j * np.pi * rng.random()))

    # Real galaxies move at 0.95 to 1.03 of the dark matter's dispersion (Anbajagane et al. 2022,
    # arXiv:2110.01683), and those of the boxes at 1.03 to 1.07.
    chosen: dict = {"velocity_bias": rng.uniform(0.92, 1.03), "error": between(10, 120)}
    chosen["errors_given"] = sometimes(0.4)
    off = rng.uniform(0.2, 1.3) if sometimes(0.1) else rng.exponential(0.05) * sometimes(0.7)
    chosen["centre"] = off * bearing()
    if sometimes(0.6):
        chosen["reach"] = between(0.35, 3) if sometimes(0.45) else between(2.5, 8)
    if sometimes(0.3):  # as even as a volume-limited sample
        return Survey(**chosen, edges=(-(limit := between(3500, 50_000)), limit))
    if sometimes(0.3):
        chosen["taper"] = between(0.5, 4), rng.uniform(1, 3), between(0.01, 0.5)
    if sometimes(0.25):
        chosen["collisions"] = rng.uniform(0.1, 0.6), between(0.15, 1)
    if sometimes(0.3):
        low, high = (between(1200, 6500) if sometimes(0.7) else np.inf for _ in range(2))
        chosen["edges"] = -low, high
    elif sometimes(0.12):
        chosen["edges"] = (-(limit := rng.uniform(2500, 6000)), limit)
    if sometimes(0.35):
        chosen["slope"] = rng.normal(0, 0.6)
    if sometimes(0.27):
        chosen["red"] = rng.uniform(-0.4, 1.3)
    if sometimes(0.18):
        fall = rng.uniform(0.2, 0.7) * sometimes(0.5)
        chosen["members"] = rng.uniform(2.2, 3.6), fall, rng.uniform(0, 0.6) * sometimes(0.4)
    if sometimes(0.15):
        chosen["strip"] = -between(0.2, 4), between(0.4, 12)
    if sometimes(0.06):
        chosen["hole"] = (distance := between(0.3, 4)) * bearing(), distance * rng.uniform(0.2, 0.9)
    chosen["weighted"] = sometimes(0.15)
    if sometimes(0.13):
        chosen |= {"error": between(100, 500), "errors_given": True}
    if sometimes(0.06):
        chosen["photometric"] = rng.uniform(0.03, 0.4), between(1000, 12_000)
    return Survey(**chosen)


def fair_survey(rng: np.random.Generator) -> Survey:
    """As `any_survey`, but seldom one that is more likely to hold a galaxy if it is a member."""
    survey = any_survey(rng)
    return replace(survey, red=0, members=survey.members if rng.random() < 0.25 else Survey.members)
