"""From mock surveys to training cases, and which of their haloes are held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from outskirts.core.cosmology import GYR, LIGHT
from outskirts.core.cuts import Columns, take
from outskirts.core.sphere import directions, offsets
from outskirts.field_network import frame
from outskirts.field_network.frame import BEYOND, FEWEST, HUBBLE, Galaxies, Others, View
from outskirts.field_network.peaks import best_peak, find_peaks
from outskirts.field_network.query import Neighbour, others_around
from outskirts.field_network.scoring.scores import FEWEST_MEMBERS
from outskirts.field_network.training.examples import UNKNOWN, Answers, Case
from outskirts.simulations.catalogue import REGION
from outskirts.simulations.observe.result import Observation
from outskirts.simulations.observe.truth import CLASSES, REACH
from outskirts.survey.sky import distance, moved, rest_velocity
from outskirts.survey.survey import Survey

HELD_OUT = 0.25  # of the haloes
THINNEST = 0.25  # the least share of its galaxies with which a field is shown

_DRIFT = 8.0  # comoving Mpc that a halo may move between two snapshots
_FEWEST_REGIONS = 8  # with fewer, each is cut into slabs
# Mpc between held-out slabs. Close ones sample the box's voids and walls fairly, and with several
# snapshots wide ones lose fewer haloes at their borders.
_APART = {False: 30.0, True: 150.0}
_BESIDE = (7.0, 5000.0)  # Mpc and km/s, within which a fit is told of other listed clusters


@dataclass(frozen=True)
class Lesson:
    """A mock survey, as read for fitting; the rows of its list to learn from; and their `lots`."""

    seen: Observation
    survey: Survey
    rows: np.ndarray
    lots: np.ndarray


def lots(surveys: Sequence[Observation], seed: int) -> list[np.ndarray]:
    """For each listed cluster a number from 0 to 1. Those below `HELD_OUT` are held out.

    It follows from the halo's place in its box, or else its region, and so is the same along every
    axis, in every repeat and in every survey. Between snapshots haloes move, so those near the
    border then get NaN, and are used on neither side.
    """
    rng = np.random.default_rng(seed)
    start, tables = rng.random(), [seen.true_clusters for seen in surveys]
    named = [np.asarray(t[REGION]).astype(str) for t in tables if REGION in t.colnames]
    regions = np.unique(np.concatenate([np.zeros(0, str), *named]))
    dealt = (rng.permutation(len(regions)) + 0.5) / max(len(regions), 1)
    moving = len({(seen.simulation.name, seen.simulation.redshift) for seen in surveys}) > 1
    found = []
    for seen, table in zip(surveys, tables, strict=True):
        if REGION in table.colnames and len(regions) >= _FEWEST_REGIONS:
            found.append(dealt[np.searchsorted(regions, np.asarray(table[REGION]).astype(str))])
            continue
        side = seen.simulation.box_size or _APART[moving]
        side /= max(round(side / _APART[moving]), 1)
        lot, gap = (np.asarray(table["box_x"]) / side + start) % 1, moving * _DRIFT / side
        found.append(
            np.where((lot > HELD_OUT) & (lot < HELD_OUT + gap) | (lot > 1 - gap), np.nan, lot)
        )
    return found


def cases(lesson: Lesson, copies: int, rng: np.random.Generator) -> Iterator[tuple[int, Case]]:
    """Each cluster's row and case: with all its galaxies, and then with random parts of them.

    A field is read where a fit would read it. One that shows no cluster there is left out.
    """
    seen, rows = lesson.seen, lesson.rows
    cosmology, true = seen.simulation.cosmology, seen.true_clusters[rows]
    z, r200m, log_mass = (np.asarray(true[name]) for name in ("z", "r200m", "log_m200c"))
    factors = np.array([frame.scale(each, cosmology) for each in z])
    reach = np.maximum(frame.APERTURE / factors, REACH * r200m)
    cones = [
        lesson.survey.index.cone(
            ra, dec, mpc / distance(at, cosmology), (moved(at, -BEYOND), moved(at, BEYOND))
        )
        for ra, dec, mpc, at in zip(true["ra"], true["dec"], reach, z, strict=True)
    ]
    sizes = [len(cone.rows) for cone in cones]
    truth = seen.truth_of(np.repeat(true["name"], sizes), np.concatenate([c.rows for c in cones]))
    ends, beside = np.cumsum(sizes), _neighbours(seen, rows, rng)
    for k, cone in enumerate(cones):
        factor, own = factors[k], take(truth, np.arange(ends[k] - sizes[k], ends[k]))
        galaxies = Galaxies.of(cone.field(z[k], cosmology), cosmology)
        own["entry"] = own["infall_time"] * factor * HUBBLE / GYR
        answers = Answers(log_mass[k] + np.log10(factor), r200m[k] * factor)
        limits = LIGHT * (np.array(cone.z_limits) - z[k]) / (1 + z[k])
        for share in 1, *THINNEST ** rng.random(copies - 1):
            kept = np.flatnonzero(rng.random(len(galaxies)) < share)
            told = frame.matter(z[k], cosmology), limits, beside[k]
            if case := _case(galaxies.take(kept), take(own, kept), answers, *told):
                yield rows[k], case


def _neighbours(seen: Observation, rows: np.ndarray, rng: np.random.Generator) -> list[Others]:
    """The listed clusters around each of these, with masses as rough as fitted ones."""
    cosmology, found = seen.simulation.cosmology, []
    ra, dec, z, mass = (np.asarray(seen.true_clusters[n]) for n in ("ra", "dec", "z", "log_m200c"))
    tree, shown = KDTree(directions(ra, dec)), seen.true_clusters["n_members"] >= FEWEST_MEMBERS
    for row in rows:
        length = distance(z[row], cosmology)
        near = np.array(tree.query_ball_point(tree.data[row], _BESIDE[0] / length), int)
        near = near[shown[near] & (np.abs(rest_velocity(z[near], z[row])) < _BESIDE[1])]
        east, north = offsets(tree.data[near], ra[row], dec[row])
        listed = list(map(Neighbour, east, north, z[near], rng.normal(mass[near], 0.25)))
        found.append(others_around(listed, z[row], length, cosmology))
    return found


def _case(
    galaxies: Galaxies,
    truth: Columns,
    answers: Answers,
    density: float,
    limits: np.ndarray,
    others: Others,
) -> Case | None:
    if np.sum((truth["r3d"] < 1) & frame.readable(galaxies)) < FEWEST_MEMBERS:
        return None
    peaks, heights = find_peaks(galaxies)
    best = best_peak(peaks, heights, 0)
    if best is None or abs(peaks[best]) > 500 + 1.2 * frame.usual_sigma(answers.log_mass):
        return None
    galaxies = replace(galaxies, velocity=galaxies.velocity - peaks[best])
    read = galaxies.take(frame.readable(galaxies))
    if len(read) < FEWEST:
        return None
    others = replace(others, velocity=others.velocity - peaks[best])
    view = View(read, frame.count_beyond(galaxies), density, others, tuple(limits - peaks[best]))
    label = truth["class"]
    state = np.where(label == CLASSES.index("orbiting"), truth["r3d"] > 1, label + 1)
    state[label < 0] = UNKNOWN
    answers = replace(answers, velocity=-peaks[best])
    return Case(view, answers, galaxies, truth["r3d"], state, truth["entry"])
