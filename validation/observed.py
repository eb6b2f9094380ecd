"""Mock surveys of the validation boxes, and runs on them beside the truth."""

from pathlib import Path
from typing import Any

import numpy as np

from outskirts import MembersResult, Observation, find_members, observe_simulation
from outskirts.core.cuts import Columns


def survey(data: Path, box: str = "nbody-full", **options: Any) -> Observation:
    """A folder of the data, with the options of `outskirts.observe_simulation`."""
    return observe_simulation(Path(data) / box, **options)


def members(seen: Observation, **options: Any) -> MembersResult:
    """A run on the listed clusters, in the simulation's cosmology and on one core."""
    usual = {"clusters": seen.clusters, "cosmology": seen.simulation.cosmology, "jobs": 1}
    return find_members(seen.galaxies, **usual | options)


def true_pairs(run: MembersResult, seen: Observation) -> Columns:
    """The true ``r3d``, ``class`` and ``infall_time`` of each of ``run.pairs``."""
    names = np.asarray(run.clusters["name"])[run.pairs["cluster"]]
    rows = run.pairs["row"]
    return seen.truth_of(names, rows if run.input_rows is None else run.input_rows[rows])
