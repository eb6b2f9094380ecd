"""VOTables for TOPCAT and Aladin.

Astropy writes the header. It would write the rows cell by cell, so NumPy does, as ``BINARY2``.
"""

import base64
import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Column, Table
from astropy.utils.exceptions import AstropyWarning

from outskirts.clusters.result import MembersResult
from outskirts.exports.content import as_ascii, identifier, texts, titled
from outskirts.io.tables.write import Pieces

# The UCDs, by which a viewer finds positions and names.
_RA = "pos.eq.ra;meta.main"
_DEC = "pos.eq.dec;meta.main"
_ID = "meta.id;meta.main"
_CLUSTERS = {
    "name": _ID,
    "ra": _RA,
    "dec": _DEC,
    "ra_fit": "pos.eq.ra",
    "dec_fit": "pos.eq.dec",
    "z": "src.redshift",
    "sigma": "phys.veloc.dispersion",
    "log_m200c": "phys.mass",
    "r200c": "phys.size.radius",
    "flags": "meta.code",
}
_GALAXIES = {
    "outskirts_ra": _RA,
    "outskirts_dec": _DEC,
    "outskirts_class": "src.class",
    "outskirts_radius": "pos.distance",
    "outskirts_velocity": "spect.dopplerVeloc",
    "outskirts_cluster": "meta.id.parent",
    "outskirts_flags": "meta.code",
    "p_orbiting": "stat.probability",
    "p_infalling": "stat.probability",
    "p_background": "stat.probability",
}
_WIDER = {"i1": "i2", "u2": "i4", "u4": "i8", "f2": "f4"}  # for types that the format lacks
_LINE = 57  # bytes in one line of base64


def galaxies(result: MembersResult, path: Path) -> None:
    ucds = _GALAXIES | {identifier(result): _ID}
    _write(result.pieces("galaxies"), "galaxies", titled(result, "galaxies"), ucds, path)


def clusters(result: MembersResult, path: Path) -> None:
    _write(Pieces.of(result.clusters), "clusters", titled(result, "clusters"), _CLUSTERS, path)


def _write(pieces: Pieces, name: str, description: str, ucds: dict[str, str], path: Path) -> None:
    """In two passes, since the header needs the widest text."""
    types = zip(*([_storable(c).dtype for c in _columns(piece)] for piece in pieces), strict=True)
    layout = [np.result_type(*set(each)) for each in types]
    empty = Table(meta={"name": name, "description": description})
    for column, dtype in zip(_columns(pieces.make(slice(0))), layout, strict=True):
        ucd = ucds.get(column.name, column.meta.get("ucd", "").removesuffix(";meta.main"))
        about = {"description": column.description, "meta": {"ucd": ucd} if ucd else {}}
        empty[column.name] = Column(np.zeros(column.shape, dtype), unit=_unit(column), **about)
    head, end, tail = _header(empty, ucds).rpartition(b"</TABLE>")
    with path.open("wb") as file:
        file.write(head + b' <DATA><BINARY2><STREAM encoding="base64">\n')
        left = b""
        for piece in filter(len, pieces):
            data = left + _rows(_columns(piece), layout)
            whole_lines = len(data) - len(data) % _LINE
            file.write(base64.encodebytes(data[:whole_lines]))
            left = data[whole_lines:]
        file.write(base64.encodebytes(left) + b"   </STREAM></BINARY2></DATA>\n  " + end + tail)


def _columns(table: Table) -> list[Column]:
    return list(Table(table, copy=False).itercols())  # a QTable's quantities become columns


def _rows(columns: list[Column], layout: list[np.dtype]) -> bytes:
    """Each row has a bit for each of its blanks, and then its values."""
    masks: list[Any] = [np.ma.getmaskarray(c).all(axis=tuple(range(1, c.ndim))) for c in columns]
    values = (np.asarray(_storable(c), dtype) for c, dtype in zip(columns, layout, strict=True))
    return np.hstack([np.packbits(np.column_stack(masks), axis=1), *map(_bytes, values)]).tobytes()


def _unit(column: Column) -> units.UnitBase | None:
    """Our log masses state their unit only in their descriptions."""
    is_log_mass = re.search(r"log10 M\w* / Msun", column.description or "")
    if column.unit is None and (is_log_mass or column.name in ("log_m200c_p16", "log_m200c_p84")):
        return units.dex(units.solMass)
    return column.unit


def _header(empty: Table, ucds: dict[str, str]) -> bytes:
    from astropy.io.votable.tree import CooSys, Resource, TableElement, VOTableFile

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # of names that are no XML IDs, and units
        document = VOTableFile(version="1.3")  # whose units, those of CDS, can be logarithms
        document.resources.append(Resource())
        document.resources[0].tables.append(TableElement.from_table(document, empty))
        fields, frame = document.get_first_table().fields, "ICRS"
        while frame in {field.ID for field in fields}:
            frame += "_"
        document.resources[0].coordinate_systems.append(CooSys(ID=frame, system="ICRS"))
        for field, column in zip(fields, empty.itercols(), strict=True):
            if ucds.get(column.name, "").startswith("pos.eq"):
                field.ref = frame
            if column.dtype == bool:
                field.datatype = "boolean"
        document.to_xml(text := io.BytesIO())
    return text.getvalue()


def _storable(column: Column) -> np.ndarray:
    """The values in a type that the format has. Text stands in for unsigned 64-bit numbers."""
    code = column.dtype.str[1:]
    if column.dtype.kind not in "biufc" or code == "u8":
        text = texts(column)
        return text if (plain := as_ascii(text)) is None else plain
    if column.dtype.kind == "f":
        column = np.ma.filled(column, np.nan)
    return np.asarray(column, _WIDER.get(code))


def _bytes(values: np.ndarray) -> np.ndarray:
    """A row of bytes for each value, the most significant first."""
    if values.dtype == bool:
        values = np.where(values, b"T", b"F")
    elif values.dtype.kind == "U":  # two bytes for a letter, which must do for rarer ones too
        letters = values[..., None].view(np.uint32)
        values = np.where(letters > 0xFFFF, 0xFFFD, letters).astype("u2")
    ordered = np.ascontiguousarray(values, values.dtype.newbyteorder(">"))
    return ordered.reshape(len(values), -1).view(np.uint8)
