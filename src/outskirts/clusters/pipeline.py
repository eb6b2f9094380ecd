"""The whole way from a redshift survey to its clusters, their masses and every galaxy's host.

Read `find_clusters` first, and then `classify_galaxies`, which `find_members` ends with too. A
cluster is *listed* if it is in the user's list or, for `find_clusters`, above ``min_mass``. The
rest still take their part of the galaxies. A cluster's *field* is the sky around it.

============  ==========================================  =====================================
Table         A row for each                              Made by
============  ==========================================  =====================================
clusters      listed cluster                              `tables.cluster_table`
galaxies      pair of a galaxy and a listed cluster       `tables.galaxy_table`, when asked for
environment   row of the input                            `environment.Hosts.table`, likewise
neighbours    host that is not listed                     `unlisted.describe`
============  ==========================================  =====================================
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table
from astropy.units import Quantity

from outskirts.clusters import catalogue, masses, relations, tables
from outskirts.clusters.galaxies import unlisted
from outskirts.clusters.galaxies.measure import measure_galaxies
from outskirts.clusters.group_finder.groups import REDSHIFTS, find_groups
from outskirts.clusters.halo_model import HaloModel
from outskirts.clusters.kinematics import fit_survey
from outskirts.clusters.mass_function import mass_function, mass_limit
from outskirts.clusters.options import Setup, SurveyOptions, prepare
from outskirts.clusters.result import Measurements, MembersResult, make_result
from outskirts.clusters.tiles import is_tiled
from outskirts.core.cuts import Columns, take
from outskirts.core.errors import require
from outskirts.core.quantities import value_of
from outskirts.field_network.frame import FEWEST
from outskirts.field_network.query import MIN_EVIDENCE
from outskirts.io.result import warns
from outskirts.io.tables.access import TableSource
from outskirts.populations.properties import measure_populations
from outskirts.survey.survey import Survey

_MIN_MASS_RANGE = (3e12, 1e16)  # Msun. Every group above the first is a host, listed or not.
_LIGHTEST_RIVAL = 1e13  # Msun: a lighter neighbour is not said to overlap a cluster


@warns
def find_clusters(
    galaxies: TableSource | Sequence[TableSource] | Survey,
    *,
    min_mass: float | Quantity = 1e13,
    richness: bool = True,
    **options: Any,
) -> MembersResult:
    """Find a survey's groups and clusters, their masses, and every galaxy's environment.

    Parameters
    ----------
    galaxies : path, Table or DataFrame, a list of them, or a Survey
        Positions and spectroscopic redshifts, in one table or several, or a folder of Parquet. A
        magnitude or a stellar mass picks the centrals, and gives every galaxy's halo a mass.
    min_mass : float or Quantity
        The least M200c to list, in Msun with no h. It changes no mass and no host.
    richness : bool
        Whether masses come from richness as well as kinematics, where the survey allows it.
    **options
        Any of `SurveyOptions`.

    Returns
    -------
    MembersResult
        Its ``clusters`` are in order of mass, the heaviest first.

    Examples
    --------
    >>> import numpy as np, outskirts
    >>> rng = np.random.default_rng(0)
    >>> field = rng.uniform([140, -8, 0.04], [160, 12, 0.08], (3000, 3))
    >>> cluster = rng.normal([150, 2, 0.06], [0.1, 0.1, 0.0015], (50, 3))
    >>> galaxies = dict(zip(["ra", "dec", "z"], np.vstack([cluster, field]).T))
    >>> found = outskirts.find_clusters(galaxies)
    >>> print(len(found.clusters), found.environment["host"][0] == found.clusters["name"][0])
    1 True
    """
    min_mass = _checked_min_mass(min_mass)
    survey, setup = prepare(galaxies, SurveyOptions(**options))
    _check_depth(survey)
    cosmology = setup.cosmology
    with setup.executor:
        if is_tiled(survey, setup):
            setup.executor.start(find_clusters)
        # The group finder gives centres and richnesses, and the network reads their kinematics.
        groups = find_groups(survey, setup)
        if (checked := survey.checked_at(groups)) is not survey:
            survey, groups = checked, find_groups(checked, setup)
        groups, setup = fit_survey(survey, groups, setup)
        groups, model, reason = _with_masses(survey, groups, richness, setup)

        log_mass = groups["log_m200c"]
        groups["is_listed"] = log_mass >= np.log10(min_mass)
        groups["is_host"] = log_mass >= np.log10(_MIN_MASS_RANGE[0])
        groups["is_rival"] = log_mass >= np.log10(_LIGHTEST_RIVAL)
        abundance = {}
        if model:
            abundance = {
                "mass_function": mass_function(survey, groups, model, np.log10(min_mass), setup),
                "mass_limit": mass_limit(survey, model, cosmology),
            }
        settings = {"min_mass": min_mass, "richness": richness}
        notes = _notes(survey, groups, min_mass, setup)
        origin = Origin(settings, notes, model, reason, abundance, found=True)
        return classify_galaxies(survey, groups, origin, setup)


def _with_masses(
    survey: Survey, groups: Columns, richness: bool, setup: Setup
) -> tuple[Columns, HaloModel | None, str]:
    """The groups, heaviest first; and the survey's halo model, or why it has none."""
    cosmology = setup.cosmology
    groups = take(groups, groups["detected"])
    if setup.star_forming < 1 and len(groups["z"]) >= relations.FEWEST:
        # The survey as a whole is not of star-forming galaxies, so these flags are false alarms.
        catalogue.lower_flag(groups, "star_forming")
    groups = masses.with_survey_terms(survey, groups, setup)
    model, reason = (
        None,
        masses.why_no_richness(survey, len(groups["z"]), setup) if richness else "",
    )
    if richness and not reason:
        model = relations.calibrate(survey, groups, True, cosmology)
        groups |= setup.in_chunks(masses.from_model, groups, model, True, cosmology)
    else:  # only the network now vouches for a group
        groups = take(groups, groups["log_evidence"] > MIN_EVIDENCE)
        groups |= setup.in_chunks(masses.without_richness, groups, cosmology)
    return take(groups, np.argsort(-groups["log_m200c"], kind="stable")), model, reason


@dataclass(frozen=True)
class Origin:
    """What differs between clusters that were ``found`` and those of a user's list.

    ``own_columns`` are the further columns of the user's list of clusters.
    """

    settings: dict[str, Any]
    notes: Sequence[str]
    model: HaloModel | None = None
    why_no_richness: str = ""
    tables: dict[str, Table] = field(default_factory=dict)
    own_columns: Table | None = None
    found: bool = False


def classify_galaxies(
    survey: Survey, clusters: Columns, origin: Origin, setup: Setup
) -> MembersResult:
    """From clusters with masses to every galaxy's orbit class and host, and the result."""
    galaxies = measure_galaxies(survey, clusters, origin.model, origin.found, setup)
    hosts = galaxies.hosts(clusters)
    listed = take(clusters, slice(np.count_nonzero(clusters["is_listed"])))
    listed |= galaxies.listed | {"flags": listed["flags"] | galaxies.listed["flags"]}
    if card := setup.card:
        unlike = np.array([not card.holds_at(z) for z in listed["z"]], bool)
        catalogue.raise_flag(listed, "redshift_outside_calibration", unlike & listed["is_host"])

    neighbours, on_neighbours = unlisted.describe(clusters, galaxies.links, setup.cosmology)
    notes = list(origin.notes)
    if not origin.found:  # the group finder's lighter groups are no surprise
        links = galaxies.links
        catalogue.raise_flag(listed, "neighbour", links["cluster"][links["matters"]])
        notes += on_neighbours

    table = tables.cluster_table(listed, origin.settings["richness"], origin.found, setup)
    notes += [*survey.notes, *tables.add_own_columns(table, origin.own_columns)]
    further = origin.tables | tables.diagnostic_tables(listed["name"], galaxies.tables)
    if len(neighbours) or not origin.found:
        further |= unlisted.tables(table, neighbours)

    # The distribution of any galaxy properties in each class.
    populations = measure_populations(
        setup.properties,
        galaxies.pairs,
        table,
        host_log_m200c=hosts.log_m200c,
        weight=survey.weight,
        seed=setup.options.seed,
    )
    richness: dict[str, Any] = {"reason": origin.why_no_richness} if origin.why_no_richness else {}
    if origin.model:
        richness = {**origin.model.summary(), "reason": None}
    measured = Measurements(
        survey,
        listed,
        table,
        galaxies.pairs,
        hosts,
        populations,
        further,
        richness,
        _why_no_halo_masses(survey, origin),
        notes,
    )
    return make_result(measured, origin.settings, origin.found, setup)


def _why_no_halo_masses(survey: Survey, origin: Origin) -> str:
    """Why the galaxies that are in no group have no halo mass, or ``""``."""
    if survey.brightness is None:
        return "the survey has no magnitudes or stellar masses"
    if origin.model is None:
        return "they are calibrated on richness, which was not used"
    return "" if origin.model.centrals else "too few galaxies have a magnitude or stellar mass"


def _check_depth(survey: Survey) -> None:
    z, (near, far) = survey.z[survey.used], REDSHIFTS
    count = np.count_nonzero((z > near) & (z < far))
    require(
        count >= FEWEST,
        f"To find groups takes at least {FEWEST} galaxies between z = {near} and {far:g}, and this "
        f"survey has {count} of {len(z):,} there. Any nearer, and a group's own motion hides its "
        "distance: for such a cluster use members, with its `distance`.",
    )


def _checked_min_mass(given: float | Quantity) -> float:
    min_mass, (low, high) = value_of(given, "Msun", "min_mass"), _MIN_MASS_RANGE
    require(
        low <= min_mass <= high,
        f"`min_mass` = {min_mass:g} must be {low:g} to {high:g} Msun, with no h, like 3e13.",
    )
    return min_mass


def _notes(survey: Survey, groups: Columns, min_mass: float, setup: Setup) -> list[str]:
    notes = []
    if n_unlisted := np.count_nonzero(~groups["is_listed"]):
        notes.append(
            f"{n_unlisted:,} groups below {min_mass:.2g} Msun are not listed. Those above "
            f"{_MIN_MASS_RANGE[0]:.2g} are in the table of neighbours."
        )
    if survey.selection.problem and len(groups["z"]) < relations.FEWEST:
        notes.append(
            "Without a mean density the group finder can miss a cluster that fills the field, or "
            "split it. For a field around a known cluster, use members."
        )
    if setup.star_forming >= 1:
        notes.append(
            "The galaxies are, or seem to be, star-forming ones alone. Clusters' cores hold few of "
            "them, so even rich clusters may be missed or come in pieces. Use all the galaxies if "
            "you have them."
        )
    return notes
