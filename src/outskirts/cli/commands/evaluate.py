"""``outskirts evaluate``."""

from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.commands.train import MASS_RANGE, PAIRS, SCALES
from outskirts.cli.options import JOBS, SAVING, Argument, takes

_MODEL = "field, pericentre, roger, pericentre-3d, or what `train` wrote."


@takes(Argument("model", str, _MODEL, "MODEL"), PAIRS, SCALES, MASS_RANGE, JOBS, *SAVING)
def evaluate(**given: Any) -> None:
    """Score the field network on mock surveys, or a classifier on labelled pairs."""
    from outskirts.runs.models import is_network

    kind = "evaluate-field" if is_network(given["model"]) else "evaluate"
    common.run(kind, outskirts.evaluate_model, **given)
