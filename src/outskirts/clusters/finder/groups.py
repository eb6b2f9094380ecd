"""From a survey to its fitted groups and clusters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from outskirts.clusters.finder import haloes as rows
from outskirts.clusters.finder.kernels import CENTRAL
from outskirts.clusters.finder.link import link, linkable
from outskirts.clusters.fitting import Fitted, fit_targets, neighbours
from outskirts.clusters.neighbours import find_neighbours
from outskirts.clusters.setup import Setup
from outskirts.clusters.targets import Target
from outskirts.core.cosmology import Cosmology
from outskirts.core.sphere import directions
from outskirts.survey.footprint import thinned
from outskirts.survey.survey import Survey

LEAST = 3  # galaxies in a group
SIGNIFICANT = 5.6  # the strength that random points reach about 4 times in 10,000
_LIGHTER = 0.3  # a group is fitted if its count implies this share of the least mass wanted
_DENSEST = 0.03  # per Mpc³: more than this, in a pointed field, is the cluster and not the mean
_PATCH = 40  # galaxies that measure the depth at one place in an uneven survey


def find_groups(survey: Survey, setup: Setup, min_mass: float = 1e13) -> list[Fitted]:
    """The survey's groups and clusters, each fitted beside the others; those with most mass first.

    Those whose counts put them far below ``min_mass``, an M200c in Msun, are left out.
    """
    cosmology, even = setup.cosmology, not survey.why_uneven
    haloes = candidates(survey, setup)
    haloes = haloes[rows.log_masses(haloes, cosmology) > np.log10(_LIGHTER * min_mass)]
    targets = as_targets(haloes, survey)

    def beside_counts(haloes: np.ndarray, targets: Sequence[Target]) -> list:
        places = np.reshape([(one.ra, one.dec, one.z) for one in targets], (-1, 3))
        return find_neighbours(np.c_[places, rows.log_masses(haloes, cosmology)], cosmology)

    # In an even survey the counts say enough of the neighbours' masses, and one fit will do.
    fitted = fit_targets(survey, targets, setup, beside_counts(haloes, targets) if even else None)
    found = np.flatnonzero([one.fit.found for one in fitted])
    haloes, fitted = haloes[found], [fitted[i] for i in found]
    host = rows.hosts(widened(haloes, fitted, cosmology, 1.5 if even else np.inf))
    kept = np.flatnonzero(host == np.arange(len(host)))
    grown = np.bincount(host, minlength=len(host))[kept] > 1
    haloes, fitted = haloes[kept], [fitted[i] for i in kept]

    targets = [one.target for one in fitted]
    near = beside_counts(haloes, targets) if even else neighbours(fitted, cosmology)
    again = np.flatnonzero(grown if even else [bool(others) for others in near])
    refitted = fit_targets(survey, [targets[i] for i in again], setup, [near[i] for i in again])
    for i, one in zip(again, refitted, strict=True):
        fitted[i] = one
    order = np.argsort(-rows.radii(haloes), kind="stable")
    return named([fitted[i] for i in order if fitted[i].fit.found])


def candidates(survey: Survey, setup: Setup) -> np.ndarray:
    """The haloes that stand out from chance, before any is fitted."""
    used = np.flatnonzero(linkable(survey))
    haloes = link(survey, used, rows.size_at(_density(survey, used, setup.cosmology)), setup)
    return haloes[rows.strength(haloes) > SIGNIFICANT]


def widened(
    haloes: np.ndarray, fitted: Sequence[Fitted], cosmology: Cosmology, most: float
) -> np.ndarray:
    """The haloes, enlarged by at ``most`` this factor where their fits surely ask for it."""
    counted = rows.radii(haloes)
    least = rows.radius_of(np.array([one.fit.log_m200c[0] for one in fitted]), cosmology)
    return rows.with_radii(haloes, np.clip(least, counted, most * counted))


def as_targets(haloes: np.ndarray, survey: Survey) -> list[Target]:
    """Centred on their central galaxies if brightness chose those, and else on their cusps."""
    (ra, dec, z), central = rows.places(haloes), haloes[:, CENTRAL].astype(int)
    if survey.brightness is not None:
        known = np.isfinite(survey.brightness[central])
        ra, dec = np.where(known, [survey.ra[central], survey.dec[central]], [ra, dec])
    columns = zip(ra.tolist(), dec.tolist(), z.tolist(), central.tolist(), strict=True)
    return [
        Target(f"J{ra:08.4f}{dec:+08.4f}", ra, dec, z, central=central, at_z=True)
        for ra, dec, z, central in columns
    ]


def named(fitted: Sequence[Fitted]) -> list[Fitted]:
    """Groups are named for their places. Any later ones at the same place are numbered."""
    seen: Counter[str] = Counter()
    result = []
    for one in fitted:
        seen[name := one.target.name] += 1
        if seen[name] > 1:
            one = replace(one, target=replace(one.target, name=f"{name}-{seen[name]}"))
        result.append(one)
    return result


def _density(survey: Survey, used: np.ndarray, cosmology: Cosmology) -> np.ndarray:
    """Of the spectra around each galaxy, were there no clustering."""
    density = survey.density(np.clip(survey.z[used], *survey.z_range), cosmology, weighted=False)
    if survey.why_uneven and len(used) > 10 * _PATCH:
        ra, dec = survey.ra[used], survey.dec[used]
        some = thinned(ra, dec, 50_000)
        tree = KDTree(directions(ra[some], dec[some]))
        patch = np.pi * tree.query(tree.data, [_PATCH + 1])[0][:, 0] ** 2
        deeper = _PATCH / np.maximum(patch, 1e-14) * survey.footprint.solid_angle / some.sum()
        density *= np.maximum(deeper, 1)[tree.query(directions(ra, dec))[1]]
    return np.minimum(density, _DENSEST) if survey.why_no_density else density
