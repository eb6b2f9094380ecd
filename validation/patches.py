"""An N-body box as pointed fields, whose galaxies carry the truth about their own cluster."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from outskirts import MembersResult, find_members, observe_simulation
from outskirts.core.sphere import angles, directions
from outskirts.simulations.observe.view import redshift_at

H = 0.6777
RADIUS, FASTEST = 3.0 / H / 1.065, 4500.0  # physical Mpc, which is 3 comoving Mpc/h; km/s
REDSHIFTS = (0.04, 0.09)


def survey(folder: Path) -> tuple[Table, Table]:
    """The clusters above 5e13 Msun/h, and galaxies with their true class, radius and infall time.

    Each galaxy also has a ``luminosity`` over L*, from a Schechter function of slope -1 above 0.1,
    that knows nothing of its place; and the ``magnitude`` that it has at its true distance.
    """
    design = {"z": REDSHIFTS, "radius": RADIUS, "max_velocity": FASTEST}
    seen = observe_simulation(folder, fields="xyz", min_cluster_mass=5e13 / H, **design)
    listed, galaxies = seen.clusters, seen.galaxies["ra", "dec", "z"]
    listed["truth"] = seen.true_clusters["log_m200c"]
    centres, sky = (directions(*map(np.asarray, (t["ra"], t["dec"]))) for t in (listed, galaxies))
    galaxies["field"] = seen.true_galaxies["field"]
    galaxies["angle"] = angles(sky, centres[galaxies["field"]])
    truth = seen.truth_of(listed["name"][galaxies["field"]], np.arange(len(galaxies)))
    galaxies["true_r3d"] = np.maximum(truth["r3d"], 1e-3)
    galaxies["true_class"], galaxies["true_time"] = truth["class"], truth["infall_time"]
    grid, rng = np.geomspace(0.1, 10, 500), np.random.default_rng(0)
    light = rng.choice(grid, len(galaxies), p=np.exp(-grid) / np.exp(-grid).sum())
    z = redshift_at(seen.true_galaxies["distance"], seen.simulation.cosmology)
    galaxies["luminosity"], galaxies["magnitude"] = light, 22 - 2.5 * np.log10(light / z**2)
    return listed, galaxies


def members(listed: Table, galaxies: Table, **options: Any) -> MembersResult:
    """With fitted masses, and the boxes' cosmology."""
    return find_members(galaxies, clusters=listed, h0=100 * H, omega_m=0.307115, jobs=1, **options)
