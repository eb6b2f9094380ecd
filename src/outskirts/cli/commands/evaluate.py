"""``outskirts evaluate``."""

from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.commands.train import MASS_RANGE, PAIRS, SCALES
from outskirts.cli.options import JOBS, SAVING, Argument, takes


@takes(
    Argument("model", str, "pericentre, roger, pericentre-3d, or what `train` wrote.", "MODEL"),
    PAIRS,
    SCALES,
    MASS_RANGE,
    JOBS,
    *SAVING,
)
def evaluate(**given: Any) -> None:
    """Score a trained classifier on labelled pairs."""
    common.run("evaluate", outskirts.evaluate_model, **given)
