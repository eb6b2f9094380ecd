"""A long table that is made, and written, a piece at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from astropy.table import Table

CELLS = 2_000_000  # in a piece


@dataclass(frozen=True)
class Pieces:
    """``make`` gives any slice of the table's ``count`` rows."""

    count: int
    make: Callable[[slice], Table]

    @classmethod
    def of(cls, table: Table) -> "Pieces":
        return cls(len(table), table.__getitem__)

    def __call__(self) -> Table:
        """The whole table."""
        return self.make(slice(None))

    def __iter__(self) -> Iterator[Table]:
        rows = max(CELLS // max(len(self.make(slice(0)).columns), 1), 1)
        return (self.make(slice(i, i + rows)) for i in range(0, max(self.count, 1), rows))


class Uneven(Exception):
    """The pieces cannot all be laid out alike, so the table must be written whole."""
