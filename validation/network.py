"""The shipped field network on a simulation box that it never saw.

Run as ``python -m validation.network DATA``. With ``--held-out`` it scores the held-out slab of a
training box instead, which is where changes to the training are to be judged.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from outskirts.field_network.fit import Fit, Neighbour, fit_cluster
from outskirts.field_network.inputs import HUBBLE, r200c, rough_r200m, scale
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.placement import place_galaxies
from outskirts.survey.sky import Cone, moved
from training.field_network.boxes import ENTRY, GYR, ORBITING, POSITION, REDSHIFTS, Box
from training.field_network.scenes import HELD_OUT, SPEED, Scene, deepened
from training.field_network.surveys import Survey
from validation import network_fields as fields
from validation.checks import Checks, data_parser
from validation.network_fields import COSMOLOGY

THREE_MPC_H = 3 / COSMOLOGY.h
HEAVY = 14 - np.log10(COSMOLOGY.h)  # 1e14 Msun/h
SCORED_SPEED = 4000.0  # km/s; galaxies are scored within this and a projected 5 R200m
VERSION_1_LOG_LOSS = 0.3675  # on the same galaxies at z = 0, with its own fitted masses

SURVEYS = {
    "complete": Survey(),
    "core, 0.6 Mpc": Survey(reach=0.6),
    "inner 1.5 Mpc": Survey(reach=1.5),
    "thinning outward": Survey(taper=(1.5, 2, 0.05)),
    "the same, with weights": Survey(taper=(1.5, 2, 0.05), weighted=True),
    "fibre collisions": Survey(collisions=(0.5, 0.5)),
    "red galaxies preferred": Survey(red=1),
    "members only": Survey(reach=2.5, members=(3, 0.3, 0)),
    "cut at +1500 km/s": Survey(edges=(-np.inf, 1500)),
    "half the sky, and a hole": Survey(strip=(-0.4, np.inf), hole=(1.2 + 0j, 0.7)),
    "errors of 250 km/s": Survey(error=250),
    "a fifth photometric": Survey(photometric=(0.2, 5000)),
    "galaxies 5% slower": Survey(velocity_bias=0.95),
    "centre off by R200c": Survey(centre=1 + 0j),
}


@dataclass(frozen=True)
class Trial:
    """A scene's chosen galaxies, their cone, and the fit to it."""

    scene: Scene
    cone: Cone
    fit: Fit


def observe(
    scene: Scene, survey: Survey, rng: np.random.Generator, depth: float = 1, **given: object
) -> Trial:
    scene = deepened(scene, int(np.ceil(depth)), rng)
    chosen = rng.random(len(scene.table)) < survey.chance(scene) * min(depth, 1)
    scene, z = replace(scene, table=scene.table[chosen]), fields.redshift(scene)
    cone = fields.cone(survey.measure(scene, rng), z)
    return Trial(
        scene,
        cone,
        fit_cluster(FieldNetwork.load(), cone, moved(z, rng.normal(0, 300)), COSMOLOGY, **given),
    )


def errors(trials: list[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """For the clusters that were found: true masses, and the percentiles less the truth."""
    found = [trial for trial in trials if trial.fit.found]
    true = np.array([fields.true_mass(trial.scene) for trial in found])
    return true, np.array([trial.fit.log_m200c for trial in found]) - true[:, None]


def flagged(trials: list[Trial], flag: str) -> float:
    return float(np.mean([flag in trial.fit.flags for trial in trials]))


def summary(trials: list[Trial], flag: str) -> tuple[str, bool]:
    """The errors of the masses in words, and whether they are as their intervals say."""
    low, middle, high = errors(trials)[1].T
    held, median = np.mean((low < 0) & (high > 0)), np.median(middle)
    figure = (
        f"{len(trials)} fields, {len(low) / len(trials):.0%} found, median {median:+.2f}, "
        f"scatter {middle.std():.2f}, intervals hold {held:.0%}"
    )
    figure += f", {flag} {flagged(trials, flag):.0%}" if flag else ""
    return figure, bool(0.6 <= held <= 0.83 and abs(median) < 0.15)


def calibration(checks: Checks, name: str, trials: list[Trial], flag: str = "") -> None:
    checks.require(name, *summary(trials, flag))


def masses(checks: Checks, scenes: list[Scene], rng: np.random.Generator) -> None:
    trials = [observe(scene, Survey(reach=THREE_MPC_H), rng) for scene in scenes]
    true, error = errors(trials)
    for name, rows, most in ("above", true > HEAVY, 0.18), ("below", true <= HEAVY, 0.28):
        median, scatter = np.median(error[rows, 1]), error[rows, 1].std()
        figure = f"{rows.sum()} fields, median {median:+.3f}, scatter {scatter:.3f} dex"
        met = scatter < most and abs(median) < 0.06
        checks.require(f"z = 0, within 3 Mpc/h, {name} 1e14 Msun/h", figure, met)
    slope = 1 + np.polyfit(true, error[:, 1], 1)[0]
    checks.require("slope of fitted on true mass", f"{slope:.2f}", slope >= 0.85)
    missed = flagged(trials, "no_cluster")
    checks.require("no_cluster for real ones", f"{missed:.1%}", missed <= 0.05)
    for flag in "second_peak", "off_centre":
        checks.require(flag, f"{flagged(trials, flag):.1%}", flagged(trials, flag) < 0.1)
    fits = [(trial.fit, fields.redshift(trial.scene)) for trial in trials if trial.fit.found]
    held = np.mean([abs(fit.z - z) < fit.z_error for fit, z in fits])
    checks.require("redshifts within their errors", f"{held:.0%}", 0.58 < held < 0.8)


def bins(checks: Checks, trials: list[Trial], name: str, value: Callable, edges: list) -> None:
    cell = np.digitize([value(trial) for trial in trials], edges)
    for k in range(1, len(edges)):
        chosen = [trial for trial, at in zip(trials, cell, strict=True) if at == k]
        calibration(checks, f"{name} {edges[k - 1]} to {edges[k]}", chosen)


def truths(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Each galaxy's class, and whether it is one of those that are scored."""
    scene = trial.scene
    label = np.where(scene.table[:, ORBITING] > 0, 0, 1 + (scene.r3d > scene.turnaround))
    return label, (np.abs(scene.sky) < 5 * scene.r200m) & (np.abs(scene.velocity) < SCORED_SPEED)


def placed(trial: Trial) -> np.ndarray:
    """A row for each scored galaxy: four truths, then the network's answers."""
    scene, fit, (label, scored) = trial.scene, trial.fit, truths(trial)
    field, factor = trial.cone.field(fit.z, COSMOLOGY), scale(fit.z, COSMOLOGY)
    reach = 5 * rough_r200m(fit.log_m200c[1] + np.log10(factor), scene.matter) / factor
    rows = field.radius < reach
    place = place_galaxies(FieldNetwork.load(), field.take(rows), fit, COSMOLOGY)
    time = scene.table[:, ENTRY] * GYR / (HUBBLE * factor)
    true = np.c_[label, scene.r3d, time, np.abs(scene.sky) / scene.r200m][rows]
    return np.c_[true, place.classes, place.backsplash, place.r3d, place.infall_time][scored[rows]]


def galaxies(checks: Checks, z: float, name: str, trials: list[Trial]) -> None:
    table = np.vstack([placed(trial) for trial in trials if trial.fit.found])
    label, r3d, time = table[:, 0].astype(int), table[:, 1], table[:, 2]
    loss = -np.log(table[np.arange(len(table)), 4 + label].clip(1e-3)).mean()
    counts = table[:, 4:8].sum(axis=0) / [*np.bincount(label), ((label == 0) & (r3d > 1)).sum()]
    figure = f"log loss {loss:.3f}; counts over true (with backsplash last) {counts.round(3)}"
    met = np.abs(counts[:3] - 1).max() < 0.1 and (z > 0 or loss < 0.85 * VERSION_1_LOG_LOSS)
    checks.require(f"classes at z = {z}{name}", figure, met)
    entered, near = np.isfinite(time), table[:, 6] < 0.5
    for quantity, true, found in (
        ("log 3D radius", np.log10(r3d), np.log10(table[:, 8:11])),
        ("that of likely members", np.log10(r3d[near]), np.log10(table[near, 8:11])),
        ("infall time in Gyr", time[entered], table[entered, 11:14]),
    ):
        held = np.mean((found[:, 0] < true) & (true < found[:, 2]))
        rms = np.sqrt(np.mean((found[:, 1] - true) ** 2))
        figure = f"intervals hold {held:.0%}; rms {rms:.3f}, knowing nothing {true.std():.3f}"
        checks.require(f"  {quantity}", figure, 0.6 <= held <= 0.8 and rms < true.std())


def surveys(checks: Checks, scenes: list[Scene], rng: np.random.Generator) -> None:
    for name, survey in SURVEYS.items():
        trials = [observe(scene, survey, rng) for scene in scenes]
        calibration(checks, name, trials, "off_centre" if survey.centre else "")
        if survey.centre:
            table = np.vstack([placed(trial) for trial in trials if trial.fit.found])
            core = table[table[:, 3] < 0.3]
            true, found = np.mean(core[:, 0] == 0), core[:, 4].mean()
            figure = f"{found:.2f}, where {true:.2f} orbit"
            checks.require("  mean p_orbiting of the true core", figure, found > 0.65 * true)
    for name, depth in ("a third as deep", 1 / 3), ("five times as deep", 5):
        calibration(checks, name, [observe(scene, Survey(), rng, depth) for scene in scenes])
    for log_mass in 13.2, 15.5:
        trials = [observe(fields.stretched(s, log_mass), Survey(), rng) for s in scenes]
        calibration(checks, f"rescaled to log M200c = {log_mass}", trials)
    by_mass = sorted(scenes, key=lambda scene: scene.log_mass)
    pairs = list(zip(by_mass[3:], by_mass, strict=False))  # of nearly equal mass, but not the same
    for velocity, depth, least in (1500, 1, 0.55), (1500, 4, 0.7), (3000, 1, 0.9):
        trials = [
            observe(fields.joined(a, b, 0.2, velocity), Survey(), rng, depth) for a, b in pairs
        ]
        name = f"an equal cluster {velocity} km/s behind, at depth {depth}"
        figure = summary(trials, "second_peak")[0]
        checks.require(name, figure, flagged(trials, "second_peak") > least)


def neighbours(checks: Checks, scenes: list[Scene], rng: np.random.Generator) -> None:
    by_mass = sorted(scenes, key=lambda scene: scene.log_mass)
    heavy = by_mass[: -(len(scenes) // 6) : -1]
    light = by_mass[: -len(heavy)]

    def beside(scene: Scene, own: float, its: float, rng: np.random.Generator) -> Trial:
        """A heavy listed cluster lies this many of the scene's R200c away, and of its own."""
        other, z = heavy[rng.integers(len(heavy))], fields.redshift(scene)
        apart = float(own * r200c(scene.log_mass) + its * r200c(other.log_mass))
        listed = Neighbour(apart * fields.radians(z), 0, moved(z, 200), fields.true_mass(other))
        return observe(fields.joined(scene, other, apart, 200), Survey(), rng, neighbours=[listed])

    calibration(checks, "beside a heavy listed cluster", [beside(s, 0.8, 0.8, rng) for s in scenes])
    calibration(checks, "inside one, at 0.8 R200c", [beside(s, 0, 0.8, rng) for s in light])
    rng = np.random.default_rng(1)
    trials = [beside(scene, 0, 0.5, rng) for scene in light]
    median = np.median(errors(trials)[1][:, 1])
    checks.require("inside one, at 0.5 R200c", summary(trials, "")[0], abs(median) < 0.25)


def empty_fields(checks: Checks, box: Box, scene: Scene, rng: np.random.Generator) -> None:
    for name in "random sightlines", "uniform fields":
        trials = []
        for _ in range(2000 if name == "random sightlines" else 400):
            table = box.sightline(THREE_MPC_H, rng)
            if name == "uniform fields":
                table = np.tile(scene.table[0], (int(10 ** rng.uniform(1.3, 3)), 1))
                table[:, POSITION] = rng.uniform(-1, 1, (len(table), 3)) * [5, 5, SPEED / HUBBLE]
            trials.append(observe(replace(scene, table=table), Survey(), rng))
        share = flagged(trials, "no_cluster")
        checks.require(f"no_cluster for {name}", f"{share:.1%}", share >= 0.945)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--held-out", action="store_true", help="score part of nbody-wide")
    options, checks, rng = parser.parse_args(), Checks(), np.random.default_rng(0)
    everything = []
    for z in REDSHIFTS:
        box = Box(options.data / ("nbody-wide" if options.held_out else "nbody"), z)
        kept = box.centre[:, 0] < (HELD_OUT * box.size if options.held_out else np.inf)
        scenes = fields.scenes(box, np.flatnonzero(kept))
        if z == 0:
            masses(checks, scenes, rng)
            empty_fields(checks, box, scenes[0], rng)
            heavy = [scene for scene in scenes if scene.log_mass > HEAVY]
            surveys(checks, heavy, rng)
            neighbours(checks, heavy, rng)
        trials = [observe(scene, Survey(), rng) for scene in scenes]
        calibration(checks, f"masses at z = {z}", trials)
        galaxies(checks, z, "", trials)
        if z == 0:  # as for a saved run, which does not keep the network's reading of each field
            bare = [replace(trial, fit=replace(trial.fit, reading=None)) for trial in trials]
            galaxies(checks, z, ", from the mass alone", bare)
        everything += trials
    edges = [13.4, 13.9, 14.1, 14.3, 14.6, 15.3]
    bins(checks, everything, "true mass", lambda trial: fields.true_mass(trial.scene), edges)
    edges = [0, 8, 15, 30, 1000]
    bins(checks, everything, "galaxies in R200m", lambda t: (t.scene.r3d < 1).sum(), edges)
    checks.finish()


if __name__ == "__main__":
    main()
