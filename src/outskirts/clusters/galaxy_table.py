"""The table ``galaxies`` of `find_members`: the user's rows, with our columns after theirs."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from astropy.table import Table

from outskirts.clusters.analysis import Analysis, Heading
from outskirts.clusters.cluster_table import column
from outskirts.clusters.fitting import Fitted
from outskirts.core import flags
from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Columns, Cut, apply_cuts
from outskirts.core.sphere import angles, directions
from outskirts.membership.orbits.pairs import CLASSES
from outskirts.survey.sky import distance, rest_velocity
from outskirts.survey.survey import Survey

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
    "p_backsplash": Heading("Probability of being a backsplash galaxy"),
    "r3d": Heading("Median of the 3D radius over R200m"),
    **{f"r3d{suffix}": Heading(text) for suffix, text in _PERCENTILES.items()},
    "infall_time": Heading("Median time since first entering R200m, if it has", "Gyr"),
    **{f"infall_time{suffix}": Heading(text, "Gyr") for suffix, text in _PERCENTILES.items()},
}


def headings(analyses: Sequence[Analysis], subclasses: Iterable[str]) -> dict[str, Heading]:
    """The columns that have a value only for a classified galaxy."""
    fine = {f"p_{name}": Heading(f"Probability of the model's class {name}") for name in subclasses}
    return _NETWORK | fine | {k: v for one in analyses for k, v in one.galaxy_columns.items()}


def no_rows(wanted: Mapping[str, Heading]) -> Columns:
    """The columns of the classified galaxies, for when there are none."""
    where = {name: _PLACE[name] for name in ("outskirts_radius", "outskirts_velocity")}
    blank = {name: heading.blank(0) for name, heading in (where | dict(wanted)).items()}
    return blank | {"input_row": np.zeros(0, int), "cluster": np.zeros(0, int)}


def every_row(
    survey: Survey, found: Columns, wanted: Mapping[str, Heading], one: Fitted, cosmology: Cosmology
) -> tuple[Columns, tuple[Cut, ...]]:
    """Our columns for all the survey around one cluster, and the rows with no probabilities."""
    count, target, z = len(survey.table), one.target, one.fit.z
    columns = {"input_row": np.arange(count), "cluster": np.zeros(count, int)}
    for name, heading in wanted.items():
        columns[name] = heading.blank(count)
        columns[name][found["input_row"]] = found[name]
    angle = angles(directions(survey.ra, survey.dec), directions(target.ra, target.dec))
    columns["outskirts_radius"] = (angle * distance(z, cosmology)).astype(np.float32)
    columns["outskirts_velocity"] = rest_velocity(survey.z, z).astype(np.float32)
    unclassified = survey.used & np.isnan(columns["p_orbiting"])
    reached = np.isin(columns["input_row"], found["input_row"])
    raised = survey.unused | {
        "beyond_radius" if one.fit.has_mass else "no_cluster": unclassified & ~reached,
        "missing_value": unclassified & reached,
    }
    return _described(columns, raised, survey, [one]), _cuts(raised)


def near_rows(
    survey: Survey, found: Columns, fitted: Sequence[Fitted]
) -> tuple[Columns, tuple[Cut, ...]]:
    """Our columns for each galaxy near each cluster, and the rows that are not written."""
    far = np.ones(len(survey.table), bool)
    far[found["input_row"]] = False
    raised = {"missing_value": np.isnan(found["p_orbiting"])}
    return _described(found, raised, survey, fitted), _cuts(
        survey.unused | {"near_no_cluster": far}
    )


def joined(given: Table, added: Columns, wanted: Mapping[str, Heading]) -> tuple[Table, list[str]]:
    """The user's rows with our columns after theirs, and notes on any that were renamed."""
    table, notes, wanted = given[added["input_row"]], [], _PLACE | dict(wanted)
    ours = {name.lower() for name in wanted}
    refined = tuple(f"p_{name}_given_" for name in CLASSES)  # an earlier run's would pass for ours
    for name in [n for n in table.colnames if n.lower() in ours or n.startswith(refined)]:
        new = f"input_{name}"
        while new in table.colnames:
            new = f"input_{new}"
        table.rename_column(name, new)
        notes.append(f"The input's column {name!r} is now {new!r}, since the output has its own.")
    for name, heading in wanted.items():
        table.add_column(column(added[name], name, heading), copy=False)
    return table, notes


def owners(galaxies: Table, clusters: Table) -> np.ndarray:
    """Each galaxy's row in ``clusters``. Only the first of each run of names is looked up."""
    names = np.asarray(galaxies["outskirts_cluster"])
    starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]][: len(names)])
    places = {name: i for i, name in enumerate(clusters["name"].tolist())}
    first = np.array([places[name] for name in names[starts]], np.int32)
    return np.repeat(first, np.diff(starts, append=len(names)))


def _described(
    columns: Columns, raised: Mapping[str, np.ndarray], survey: Survey, fitted: Sequence[Fitted]
) -> Columns:
    rows, p = columns["input_row"], [columns[f"p_{name}"] for name in CLASSES]
    likeliest = np.where(np.isnan(p[0]), len(CLASSES), np.column_stack(p).argmax(axis=1))
    return columns | {
        "outskirts_cluster": np.array([one.target.name for one in fitted])[columns["cluster"]],
        "outskirts_flags": flags.as_text(raised, len(rows)),
        "outskirts_ra": survey.ra[rows],
        "outskirts_dec": survey.dec[rows],
        "outskirts_class": np.array([*CLASSES, ""])[likeliest],
    }


def _cuts(raised: Mapping[str, np.ndarray]) -> tuple[Cut, ...]:
    """Each row is counted once, under its first flag."""
    _, cuts = apply_cuts("rows", {flag: ~mask for flag, mask in raised.items()})
    return tuple(cut for cut in cuts if cut.removed)
