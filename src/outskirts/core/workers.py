"""Independent tasks, one to a core: on this machine's threads or processes, or a Dask cluster."""

import importlib.util
import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from itertools import chain, islice
from typing import Any, Self, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from outskirts.core.errors import InputError, require
from outskirts.core.processes import Processes, receive
from outskirts.core.progress import log

Task = TypeVar("Task")
Shared = TypeVar("Shared")
Done = TypeVar("Done")

PATIENCE = 2.0  # seconds of work in this process, before others are worth starting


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
        self.jobs = count_jobs(jobs)
        self.scheduler = scheduler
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
        slow: bool = False,
    ) -> Iterator[Done]:
        """Yield ``function(task, shared)`` for each task, taking few of them at a time.

        Tasks are sent one by one, so each should be many milliseconds of work. Each worker gets
        ``shared`` once. BLAS has one thread, so results never depend on the cores. ``threads``
        suits a function that releases the GIL; a scheduler ignores it. If not ``ordered``, results
        come as they finish. Tasks that are known to be ``slow`` all go to the workers.
        """
        tasks = iter(tasks)
        with threadpool_limits(1):
            if self.scheduler:
                yield from _on_dask(self.scheduler, function, tasks, shared, ordered)
            elif self.jobs == 1:
                yield from (function(task, shared) for task in tasks)
            elif threads:
                with futures.ThreadPoolExecutor(self.jobs) as pool:
                    submitted = (pool.submit(function, task, shared) for task in tasks)
                    yield from _results(submitted, lambda: self.jobs, ordered)
            else:
                if not slow:
                    yield from self._until_started(function, tasks, shared)
                yield from self._on_processes(function, tasks, shared, ordered)

    def start(self, function: Callable[..., Any]) -> None:
        """Have worker processes import a function's module, while this one does something else."""
        if not (self._processes or self.scheduler or self.jobs == 1):
            self._processes = Processes(self.jobs, function)

    def _until_started(
        self, function: Callable[..., Done], tasks: Iterator[Any], shared: object
    ) -> Iterator[Done]:
        """Work here until the job proves long, and then until the workers have started."""
        start = time.monotonic()
        while not (self._processes and self._processes.started.done()):
            if not (first := list(islice(tasks, 1))):
                return
            yield function(first[0], shared)
            if time.monotonic() - start >= PATIENCE:
                self.start(function)

    def _on_processes(
        self, function: Callable[..., Done], tasks: Iterator[Any], shared: object, ordered: bool
    ) -> Iterator[Done]:
        if not (first := list(islice(tasks, 1))):
            return
        self.start(function)
        assert self._processes
        submitted = self._processes.submit(function, chain(first, tasks), shared)
        try:
            yield from map(receive, _results(submitted, lambda: self.jobs, ordered))
        except futures.BrokenExecutor as error:
            self.close()
            raise InputError(
                "A worker process was stopped, most likely for want of memory. Use fewer `jobs`, "
                "or a machine with more memory."
            ) from error


def _results(
    submitted: Iterator[futures.Future], n_cores: Callable[[], int], ordered: bool
) -> Iterator[Any]:
    """Keep a task submitted for each core and half as many more, and yield their results."""
    pending: deque[futures.Future] = deque()
    try:
        while True:
            pending.extend(islice(submitted, max(math.ceil(1.5 * n_cores()) - len(pending), 0)))
            if not pending:
                return
            first = pending[0] if ordered else next(futures.as_completed(pending))
            yield first.result()
            pending.remove(first)
            del first  # a result may be large
    finally:
        for future in pending:
            future.cancel()


def _in_one_thread(function: Callable[..., Done], task: object, shared: object) -> Done:
    with threadpool_limits(1):
        return function(task, shared)


def _on_dask(
    scheduler: str, function: Callable[..., Done], tasks: Iterator[Any], shared: Any, ordered: bool
) -> Iterator[Done]:
    import distributed

    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Start one, and give its "
            "address as tcp://HOST:PORT."
        ) from error

    def n_cores() -> int:
        if client.status != "running":
            raise ConnectionError("the scheduler is gone")
        return max(sum(client.nthreads().values()), 1)  # workers come and go

    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            if not client.nthreads():
                log.warning("The scheduler at %s has no workers. Waiting for one.", scheduler)
            # A task, not a scatter, so that the scheduler can send it again if a worker is lost.
            # As an argument, a tuple that starts with a function would be called.
            data = client.submit(lambda: shared, pure=False)
            pool = client.get_executor(pure=False)
            submitted = (pool.submit(_in_one_thread, function, task, data) for task in tasks)
            yield from _results(submitted, n_cores, ordered)
        except (distributed.KilledWorker, futures.CancelledError, ImportError, OSError) as error:
            raise InputError(
                f"The Dask cluster failed ({' '.join(str(error).split()) or 'cancelled'}). "
                "Check that its scheduler is running and that every worker has this version of "
                "Outskirts and enough memory, then run the same command again."
            ) from error
