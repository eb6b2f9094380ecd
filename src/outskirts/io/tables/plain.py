"""Whatever a library or a user hands over, as a table of plain columns."""

import copy
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
from astropy import units
from astropy.table import Column, MaskedColumn, Table, serialize

from outskirts.core.errors import require

WIDE = 64  # characters; text with a longer cell is not padded to its length
NOTES = "outskirts_notes"  # in a table's metadata: what the reader passed over
_AS_TEXT = (str, bytes, datetime.date, datetime.time, Decimal)  # among Python's objects


def from_frame(frame: pd.DataFrame) -> Table:
    """A DataFrame's columns, and its index if that has a name."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    require(len(set(names)) == len(names), f"Two columns have the same name: {', '.join(names)}.")
    return Table([_from_series(values) for _, values in frame.items()], names=names, copy=False)


def _from_series(series: pd.Series) -> Column:
    """A plain array with a mask, by a route on which no whole number passes through a float."""
    if isinstance(series.dtype, np.dtype) and not series.dtype.isnative:  # as from a FITS file
        series = series.astype(series.dtype.newbyteorder("="))
    blank = series.isna().to_numpy()
    series = series[~blank] if blank.any() else series
    if isinstance(series.dtype, pd.StringDtype):  # each distinct word is converted once
        codes, words = pd.factorize(series)
        is_wide = len(series) and _is_wide(series.str.len().to_numpy(int))
        kept = np.array(words.tolist(), object if is_wide else str)[codes]
    else:
        kept = series.infer_objects().to_numpy()
    if kept.dtype.kind == "O" and len({np.shape(v) for v in kept[:1000]} - {()}) == 1:
        kept = np.stack(list(kept))
    if kept.dtype.kind not in "biufU":
        kept = compact(kept)
    if not blank.any():
        return Column(kept)
    filler = {"f": np.nan, "U": "", "O": ""}.get(kept.dtype.kind, 0)
    column = MaskedColumn(np.full((len(blank), *kept.shape[1:]), filler, kept.dtype), mask=True)
    column[~blank] = kept
    return column


def compact(values: np.ndarray) -> np.ndarray:
    """Values as text of one width, or as Python strings if a few long cells would set the width."""
    if values.dtype.kind != "O" or values.ndim > 1 or not len(values):
        return values.astype(str)
    text = [
        value.decode(errors="replace") if type(value) is bytes else str(value) for value in values
    ]
    return np.array(text, object if _is_wide(np.fromiter(map(len, text), int)) else str)


def _is_wide(lengths: np.ndarray) -> bool:
    return bool(lengths.max() > WIDE + 2 * lengths.mean())


def plain(table: Table) -> Table:
    """Plain columns in this machine's byte order, with text as text and units understood."""
    table = Table(table, copy=False)
    table.meta = copy.deepcopy(table.meta)
    if table.has_mixin_columns:  # a SkyCoord becomes NAME.ra and NAME.dec, in ICRS
        from astropy.coordinates import SkyCoord

        for name in [name for name in table.colnames if isinstance(table[name], SkyCoord)]:
            place, at = table[name].icrs.spherical, table.colnames.index(name)
            del table[name]
            angles = [place.lon.deg * units.deg, place.lat.deg * units.deg]
            table.add_columns(angles, [at, at], [f"{name}.ra", f"{name}.dec"])
        table = Table(serialize.represent_mixins_as_columns(table), meta=table.meta, copy=False)
        table.meta.pop("__serialized_columns__", None)
    for name in table.colnames:
        if table[name].shape[1:] == (1,):
            table[name] = table[name][:, 0]
        column, values = table[name], np.asarray(table[name])
        if isinstance(column.unit, units.UnrecognizedUnit):  # such as Msun, which FITS lacks
            column.unit = units.Unit(column.unit.name, parse_strict="silent")
        blank = np.ma.getmaskarray(column) if values.dtype == object else False
        if values.dtype.kind == "O" and all(isinstance(v, _AS_TEXT) for v in values[~blank]):
            values = compact(np.where(blank, "", values))
        elif values.dtype.kind == "S":
            if values.tobytes().isascii():
                values = values.astype(str)
            else:
                values = np.array([decoded(cell) for cell in values.tolist()])
        elif values.dtype.kind in "Mm":  # dates and durations, which HDF5 and FITS cannot hold
            values = np.array(values.astype(str).tolist())
        elif not values.dtype.isnative:
            table[name] = column.astype(column.dtype.newbyteorder("="))
            continue
        else:
            continue
        mask = {"mask": column.mask} if isinstance(column, MaskedColumn) else {}
        about = {"unit": column.unit, "description": column.description, "meta": column.meta}
        table.replace_column(name, type(column)(values, **about, **mask), copy=False)
    return table


def decoded(data: bytes) -> str:
    """Text, decoded by its byte-order mark, or else by the first valid encoding."""
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup)
