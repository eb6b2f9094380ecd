"""Writing a table as ECSV, FITS or Parquet, with its metadata, units and masks."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
from astropy import units
from astropy.io import ascii, fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.exceptions import AstropyWarning

from outskirts.core.errors import InputError, require, warn
from outskirts.io.tables import write_fits
from outskirts.io.tables.files import require_pyarrow
from outskirts.io.tables.pieces import Pieces, Uneven

MAX_PADDED = 10**8  # characters in one column
_SHORT, _TEXT_CELLS = 100, 400_000  # rows that are written whole, and cells of ECSV at a time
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


def write_table(table: Table | Pieces, path: Path) -> None:
    """Write a new file in the format that its ending names, with metadata, units and masks."""
    ending = path.suffix.lower().lstrip(".")
    check_table_format(ending)  # type: ignore[arg-type]
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AstropyWarning)
            warnings.filterwarnings("ignore", "Keyword name .* is greater than 8|Card is too long")
            _write(table if isinstance(table, Pieces) else Pieces.of(table), path, ending)
    except (ValueError, TypeError, units.UnitsError, fits.VerifyError) as error:
        raise InputError(
            f"Cannot write {ending}: {str(error).rstrip('.')}. Choose another table format."
        ) from error
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(message)


def _write(pieces: Pieces, path: Path, ending: str) -> None:
    if pieces.count > _SHORT and ending != "parquet" and not path.exists():
        widths: dict[str, int] = {}
        try:
            if ending == "ecsv":
                _write_ecsv(_small(pieces), path)
                return
            while not write_fits.in_pieces(
                (_padded(piece, pieces.count) for piece in pieces), pieces.count, path, widths
            ):
                path.unlink()
            return
        except Uneven:
            path.unlink(missing_ok=True)
    if ending == "ecsv":
        _write_ecsv([pieces()], path)
    elif ending == "fits":
        write_fits.whole(_padded(pieces(), pieces.count), path)
    else:
        _padded(pieces(), pieces.count).write(path, format="parquet")


def _padded(table: Table, count: int) -> Table:
    """With text of one width, as binary writers need. The file has ``count`` rows."""
    ready = Table(table, copy=False).copy(copy_data=False)
    for name in [name for name in table.colnames if table[name].dtype == object]:
        values = np.asarray(table[name])
        if all(isinstance(value, str) for value in values):
            if (longest := max(map(len, values), default=0)) * count > MAX_PADDED:
                raise ValueError(
                    f"every cell of {name!r} would be padded to the {longest:,} characters of its "
                    "longest, which ECSV does not need"
                )
            ready[name] = table[name].astype(str)
    return ready


def _small(pieces: Pieces) -> Iterator[Table]:
    """Astropy's text writers copy what they are given. The slow one gets one row."""
    for count, piece in enumerate(pieces):
        if any(
            (c.info.dtype == object and not all(isinstance(value, str) for value in np.asarray(c)))
            or (isinstance(c, MaskedColumn) and c.info.serialize_method["ecsv"] == "data_mask")
            for c in piece.itercols()
        ):
            raise Uneven
        rows = max(_TEXT_CELLS // max(len(piece.columns), 1), 1)
        heading = 1 if not count and _is_plain(piece) else 0
        edges = sorted({heading, *range(0, len(piece), rows), len(piece)})
        objects = (c for c in piece.itercols() if c.info.dtype == object)
        if not count and any(np.ma.getmaskarray(c)[:rows].all() for c in objects):
            raise Uneven  # the header would not know them for text
        yield from (piece[start:stop] for start, stop in pairwise(edges))


def _write_ecsv(pieces: Iterable[Table], path: Path) -> None:
    """Astropy's ECSV writer goes cell by cell, so its C writer adds the later pieces if it can."""
    with path.open("x", encoding="utf-8", newline="") as file:
        for count, piece in enumerate(pieces):
            if count and _is_plain(piece):
                cells = [_as_cells(column) for column in piece.itercols()]
                options = {"formats": dict.fromkeys(piece.colnames), "fill_values": _BLANK}
                ascii.write(Table(cells, copy=False), file, format="fast_no_header", **options)
                continue
            lines = ascii.Ecsv().write(piece.copy(copy_data=False))
            names = len(lines) - len(piece) - 1
            # Astropy leaves a first cell such as #12 bare, and every reader would skip that row.
            rows = [re.sub(r"\A#[^ ]*", r'"\g<0>"', line) for line in lines[names:]]
            text = rows[1:] if count else lines[:names] + rows
            file.writelines(line + os.linesep for line in text)


def _as_cells(column: Column) -> Column:
    """What the C writer would spell otherwise than ECSV does, as text."""
    if column.ndim > 1:
        cells = [json.dumps(each, separators=(",", ":")) for each in column.tolist()]
        return Column(cells, column.name)
    if column.dtype.kind == "S":
        text = np.strings.decode(np.asarray(column), "utf-8", "replace")
        return MaskedColumn(text, column.name, mask=np.ma.getmaskarray(column))
    return column.astype(str) if column.dtype.char in "ef" else column


def _is_plain(table: Table) -> bool:
    columns = list(table.itercols())
    if not all(
        isinstance(c, Column) and c.dtype.kind in ("biufSU" if c.ndim == 1 else "biuf")
        for c in columns
    ):
        return False
    first = np.asarray(columns[0])
    mark = np.array("#", first.dtype.kind) if first.dtype.kind in "US" else None
    return mark is None or not (np.strings.find(first, mark) >= 0).any()
