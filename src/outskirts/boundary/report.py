"""The report of a `boundary` run."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from outskirts.boundary import figures, plots, published, splashback_plots
from outskirts.boundary.by_column.report import column_answer, column_section
from outskirts.boundary.by_orbit.report import orbit_section, orbit_verdict
from outskirts.boundary.feature_report import (
    importance_answer,
    importance_section,
    population_answer,
    population_section,
)
from outskirts.boundary.features import SETS
from outskirts.boundary.network.ensemble import networks
from outskirts.boundary.radius.analysis import Analysis
from outskirts.boundary.radius.null import SHUFFLES
from outskirts.report.page import Block, Caution, Chart, Grid, Page, Section, number, with_error

if TYPE_CHECKING:
    from outskirts.boundary.result import BoundaryResult

_SIGNIFICANT = 0.05
_NO_RANGE = " A mixture has no labels, and depends on its features more than that range shows."


def boundary_page(run: "BoundaryResult") -> Page:
    """The answer, then the paper's figures, the tests, the training and the cuts."""
    data, training, analysis = run.data, run.training, run.analysis
    by_orbit, by_column = run.by_orbit, run.by_column
    one_split = len(training.members) == 1
    errors = (
        "resample clusters, and leave out the error from split and seed"
        if one_split
        else "include resampling of clusters and the spread between splits and seeds"
    )
    bins = analysis.bins
    answer: list[str | Grid | Caution] = [
        plots.headline(bins) + _qualifier(run),
        plots.radii_grid(bins, f"The errors {errors}.{_NO_RANGE if run.populations else ''}"),
        *(
            plots.unmeasured(bins)
            if len({row.reason for row in bins}) > 1 or bins[0].r0 > 0
            else []
        ),
        *_trend(analysis),
        *_splashback_answer(run),
        _basis(run),
        *([population_answer(run.populations)] if run.populations else []),
        *importance_answer(run.importance),
        *(column_answer(by_column) if by_column else []),
        *([orbit_verdict(by_orbit)] if by_orbit else []),
        *plots.label_counts_beside_paper(data, {run.labels.scheme: analysis.label_counts}),
        *(Caution(text) for text in (*data.cautions, analysis.fit.caution) if text),
    ]
    sections = [
        Section("The transition", _transition(run)),
        *([population_section(run.populations)] if run.populations else []),
        *(importance_section(run.importance) if run.importance else []),
        *_splashback_section(run),
        Section("Slope and scatter, against chance", null_blocks(analysis)),
        *([column_section(by_column)] if by_column else []),
        *([orbit_section(by_orbit, bins, training.features)] if by_orbit else []),
        Section("Beside Hao et al.", _paper(run)),
        Section("The galaxies", galaxy_blocks(analysis)),
        Section("Training", _training(run)),
        plots.data_section(data),
        plots.TERMS,
    ]
    return Page(f"Transition radius in {plots.where(data.simulation)}", answer, sections, run.mock)


def _qualifier(run: "BoundaryResult") -> str:
    rows = [row for row in run.analysis.bins if row.r0 > 0]
    if run.populations or not rows:
        return ""
    ends = [row for row in rows[:1] + rows[1:][-1:] if row.r0_low > 0 or row.r0_high > 0]
    ranges = ", and ".join(plots.span(row.r0_low, row.r0_high) for row in ends)
    others = f"; others could give about {ranges}" if ranges else ""
    return f" That is with the labels {run.training.labels}{others}."


def _trend(analysis: Analysis) -> list[str]:
    fit = analysis.fit
    real = analysis.null.p_slope <= _SIGNIFICANT and abs(fit.slope) > 2 * fit.slope_error
    slope, reach_slope = plots.slope_cells(fit)
    text = (
        f"The slope of log r0 with log mass is {slope}, which "
        f"{'differs significantly' if real else 'cannot be told'} from no trend."
    )
    text += f" That of r_reach is {reach_slope}." if np.isfinite(fit.reach_slope) else ""
    return [text] if np.isfinite(fit.slope) else []


def _splashback_answer(run: "BoundaryResult") -> list[str]:
    found = [
        f"{with_error(fit.radius, fit.radius_error)} R200m at {row.name}"
        for row, fit in zip(run.analysis.bins, run.splashback, strict=False)
        if fit.radius > 0
    ]
    text = "The splashback radius, where the galaxies' number density falls most steeply, is "
    return [f"{text}{', '.join(found)}."] if found else []


def _splashback_section(run: "BoundaryResult") -> list[Section]:
    fits = {row.name: fit for row, fit in zip(run.analysis.bins, run.splashback, strict=False)}
    rows = [
        [
            row.name,
            with_error(row.r0, row.r0_error),
            with_error(fit.radius, fit.radius_error),
            fit.reason or "",
        ]
        for row, fit in zip(run.analysis.bins, run.splashback, strict=False)
    ]
    caption = (
        "In R200m. The splashback radius uses the galaxies' positions, and none of their features."
    )
    blocks: list[Block] = [Grid(["log M200m", "r0", "Splashback", "Why a dash"], rows, caption)]
    if any(len(fit.excess) for fit in fits.values()):
        draw = partial(splashback_plots.density_figure, fits, False)
        blocks.append(Chart("density", draw, splashback_plots.CAPTION))
    return [Section("Beside the splashback radius", blocks)] if fits else []


def _basis(run: "BoundaryResult") -> str:
    data, training, analysis = run.data, run.training, run.analysis
    origin = f"trained on {plots.where(training.simulation)} " if run.applied else ""
    unbinned = f" ({analysis.n_unbinned:,} in no mass bin)" if analysis.n_unbinned else ""
    text = f"From {data.n_galaxies:,} galaxies and {data.n_clusters:,} clusters{unbinned}."
    kind = "mixtures" if run.populations else "networks"
    if run.populations and np.isnan(analysis.scores.auroc):
        return text
    return (
        f"{text} On clusters that they never saw, the {kind} {origin}rank a field galaxy above a "
        f"cluster galaxy with a chance (the AUROC) of {number(analysis.scores.auroc, 3)}."
    )


def profile_chart(analysis: Analysis) -> Chart:
    """The paper's Figure 3."""
    caption = (
        "Logit against distance from the nearest cluster (Figure 3). Lines are the "
        "median over clusters and bands their 16–84% range. Dots mark the stacked r0, where half "
        "of the clusters are above zero."
    )
    return Chart("profiles", partial(figures.profiles, analysis), caption)


def _transition(run: "BoundaryResult") -> list[Block]:
    data, analysis = run.data, run.analysis
    rows = [
        [row.name, plots.r0_cell(row), with_error(row.r0_stacked, row.r0_stacked_error)]
        for row in analysis.bins
    ]
    return [
        profile_chart(analysis),
        Grid(
            ["log M200m", "r0 (r0_low to r0_high)", "r0, stacked"],
            rows,
            "r0 is the median over a bin's clusters of the radius that best divides cluster-like "
            "from field-like galaxies. The stacked value is where the median profile crosses zero.",
        ),
        Chart(
            "radius_mass",
            partial(figures.radius_against_mass, analysis, data.simulation, run.splashback),
            "Transition radius against mass, beside two splashback models (Figure 5). Thin bars "
            "are errors; broad bars are the 16–84% range of single clusters. At r_reach, a quarter "
            "of the galaxies lie above the field's median logit; in the field, half do.",
        ),
    ]


def null_blocks(analysis: Analysis) -> list[Block]:
    """The null tests, and the left panel of the paper's Figure 7."""
    fit, null = analysis.fit, analysis.null
    rows = [
        [row.name, plots.span(row.r0_p16, row.r0_p84), plots.span(low, high), number(p, 3)]
        for row, low, high, p in zip(
            analysis.bins, null.r0_p16, null.r0_p84, null.p_scatter, strict=True
        )
        if np.isfinite(row.r0)
    ]
    if not rows:
        return ["There is no radius to test."]
    wider = [
        b.name for b, p in zip(analysis.bins, null.p_scatter, strict=True) if p <= _SIGNIFICANT
    ]
    where = f"at log M200m = {', '.join(wider)}" if wider else "in no mass bin: it may all be noise"
    blocks: list[Block] = [
        f"A cluster has few galaxies, so its radius is noisy even if all clusters are alike. The "
        f"null test shuffles the logits {SHUFFLES} times among galaxies at the same r/R200m. The "
        f"measured scatter is wider than the shuffled one {where}.",
        Grid(
            ["log M200m", "16–84% of clusters", "Shuffled", "p of the width"],
            rows,
            "p is the chance that a shuffle scatters as widely in log r as the data. These "
            "shuffles mix only clusters of like mass.",
        ),
    ]
    if np.isfinite(fit.slope):
        blocks += [
            f"The slope is {with_error(fit.slope, fit.slope_error, 3)}. Shuffles among all masses "
            f"give {with_error(null.slope, null.slope_scatter, 3)} (p = {number(null.p_slope, 3)}"
            f"). The fit is r0 = {number(fit.amplitude)} (M200m / 1e14 Msun)^{number(fit.slope)} "
            "R200m.",
            Chart(
                "power_law",
                partial(figures.power_law, analysis),
                "Power laws with the slope free and fixed at Hao et al.'s 0.1 (Figure 7). Each "
                f"reduced χ² is that of the {fit.n_bins} mass bins shown, less two parameters or "
                "one, and is left out if no degree of freedom remains.",
            ),
        ]
    return blocks


def _paper(run: "BoundaryResult") -> list[Block]:
    training, analysis = run.training, run.analysis
    rows = [
        [
            f"r0 at {row.name}",
            plots.r0_cell(row),
            number(first if np.isfinite(row.r0) else None),
            published.RADII.get(row.log_mass_low, "not stated"),
        ]
        for row, first in zip(analysis.bins, analysis.first_crossings, strict=True)
    ]
    fit = analysis.fit
    rows.append(["Slope", with_error(fit.slope, fit.slope_error), "", number(published.SLOPE)])
    for name, (auroc, _) in published.SCORES.items():
        if set(SETS[name]) == set(training.features) and not run.populations:
            rows.append(["AUROC", number(analysis.scores.auroc, 3), "", f"{auroc} (its best)"])
    return [
        "Hao et al. 2025 (arXiv:2511.07516) used TNG300-1 at z = 0 and the six primary features; "
        "other simulations and features need not agree. They do not say how they treat a "
        "profile that crosses zero several times. Taking each cluster's first crossing is biased "
        "low, most for light clusters, which fakes a slope: it is here for comparison only.",
        Grid(["", "This run", "First crossing (biased)", "Hao et al."], rows),
    ]


def galaxy_blocks(analysis: Analysis) -> list[Block]:
    """The paper's Figures 1 and 6."""
    ranges = Chart(
        "logit_ranges",
        partial(figures.logit_ranges, analysis),
        "Where the galaxies of each logit range lie (Figure 6). Bold lines are the surest cluster "
        "galaxies, the most ambiguous, and the surest field galaxies. Ranges with fewer than 30 "
        "galaxies are not drawn.",
    )
    maps = Chart(
        "properties",
        partial(figures.properties, analysis),
        "Galaxy properties against distance (Figure 1), with the median and the 16th and 84th "
        "percentiles. Zeros on a logarithmic axis, and extreme values, are counted in the edge "
        "rows. The solar metallicity is 0.0127.",
    )
    return [maps, ranges] if analysis.properties else [ranges]


def _training(run: "BoundaryResult") -> list[Block]:
    labels, training, analysis = run.labels, run.training, run.analysis
    epochs = [len(each.validation_loss) for each in networks(training.members)]
    n_cluster, n_field = analysis.label_counts
    rows = [["Features", ", ".join(training.features)]]
    if epochs:
        rows += [
            ["Labels", f"{labels}: {n_cluster:,} cluster and {n_field:,} field galaxies"],
            ["Networks", f"{len(epochs)}, with the {training.recipe} recipe"],
            ["Median epochs", f"{np.median(epochs):.0f}"],
            ["AUROC of each repeat", ", ".join(number(x, 3) for x in analysis.repeat_aurocs)],
            ["PR-AUC", number(analysis.scores.pr_auc, 3)],
        ]
    else:
        rows.append(["Mixtures", f"{len(training.members)}, each of two Gaussians"])
    if run.applied:
        origin = f"{plots.where(training.simulation)}, with labels {training.labels}."
        rows.append(["Trained on", " ".join([origin, *training.notes])])
    caption = "Each network's loss without dropout, on its training and validation clusters."
    curves = [Chart("training", partial(figures.training_curves, training), caption)]
    return [Grid(["Setting", "Value"], rows), *(curves if epochs else [])]
