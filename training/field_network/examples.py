"""Training examples: a scene through a survey, as the network's inputs and the right answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from outskirts.field_network import inputs
from outskirts.field_network.inputs import HUBBLE, Galaxies, Inputs, Others, r200c
from outskirts.field_network.layers import SHELLS, TIMES, TRAINED_MASSES
from outskirts.field_network.peaks import best_peak, find_peaks
from training.field_network.boxes import ENTRY, ORBITING
from training.field_network.scenes import Scene, Universe, deepened
from training.field_network.surveys import Survey, any_survey

EMPTY = 0.16  # the share of scenes with no cluster
MOST_COPIES = 10
PLACED = 40  # galaxies of each example on which the placing layers are trained
FEWEST_MEMBERS = 3


@dataclass(frozen=True)
class Example:
    """A field and its answers.

    ``member`` marks the galaxies inside R200m, and ``central`` shares a weight of 1 among those
    nearest to the true centre. ``placed`` is described in `_placed`.
    """

    inputs: Inputs
    member: np.ndarray
    central: np.ndarray
    placed: np.ndarray
    has_cluster: bool
    log_mass: float
    velocity: float
    centre: complex
    blend: bool
    matter: float


def any_example(
    universe: Universe,
    rng: np.random.Generator,
    surveys: Callable[[np.random.Generator], Survey] = any_survey,
) -> Example:
    """An example whose mass, survey and number of galaxies are drawn independently.

    In a box, the number of galaxies tells the mass. In a survey of unknown depth it does not.
    """
    while True:
        log_mass, survey = rng.uniform(*TRAINED_MASSES), surveys(rng)
        count = 5 + 10 ** rng.triangular(0.2, 2.15, 2.85)
        empty = rng.random() < EMPTY
        uniform = empty and rng.random() < 0.25
        if empty:  # what chooses a cluster's members, or crowds round it, needs a cluster
            survey = replace(survey, members=Survey.members)
            survey = replace(survey, taper=Survey.taper) if uniform else survey
        parent = log_mass - rng.normal(0, 0.25)
        reach = survey.reach + abs(survey.centre) * float(r200c(log_mass)) + 0.3
        for _ in range(3):
            if empty:
                scene = universe.empty(log_mass, reach, uniform, rng)
            else:
                scene = _crowded(universe, universe.scene(log_mass, parent, reach, rng), rng)
            read = (np.abs(scene.sky) < inputs.APERTURE) & (np.abs(scene.velocity) < inputs.WINDOW)
            depth = count / (survey.chance(scene) @ read + 0.1)
            if depth < 1.5 * MOST_COPIES:
                if (example := observe(scene, survey, depth, rng)) is not None:
                    return example
                break
            parent += np.log10(depth / 4)  # a heavier cluster, shrunk, is a deeper survey


def observe(scene: Scene, survey: Survey, depth: float, rng: np.random.Generator) -> Example | None:
    """``depth`` is the survey's density over the box's. None if the cluster is not to be seen."""
    copies = min(int(np.ceil(depth)), MOST_COPIES)
    scene = deepened(scene, copies, rng)
    chosen = rng.random(len(scene.table)) < survey.chance(scene) * depth / copies
    scene = replace(scene, table=scene.table[chosen])
    galaxies = survey.measure(scene, rng)
    peaks, heights = find_peaks(galaxies)
    best = best_peak(peaks, heights, rng.normal(0, 300))
    if best is None or (scene.has_cluster and abs(peaks[best]) > 500 + 1.2 * scene.sigma):
        return None  # the fit would be of something else
    frame = peaks[best] + rng.normal(0, 0.15 * scene.sigma + 30)
    galaxies = replace(galaxies, velocity=galaxies.velocity - frame)
    read, r3d = inputs.readable(galaxies), scene.r3d
    member = (r3d < 1)[read] & scene.has_cluster
    if read.sum() < 5 or (scene.has_cluster and member.sum() < FEWEST_MEMBERS):
        return None
    centre = -survey.centre * float(r200c(scene.log_mass))
    others = _listed(scene, centre, frame, rng)
    density = scene.matter + rng.normal(0, 0.02)
    beyond = survey.beyond(scene, galaxies, rng)
    shown = inputs.field_inputs(galaxies.take(read), beyond, others, density)
    central = (member + 1e-6) / (0.1 + (np.abs(scene.sky[read]) / scene.r200m * 2) ** 2) ** 2
    central = (central / central.sum()).astype(np.float32)
    placed = _placed(scene, galaxies, others, shown.share, rng)
    answers = scene.has_cluster, scene.log_mass, -frame, centre, _is_blend(scene)
    return Example(shown, member, central, placed, *answers, density)


def _crowded(universe: Universe, scene: Scene, rng: np.random.Generator) -> Scene:
    """Now and then, add a clump in front or behind, or clusters alongside, as in a supercluster."""
    kind, bearing = rng.random(), np.exp(2j * np.pi * rng.random())
    radius = float(r200c(scene.log_mass))
    if kind < 0.06:
        velocity = rng.choice([-1, 1]) * rng.uniform(1000, 3800)
        place = radius * rng.random() ** 2 * bearing, velocity / HUBBLE, velocity
        return universe.with_companion(scene, scene.log_mass + rng.uniform(-0.7, 0.1), place, rng)
    if kind < 0.1:  # a loose group or a wall, which is rich for its dispersion
        velocity = rng.choice([-1, 1]) * rng.uniform(1500, 6000)
        place = 0.5 * radius * rng.random() * bearing, velocity / HUBBLE, velocity
        log_mass = scene.log_mass - rng.uniform(0.4, 1.2)
        return universe.with_companion(scene, log_mass, place, rng, rng.uniform(0.15, 0.7))
    if kind < 0.2:
        ends = [radius, radius]  # of a chain that grows to either side
        for k in range(rng.integers(1, 4)):
            log_mass = min(scene.log_mass + rng.uniform(-1.1, 1.2), 15.4)
            size = float(r200c(log_mass))
            apart = (ends[k % 2] + size) * 0.45 * 4 ** rng.random()
            ends[k % 2] = apart + size
            sky = apart * bearing * (-1) ** k * np.exp(1j * rng.normal(0, 0.5))
            place = sky, rng.normal(0, 2 * apart), rng.normal(0, 500)
            scene = universe.with_companion(scene, log_mass, place, rng)
    return scene


def _listed(scene: Scene, centre: complex, frame: float, rng: np.random.Generator) -> Others:
    """The other clusters that the observer lists, with the masses that solitary fits give them."""
    sky, velocity, mass = scene.others.sky, scene.others.velocity, scene.others.log_mass
    distance = np.abs(sky) / (r200c(mass) + r200c(scene.log_mass))
    close = (distance < 2) & (np.abs(velocity) < 2000) & (mass > scene.log_mass - 1.1)
    listed = (rng.random(len(sky)) < 0.9) & (rng.random() < (0.75 if close.any() else 0.2))
    listed &= distance < 5
    # Fitted alone, a group beside a cluster takes some of the cluster's mass.
    taken = (distance < 1.2) * (np.abs(velocity) < 2 * scene.sigma) * rng.random(len(sky))
    heaviest = mass[close].max(initial=scene.log_mass)
    mass = (
        mass
        + np.minimum(1.5 * taken, 1) * np.maximum(heaviest - mass, 0)
        + rng.normal(0, 0.2, len(sky))
    )
    velocity = velocity + rng.normal(0, 120, len(sky))
    return Others(sky[listed] + centre, velocity[listed] - frame, mass[listed]).distinct()


def _is_blend(scene: Scene) -> bool:
    """Whether a clump of other galaxies, a third as rich, lies over the core at another speed."""
    core, own = np.abs(scene.sky) < r200c(scene.log_mass), scene.r3d < 1.5
    v = scene.velocity[core & ~own]
    v = np.sort(v[(np.abs(v) > 0.7 * scene.sigma) & (np.abs(v) < 1500 + 2.5 * scene.sigma)])
    clump = (np.searchsorted(v, v + 2 * scene.sigma) - np.arange(len(v))).max(initial=0)
    return bool(clump >= max(5, (core & own).sum() / 3))


def _placed(
    scene: Scene, galaxies: Galaxies, others: Others, share: float, rng: np.random.Generator
) -> np.ndarray:
    """`PLACED` rows: weight, state, shell, time (-1 for never), east, north, v, error, and more.

    The rest are the galaxy's surroundings. Galaxies near the cluster are drawn more often. That
    depends only on what the network is told, so it biases no probability.
    """
    x = np.abs(galaxies.sky) / scene.r200m
    near = np.flatnonzero((x < rng.uniform(4.3, 5.8)) & (np.abs(galaxies.velocity) < inputs.WINDOW))
    rows = np.zeros((PLACED, 19), np.float32)
    if not (scene.has_cluster and len(near)):
        return rows
    galaxies = galaxies.take(near)
    odds = (1 + x[near]) * (1 + (galaxies.velocity / (3 * scene.sigma)) ** 2).clip(max=12)
    which = np.argsort(rng.exponential(odds))[:PLACED]
    table, r3d, at = scene.table[near[which]], scene.r3d[near[which]], galaxies.take(which)
    state = np.where(table[:, ORBITING] > 0, r3d > 1, 2 + (r3d > scene.turnaround))
    time = np.where(np.isnan(table[:, ENTRY]), -1, np.digitize(table[:, ENTRY], TIMES[1:-1]))
    answers = np.ones(len(which)), state, np.digitize(r3d, SHELLS), time
    seen = at.sky.real, at.sky.imag, at.velocity, at.error
    local = inputs.surroundings(galaxies, which, others, share)
    rows[: len(which)] = np.vstack([*answers, *seen, local.T]).T
    return rows
