"""Removing the galaxies that would have merged with a cluster's central.

Particles feel no dynamical friction, so a run keeps too many on tight orbits. A galaxy survives
with probability min(1, (reach / SCALE)^2), where reach is the radius, in R200m, at which its energy
equals the potential of an NFW halo of concentration 6.
"""

from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import KDTree

from training.simulator.simulate import TRACKS, write

G = 4.30091e-9  # Mpc (km/s)^2 / Msun
SCALE = 0.7  # with which the projected radial profile follows MDPL2's

Datasets = dict[str, np.ndarray]


def merge(raw: Path, out: Path) -> None:
    """Copy the files of a run without those galaxies."""
    for path in sorted(raw.glob("z*.hdf5")):
        header, data = _read(path)
        alive = _survivors(data, header["box_size"], header["scale_factor"])
        data = _keep(data, "galaxies/", alive)
        write(out / path.name, header, _follow(data, "orbits/", "galaxy", alive))
        if path.name == "z0.00.hdf5":
            header, tracks = _read(raw / TRACKS)
            write(out / TRACKS, header, _follow(tracks, "galaxies/", "row", alive))


def _survivors(data: Datasets, box: float, a: float) -> np.ndarray:
    x, v = data["galaxies/position"], data["galaxies/velocity"]
    chance = np.ones(len(x))
    tree = KDTree(x.astype(float) % box, boxsize=box)
    clusters = (data[f"clusters/{name}"] for name in ("position", "velocity", "m200m", "r200m"))
    for centre, motion, mass, radius in zip(*clusters, strict=True):
        rows = np.array(tree.query_ball_point(centre.astype(float) % box, radius), int)
        r = np.linalg.norm((x[rows] - centre + box / 2) % box - box / 2, axis=1) / radius
        kinetic = ((v[rows] - motion) ** 2).sum(axis=1) / 2 / (G * mass / (a * radius))
        chance[rows] = np.minimum(chance[rows], (orbit_reach(r, kinetic) / SCALE) ** 2)
    return np.random.default_rng(0).random(len(x)) < chance


def orbit_reach(r: np.ndarray, kinetic: np.ndarray) -> np.ndarray:
    """How far orbits can go, in R200m, from radii in R200m and energies in G M200m / R200m."""
    grid = np.geomspace(1e-3, 10, 400)
    return np.interp(kinetic + _potential(np.maximum(r, 1e-3)), _potential(grid), grid)


def _potential(r: np.ndarray) -> np.ndarray:
    return -np.log1p(6 * r) / r / (np.log(7) - 6 / 7)


def _keep(data: Datasets, group: str, rows: np.ndarray) -> Datasets:
    return {name: v[rows] if name.startswith(group) else v for name, v in data.items()}


def _follow(data: Datasets, group: str, pointer: str, alive: np.ndarray) -> Datasets:
    """Keep the group's rows that point to a surviving galaxy, and point them to its new row."""
    kept = _keep(data, group, alive[data[group + pointer]])
    return kept | {group + pointer: (np.cumsum(alive) - 1)[kept[group + pointer]]}


def _read(path: Path) -> tuple[dict[str, float], Datasets]:
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        return dict(file.attrs), {n: file[n][:] for n in names if isinstance(file[n], h5py.Dataset)}
