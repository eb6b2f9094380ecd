"""The result of `stack`: its tables, summary and report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from outskirts.boundary.digest import Digest
from outskirts.report.page import Page
from outskirts.report.result import Result
from outskirts.stack.record import Stack
from outskirts.stack.report import LABELS, stack_page


@dataclass(frozen=True, repr=False, eq=False)
class StackResult(Result):
    """Stacked profiles of observed clusters, and their transition radius in 3D.

    Its tables are ``bins``, ``features``, ``profiles``, ``dispersion`` and ``clusters``.
    """

    kind = "stack"
    stack: Stack

    @property
    def mock(self) -> bool:
        return self.stack.mock

    def tables(self) -> dict[str, Table]:
        features = self.stack.features.items()
        points = [
            (name, against, *point)
            for name, feature in features
            for against, p in feature.profiles.items()
            for point in zip(p.x, p.mean, p.error, strict=True)
        ]
        sigmas = [
            (name, *point)
            for name, p in self.stack.dispersions.items()
            for point in zip(p.x, p.mean, p.error, strict=True)
        ]
        radii = [{"feature": name} | feature.transition.cells() for name, feature in features]
        return {
            "bins": Table([row.cells() for row in self.stack.bins]),
            "features": Table(radii or None),
            "profiles": Table(rows=points, names=("feature", "against", "x", "mean", "error")),
            "dispersion": Table(rows=sigmas, names=("class", "radius", "sigma", "error")),
            "clusters": self.stack.clusters,
        }

    def page(self) -> Page:
        return stack_page(self.stack)

    def digest(self, name: str | None = None) -> Digest:
        """As much of the result as `compare_runs` needs."""
        stack, z = self.stack, float(np.median(self.stack.clusters["z"]))
        about = name or stack.source, stack.mock, stack.source, z, tuple(stack.features), LABELS
        return Digest(*about, stack.bins, auroc=stack.transition.auroc)

    def _numbers(self) -> dict[str, Any]:
        stack = self.stack
        return stack.transition.numbers() | {
            "bins": [vars(row) for row in stack.bins],
            "features": {name: f.transition.numbers() for name, f in stack.features.items()},
            "n_clusters": len(stack.clusters),
            "n_galaxies": stack.cuts[-1].remaining,
            "controls": stack.controls,
            "labels": LABELS,
        }
