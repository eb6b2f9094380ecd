"""Labelled galaxy-cluster pairs as a table: ECSV, FITS, Parquet, or a user's own."""

import json
from dataclasses import astuple
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
import pandas as pd
from astropy.table import Column, Table

from outskirts.catalogue.simulation import Cut
from outskirts.errors import InputError, require
from outskirts.formats.atomic import atomic
from outskirts.formats.tables import read_table, write_table
from outskirts.membership.features import FEATURES, check_values, parse_scales
from outskirts.membership.pairs import BACKGROUND, CLASSES, Pairs, Scales

FORMAT_VERSION = 1
ENDINGS = (".ecsv", ".fits", ".parquet")

_REQUIRED = ("cluster_id", "r", "v", "label")
_KNOWN = ("cluster_id", "galaxy_id", "axis", *FEATURES, "label")
_UNITS = {"ssfr": u.yr**-1, "host_mass": u.Msun}
_LABELS = {name: i for i, name in enumerate(CLASSES)} | {"interloper": BACKGROUND, "": -1}


def pairs_table(pairs: Pairs) -> Table:
    """The pairs with their labels in words, and all else that is known of them as metadata."""
    columns = pairs.columns | {"label": np.array(CLASSES)[pairs.columns["label"]]}
    meta = {  # no key is longer than FITS allows
        "pairsver": FORMAT_VERSION,
        "scales": pairs.scales,
        "source": pairs.source,
        "classes": pairs.definition,
        "redshift": None if pairs.redshift is None else float(pairs.redshift),
        "mock": bool(pairs.mock),
        "cuts": json.dumps([astuple(cut) for cut in pairs.cuts], default=int),
    }
    return Table(
        [
            Column(values, name, unit=_UNITS.get(name), copy=False)
            for name, values in columns.items()
        ],
        meta={key: value for key, value in meta.items() if value is not None},
        copy=False,
    )


def write_pairs(pairs: Pairs, path: Path) -> None:
    """Write the pairs, whole or not at all, in the format that the ending names."""
    require(path.suffix.lower() in ENDINGS, f"{path} must end in {', '.join(ENDINGS)}.")
    with atomic(path) as partial:
        write_table(pairs_table(pairs), partial)


def read_pairs(source: Any, scales: str | None = None) -> Pairs:
    """Check and convert a file, a folder that holds ``pairs.*``, or a table in memory.

    Rows that lack a cluster, radius, velocity or label are dropped, and counted in ``cuts``.
    """
    table, place = _open(source)
    meta = {str(key).lower(): value for key, value in table.meta.items()}
    try:
        version, redshift = int(meta.get("pairsver", 1)), meta.get("redshift")
        redshift = None if redshift is None else float(redshift)
        cuts = tuple(Cut(*cut) for cut in json.loads(meta.get("cuts", "[]")))
    except (TypeError, ValueError) as error:
        raise InputError(f"Mend pairsver, redshift or cuts in the metadata of {place}.") from error
    require(
        version <= FORMAT_VERSION,
        f"{place} has pairs format {version}, from a newer Outskirts. Upgrade to open it.",
    )
    found = _find_columns(table, place)
    stated = _scales(meta.get("scales"), scales, place)
    columns = {name: _convert(name, column, place) for name, column in found.items()}
    check_values(columns, stated)
    whole = np.isfinite(columns["r"]) & np.isfinite(columns["v"]) & (columns["label"] >= 0)
    whole &= ~_blank(found["cluster_id"])
    require(whole.any(), f"{place} has no row with all of {', '.join(_REQUIRED)}.")
    if not whole.all():
        columns = {name: values[whole] for name, values in columns.items()}
        cuts += (Cut("pairs", "no cluster, r, v or label", int(np.sum(~whole)), int(whole.sum())),)
    return Pairs(
        columns,
        stated,
        source=str(meta.get("source") or Path(place).name),
        definition=str(meta.get("classes", "")),
        redshift=redshift,
        mock=str(meta.get("mock")).lower() == "true",
        cuts=cuts,
    )


def as_numbers(name: str, column: Any, place: str) -> np.ndarray:
    """A feature as floats in our unit, with NaN where it is missing."""
    unit, wanted = getattr(column, "unit", None), _UNITS.get(name, u.one)
    require(
        unit is None or unit.is_equivalent(wanted),
        f"{name} in {place} has the unit {unit}, but must be "
        + (f"in {wanted}." if name in _UNITS else "a pure number, in its cluster's own scales."),
    )
    try:
        values = np.asarray(np.ma.asarray(column).astype(float, copy=False).filled(np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} in {place} must hold numbers only ({error}).") from error
    return values if unit is None else values * unit.to(wanted)


def _open(source: Any) -> tuple[Table, str]:
    if not isinstance(source, str | Path):
        try:
            frame = isinstance(source, pd.DataFrame)
            return Table.from_pandas(source) if frame else Table(source, copy=False), "the table"
        except (TypeError, ValueError) as error:
            raise InputError(f"The pairs must be a file name or a table ({error}).") from error
    path = Path(source)
    if path.is_dir():
        files = [
            path / f"pairs{ending}" for ending in ENDINGS if (path / f"pairs{ending}").exists()
        ]
        require(len(files) == 1, f"{path} holds {len(files)} pairs tables. Name the file itself.")
        path = files[0]
    return read_table(path), str(path)


def _find_columns(table: Table, place: str) -> dict[str, Column]:
    found: dict[str, Column] = {}
    for title in table.colnames:
        name = "_".join(title.lower().split())
        if name in _KNOWN:
            require(name not in found, f"{place} has two columns named {name}. Rename one.")
            require(table[title].ndim == 1, f"{title} in {place} must have one value per row.")
            found[name] = table[title]
    missing = ", ".join(name for name in _REQUIRED if name not in found)
    require(
        not missing,
        f"{place} lacks the columns {missing}. Pairs need {', '.join(_REQUIRED)}; "
        f"it has {', '.join(table.colnames[:30]) or 'none'}.",
    )
    return found


def _scales(stored: str | None, given: str | None, place: str) -> Scales:
    stated = [parse_scales(text) for text in (stored, given) if text]
    require(
        stated,
        f"Nothing says what r and v in {place} are measured in. Add --scales r200m,vc or "
        "--scales r200c,sigma (in Python, scales=...).",
    )
    require(
        stated[0] == stated[-1],
        f"The metadata of {place} give its scales as {stated[0]}, not {stated[-1]}. "
        "--scales converts nothing; leave it out.",
    )
    return stated[0]


def _convert(name: str, column: Column, place: str) -> np.ndarray:
    if name in FEATURES:
        return as_numbers(name, column, place)
    values = np.asarray(column)
    if name != "label":
        return np.strings.strip(values.astype(str)) if values.dtype.kind in "OSU" else values
    words, inverse = np.unique(
        values.astype(str) if values.dtype == object else values, False, True
    )
    words = np.strings.lower(np.strings.strip(words.astype(str)))
    codes = np.array([_LABELS.get(word, -2) for word in words], np.int8)[inverse]
    codes[_blank(column)] = -1
    if np.any(codes == -2):
        row = int(np.argmax(codes == -2))
        raise InputError(
            f"Row {row + 1} of {place} has the label {str(words[inverse[row]])!r}. "
            f"Labels are the words {', '.join(CLASSES)}."
        )
    return codes


def _blank(column: Column) -> np.ndarray:
    values, masked = np.asarray(column), np.ma.getmaskarray(column)
    if values.dtype.kind in "SU":
        return masked | (np.strings.str_len(values) == 0)
    return masked | np.isnan(values) if values.dtype.kind == "f" else masked
