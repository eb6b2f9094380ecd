"""The galaxies of many fields in one set of arrays.

No number depends on which other fields share the batch. Sums run over one field's galaxies in
their own order, and each field is padded to whole blocks, which are multiplied one by one.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

BLOCK = 16  # galaxies
_AT_ONCE = 4096  # galaxies whose layers stay in the processor's cache


class Batch:
    """Where each of some fields lies, given their numbers of galaxies. None may be empty."""

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = np.asarray(counts)
        self.starts = np.cumsum(self.counts) - self.counts
        self.blocks = -(-self.counts // BLOCK)
        first_slots = BLOCK * (np.cumsum(self.blocks) - self.blocks)
        self._slots = np.arange(self.counts.sum()) + self.each(first_slots - self.starts)

    def spans(self) -> list[slice]:
        """Each field's galaxies."""
        return spans(self.counts)

    def each(self, values: np.ndarray) -> np.ndarray:
        """A value of each field, for each of its galaxies."""
        return np.repeat(values, self.counts, axis=0)

    def total(self, values: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
        """The sum over each field's galaxies, or another reduction."""
        return operation.reduceat(values, self.starts)

    def padded(self, values: np.ndarray) -> np.ndarray:
        """A row for each galaxy as (blocks, BLOCK, ...), with zeros to fill each field's last."""
        out = np.zeros((BLOCK * self.blocks.sum(), *values.shape[1:]), np.float32)
        out[self._slots] = values
        return out.reshape(-1, BLOCK, *values.shape[1:])

    def unpadded(self, values: np.ndarray) -> np.ndarray:
        """The reverse of `padded`."""
        return values.reshape(-1, *values.shape[2:])[self._slots]


def spans(counts: Sequence[int] | np.ndarray) -> list[slice]:
    """The slices of things with these lengths that lie one after another."""
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(counts).tolist()])]


def portions(counts: Sequence[int]) -> Iterator[slice]:
    """Runs of fields, with these numbers of galaxies, that are best worked on together."""
    start = held = 0
    for stop, count in enumerate(counts, 1):
        held += count
        if held >= _AT_ONCE or stop == len(counts):
            yield slice(start, stop)
            start, held = stop, 0
