"""What ``train`` and ``evaluate`` both ask about labelled pairs."""

from pathlib import Path
from typing import Annotated

import typer

from outskirts.cli.common import numbers

PairsPath = Annotated[
    Path,
    typer.Argument(
        metavar="PAIRS",
        help="What `project` wrote, or any table with cluster_id, r, v and label.",
    ),
]
Scales = Annotated[
    str | None,
    typer.Option(metavar="S", help="r200m,vc or r200c,sigma, if the table does not say."),
]
MassRange = Annotated[
    str | None,
    typer.Option(metavar="LOW,HIGH", help="Use only these hosts, in log10 Msun. [default: all]"),
]


def parse_mass_range(text: str | None) -> tuple[float, float] | None:
    """The two numbers of ``--mass-range``."""
    if text is None:
        return None
    limits = numbers(text, "--mass-range")
    if len(limits) != 2:
        raise typer.BadParameter("Give two numbers, such as 14,14.5.", param_hint="--mass-range")
    return limits[0], limits[1]
