"""Worker processes on this machine.

Tasks and results go through temporary files, which are several times quicker than a pipe.
"""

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
from concurrent import futures
from contextlib import ExitStack
from functools import lru_cache, partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle
from joblib.externals.loky import process_executor

from outskirts.core.errors import in_temporary_folder

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Processes:
    """A pool of loky's, which needs no ``__main__`` guard in the user's script.

    ``started`` is done once a worker has imported the module of ``function``.
    """

    def __init__(self, count: int, function: Callable[..., Any]) -> None:
        resources = ExitStack()
        # Only this process has the sending end, so it closes however this process ends.
        lifeline, sending_end = multiprocessing.Pipe(duplex=False)
        resources.enter_context(sending_end)
        self._folder = resources.enter_context(
            tempfile.TemporaryDirectory(prefix="outskirts-", ignore_cleanup_errors=True)
        )
        self._pool = process_executor.ProcessPoolExecutor(
            count, initializer=_start_worker, initargs=(lifeline, self._folder), env=_ONE_THREAD
        )
        resources.enter_context(self._pool)
        self.close = weakref.finalize(self, resources.close)
        self.started = self._pool.submit(callable, function)

    def submit(
        self, function: Callable[..., Any], tasks: Iterator[Any], shared: object
    ) -> Iterator[futures.Future]:
        """Submit each task on request. Pass its future's result to `receive`.

        The arrays of ``shared`` go in a file that workers map.
        """
        path = Path(self._folder, uuid.uuid4().hex)
        spans = []
        with in_temporary_folder(), path.open("wb") as file:

            def append(data: Any) -> None:
                start = file.seek(-file.tell() % 64, os.SEEK_CUR)  # aligned for any array
                spans.append((start, start + file.write(data)))

            append(cloudpickle.dumps(shared, 5, lambda array: append(array.raw())))
        for task in map(partial(_send, folder=path.parent), tasks):
            yield self._pool.submit(_work, function, task, path, tuple(spans))


def _work(function: Callable[..., Any], task: Path, shared: Path, spans: tuple) -> Path:
    return _send(function(receive(task), _mapped(shared, spans)), task.parent)


def _send(value: object, folder: Path) -> Path:
    path = folder / uuid.uuid4().hex
    with in_temporary_folder(), path.open("wb") as file:
        cloudpickle.dump(value, file, 5)
    return path


def receive(path: Path) -> Any:
    """What another of our processes left in this file, which is then removed."""
    with path.open("rb") as file:
        value = pickle.load(file)
    path.unlink()
    return value


@lru_cache(maxsize=1)
def _mapped(path: Path, spans: tuple[tuple[int, int], ...]) -> Any:
    with path.open("rb") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    *arrays, rest = (memory[start:end] for start, end in spans)
    return pickle.loads(rest, buffers=arrays)


def _start_worker(lifeline: Connection, folder: str) -> None:
    def end_with_parent() -> None:
        wait([lifeline])
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    for stop in signal.SIGINT, signal.SIGTERM:  # these are the parent's to answer
        signal.signal(stop, signal.SIG_IGN)
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize  # it would take mapped data for a leak
    threading.Thread(target=end_with_parent, daemon=True).start()
