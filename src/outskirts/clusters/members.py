"""Clusters whose centres are known: their masses, and the orbit class of each galaxy near them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy.units import Quantity

from outskirts.clusters import catalogue, halo_model, masses, relations
from outskirts.clusters.group_finder.listed import look_around
from outskirts.clusters.halo_model import HaloModel
from outskirts.clusters.kinematics import find_neighbours, fit_clusters, fit_survey
from outskirts.clusters.options import Setup, SurveyOptions, prepare
from outskirts.clusters.pipeline import Origin, classify_galaxies
from outskirts.clusters.result import MembersResult
from outskirts.clusters.targets import as_settings, read_targets
from outskirts.clusters.tiles import is_tiled
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.core.errors import require
from outskirts.core.sphere import angles, directions
from outskirts.field_network.fit import LOG_MASSES, QUANTILES, Fit
from outskirts.io.result import warns
from outskirts.io.tables.access import TableSource
from outskirts.survey.survey import Survey

_MOST_NOTES = 10
_RECENTRING_STEPS = 3


@warns
def find_members(
    galaxies: TableSource | Sequence[TableSource] | Survey,
    *,
    ra: float | str | Quantity | None = None,
    dec: float | str | Quantity | None = None,
    centre: Any = None,
    z: float | None = None,
    distance: float | Quantity | None = None,
    name: str | None = None,
    m200c: float | Quantity | None = None,
    m200m: float | Quantity | None = None,
    m500c: float | Quantity | None = None,
    mass_error: float | None = None,
    clusters: TableSource | None = None,
    list_columns: Mapping[str, str] | None = None,
    richness: bool = False,
    recentre: bool = False,
    **options: Any,
) -> MembersResult:
    """Fit clusters' redshifts, velocity dispersions and masses, and classify their galaxies.

    Give the centre of one cluster, or a list of `clusters`. Neighbours share their galaxies.

    Parameters
    ----------
    galaxies : path, Table or DataFrame, a list of them, or a Survey
        Positions and spectroscopic redshifts, in one table or several, or a folder of Parquet.
        Leave the foreground and background in.
    ra : float, str or Quantity
        The right ascension of the cluster's centre, in degrees or as ``"12:59:48.7"``.
    dec : float, str or Quantity
        Its declination, in degrees or as ``"+27:58:50"``.
    centre : SkyCoord
        In Python, the same in any frame.
    z : float, optional
        The cluster's redshift, to within about 1500 km/s. Without it, the strongest peak at the
        centre is taken, and the notes name any rival.
    distance : float or Quantity, optional
        Its angular-diameter distance in Mpc, if it is too near for its redshift to give that.
    name : str, optional
        What to call the cluster.
    m200c, m200m, m500c : float or Quantity, optional
        A known mass, in Msun with no h, to use instead of the fitted one. Give at most one.
    mass_error : float, optional
        That mass's standard deviation in dex. Without it, the mass is taken as exact.
    clusters : path, Table or DataFrame
        A table of many clusters: ``name``, ``ra``, ``dec``, and optionally ``z``, a mass such as
        ``m500c`` in Msun, and its error in dex, such as ``log_m500c_error``.
    list_columns : dict, optional
        What `columns` is for the galaxies, for `clusters`. The roles are name, ra, dec, redshift,
        cz, m200c, log_m500c and the like, and their errors.
    richness : bool
        For a list in one survey: estimate masses from richness as well as from kinematics.
    recentre : bool
        Measure from the centre that the galaxies suggest, instead of the given one.
    **options
        Any of `SurveyOptions`.

    Returns
    -------
    MembersResult
        Read the ``flags`` of its ``clusters`` before you use a mass.

    Examples
    --------
    >>> import numpy as np, outskirts
    >>> from astropy.coordinates import SkyCoord
    >>> from astropy.table import QTable
    >>> ra, dec, z = np.random.default_rng(0).normal([150, 2, 0.05], [0.15, 0.15, 0.002], (80, 3)).T
    >>> galaxies = QTable({"position": SkyCoord(ra, dec, unit="deg"), "z": z})
    >>> result = outskirts.find_members(galaxies, centre=SkyCoord("10h00m +2d00m"))
    >>> print(f"{result.clusters['z'][0]:.2f}, {result.clusters['log_m200c'][0]:.0f}")
    0.05, 14
    """
    single = clusters is None
    place = {"ra": ra, "dec": dec, "centre": centre, "z": z, "name": name, "distance": distance}
    mass = {"m200c": m200c, "m200m": m200m, "m500c": m500c, "mass_error": mass_error}
    targets, own_columns, list_notes = read_targets(clusters, list_columns, place | mass)
    require(not (richness and single), "`richness=True` needs a list of `clusters`, or use find.")
    given = as_settings(targets) if single else None
    centres = list(zip(targets["ra"].tolist(), targets["dec"].tolist(), strict=True))
    survey, setup = prepare(galaxies, SurveyOptions(**options), centres, single)
    with setup.executor:
        if is_tiled(survey, setup):
            setup.executor.start(find_members)
        listed, setup = fit_survey(survey, targets, setup)
        for _ in range(_RECENTRING_STEPS * recentre):
            ra, dec = catalogue.fitted_centres(listed)
            moved = take({"ra": ra, "dec": dec}, listed["detected"])
            targets = catalogue.replace_rows(targets, listed["detected"], moved)
            listed = targets | fit_clusters(survey, targets, np.ones(len(ra), bool), setup)
        if not single:
            found = take(listed, listed["detected"])
            survey = survey.checked_at(take(found, np.argsort(-found["log_m200c"], kind="stable")))
        everyone = _fit_with_neighbours(survey, listed, setup)
        everyone, model, reason = _with_masses(survey, everyone, richness, setup)

        notes = _far_from_galaxies(survey, take(everyone, 0)) if single else []
        notes += [*list_notes, *_notes(take(everyone, everyone["is_listed"]))]
        settings = {"recentre": recentre, "richness": richness, "cluster": given}
        origin = Origin(settings, notes, model, reason, own_columns=own_columns)
        return classify_galaxies(survey, everyone, origin, setup)


def _fit_with_neighbours(survey: Survey, listed: Columns, setup: Setup) -> Columns:
    """The listed clusters, fitted beside all their neighbours, and after them the unlisted ones.

    Of entries that are one object, only one keeps its mass. What lies unlisted inside a cluster is
    more often than not a part of it, so it shares the galaxies but has no part in the fit.
    """
    cosmology, count = setup.cosmology, len(listed["z"])
    measured, unlisted = look_around(survey, listed, setup)
    listed = listed | measured | {"is_inside": np.zeros(count, bool)}
    repeats = np.flatnonzero(measured["same_as"] != np.arange(count))
    blank = catalogue.from_fits(
        [Fit.unmeasured(z, "duplicate") for z in listed["z"][repeats]], cosmology
    )
    blank["duplicate_of"] = listed["name"][measured["same_as"][repeats]]
    listed = catalogue.replace_rows(listed, repeats, blank)

    no_fit = [Fit.unmeasured(z) for z in unlisted["z"]]
    unlisted = catalogue.from_fits(no_fit, cosmology) | unlisted
    everyone = concatenate([{n: listed[n] for n in listed if n in unlisted}, unlisted])
    is_listed = everyone["is_listed"] = np.arange(len(everyone["z"])) < count
    if not is_listed.all():
        fits = fit_clusters(survey, everyone, ~is_listed, setup)
        everyone = catalogue.replace_rows(everyone, ~is_listed, fits)

    outer = everyone | {"log_m200c": np.where(everyone["is_inside"], np.nan, everyone["log_m200c"])}
    crowded = np.array([len(near) > 0 for near in find_neighbours(outer, is_listed, cosmology)])
    if crowded.any():
        everyone = catalogue.replace_rows(
            everyone, crowded, fit_clusters(survey, outer, crowded, setup)
        )
    everyone["is_host"] = catalogue.has_mass(everyone)
    everyone["is_rival"] = everyone["is_host"] & is_listed
    return everyone


def _with_masses(
    survey: Survey, clusters: Columns, richness: bool, setup: Setup
) -> tuple[Columns, HaloModel | None, str]:
    """The fitted masses, from ``richness`` too if it is asked for and can be used; or why not."""
    cosmology, is_listed = setup.cosmology, clusters["is_listed"]
    is_free = clusters["detected"] & np.isnan(clusters["mass"])
    count = int(np.sum(is_free & is_listed))
    reason = masses.why_no_richness(survey, count, setup) if richness else ""
    if richness and not reason:
        measured = masses.with_survey_terms(survey, take(clusters, clusters["is_host"]), setup)
        free = is_free[clusters["is_host"]]
        model = relations.calibrate(
            survey, take(measured, free & measured["is_listed"]), False, cosmology
        )
        found = setup.in_chunks(masses.from_model, measured, model, False, cosmology) | {
            "coverage": measured["coverage"]
        }
        fitted = {name: found.pop(name)[free] for name in list(found) if name in clusters}
        clusters = clusters | {name: np.full(len(is_free), np.nan) for name in found}
        clusters = catalogue.replace_rows(clusters, clusters["is_host"], found)
        return catalogue.replace_rows(clusters, is_free, fitted), model, ""

    # Each listed mass stays the cluster's own. Only those that classify its galaxies change.
    for which in is_free & is_listed, is_free & ~is_listed:
        if np.count_nonzero(which) >= relations.FEWEST:
            some = take(clusters, which)
            predictors = np.log10([some["richness"] + 1, some["distance"]]).T
            posteriors = masses.with_own_prior(some["kinematic_posterior"], predictors)
            typical = halo_model.quantiles(posteriors, QUANTILES, LOG_MASSES)
            clusters = catalogue.replace_rows(clusters, which, {"membership_log_masses": typical})

    richer = clusters["richer_neighbour"]
    beside = is_free & (richer >= 0) & clusters["detected"][richer]
    bounded = masses.beside_richer(
        take(clusters, beside), take(clusters, richer[beside]), cosmology
    )
    return catalogue.replace_rows(clusters, beside, bounded), None, reason


def _far_from_galaxies(survey: Survey, cluster: Columns) -> list[str]:
    """A note if no galaxy lies anywhere near a centre at which nothing was found."""
    if cluster["detected"]:
        return []
    places = directions(survey.ra[survey.used], survey.dec[survey.used])
    nearest = np.degrees(angles(places, directions(cluster["ra"], cluster["dec"])).min())
    hint = "Was RA given in hours, or Dec without its sign?"
    return [f"The nearest galaxy is {nearest:.1f}° from this centre. {hint}"] if nearest > 1 else []


def _notes(clusters: Columns) -> list[str]:
    names, problems, rivals = clusters["name"], clusters["problem"], clusters["rival_redshifts"]
    notes = [f"{names[i]} was not measured: {problems[i]}." for i in np.flatnonzero(problems)]
    notes += [
        f"Towards {names[i]} the strongest peak, at z = {clusters['z'][i]:.4f}, was taken. "
        f"There is another at z = {rivals[i]}; give `z` to choose."
        for i in np.flatnonzero(rivals)
    ]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES:,} more clusters have notes like these."]
    return notes
