"""``outskirts compare``."""

from pathlib import Path
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.options import SAVING, Argument, Option, names, take, takes


@takes(
    Argument("runs", list[Path], "Folders of boundary and stack, or of train and evaluate."),
    Option("names", str, "For the legends.", "a,b", "the folders' names", names),
    *SAVING,
)
def compare(**given: Any) -> None:
    """Overlay the transition radii of saved runs, or the scores of classifiers."""
    saving = take(given, *SAVING)
    result = outskirts.compare_runs(**given)
    common.run(result.kind, lambda: result, **saving)
