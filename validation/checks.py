"""Shared by the validation and benchmark scripts: print each figure with its verdict."""

import argparse
import sys
import warnings
from pathlib import Path

from outskirts import OutskirtsWarning


class Checks:
    """Collects verdicts. `finish` exits non-zero if any failed."""

    def __init__(self) -> None:
        self.failed: list[str] = []
        warnings.simplefilter("ignore", OutskirtsWarning)  # the checks read the flags instead

    def require(self, name: str, figure: str, met: bool) -> None:
        """A figure, and whether it keeps to a floor that a regression would break."""
        print(f"{'ok    ' if met else 'FAILED'}  {name}: {figure}", flush=True)
        if not met:
            self.failed.append(name)

    def aim(self, name: str, figure: str, met: bool, floor: bool) -> None:
        """A figure that is known to miss its aim. It is shown so, and fails if it gets worse."""
        if met or not floor:
            self.require(name, figure, met)
        else:
            print(f"MISSED  {name}: {figure}", flush=True)

    def finish(self) -> None:
        sys.exit(f"Failed: {'; '.join(self.failed)}" if self.failed else 0)


def data_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser whose first argument, ``data``, is the folder of validation data."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder of validation data")
    return parser
