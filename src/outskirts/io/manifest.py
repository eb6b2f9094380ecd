"""What Outskirts wrote in a folder, and whether each file is still as it was written."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

NAME = ".outskirts-files"  # the kind of run, then a line for each file: its name, a tab, its mark
_UNKNOWN = "unknown"


@dataclass(frozen=True)
class Manifest:
    """While files are being replaced, a name has two entries: the old file's and the new one's."""

    folder: Path
    kind: str
    entries: frozenset[tuple[str, str]]

    @classmethod
    def read(cls, folder: Path) -> Self:
        path, inside = folder / NAME, folder.resolve()
        kind, *lines = path.read_text("utf-8").split("\n") if path.exists() else [""]
        entries = [
            (name, mark)
            for name, _, mark in (line.partition("\t") for line in lines)
            if inside in (folder / name).resolve().parents and (folder / name).is_file()
        ]
        if unmarked := [name for name, mark in entries if not mark]:
            entries = _marked_by_date(folder, unmarked)
        return cls(folder, kind, frozenset(entries))

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.entries}

    def changed(self) -> set[str]:
        """The files that are now the user's."""
        return {n for n in self.names if (n, mark_of(self.folder / n)) not in self.entries}

    def write(self, scratch: Path) -> None:
        """Replace the folder's manifest, by way of another folder on its file system."""
        lines = [self.kind, *map("\t".join, sorted(self.entries))]
        (scratch / NAME).write_text("\n".join(lines), "utf-8")
        (scratch / NAME).replace(self.folder / NAME)


def mark_of(path: Path) -> str:
    """A file's size and checksum. Unlike its date, they survive a copy."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()}-{checksum:08x}"


def _marked_by_date(folder: Path, names: list[str]) -> list[tuple[str, str]]:
    """Up to format 2 a manifest had only names, but it was written after all of its files."""
    written, found = (folder / NAME).stat().st_mtime_ns, {n: (folder / n).stat() for n in names}
    # Our files were moved after they were written. If none was, a copy has given all new dates.
    dated = any(each.st_ctime_ns != each.st_mtime_ns for each in found.values())
    return [
        (name, mark_of(folder / name) if dated and each.st_mtime_ns <= written else _UNKNOWN)
        for name, each in found.items()
    ]
