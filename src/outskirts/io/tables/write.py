"""Writing a table as ECSV, FITS or Parquet, with its metadata, units and masks.

Astropy writes the headers. Its row writers are slow and copy the whole table several times, so the
rows are formatted a chunk at a time, by Arrow for ECSV and by NumPy for FITS.
"""

import io
import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, starmap
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units
from astropy.io import ascii, fits
from astropy.table import Column, MaskedColumn, Table, vstack
from astropy.utils.exceptions import AstropyWarning

from outskirts.core.errors import InputError, require, warn
from outskirts.core.workers import Executor
from outskirts.io.folder import strict
from outskirts.io.tables.files import FITS_META

TableFormat = Literal["ecsv", "fits", "parquet"]

CELLS = 2_000_000  # in one chunk
_LONG = 10 * CELLS  # that are worth starting other processes for
MAX_PADDED = 10**8  # characters in one column of text, once its cells have one width


@dataclass(frozen=True)
class Pieces:
    """A long table that is made a chunk at a time. ``make`` gives any slice of its rows."""

    count: int
    make: Callable[[slice], Table]

    @classmethod
    def of(cls, table: Table) -> "Pieces":
        return cls(len(table), table.__getitem__)

    def __call__(self) -> Table:
        """The whole table."""
        return self.make(slice(None))

    def __iter__(self) -> Iterator[Table]:
        n_columns = len(self.make(slice(0)).columns)
        n_rows = max(CELLS // max(n_columns, 1), 1)
        for start in range(0, max(self.count, 1), n_rows):
            yield self.make(slice(start, start + n_rows))


def check_table_format(table_format: str) -> None:
    """Refuse an unknown format. Call it before long work."""
    require(
        table_format in get_args(TableFormat),
        f"Unknown table format {table_format!r}. Choose ecsv, fits or parquet.",
    )


def write_table(table: Table | Pieces, path: Path, executor: Executor | None = None) -> None:
    """Write a new file, in the format that its ending names. An ``executor`` formats long ECSV."""
    ending = path.suffix.lower().lstrip(".")
    check_table_format(ending)
    write: Callable[[Pieces, Path], None] = partial(_write_ecsv, executor=executor or Executor(1))
    write = {"fits": _write_fits, "parquet": _write_parquet}.get(ending, write)
    path.touch(exist_ok=False)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AstropyWarning)
            warnings.filterwarnings("ignore", "Keyword name .* is greater than 8|Card is too long")
            write(table if isinstance(table, Pieces) else Pieces.of(table), path)
    except (ValueError, TypeError, units.UnitsError, fits.VerifyError) as error:
        path.unlink(missing_ok=True)
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"Cannot write {ending}: {str(error).rstrip('.')}. Choose another table format."
        ) from error
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        warn(message)


def _write_ecsv(pieces: Pieces, path: Path, executor: Executor) -> None:
    empty = pieces.make(slice(0))
    is_long = pieces.count * len(empty.columns) > _LONG
    with path.open("wb") as file:
        file.write(("\n".join(ascii.Ecsv().write(empty)) + "\n").encode())
        chunks = map(_plain_columns, filter(len, pieces))
        file.writelines(executor.map(_ecsv_rows, chunks, None, slow=is_long))


def _plain_columns(piece: Table) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each column's values and mask. Unlike a table, these reach a worker without being copied."""
    flat = ascii.Ecsv().update_table_data(piece)  # a SkyCoord, say, becomes two columns
    return [(_compact(column), np.ma.getmaskarray(column)) for column in flat.itercols()]


def _ecsv_rows(columns: list[tuple[np.ndarray, np.ndarray]], _: None) -> bytes:
    rows = pc.binary_join_element_wise(*starmap(_ecsv_cells, columns), " ")
    lines = pa.ListArray.from_arrays([0, len(rows)], rows)
    return pc.binary_join(lines, "\n")[0].as_buffer().to_pybytes() + b"\n"


def _ecsv_cells(values: np.ndarray, mask: np.ndarray) -> pa.Array:
    """A column as ECSV text: JSON for vectors and objects, and ``""`` for a blank."""
    blank = mask if values.ndim == 1 else None
    if values.ndim == 1 and values.dtype.kind in "iuf" and values.dtype.char not in "eg":
        return pa.array(values, mask=blank).cast(pa.string()).fill_null('""')

    if values.dtype.kind == "S" and (values.ndim > 1 or values.view(np.uint8).max() > 127):
        values = np.strings.decode(values, "utf-8", "replace")
    cells: list[str] | np.ndarray = values
    if values.ndim > 1 or values.dtype == object:
        encoder = json.JSONEncoder(separators=(",", ":"), default=lambda array: array.tolist())
        cells = [encoder.encode(cell) for cell in np.ma.array(values, mask=mask).tolist()]
    elif values.dtype.kind not in "SU":
        cells = values.astype(str)
    text = pc.utf8_trim(pa.array(cells, mask=blank).cast(pa.string()).fill_null(""), " \t")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    needs_quotes = pc.match_substring_regex(text, r'^$|^#|[\s"]')  # a bare # starts a comment
    return pc.if_else(needs_quotes, quoted, text)


def _write_parquet(pieces: Pieces, path: Path) -> None:
    _with_padded_text(pieces(), pieces.count).write(path, format="parquet", overwrite=True)


def _write_fits(pieces: Pieces, path: Path) -> None:
    """The header needs the widest text, and every column that has blanks.

    The first piece usually shows them. If not, the file is written again once all have been seen.
    """

    def converted() -> Iterator[Table]:
        return (_for_fits(piece, pieces.count) for piece in pieces)

    if _stream_fits(converted(), pieces.count, path):
        return
    first_rows = [piece[:1].copy() for piece in converted()]
    if all(map(_can_stream, first_rows)):
        sample = vstack(first_rows, metadata_conflicts="silent")
        if _stream_fits(converted(), pieces.count, path, sample):
            return
    _for_fits(pieces(), pieces.count).write(path, format="fits", overwrite=True)


def _stream_fits(
    pieces: Iterator[Table], count: int, path: Path, sample: Table | None = None
) -> bool:
    """Write them under the header of a ``sample``, or of the first. Stop at one that needs more."""
    first = next(pieces)
    if not _can_stream(first):
        return False
    sample = sample or first[:1]
    _set_null_integers(sample)
    image = io.BytesIO()
    sample.write(image, format="fits")
    header = fits.getheader(io.BytesIO(image.getvalue()), 1)
    header["NAXIS2"] = count
    path.write_bytes(b"")
    with fits.StreamingHDU(str(path), header) as stream:  # of a Path it would use only the name
        for piece in chain([first], pieces):
            if not (_can_stream(piece) and all(map(_holds, sample.itercols(), piece.itercols()))):
                return False
            stream.write(_fits_rows(piece, sample.dtype))
    return True


def _can_stream(table: Table) -> bool:
    return len(table) > 0 and all(map(_is_simple, table.itercols()))


def _holds(model: Column, column: Column) -> bool:
    """Whether the header of one column suits another's values and blanks."""
    has_blanks = column.dtype.kind == "i" and isinstance(column, MaskedColumn)
    suits_blanks = isinstance(model, MaskedColumn) or not has_blanks
    return suits_blanks and np.can_cast(column.dtype, model.dtype)


def _is_simple(column: Column) -> bool:
    """Whether `_fits_rows` can write it."""
    if not isinstance(column, Column) or column.dtype == np.float16:
        return False
    return column.dtype.kind in "biufS" and not _needs_mask_column(column)


def _fits_rows(table: Table, layout: np.dtype) -> np.ndarray:
    """The bytes of these rows: big-endian, with T or F for a truth value."""
    rows = np.empty(len(table), layout.newbyteorder(">"))
    for column in table.itercols():
        values = np.ma.filled(column, np.nan if column.dtype.kind == "f" else None)
        field = rows[column.name]
        if column.dtype.kind == "b":
            field.view("S1")[...] = np.where(values, b"T", b"F")
        elif column.dtype.kind == "u" and column.itemsize > 1:  # stored less half its range
            field[...] = values ^ (1 << (8 * column.itemsize - 1))
        else:
            field[...] = values
    return rows.view(np.uint8)


def _for_fits(table: Table, n_rows: int) -> Table:
    """The table with the types, blanks and metadata that survive in FITS."""
    table = _with_padded_text(table, n_rows)
    meta = strict(dict(table.meta))
    table.meta = {key: value for key, value in meta.items() if _fits_in_a_card(key, value)}
    table.meta[FITS_META] = json.dumps(meta, default=str).replace("'", r"\u0027")
    for name in table.colnames:
        column = table[name]
        if not isinstance(column, Column):
            continue
        if column.dtype == np.int8:  # Astropy would write it as true or false
            table[name] = column.astype(np.int16)
        elif column.dtype.kind == "U":
            table[name] = _ascii(column)
        column = table[name]
        if _needs_mask_column(column):
            column.info.serialize_method["fits"] = "data_mask"
        elif isinstance(column, MaskedColumn) and not column.mask.any():
            table[name] = column.filled()
    _set_null_integers(table)
    return table


def _set_null_integers(table: Table) -> None:
    """Mark a blank with the lowest integer, since Astropy's 999999 may be an ID."""
    for column in table.itercols():
        if isinstance(column, MaskedColumn) and column.dtype.kind == "i":
            column.fill_value = np.iinfo(column.dtype).min


def _needs_mask_column(column: Column) -> bool:
    """Whether no value is free to stand for a blank."""
    if not isinstance(column, MaskedColumn):
        return False
    if column.dtype.kind == "i":
        return bool(np.ma.filled(column == np.iinfo(column.dtype).min, False).any())
    return column.dtype.kind in "bu" and bool(column.mask.any())


def _ascii(column: Column) -> Column:
    """Unicode text as bytes."""
    cells = _compact(np.ma.filled(column, ""))
    if cells.dtype.kind != "S":
        raise ValueError(f"FITS holds only ASCII text, and column {column.name!r} has other")
    return Column(cells, unit=column.unit, description=column.description, meta=column.meta)


def _compact(column: np.ndarray) -> np.ndarray:
    """A plain array in this machine's byte order, with a byte for each letter of ASCII text."""
    values = np.ascontiguousarray(column, column.dtype.newbyteorder("="))
    if values.dtype.kind != "U":
        return values
    letters = values[..., None].view(np.uint32)
    if letters.max(initial=0) > 127:
        return values
    return letters.astype(np.uint8).view(f"S{letters.shape[-1]}")[..., 0]  # quicker than astype


def _fits_in_a_card(key: str, value: object) -> bool:
    is_simple = isinstance(value, int | float) or (isinstance(value, str) and value.isprintable())
    card = f"{key}{value}"
    return is_simple and bool(re.fullmatch(r"\w+", key)) and len(card) < 64 and card.isascii()


def _with_padded_text(table: Table, n_rows: int) -> Table:
    """A view of the table whose text has one width in each column of a file of ``n_rows``."""
    padded = Table(table, copy=False).copy(copy_data=False)
    for name in table.colnames:
        if table[name].info.dtype != object:
            continue
        cells = np.asarray(table[name])
        if all(isinstance(cell, str) for cell in cells):
            longest = max(map(len, cells), default=0)
            if longest * n_rows > MAX_PADDED:
                raise ValueError(
                    f"every cell of {name!r} would be padded to the {longest:,} characters of its "
                    "longest, which ECSV does not need"
                )
            padded[name] = table[name].astype(str)
    return padded
