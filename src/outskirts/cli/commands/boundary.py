"""``outskirts boundary``, and the options that ``study`` shares with it."""

from pathlib import Path
from typing import Any, Literal

import outskirts
from outskirts.cli import common
from outskirts.cli.options import (
    JOBS,
    SAVING,
    SEED,
    SNAPSHOT,
    TREES,
    Argument,
    Option,
    edges,
    numbers,
    take,
    takes,
)

CATALOGUE = Argument(
    "catalogue", list[Path], "A Subfind folder or file, or a TOML description. Several are a suite."
)
SELECTION = (
    Option("min_stellar_mass", float, "Galaxies have more stars.", "MSUN", 1e9),
    Option("min_dm_mass", float, "Galaxies have more dark matter.", "MSUN", 10**9.5),
    Option("min_cluster_mass", float, "Clusters have more M200m.", "MSUN", 1e13),
)
LABEL_DETAILS = (
    Option(
        "splashback", str, "R_sp: more15, diemer20:mean or diemer20:p50 to p90.", "MODEL", "more15"
    ),
    Option("host_mass", float, "By history, cluster galaxies had a host above this.", "MSUN", 1e13),
    Option("min_snapshots", int, "By history, they had it for so many snapshots.", default=1),
)
MASS_BINS = Option(
    "mass_bins", str, "Bins of log10(M200m / Msun).", "EDGES", (13, 13.5, 14, 14.5, 15), numbers
)
RECIPE = Option(
    "recipe",
    Literal["converged", "paper"],
    "paper: the literal schedule on one split, which under-fits a small box.",
    default="converged",
)
REPEATS = Option(
    "repeats", int, "How often to divide the clusters into seven folds.", default=3, min=2
)
_LABELS = (
    Option(
        "labels",
        str,
        "What teaches the network. mixture: no labels, but two populations in the features.",
        "distance|history|mixture|column:NAME",
        "distance",
    ),
    Option("radius", Literal["rsp", "r200m", "r200c"], "Of --inner and --outer.", default="rsp"),
    Option("inner", float, "Galaxies inside are labelled cluster.", default=0.5),
    Option("outer", float, "Galaxies outside are labelled field.", default=5.0),
    *LABEL_DETAILS,
)
_FEATURES = (
    "A set (primary, all, dynamical, gas, gas+ssfr, stellar, stellar+ssfr), or features and "
    "columns separated by commas."
)


@takes(
    CATALOGUE,
    SNAPSHOT,
    Option("features", str, _FEATURES, "SET|a,b,c", "primary"),
    *_LABELS,
    TREES,
    *SELECTION,
    MASS_BINS,
    RECIPE,
    REPEATS,
    Option("model", Path, "Apply a saved run's networks; train none.", "RUN"),
    Option("fixed_zero", bool, "Give radii even if that run's logit 0 is off here."),
    Option("bin_by", str, "Also measure in bins of a halo or galaxy column.", "COLUMN"),
    Option("bin_edges", str, "Of that column.", "EDGES", "its thirds", edges),
    Option("by_orbit", bool, "Also measure orbiting and infalling galaxies apart."),
    Option("drop_features", bool, "Also train without each feature in turn, to see how r0 moves."),
    SEED,
    JOBS,
    *SAVING,
)
def boundary(**given: Any) -> None:
    """Find the transition radius of a simulation's clusters."""
    if labels := take(given, *_LABELS):  # otherwise --model brings its own
        given["labels"] = outskirts.Labels(labels.pop("labels", "distance"), **labels)
    selection = outskirts.Selection(**take(given, *SELECTION))
    common.run("boundary", outskirts.find_boundary, selection=selection, **given)
