"""The result of `run_study`: its tables, its summary and its page."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table

from outskirts.boundary.sample import Data
from outskirts.boundary.study import findings
from outskirts.boundary.study.findings import Convergence, Ratio
from outskirts.boundary.study.grid import Outcome
from outskirts.boundary.study.report import study_page
from outskirts.io import store
from outskirts.report.page import Page
from outskirts.report.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class StudyResult(Result):
    """A grid of models, with the tables ``models``, ``convergence``, ``ratios``, ``inner_scan``."""

    kind = "study"
    data: Data
    outcomes: tuple[Outcome, ...]
    convergence: tuple[Convergence, ...]
    ratios: tuple[Ratio, ...]
    left_out: tuple[str, ...]
    own_sets: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def mock(self) -> bool:
        return self.data.simulation.mock

    def tables(self) -> dict[str, Table]:
        bins = next(outcome.bins for outcome in self.outcomes if outcome.bins)
        ratios = [
            {"labels": ratio.scheme, "ratio": ratio.name, "variant": ratio.variant}
            | {"mass_bin": i, "value": ratio.value[i], "error": ratio.error[i]}
            for ratio in self.ratios
            for i in range(len(bins))
        ]
        scans = findings.inner_series(self.outcomes).values()
        rows = {
            "models": [row for o in self.outcomes if not o.job.is_added for row in _rows(o)],
            "convergence": [vars(row) for row in self.convergence],
            "ratios": ratios,
            "inner_scan": [row for models in scans for model in models for row in _rows(model)],
        }
        return {name: Table(content) for name, content in rows.items() if content}

    def page(self) -> Page:
        return study_page(self)

    def _numbers(self) -> dict[str, Any]:
        epochs = [n for outcome in self.outcomes for n in outcome.epochs]
        trained = [outcome.job for outcome in self.outcomes if not outcome.failure]
        fiducial = [
            {"labels": scheme, "features": name, "rotating_folds": model.job.folds}
            | model.numbers()
            for (scheme, name), model in findings.fiducial(self.outcomes).items()
        ]
        return {
            **store.to_plain(self.data),
            "n_models": sum(not (job.folds or job.is_added) for job in trained),
            "n_inner_models": sum(job.is_added for job in trained),
            "n_networks": len(epochs),
            "training_steps": sum(outcome.steps for outcome in self.outcomes),
            "median_epochs": np.median(epochs),
            "left_out": self.left_out,
            "fiducial": fiducial,
        }


def _rows(outcome: Outcome) -> list[dict[str, Any]]:
    labels = outcome.job.labels
    by_distance = labels.scheme == "distance"
    model = {
        "features": outcome.job.features,
        "labels": labels.scheme,
        "radius": labels.radius if by_distance else "",
        "inner": labels.inner if by_distance else np.nan,
        "outer": labels.outer if by_distance else np.nan,
        "rotating_folds": outcome.job.folds,
        "n_labelled_cluster": outcome.label_counts[0],
        "n_labelled_field": outcome.label_counts[1],
        "training_steps": outcome.steps,
    }
    return outcome.rows(model)
