"""``outskirts observe``."""

from pathlib import Path
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.options import (
    JOBS,
    SAVING,
    SEED,
    SNAPSHOT,
    TREES,
    Argument,
    Option,
    names,
    numbers,
    takes,
)

_SIMULATION = "A simulation's folder, its merger trees, or a TOML description of its tables."
_FIELDS = "Point at each cluster along these axes of the box, such as xyz."
_Z = "The redshift at which to put the clusters, or the survey's two limits."
_CARRY = "Columns to give the galaxies, such as stellar_mass, colour or magnitude."


@takes(
    Argument("simulation", list[Path], _SIMULATION, "SIMULATION..."),
    Option("fields", str, _FIELDS, "AXES", "one contiguous survey"),
    Option("z", str, _Z, "Z[,Z]", "the snapshot's, and at least 0.06", numbers),
    Option("ra", str, "The footprint, in degrees.", "WEST,EAST", "the box's volume", numbers),
    Option("dec", str, "The same in declination.", "SOUTH,NORTH", parse=numbers),
    Option("radius", float, "Of each field.", "MPC", "5.5, or 5 R200m if that is more"),
    Option("max_velocity", float, "Depth either side of --z.", "KM/S", "12000; fields 10000"),
    Option("min_cluster_mass", float, "Least M200m of a listed cluster.", "MSUN", 3e13),
    Option("min_stellar_mass", float, "Least stellar mass.", "MSUN", "1e9, if there are stars"),
    Option("min_peak_mass", float, "Choose galaxies from the trees by peak mass.", "MSUN"),
    Option("density", float, "Keep the brightest galaxies, this many per comoving Mpc³.", "N"),
    Option("magnitude_limit", float, "The flux limit, as an apparent magnitude in r.", "MAG"),
    Option("completeness", float, "The share of galaxies that get a redshift.", default=1),
    Option("z_error", float, "The error of a redshift.", "KM/S", 0),
    Option("carry", str, _CARRY, "A,B", parse=names),
    Option(
        "orbits",
        bool,
        "Trace orbit classes, if there are trees.",
        default="yes",
        flag="--orbits/--no-orbits",
    ),
    SNAPSHOT,
    Option("redshift", float, "Take the snapshot nearest to this redshift."),
    TREES,
    Option("universemachine", Path, "Take galaxies from this sfr_catalog_*.bin, or their folder."),
    SEED,
    JOBS,
    *SAVING,
)
def observe(**given: Any) -> None:
    """Put a simulation on the sky as a mock redshift survey, and keep the truth."""
    common.run("observe", outskirts.observe_simulation, **given)
