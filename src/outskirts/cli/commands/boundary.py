"""``outskirts boundary``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from outskirts.cli import boundary_options as shared
from outskirts.cli import common

_FEATURES = (
    "A set (primary, all, dynamical, gas, gas+ssfr, stellar, stellar+ssfr), or features and "
    "columns separated by commas. [default: primary]"
)


def boundary(
    catalogue: shared.Catalogue,
    out: common.Out,
    snapshot: common.Snapshot = None,
    features: Annotated[str | None, typer.Option(metavar="SET|a,b,c", help=_FEATURES)] = None,
    labels: Annotated[
        str, typer.Option(metavar="distance|history|column:NAME", help="What teaches the network.")
    ] = "distance",
    radius: Annotated[
        Literal["rsp", "r200m", "r200c"], typer.Option(help="The unit of --inner and --outer.")
    ] = "rsp",
    inner: Annotated[float, typer.Option(help="Galaxies inside are labelled cluster.")] = 0.5,
    outer: Annotated[float, typer.Option(help="Galaxies outside are labelled field.")] = 5.0,
    splashback: shared.Splashback = "more15",
    host_mass: shared.HostMass = 1e13,
    trees: shared.Trees = None,
    min_stellar_mass: shared.MinStellarMass = 1e9,
    min_dm_mass: shared.MinDmMass = 10**9.5,
    min_cluster_mass: shared.MinClusterMass = 1e13,
    mass_bins: shared.MassBins = "13,13.5,14,14.5,15",
    recipe: shared.Recipe = "converged",
    repeats: shared.Repeats = 3,
    model: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Apply a saved run's networks; train none.")
    ] = None,
    by_orbit: Annotated[
        bool, typer.Option("--by-orbit", help="Also measure orbiting and infalling galaxies apart.")
    ] = False,
    seed: common.Seed = 0,
    jobs: common.Jobs = None,
    table_format: common.TableFormat = "ecsv",
    overwrite: common.Overwrite = False,
) -> None:
    """Find the transition radius of a simulation's clusters."""
    from outskirts import Labels, Selection, find_boundary

    common.run(
        "boundary",
        lambda: find_boundary(
            catalogue,
            snapshot=snapshot,
            features=features,
            labels=Labels(labels, radius, inner, outer, splashback, host_mass),
            selection=Selection(min_stellar_mass, min_dm_mass, min_cluster_mass),
            mass_bins=common.numbers(mass_bins, "--mass-bins"),
            recipe=recipe,
            repeats=repeats,
            model=model,
            by_orbit=by_orbit,
            trees=trees,
            seed=seed,
            jobs=jobs,
        ),
        out,
        overwrite,
        table_format,
    )
