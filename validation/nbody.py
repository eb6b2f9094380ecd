"""The N-body box that nothing shipped was trained on."""

from pathlib import Path

from outskirts.membership.orbits.cylinders import project
from outskirts.membership.orbits.pairs import Pairs
from training import boxes


def load(data: Path, redshift: float) -> boxes.Box:
    """The snapshot at one of `boxes.REDSHIFTS`."""
    return boxes.load(Path(data) / boxes.SCORING, redshift)


def pairs(data: Path, redshift: float, turnaround: float | None = None) -> Pairs:
    """Pairs along all three axes, labelled from the answer key.

    The turnaround radius, in R200m, is measured unless it is given.
    """
    box = load(data, redshift)
    return project(box.snapshot, box.orbits, box.turnaround if turnaround is None else turnaround)
