"""From a survey's galaxies to its groups."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from outskirts.clusters import catalogue
from outskirts.clusters.group_finder import mixture
from outskirts.clusters.group_finder.mixture import Mixture
from outskirts.clusters.group_finder.profile import (
    GALAXY,
    HALO,
    SIGMAS,
    SPHERE,
    Grid,
    as_records,
    make_grid,
    sky_position,
    vectors,
)
from outskirts.clusters.options import Setup
from outskirts.clusters.tiles import MARGIN, Part, map_tiles
from outskirts.core.calibration import calibrated
from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.survey.survey import Survey

REDSHIFTS = (0.003, 3.0)  # any nearer, and a group's own motion hides its distance
FALSE_DISCOVERY_RATE = 0.01
FALSE_RATE = 0.1 * FALSE_DISCOVERY_RATE  # for each galaxy, of which at most a tenth head a group
_DEEPEST = 0.04  # galaxies per comoving Mpc³: the mean density of a deep survey
_SWEEPS = 3  # of merging and refitting


def find_groups(survey: Survey, setup: Setup) -> Columns:
    """The survey's groups that stand out from chance, richest first.

    Beyond `catalogue.GIVEN`, each has its ``richness``, the ``volume`` that holds as many galaxies
    at the mean density, its detection ``statistic``, ``p_real`` and ``p_central``; and its ``z``
    and the rough ``log_m200c`` of its size.
    """
    parts = map_tiles(_groups_of_part, "Finding groups", survey, setup, margin=MARGIN)
    groups = concatenate(list(parts))
    groups = take(groups, is_significant(groups["statistic"], survey.used.sum()))
    groups = take(groups, np.lexsort((groups["ra"], -groups["richness"])))
    _, richest = np.unique(groups["central_row"], return_index=True)  # two can share a central
    return with_names(take(groups, np.sort(richest)))


def fit_mixture(grid: Grid, given: np.ndarray, model: Mixture) -> np.ndarray:
    """Fit the ``given`` haloes, and others wherever galaxies crowd. Lost ones stay as rows.

    Each of the given ones comes back in its place, with a richness of 0 if it was merged.
    """
    total = np.full(len(grid.galaxies), model.profile.background)
    given = given.copy()
    for halo in given:
        mixture.add(grid, halo, 1.0, total, model.profile)
    mixture.refit(grid, given, np.tile(np.arange(len(given)), _SWEEPS), total, model)
    companions = mixture.companions(grid, np.zeros(1, HALO)[0], total, model.profile)
    seeds = np.flatnonzero(companions > 1)
    seeds = seeds[np.argsort(-companions[seeds], kind="stable")]
    sown = np.zeros(len(seeds), HALO)
    sown["entry"] = -1
    mixture.sow(grid, sown, seeds, total, model)
    haloes = np.r_[given, sown[sown["richness"] > 0]]
    for _ in range(_SWEEPS):
        alive = np.flatnonzero(haloes["richness"] > 0)
        order = alive[np.argsort(-haloes["richness"][alive], kind="stable")]
        first, second, apart = separations(haloes[order], haloes[order])
        both_known = haloes["has_mass"][order[first]] & haloes["has_mass"][order[second]]
        tested = np.flatnonzero((first < second) & ~both_known)
        tested = tested[np.lexsort((apart[tested], first[tested]))]
        pairs = np.c_[order[first], order[second]][tested]
        mixture.merge(grid, haloes, pairs, apart[tested], total, model)
        mixture.refit(grid, haloes, order, total, model)
    odds = np.array(calibrated("group_finder")["central_odds"])
    mixture.describe(grid, haloes, total, model.profile, odds)
    return haloes


def separations(
    haloes: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of a halo and another inside it, and their distance: 1 at R200m, or at 3 sigma."""
    angle = haloes["radius"] / haloes["distance"]
    near = KDTree(vectors(others)).query_ball_point(vectors(haloes), angle)
    first = np.repeat(np.arange(len(haloes)), [len(some) for some in near])
    second = np.fromiter(chain.from_iterable(near), int, len(first))
    across = np.linalg.norm(vectors(haloes)[first] - vectors(others)[second], axis=1) / angle[first]
    sigma = np.sqrt((haloes["radius"] * haloes["sigma_per_mpc"]) ** 2 + haloes["variance"])
    along = (haloes["velocity"][first] - others["velocity"][second]) / (SIGMAS * sigma[first])
    apart = np.hypot(across, along)
    return first[apart < 1], second[apart < 1], apart[apart < 1]


def galaxy_records(
    survey: Survey, rows: np.ndarray, cosmology: Cosmology, volumes: np.ndarray | None = None
) -> np.ndarray:
    """These rows of a survey, less any that are too near or too far to be put in groups.

    The ``volumes`` that its rows stand for are by default those of its selection function.
    """
    rows = rows[(survey.z[rows] > REDSHIFTS[0]) & (survey.z[rows] < REDSHIFTS[1])]
    ra, dec, z = survey.ra[rows], survey.dec[rows], survey.z[rows]
    galaxies = as_records(GALAXY, ra, dec, z, cosmology)
    galaxies["row"] = rows
    if volumes is None:
        density = survey.selection.mean_density(ra, dec, z, cosmology, weighted=True)
        galaxies["volume"] = (1 if survey.weight is None else survey.weight[rows]) / density
        if survey.selection.problem:  # a field that is all cluster seems far denser than it is
            galaxies["volume"] = np.maximum(galaxies["volume"], 1 / _DEEPEST)
    else:
        galaxies["volume"] = volumes[rows]
    if survey.z_error is not None:
        galaxies["variance"] = (LIGHT * survey.z_error[rows] / (1 + z)) ** 2
    galaxies["brightness"] = np.nan if survey.brightness is None else survey.brightness[rows]
    return galaxies


def halo_records(clusters: Columns, cosmology: Cosmology) -> np.ndarray:
    """Fitted clusters as haloes, with the sizes of their masses and a nominal richness."""
    z = clusters["z"]
    haloes = as_records(HALO, clusters["ra"], clusters["dec"], z, cosmology)
    # Distances here come from redshifts, so a cluster that was given one must keep its angle.
    angle = catalogue.r200m(clusters, cosmology) / clusters["distance"]
    haloes["radius"] = np.minimum(angle * haloes["distance"], mixture.MAX_RADIUS)
    haloes["volume"] = SPHERE * haloes["radius"] ** 3
    haloes["richness"] = mixture.SEED_RICHNESS
    haloes["variance"] = clusters.get("variance", 0)
    return haloes


def with_names(groups: Columns, taken: Sequence[str] = ()) -> Columns:
    """Groups are named for their RA and Dec. A name that is ``taken``, or repeated, is numbered."""
    seen, names = Counter(taken), []
    for ra, dec in zip(groups["ra"].tolist(), groups["dec"].tolist(), strict=True):
        name = f"J{ra:08.4f}{dec:+08.4f}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return groups | {"name": np.array(names, str)}


def reality_terms(groups: Columns) -> np.ndarray:
    """What the log odds that a group is one true halo are linear in."""
    logs = np.log([groups["statistic"], groups["richness"], groups["crowding"]])
    return np.column_stack([np.ones(logs.shape[1]), *logs])


def is_significant(statistic: np.ndarray, n_galaxies: int) -> np.ndarray:
    """As many of the strongest as keep to the false discovery rate (Benjamini & Hochberg 1995).

    One random point in a thousand makes a halo whose statistic is above the ``weakest``, and the
    rate falls exponentially from there.
    """
    law, ranked = calibrated("group_finder"), np.sort(statistic)[::-1]
    n_false = n_galaxies * FALSE_RATE * np.exp((law["weakest"] - ranked) / law["false_scale"])
    passed = ranked[n_false <= FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1)]
    return statistic >= passed.min(initial=np.inf)


def _groups_of_part(part: Part, setup: Setup) -> Columns:
    survey = part.survey
    grid = make_grid(galaxy_records(survey, np.flatnonzero(survey.used), setup.cosmology))
    model = Mixture.calibrated()
    if survey.selection.problem:
        model = Mixture.calibrated(volume_scatter=1, sized_by_velocities=1)
    haloes = fit_mixture(grid, np.zeros(0, HALO), model)
    haloes = haloes[haloes["richness"] > 0]
    own = part.own_galaxies[grid.galaxies["row"][haloes["central"]]]
    return as_groups(haloes[own], grid, part, model, setup.cosmology)


def as_groups(
    haloes: np.ndarray, grid: Grid, part: Part, model: Mixture, cosmology: Cosmology
) -> Columns:
    """Centred on their central galaxies if luminosity chose those, and else on their cusps."""
    ra, dec, z = sky_position(haloes)
    central = grid.galaxies[haloes["central"]]
    row, is_bright = central["row"], np.isfinite(central["brightness"])
    ra = np.where(is_bright, part.survey.ra[row] % 360, ra)
    dec = np.where(is_bright, part.survey.dec[row], dec)
    m200m = SPHERE * haloes["radius"] ** 3 * cosmology.density(0, "200m") / 200
    groups = catalogue.new_clusters(
        len(haloes), ra=ra, dec=dec, z_given=z, from_finder=True, central_row=part.rows[row]
    )
    groups |= {
        name: haloes[name].copy() for name in ("richness", "crowding", "p_central", "variance")
    }
    groups |= {
        "z": z,
        "log_m200c": np.log10(calibrated("group_finder")["mass_ratio"] * m200m),
        "volume": haloes["whole_volume"].copy(),
        "statistic": haloes["log_ratio"] - model.penalty * haloes["richness"],
    }
    groups["p_real"] = expit(reality_terms(groups) @ calibrated("group_finder")["reality"])
    return groups
