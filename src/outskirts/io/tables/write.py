"""Writing a table as ECSV, FITS or Parquet, with its metadata, units and masks."""

import io
import json
import os
import re
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
from astropy import units
from astropy.io import ascii, fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.exceptions import AstropyWarning

from outskirts.core.errors import InputError, require, warn
from outskirts.io.folder import strict
from outskirts.io.tables.files import FITS_META, require_pyarrow

MAX_PADDED = 10**8  # characters in one column
_PIECE = {"ecsv": 50_000, "fits": 5_000_000}  # cells at a time
_BLANK = [(ascii.masked, "")]

TableFormat = Literal["ecsv", "fits", "parquet"]


def check_table_format(table_format: TableFormat) -> None:
    """Refuse a format that cannot be written here. Call it before long work."""
    require(
        table_format in ("ecsv", "fits", "parquet"),
        f"Unknown table format {table_format!r}. Choose ecsv, fits or parquet.",
    )
    if table_format == "parquet":
        require_pyarrow()


def write_table(table: Table, path: Path) -> None:
    """Write a new file in the format that its ending names, with metadata, units and masks."""
    ending = path.suffix.lower().lstrip(".")
    check_table_format(ending)  # type: ignore[arg-type]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AstropyWarning)
            warnings.filterwarnings("ignore", "Keyword name .* is greater than 8|Card is too long")
            if ending == "ecsv":
                _write_ecsv(table, path)
            elif ending == "fits":
                _write_fits(_for_fits(_padded(table)), path)
            else:
                _padded(table).write(path, format="parquet")
    except (ValueError, TypeError, units.UnitsError, fits.VerifyError) as error:
        raise InputError(
            f"Cannot write {ending}: {str(error).rstrip('.')}. Choose another table format."
        ) from error
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(message)


def _padded(table: Table) -> Table:
    """With text of one width in each column, which is all that Astropy's binary writers take."""
    ready = Table(table, copy=False).copy(copy_data=False)
    for name in [name for name in table.colnames if table[name].dtype == object]:
        values = np.asarray(table[name])
        if all(isinstance(value, str) for value in values):
            if (longest := max(map(len, values), default=0)) * len(values) > MAX_PADDED:
                raise ValueError(
                    f"every cell of {name!r} would be padded to the {longest:,} characters of its "
                    "longest, which ECSV does not need"
                )
            ready[name] = table[name].astype(str)
    return ready


def _pieces(table: Table, ending: str) -> list[Table]:
    """A long table goes in pieces, since Astropy's writers make copies of what they are given."""
    rows = max(_PIECE[ending] // max(len(table.columns), 1), 1)
    whole = len(table) <= rows or any(  # these would not be laid out alike in every piece
        (c.info.dtype == object and not all(isinstance(value, str) for value in np.asarray(c)))
        or (np.ma.is_masked(c) and c.info.serialize_method[ending] == "data_mask")
        for c in table.itercols()
    )
    if whole:
        return [table]
    return [table[start : start + rows] for start in range(0, len(table), rows)]


def _write_ecsv(table: Table, path: Path) -> None:
    """Astropy's ECSV writer goes cell by cell, so its C writer adds the later pieces if it can."""
    with path.open("x", encoding="utf-8", newline="") as file:
        for count, piece in enumerate(_pieces(table, "ecsv")):
            if count and _is_plain(piece):
                cells = [c.astype(str) if c.dtype.char in "ef" else c for c in piece.itercols()]
                options = {"formats": dict.fromkeys(piece.colnames), "fill_values": _BLANK}
                ascii.write(Table(cells, copy=False), file, format="fast_no_header", **options)
                continue
            lines = ascii.Ecsv().write(piece.copy(copy_data=False))
            names = len(lines) - len(piece) - 1
            # Astropy leaves a first cell such as #12 bare, and every reader would skip that row.
            rows = [re.sub(r"\A#[^ ]*", r'"\g<0>"', line) for line in lines[names:]]
            text = rows[1:] if count else lines[:names] + rows
            file.writelines(line + os.linesep for line in text)


def _is_plain(table: Table) -> bool:
    columns = list(table.itercols())
    if not all(isinstance(c, Column) and c.ndim == 1 and c.dtype.kind in "biufU" for c in columns):
        return False
    return columns[0].dtype.kind != "U" or not (np.strings.find(columns[0].data, "#") >= 0).any()


def _write_fits(table: Table, path: Path) -> None:
    if len(pieces := _pieces(table, "fits")) == 1:
        table.write(path, format="fits")
        return

    def encoded(piece: Table) -> tuple[fits.Header, np.ndarray]:
        piece.write(image := io.BytesIO(), format="fits")
        with fits.open(io.BytesIO(data := image.getvalue())) as file:
            header, offset = file[1].header, file.fileinfo(1)["datLoc"]
        return header, np.frombuffer(data, np.uint8, header["NAXIS1"] * header["NAXIS2"], offset)

    header = encoded(pieces[0])[0]
    header["NAXIS2"] = len(table)
    with fits.StreamingHDU(str(path), header) as stream:  # of a Path it would use only the name
        for piece in pieces:
            stream.write(encoded(piece)[1])


def _for_fits(table: Table) -> Table:
    ready = Table(table, copy=False).copy(copy_data=False)
    meta = strict(dict(table.meta))
    ready.meta = {k: v for k, v in meta.items() if _fits_in_a_card(k, v)}
    ready.meta[FITS_META] = json.dumps(meta, default=str).replace("'", r"\u0027")
    for name in ready.colnames:
        column, kind = ready[name], ready[name].dtype.kind
        if kind == "U" and (np.ascontiguousarray(column).view(np.uint32) > 127).any():
            raise ValueError(f"FITS holds only ASCII text, and column {column.name!r} has other")
        if column.dtype == np.int8:  # Astropy would write it as true or false
            ready[column.name] = column = column.astype(np.int16)
        if isinstance(column, MaskedColumn) and column.mask.any() and kind in "biu":
            null = np.iinfo(column.dtype).min if kind == "i" else None
            if null is None or column.itemsize == 1 or (column == null).any():
                column.info.serialize_method["fits"] = "data_mask"
            else:
                column.fill_value = null  # Astropy's 999999 may be someone's ID
        elif isinstance(column, MaskedColumn) and kind == "U":
            ready[column.name] = column.filled("")
        elif isinstance(column, MaskedColumn) and not column.mask.any():
            ready[column.name] = column.filled()
        if kind == "U":  # now, so that the writer's copies of the table are smaller
            ready[name] = ready[name].astype(f"S{max(column.itemsize // 4, 1)}")
    return ready


def _fits_in_a_card(key: str, value: object) -> bool:
    simple = isinstance(value, int | float) or (isinstance(value, str) and value.isprintable())
    return (
        simple
        and bool(re.fullmatch(r"\w+", key))
        and len(pair := f"{key}{value}") < 64
        and pair.isascii()
    )
