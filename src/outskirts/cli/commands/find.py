"""``outskirts find``."""

from pathlib import Path
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.commands.members import CLASSES, COSMOLOGY, EXPORT, PROPERTIES, RANDOMS, READING
from outskirts.cli.options import JOBS, SAVING, SCHEDULER, SEED, Argument, Option, takes


@takes(
    Argument("galaxies", Path, "A table of positions and redshifts.", "SURVEY"),
    RANDOMS,
    Option("min_mass", float, "The least M200c to list, in Msun.", "M", "1e13"),
    Option(
        "richness",
        bool,
        "Weigh clusters by their counts as well as their motions.",
        default="where the survey allows it",
        flag="--richness/--no-richness",
    ),
    Option("caustic", bool, "Measure each cluster's caustic too."),
    *CLASSES,
    *READING,
    *PROPERTIES,
    *COSMOLOGY,
    SEED,
    JOBS,
    SCHEDULER,
    *SAVING,
    EXPORT,
)
def find(**given: Any) -> None:
    """Find a survey's groups and clusters, their masses, and every galaxy's environment."""
    common.run("members", outskirts.find_clusters, **given)
