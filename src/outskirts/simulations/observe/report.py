"""The report of `observe`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from outskirts.report import style
from outskirts.report.page import Caution, Chart, Grid, Page, Section, cuts_grid

if TYPE_CHECKING:
    from outskirts.simulations.observe.result import Observation

_MOST_POINTS = 40_000
_FILES = [
    ["galaxies", "Positions, redshifts and any carried columns: what an observer would have"],
    ["clusters", "Names, centres and redshifts, as a list for members"],
    ["true_clusters", "Their masses and radii, and how many of their galaxies are seen"],
    ["true_galaxies", "Each galaxy's true distance and host"],
    ["true_pairs", "The 3D radius and any orbit class of each galaxy within 5 R200m of a cluster"],
]


def observation_page(seen: "Observation") -> Page:
    simulation, numbers = seen.simulation, seen.summary()
    listed, haloes, axes = numbers["n_clusters"], numbers["n_haloes"], numbers["settings"]["axes"]
    kind = f"in pointed fields along {', '.join(axes)}" if axes else "in a contiguous survey"
    repeats = f" They are {haloes:,} different haloes, so they are not all independent."
    answer = [
        f"{len(seen.galaxies):,} simulated galaxies {kind}, over {seen.area:,.0f} square degrees "
        f"and from z = {seen.z_limits[0]:.3f} to {seen.z_limits[1]:.3f}. The snapshot is that of "
        f"z = {simulation.redshift:z.2f}.",
        f"{listed:,} clusters are listed, with a median of "
        f"{np.median(seen.true_clusters['n_members']):.0f} galaxies inside R200m."
        + repeats
        * (haloes < listed),
        f"Analyse it with H0 = {100 * simulation.cosmology.h:g} km/s/Mpc and Ωm = "
        f"{simulation.cosmology.omega_m:g}. The truth has masses, hosts and 3D radii"
        + (", and orbit classes." if seen.has_orbits else "; orbit classes need merger trees."),
        *map(Caution, seen.cautions),
    ]
    sky = "The galaxies (grey; a random part, if there are many) and the listed clusters (orange)."
    counts = "Left: the galaxies' redshifts. Right: how many are seen inside each cluster's R200m."
    figures = [
        Chart("sky", partial(_sky, seen), sky),
        Chart("counts", partial(_counts, seen), counts),
    ]
    made: list[str | Grid] = [*seen.notes, *([cuts_grid(seen.cuts)] if seen.cuts else [])]
    sections = [
        Section("The survey", figures),
        Section("Tables", [Grid(["Table", "Holds"], _FILES)]),
        Section("How it was made", made),
    ]
    return Page(f"A mock survey of {simulation.name}", answer, sections, mock=True)


def _sky(seen: "Observation") -> Figure:
    figure, (axes,) = style.panels()
    rows = np.random.default_rng(0).permutation(len(seen.galaxies))[:_MOST_POINTS]
    ra, dec = (np.asarray(seen.galaxies[name])[rows] for name in ("ra", "dec"))
    west = -180 if np.ptp((ra + 180) % 360) < np.ptp(ra) - 10 else 0  # keep a footprint whole
    axes.plot((ra - west) % 360 + west, dec, ".", c=style.GREY, ms=0.8, mew=0, rasterized=True)
    clusters = seen.true_clusters
    size = 12 * 10 ** (2 / 3 * (clusters["log_m200c"] - 14)) * min(1, 500 / len(clusters))
    place = (np.asarray(clusters["ra"]) - west) % 360 + west, clusters["dec"]
    axes.scatter(*place, size, facecolors="none", edgecolors=style.COLOURS[1], linewidths=0.6)
    axes.set(xlabel="RA (deg)", ylabel="Dec (deg)")
    axes.invert_xaxis()
    return figure


def _counts(seen: "Observation") -> Figure:
    figure, (left, right) = style.panels(1, 2)
    left.hist(np.asarray(seen.galaxies["z"]), 50, range=seen.z_limits, histtype="step")
    left.set(xlabel="Redshift", ylabel="Galaxies")
    clusters = seen.true_clusters
    right.plot(clusters["log_m200c"], clusters["n_members"], ".", ms=3, alpha=0.6, rasterized=True)
    right.set_yscale("symlog", linthresh=1, linscale=0.3)
    right.set(xlabel=r"True $\log_{10} (M_{200c} / M_\odot)$", ylabel=r"Galaxies inside $R_{200m}$")
    return figure
