"""The networks of one run, and how to tell whether other galaxies are like those they learnt."""

from dataclasses import dataclass

import numpy as np

from outskirts.boundary import features, mixture
from outskirts.boundary.labels import Labels, assign
from outskirts.boundary.network import splits
from outskirts.boundary.network.ensemble import Member, Values, train_member
from outskirts.boundary.network.fitting import Recipe
from outskirts.boundary.sample import Sample
from outskirts.core.errors import require
from outskirts.core.progress import track
from outskirts.core.workers import Executor
from outskirts.simulations.catalogue import REGION, Catalogue, nearest
from outskirts.simulations.simulation import Simulation

_MANY_OUTSIDE = 0.02
_SAME_CLUSTER = 0.05  # comoving Mpc


@dataclass(frozen=True)
class Training:
    """Networks, and how they were trained. ``centres`` are those of the splits' clusters."""

    members: tuple[Member, ...]
    labels: Labels
    recipe: Recipe
    simulation: Simulation
    centres: np.ndarray
    notes: tuple[str, ...]
    typical: dict[str, tuple[float, ...]]  # see `typical_values`
    regions: np.ndarray | None = None  # of the ``centres``, in a suite

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.members[0].scalers)

    def populations(self, sample: Sample, logits: np.ndarray) -> mixture.Populations | None:
        """What the members found in this sample, if they are mixtures."""
        fits = [m.network for m in self.members if isinstance(m.network, mixture.Gaussians)]
        return mixture.judge(fits, sample.features, sample.radius, logits) if fits else None

    def recognise(self, catalogue: Catalogue) -> np.ndarray:
        """For each cluster of a catalogue, its row in the splits, or -1 if it is new."""
        known = {"position": self.centres}
        # A suite's regions are named by their paths, which may be written otherwise now.
        if self.regions is not None and set(self.regions) & set(catalogue.clusters.get(REGION, ())):
            known[REGION] = self.regions
        distance, row = nearest(catalogue.clusters, known, catalogue.simulation.box_size)
        return np.where(distance < _SAME_CLUSTER, row, -1)

    def knows(self, values: Values) -> bool:
        """Whether these are the very galaxies that the networks were trained and tested on."""
        now = typical_values(values)
        return all(np.allclose(now[n], then, rtol=1e-6, atol=0) for n, then in self.typical.items())

    def mismatches(self, values: Values) -> list[str]:
        """Cautions for features that are unlike those that the networks learnt."""
        found = {}
        for name, (_, median, _) in typical_values(values).items():
            low, usual, high = self.typical[name]
            outside = np.mean(np.abs(self.members[0].scalers[name](values[name])) > 1.001)
            if median < low or median > high:
                found[name] = f"is typically {median:.3g} here, but was {usual:.3g} in training"
            elif outside > _MANY_OUTSIDE:
                found[name] = f"is outside its trained range for {outside:.0%} of the galaxies"
        advice = "Check that both catalogues have the same unit and aperture."
        return [f"{name} {fault}. {advice}" for name, fault in found.items()]


def train(
    sample: Sample, labels: Labels, recipe: Recipe, repeats: int, seed: int, jobs: int | None
) -> Training:
    """Train the networks of one run, or with no labels fit its mixtures."""
    mass, catalogue, classes = sample.m200m, sample.catalogue, assign(labels, sample)

    def fit(split: splits.Split, values: Values) -> Member:
        if labels.scheme != "mixture":
            return train_member(values, classes, sample.cluster, split, recipe, seed)
        roles = split.roles[sample.cluster]
        rows, test = (np.flatnonzero(roles == role) for role in (splits.TRAINING, splits.TEST))
        require(
            len(rows) >= mixture.FEWEST_ROWS,
            f"A mixture needs {mixture.FEWEST_ROWS} galaxies around its training clusters, and one "
            f"set has {len(rows)}. Lower the cuts.",
        )
        scalers = {name: mixture.plain_scaler(name, x[rows]) for name, x in values.items()}
        x, rng = features.inputs(scalers, values), split.rng(seed)
        return Member(split, scalers, mixture.fit_gaussians(x, sample.radius, rows, test, rng))

    work = splits.single(mass, seed) if recipe == "paper" else splits.rotating(mass, seed, repeats)
    members = Executor(jobs).map(fit, work, sample.features, threads=True, ordered=False)
    finished = track(members, "Training", len(work))
    return Training(
        members=tuple(sorted(finished, key=lambda each: (each.split.repeat, each.split.fold))),
        labels=labels,
        recipe=recipe,
        simulation=catalogue.simulation,
        centres=catalogue.clusters["position"],
        notes=catalogue.notes,
        typical=typical_values(sample.features),
        regions=catalogue.clusters.get(REGION),
    )


def typical_values(values: Values) -> dict[str, tuple[float, ...]]:
    """The 16th, 50th and 84th percentiles of each feature, where it is not zero."""
    some = {
        name: column[column != 0] if column.any() else column for name, column in values.items()
    }
    return {
        name: tuple(np.quantile(column, [0.16, 0.5, 0.84]).tolist())
        for name, column in some.items()
    }
