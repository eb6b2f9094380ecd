"""Transition radii of several runs, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from astropy.table import Table
from matplotlib.figure import Figure

from outskirts.boundary import plots
from outskirts.boundary.radii import Radii
from outskirts.core.errors import require
from outskirts.report.page import Caution, Chart, Grid, Page, Section, number
from outskirts.report.panels import legend_below
from outskirts.report.result import Result, provenance
from outskirts.report.style import literal, panels

MAX_RUNS = 14


@dataclass(frozen=True)
class Compared(Radii):
    """One run's radii, with what they were measured on.

    ``source`` names the simulation or survey, and ``labels`` what sets the logit's zero.
    ``trained_on`` is another run's source, if the networks come from one.
    """

    name: str
    mock: bool
    source: str
    redshift: float
    features: tuple[str, ...]
    labels: str
    cautions: tuple[str, ...] = ()
    selection: dict[str, float] | None = None
    recipe: str | None = None
    trained_on: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name} (mock)" if self.mock else self.name

    @property
    def about(self) -> dict[str, Any]:
        shared = {name: getattr(self, name) for name in ("redshift", "mock", "labels")}
        return {"run": self.name, "simulation": self.source} | shared


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The radii and profiles of several runs. Its table is ``bins``."""

    kind = "compare"
    runs: tuple[Compared, ...]

    @property
    def mock(self) -> bool:
        return any(run.mock for run in self.runs)

    def tables(self) -> dict[str, Table]:
        return {"bins": Table([row for run in self.runs for row in run.rows(run.about)])}

    def _numbers(self) -> dict[str, Any]:
        return {"runs": [run.about | run.numbers() for run in self.runs]}

    def page(self) -> Page:
        runs = self.runs
        slopes = [
            [r.label, r.labels, *plots.slope_cells(r.fit), number(r.scores.auroc, 3)] for r in runs
        ]
        answer: list[str | Grid | Caution] = [
            *plots.radii_of_several("Run", {run.label: run.bins for run in runs}),
            Grid(["Run", "Labels", "Slope of r0", "Slope of r_reach", "AUROC"], slopes),
            *(f"{run.name}: {run.fit.reason}." for run in runs if run.fit.reason and run.profiles),
        ]
        settings = ("features", "labels", "selection", "recipe")
        known = {s: [getattr(run, s) for run in runs if getattr(run, s)] for s in settings}
        if differ := " and ".join(s for s, all_ in known.items() if all_[1:] != all_[:-1]):
            answer.append(Caution(f"The runs differ in {differ}, which also moves r0."))
        for run in runs:
            answer += [Caution(f"{run.name}: {c}") for c in (*run.cautions, run.fit.caution) if c]
        caption = (
            "Transition radii with 68% errors. Broad bars run from r0_low to r0_high, the radii at "
            "logit -1 and +1. r_reach does not depend on the logit's zero."
        )
        charts = [Chart("radius_mass", self._radii, caption)]
        if self._profiled():
            charts.append(Chart("profiles", self._profiles, "Stacked logits, by log M200m."))
        sources = [
            [r.label, r.source, number(r.redshift), ", ".join(r.features), r.trained_on or "itself"]
            for r in runs
        ]
        about = Grid(["Run", "Data", "z", "Features", "Trained on"], sources)
        sections = [Section("Overlaid", charts), Section("The runs", [about])]
        return Page(f"Transition radii of {len(runs)} runs", answer, sections, self.mock)

    def _radii(self) -> Figure:
        reaches = any(row.r_reach > 0 for run in self.runs for row in run.bins)
        figure, grid = panels(1, 1 + reaches, height=3.4, sharex=True)
        plots.draw_several(grid, {run.label: run.bins for run in self.runs})
        legend_below(figure, grid)
        return figure

    def _profiled(self) -> list[str]:
        drawn = (row for run in self.runs if run.profiles for row in run.bins if row.r0 > 0)
        return [name for _, name in sorted({(row.log_mass_low, row.name) for row in drawn})]

    def _profiles(self) -> Figure:
        figure, grid = plots.logit_panels(names := self._profiled())
        for order, run in enumerate(self.runs):
            line = plots.series_style(order) | {"label": literal(run.label), "marker": ""}
            for index, row in enumerate(run.bins):
                if run.profiles and row.name in names:
                    plots.draw_profile(
                        grid[names.index(row.name)], run.profiles, index, False, **line
                    )
        legend_below(figure, grid)
        return figure


def compare_radii(runs: Sequence[Compared]) -> Comparison:
    """Overlay the radii of simulations, of stacks of observed clusters, or of both."""
    require(2 <= len(runs) <= MAX_RUNS, f"Give 2 to {MAX_RUNS} runs to compare.")
    return Comparison(provenance({"runs": [run.name for run in runs]}, None, runs), tuple(runs))
