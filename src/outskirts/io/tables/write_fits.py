"""FITS tables. Astropy copies a table several times to write it, so NumPy packs a long one."""

import io
import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table

from outskirts.io.folder import strict
from outskirts.io.tables.files import FITS_META
from outskirts.io.tables.pieces import Uneven


def whole(table: Table, path: Path) -> None:
    """Write any table whose text has one width in each column."""
    _prepared(table).write(path, format="fits")


def in_pieces(pieces: Iterable[Table], count: int, path: Path, widths: dict[str, int]) -> bool:
    """Write ``count`` rows, unless some text proves wider than the first piece's.

    ``widths`` is kept up to date, so that the next attempt has room.
    """
    prepared = (_prepared(piece, widths) for piece in pieces)
    first = next(prepared)
    layout, narrow, image = _layout(first), dict(widths), io.BytesIO()
    first[:1].write(image, format="fits")
    header = fits.getheader(io.BytesIO(image.getvalue()), 1)
    header["NAXIS2"] = count
    with fits.StreamingHDU(str(path), header) as stream:  # of a Path it would use only the name
        stream.write(_rows(first, layout))
        del first
        for piece in prepared:
            if _layout(piece) != layout:
                if widths == narrow:
                    raise Uneven
                return False
            stream.write(_rows(piece, layout))
    return True


def _layout(table: Table) -> np.dtype:
    """A row as FITS has it."""
    fields = []
    for place, column in enumerate(table.itercols()):
        plain = isinstance(column, Column) and column.dtype.kind in "biufS" and column.dtype != "f2"
        if not plain or (isinstance(column, MaskedColumn) and _has_own_mask(column)):
            raise Uneven
        stored = "S1" if column.dtype == bool else column.dtype.newbyteorder(">")
        fields.append((f"f{place}", stored, column.shape[1:]))
    return np.dtype(fields)


def _has_own_mask(column: MaskedColumn) -> bool:
    return column.info.serialize_method["fits"] == "data_mask"


def _rows(table: Table, layout: np.dtype) -> np.ndarray:
    rows = np.empty(len(table), layout)
    for field, column in zip(layout.names or (), table.itercols(), strict=True):
        kind = column.dtype.kind
        values = np.asarray(np.ma.filled(column, np.nan if kind == "f" else None))
        if kind == "b":
            values = np.where(values, b"T", b"F")
        elif kind == "u" and values.itemsize > 1:  # stored as signed, less half the range
            values = values ^ values.dtype.type(1 << (8 * values.itemsize - 1))
        rows[field] = values
    return rows.view(np.uint8)


def _prepared(table: Table, widths: dict[str, int] | None = None) -> Table:
    """In pieces, which have ``widths``, a column is laid out as if some of it were masked."""
    ready = Table(table, copy=False).copy(copy_data=False)
    meta = strict(dict(table.meta))
    ready.meta = {k: v for k, v in meta.items() if _fits_in_a_card(k, v)}
    ready.meta[FITS_META] = json.dumps(meta, default=str).replace("'", r"\u0027")
    for name in ready.colnames:
        column, kind = ready[name], ready[name].dtype.kind
        if column.dtype == np.int8:  # Astropy would write it as true or false
            ready[name] = column.astype(np.int16)
        if kind == "U":
            ready[name] = _ascii(column, {} if widths is None else widths)
        elif isinstance(column := ready[name], MaskedColumn):
            if not (column.mask.any() or (widths is not None and kind == "i")):
                ready[name] = column.filled()
            elif kind == "i" and not (column == np.iinfo(column.dtype).min).any():
                column.fill_value = np.iinfo(column.dtype).min  # Astropy's 999999 may be an ID
            elif kind in "biu":
                column.info.serialize_method["fits"] = "data_mask"
    return ready


def _ascii(column: Column, widths: dict[str, int]) -> Column:
    text = np.ascontiguousarray(np.ma.filled(column, ""), column.dtype.newbyteorder("="))
    letters = text[..., None].view(np.uint32)
    if letters.max(initial=0) > 127:
        raise ValueError(f"FITS holds only ASCII text, and column {column.name!r} has other")
    width = widths[column.name] = max(widths.get(column.name, 1), letters.shape[-1])
    cells = np.zeros((*text.shape, width), np.uint8)
    cells[..., : letters.shape[-1]] = letters
    about = {key: getattr(column, key) for key in ("unit", "description", "format", "meta")}
    return Column(cells.view(f"S{width}")[..., 0], copy=False, **about)


def _fits_in_a_card(key: str, value: object) -> bool:
    simple = isinstance(value, int | float) or (isinstance(value, str) and value.isprintable())
    return (
        simple
        and bool(re.fullmatch(r"\w+", key))
        and len(pair := f"{key}{value}") < 64
        and pair.isascii()
    )
