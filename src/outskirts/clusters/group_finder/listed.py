"""The group finder around the clusters of a user's list, each of which has been fitted alone."""

from functools import partial

import numpy as np

from outskirts.clusters import catalogue
from outskirts.clusters.group_finder.groups import (
    REDSHIFTS,
    as_groups,
    fit_mixture,
    galaxy_records,
    halo_records,
    separations,
    with_names,
)
from outskirts.clusters.group_finder.mixture import Mixture
from outskirts.clusters.group_finder.profile import SIGMAS, make_grid
from outskirts.clusters.options import Setup
from outskirts.clusters.tiles import MARGIN, Cones, Part, map_tiles
from outskirts.core.calibration import calibrated
from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.diagnostics.cluster import REACH
from outskirts.survey.sky import moved
from outskirts.survey.survey import Survey

_FIELD = REACH + 1  # R200m about a listed cluster, in which haloes are fitted
_DEPTH = 2500.0  # km/s beyond two of its velocity dispersions, likewise
_NEIGHBOUR_DEPTH = 1000.0  # and in which they are its neighbours
_SAME = 0.1  # the `separations` within which two entries are one object, whatever the galaxies
# An unlisted group matters if it is probably real, and has this richness and this rough log mass.
_FEWEST, _LIGHTEST = 5, 12.8


def look_around(survey: Survey, entries: Columns, setup: Setup) -> tuple[Columns, Columns]:
    """Further columns of the listed clusters; and the groups near them that are not listed.

    An entry gets its ``richness`` and ``volume``, and the row ``same_as`` of the entry that stands
    for its object. If it lies inside a ``richer_neighbour``, that is a row too, and
    ``own_fraction`` of the galaxies about it are its own. An unlisted group says whether it
    ``is_inside`` an entry's R200m.
    """
    count = len(entries["ra"])
    known = {name: entries[name] for name in ("ra", "dec", "z", "distance", "mass", "log_m200c")}
    known["log_m200c"] = np.where(entries["z"] > REDSHIFTS[0], entries["log_m200c"], np.nan)
    cones = partial(_fields, known, setup.cosmology)
    # With no mean density, a cluster's count of galaxies bears on the whole of its field.
    steps = 2 if survey.selection.problem else 0
    parts = map_tiles(
        _around_part, "Finding neighbours", survey, setup, known, cones, MARGIN, steps
    )
    own, unlisted = (concatenate(each) for each in zip(*parts, strict=True))
    listed = _unmeasured(count) | {"volume": np.zeros(count), "same_as": np.arange(count)}
    listed = catalogue.replace_rows(listed, own.pop("index"), own)
    unlisted = take(unlisted, np.lexsort((unlisted["ra"], -unlisted["richness"])))
    unlisted = _unmeasured(len(unlisted["z"])) | with_names(unlisted, entries["name"].tolist())
    return listed, unlisted


def _unmeasured(count: int) -> Columns:
    blank = {"richness": 0.0, "own_fraction": 1.0, "richer_neighbour": -1}
    return {name: np.full(count, value) for name, value in blank.items()}


def _fields(entries: Columns, cosmology: Cosmology) -> Cones:
    depth = 2 * catalogue.usual_dispersion(entries, cosmology) + _DEPTH
    angle = _FIELD * catalogue.r200m(entries, cosmology) / entries["distance"]
    return Cones(angle, moved(entries["z"], -depth), moved(entries["z"], depth))


def _around_part(part: Part, setup: Setup) -> tuple[Columns, Columns]:
    survey, cosmology = part.survey, setup.cosmology
    measured = np.flatnonzero(catalogue.has_mass(part.clusters))
    entries, index = take(part.clusters, measured), part.indices[measured]
    given = halo_records(entries, cosmology)
    given["entry"], given["pinned"] = np.arange(len(given)), True
    given["has_mass"], given["fitted"] = np.isfinite(entries["mass"]), given["velocity"]
    _merge_coincident(given)

    counts, implied = _implied_volumes(survey, entries, given, _fields(entries, cosmology))
    rows, volumes = np.flatnonzero(implied), implied if survey.selection.problem else None
    grid = make_grid(galaxy_records(survey, rows, cosmology, volumes))
    model = Mixture.calibrated(volume_scatter=0)  # or two clusters side by side pass for a hot one
    haloes = fit_mixture(grid, given, model)

    fitted, same_as = haloes[: len(given)], haloes["entry"][: len(given)]
    while (same_as[same_as] != same_as).any():
        same_as = same_as[same_as]
    listed = {
        "index": index,
        "richness": fitted["richness"],
        "volume": fitted["whole_volume"],
        "same_as": index[same_as],
        "own_fraction": np.minimum(fitted["richness"] / counts, 1),
        "richer_neighbour": np.append(index, -1)[_richer_neighbours(given, fitted["richness"])],
    }
    free = haloes[len(given) :]
    free = free[free["richness"] > 0]
    unlisted = as_groups(free, grid, part, model, cosmology)
    unlisted["is_inside"] = np.isin(np.arange(len(free)), separations(given, free)[1])
    wanted = part.own_galaxies[grid.galaxies["row"][free["central"]]] & _is_neighbour(given, free)
    wanted &= unlisted["p_real"] > 0.5
    wanted &= (unlisted["richness"] > _FEWEST) & (unlisted["log_m200c"] > _LIGHTEST)
    return take(listed, part.own_clusters[measured]), take(unlisted, wanted)


def _merge_coincident(entries: np.ndarray) -> None:
    """Of entries at one place, only the first stays; or the first that has a given mass."""
    rank = np.argsort(np.argsort(~entries["has_mass"], kind="stable"))
    one, other, apart = separations(entries, entries)
    for kept, lost in np.c_[one, other][(apart < _SAME) & (rank[one] < rank[other])]:
        entries["richness"][lost], entries["entry"][lost] = 0, kept


def _implied_volumes(
    survey: Survey, entries: Columns, haloes: np.ndarray, fields: Cones
) -> tuple[np.ndarray, np.ndarray]:
    """The count inside each entry; and the volume that each row stands for, or 0 if none is near.

    A pointed field has no mean density, but its richest cluster's mass and count stand in for one.
    """
    ra, dec, angle = entries["ra"], entries["dec"], haloes["radius"] / haloes["distance"]
    rings = np.outer(angle, [0.15, 0.3, 0.5, 0.8])  # which hold like numbers of a halo's galaxies
    coverage = survey.footprint.coverage(ra[:, None], dec[:, None], rings).mean(axis=1).clip(0.1)
    covered = calibrated("group_finder")["implied_volume"] * haloes["volume"] * coverage
    counts, (volume, richest) = np.ones(len(haloes)), np.zeros((2, len(survey.z)), np.float32)
    for k, halo in enumerate(haloes):
        cone = survey.index.cone(ra[k], dec[k], fields.angle[k], (fields.near[k], fields.far[k]))
        speed = np.abs(LIGHT * np.log1p(cone.z) - halo["velocity"])
        is_slow = speed < SIGMAS * halo["radius"] * halo["sigma_per_mpc"]
        counts[k] = np.sum(is_slow & (np.hypot(cone.east, cone.north) < angle[k])) or 1
        poorer = cone.rows[richest[cone.rows] < counts[k]]
        volume[poorer], richest[poorer] = covered[k] / counts[k], counts[k]
    return counts, volume


def _richer_neighbours(entries: np.ndarray, richness: np.ndarray) -> np.ndarray:
    """For each entry, the richest that is twice as rich and that it lies inside; or -1."""
    outer, inner, _ = separations(entries, entries)
    richest_last = np.argsort(richness[outer], kind="stable")
    outer, inner = outer[richest_last], inner[richest_last]
    is_richer = richness[outer] > 2 * richness[inner]
    neighbour = np.full(len(entries), -1)
    neighbour[inner[is_richer]] = outer[is_richer]
    return neighbour


def _is_neighbour(entries: np.ndarray, haloes: np.ndarray) -> np.ndarray:
    """Which haloes lie in the field of an entry."""
    fields = entries.copy()
    fields["distance"] /= REACH
    fields["variance"] = np.inf  # so that only the distance on the sky counts
    entry, halo, _ = separations(fields, haloes)
    limit = 2 * entries["radius"] * entries["sigma_per_mpc"] + _NEIGHBOUR_DEPTH
    is_slow = np.abs(entries["velocity"][entry] - haloes["velocity"][halo]) < limit[entry]
    return np.isin(np.arange(len(haloes)), halo[is_slow])
