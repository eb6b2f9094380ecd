"""The record of a `boundary` run or a study: what went in, for the report and for later use."""

from dataclasses import dataclass

from outskirts.boundary.ensemble import Member
from outskirts.boundary.labels import Labels
from outskirts.boundary.network import Recipe
from outskirts.boundary.profiles import Profiles
from outskirts.boundary.radius import MassBin, PowerLaw
from outskirts.catalogue.catalogue import Catalogue
from outskirts.catalogue.simulation import Cut, Simulation


@dataclass(frozen=True)
class Data:
    """A catalogue without its columns."""

    simulation: Simulation
    n_galaxies: int
    n_clusters: int
    cuts: tuple[Cut, ...]
    notes: tuple[str, ...]
    cautions: tuple[str, ...]

    @classmethod
    def of(cls, catalogue: Catalogue, *more_cautions: str) -> "Data":
        sizes = len(catalogue.galaxies["id"]), len(catalogue.clusters["id"])
        cautions = (*catalogue.cautions, *more_cautions)
        return cls(catalogue.simulation, *sizes, catalogue.cuts, catalogue.notes, cautions)


@dataclass(frozen=True)
class Training:
    """Networks, and how they were trained. ``clusters`` is a fingerprint of the training ones."""

    members: tuple[Member, ...]
    labels: Labels
    recipe: Recipe
    simulation: Simulation
    clusters: str
    notes: tuple[str, ...]

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.members[0].scalers)


@dataclass(frozen=True)
class Digest:
    """As much of a run as a comparison needs."""

    name: str
    simulation: Simulation
    mock: bool
    features: tuple[str, ...]
    labels: str
    cuts: str
    auroc: float
    bins: tuple[MassBin, ...]
    fit: PowerLaw
    profiles: Profiles
