"""What the finder makes of a list's fields: entries that are one object, and unlisted clusters."""

from collections.abc import Sequence

import numpy as np

from outskirts.clusters.finder import haloes as rows
from outskirts.clusters.finder.groups import as_targets, named
from outskirts.clusters.finder.kernels import COUNT, DISTANCE, GAIN, RATE, SIGMAS, SPEED
from outskirts.clusters.finder.link import REDSHIFTS, link, linkable
from outskirts.clusters.fitting import Fitted, fit_targets
from outskirts.clusters.neighbours import find_neighbours
from outskirts.clusters.setup import Setup
from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.core.sphere import displaced
from outskirts.survey.sky import distance
from outskirts.survey.survey import Survey

_REACH, _MARGIN = 5.0, 1.0  # R200m: where a neighbour may lie, and its galaxies beyond that
_SPEED, _DEPTH = 1000.0, 1500.0  # km/s: the same, beyond twice the cluster's dispersion
_FEWEST, _STRENGTH, _LIGHTEST = 5.0, 8.0, 12.8  # a neighbour's count, strength and log M200c
_PART = 0.2  # the second part of a blend has this share of the first's galaxies
_SLACK = 1.15  # on the sizes that a fit implies: too small a one would break haloes up
_SAME = 0.1  # the separation within which two entries are one object, with or without a halo
_RINGS = np.array([0.15, 0.3, 0.5, 0.8])  # R200m: their mean coverage is that of a halo's galaxies


def look_around(
    survey: Survey, fitted: Sequence[Fitted], setup: Setup
) -> tuple[np.ndarray, list[Fitted]]:
    """Run the finder on the fields of listed clusters, each of which has been fitted alone.

    Returns, for each entry, the index of the one that stands for its object; and the groups and
    clusters within 5 R200m that are not listed, richest first, each fitted beside the rest.
    """
    same, cosmology = np.arange(len(fitted)), setup.cosmology
    entries = np.flatnonzero([one.fit.has_mass and one.fit.z > REDSHIFTS[0] for one in fitted])
    if not len(entries):
        return same, []
    listed = [fitted[i] for i in entries]
    given, own, centred = _as_haloes(listed, cosmology)
    region, size = _region(survey, own, cosmology)
    haloes = link(survey, region, size, setup)
    at_given, at_own, at_centre = (_halo_at(haloes, points) for points in (given, own, centred))
    halo = np.select([at_given >= 0, at_own >= 0], [at_given, at_own], at_centre)
    stands = _standing(listed, given, halo, haloes)
    same[entries] = entries[stands]

    kept = np.flatnonzero(stands == np.arange(len(stands)))
    blended = np.array(["second_peak" in listed[i].fit.flags for i in kept])
    others = haloes[~np.isin(np.arange(len(haloes)), np.r_[halo, at_own])]
    own[halo >= 0, COUNT] = haloes[halo[halo >= 0], COUNT]
    own = rows.with_radii(own, _radii(listed, cosmology))
    others = _neighbours(own[kept], blended, others, cosmology)

    targets = as_targets(others, survey)
    places = np.c_[np.transpose(rows.places(others)), rows.log_masses(others, cosmology)]
    masses = [listed[i].fit.log_m200c[1] for i in kept]
    places = np.r_[places, np.c_[np.transpose(rows.places(own[kept])), masses]]
    near = find_neighbours(places, cosmology)[: len(targets)] if targets else []
    return same, named([one for one in fit_targets(survey, targets, setup, near) if one.fit.found])


def _radii(listed: Sequence[Fitted], cosmology: Cosmology) -> np.ndarray:
    return rows.radius_of(np.array([one.fit.log_m200c[1] for one in listed]), cosmology)


def _as_haloes(listed: Sequence[Fitted], cosmology: Cosmology) -> list[np.ndarray]:
    """The entries as they were given; at their fitted redshifts; and at their fitted centres."""

    def centre(one: Fitted) -> tuple[float, float]:
        east, north = np.array([one.fit.east, one.fit.north]) / distance(one.fit.z, cosmology)
        return displaced(one.target.ra, one.target.dec, east, north)

    ra, dec, rough, z = np.transpose(
        [(o.target.ra, o.target.dec, o.target.z, o.fit.z) for o in listed]
    )
    moved_ra, moved_dec = np.transpose([centre(one) for one in listed])
    rough, radius, made = np.where(rough > 0, rough, z), _radii(listed, cosmology), []
    for place in ((ra, dec, rough), (ra, dec, z), (moved_ra, moved_dec, z)):
        haloes = rows.as_rows(*place, radius, cosmology)
        haloes[:, COUNT], haloes[:, GAIN] = 1, np.inf
        made.append(rows.with_radii(haloes, radius))
    return made


def _region(survey: Survey, own: np.ndarray, cosmology: Cosmology) -> tuple[np.ndarray, np.ndarray]:
    """The rows around these clusters, and at each the R200m of a halo of one galaxy.

    A pointed field has no mean density, so that comes from the richest cluster's fitted radius and
    its count. Where the survey has one, it can only make haloes smaller.
    """
    (ra, dec, _), radius = rows.places(own), rows.radii(own)
    angle, sigma = radius / own[:, DISTANCE], radius * own[:, RATE]
    seen = survey.footprint.coverage(ra[:, None], dec[:, None], angle[:, None] * _RINGS).mean(
        axis=1
    )
    depth = (2 * sigma + _SPEED + _DEPTH)[:, None] * [-1, 1]
    z_range = np.expm1((own[:, SPEED, None] + depth) / LIGHT)
    size, richest = np.zeros(len(survey.z), np.float32), np.zeros(len(survey.z), np.float32)
    for k in range(len(own)):
        cone = survey.index.cone(ra[k], dec[k], (_REACH + _MARGIN) * angle[k], tuple(z_range[k]))
        slow = np.abs(LIGHT * np.log1p(cone.z) - own[k, SPEED]) < SIGMAS * sigma[k]
        count = max(np.sum(slow & (np.hypot(cone.east, cone.north) < angle[k])), 1)
        poorer = cone.rows[richest[cone.rows] < count]
        size[poorer], richest[poorer] = (
            _SLACK * radius[k] / np.cbrt(count / max(seen[k], 0.1)),
            count,
        )
    region = np.flatnonzero((size > 0) & linkable(survey))
    if survey.why_uneven:
        return region, size[region]
    density = survey.density(survey.z[region], cosmology, weighted=False)
    return region, np.minimum(size[region], rows.size_at(density))


def _halo_at(haloes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The halo in whose middle each point lies deepest, or -1."""
    halo, point, apart = rows.separations(haloes, points)
    order = np.argsort(apart, kind="stable")[: np.sum(apart < rows.MIDDLE)]
    inside, first = np.unique(point[order], return_index=True)
    deepest = np.full(len(points), -1)
    deepest[inside] = halo[order[first]]
    return deepest


def _standing(
    listed: Sequence[Fitted], given: np.ndarray, halo: np.ndarray, haloes: np.ndarray
) -> np.ndarray:
    """For each entry, the one that stands for its object: that nearest its middle, or the first.

    Entries are one object if they lie in the middle of one halo. Those that were given masses, or
    that lie in none, are so only if they all but coincide.
    """
    has_mass = np.array([one.target.mass_given for one in listed])
    off = np.zeros(len(listed))
    of, entry, apart = rows.separations(haloes, given)
    off[halo >= 0] = 1
    off[entry[halo[entry] == of]] = apart[halo[entry] == of]
    stands = np.arange(len(listed))
    for k in np.flatnonzero(np.bincount(halo[halo >= 0]) > 1):
        sharing = np.flatnonzero(halo == k)
        central = sharing[off[sharing] < off[sharing].min() + _SAME]
        stands[sharing[~has_mass[sharing]]] = central[has_mass[central].argmax()]
    first, second, apart = rows.separations(given, given)
    close = (apart < _SAME) & (halo[first] == halo[second])
    for i, j in zip(first[close & (first < second)], second[close & (first < second)], strict=True):
        stands[stands == stands[j]] = stands[i]
    return stands


def _neighbours(
    own: np.ndarray, blended: np.ndarray, others: np.ndarray, cosmology: Cosmology
) -> np.ndarray:
    """Of the haloes that no entry names, those that matter and are no part of another."""
    others = others[(others[:, COUNT] > _FEWEST) & (rows.log_masses(others, cosmology) > _LIGHTEST)]
    everyone = np.r_[own, others]
    order = rows.richest_first(everyone)
    alone = np.empty(len(order), bool)
    alone[order] = rows.hosts(everyone[order]) == np.arange(len(order))
    wanted = alone[len(own) :] & (rows.strength(others) > _STRENGTH)

    host, part, _ = rows.separations(own, others)
    second = blended[host] & (others[part, COUNT] > _PART * own[host, COUNT])
    wanted[part[second]] = True

    fields, radius = own.copy(), rows.radii(own)
    fields[:, DISTANCE] /= _REACH
    fields[:, RATE] = 1e3  # so that only the distance on the sky counts
    host, part, _ = rows.separations(fields, others)
    slow = (
        np.abs(own[host, SPEED] - others[part, SPEED]) < (2 * radius * own[:, RATE])[host] + _SPEED
    )
    return others[wanted & np.isin(np.arange(len(others)), part[slow])]
