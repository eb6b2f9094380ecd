"""What every export takes from a result of members: its galaxies' rows, their names, plain text."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from astropy.table import Table

from outskirts.clusters.result import MembersResult
from outskirts.core.cuts import Columns
from outskirts.io import disk

_IDENTIFIER = re.compile(r"(id|name|identifier)$", re.IGNORECASE)


def titled(result: MembersResult, title: str) -> str:
    """The title, with a warning in front if the data are mock."""
    return f"MOCK DATA. {title}" if result.mock else title


def classified(result: MembersResult) -> Iterator[np.ndarray]:
    """The indices of the galaxy-cluster pairs that have a class, a chunk at a time."""
    p_orbiting = result.pairs["p_orbiting"]
    for start in range(0, len(p_orbiting), disk.CHUNK):
        if len(which := np.flatnonzero(np.isfinite(p_orbiting[start : start + disk.CHUNK]))):
            yield start + which


def pairs_of(result: MembersResult, clusters: range) -> np.ndarray:
    """The indices of the pairs of these rows of ``clusters``, one cluster after another."""
    indices = [np.arange(span.start, span.stop) for span in map(result.span, clusters)]
    return np.concatenate([np.zeros(0, int), *indices])


def take_pairs(result: MembersResult, which: np.ndarray) -> Columns:
    """These pairs, without columns wider than one value, or infall times that mean nothing."""
    pairs = {name: values[which] for name, values in result.pairs.items() if values.ndim == 1}
    never = never_entered(pairs)
    for name in pairs.keys() & {"infall_time", "infall_time_p16", "infall_time_p84"}:
        pairs[name] = np.where(never, np.nan, pairs[name])
    return pairs


def galaxy_rows(result: MembersResult, pairs: Columns) -> Table:
    """Rows like those of ``galaxies`` for any pairs."""
    return replace(result, arrays=result.arrays | {"pairs": pairs}).rows(slice(None))


def never_entered(galaxies: Table | Columns) -> np.ndarray:
    """Those that have probably never been inside R200m."""
    if "r3d" not in galaxies.keys():  # noqa: SIM118, as `in` would search a Table's rows
        return np.zeros(len(galaxies["p_orbiting"]), bool)
    return np.asarray((galaxies["p_orbiting"] < 0.5) & (galaxies["r3d"] > 1))


def user_columns(galaxies: Table) -> list[str]:
    """The user's own columns that have one value for each galaxy. They come before ours."""
    names = galaxies.colnames
    return [name for name in names[: names.index("input_row")] if galaxies[name].ndim == 1]


def identifier(result: MembersResult) -> str:
    """The first column that is called an ID or a name, and has no floats and few repeats."""
    sample = result.catalogue.table[:1000]
    for name in filter(_IDENTIFIER.search, user_columns(result.rows(slice(0)))):
        usable = name in sample.colnames and sample[name].dtype.kind != "f"
        if usable and len(set(texts(sample[name]))) > len(sample) / 3:
            return name
    return "input_row"


def texts(column: np.ndarray) -> np.ndarray:
    """Each cell as one line of printable text, and empty where it is masked."""
    if (
        column.dtype.kind == "S"
        and np.ascontiguousarray(column).view(np.uint8).max(initial=0) < 127
    ):
        column = column.astype(str)
    if column.dtype.kind == "U":
        values = np.ascontiguousarray(np.ma.filled(column, ""), f"=U{column.itemsize // 4}")
        letters = values.view(np.uint32)
        if letters.max(initial=0) < 127 and not ((letters > 0) & (letters < 32)).any():
            return values  # printable ASCII already, which saves a loop over the cells
    return np.array([_printable(cell) for cell in np.ma.asarray(column).tolist()], str)


def _printable(cell: object) -> str:
    if cell is None:
        return ""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else " " for letter in text)


def as_ascii(text: np.ndarray) -> np.ndarray | None:
    """The same text as bytes, no wider than its longest cell; None if it has other letters."""
    width = int(np.strings.str_len(text).max(initial=1))
    letters = text[..., None].view(np.uint32)[..., :width]
    if letters.max(initial=0) > 127:
        return None
    return letters.astype(np.uint8, order="C").view(f"S{width}")[..., 0]
