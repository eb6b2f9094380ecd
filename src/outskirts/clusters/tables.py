"""The tables ``clusters`` and ``galaxies``: what each column means, and how they are filled."""

from collections.abc import Iterable, Mapping

import numpy as np
from astropy.table import Row, Table

from outskirts.clusters import catalogue
from outskirts.clusters.options import NETWORK, Setup
from outskirts.core import flags
from outskirts.core.cosmology import Cosmology, convert_mass
from outskirts.core.cuts import Columns, Cut, apply_cuts
from outskirts.core.sphere import angles, directions
from outskirts.diagnostics.measure import TABLES, cluster_columns, galaxy_columns
from outskirts.io.tables.headings import Heading, column, table_of
from outskirts.membership.model import Card
from outskirts.membership.orbits.pairs import BACKGROUND, CLASSES, INFALLING, ORBITING
from outskirts.survey.sky import rest_velocity
from outskirts.survey.survey import Survey

_FIT = {
    "name": Heading("The cluster's name"),
    "ra": Heading("The centre from which radii are measured", "deg"),
    "dec": Heading("The centre from which radii are measured", "deg"),
    "z": Heading("Fitted redshift; the given one where no cluster was found"),
    "z_error": Heading("Its standard deviation"),
    "z_given": Heading("The redshift that the fit started from"),
    "distance": Heading("The angular-diameter distance that was used", "Mpc"),
    "log_m200c": Heading("Median of log10 M200c / Msun, from all the evidence that was used"),
    "log_m200c_p16": Heading("Its 16th percentile"),
    "log_m200c_p84": Heading("Its 84th percentile"),
    "mass_given": Heading("Whether the mass was given instead of fitted"),
    "log_m200c_kinematic": Heading("log10 M200c / Msun from kinematics alone"),
    "log_m200c_kinematic_error": Heading("Half of its 68% interval"),
    "log_m200m": Heading("log10 M200m / Msun at the median mass, for an NFW halo"),
    "log_m500c": Heading("log10 M500c / Msun at the median mass, for an NFW halo"),
    "r200c": Heading("R200c at the median mass, physical", "Mpc"),
    "r200c_p16": Heading("Its 16th percentile", "Mpc"),
    "r200c_p84": Heading("Its 84th percentile", "Mpc"),
    "r200m": Heading("R200m at the median mass, physical", "Mpc"),
    "ra_fit": Heading("The centre that the galaxies suggest", "deg"),
    "dec_fit": Heading("The centre that the galaxies suggest", "deg"),
    "centre_offset": Heading("Its distance from the centre that was used", "Mpc"),
    "log_evidence": Heading("ln of the Bayes factor of a cluster over none"),
}
_RICHNESS = {
    "log_m200c_richness": Heading("log10 M200c / Msun from richness alone"),
    "log_m200c_richness_error": Heading("Half of its 68% interval"),
    "richness": Heading("Galaxies out to about R200m, for full coverage and the typical depth"),
    "coverage": Heading("The fraction of its galaxies that the footprint and redshift limits hold"),
}
GROUP_HEADINGS = {
    "p_real": Heading("Probability that most of its galaxies are most of one true halo's"),
    "n_galaxies": Heading("The galaxies whose halo it is, in the table environment"),
    "central_row": Heading("The input_row of its central galaxy, which is its galaxies' halo_id"),
    "log_luminosity": Heading(
        "log10 of those galaxies' summed luminosity, in Lsun if the band is r"
    ),
    "log_stellar_mass": Heading("log10 of their summed stellar mass, in the catalogue's unit"),
    "magnitude_gap": Heading("Between the brightest two of them", "mag"),
    "mean_density": Heading("The survey's mean comoving density of galaxies there", "1 / Mpc3"),
}
_DUPLICATE = Heading("The entry that stands for the same object", missing="")
_FLAGS = Heading("Reasons for care, separated by commas")

_FRAME = ("outskirts_radius", "outskirts_velocity")
_REFINED = tuple(f"p_{name}_given_" for name in CLASSES)
_PERCENTILES = {"_p16": "Its 16th percentile", "_p84": "Its 84th percentile"}
_PLACE = {
    "input_row": Heading("The row in the input, from 0"),
    "outskirts_cluster": Heading("The cluster's name"),
    "outskirts_flags": Heading("Why the row has no probabilities"),
    "outskirts_ra": Heading("The position as it was read, ICRS", "deg"),
    "outskirts_dec": Heading("The position as it was read, ICRS", "deg"),
    "outskirts_radius": Heading("Projected radius, physical", "Mpc"),
    "outskirts_velocity": Heading("Line-of-sight velocity in the cluster's frame", "km/s"),
    "outskirts_class": Heading("The likeliest class"),
}
_NETWORK = {
    **{f"p_{name}": Heading(f"Probability of being {name}") for name in CLASSES},
    "p_backsplash": Heading("The part of p_orbiting that is now outside R200m"),
    "other_host": Heading("Another cluster or group that it probably lies in", missing=-1),
    "r3d": Heading("Median of the 3D radius over R200m"),
    **{f"r3d{suffix}": Heading(text) for suffix, text in _PERCENTILES.items()},
    "infall_time": Heading("Median time since first entering R200m, if it has", "Gyr"),
    **{f"infall_time{suffix}": Heading(text, "Gyr") for suffix, text in _PERCENTILES.items()},
}


def fit_table(clusters: Columns, cosmology: Cosmology) -> Table:
    """A row for each cluster, with its centre, redshift, masses, radii and flags."""
    z, m200c, detected = clusters["z"], 10 ** clusters["log_m200c"], clusters["detected"]
    values = clusters | {
        "mass_given": np.isfinite(clusters["mass"]),
        "log_m200m": np.log10(convert_mass(m200c, z, cosmology, "200c", "200m")),
        "log_m500c": np.log10(convert_mass(m200c, z, cosmology, "200c", "500c")),
        "r200m": catalogue.r200m(clusters, cosmology),
        "centre_offset": np.where(detected, np.hypot(clusters["east"], clusters["north"]), np.nan),
        "duplicate_of": clusters["duplicate_of"].astype(str),
        "flags": catalogue.flag_text(clusters["flags"]),
    }
    values["ra_fit"], values["dec_fit"] = catalogue.fitted_centres(clusters)
    for suffix in "", "_p16", "_p84":
        values[f"r200c{suffix}"] = cosmology.radius(10 ** clusters[f"log_m200c{suffix}"], z, "200c")
    duplicates = {"duplicate_of": _DUPLICATE} if (values["duplicate_of"] != "").any() else {}
    table = table_of(values, _FIT | duplicates | {"flags": _FLAGS})
    table.meta = {"h0": round(100 * cosmology.h, 6), "omega_m": cosmology.omega_m}
    return table


def cluster_table(clusters: Columns, richness: bool, found: bool, setup: Setup) -> Table:
    """The `fit_table`, with the diagnostics, and any columns of richness and of found groups."""
    table = fit_table(clusters, setup.cosmology)
    table.meta["model"] = setup.card.name if setup.card else NETWORK
    groups = {name: each for name, each in GROUP_HEADINGS.items() if found and name in clusters}
    for name, heading in reversed((cluster_columns(setup.caustic) | groups).items()):
        table.add_column(column(clusters[name], name, heading), len(_FIT))
    values = clusters | {"richness": clusters.get("scaled_richness")}
    for name, heading in _RICHNESS.items():
        if richness or (found and name == "coverage"):
            known = values.get(name)
            known = np.full(len(table), np.nan) if known is None else known
            table.add_column(column(known, name, heading), table.colnames.index("log_m200m"))
    return table


def add_own_columns(clusters: Table, own: Table | None) -> list[str]:
    """Add a list's own columns after ours. Returns a note on any that had to be renamed."""
    taken, renamed = {name.lower() for name in clusters.colnames}, []
    for given in own.itercols() if own else ():
        name = given.info.name
        while name.lower() in taken:
            name = f"input_{name}"
        taken.add(name.lower())
        clusters[name] = given
        if name != given.info.name:
            renamed.append(repr(given.info.name))
    if not renamed:
        return []
    names = ", ".join(renamed[:5])
    if len(renamed) > 5:
        names += f" and {len(renamed) - 5} more"
    return [f"The list's own {names} now start with input_, since the output has such columns."]


def diagnostic_tables(names: np.ndarray, measured: Mapping[str, Columns]) -> dict[str, Table]:
    """Each table that the diagnostics gave for any of the clusters that have these names."""
    stacked = {}
    for title, values in measured.items():
        if len(values["cluster"]):
            stacked[title] = table_of(values, TABLES[title])
            stacked[title].add_column(names[values["cluster"]], 0, "cluster")
    return stacked


def pair_headings(card: Card | None) -> dict[str, Heading]:
    """The columns of the pairs that come from the network, or from a class model."""
    headings = {name: _PLACE[name] for name in _FRAME} | _NETWORK
    for name, _ in card.subclasses if card else ():
        headings[f"p_{name}"] = Heading(f"Probability of the model's class {name}")
    return headings


def galaxy_table(
    survey: Survey,
    clusters: Table,
    pairs: Columns,
    card: Card | None,
    host_names: np.ndarray,
    single: bool = False,
    input_rows: np.ndarray | None = None,
) -> Table:
    """A row for each pair; around a ``single`` cluster, for every row of the survey.

    ``host_names`` are those of all clusters, listed or not. Where the survey is only a part of the
    input, ``input_rows`` has each of its rows' place there.
    """
    headings = _galaxy_headings(pairs, card)
    added = {name: pairs[name] for name in ("row", "cluster", *headings) if name in pairs}
    if single and len(pairs["row"]) < len(survey.table):
        added = _every_row(survey, clusters[0], added, headings)
    rows = added["row"]
    raised = {"missing_value": np.isnan(added["p_orbiting"])}
    if single:
        raised = _row_flags(survey, clusters, pairs, single)
    added |= {
        "input_row": rows.astype(int) if input_rows is None else input_rows[rows],
        "outskirts_cluster": np.asarray(clusters["name"])[added["cluster"]],
        "outskirts_flags": flags.as_text(raised, len(rows)),
        "outskirts_ra": survey.ra[rows],
        "outskirts_dec": survey.dec[rows],
        "outskirts_class": _likeliest_class(added),
    }
    if "other_host" in added:
        added["other_host"] = named(host_names, added["other_host"])
    return with_our_columns(survey.table[rows], added, headings)


def named(names: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The names of these clusters. Where one is -1 it is masked, as a blank in a file is."""
    chosen, is_named = np.zeros(len(clusters), np.result_type(names, "U1")), clusters >= 0
    chosen[is_named] = names[clusters[is_named]]
    return np.ma.array(chosen, mask=~is_named, fill_value="")


def with_our_columns(table: Table, added: Columns, headings: Mapping[str, Heading]) -> Table:
    """The user's table with our columns after theirs."""
    for name, new in _renamed(table, headings).items():
        table.rename_column(name, new)
    for name, heading in headings.items():
        table.add_column(column(added[name], name, heading), copy=False)
    return table


def rename_notes(given: Table, pairs: Columns, card: Card | None) -> list[str]:
    """A note for each of the user's columns that has one of our names."""
    return [
        f"The input's column {name!r} is now {new!r}, since the output has its own."
        for name, new in _renamed(given, _galaxy_headings(pairs, card)).items()
    ]


def left_out(survey: Survey, clusters: Table, pairs: Columns, single: bool) -> tuple[Cut, ...]:
    """The survey's rows that have no probabilities. Each is counted once, under its first flag."""
    raised = _row_flags(survey, clusters, pairs, single)
    _, cuts = apply_cuts("rows", {flag: ~mask for flag, mask in raised.items()})
    return tuple(cut for cut in cuts if cut.removed)


def _likeliest_class(pairs: Columns) -> np.ndarray:
    orbiting, infalling, background = (pairs[f"p_{name}"] for name in CLASSES)
    likeliest = np.where(orbiting >= infalling, np.int8(ORBITING), np.int8(INFALLING))
    likeliest[background > np.maximum(orbiting, infalling)] = BACKGROUND
    likeliest[np.isnan(orbiting)] = len(CLASSES)
    return np.array([*CLASSES, ""])[likeliest]


def _galaxy_headings(pairs: Columns, card: Card | None) -> dict[str, Heading]:
    known = pair_headings(card) | galaxy_columns(caustic=True)
    refined = Heading("The probability, given the property too")
    known |= {name: refined for name in pairs if name.startswith(_REFINED)}
    return _PLACE | {name: heading for name, heading in known.items() if name in pairs}


def _renamed(given: Table, headings: Iterable[str]) -> dict[str, str]:
    """An earlier run's refined probabilities would pass for ours, and so are renamed too."""
    ours, new = {name.lower() for name in headings}, {}
    for name in given.colnames:
        if name.lower() in ours or name.startswith(_REFINED):
            new[name] = f"input_{name}"
            while new[name] in given.colnames:
                new[name] = f"input_{new[name]}"
    return new


def _row_flags(
    survey: Survey, clusters: Table, pairs: Columns, single: bool
) -> dict[str, np.ndarray]:
    """For each flag, the mask of the survey's rows that have it."""
    unpaired = np.ones(len(survey.table), bool)
    unpaired[pairs["row"]] = False
    if not single:
        return survey.unused | {"near_no_cluster": unpaired}
    missing = np.zeros(len(survey.table), bool)
    missing[pairs["row"]] = np.isnan(pairs["p_orbiting"])
    reason = "beyond_radius" if np.isfinite(clusters["log_m200c"][0]) else "no_cluster"
    raised = dict(survey.unused)
    for flag, rows in (reason, unpaired), ("missing_value", missing):
        raised[flag] = (rows & survey.used) | raised.get(flag, False)
    return raised


def _every_row(
    survey: Survey, row: Row, pairs: Columns, headings: Mapping[str, Heading]
) -> Columns:
    count = len(survey.table)
    columns = {name: heading.blank(count) for name, heading in headings.items() if name in pairs}
    angle = angles(directions(survey.ra, survey.dec), directions(row["ra"], row["dec"]))
    columns["outskirts_radius"][:] = angle * row["distance"]
    columns["outskirts_velocity"][:] = rest_velocity(survey.z, row["z"])
    for name, values in columns.items():
        values[pairs["row"]] = pairs[name]
    return columns | {"row": np.arange(count), "cluster": np.zeros(count, int)}
