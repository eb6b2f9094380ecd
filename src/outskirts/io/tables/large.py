"""Tables that come in parts, or are too large for memory.

Their columns are mapped from a temporary file, so that only those in use take up memory.
"""

import mmap
import pickle
import tempfile
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from astropy import units
from astropy.table import Column, MaskedColumn, Table

from outskirts.core.errors import in_temporary_folder, require
from outskirts.io.tables.plain import NOTES

IN_MEMORY = 2**26  # bytes: the most of a table that is handled at once
PARTIAL = "outskirts_partial"  # in a table's metadata: the columns that some of its parts lack


def joined(parts: Iterable[Table]) -> Table:
    """The rows of several tables, of which only one is in memory at a time.

    Columns are matched by name, whatever the case, and are blank where a part lacks them.
    """
    names: dict[str, str] = {}
    places: list[dict[str, int]] = []  # for each part, where its columns are in the scratch file
    lengths, metas = [], []
    with in_temporary_folder(), tempfile.SpooledTemporaryFile(IN_MEMORY) as file:
        for part in parts:
            places.append({})
            for column in part.itercols():
                name = column.name
                if names.get(name.lower(), name) not in part.colnames:
                    name = names[name.lower()]
                names.setdefault(name.lower(), name)
                places[-1][name] = file.tell()
                pickle.dump(column, file, pickle.HIGHEST_PROTOCOL)
            lengths.append(len(part))
            metas.append(part.meta)
        require(metas, "The list of tables is empty.")

        def load(name: str, place: dict[str, int]) -> Column | None:
            if name not in place:
                return None
            file.seek(place[name])
            return pickle.load(file)

        every = dict.fromkeys(name for place in places for name in place)
        table = mapped(_stacked([load(name, p) for p in places], lengths) for name in every)
    equinoxes = {str(meta.get("EQUINOX", 2000)).removesuffix(".0").lstrip("J") for meta in metas}
    require(len(equinoxes) == 1, "The tables differ in EQUINOX. Convert them to one.")
    table.meta = {key: value for meta in reversed(metas) for key, value in meta.items()}
    if notes := [note for meta in metas for note in meta.get(NOTES, ())]:
        table.meta[NOTES] = list(dict.fromkeys(notes))
    if partial := [name for name in every if not all(name in place for place in places)]:
        table.meta[PARTIAL] = partial
    return table


def _stacked(pieces: list[Any], lengths: list[int]) -> Column:
    """One column from its pieces, of which a missing one is ``None``."""
    given = [piece for piece in pieces if piece is not None]
    first = given[0]
    stated = {str(piece.unit or "no unit") for piece in given}
    require(
        len({piece.shape[1:] for piece in given}) == 1
        and (len(stated) == 1 or stated == {"no unit", str(units.deg)}),
        f"Column {first.name!r} differs between the tables in its shape, or in its unit "
        f"({', '.join(sorted(stated))}). Make them alike.",
    )
    kinds = {piece.dtype.kind for piece in given}
    is_long = any(p.dtype.kind in "iu" and np.any(np.abs(p) > 2**53) for p in given)
    as_text = len(kinds) > 1 and is_long  # as floats, long identifiers would change
    values, masks = [], []
    for piece, length in zip(pieces, lengths, strict=True):
        if piece is None:
            piece = np.ma.array(np.zeros((length, *first.shape[1:]), first.dtype), mask=True)
        values.append(np.asarray(piece, str if as_text else None))
        masks.append(np.ma.getmaskarray(piece))
    mask = np.concatenate(masks)
    return _like(first, np.concatenate(values), mask if mask.any() else None)


def _like(model: Column, values: np.ndarray, mask: np.ndarray | None = None) -> Column:
    about = {"name": model.name, "unit": model.unit, "description": model.description}
    if mask is None:
        return Column(values, meta=model.meta, copy=False, **about)
    return MaskedColumn(values, mask=mask, meta=model.meta, copy=False, **about)


def mapped(columns: Iterable[Column]) -> Table:
    """A table of these columns, of which only one is in memory at a time."""
    models, layouts = {}, {}
    with in_temporary_folder(), tempfile.SpooledTemporaryFile(IN_MEMORY) as file:
        for column in columns:
            models[column.name] = column if column.dtype == object else column[:0].copy()
            if column.dtype == object:  # Python's strings have no bytes to write
                continue
            arrays = [column, column.mask] if np.ma.is_masked(column) else [column]
            layouts[column.name] = [_append(file, np.ascontiguousarray(each)) for each in arrays]
        size = file.tell()
        file.seek(0)  # which also flushes it
        buffer = mmap.mmap(file.fileno(), 0) if size > IN_MEMORY else bytearray(file.read())
    for name, layout in layouts.items():
        models[name] = _like(models[name], *(np.ndarray(buffer=buffer, **each) for each in layout))
    return Table(models, copy=False)


def _append(file: IO[bytes], values: np.ndarray) -> dict[str, Any]:
    file.write(bytes(-file.tell() % 16))  # to align the array
    layout = {"offset": file.tell(), "shape": values.shape, "dtype": values.dtype}
    file.write(values.reshape(-1).view(np.uint8).data)
    return layout
