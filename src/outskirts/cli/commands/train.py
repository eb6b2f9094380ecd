"""``outskirts train``, and the options that ``evaluate`` shares with it."""

from pathlib import Path
from typing import Any

import outskirts
from outskirts.cli import common
from outskirts.cli.options import JOBS, SAVING, SEED, Argument, Option, numbers, takes


def _limits(text: str) -> tuple[float, ...]:
    if len(limits := numbers(text)) != 2:
        raise ValueError("Give two numbers, such as 14,14.5.")
    return limits


_INPUTS = (
    "What `project` wrote, or any table with cluster_id, r, v and label. For the field network, "
    "one or more folders that `observe` wrote."
)
PAIRS = Argument("pairs", list[Path], _INPUTS, "PAIRS|OBSERVED...")
SCALES = Option("scales", str, "r200m,vc or r200c,sigma, if the table does not say.", "S")
MASS_RANGE = Option(
    "mass_range", str, "Use only these hosts, in log10 Msun.", "LOW,HIGH", "all", _limits
)
_FEATURES = "r,v or r3d,vr, with any other numeric columns of the pairs, such as ssfr or colour."


@takes(
    PAIRS,
    Option(
        "classifier", str, "mlp, forest, knn or logistic; or field, the network.", "NAME", "mlp"
    ),
    Option("features", str, _FEATURES, "A,B", ("r", "v")),
    SCALES,
    MASS_RANGE,
    Option("folds", int, "Folds of whole clusters to score on.", default=4, min=2),
    SEED,
    JOBS,
    *SAVING,
)
def train(**given: Any) -> None:
    """Retrain the field network, or train a classifier of orbiting and infalling galaxies."""
    from outskirts.runs.models import names_field

    kind = "train-field" if names_field(given.get("classifier")) else "train"
    common.run(kind, outskirts.train_model, **given)
