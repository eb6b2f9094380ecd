"""Each cluster classes its galaxies alone. Where clusters overlap, they then share them."""

import numpy as np

from outskirts.clusters.galaxies.pairs import classes
from outskirts.core.cuts import Columns
from outskirts.membership.model import Card
from outskirts.membership.orbits.pairs import CLASSES, INFALLING, ORBITING

# A cluster is flagged `overlap` if others claim this fraction of its orbiting galaxies, and at
# least this many; or in a poor group, the larger fraction.
_OVERLAP_FRACTION = 0.05
_OVERLAP_COUNT = 5
_POOR_OVERLAP_FRACTION = 0.4


def share(pairs: Columns, is_rival: np.ndarray, card: Card | None) -> Columns:
    """The pairs, with the probabilities that `share_orbiting` leaves to them.

    They must be all the pairs of their galaxies. A further column has the probability that the
    galaxy orbits another cluster that ``is_rival`` (``claimed``).
    """
    alone, is_slow = classes(pairs), pairs["is_slow"]
    shared, orbits_another = alone.copy(), np.zeros(len(alone), np.float32)
    shared[is_slow], orbits_another[is_slow] = share_orbiting(pairs["row"][is_slow], alone[is_slow])
    pairs = pairs | {f"p_{name}": shared[:, k] for k, name in enumerate(CLASSES)}
    parents = {"backsplash": "orbiting"} | dict(card.subclasses if card else ())
    for subclass, parent in parents.items():
        k = CLASSES.index(parent)
        left = shared[:, k] / np.maximum(alone[:, k], 1e-12)
        pairs[f"p_{subclass}"] = pairs[f"p_{subclass}"] * left
    pairs["own"] = pairs["own"] * (1 - orbits_another)

    of_rival = np.nan_to_num(pairs["p_orbiting"]) * is_rival[pairs["cluster"]]
    pairs["claimed"] = np.bincount(pairs["row"], of_rival)[pairs["row"]] - of_rival
    return pairs


def share_orbiting(rows: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Let no galaxy orbit more than one cluster, given each pair's survey row and classes.

    Where a galaxy's probabilities of orbiting add up to more than 1 they are scaled down together,
    and what a cluster loses becomes infalling: such a galaxy is well inside its turnaround radius.
    Returns the classes, and the probability of orbiting another cluster.
    """
    orbiting = classes[:, ORBITING]
    total = np.bincount(rows, np.nan_to_num(orbiting)).astype(classes.dtype)[rows]
    scale = np.where(total > 1, total * (1 + 1e-6), 1)
    shared = classes.copy()
    shared[:, INFALLING] += orbiting * (1 - 1 / scale)
    shared[:, ORBITING] /= scale
    return shared, np.nan_to_num((total - orbiting) / scale).astype(np.float32)


def overlaps(pairs: Columns, n_clusters: int) -> np.ndarray:
    """For each cluster, whether others claim many of its orbiting galaxies."""
    orbiting = np.nan_to_num(pairs["p_orbiting"])
    claimed = np.bincount(pairs["cluster"], np.minimum(pairs["claimed"], orbiting), n_clusters)
    count = np.maximum(np.bincount(pairs["cluster"], orbiting, n_clusters), 1)
    limit = np.maximum(_OVERLAP_FRACTION * count, _OVERLAP_COUNT)
    return claimed > np.minimum(limit, _POOR_OVERLAP_FRACTION * count)
