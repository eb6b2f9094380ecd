"""``outskirts stack``."""

from pathlib import Path
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.options import SAVING, SEED, Argument, Option, edges, takes

_HELD = "Hold it fixed, so that a flux limit makes no trend."


@takes(
    Argument("run", Path, "A folder that `members` wrote."),
    Option(
        "features",
        str,
        'Columns or expressions, such as "u - r".',
        "a,b",
        "the properties of the run",
    ),
    Option("mass_bins", str, "Edges in log10 M200m.", "a,b,c", "every 0.5 dex", edges),
    Option("stellar_mass", str, _HELD, "COLUMN"),
    Option("magnitude", str, _HELD, "COLUMN"),
    SEED,
    *SAVING,
)
def stack(**given: Any) -> None:
    """Stack observed clusters, and find their transition radius in 3D."""
    common.run("stack", outskirts.stack_clusters, **given)
