"""Worker processes that hold one copy of their data between them, and end with their parent."""

import mmap
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from functools import lru_cache, partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle
from joblib.externals.loky import process_executor

from outskirts.core.errors import InputError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Processes:
    """A pool of loky's, which needs no ``__main__`` guard in the user's script.

    ``started`` is done once a worker has imported the module of ``first``.
    """

    def __init__(self, count: int, first: Callable[..., Any]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="outskirts-", ignore_cleanup_errors=True)
        lifeline, held = multiprocessing.Pipe(duplex=False)
        self._pool = process_executor.ProcessPoolExecutor(
            count, initializer=_begin, initargs=(lifeline, self._folder.name), env=_ONE_THREAD
        )
        self.started = self._pool.submit(callable, first)
        # Only this process has ``held``, so it closes however this process ends.
        self.close = weakref.finalize(self, _end, self._pool, self._folder, held)

    @contextmanager
    def sharing(self, function: Callable[[Any], Any]) -> Iterator[Callable[[Any], Future]]:
        """Yield what submits a call of ``function``, whose own data are written out just once."""
        path = Path(self._folder.name, uuid.uuid4().hex)
        try:
            yield partial(self._pool.submit, _call, path, _dump(function, path))
        except BrokenExecutor as error:
            raise InputError(
                "A worker process was stopped, most likely for want of memory. Use fewer `jobs`, "
                "or a machine with more memory."
            ) from error


def _end(pool: Executor, folder: tempfile.TemporaryDirectory, held: Connection) -> None:
    with held, folder:
        pool.shutdown()


def _dump(value: object, path: Path) -> tuple[tuple[int, int], ...]:
    """Write a pickle with its arrays outside it, where they can be mapped. Returns their spans."""
    spans = []
    with path.open("wb") as file:

        def append(data: Any) -> None:
            start = file.seek(-file.tell() % 64, os.SEEK_CUR)
            spans.append((start, start + file.write(data)))

        append(cloudpickle.dumps(value, 5, lambda buffer: append(buffer.raw())))
    return tuple(spans)


@lru_cache(maxsize=1)
def _load(path: Path, spans: tuple[tuple[int, int], ...]) -> Any:
    with path.open("rb") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    *arrays, rest = (memory[start:end] for start, end in spans)
    return pickle.loads(rest, buffers=arrays)


def _call(path: Path, spans: tuple[tuple[int, int], ...], argument: object) -> Any:
    return _load(path, spans)(argument)


def _begin(lifeline: Connection, folder: str) -> None:
    def end_with_parent() -> None:
        wait([lifeline])
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to answer
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize  # it would take mapped data for a leak
    threading.Thread(target=end_with_parent, daemon=True).start()
