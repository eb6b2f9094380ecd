"""``outskirts study``."""

from dataclasses import replace
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.commands import boundary
from outskirts.cli.options import (
    JOBS,
    SAVING,
    SCHEDULER,
    SEED,
    SNAPSHOT,
    TREES,
    Option,
    edges,
    names,
    numbers,
    take,
    takes,
)


@takes(
    boundary.CATALOGUE,
    SNAPSHOT,
    Option(
        "features",
        list[str],
        "A set, or features separated by commas, with a name if you like. Repeat it for more.",
        "SET|[NAME=]a,b,c",
        "all seven sets",
    ),
    Option("radii", str, "Label radii to test.", "a,b", ("rsp", "r200m", "r200c"), names),
    Option("thresholds", str, "Outer label thresholds.", "a,b", "1.0 to 5.0 by 0.1", edges),
    Option(
        "inner_thresholds",
        str,
        "Inner thresholds to try beside 0.5 R_sp.",
        "a,b",
        (0.25, 0.75, 1, 1.25, 1.5),
        numbers,
    ),
    Option(
        "history",
        bool,
        "Use history labels too.",
        default="if there are trees",
        flag="--history/--no-history",
    ),
    *boundary.LABEL_DETAILS,
    TREES,
    *boundary.SELECTION,
    boundary.MASS_BINS,
    boundary.RECIPE,
    replace(boundary.REPEATS, default=2),
    SCHEDULER,
    SEED,
    JOBS,
    *SAVING,
)
def study(**given: Any) -> None:
    """Run every analysis of Hao et al.

    If it is interrupted, the same command resumes it.
    """
    selection = outskirts.Selection(**take(given, *boundary.SELECTION))
    common.finish(outskirts.run_study(selection=selection, **given), given["out"] / "report.html")
