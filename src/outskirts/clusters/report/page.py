"""The report on observed clusters: the answer, the figures, and how it came about."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from outskirts.clusters.analysis import Portrait
from outskirts.clusters.checks.registry import ANALYSES, FLAGS
from outskirts.clusters.cluster import near_velocity
from outskirts.clusters.populations import report as by_class
from outskirts.clusters.populations.by_class import Populations
from outskirts.clusters.record import Masses, Run
from outskirts.clusters.report import masses, phase_space, points, sky
from outskirts.clusters.targets import UNNAMED
from outskirts.core.cosmology import circular_velocity
from outskirts.report.page import (
    MISSING,
    Block,
    Caution,
    Chart,
    Grid,
    Note,
    Page,
    Section,
    cuts_grid,
    number,
    with_error,
)

ROWS_IN_ANSWER, ROWS_IN_REPORT = 30, 300

Answer = list[str | Grid | Caution]

_POINTS = (
    "Crosses are probably background. Dots are probably members, coloured by their probability "
    "of orbiting; the rest of a member's probability is mostly that of infalling."
)
_CONTOURS = " The contours are a smooth fit to those probabilities."
_SHARED = "Each galaxy is shared between the classes by its probabilities."


def of_one(portrait: Portrait, found: Masses, run: Run, populations: Sequence[Populations]) -> Page:
    """One cluster's numbers and figures, and a section from each analysis that it had."""
    row = portrait.row
    has_mass = bool(np.isfinite(row["log_m200c"]))
    done = [one for one in ANALYSES if has_mass and next(iter(one.columns)) in row]
    centre = f"RA {row['ra']:.4f}°, Dec {row['dec']:+.4f}°"
    answer: Answer = [f"No cluster was measured at {centre}, so there is no mass and no class."]
    if has_mass:
        rows = _fitted(row) + [line for one in done if one.answer for line in one.answer(row)]
        caption = f"Around {centre}. Counts are sums of probabilities. Errors and ranges are 68%."
        answer = [Grid(["Quantity", "Value"], rows, caption)]
    answer += [Caution(f"{flag}: {FLAGS[flag]}") for flag in row["flags"].split(",") if flag]

    dots, shared = (_POINTS, _SHARED) if has_mass else ("No galaxy is classified.",) * 2
    shown = portrait["outskirts_velocity"], portrait.galaxies, near_velocity(row["sigma"])
    charts = [
        Chart(
            "phase_space", partial(phase_space.phase_space, portrait), dots + _CONTOURS * has_mass
        ),
        Chart("velocities", partial(phase_space.velocities, *shown, phase_space.VELOCITY), shared),
    ]
    sections = [Section("Phase space", charts)]
    if np.isfinite(portrait["outskirts_ra"]).any():
        caption = f"The same galaxies on the sky. The plus marks the centre. {dots}"
        sections.append(Section("Sky", [Chart("sky", partial(sky.sky, portrait), caption)]))
    sections *= len(portrait.galaxies) > 0
    if np.isfinite(found.posterior).all():
        caption = (
            "The posterior of the mass, from the galaxies alone. It includes the scatter that "
            "shape and substructure cause, which more redshifts do not reduce."
        )
        draw = partial(masses.posterior, found.grid, found.posterior[0], row, run.network.masses)
        sections.append(Section("Mass", [Chart("mass", draw, caption)]))
    sections += [one.section(portrait) for one in done if one.section]
    title = f"Members of {'the cluster' if row['name'] == UNNAMED else row['name']}"
    return _page(title, answer, sections, run, populations)


def of_many(
    clusters: Table,
    galaxies: Table,
    owner: np.ndarray,
    found: Masses,
    run: Run,
    populations: Sequence[Populations],
) -> Page:
    """A table of the clusters, their masses and their stack. ``owner`` is each galaxy's cluster."""
    answer: Answer = [
        f"{np.isfinite(clusters['log_m200c']).sum():,} of {len(clusters):,} have a mass, and "
        f"{np.sum(clusters['flags'] == ''):,} have no flag. Their probabilities add up to "
        f"{np.nansum(clusters['n_orbiting']):,.0f} orbiting and "
        f"{np.nansum(clusters['n_infalling']):,.0f} infalling galaxies. A galaxy between clusters "
        "can be falling towards several."
    ]
    listing: list[Block] = [
        Chart("masses", partial(masses.masses, clusters), "Median masses and 68% intervals.")
    ]
    if len(clusters) <= ROWS_IN_ANSWER:
        answer.append(_cluster_grid(clusters))
    else:
        answer.append("The report and the table of clusters give each one's mass and flags.")
        listing.append(_cluster_grid(clusters))
    answer += [
        Caution(f"{flag} ({n:,}): {FLAGS[flag]}") for flag, n in flag_counts(clusters).items()
    ]
    if np.isfinite(galaxies["outskirts_ra"]).any() and sky.fits_on_a_map(clusters):
        caption = "Each cluster's R200c, and in its colour the galaxies that probably orbit it."
        draw = partial(sky.neighbourhood, clusters, galaxies, owner, run.cosmology)
        listing.insert(0, Chart("sky", draw, caption))

    r200c = np.asarray(clusters["r200c"])
    speed = circular_velocity(10 ** np.asarray(clusters["log_m200c"]), r200c)

    def stacked(colour: str | None = None) -> Figure:
        rows = points.thinned(len(galaxies))
        some, of = galaxies[rows], owner[rows]
        x, y = (np.asarray(some[f"outskirts_{name}"]) for name in ("radius", "velocity"))
        return phase_space.stacked(x / r200c[of], y / speed[of], some, colour)

    def velocities() -> Figure:
        y = np.asarray(galaxies["outskirts_velocity"]) / speed[owner]
        fastest = phase_space.STACK_LIMITS[1]
        return phase_space.velocities(y, galaxies, fastest, phase_space.SCALED_VELOCITY)

    caption = (
        f"{min(len(galaxies), points.MAX_POINTS):,} galaxy-cluster pairs, evenly drawn, with "
        f"V200c = √(G M200c / R200c). {_POINTS}{_CONTOURS}"
    )
    stack = [Chart("phase_space", stacked, caption), Chart("velocities", velocities, _SHARED)]
    sections = [Section("Stacked phase space", stack), Section("Clusters", listing)]
    title = f"Members of {len(clusters):,} cluster{'s' * (len(clusters) > 1)}"
    return _page(title, answer, sections, run, populations)


def flag_counts(clusters: Table) -> dict[str, int]:
    """How many clusters have each flag that any has."""
    counts = Counter(",".join(clusters["flags"].tolist()).split(","))
    return {flag: counts[flag] for flag in FLAGS if counts[flag]}


def _page(
    title: str,
    answer: Answer,
    sections: list[Section],
    run: Run,
    populations: Sequence[Populations],
) -> Page:
    read = ", ".join(f"{role} = {name}" for role, name in run.columns.items())
    left_out = ", ".join(f"{cut.removed:,} {cut.reason}" for cut in run.cuts)
    lead = "No probabilities for" if run.single else "Not written:"
    source = f"Read {run.n_rows:,} rows of {run.source} ({read})."
    source += f" {lead} {left_out}." * bool(left_out)
    means = [block for each in populations for block in by_class.answer(each)]
    answer = [*answer, *means, source, *map(Note, run.notes)]
    sections = [*sections, *map(by_class.section, populations), _method(run)]
    return Page(title, answer, sections, run.mock)


def _fitted(row: Mapping[str, Any]) -> list[list[str]]:
    source = "given" if row["mass_given"] else "fitted"
    rows = [
        ["Redshift", with_error(row["z"], row["z_error"], 4)],
        [f"log₁₀ M200c (Msun), {source}", _interval(row, "log_m200c")],
        ["R200c (Mpc)", _interval(row, "r200c")],
    ]
    if "log_m500c" in row:
        others = f"{number(row['log_m500c'])} and {number(row['log_m200m'])}"
        rows.insert(2, ["Converted to log₁₀ M500c and M200m", others])
        offset = f"{row['centre_offset']:.2f} Mpc off" if "off_centre" in row["flags"] else ""
        rows.append(["The given centre", offset or "no large offset was found"])
    return rows


def _cluster_grid(clusters: Table) -> Grid:
    rows = [
        [
            str(row["name"]),
            number(row["z"], 4),
            with_error(row["sigma"], row["sigma_error"], 0),
            _interval(row, "log_m200c") + " given" * bool(row["mass_given"]),
            number(row["n_members"], 0),
            row["flags"].replace(",", ", "),
        ]
        for row in clusters[:ROWS_IN_REPORT]
    ]
    caption = "Errors and ranges are 68%. Members are orbiting or infalling, at any radius."
    if len(clusters) > ROWS_IN_REPORT:
        caption += f" These are the first {ROWS_IN_REPORT}; the clusters table has all."
    header = ["Name", "z", "σ (km/s)", "log₁₀ M200c", "Members", "Flags"]
    if "log_m200c_caustic" in clusters.colnames:
        header.insert(4, "Caustic")
        for line, row in zip(rows, clusters, strict=False):
            line.insert(4, with_error(row["log_m200c_caustic"], row["log_m200c_caustic_error"]))
    return Grid(header, rows, caption)


def _method(run: Run) -> Section:
    low, high = run.network.masses
    prior = f"The prior is flat in log₁₀ M200c from {low:g} to {high:g}."
    blocks: list[Block] = [f"{run.network.source} {prior}", run.class_definitions]
    if card := run.card:
        blocks.append(
            f"Those classes are from the model {card.name}, on which the mass does not depend. "
            f"Its training data: {card.source}. {card.limits}"
        )
    blocks.append(
        "σ is the clipped biweight of the members inside R200c. The cosmology is flat, with "
        f"H₀ = {100 * run.cosmology.h:g} km/s/Mpc and Ωm = {run.cosmology.omega_m:g}. Masses are "
        "in Msun and lengths in physical Mpc, with no h."
    )
    return Section("Definitions and input", blocks + [cuts_grid(run.cuts)] * bool(run.cuts))


def _interval(row: Mapping[str, Any], name: str) -> str:
    low, middle, high = (number(row[name + suffix]) for suffix in ("_p16", "", "_p84"))
    return middle if middle == MISSING or low == high else f"{middle} ({low}–{high})"
