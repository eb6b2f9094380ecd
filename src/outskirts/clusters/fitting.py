"""Fitting the clusters of a list: each alone, and then again beside its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outskirts.clusters.batches import each
from outskirts.clusters.neighbours import find_neighbours
from outskirts.clusters.targets import REDSHIFTS, Target
from outskirts.core.cosmology import Cosmology
from outskirts.core.haloes import convert_mass
from outskirts.core.progress import track
from outskirts.core.sphere import displaced
from outskirts.field_network.fit import APERTURE, Fit, KnownMass, Neighbour, fit_cluster
from outskirts.field_network.inputs import scale
from outskirts.field_network.network import FieldNetwork
from outskirts.survey.sky import Cone, SkyIndex, distance, moved

_NEAREST = 0.005  # the lowest redshift at which a cluster is looked for, if none is given
_SLACK = 2500.0  # km/s by which a cluster may be nearer than was guessed
_MOVES = 3  # of the centre, when asked to fit it


@dataclass(frozen=True)
class Fitted:
    """A target, at the centre that was used, with its fit or the ``problem`` that prevented one."""

    target: Target
    fit: Fit
    problem: str = ""


def fit_clusters(
    index: SkyIndex, targets: Sequence[Target], cosmology: Cosmology, recentre: bool, jobs: int
) -> list[Fitted]:
    """Fit every target. One that fails is flagged, and does not stop the rest."""

    def fit(work: Sequence[tuple[Target, Sequence[Neighbour]]], step: str) -> list[Fitted]:
        tasks = ((t, _cone(index, t, cosmology), near) for t, near in track(work, step))
        return list(each(_try_fit, tasks, len(work), jobs, cosmology))

    fitted = fit([(target, ()) for target in targets], "Fitting clusters")
    for _ in range(_MOVES * recentre):
        fitted = fit([(_recentred(one, cosmology), ()) for one in fitted], "Moving centres")
    near = neighbours(fitted, cosmology)
    if crowded := [i for i, others in enumerate(near) if others]:
        work = [(fitted[i].target, near[i]) for i in crowded]
        for i, again in zip(crowded, fit(work, "Fitting neighbours"), strict=True):
            fitted[i] = again
    return fitted


def neighbours(fitted: Sequence[Fitted], cosmology: Cosmology) -> list[tuple[Neighbour, ...]]:
    """For each cluster, the others that lie near it."""
    rows = [(one.target.ra, one.target.dec, one.fit.z, one.fit.log_m200c[1]) for one in fitted]
    return find_neighbours(np.array(rows), cosmology)


def _cone(index: SkyIndex, target: Target, cosmology: Cosmology) -> Cone | None:
    if (
        not np.isfinite(target.ra + target.dec)
        or target.z < REDSHIFTS[0]
        or target.z > REDSHIFTS[1]
    ):
        return None
    nearest = _NEAREST if np.isnan(target.z) else max(moved(target.z, -_SLACK), REDSHIFTS[0])
    radius = 1.1 * APERTURE / scale(nearest, cosmology)
    return index.cone(target.ra, target.dec, radius / distance(nearest, cosmology))


def _recentred(one: Fitted, cosmology: Cosmology) -> Target:
    if not one.fit.found:
        return one.target
    offset = np.array([one.fit.east, one.fit.north]) / distance(one.fit.z, cosmology)
    ra, dec = displaced(one.target.ra, one.target.dec, *offset)
    return replace(one.target, ra=ra, dec=dec)


def _try_fit(
    target: Target, cone: Cone | None, near: Sequence[Neighbour], cosmology: Cosmology
) -> Fitted:
    if cone is None:
        problem = f"it needs a position, and any redshift must be {REDSHIFTS[0]} to {REDSHIFTS[1]}"
        return Fitted(target, Fit.unmeasured(target.z, "failed"), problem)
    z = None if np.isnan(target.z) else target.z
    try:
        fit = fit_cluster(FieldNetwork.load(), cone, z, cosmology, None, near)
        if target.mass_given and np.isfinite(fit.z):  # its conversion needs the fitted redshift
            m200c = convert_mass(
                np.asarray(target.mass), fit.z, cosmology, target.definition, "200c"
            )
            known = KnownMass(float(np.log10(m200c)), target.mass_error)
            fit = fit_cluster(FieldNetwork.load(), cone, z, cosmology, known, near)
    except (ArithmeticError, ValueError) as error:
        return Fitted(target, Fit.unmeasured(target.z, "failed"), str(error))
    return Fitted(target, fit)
