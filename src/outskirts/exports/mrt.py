"""The AAS machine-readable format (MRT). Astropy's writer takes a hundred times as long."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from outskirts.exports.content import as_ascii, texts

_SPACE = ord(" ")


@dataclass(frozen=True)
class MrtColumn:
    """Text, or numbers with so many ``decimals``. ``unit`` is spelt as CDS does."""

    label: str
    values: np.ndarray
    explanation: str
    decimals: int | None = None
    unit: str = "---"


def write_mrt(
    chunks: Callable[[], Iterable[Sequence[MrtColumn]]], name: str, title: str, path: Path
) -> None:
    """Write the columns that have any value, under their byte-by-byte description.

    ``chunks`` gives the same columns for one run of rows after another. It is called twice, since
    the description needs each column's width.
    """
    measured = []
    for columns in chunks():
        measured.append([_measure(_block(column)) for column in columns])
    widths, has_blanks, has_values = np.max(measured, axis=0).T.tolist()
    written = np.flatnonzero(has_values).tolist()
    descriptions, start = [], 1
    room = max(len(column.label) for column in columns)
    for k in written:
        descriptions += _description(columns[k], start, widths[k], room, has_blanks[k])
        start += widths[k] + 1
    rule = "-" * 80
    header = ["Title:", "Authors:", f"Table: {title}", "=" * 80]
    header += [f"Byte-by-byte Description of file: {name}.mrt", rule]
    header += [f"   Bytes Format Units     {'Label':{room}} Explanations", rule]
    with path.open("wb") as file:
        file.write("\n".join([*header, *descriptions, rule, ""]).encode("ascii"))
        for columns in chunks():
            rows = np.hstack([_padded(columns[k], widths[k]) for k in written])
            rows[:, -1] = ord("\n")
            file.write(rows.data)


def _block(column: MrtColumn) -> np.ndarray:
    if column.decimals is None:
        return _text(column.values)
    return _digits(column.values, column.decimals)


def _measure(block: np.ndarray) -> tuple[int, bool, bool]:
    """Its width, whether any cell is blank, and whether any is not."""
    blank = (block == _SPACE).all(axis=1)
    return block.shape[1], blank.any(), not blank.all()


def _padded(column: MrtColumn, width: int) -> np.ndarray:
    """Cells of this width, and a space after each. Text keeps left, and numbers right."""
    block = _block(column)
    spare = width - block.shape[1]
    sides = (0, spare + 1) if column.decimals is None else (spare, 1)
    return np.pad(block, [(0, 0), sides], constant_values=_SPACE)


def _description(column: MrtColumn, start: int, width: int, room: int, blanks: bool) -> list[str]:
    """A column's lines in the header, where labels have ``room`` letters."""
    code = {None: f"A{width}", 0: f"I{width}"}.get(column.decimals, f"F{width}.{column.decimals}")
    place = f"{start:4}-{start + width - 1:3}" if width > 1 else f"{start:8}"
    head = f"{place} {code:6} {column.unit:9} {column.label:{room}} "
    words = _escaped(" ".join(column.explanation.split()))
    if blanks and column.decimals is not None:  # text may always be blank
        words = f"? {words}"
    return textwrap.wrap(words, 80, initial_indent=head, subsequent_indent=" " * (len(head) + 1))


def _escaped(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()  # the format counts bytes


def _text(values: np.ndarray) -> np.ndarray:
    """A row of bytes for each cell, padded on the right."""
    text = texts(values)
    if (cells := as_ascii(text)) is None:
        cells = np.array([_escaped(cell) for cell in text.tolist()], "S")
    return np.maximum(cells[:, None].view(np.uint8), _SPACE)


def _digits(values: np.ndarray, decimals: int) -> np.ndarray:
    """The same for numbers, padded on the left, and blank where they are not finite."""
    values = np.ma.filled(np.ma.asarray(values, float), np.nan)
    known = np.isfinite(values)
    scaled = np.rint(np.where(known, values, 0) * 10.0**decimals).astype(np.int64)
    rest = np.abs(scaled)
    negative = scaled < 0
    lengths = np.maximum(np.searchsorted(10 ** np.arange(19), rest, "right"), decimals + 1)
    width = int((lengths + negative).max(initial=decimals + 1))
    block = np.empty((len(values), width), np.uint8)
    for place in range(width):  # from the right
        rest, digit = np.divmod(rest, 10)
        before = np.where(negative & (place == lengths), ord("-"), _SPACE)
        block[:, -1 - place] = np.where(place < lengths, digit + ord("0"), before)
    if decimals:
        block = np.insert(block, width - decimals, ord("."), axis=1)
    block[~known] = _SPACE
    return block
