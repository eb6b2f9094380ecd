"""``outskirts compare``."""

from pathlib import Path
from typing import Annotated

import typer

from outskirts.cli import common


def compare(
    runs: Annotated[list[Path], typer.Argument(help="Folders that `boundary` wrote.")],
    out: common.Out,
    names: Annotated[
        str, typer.Option(metavar="a,b", help="For the legends. [default: the folders' names]")
    ] = "",
    table_format: common.TableFormat = "ecsv",
    overwrite: common.Overwrite = False,
) -> None:
    """Overlay saved boundary runs."""
    from outskirts import compare_runs

    common.run(
        "compare",
        lambda: compare_runs(runs, names=common.names(names)),
        out,
        overwrite,
        table_format,
    )
