"""Write tracks as SubLink and Consistent-Trees files, to check that they are read back the same.

Clusters come first among the objects, then galaxies. With ``satellites``, a galaxy with no host of
its own becomes a satellite of the cluster whose R200m holds it. Every Consistent-Trees root gets a
side branch.
"""

from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

from outskirts.simulations.tracks import Tracks

GALAXY_MASS = 1e12  # Msun/h
FIRST_ID = 2**53 + 1  # of Consistent-Trees haloes: no float holds them all

_COLUMNS = "scale id desc_id pid upid Mvir mmp? x y z vx vy vz Snap_num M200b T/|U|"


def write_consistent_trees(
    folder: Path, tracks: Tracks, n_files: int = 2, satellites: bool = True
) -> np.ndarray:
    """Write ``tree_0_0_K.dat``. Returns each object's halo ID at each snapshot."""
    position, velocity, mass, parent = _objects(tracks, satellites)
    a, simulation = tracks.scale_factor, tracks.snapshot.simulation
    cosmology, top = simulation.cosmology, _outermost(parent)
    ids = FIRST_ID + 2 * np.arange(mass.size).reshape(mass.shape)

    def line(i, step, own, descendant, main, hosts=(-1, -1)):
        motion = " ".join(f"{x:.5f}" for x in (*position[i, step], *velocity[i, step]))
        m = mass[i, step] * (1 if main else 1000)
        return (
            f" {a[step]:.5f} {own:9d} {descendant:9d} {hosts[0]}  {hosts[1]} {0.9 * m:.5e} "
            f"{int(main)} {motion} {step} {m:.6e} 0.5\n"
        )

    folder.mkdir(parents=True, exist_ok=True)
    for k in range(n_files):
        objects = [i for i in range(k, len(mass), n_files) if np.isfinite(position[i, -1, 0])]
        lines = [
            "#" + " ".join(f"{name}({n})" for n, name in enumerate(_COLUMNS.split())) + "\n",
            f"#Omega_M = {cosmology.omega_m:f}; Omega_L = {1 - cosmology.omega_m:f}; "
            f"h0 = {cosmology.h:f}\n",
            f"#Full box size = {simulation.box_size * cosmology.h:f} Mpc/h\n",
            f"{len(objects):<18}\n",
        ]
        for i in objects:
            steps = np.flatnonzero(np.isfinite(position[i, :, 0]))[::-1]
            hosts = (ids[parent[i], -1], ids[top[i], -1]) if parent[i] >= 0 else (-1, -1)
            lines += [f"#tree {ids[i, -1]}\n", line(i, steps[0], ids[i, -1], -1, True, hosts)]
            for later, step in pairwise(steps):
                lines.append(line(i, step, ids[i, step], ids[i, later], True))
            if len(steps) > 1:
                lines.append(line(i, steps[1], ids[i, steps[1]] + 1, ids[i, -1], False))
        (folder / f"tree_0_0_{k}.dat").write_text("".join(lines), "utf-8")
    return ids


def write_sublink(
    folder: Path, tracks: Tracks, n_files: int = 2, satellites: bool = True
) -> np.ndarray:
    """Write a run in IllustrisTNG's layout. Returns each object's SubfindID.

    Groups are numbered as the clusters are.
    """
    position, velocity, mass, parent = _objects(tracks, satellites)
    a, simulation = tracks.scale_factor, tracks.snapshot.simulation
    cosmology, top, n_clusters = simulation.cosmology, _outermost(parent), len(tracks.cluster_m200m)
    position, mass = 1000 * position, mass / 1e10
    order = np.lexsort((parent >= 0, top))
    subfind, centrals = np.argsort(order), np.flatnonzero(parent < 0)

    for step, scale in enumerate(a):
        path = folder / f"output/groups_{step:03d}/fof_subhalo_tab_{step:03d}.0.hdf5"
        path.parent.mkdir(parents=True)
        last = step == len(a) - 1
        with h5py.File(path, "w") as file:
            header = file.create_group("Header").attrs
            header.update(Time=scale, Redshift=1 / scale - 1, NumFiles=1, Omega0=cosmology.omega_m)
            header.update(HubbleParam=cosmology.h, BoxSize=1000 * simulation.box_size * cosmology.h)
            for part in ("ThisFile", "Total"):
                header[f"Ngroups_{part}"] = last * len(centrals)
                header[f"Nsubgroups_{part}"] = last * len(order)
            if last:
                present = tracks.snapshot.clusters, tracks.snapshot.galaxies
                where = np.concatenate([part["position"] for part in present]) * 1000 * cosmology.h
                file["Group/GroupFirstSub"] = subfind[centrals].astype(np.int32)
                file["Group/Group_M_Mean200"] = mass[centrals, -1]
                file["Subhalo/SubhaloPos"] = where[order]
                file["Subhalo/SubhaloVel"] = np.concatenate([p["velocity"] for p in present])[order]
                file["Subhalo/SubhaloMass"] = mass[order, -1]

    trees = folder / "postprocessing/trees/SubLink"
    trees.mkdir(parents=True)
    for k in range(n_files):
        present = np.isfinite(position[k::n_files, ::-1, 0])
        row, back = np.nonzero(present)
        i, step = k + n_files * row, len(a) - 1 - back
        depth = np.cumsum(present, axis=1)[present] - 1
        tree = k * 10**16 + row * 10**8
        m200m = np.where(i < n_clusters, mass[i, step], GALAXY_MASS / 1e10)
        z, in_msun = 1 / a[step] - 1, m200m * 1e10 / cosmology.h
        with h5py.File(trees / f"tree_extended.{k}.hdf5", "w") as file:
            file["SubhaloID"] = tree + depth
            file["MainLeafProgenitorID"] = tree + present.sum(axis=1)[row] - 1
            file["SnapNum"], file["SubfindID"] = step.astype(np.int16), subfind[i].astype(np.int32)
            measured = {
                "SubhaloPos": position[i, step],
                "SubhaloVel": velocity[i, step],
                "SubhaloMass": mass[i, step],
            }
            for name, definition, share in (("Mean", "200m", 1), ("Crit", "200c", 0.8)):
                radius = cosmology.radius(share * in_msun, z, definition)
                measured[f"Group_M_{name}200"] = share * m200m
                measured[f"Group_R_{name}200"] = radius * (1 + z) * 1000 * cosmology.h
            file.update({name: values.astype(np.float32) for name, values in measured.items()})
    return subfind


def _objects(tracks: Tracks, satellites: bool) -> tuple[np.ndarray, ...]:
    """Positions in Mpc/h, velocities, masses in Msun/h, and each object's immediate host."""
    snapshot, n_clusters = tracks.snapshot, len(tracks.cluster_m200m)
    h, galaxies = snapshot.simulation.cosmology.h, tracks.galaxies.take(tracks.path_of)
    parent = np.full(len(tracks.path_of), -1)
    if satellites:
        cluster, galaxy = snapshot.neighbours(1.0)
        parent[galaxy] = cluster
    if (host := snapshot.galaxies.get("host")) is not None:
        parent = np.where(host >= 0, host + n_clusters, parent)
    mass = np.full(galaxies.position.shape[:2], GALAXY_MASS)
    return (
        np.concatenate([tracks.clusters.position, galaxies.position]).astype(float) * h,
        np.concatenate([tracks.clusters.velocity, galaxies.velocity]),
        np.concatenate([tracks.cluster_m200m * h, mass]),
        np.concatenate([np.full(n_clusters, -1), parent]),
    )


def _outermost(parent: np.ndarray) -> np.ndarray:
    top = np.arange(len(parent))
    while np.any(parent[top] >= 0):
        top = np.where(parent[top] >= 0, parent[top], top)
    return top
