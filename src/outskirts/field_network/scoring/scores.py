"""The errors of fitted masses, 3D radii and classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from astropy.table import Table

from outskirts.core.cuts import Columns, concatenate
from outskirts.simulations.observe.result import Observation
from outskirts.simulations.observe.truth import CLASSES

FEWEST_MEMBERS = 3  # seen inside R200m: with fewer, a fit is of something else
MASS_EDGES = np.arange(12, 16.01, 0.25)
COUNT_EDGES = np.array([FEWEST_MEMBERS, 6, 10, 20, 40, 80, 160, 320, 10**6])
FEWEST_IN_BIN = 5
# Galaxies are scored within these true R200m and km/s, so that two networks share the same ones.
REACH, FASTEST = 4.0, 3000.0

_CENTRAL = 0.01  # R200m: a galaxy at the very centre is inside no interval
_DRAWS = 200
_MEASURED = ("log_m200c", "log_m200c_p16", "log_m200c_p84", "flags")


@dataclass(frozen=True)
class Scores:
    """One network on some mock surveys.

    ``clusters`` has a row for each listed cluster, with its true and fitted mass. Its ``halo`` is
    the same for each view of one halo. ``placed`` has sums over the galaxies around those found.
    """

    clusters: Table
    placed: dict[str, float]

    @property
    def scored(self) -> Table:
        """The clusters with enough galaxies to be seen, and a fitted mass."""
        table = self.clusters
        return table[(table["n_members"] >= FEWEST_MEMBERS) & np.isfinite(table["log_m200c"])]

    def numbers(self) -> dict[str, Any]:
        """A score that cannot be measured is None, beside the reason."""
        table, sums = self.clusters, self.placed
        counts = {
            "n_listed": len(table),
            "n_seen": int(np.sum(table["n_members"] >= FEWEST_MEMBERS)),
        }
        found: dict[str, Any] = {"mass": mass_scores(self.scored) | counts}
        if n := sums["radii"]:
            rms = float(np.sqrt(sums["squares"] / n))
            found["r3d"] = {"n": int(n), "coverage": sums["held"] / n, "rms": rms}
        else:
            found |= {"r3d": None, "r3d_reason": "no galaxy was placed"}
        if not (n := sum(sums[f"true_{name}"] for name in CLASSES)):
            return found | {"classes": None, "classes_reason": "the truth has no orbit classes"}
        counted = {c: {"true": int(sums[f"true_{c}"]), "fitted": sums[f"p_{c}"]} for c in CLASSES}
        return found | {"classes": {"n": int(n), "log_loss": sums["loss"] / n, **counted}}

    def by(self, column: str) -> Table:
        """The scores of the masses in bins of ``true_log_m200c`` or of ``n_members``."""
        table, rows = self.scored, []
        for low, high in pairwise(COUNT_EDGES if column == "n_members" else MASS_EDGES):
            part = table[(table[column] >= low) & (table[column] < high)]
            if len(part) >= FEWEST_IN_BIN:
                middle = float(np.median(part[column]))
                rows.append({"low": low, "high": high, "middle": middle} | mass_scores(part))
        names = ["low", "high", "middle", *mass_scores(table[:0])]
        return Table({name: np.array([row[name] for row in rows]) for name in names})


def mass_scores(clusters: Table) -> dict[str, float]:
    """The median and the standard deviation of the errors in dex, and the intervals' coverage.

    The median's error comes from drawing whole haloes again, since views of one are alike.
    """
    true = np.asarray(clusters["true_log_m200c"])
    error = np.asarray(clusters["log_m200c"]) - true
    haloes, halo = np.unique(np.asarray(clusters["halo"]), return_inverse=True)
    found = {"n": len(true), "n_haloes": len(haloes)}
    if len(haloes) < 2:
        return dict.fromkeys(("median", "median_error", "scatter", "coverage"), np.nan) | found
    order, rng = np.argsort(error), np.random.default_rng(0)
    medians = []
    for _ in range(_DRAWS):
        times = np.bincount(rng.integers(len(haloes), size=len(haloes)), minlength=len(haloes))
        weight = np.cumsum(times[halo[order]])
        medians.append(error[order[np.searchsorted(weight, weight[-1] / 2)]])
    held = (clusters["log_m200c_p16"] < true) & (true < clusters["log_m200c_p84"])
    return {
        "median": float(np.median(error)),
        "median_error": float(np.std(medians)),
        "scatter": float(np.std(error, ddof=1)),
        "coverage": float(np.mean(held)),
    } | found


def score(runs: Sequence[tuple[Observation, np.ndarray, Table, Columns]]) -> Scores:
    """Each is a survey, the rows of its list that were fitted, and the clusters and pairs found."""
    parts, sums = [], []
    for number, (seen, rows, clusters, pairs) in enumerate(runs):
        true = seen.true_clusters[rows]
        part = {name: np.asarray(true[name]) for name in ("name", "z", "n_members", "whole")}
        part |= {
            "survey": np.full(len(true), number),
            "true_log_m200c": np.asarray(true["log_m200c"]),
        }
        part |= {name: np.asarray(clusters[name]) for name in _MEASURED}
        parts.append(part | {"halo": seen.halo_places[rows]})
        used = (part["n_members"] >= FEWEST_MEMBERS)[pairs["cluster"]]
        used &= pairs["outskirts_radius"] < REACH * np.asarray(true["r200m"])[pairs["cluster"]]
        used &= np.abs(pairs["outskirts_velocity"]) < FASTEST
        truth = seen.truth_of(part["name"][pairs["cluster"]], pairs["row"])
        sums.append(_sums(pairs, truth, used))
    columns = concatenate(parts)
    columns["halo"] = np.unique(columns["halo"], axis=0, return_inverse=True)[1].ravel()
    return Scores(Table(columns), {name: sum(each[name] for each in sums) for name in sums[0]})


def _sums(pairs: Columns, truth: Columns, used: np.ndarray) -> dict[str, float]:
    rows = used & (truth["r3d"] > _CENTRAL) & np.isfinite(pairs["r3d"])
    true, (low, middle, high) = (
        truth["r3d"][rows],
        (pairs[f"r3d{p}"][rows] for p in ("_p16", "", "_p84")),
    )
    sums = {"radii": rows.sum(), "held": np.sum((low < true) & (true < high))}
    sums["squares"] = np.sum(np.log10(middle / true) ** 2)
    rows = used & (truth["class"] >= 0) & np.isfinite(pairs["p_orbiting"])
    label, p = truth["class"][rows], np.array([pairs[f"p_{name}"][rows] for name in CLASSES], float)
    sums["loss"] = -np.log(np.maximum(p[label, np.arange(len(label))], 1e-3)).sum()
    for k, name in enumerate(CLASSES):
        sums |= {f"true_{name}": np.sum(label == k), f"p_{name}": p[k].sum()}
    return {name: float(value) for name, value in sums.items()}
