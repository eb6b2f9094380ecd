"""Keeping other runs out of a folder, in a way that no killed run outlasts."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import filelock

from outskirts.core.errors import InputError

LEASE = 30.0  # seconds without renewal, after which a lease's holder is taken for dead

_HELD: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


@contextmanager
def claimed(lock: Path) -> Iterator[bool]:
    """Keep other runs out, and say if the claim is new to this thread."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    if (path := lock.resolve()) in _HELD.get():
        yield False
        return
    held: AbstractContextManager[object]
    try:
        if _has_locks(path.parent):
            held = filelock.FileLock(path).acquire(blocking=False)
        else:  # whether a job on another node lives shows only in its renewing the lease
            lease = filelock.SoftFileLease(f"{path}-lease", lease_duration=LEASE)
            held = lease.acquire(timeout=1.5 * LEASE)
    except filelock.Timeout:
        raise InputError(
            f"Another run is writing in {lock.parent}. Let it finish, or name another folder."
        ) from None
    token = _HELD.set(_HELD.get() | {path})
    with held:
        try:
            yield True
        finally:
            _HELD.reset(token)
            with suppress(OSError):
                path.unlink()


def _has_locks(folder: Path) -> bool:
    """Many clusters' shared file systems lack ``flock``, each with an error of its own."""
    if sys.platform != "win32":
        import fcntl

        with tempfile.TemporaryFile(dir=folder) as probe:
            try:
                fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
    return True
