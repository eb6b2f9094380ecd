"""The description and unit of each column that Outskirts writes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Column, MaskedColumn, Table
from astropy.table.column import MaskedColumnInfo
from numpy.typing import ArrayLike


class Heading(NamedTuple):
    """A column's description and unit, and what it holds where nothing was measured."""

    description: str
    unit: str | None = None
    missing: Any = np.nan

    def blank(self, count: int) -> np.ndarray:
        """A column for this many galaxies, of which nothing was measured."""
        single_precision = np.float32 if isinstance(self.missing, float) else None
        return np.full(count, self.missing, single_precision)


class _NamesInfo(MaskedColumnInfo):
    """A file must name a class of Astropy's own, or Astropy will not read it."""

    def _represent_as_dict(self) -> dict[str, Any]:
        parts = super()._represent_as_dict()
        return parts and parts | {"__class__": "astropy.table.column.MaskedColumn"}


class Names(MaskedColumn):
    """Text that is masked where it is blank, as it is when read from a file.

    NumPy would make a masked cell unequal to everything, so that ``table[names != ""]`` kept every
    row. Here a blank equals ``""``.
    """

    info = _NamesInfo()

    def __eq__(self, other: Any) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: Any) -> Any:
        return np.asarray(self) != other


def column(values: ArrayLike, name: str, heading: Heading) -> Column:
    """The values under their heading, without a copy. Masked ones are `Names`."""
    kind = Names if np.ma.isMaskedArray(values) else Column
    return kind(
        np.asanyarray(values), name, unit=heading.unit, description=heading.description, copy=False
    )


def table_of(values: Mapping[str, ArrayLike], headings: Mapping[str, Heading]) -> Table:
    """A table with a column for each of the headings, in their order."""
    columns = [column(values[name], name, heading) for name, heading in headings.items()]
    return Table(columns, copy=False)
