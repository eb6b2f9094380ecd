"""Make a mock universe and write it in IllustrisTNG's own layout."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from outskirts.core.errors import check_seed, require
from outskirts.core.progress import log
from outskirts.core.quantities import value_of
from outskirts.io import folder
from outskirts.mock import files
from outskirts.mock import trees as mock_trees
from outskirts.mock import universe as mock_universe
from outskirts.mock.observe import (
    ObservedBox,
    ObservedCluster,
    around_heaviest,
    observe_box,
    observe_cluster,
)
from outskirts.simulations.catalogue import Catalogue

# The side of the box in Mpc, and the starless subhaloes per Mpc^3.
_SIZES = {"small": (114.0, 0.01), "tng300": (302.6, 0.495)}
_SMALLEST_BOX, _LARGEST_BOX = 40.0, 700.0
_STARLESS_PER_CHUNK = 250_000


@dataclass(frozen=True, eq=False)
class Mock:
    """A mock universe on disk.

    Attributes
    ----------
    path : pathlib.Path
        Its folder, which opens wherever a simulation does.
    box_size : float
        The side of the periodic box, in Mpc.
    n_galaxies, n_clusters, n_subhaloes : int
        Subhaloes with stars (before any cut), haloes above M200m = 1e13 Msun, and all subhaloes.
    observed : ObservedCluster
        A redshift survey of the most massive cluster, with its true mass.
    survey : ObservedBox
        The tables ``galaxies`` and ``clusters`` of a survey of the box.
    """

    path: Path
    box_size: float
    n_galaxies: int
    n_clusters: int
    n_subhaloes: int
    _catalogue: Catalogue = field(repr=False)

    @cached_property
    def observed(self) -> ObservedCluster:
        return observe_cluster(self._catalogue)

    @cached_property
    def survey(self) -> ObservedBox:
        return observe_box(self._catalogue, self.box_size)


def make_mock(
    out: str | Path,
    *,
    size: Literal["small", "tng300"] = "small",
    seed: int = 0,
    overwrite: bool = False,
    box_size: float | None = None,
    trees: bool = True,
    starless: bool = True,
) -> Mock:
    """Write a mock universe as IllustrisTNG group catalogues and SubLink trees.

    Parameters
    ----------
    out : str or pathlib.Path
        The folder to write.
    size : {"small", "tng300"}
        ``small`` has about 15,000 galaxies and 270 clusters. ``tng300`` has about 270,000
        galaxies, 5,000 clusters and 14 million subhaloes.
    seed : int
        Seed of every random choice.
    overwrite : bool
        Replace what Outskirts wrote in the folder before.
    box_size : float or Quantity, optional
        Another side for the box, from 40 to 700 Mpc. Every count grows with the volume.
    trees, starless : bool
        Whether to write the merger trees, and the subhaloes with no stars. Neither changes the
        galaxies.

    Returns
    -------
    Mock
        The folder, its counts, and what an observer would see of it.

    Examples
    --------
    >>> import astropy.units as u
    >>> from outskirts import make_mock
    >>> make_mock("universe", box_size=40_000 * u.kpc, trees=False).box_size
    40.0
    """
    require(size in _SIZES, f"Unknown size {size!r}. Choose {' or '.join(_SIZES)}.")
    check_seed(seed)
    usual_box, starless_density = _SIZES[size]
    box = usual_box if box_size is None else value_of(box_size, "Mpc", "box_size")
    require(
        _SMALLEST_BOX <= box <= _LARGEST_BOX,
        f"`box_size` must be {_SMALLEST_BOX:g} to {_LARGEST_BOX:g} Mpc, not {box:g}.",
    )
    n_starless = round(starless_density * box**3) if starless else 0
    counts = np.diff([*range(0, n_starless, _STARLESS_PER_CHUNK), n_starless]).tolist()
    for_universe, for_starless, for_trees = np.random.default_rng(seed).spawn(3)
    with folder.staged(Path(out), "mock", overwrite) as stage:
        log.info("Making a mock universe %g Mpc on a side", box)
        universe = mock_universe.simulate(box, for_universe, tracks=trees)
        filler = mock_universe.starless(counts, box, for_starless)
        files.write_catalogues(stage, universe, filler, counts)
        if trees:
            mock_trees.write_trees(stage, universe, for_trees)
    n_galaxies = len(universe.today)
    ids = files.number(universe.today).subhalo
    seen = around_heaviest(universe, ids)
    return Mock(Path(out), box, n_galaxies, universe.n_clusters, n_galaxies + n_starless, seen)
