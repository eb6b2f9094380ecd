"""An observer's redshift catalogue, with the rows that must not be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from astropy.table import Table
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from outskirts.core.cosmology import LIGHT
from outskirts.core.errors import InputError, require
from outskirts.core.flags import ROW
from outskirts.core.sphere import directions
from outskirts.io.tables.access import TableSource, as_table, find_column, numeric_column
from outskirts.io.tables.expressions import passes
from outskirts.io.tables.files import NOTES
from outskirts.survey import positions, quality, velocities
from outskirts.survey.columns import named, only

# Two rows are one galaxy within either pair of limits, in arcseconds and km/s.
SAME_PLACE = (1.0, 1000.0)
SAME_VELOCITY = (5.0, 150.0)

_NEEDED = ("ra", "dec", "redshift", "cz")
_OPTIONAL = ("redshift_error", "cz_error", "weight", "type", "redshift_kind", "warning", "quality")
_ALIASES = {"z": "redshift", "z_error": "redshift_error", "velocity": "cz"}


@dataclass(frozen=True)
class Spectra:
    """A redshift catalogue. Every array has one value for each row of ``table``.

    ``ra`` and ``dec`` are in degrees; they and ``z`` are NaN where there is no usable value.
    ``z_error`` and ``weight`` are finite throughout. ``unused`` maps each flag that some row has
    to the mask of those rows. ``columns`` maps each role to the column that filled it.
    """

    table: Table
    ra: np.ndarray
    dec: np.ndarray
    z: np.ndarray
    z_error: np.ndarray | None
    weight: np.ndarray | None
    unused: dict[str, np.ndarray]
    columns: dict[str, str]
    notes: tuple[str, ...]
    brightness: np.ndarray | None = field(default=None, kw_only=True)

    @property
    def used(self) -> np.ndarray:
        """The mask of rows with no flag."""
        return _unflagged(self.unused, len(self.table))


def read_spectra(
    source: TableSource,
    *,
    columns: Mapping[str, str] | None = None,
    where: str | None = None,
    centres: Sequence[tuple[float, float]] = (),
) -> Spectra:
    """Read galaxies' positions and redshifts, and flag the rows that a fit must not use.

    ``columns`` maps a role to its column's name or number, or an optional role to ``"none"``;
    other roles are found by name. ``where`` keeps the rows for which a comparison is true.
    ``centres`` are places, in degrees, that the catalogue is expected to cover.

    Examples
    --------
    >>> galaxies = {"RA": [150.0, 150.1], "Dec": [2.0, 2.1], "z": [0.0812, 0.0794], "nQ": [4, 2]}
    >>> read_spectra(galaxies).used.tolist()
    [True, False]
    """
    table = as_table(source, suits=is_catalogue, numbered=True)
    notes = list(table.meta.pop(NOTES, ()))
    require(len(table), "The table of galaxies has no rows.")
    chosen = _check_roles(table, columns or {})
    ra, dec, found = positions.read_positions(table, chosen, notes, centres)
    z, role, name = velocities.read_redshifts(table, chosen)
    require(name not in found.values(), f"Column {name!r} cannot be a position and the {role}.")
    found[role] = name
    if role == "cz":
        notes.append(f"Column {name!r} was read as cz, in km/s unless it states a unit.")

    unused = {flag: np.zeros(len(table), bool) for flag in ROW}
    unused |= {"no_position": np.isnan(ra), "no_redshift": np.isnan(z)}
    passed, cut = (np.ones(len(table), bool), ()) if where is None else passes(table, where)
    marks = quality.marked(table, chosen, name, cut)
    for rule, column, bad in marks:
        if count := (bad & _unflagged(unused, len(table))).sum():
            notes.append(f"Column {column!r} ({rule.meaning}) removed {count:,} as {rule.flag}.")
        unused[rule.flag] |= bad
        found.setdefault(rule.role, column)
    unused["failed_where"] = ~passed

    weight = None
    if weights := chosen["weight"] if "weight" in chosen else _find_weight(table):
        found["weight"], weight = weights, numeric_column(table, weights)
        unused["no_weight"] = ~(np.isfinite(weight) & (weight > 0))
        weight[unused["no_weight"]] = 0
    z_error = _read_errors(table, chosen, found, role)
    unused["imprecise_redshift"] = quality.imprecise(z, z_error)
    unused["rounded_redshift"], floor = _rounded(z, z_error, _unflagged(unused, len(table)), notes)
    usable = _unflagged(unused, len(table))
    if not usable.any():
        counts = ", ".join(f"{mask.sum():,} {flag}" for flag, mask in unused.items() if mask.any())
        read = ", ".join(f"{role}={name}" for role, name in found.items())
        check = "`where`, and that the columns" if where else "that the columns"
        raise InputError(
            f"No row can be used ({counts}). Check {check} hold positions and spectroscopic "
            f"redshifts: {read}."
        )
    unused["repeat_spectrum"] = _repeats(ra, dec, z, z_error, np.flatnonzero(usable))

    has_errors, blank = bool({"redshift_error", "cz_error"} & set(found)), np.isnan(z_error)
    spectra = z_error[usable & (LIGHT * z_error <= quality.SPECTRUM_KM_S * (1 + z))]
    z_error[blank] = typical = np.median(spectra) if len(spectra) else 0
    if has_errors and (count := (blank & usable).sum()):
        notes.append(f"{count:,} row(s) have no error, and were given {LIGHT * typical:.0f} km/s.")
    heeded = {*found.values(), *cut, *(column for _, column, _ in marks), *named(table, "rvztype")}
    if others := quality.unheeded(table, heeded):
        notes.append(
            f"Not used, though named like a mark of quality: {', '.join(map(repr, others))}. "
            "If one tells bad redshifts from good, cut on it with `where`."
        )
    errors = np.maximum(z_error, floor) if has_errors or floor.any() else None
    unused = {flag: mask for flag, mask in unused.items() if mask.any()}
    return Spectra(table, ra, dec, z, errors, weight, unused, found, tuple(notes))


def is_catalogue(table: Table) -> bool:
    """Whether this is the one to read among a file's tables."""
    return bool(positions.candidates(table, "ra") and velocities.redshift_like(table))


def _unflagged(unused: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    return ~np.any([np.zeros(rows, bool), *unused.values()], axis=0)


def _check_roles(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """The user's choices under their proper names, with ``""`` for a role that is switched off."""
    chosen = {}
    for given, name in columns.items():
        role = _ALIASES.get(given.strip().lower(), given.strip().lower())
        roles = _NEEDED + _OPTIONAL
        require(role in roles, f"{given!r} is not a column's role. Use {', '.join(roles)}.")
        off = role in _OPTIONAL and str(name).lower() in ("", "none")
        parts = (
            str(name).split(",")
            if role in ("ra", "dec") and name not in table.colnames
            else [str(name)]
        )
        chosen[role] = "" if off else "\t".join(_column(table, part) for part in parts)
    return chosen


def _column(table: Table, name: str) -> str:
    """The column of this name, or with this number, counting from 1."""
    if (
        name.strip().isdecimal()
        and name not in table.colnames
        and 0 < int(name) <= len(table.columns)
    ):
        return str(table.colnames[int(name) - 1])
    return find_column(table, name)


def _find_weight(table: Table) -> str | None:
    return only(named(table, "(completeness)?weight"), "weight")


def _read_errors(
    table: Table, chosen: Mapping[str, str], found: dict[str, str], role: str
) -> np.ndarray:
    """Errors in z, NaN where there is none. Their column joins ``found``."""
    given = [error for error in ("cz_error", "redshift_error") if error in chosen]
    kind = max(given, key=lambda error: bool(chosen[error]), default=f"{role}_error")
    name = chosen[kind] if given else only(velocities.find_error(table, found[role]), kind)
    if not name:
        return np.full(len(table), np.nan)
    found[kind] = name
    return velocities.read_errors(table, name, "cz" in (role, kind[:2]))


def _rounded(
    z: np.ndarray, z_error: np.ndarray, usable: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows too rounded to use, and the error that rounding alone gives the others.

    Among precise redshifts, those with few decimals and no error are mostly estimates.
    """
    two, three = (quality.rounded_to(np.where(usable, z, np.nan), d) for d in (2, 3))
    is_mixed = np.sum(usable & ~three) >= max(5, usable.sum() / 10)
    dropped = (two | (three & is_mixed)) & np.isnan(z_error)
    if dropped.any():
        notes.append(
            f"{dropped.sum():,} redshifts are rounded to {3 if is_mixed and three.any() else 2} "
            "decimals or fewer, and were removed. To keep them, give each an error."
        )
    return dropped, np.select([two, three], [0.01, 0.001]) / np.sqrt(12)


def _repeats(
    ra: np.ndarray, dec: np.ndarray, z: np.ndarray, z_error: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Of these rows, all but the best one of each galaxy."""
    repeat = np.zeros(len(z), bool)

    def keep_best(rows: np.ndarray, galaxy: np.ndarray) -> None:
        order = np.lexsort((rows, z_error[rows], galaxy))
        repeat[rows[order]] = np.diff(galaxy[order], prepend=-1) == 0

    # Equal positions are searched once: a thousand copies of one would make half a million pairs.
    sites, site = np.unique(ra[rows] + 1j * dec[rows], return_inverse=True)
    near, arcsec = _pairs(directions(sites.real, sites.imag))
    crowded = (np.bincount(site) > 1)[site] | np.isin(site, near)
    rows, place = rows[crowded], _groups(near[arcsec <= SAME_PLACE[0]], len(sites))[site[crowded]]
    order = np.lexsort((z[rows], place))
    rows, place = rows[order], place[order]
    gap = LIGHT * np.diff(np.log1p(z[rows]), prepend=0)
    keep_best(rows, np.cumsum((np.diff(place, prepend=-1) != 0) | (gap > SAME_PLACE[1])))

    rows = rows[~repeat[rows]]
    near, _ = _pairs(directions(ra[rows], dec[rows]))
    gap = LIGHT * abs(np.diff(np.log1p(z[rows[near]]))[:, 0])
    keep_best(rows, _groups(near[gap <= SAME_VELOCITY[1]], len(rows)))
    return repeat


def _pairs(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that may be one galaxy, and their separations in arcseconds."""
    tree = KDTree(vectors, balanced_tree=False)
    near = tree.query_pairs(np.radians(SAME_VELOCITY[0] / 3600), output_type="ndarray")
    return near, 3600 * np.degrees(
        np.linalg.norm(vectors[near[:, 0]] - vectors[near[:, 1]], axis=1)
    )


def _groups(pairs: np.ndarray, count: int) -> np.ndarray:
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]
