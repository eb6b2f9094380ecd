"""``outskirts mock``."""

from pathlib import Path
from typing import Any, Literal

import typer

import outskirts
from outskirts.cli.options import OVERWRITE, SEED, Argument, Option, takes

_SIZES = "About 15,000 galaxies (70 MB), or as many as TNG300 (4 GB)."


@takes(
    Argument("out", Path, "Folder for the mock universe.", "DIR"),
    Option("size", Literal["small", "tng300"], _SIZES, default="small"),
    SEED,
    OVERWRITE,
)
def mock(**given: Any) -> None:
    """Write a mock universe, with merger trees, in IllustrisTNG's format."""
    made = outskirts.make_mock(**given)
    typer.echo(
        f"MOCK DATA. {made.n_galaxies:,} galaxies, {made.n_clusters:,} clusters and "
        f"{made.n_subhaloes:,} subhaloes in {made.path}"
    )
