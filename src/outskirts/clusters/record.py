"""What a `members` run stores beside its tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Cut
from outskirts.field_network.fit import LOG_MASSES, Fit, Neighbour
from outskirts.field_network.network import FieldNetwork
from outskirts.membership.model import Card
from outskirts.survey.survey import Survey

NETWORK = "field"  # the name of the default source of classes
_CLASSES = (
    "Orbiting galaxies have passed their first pericentre inside R200m. Infalling ones have not, "
    "and lie inside the turnaround radius. All others are background."
)


@dataclass(frozen=True)
class Run:
    """What went into a run. ``cuts`` count the input rows that got no probabilities, by reason.

    ``card`` is that of the class model, or ``None`` for the field network. ``fitted_by`` is
    ``"velocities"`` in runs of version 1.0, which had no network.
    """

    source: str
    card: Card | None
    cosmology: Cosmology
    columns: dict[str, str]
    n_rows: int
    cuts: tuple[Cut, ...]
    notes: tuple[str, ...]
    single: bool
    mock: bool
    fitted_by: str = NETWORK

    @property
    def model(self) -> dict[str, str | None]:
        """Where the classes come from."""
        if card := self.card:
            return {"name": card.name, "scales": card.scales, "source": card.source}
        return {"name": NETWORK, "scales": None, "source": FieldNetwork.load().card.source}

    @property
    def class_definitions(self) -> str:
        return self.card.definition if self.card else _CLASSES


@dataclass(frozen=True)
class Basis:
    """What rebuilding a cluster's fit and field takes, beyond the tables.

    ``posterior`` has a row for each cluster, over ``grid`` (log10 M200c / Msun), and is NaN where
    none was found. ``quantiles`` are of the mass in use. ``own`` (see `Cluster`) has a value for
    each row of the galaxies' table, as have ``z_error`` and ``weight`` if the survey had any.
    ``neighbours`` are those of a cluster that was taken out of a list.
    """

    grid: np.ndarray
    posterior: np.ndarray
    quantiles: np.ndarray | None = None
    z_error: np.ndarray | None = None
    weight: np.ndarray | None = None
    own: np.ndarray | None = None
    neighbours: tuple[Neighbour, ...] = ()

    @classmethod
    def of(cls, fits: Sequence[Fit], survey: Survey, rows: np.ndarray, own: np.ndarray) -> "Basis":
        none = np.full(len(LOG_MASSES), np.nan)
        posterior = np.array([none if f.posterior is None else f.posterior for f in fits], "f4")
        z_error, weight = (
            None if x is None else x[rows].astype("f4") for x in (survey.z_error, survey.weight)
        )
        return cls(
            LOG_MASSES, posterior, np.array([f.log_masses for f in fits]), z_error, weight, own
        )

    def take(self, cluster: int, rows: slice, near: tuple[Neighbour, ...]) -> "Basis":
        """For one cluster, these rows of the galaxies' table, and the clusters ``near`` it."""
        quantiles = None if self.quantiles is None else self.quantiles[[cluster]]
        each = self.z_error, self.weight, self.own
        z_error, weight, own = (None if x is None else x[rows] for x in each)
        posterior, near = self.posterior[[cluster]], self.neighbours + near
        return Basis(self.grid, posterior, quantiles, z_error, weight, own, near)
