"""What a study's models say together: convergence, and ratios between kinds of property."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from outskirts.boundary.features import SETS
from outskirts.boundary.study.grid import Outcome

Fiducial = Mapping[tuple[str, str], Outcome]  # by label scheme and feature set
Series = Mapping[tuple[str, str], Sequence[Outcome]]  # by feature set and label radius

PLATEAU = 4.0  # the outer threshold beyond which the paper finds that radii settle

# The ratios of the paper's Figure 9: numerator and denominator, by where sSFR is counted.
RATIOS = {
    "gas / stellar": {
        "without sSFR": ("gas", "stellar"),
        "sSFR as gas": ("gas+ssfr", "stellar"),
        "sSFR as stellar": ("gas", "stellar+ssfr"),
    },
    "gas / dynamical": {
        "without sSFR": ("gas", "dynamical"),
        "sSFR as gas": ("gas+ssfr", "dynamical"),
    },
    "stellar / dynamical": {
        "without sSFR": ("stellar", "dynamical"),
        "sSFR as stellar": ("stellar+ssfr", "dynamical"),
    },
}


@dataclass(frozen=True)
class Convergence:
    """How one mass bin's r0 moves as the outer threshold rises. All is in R200m.

    ``shift`` is the whole range of r0 and ``scatter`` the typical 16-84% width between clusters.
    ``late_drift`` is the fitted change of r0 from `PLATEAU` to the last threshold, and ``error``
    the typical error of r0 there.
    """

    features: str
    radius: str
    mass_bin: int
    first: float
    last: float
    shift: float
    scatter: float
    late_drift: float
    error: float


@dataclass(frozen=True)
class Ratio:
    """r0 of one feature set over another's in each mass bin, with errors from paired draws."""

    scheme: str
    name: str
    variant: str
    value: np.ndarray
    error: np.ndarray


def fiducial(outcomes: Sequence[Outcome]) -> dict[tuple[str, str], Outcome]:
    """By label scheme and feature set; from the rotating folds where there are some."""
    usable = [o for o in outcomes if o.job.is_fiducial and not o.failure]
    best = {(o.job.labels.scheme, o.job.features): o for o in usable if not o.job.folds}
    return best | {(o.job.labels.scheme, o.job.features): o for o in usable if o.job.folds}


def series(outcomes: Sequence[Outcome]) -> dict[tuple[str, str], list[Outcome]]:
    """The convergence test's models by feature set and label radius, in order of threshold."""
    found = defaultdict(list)
    for outcome in outcomes:
        if outcome.job.in_convergence_test and not outcome.failure:
            found[outcome.job.features, outcome.job.labels.radius].append(outcome)
    return {
        (name, radius): sorted(models, key=lambda outcome: outcome.job.labels.outer)
        for (name, radius), models in found.items()
        if len(models) > 1
    }


def inner_series(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """The scan of inner thresholds by feature set, in order of threshold."""
    found = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.job.labels.inner):
        if outcome.job.in_inner_scan and not outcome.failure:
            found[outcome.job.features].append(outcome)
    order = dict.fromkeys(outcome.job.features for outcome in outcomes)
    return {name: found[name] for name in order if len(found[name]) > 1}


def convergence(outcomes: Sequence[Outcome]) -> tuple[Convergence, ...]:
    """A row for each series and mass bin that has radii at two thresholds or more."""
    rows = []
    for (name, radius), models in series(outcomes).items():
        for index in range(len(models[0].bins)):
            points = [(model.job.labels.outer, model.bins[index]) for model in models]
            table = [(t, b.r0, b.r0_error, b.r0_p84 - b.r0_p16) for t, b in points if b.r0 > 0]
            if len(table) < 2:
                continue
            threshold, r0, error, width = np.transpose(table)
            late, drift = threshold >= PLATEAU, np.nan
            if late.sum() > 1:
                drift = np.polyfit(threshold[late], r0[late], 1)[0] * np.ptp(threshold[late])
            numbers = (r0[0], r0[-1], np.ptp(r0), _median(width), drift, _median(error[late]))
            rows.append(Convergence(name, radius, index, *map(float, numbers)))
    return tuple(rows)


def ratios(outcomes: Sequence[Outcome], own: Collection[str] = ()) -> tuple[Ratio, ...]:
    """Every ratio whose two models exist, and were trained on the same splits.

    Besides the paper's, each set with a name of the user's ``own`` is set against the first.
    """
    models, found, first = fiducial(outcomes), [], outcomes[0].job.features
    others = (name for name in own if name not in (*SETS, first))
    wanted = RATIOS | {f"{name} / {first}": {"as given": (name, first)} for name in others}
    for scheme, (name, variants) in product(("distance", "history"), wanted.items()):
        for variant, sets in variants.items():
            top, bottom = (models.get((scheme, each)) for each in sets)
            if (
                top
                and bottom
                and top.log_r0
                and bottom.log_r0
                and top.job.folds == bottom.job.folds
            ):
                found.append(Ratio(scheme, name, variant, *(top.log_r0 - bottom.log_r0).linear))
    return tuple(found)


def _median(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else np.nan
