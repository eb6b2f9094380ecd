"""Kinematic masses. The field network fits each cluster's galaxies, beside its neighbours'."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from outskirts.clusters import catalogue
from outskirts.clusters.options import Setup
from outskirts.clusters.targets import REDSHIFTS
from outskirts.clusters.tiles import Cones, Part, map_tiles
from outskirts.core.cosmology import Cosmology, convert_mass
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.core.progress import track
from outskirts.core.sphere import directions, offsets
from outskirts.field_network.fit import (
    APERTURE,
    Fit,
    KnownMass,
    Query,
    extent,
    fit_fields,
    seem_star_forming,
)
from outskirts.field_network.network import FieldNetwork
from outskirts.survey.sky import comoving, rest_velocity
from outskirts.survey.survey import Survey

# A cluster this near to another has members in the field that the network reads.
NEIGHBOUR_RADIUS = APERTURE + 2  # physical Mpc; the aperture itself shrinks as 1 / H(z)
NEIGHBOUR_VELOCITY = 5000.0  # km/s
_LIGHTEST_NEIGHBOUR = 12.8  # log M200c


def fit_clusters(survey: Survey, clusters: Columns, which: np.ndarray, setup: Setup) -> Columns:
    """The columns of the fits of the clusters that a mask marks.

    Any cluster that already has a ``z`` and a rough ``log_m200c`` counts as a neighbour. One whose
    fit fails is flagged, and does not stop the rest.
    """
    unknown = np.full(len(which), np.nan)
    known = {name: clusters[name] for name in catalogue.GIVEN} | {"to_fit": which}
    known |= {name: clusters.get(name, unknown) for name in ("z", "log_m200c")}
    cones = partial(_cones, known, setup.cosmology)
    parts = list(map_tiles(_fit_part, "Fitting clusters", survey, setup, known, cones))
    fits = concatenate(parts)
    return take(fits, np.argsort(fits.pop("index")))


def fit_survey(survey: Survey, clusters: Columns, setup: Setup) -> tuple[Columns, Setup]:
    """Fit them all; and again, if together they show that the galaxies are all star-forming."""
    everyone = np.ones(len(clusters["ra"]), bool)
    fits = fit_clusters(survey, clusters, everyone, setup)
    if setup.options.star_forming is None and seem_star_forming(fits["p_star_forming"]):
        setup = replace(setup, star_forming=1)
        fits = fit_clusters(survey, clusters, everyone, setup)
    return clusters | fits, setup


def find_neighbours(clusters: Columns, which: np.ndarray, cosmology: Cosmology) -> list[np.ndarray]:
    """For each cluster, a `Neighbour` row for each other near it; or none, if the mask omits it.

    Both must have a mass. A neighbour that is not in the user's list must not be a light one.
    """
    ra, dec, z, log_mass = (clusters[name] for name in ("ra", "dec", "z", "log_m200c"))
    asked, places = np.flatnonzero(which & np.isfinite(log_mass)), directions(ra, dec)
    others = np.flatnonzero(log_mass > np.where(clusters["from_finder"], _LIGHTEST_NEIGHBOUR, 0))
    near = KDTree(places[others]).query_ball_point(
        places[asked], neighbour_angle(z[asked], cosmology), return_sorted=True
    )
    own = np.repeat(asked, [len(some) for some in near])
    other = others[np.fromiter(chain.from_iterable(near), int, len(own))]
    is_near = (own != other) & (np.abs(rest_velocity(z[other], z[own])) < NEIGHBOUR_VELOCITY)
    own, other = own[is_near], other[is_near]
    rows = np.column_stack([*offsets(places[other], ra[own], dec[own]), z[other], log_mass[other]])
    return np.split(rows, own.searchsorted(np.arange(1, len(z))))


def neighbour_angle(z: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    """`NEIGHBOUR_RADIUS` in radians."""
    return NEIGHBOUR_RADIUS * (1 + z) / comoving(np.maximum(z, 1e-4), cosmology)


@dataclass(frozen=True)
class _Task:
    """What the network is asked, or ``None`` for a cluster with no usable position."""

    query: Query | None
    z: float
    mass: float
    definition: str
    mass_error: float


def _cones(clusters: Columns, cosmology: Cosmology) -> Cones:
    """Generous bounds on what `extent` asks for, which hold the neighbours too."""
    z = clusters["z_given"]
    slack = np.where(clusters["from_finder"], 0.001, 0.015 + 3 * clusters["z_given_error"]) * (
        1 + z
    )
    depth = 2 * slack + 0.052 * (1 + z)
    angle = neighbour_angle(np.fmax(z - slack, 0.002), cosmology)
    return Cones(angle, np.nan_to_num(z - depth), np.nan_to_num(z + depth, nan=np.inf))


def _fit_part(part: Part, setup: Setup) -> Columns:
    clusters, cosmology = part.clusters, setup.cosmology
    rows = np.flatnonzero(part.own_clusters & clusters["to_fit"])
    near = find_neighbours(clusters, part.own_clusters & clusters["to_fit"], cosmology)
    given = {name: clusters[name].tolist() for name in catalogue.GIVEN}
    tasks = (
        _task(part.survey, {name: values[i] for name, values in given.items()}, near[i], setup)
        for i in track(rows.tolist(), "Fitting clusters")
    )
    shared = setup.network, cosmology
    batches = list(setup.in_batches(_fit_batch, tasks, shared)) or [_fit_batch([], shared)]
    return concatenate(batches) | {"index": part.indices[rows]}


def _task(survey: Survey, given: dict[str, Any], near: np.ndarray, setup: Setup) -> _Task:
    ra, dec, from_finder = given["ra"], given["dec"], given["from_finder"]
    z = None if np.isnan(given["z_given"]) else given["z_given"]
    distance = None if np.isnan(given["distance_given"]) else given["distance_given"]
    query = None
    if np.isfinite(ra + dec) and REDSHIFTS[0] <= (z or 0) <= REDSHIFTS[1]:
        angle, depth = extent(z, setup.cosmology, given["z_given_error"], distance, from_finder)
        query = Query(
            survey.measured_cone(ra, dec, angle, depth),
            z,
            neighbours=near,
            z_error=given["z_given_error"],
            distance=distance,
            star_forming=setup.star_forming,
        )
        if from_finder:  # which has judged that it is real
            query = replace(query, at_z=True, least_evidence=-np.inf)
    return _Task(query, given["z_given"], given["mass"], given["definition"], given["mass_error"])


def _fit_batch(batch: list[_Task], shared: tuple[FieldNetwork, Cosmology]) -> Columns:
    network, cosmology = shared

    def fit(queries: dict[int, Query]) -> dict[int, Fit]:
        return dict(zip(queries, fit_fields(network, [*queries.values()], cosmology), strict=True))

    def known(task: _Task, z: float) -> KnownMass:
        m200c = convert_mass(np.asarray(task.mass), z, cosmology, task.definition, "200c")
        return KnownMass(float(np.log10(m200c)), task.mass_error)

    queries = {i: task.query for i, task in enumerate(batch) if task.query}
    fits = fit(queries)
    # To convert a given mass takes the fitted redshift, so those clusters are fitted twice.
    given = [i for i in queries if np.isfinite(batch[i].mass + fits[i].z)]
    fits |= fit({i: replace(queries[i], known=known(batch[i], fits[i].z)) for i in given})
    problem = f"it has no position, or a redshift outside {REDSHIFTS[0]} to {REDSHIFTS[1]}"
    for i in set(range(len(batch))) - set(fits):
        fits[i] = replace(Fit.unmeasured(batch[i].z, "failed"), problem=problem)
    return catalogue.from_fits([fits[i] for i in range(len(batch))], cosmology)
