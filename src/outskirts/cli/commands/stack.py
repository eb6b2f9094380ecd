"""``outskirts stack``."""

from pathlib import Path
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.options import SAVING, SEED, Argument, Option, edges, numbers, takes

_HELD = "Hold it fixed, so that a flux limit makes no trend."


@takes(
    Argument("run", Path, "A folder that `members` or `find` wrote."),
    Option(
        "features",
        str,
        'Columns or expressions, such as "u - r".',
        "a,b",
        "the properties of the run",
    ),
    Option(
        "where", str, 'Use only such galaxies, as in "u - r > 2.2". Nothing is refitted.', "CUT"
    ),
    Option("clusters_where", str, 'Use only such clusters, as in "z < 0.1".', "CUT"),
    Option("without_groups", bool, "Leave other groups' galaxies out of the features' profiles."),
    Option(
        "mass_bins", str, "Edges in the clusters' log10 M200m.", "a,b,c", "every 0.5 dex", edges
    ),
    Option("stellar_mass", str, _HELD, "COLUMN"),
    Option("stellar_mass_bins", str, "Edges in that column's own terms.", "a,b,c", parse=numbers),
    Option("magnitude", str, _HELD, "COLUMN"),
    SEED,
    *SAVING,
)
def stack(**given: Any) -> None:
    """Stack observed clusters, for their reach, r0 and splashback radius in 3D."""
    common.run("stack", outskirts.stack_clusters, **given)
