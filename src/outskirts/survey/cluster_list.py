"""An observer's list of clusters: names, centres, redshifts and any known masses."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from astropy import units
from astropy.table import Table

from outskirts.core.errors import InputError, require
from outskirts.core.placeholders import is_code
from outskirts.io.tables.access import TableSource, as_table, numeric_column, text_column
from outskirts.io.tables.files import NOTES
from outskirts.survey import columns as sky
from outskirts.survey import positions, velocities

_MASSES = {"m200c": "m200c(rit)?", "m200m": "m200m(ean)?", "m500c": "m500c(rit)?"}
_RENAME = "Call the columns name, ra, dec and z (or cz, in km/s), and leave out their rivals."


@dataclass(frozen=True)
class ClusterList:
    """Centres in degrees, masses in Msun and their errors in dex; NaN where not given."""

    name: np.ndarray
    ra: np.ndarray
    dec: np.ndarray
    z: np.ndarray
    z_error: np.ndarray
    m200c: np.ndarray
    m200m: np.ndarray
    m200c_error: np.ndarray
    m200m_error: np.ndarray
    m500c: np.ndarray
    m500c_error: np.ndarray
    table: Table
    notes: tuple[str, ...] = ()


def read_clusters(source: TableSource, columns: Mapping[str, str] | None = None) -> ClusterList:
    """Read a list of clusters. One with no position or redshift has NaN there."""
    table = as_table(source, suits=lambda table: positions.candidates(table, "ra"))
    require(len(table), "The list of clusters has no rows.")
    used: set[str] = set()
    notes, masses = list(table.meta.get(NOTES, ())), {}
    try:
        ra, dec, _ = positions.read_positions(table, columns or {}, notes)
        z = z_error = np.full(len(table), np.nan)
        if _has_redshifts(table):
            z, role, name = velocities.read_redshifts(table, columns or _own_redshift(table))
            if errors := sky.only(velocities.find_error(table, name), f"{role}_error"):
                z_error = velocities.read_errors(table, errors, role == "cz")
        else:
            notes.append("The list of clusters has no redshifts under a name such as z or cz.")
        for name in _MASSES:
            masses[name], masses[f"{name}_error"] = _read_mass(table, name, used)
    except InputError as error:
        # `columns` is for the galaxies, so here the remedy is to rename.
        cause = re.sub(r"(Name|Choose) [^.]*`columns=[^.]*\.( If[^.]*\.)?", _RENAME, str(error))
        raise InputError(f"In the list of clusters: {cause}") from error
    for other in sky.named(table, r".*(mass|mvir|m200|m500).*"):
        if other not in used:
            notes.append(f"The clusters' column {other!r} was not used as a mass or its error.")
    z = np.where(z > 0, z, np.nan)
    names = _read_names(table)
    return ClusterList(names, ra, dec, z, z_error, **masses, table=table, notes=tuple(notes))


def _has_redshifts(table: Table) -> bool:
    """Under any name, such as z_lambda: to pass them over could fit another cluster."""
    others = [n for n in sky.named(table, "(z|redshift).+") if table[n].dtype.kind == "f"]
    return any(
        np.any(numeric_column(table, n) > 0) for n in velocities.redshift_like(table) + others
    )


def _own_redshift(table: Table) -> dict[str, str]:
    """A lone column such as z_cl, which in a table of galaxies would not be theirs."""
    own = sky.named(table, "(z|redshift)(cl|clus|clust|cluster|bcg)")
    alone = len(own) == 1 and set(velocities.redshift_like(table)) <= set(own)
    return {"redshift": own[0]} if alone else {}


def _read_names(table: Table) -> np.ndarray:
    found = sky.named(table, "name") + sky.named(table, "cluster(name|id)?|id|object(name)?|mainid")
    names = text_column(table, found[0]) if found else np.full(len(table), "")
    names = np.where(names == "", [f"cluster {row + 1}" for row in range(len(table))], names)
    twice = [str(name) for name, count in Counter(names).items() if count > 1]
    require(not twice, f"More than one cluster is named {', '.join(twice[:5])}. Rename or drop it.")
    return names


def _read_mass(table: Table, name: str, used: set[str]) -> tuple[np.ndarray, np.ndarray]:
    """Masses in Msun and errors in dex. The names of the columns that gave them join ``used``."""

    def column(pattern: str) -> str | None:
        found = sky.only(sky.named(table, pattern), name)
        used.add(found or "")
        return found

    def positive(values: np.ndarray) -> np.ndarray:
        return np.where(values > 0, values, np.nan)

    linear = f"{_MASSES[name]}(msun)?"
    logarithm, error_of = f"log(10)?{linear}", "{0}(err|error)|e{0}".format
    mass = error = np.full(len(table), np.nan)
    if source := column(linear):
        mass = positive(sky.values_in(table, source, units.Msun))
    elif source := column(logarithm):
        unit = sky.stated_unit(table, source)
        unit = getattr(unit, "physical_unit", unit)  # that of dex(Msun)
        scale = 1 if unit in (None, units.one, units.dex) else sky.factor(source, unit, units.Msun)
        values = numeric_column(table, source)
        mass = scale * 10 ** np.minimum(np.where(is_code(values), np.nan, values), 99)
    else:
        return mass, error
    require(
        not re.search(r"/ ?h\b|\bh(\^|\*\*)?[{(]?-1", table[source].description or ""),
        f"Column {source!r} is described with a factor of h. Give it in Msun, with no factor of h.",
    )
    wrong = np.flatnonzero((mass < 1e11) | (mass > 1e17))
    if len(wrong):
        raise InputError(
            f"Row {wrong[0] + 1} of {source!r} gives a mass of {mass[wrong[0]]:.3g} Msun, which no "
            f"cluster has. Give {name} in Msun with no h, like 5e14, or log_{name}, like 14.7."
        )
    if source := column(error_of(logarithm)) or column("masserror"):
        error = positive(numeric_column(table, source))
    elif source := column(error_of(linear)):
        error = positive(sky.values_in(table, source, units.Msun)) / mass / np.log(10)
    elif (low := column(f"{logarithm}p16")) and (source := column(f"{logarithm}p84")):
        error = positive(numeric_column(table, source) - numeric_column(table, low)) / 2
    require(
        not np.any((error < 1e-6) | (error > 3)),
        f"Column {source!r} cannot be the masses' errors. Give {name}_error in Msun, or "
        f"log_{name}_error in dex.",
    )
    if given := column("massgiven"):  # our own table of clusters: fit again what was fitted
        mass = np.where(numeric_column(table, given) > 0, mass, np.nan)
    return mass, error
