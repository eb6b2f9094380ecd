"""What a `members` run stores beside its survey, clusters and pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outskirts.clusters.richness.relation import Relation
from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Cut
from outskirts.field_network.fit import LOG_MASSES, Fit
from outskirts.field_network.network import NetworkCard
from outskirts.membership.model import Card

NETWORK = "field"  # the name of the default source of classes
_CLASSES = (
    "Orbiting galaxies have passed their first pericentre inside R200m. Infalling ones have not, "
    "and lie inside the turnaround radius. All others are background."
)


@dataclass(frozen=True)
class Run:
    """What went into a run. ``cuts`` count the input rows that got no probabilities, by reason.

    ``card`` is that of the class model, or ``None`` where the classes are the ``network``'s.
    ``found`` says that the clusters are the finder's. ``relation`` is that of mass to counts, and
    ``no_richness`` the reason why there is none, if one was asked for.
    """

    source: str
    card: Card | None
    network: NetworkCard
    mass_prior: dict[str, Any]
    cosmology: Cosmology
    columns: dict[str, str]
    n_rows: int
    cuts: tuple[Cut, ...]
    notes: tuple[str, ...]
    single: bool
    mock: bool
    found: bool = False
    relation: Relation | None = None
    no_richness: str = ""

    @property
    def model(self) -> dict[str, str | None]:
        """Where the classes come from."""
        if card := self.card:
            return {"name": card.name, "scales": card.scales, "source": card.source}
        return {"name": NETWORK, "scales": None, "source": self.network.source}

    @property
    def class_definitions(self) -> str:
        return self.card.definition if self.card else _CLASSES


@dataclass(frozen=True)
class Masses:
    """A row for each cluster: the ``posterior`` of its mass, and the ``quantiles`` in use.

    The posterior is over ``grid`` (log10 M200c / Msun), and is NaN where no cluster was found.
    """

    grid: np.ndarray
    posterior: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "Masses":
        none = np.full(len(LOG_MASSES), np.nan)
        posterior = np.array([none if f.posterior is None else f.posterior for f in fits], "f4")
        return cls(LOG_MASSES, posterior, np.array([fit.log_masses for fit in fits]))

    def take(self, cluster: int) -> "Masses":
        return Masses(self.grid, self.posterior[[cluster]], self.quantiles[[cluster]])
