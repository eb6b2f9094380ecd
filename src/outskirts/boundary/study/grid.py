"""The paper's grid of models: which they are, and how to train and measure any one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from outskirts.boundary import features
from outskirts.boundary.labels import LabelRadius, Labels, assign, count
from outskirts.boundary.network import ensemble, fitting, splits
from outskirts.boundary.network.fitting import Recipe
from outskirts.boundary.network.splits import TEST, Split
from outskirts.boundary.radii import Radii
from outskirts.boundary.radius import bins as radius
from outskirts.boundary.radius.analysis import Analysis, analyse
from outskirts.boundary.radius.layout import Layout
from outskirts.boundary.sample import Sample
from outskirts.core.errors import InputError

THRESHOLDS = tuple(k / 10 for k in range(10, 51))
INNER_THRESHOLDS = (0.25, 0.75, 1.0, 1.25, 1.5)


@dataclass(frozen=True)
class Job:
    """One model: on the shared split, or with ``folds`` on the rotating ones."""

    features: str
    labels: Labels
    folds: bool = False

    @property
    def is_fiducial(self) -> bool:
        """The paper's default distance labels, or its history labels."""
        labels = self.labels
        default = (labels.radius, labels.inner, labels.outer) == ("rsp", 0.5, 5.0)
        return default or labels.scheme == "history"

    @property
    def in_convergence_test(self) -> bool:
        return self.labels.scheme == "distance" and self.labels.inner == 0.5 and not self.folds

    @property
    def in_inner_scan(self) -> bool:
        labels = self.labels
        usual = (labels.scheme, labels.radius, labels.outer) == ("distance", "rsp", 5)
        return usual and not self.folds

    @property
    def is_added(self) -> bool:
        """Whether only the scan of inner thresholds has it, and the paper does not."""
        return self.in_inner_scan and not self.is_fiducial


@dataclass(frozen=True)
class Outcome(Radii):
    """A job's measurements, or else its ``failure``. Only fiducial ones keep ``log_r0``, and
    only the study's first the whole ``analysis``."""

    job: Job
    label_counts: tuple[int, int]
    failure: str | None = None
    epochs: tuple[int, ...] = ()
    steps: int = 0
    analysis: Analysis | None = None


@dataclass(frozen=True)
class Shared:
    """All that a worker needs for any job. ``inputs`` are scaled for the shared ``split``."""

    sample: Sample
    layout: Layout
    sets: dict[str, tuple[str, ...]]
    split: Split
    inputs: dict[str, np.ndarray]
    folds: list[Split]
    recipe: Recipe
    seed: int
    first: Job


def plan(
    sets: Sequence[str],
    radii: Sequence[LabelRadius],
    thresholds: Sequence[float],
    inner_thresholds: Sequence[float],
    *,
    base: Labels,
    history: bool,
    folds: bool,
) -> list[Job]:
    """Every job, the long ones first. The fiducial models are in even the narrowest grid."""
    fiducial = [base, *([replace(base, scheme="history")] if history else [])]
    grid = [replace(base, radius=r, outer=float(outer)) for r in radii for outer in thresholds]
    grid += [replace(base, inner=inner) for inner in inner_thresholds]
    one_one = [replace(base, radius=r, inner=1.0, outer=1.0) for r in radii]
    jobs = [Job(name, labels, True) for name in sets for labels in fiducial if folds]
    jobs += [Job(name, labels) for name in sets for labels in (*fiducial, *one_one, *grid)]
    return list(dict.fromkeys(jobs))


def share(
    sample: Sample,
    layout: Layout,
    sets: Mapping[str, tuple[str, ...]],
    recipe: Recipe,
    repeats: int,
    seed: int,
    first: Job,
) -> Shared:
    """Do once what the jobs have in common."""
    (split,) = splits.single(sample.m200m, seed)
    scalers = ensemble.fit_scalers(sample.features, sample.cluster, split)
    inputs = {
        name: features.inputs({n: scalers[n] for n in members}, sample.features)
        for name, members in sets.items()
    }
    folds = splits.rotating(sample.m200m, seed, repeats)
    return Shared(sample, layout, dict(sets), split, inputs, folds, recipe, seed, first)


def run_job(job: Job, shared: Shared) -> Outcome:
    """Train and measure one model. The outcome depends on nothing but the two arguments."""
    labels = assign(job.labels, shared.sample)
    counts = count(labels)
    try:
        networks, logits, held_out = (_on_folds if job.folds else _on_split)(job, labels, shared)
    except InputError as error:
        return Outcome(job, counts, str(error))
    scores = ensemble.score(logits.mean(axis=0), labels, held_out)
    analysis = None
    if job == shared.first:
        analysis = analyse(shared.sample, shared.layout, labels, logits, held_out, shared.seed)
    radii = analysis or radius.measure(shared.layout, logits, scores.veto)
    return Outcome(
        job=job,
        label_counts=counts,
        epochs=tuple(len(trained.validation_loss) for trained in networks),
        steps=sum(trained.steps for trained in networks),
        scores=scores,
        bins=radii.bins,
        fit=radii.fit,
        log_r0=radii.log_r0 if job.is_fiducial else None,
        analysis=analysis,
    )


Trained = tuple[list[fitting.FittedNetwork], np.ndarray, np.ndarray]


def _on_split(job: Job, labels: np.ndarray, shared: Shared) -> Trained:
    x, cluster = shared.inputs[job.features], shared.sample.cluster
    trained = ensemble.train_network(x, labels, cluster, shared.split, shared.recipe, shared.seed)
    logits = fitting.predict(trained, x).astype(float)
    return [trained], logits[None], shared.split.roles[cluster] == TEST


def _on_folds(job: Job, labels: np.ndarray, shared: Shared) -> Trained:
    values = {name: shared.sample.features[name] for name in shared.sets[job.features]}
    cluster = shared.sample.cluster
    members = [
        ensemble.train_member(values, labels, cluster, split, shared.recipe, shared.seed)
        for split in shared.folds
    ]
    return ensemble.networks(members), *ensemble.predict(members, values, cluster)
