"""Whether galaxies' properties resemble those that a model was trained on.

A model that takes sSFR, say, learns one simulation's quenching, and misleads on other galaxies
(Farid et al. 2023, arXiv:2205.01700). A sample may be any mixture of the classes, as a cluster's
core is, so its share in each interval of values need only lie between those of the classes.
"""

from collections.abc import Mapping

import numpy as np

from outskirts.core.errors import require, warn
from outskirts.membership.features import MASS_RATIOS, encode
from outskirts.membership.model import Card

DOUBTFUL, GROSS = 0.1, 0.25  # shares of the galaxies that no mixture of the classes explains
_CHANCE = 1.7  # over the root of their number: what chance gives, in one sample of twenty (Kuiper)
_ENOUGH = 100_000  # galaxies
_ROUNDING = 1e-6  # relative, so that single and double precision give the same value


def check_properties(card: Card, columns: Mapping[str, np.ndarray]) -> None:
    """Refuse galaxies that are grossly unlike the model's, and warn of a smaller difference."""
    for share, text in mismatches(card, columns):
        require(share <= GROSS, text)
        warn(text)


def mismatches(
    card: Card, columns: Mapping[str, np.ndarray], by_range: bool = False
) -> list[tuple[float, str]]:
    """The unexplained share of each doubtful property, with a message; the largest first.

    A mass ratio moves with the cluster's mass, so only its range counts. So it does for a card
    that has no more, and for every property if ``by_range``.
    """
    found = []
    for name in (name for name in card.properties if name in columns):
        values, (low, high) = columns[name][np.isfinite(columns[name])], card.ranges[name]
        values = values[:: 1 + len(values) // _ENOUGH]
        trained: list[tuple[float, ...]] = [(low,), (high,)]
        is_sample = len(values) and np.ptp(values) > 0  # unlike one value that is given to all
        if card.quantiles.get(name) and name not in MASS_RATIOS and is_sample and not by_range:
            trained = list(card.quantiles[name].values())
        shown = [encode(name, np.array(each, float)) for each in trained]
        if (share := _unexplained(encode(name, values.astype(float)), shown)) > DOUBTFUL:
            found.append((share, _message(card, name, values, share, trained)))
    return sorted(found, reverse=True)


def _unexplained(values: np.ndarray, trained: list[np.ndarray]) -> float:
    """The most by which any interval's share of the values leaves those of the sorted samples."""
    if not len(values):
        return 0.0
    marks = np.concatenate(trained)
    slack = _ROUNDING * np.abs(marks) + np.finfo(float).tiny
    cuts = np.sort(np.r_[-np.inf, marks - slack, marks + slack, np.inf])
    below = np.array([np.searchsorted(x, cuts) / len(x) for x in (np.sort(values), *trained)])
    between = (below[:, None] - below[:, :, None]) * np.triu(np.ones((len(cuts), len(cuts))))
    shares = np.concatenate([between, 1 - between], axis=1)  # inside each interval, and outside
    return float(np.max(shares[0] - shares[1:].max(axis=0)) - _CHANCE / np.sqrt(len(values)))


def _message(
    card: Card, name: str, values: np.ndarray, share: float, trained: list[tuple[float, ...]]
) -> str:
    def middle(sample: np.ndarray) -> str:
        return "{:.3g} to {:.3g}".format(*np.quantile(sample, [0.16, 0.84], method="nearest"))

    unit = f" {card.unit(name)}".rstrip()
    theirs = "all are from {:.3g} to {:.3g}".format(*card.ranges[name])
    if len(trained[0]) > 1:
        theirs = f"most are from {middle(np.concatenate(trained))}"
    return (
        f"At least {share:.0%} of these galaxies differ in {name} from those on which the model "
        f"{card.name} was trained, which biases its classes. Here most values are from "
        f"{middle(values)}; in training {theirs}{unit}. Check the unit, the definition and any "
        f"logarithm. If you chose galaxies by {name}, classify them all and choose afterwards. "
        "Otherwise train on galaxies like these, or use a model of radius and velocity alone."
    )
