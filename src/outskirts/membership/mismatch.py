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
_CHANCE = 1.7  # over the root of their number: what chance gives one sample in twenty (Kuiper)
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
    that has no more, for one value that is given to all galaxies, and if ``by_range``.
    """
    found = []
    for name in (name for name in card.properties if name in columns):
        values = columns[name][np.isfinite(columns[name])].astype(float)
        if not len(values := values[:: 1 + len(values) // _ENOUGH]):
            continue
        seen, trained = np.sort(encode(name, values)), card.quantiles.get(name)
        if trained and not (by_range or name in MASS_RATIOS or seen[0] == seen[-1]):
            share = _unexplained(seen, [encode(name, np.array(x)) for x in trained.values()])
            theirs = f"most were from {_middle(np.concatenate(list(trained.values())))}"
        else:
            low, *_, high = _beside(encode(name, np.array(card.ranges[name])))
            share = float(np.mean((seen < low) | (seen > high)))
            theirs = "all were from {:.3g} to {:.3g}".format(*card.ranges[name])
        if (share := share - _CHANCE / np.sqrt(len(seen))) > DOUBTFUL:
            text = (
                f"At least {share:.0%} of these galaxies differ in {name} from those on which the "
                f"model {card.name} was trained, which biases its classes. Here most values are "
                f"from {_middle(values)}; in training {f'{theirs} {card.unit(name)}'.strip()}. "
                "Check the unit, the definition and any logarithm. If you chose galaxies by "
                f"{name}, classify them all and choose afterwards. Otherwise train on galaxies "
                "like these, or use a model of radius and velocity alone."
            )
            found.append((share, text))
    return sorted(found, reverse=True)


def _unexplained(seen: np.ndarray, trained: list[np.ndarray]) -> float:
    """The most by which any interval's share of a sorted sample leaves those of the others."""
    cuts = np.r_[-np.inf, _beside(np.concatenate(trained)), np.inf]
    below = np.array([np.searchsorted(x, cuts) / len(x) for x in (seen, *trained)])
    between = below[:, None] - below[:, :, None]  # a share, and across the diagonal its negative
    return float(np.max(between[0] - between[1:].max(axis=0)))


def _beside(marks: np.ndarray) -> np.ndarray:
    """Points just below and just above each mark, in order."""
    slack = _ROUNDING * np.abs(marks) + np.finfo(float).tiny
    return np.sort(np.r_[marks - slack, marks + slack])


def _middle(sample: np.ndarray) -> str:
    return "{:.3g} to {:.3g}".format(*np.quantile(sample, [0.16, 0.84], method="nearest"))
