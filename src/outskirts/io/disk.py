"""Arrays that stay on disk, since a large survey's galaxy-cluster pairs would not fit in memory."""

import tempfile
import weakref
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from outskirts.core.cuts import Columns, take
from outskirts.core.errors import in_temporary_folder

CHUNK = 500_000  # rows that are read at a time


@dataclass(frozen=True, eq=False)
class DiskArray(NDArrayOperatorsMixin):
    """Indexing reads only those rows, and keeps none. Any other use reads the whole array."""

    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __post_init__(self) -> None:
        weakref.finalize(self, self.file.close)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        if not len(self):
            return np.zeros(self.shape, self.dtype)[key]
        mapped = np.asarray(np.memmap(self.file, self.dtype, "r", self.offset, self.shape))
        return np.require(mapped[key], requirements="O")  # a slice is copied out of the map

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[:], name)

    def __reduce__(self) -> Any:
        return self[:].__reduce__()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(function, method)(*map(np.asanyarray, inputs), **options)


class Spool:
    """Columns that grow part by part, each of which is in the order of the column ``key``.

    From the second part on they are kept in temporary files.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._first: Columns = {}
        self._files: dict[str, IO[bytes]] = {}
        self._count = 0

    def append(self, part: Columns) -> None:
        if not self._first:
            self._first = part
            return
        if not self._files:
            self._write(self._first)
        self._write(part)

    def merged(self) -> Columns:
        """All the rows in the order of the key."""
        if not self._files:
            return self._first
        columns, merged = self.columns(), Spool(self._key)
        order = np.argsort(columns[self._key], kind="stable")
        for start in range(0, max(len(order), 1), CHUNK):
            merged._write(take(columns, order[start : start + CHUNK]))
        for file in self._files.values():
            file.close()
        return merged.columns()

    @in_temporary_folder()
    def _write(self, part: Columns) -> None:
        if not self._files:
            self._first = {name: values[:0].copy() for name, values in part.items()}
            self._files = {name: tempfile.TemporaryFile(prefix="outskirts-") for name in part}  # noqa: SIM115
        for name, file in self._files.items():
            file.write(np.ascontiguousarray(part[name], self._first[name].dtype).data)
            file.flush()
        self._count += len(part[name])

    def columns(self) -> dict[str, Any]:
        """All the rows, in the order in which they came."""
        if not self._files:
            return self._first
        return {
            name: DiskArray(self._files[name], 0, (self._count, *empty.shape[1:]), empty.dtype)
            for name, empty in self._first.items()
        }
