"""``outskirts compare``."""

import re
from pathlib import Path
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.options import SAVING, Argument, Option, names, take, takes


def _marks(items: list[str]) -> dict[str, list[float]]:
    marks = {}
    for item in items:
        name, _, radius = item.rpartition("=")
        try:
            marks[name.strip()] = [float(x) for x in re.split(r"\+/?-|±", radius, maxsplit=1)]
        except ValueError:
            raise ValueError(f"{item!r} is not like shock=2.2 or shock=2.2+-0.3.") from None
    if len(marks) < len(items):
        raise ValueError("give each mark its own name.")
    return marks


@takes(
    Argument("runs", list[Path], "Folders of boundary and stack, or of train and evaluate."),
    Option("names", str, "For the legends.", "a,b", "the folders' names", names),
    Option(
        "marks",
        list[str],
        "Draw a radius of yours, in R200m. Repeat it for more.",
        "NAME=R+-ERROR",
        parse=_marks,
        flag="--mark",
    ),
    *SAVING,
)
def compare(**given: Any) -> None:
    """Overlay the transition radii of saved runs, or the scores of classifiers."""
    saving = take(given, *SAVING)
    result = outskirts.compare_runs(**given)
    common.run(result.kind, lambda: result, **saving)
