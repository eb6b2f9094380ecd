"""A run's folder: written in one go, and never at the cost of a user's own files."""

import fnmatch
import itertools
import json
import math
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np

from outskirts.core.errors import InputError, require, warn

PathLike = str | Path

RESULT = "result.h5"
SUMMARY = "summary.json"
MANIFEST = ".outskirts-files"
LEASE = 30.0  # seconds without renewal, after which the holder of a lock is taken for dead

_LOCK = ".outskirts-lock"
_HELD: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())  # this thread's locks


@dataclass(frozen=True)
class Manifest:
    """What Outskirts wrote in a folder: the kind of run, and each file's name and checksum.

    While files are being replaced, a name has two entries: the old file's and the new one's.
    """

    folder: Path
    kind: str
    entries: frozenset[tuple[str, str]]

    @classmethod
    def read(cls, folder: Path) -> Self:
        path, inside = folder / MANIFEST, folder.resolve()
        kind, *lines = path.read_text("utf-8").split("\n") if path.exists() else [""]
        entries = [
            (name, checksum)
            for name, _, checksum in (line.partition("\t") for line in lines)
            if inside in (folder / name).resolve().parents and (folder / name).is_file()
        ]
        if names_alone := [name for name, checksum in entries if not checksum]:
            entries = _entries_by_date(folder, names_alone)
        return cls(folder, kind, frozenset(entries))

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.entries}

    def changed(self) -> set[str]:
        """The files that have been edited, and so are now the user's."""
        return {n for n in self.names if (n, _checksum(self.folder / n)) not in self.entries}

    def write(self, scratch: Path) -> None:
        """Replace the folder's manifest, by way of another folder on its file system."""
        lines = [self.kind, *map("\t".join, sorted(self.entries))]
        (scratch / MANIFEST).write_text("\n".join(lines), "utf-8")
        (scratch / MANIFEST).replace(self.folder / MANIFEST)


def _checksum(path: Path) -> str:
    """A file's size and checksum. Unlike its date, they survive a copy."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()}-{checksum:08x}"


def _entries_by_date(folder: Path, names: list[str]) -> list[tuple[str, str]]:
    """Up to format 2 a manifest had only names, but it was written after all of its files."""
    written = (folder / MANIFEST).stat().st_mtime_ns
    found = {name: (folder / name).stat() for name in names}
    # Our files were moved after they were written. If none was, a copy has given all new dates.
    dated = any(each.st_ctime_ns != each.st_mtime_ns for each in found.values())
    return [
        (name, _checksum(folder / name) if dated and each.st_mtime_ns <= written else "unknown")
        for name, each in found.items()
    ]


def check_free(folder: Path, kind: str, overwrite: bool, coming: Collection[str] = ()) -> None:
    """Refuse a folder that is in use or cannot be written. Call it before long work.

    ``coming`` has patterns of the files that are sure to be written.
    """
    check_writable(folder)
    earlier = Manifest.read(folder)
    require(
        earlier.kind == kind or not earlier.entries,
        f"{folder} holds the output of {earlier.kind}, which {kind} never replaces. Name another.",
    )
    in_use = folder.is_dir() and any(not p.name.startswith(".") for p in folder.iterdir())
    require(
        overwrite or not in_use,
        f"{folder} is not empty. Name another folder, or give `overwrite=True` to replace what "
        "Outskirts wrote there.",
    )
    changed = earlier.changed() if coming else ()
    _refuse_changed(folder, {name for each in coming for name in fnmatch.filter(changed, each)})


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written in."""
    existing = next(p for p in (folder, *folder.absolute().parents) if p.exists())
    require(existing.is_dir(), f"{existing} is a file. Name a folder for the output.")
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        message = f"Cannot write in {existing} ({error.strerror}). Name another folder."
        raise InputError(message) from error


def check_inputs_stay(folder: Path, *inputs: Path | None) -> None:
    """Refuse to replace a file that this very run reads."""
    replaced = {(folder / name).resolve() for name in Manifest.read(folder).names}
    for path in filter(None, inputs):
        require(
            path.resolve() not in replaced, f"This run would replace {path}. Name another folder."
        )


@contextmanager
def staged(folder: Path, kind: str, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder to fill. On success its files replace the earlier run's.

    If they cannot, the earlier run stays whole, and a new result is kept beside it.
    """
    with reserved(folder), tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        check_free(folder, kind, overwrite)
        stage = Path(scratch, "new")
        stage.mkdir()
        yield stage
        try:
            _put_in_place(stage, folder, kind)
        except (InputError, OSError) as error:
            message = str(error)
            if isinstance(error, OSError):
                message = f"Cannot put the new files in {folder} ({error}). Mend that first."
            if (stage / RESULT).exists():
                message += f" {keep_beside(stage, folder, kind)}"
            raise InputError(message) from error


def _put_in_place(stage: Path, folder: Path, kind: str) -> None:
    """Move the new files in and the old ones out. If a move fails, the others are undone."""
    files = [path for path in stage.rglob("*") if path.is_file()]
    with ThreadPoolExecutor(2) as pool:  # a large run has two long files
        names = (path.relative_to(stage).as_posix() for path in files)
        new = dict(zip(names, pool.map(_checksum, files), strict=True))
    earlier, scratch = Manifest.read(folder), stage.parent
    changed = earlier.changed()
    _refuse_changed(folder, changed & set(new))
    foreign = [name for name in set(new) - earlier.names if (folder / name).exists()]
    require(
        not foreign,
        f"{folder} holds {_listed(foreign)}, which Outskirts did not write and will not replace. "
        "Name another folder.",
    )
    Manifest(folder, kind, earlier.entries.union(new.items())).write(scratch)
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)

        for name in sorted(set(new) - {RESULT}):
            if name in earlier.names:
                move(folder / name, scratch / "old" / name)
            move(stage / name, folder / name)
        for name in earlier.names - changed - set(new):
            move(folder / name, scratch / "old" / name)
        if RESULT in new:  # last and in one step, since it marks a whole run
            (stage / RESULT).replace(folder / RESULT)
        undo.pop_all()
    left = frozenset(entry for entry in earlier.entries if entry[0] in changed)
    Manifest(folder, kind, left.union(new.items())).write(scratch)
    if changed:
        warn(f"Left in {folder} from an earlier run, since you changed it: {_listed(changed)}.")


def _refuse_changed(folder: Path, names: Collection[str]) -> None:
    require(
        not names,
        f"{folder} holds {_listed(names)}, which may have been edited since Outskirts wrote it, "
        "and so is not replaced. Rename, move or delete it, or name another folder.",
    )


def _listed(names: Iterable[str]) -> str:
    names = sorted(names)
    if len(names) > 5:
        return f"{', '.join(names[:5])} and {len(names) - 5} more"
    return ", ".join(names)


def keep_beside(stage: Path, folder: Path, kind: str) -> str:
    """Keep a failed run's result until another run replaces the folder's files, and say where."""
    names = (folder / f"result-{number}.h5" for number in itertools.count(2))
    kept = next(name for name in names if not name.exists())
    earlier = Manifest.read(folder)
    entry = kept.name, _checksum(stage / RESULT)
    replace(earlier, kind=kind, entries=earlier.entries | {entry}).write(stage.parent)
    (stage / RESULT).replace(kept)
    return (
        f"What was there is untouched, and the new result is {kept}. To export it with no new "
        "run, use outskirts.load_result(...).save(...)."
    )


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Have the folder to this run alone, cleared of what killed runs left. Calls may nest."""
    check_writable(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with claimed(folder / _LOCK) as outermost:
            for leftover in folder.glob(".partial-*/") if outermost else ():
                shutil.rmtree(leftover, ignore_errors=True)
            yield
    finally:
        with suppress(OSError):  # a run that wrote nothing leaves no empty folder
            for path in made:
                path.rmdir()


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    """Write strict JSON, in which a value that is not finite is null."""
    path.write_text(json.dumps(strict(summary), indent=2, allow_nan=False) + "\n", "utf-8")


def strict(node: Any) -> Any:
    """The same values as plain Python, with ``None`` for NaN and infinity."""
    if isinstance(node, np.ndarray | np.generic):
        node = node.tolist()
    if isinstance(node, dict):
        return {key: strict(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [strict(item) for item in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node


@contextmanager
def claimed(lock: Path) -> Iterator[bool]:
    """Hold a lock that no killed run outlasts. Yields whether it is new to this thread."""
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
