"""Independent tasks, one to a core: on this machine's threads or processes, or a Dask cluster."""

import concurrent.futures as futures
import importlib.util
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from outskirts.core.errors import InputError, require
from outskirts.core.processes import Processes

Task = TypeVar("Task")
Shared = TypeVar("Shared")
Done = TypeVar("Done")
Submit = Callable[[list[Any]], futures.Future]

PATIENCE = 2.0  # seconds of work in this process, before others are thought worth starting
_BATCH_SECONDS = 0.2  # of tasks sent to a worker at a time


def count_jobs(jobs: int | None) -> int:
    """The number of cores to use: all that this process may, unless the user says."""
    require(jobs is None or jobs >= 1, f"`jobs` must be at least 1, not {jobs}.")
    return jobs or joblib.cpu_count()


class Executor:
    """``jobs`` cores of this machine, or the workers of the Dask ``scheduler`` at an address.

    Processes that one `map` starts serve the next. They end with the ``with`` block, or when the
    executor is dropped.

    >>> with Executor(jobs=2) as executor:
    ...     list(executor.map(pow, range(4), 2))
    [0, 1, 4, 9]
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        require(
            not scheduler or importlib.util.find_spec("distributed"),
            "A scheduler needs Dask. Install it with: pip install distributed",
        )
        self.jobs, self.scheduler = count_jobs(jobs), scheduler
        self._processes: Processes | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the memory of idle workers. A later `map` starts others if it needs them."""
        if self._processes:
            self._processes.close()
        self._processes = None

    def map(
        self,
        function: Callable[[Task, Shared], Done],
        tasks: Iterable[Task],
        shared: Shared,
        *,
        threads: bool = False,
        ordered: bool = True,
    ) -> Iterator[Done]:
        """Yield ``function(task, shared)`` for each task, taking few of them at a time.

        Each worker gets ``shared`` once. BLAS has one thread, so results never depend on the cores.
        ``threads`` suits a function that releases the GIL; a scheduler ignores it. If not
        ``ordered``, results come as they finish.
        """
        tasks = iter(tasks)
        with threadpool_limits(1):
            if self.scheduler:
                with _on_dask(self.scheduler, function, shared) as (submit, cores):
                    yield from _spread(submit, tasks, cores, ordered)
            elif self.jobs == 1:
                yield from (function(task, shared) for task in tasks)
            elif threads:
                with futures.ThreadPoolExecutor(self.jobs) as pool:
                    submit = partial(pool.submit, partial(_timed, function, shared))
                    yield from _spread(submit, tasks, lambda: self.jobs, ordered)
            else:
                yield from self._on_processes(function, tasks, shared, ordered)

    def _on_processes(
        self, function: Callable[..., Done], tasks: Iterator[Any], shared: object, ordered: bool
    ) -> Iterator[Done]:
        """Work here until the job proves long, and then until the workers have started."""
        start = time.monotonic()
        for task in tasks:
            yield function(task, shared)
            if not self._processes and time.monotonic() - start >= PATIENCE:
                self._processes = Processes(self.jobs, function)
            if self._processes and self._processes.started.done():
                with self._processes.sharing(partial(_alone, function, shared)) as submit:
                    yield from _spread(submit, tasks, lambda: self.jobs, ordered)


def _spread(
    submit: Submit, tasks: Iterator[Any], cores: Callable[[], int], ordered: bool
) -> Iterator[Any]:
    """Keep two batches ready for each core, sized by how long the last one took."""
    sent: deque[futures.Future] = deque()
    size = 1
    try:
        while True:
            room = 2 * cores()
            while len(sent) < room and (batch := list(islice(tasks, size))):
                sent.append(submit(batch))
            if not sent:
                return
            first = sent[0] if ordered else next(futures.as_completed(sent))
            seconds, results = first.result()
            sent.remove(first)
            size = max(1, int(len(results) * min(2, _BATCH_SECONDS / (seconds + 1e-6))))
            yield from results
    finally:
        for future in sent:
            future.cancel()


def _timed(function: Callable[..., Any], shared: object, batch: list[Any]) -> tuple[float, list]:
    start = time.monotonic()
    results = [function(task, shared) for task in batch]
    return time.monotonic() - start, results


def _alone(function: Callable[..., Any], shared: object, batch: list[Any]) -> tuple[float, list]:
    with threadpool_limits(1):
        return _timed(function, shared, batch)


@contextmanager
def _on_dask(
    scheduler: str, function: Callable[..., Any], shared: object
) -> Iterator[tuple[Submit, Callable[[], int]]]:
    import distributed

    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Start one, and give its "
            "address as tcp://HOST:PORT."
        ) from error

    def cores() -> int:
        if client.status != "running":
            raise ConnectionError("the scheduler is gone")
        return max(sum(client.nthreads().values()), 1)  # workers come and go

    lost = distributed.KilledWorker, futures.CancelledError, ImportError, OSError
    with client, warnings.catch_warnings():
        # A task, not a scatter, so that the scheduler can send it again after any worker is lost.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            data, pool = (
                client.submit(_identity, shared, pure=False),
                client.get_executor(pure=False),
            )
            yield partial(pool.submit, _alone, function, data), cores
        except lost as error:
            raise InputError(
                f"The Dask cluster failed ({' '.join(str(error).split()) or 'cancelled'}). "
                "Check that its scheduler is running and that every worker has this version of "
                "Outskirts and enough memory, then run the same command again."
            ) from error


def _identity(value: Shared) -> Shared:
    return value
