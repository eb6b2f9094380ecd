"""The report of `stack`."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from outskirts.boundary import plots
from outskirts.clusters.populations.deproject import MIN_CLUSTERS
from outskirts.report.page import (
    Block,
    Caution,
    Chart,
    Grid,
    Page,
    Section,
    cuts_grid,
    number,
    with_error,
)
from outskirts.report.style import CLASS_COLOURS, COLOURS, GREY, literal, panels
from outskirts.stack.profiles import FASTEST, Profile
from outskirts.stack.record import PHASE_EDGES, Stack
from outskirts.stack.transition import GRID, INNER, OUTER, Transition

LABELS = f"inside {INNER:g} and beyond {OUTER:g} R200m, deprojected"
_PROJECTED = r"Projected $R\,/\,R_\mathrm{200m}$"


def stack_page(stack: Stack) -> Page:
    """The radius, then the profiles behind it, the velocities and the sample."""
    whole, count = stack.transition, len(stack.clusters)
    held = f"at fixed {' and '.join(stack.controls)}"
    answer: list[Any] = [f"No transition radius r0: {whole.reason}."]
    radii: list[Block] = []
    if whole.r0 > 0:
        answer = [
            f"Half of the galaxies are cluster-like in {', '.join(stack.features)} at r0 = "
            f"{with_error(whole.r0, whole.r0_error)} R200m, in 3D and {held}. The error leaves out "
            "a bias common to all masses: 0.1 dex would move r0 by 8%. In simulations r0 "
            "comes out up to 7% low."
        ]
    if whole.r_reach > 0:
        answer.append(
            "The galaxies' difference from the field has fallen to a half at r_reach = "
            f"{with_error(whole.r_reach, whole.r_reach_error)} R200m."
        )
    if whole.share is not None:
        caption = f"The cluster-like share, with its 68% band. Labels: {LABELS}."
        radii.append(Chart("transition", partial(_share, whole), caption))
    if any(row.r0 > 0 or row.r_reach > 0 for row in stack.bins):
        answer.append(plots.radii_grid(stack.bins))
        radii += plots.unmeasured(stack.bins)
    if any(row.r0 > 0 for row in stack.bins):
        caption = "r0 with 68% errors, and behind it r0_low to r0_high, beside splashback radii."
        radii += [Chart("radius_mass", partial(_by_mass, stack), caption)]
    if stack.features:
        rows = {name: feature.transition for name, feature in stack.features.items()}
        rows = {"All together": whole} | rows if len(rows) > 1 else rows
        header = ["Feature", *plots.RADII_HEADER[2:], "AUROC", "Why a dash"]
        grid = Grid(header, [[n, *_cells(t)] for n, t in rows.items()], "For all clusters.")
        (answer if whole.share is None and len(rows) > 1 else radii).append(grid)
        caption = (
            f"Means {held}, with 68% errors. The 3D profile is smoothed, so its errors are "
            f"correlated; its last point is the field. Projected points are within {FASTEST:g} Vc."
        )
        radii.append(Chart("profiles", partial(_features, stack, False), caption))
        caption = (
            "Means against the expected time since first entering R200m, weighted by the chance "
            "of having entered. Each galaxy's time is uncertain by 2 to 3 Gyr and follows mostly "
            "from its radius, so this shows a trend but measures no quenching time."
        )
        radii.append(Chart("infall_time", partial(_features, stack, True), caption))
    if count < MIN_CLUSTERS:
        answer.append(
            Caution(
                f"With fewer than {MIN_CLUSTERS} clusters, the errors come from resampling "
                "galaxies. They leave out the differences between clusters."
            )
        )
    if stack.features and len(stack.controls) == 1:
        answer.append("If the survey is flux-limited, give `stellar_mass` or `magnitude` too.")
    weighted = "Dispersions weighted by the class probabilities, with 68% errors."
    velocities = [
        Chart("phase_space", partial(_phase_space, stack), "Vc is the circular velocity at R200m."),
        Chart("dispersion", partial(_dispersion, stack), weighted),
    ]
    sections = [Section("The features", radii)] if radii else []
    sections += [Section("Velocities", velocities), Section("The sample", [cuts_grid(stack.cuts)])]
    title = f"A stack of {count:,} cluster{'s' * (count > 1)} from {stack.source}"
    return Page(title, answer, sections, stack.mock)


def _cells(found: Transition) -> list[str]:
    reach, span = with_error(found.r_reach, found.r_reach_error), (found.r0_low, found.r0_high)
    r0 = with_error(found.r0, found.r0_error)
    return [r0, plots.span(*span), reach, number(found.auroc), found.reason or ""]


def _points(axes: Axes, profile: Profile, **style: Any) -> None:
    axes.errorbar(profile.x, profile.mean, profile.error, fmt="o", markersize=3, lw=0.9, **style)


def _share(found: Transition) -> Figure:
    figure, (axes,) = panels()
    low, share, high = np.asarray(found.share)
    axes.plot(GRID, share)
    axes.fill_between(GRID, low, high, alpha=0.2, linewidth=0)
    axes.axhline(0.5, color=GREY, linewidth=0.6)
    if found.r0 > 0:
        axes.errorbar(found.r0, 0.5, xerr=found.r0_error, fmt="o", color=COLOURS[1], label="$r_0$")
    if found.r_reach > 0:
        axes.axvline(found.r_reach, color=GREY, linestyle=":", label=r"$r_\mathrm{reach}$")
    if found.r0 > 0 or found.r_reach > 0:
        axes.legend()
    plots.radius_axis(axes, GRID[0], GRID[-1])
    axes.set_xticks([0.2, 0.5, 1, 2, 5])
    axes.set(xlabel=f"3D {plots.RADIUS}", ylabel="Share that is cluster-like", ylim=(0, 1))
    return figure


def _by_mass(stack: Stack) -> Figure:
    figure, (axes,) = panels()
    plots.draw_radii(axes, stack.bins, 0, behind=("r0_low", "r0_high"), label="Observed")
    plots.draw_splashback(axes, stack.splashback)
    axes.legend()
    return figure


def _features(stack: Stack, against_time: bool) -> Figure:
    columns = min(len(stack.features), 2)
    figure, grid = panels(math.ceil(len(stack.features) / columns), columns)
    for axes, (name, feature) in zip(grid, stack.features.items(), strict=False):
        axes.set_ylabel(literal(f"{'Fraction with' if feature.is_flag else 'Mean'} {name}"))
        if against_time:
            _points(axes, feature.profiles["infall_time"])
            axes.set_xlabel("Expected time since infall (Gyr)")
            continue
        deep = feature.profiles["r3d"]
        axes.plot(deep.x, deep.mean, label="In 3D")
        axes.fill_between(deep.x, deep.mean - deep.error, deep.mean + deep.error, alpha=0.2, lw=0)
        _points(axes, feature.profiles["projected"], color=GREY, label="As projected")
        if feature.transition.r0 > 0:
            axes.axvline(feature.transition.r0, color=COLOURS[1], linestyle=":", label="$r_0$")
        plots.radius_axis(axes)
        axes.set_xlabel(plots.RADIUS)
        axes.legend()
    for axes in grid[len(stack.features) :]:
        axes.set_axis_off()
    return figure


def _phase_space(stack: Stack) -> Figure:
    figure, (axes,) = panels()
    scale = LogNorm(0.7, max(stack.phase_space.max(), 10))
    mesh = axes.pcolormesh(*PHASE_EDGES, stack.phase_space.T, norm=scale, cmap="Blues")
    figure.colorbar(mesh, ax=axes, label="Galaxies")
    axes.set(xlabel=_PROJECTED, ylabel=r"$|v|\,/\,V_\mathrm{c}$")
    return figure


def _dispersion(stack: Stack) -> Figure:
    figure, (axes,) = panels()
    for name, profile in stack.dispersions.items():
        _points(axes, profile, color=CLASS_COLOURS[name], label=name)
    axes.set(xlabel=_PROJECTED, ylabel=r"$\sigma\,/\,V_\mathrm{c}$", xlim=(0, None), ylim=(0, None))
    axes.legend()
    return figure
