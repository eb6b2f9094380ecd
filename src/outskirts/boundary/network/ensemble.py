"""Networks with their splits and scalers, and the logits and scores that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outskirts.boundary import features
from outskirts.boundary.features import Scaler
from outskirts.boundary.labels import CLUSTER, FIELD, UNLABELLED
from outskirts.boundary.mixture import Gaussians
from outskirts.boundary.network import fitting
from outskirts.boundary.network.fitting import FittedNetwork, Recipe
from outskirts.boundary.network.splits import TEST, TRAINING, VALIDATION, Split
from outskirts.core.errors import require

FEWEST_PER_CLASS = {TRAINING: 20, VALIDATION: 1}
LEAST_AUROC = 0.65

Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Member:
    """One trained network, or the mixture in its place, with all that is needed to use it again."""

    split: Split
    scalers: dict[str, Scaler]
    network: FittedNetwork | Gaussians

    def logits(self, values: Values, rows: np.ndarray) -> np.ndarray:
        x = features.inputs(self.scalers, {name: values[name][rows] for name in self.scalers})
        if isinstance(self.network, Gaussians):
            return self.network.logits(x)
        return fitting.predict(self.network, x)


@dataclass(frozen=True)
class HeldOutScores:
    """How well held-out labelled galaxies are told apart. Field is the positive class.

    ``accuracy`` is the mean of the two classes' at logit 0, and ``worse_accuracy`` the lower.
    Scores are NaN without both classes.
    """

    auroc: float = np.nan
    pr_auc: float = np.nan
    accuracy: float = np.nan
    worse_accuracy: float = np.nan

    @property
    def veto(self) -> str | None:
        """Why these logits cannot mark a boundary, if so. Mere noise crosses zero too."""
        if self.auroc < LEAST_AUROC:
            return f"the features barely tell cluster from field (AUROC {self.auroc:.2f})"
        if self.worse_accuracy < 0.5:
            return (
                f"logit 0 does not divide the classes here ({1 - self.worse_accuracy:.0%} of one "
                "are on the wrong side), as when the networks are untrained or from unlike data"
            )
        return None


def fit_scalers(values: Values, cluster: np.ndarray, split: Split) -> dict[str, Scaler]:
    """Scalers that have seen the training clusters only."""
    rows = np.flatnonzero(split.roles[cluster] == TRAINING)
    require(len(rows), "No galaxy lies nearest to a training cluster. Check the positions.")
    return {name: features.fit_scaler(name, column[rows]) for name, column in values.items()}


def train_network(
    x: np.ndarray, labels: np.ndarray, cluster: np.ndarray, split: Split, recipe: Recipe, seed: int
) -> FittedNetwork:
    """Train on the labelled galaxies of the split's training clusters."""
    roles, rows = split.roles[cluster], []
    for role, fewest in FEWEST_PER_CLASS.items():
        rows.append(np.flatnonzero((roles == role) & (labels != UNLABELLED)))
        counts = np.bincount(labels[rows[-1]], minlength=2)
        require(
            counts.min() >= fewest,
            f"Too few labelled galaxies: one {'training' if role == TRAINING else 'validation'} "
            f"set has {counts[CLUSTER]} cluster and {counts[FIELD]} field galaxies, and needs "
            f"{fewest} of each. Bring the label thresholds closer together, or lower the cuts.",
        )
    return fitting.train(x, labels, rows[0], rows[1], recipe, split.rng(seed))


def train_member(
    values: Values, labels: np.ndarray, cluster: np.ndarray, split: Split, recipe: Recipe, seed: int
) -> Member:
    """Fit the scalers and the network of one split."""
    scalers = fit_scalers(values, cluster, split)
    x = features.inputs(scalers, values)
    return Member(split, scalers, train_network(x, labels, cluster, split, recipe, seed))


def networks(members: Sequence[Member]) -> list[FittedNetwork]:
    """Those that are networks."""
    return [each.network for each in members if isinstance(each.network, FittedNetwork)]


def predict(
    members: Sequence[Member], values: Values, cluster: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Logits (repeats, galaxies), and which galaxies they hold out.

    ``cluster`` is each galaxy's row in the splits, or -1 if its cluster is new. Its logit is the
    mean of a repeat's networks that never saw it. The paper's single network gives every logit.
    """
    total, votes = np.zeros((2, members[-1].split.repeat + 1, len(cluster)))
    for member in members:
        unseen = (cluster < 0) | (member.split.roles[cluster] == TEST)
        rows = np.flatnonzero(unseen | (len(members) == 1))
        total[member.split.repeat, rows] += member.logits(values, rows)
        votes[member.split.repeat, rows] += 1
    return total / votes, unseen | (len(members) > 1)


def score(logits: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> HeldOutScores:
    """Score the labelled galaxies among those held out."""
    from sklearn import metrics  # slow to import, and not needed to open a result

    rows = held_out & (labels != UNLABELLED)
    is_field, logits = labels[rows] == FIELD, logits[rows]
    if is_field.all() or not is_field.any():
        return HeldOutScores()
    right = float(np.mean(logits[is_field] > 0)), float(np.mean(logits[~is_field] <= 0))
    return HeldOutScores(
        auroc=float(metrics.roc_auc_score(is_field, logits)),
        pr_auc=float(metrics.average_precision_score(is_field, logits)),
        accuracy=sum(right) / 2,
        worse_accuracy=min(right),
    )
