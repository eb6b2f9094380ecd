"""From a snapshot and its orbits to labelled pairs in projected phase space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from outskirts.core.cuts import Cut
from outskirts.core.errors import require
from outskirts.core.progress import log
from outskirts.membership.orbits.labels import UNTRACED, Orbits, classify
from outskirts.membership.orbits.pairs import BACKGROUND, Pairs, pericentre_rule
from outskirts.simulations.catalogue import CENTRAL, Catalogue

MAX_RADIUS = 5.0  # R200m
MAX_VELOCITY = 3000.0  # km/s
OWN_SURROUNDINGS = 5.0  # R200m: what lies this close to a cluster is not repeated behind it


@dataclass(frozen=True)
class _Seen:
    """What is seen around every cluster along one axis: a row per pair.

    ``cluster`` and ``galaxy`` are rows of the snapshot. Radii are in physical Mpc. Velocities are
    in km/s, include the Hubble flow, and are positive away from the observer (``velocity``) or
    from the cluster (``radial_velocity``). ``repeat`` marks a farther periodic image of a galaxy.
    """

    cluster: np.ndarray
    galaxy: np.ndarray
    radius: np.ndarray
    velocity: np.ndarray
    radius_3d: np.ndarray
    radial_velocity: np.ndarray
    repeat: np.ndarray


def project(
    snapshot: Catalogue,
    orbits: Orbits,
    turnaround: float,
    *,
    axes: Sequence[int] = (0, 1, 2),
    max_radius: float = MAX_RADIUS,
    max_velocity: float = MAX_VELOCITY,
) -> Pairs:
    """Labelled pairs along each axis. Both radii are in R200m, and the velocity in km/s.

    Rows are in order of axis and cluster, and centrals are left out. The box repeats along the line
    of sight as far as the window reaches, without the cluster, which would be a false structure.
    """
    parts, keys, untraced = [], [], 0
    for axis in axes:
        for seen in _blocks(snapshot, axis, max_radius * snapshot.r200m, max_velocity):
            label = classify(snapshot, orbits, turnaround, seen.cluster, seen.galaxy)
            label[seen.repeat] = BACKGROUND
            untraced += int(np.sum(label == UNTRACED))
            parts.append(_columns(snapshot, axis, seen, label))
            keys.append(axis * len(snapshot.r200m) + seen.cluster[label != UNTRACED])
    columns = _join(parts, np.concatenate(keys))
    simulation = snapshot.simulation
    return Pairs(
        columns,
        scales="r200m,vc",
        source=simulation.name,
        definition=pericentre_rule(f"{turnaround:.2f} R200m"),
        redshift=simulation.redshift,
        mock=simulation.mock,
        cuts=(*snapshot.cuts, Cut("pairs", "orbit cannot be traced", untraced, len(columns["r"]))),
    )


def _join(parts: list[dict[str, np.ndarray]], key: np.ndarray) -> dict[str, np.ndarray]:
    """The parts as whole columns, sorted by the key. It empties them as it goes, to save memory."""
    order = np.argsort(key, kind="stable")
    return {name: np.concatenate([p.pop(name) for p in parts])[order] for name in list(parts[0])}


def _blocks(
    snapshot: Catalogue, axis: int, radius: np.ndarray, max_velocity: float
) -> Iterator[_Seen]:
    box, a = snapshot.simulation.box_size, snapshot.simulation.scale_factor
    comoving = radius / a
    if box is not None:
        require(
            comoving.max() <= box / 2,
            f"The widest cylinder has a radius of {comoving.max():.1f} comoving Mpc, more than "
            f"half the box of {box:.1f}. Lower `max_radius`, or check the units.",
        )
    log.info("Projecting along %s", "xyz"[axis])
    for cluster, galaxy in snapshot.pairs_within(comoving * a, [k for k in range(3) if k != axis]):
        yield _seen(snapshot, axis, cluster, galaxy, max_velocity)


def _seen(
    snapshot: Catalogue, axis: int, cluster: np.ndarray, galaxy: np.ndarray, max_velocity: float
) -> _Seen:
    """Of pairs that are close on the sky at any depth, those in the velocity window."""
    box, hubble = snapshot.simulation.box_size, snapshot.hubble
    offset = snapshot.offset(cluster, galaxy)
    peculiar = snapshot.galaxies["velocity"][galaxy].astype(float)
    peculiar -= snapshot.clusters["velocity"][cluster]
    velocity = peculiar[:, axis] + hubble * offset[:, axis]
    distance = np.linalg.norm(offset, axis=1) / snapshot.r200m[cluster]

    depth, repeats = 0.0, 0
    if box is not None:
        depth = box * snapshot.simulation.scale_factor
        repeats = int((max_velocity + np.abs(velocity).max(initial=0)) / (hubble * depth))
    shift = depth * np.arange(-repeats, repeats + 1)
    nearest_allowed = np.where(shift == 0, CENTRAL, OWN_SURROUNDINGS)
    in_window = np.abs(velocity[:, None] + hubble * shift) < max_velocity
    row, image = np.nonzero(in_window & (distance[:, None] > nearest_allowed))

    offset = offset[row]
    offset[:, axis] += shift[image]
    motion = peculiar[row] + hubble * offset
    radius_3d = np.linalg.norm(offset, axis=1)
    return _Seen(
        cluster=cluster[row],
        galaxy=galaxy[row],
        radius=np.hypot(offset[:, axis - 1], offset[:, axis - 2]),
        velocity=motion[:, axis].copy(),
        radius_3d=radius_3d,
        radial_velocity=np.einsum("ij,ij->i", motion, offset) / radius_3d,
        repeat=shift[image] != 0,
    )


def _columns(
    snapshot: Catalogue, axis: int, seen: _Seen, label: np.ndarray
) -> dict[str, np.ndarray]:
    traced = label != UNTRACED
    cluster, galaxy, galaxies = seen.cluster[traced], seen.galaxy[traced], snapshot.galaxies
    r200m, vc = snapshot.r200m[cluster], snapshot.vc[cluster]
    host_mass = snapshot.clusters["m200m"][cluster]
    measured = {
        "r": seen.radius[traced] / r200m,
        "v": seen.velocity[traced] / vc,
        "r3d": seen.radius_3d[traced] / r200m,
        "vr": seen.radial_velocity[traced] / vc,
        "host_mass": host_mass,
    }
    if "ssfr" in galaxies:
        measured["ssfr"] = galaxies["ssfr"][galaxy]
    for name, mass in ("stellar_to_host", "stellar_mass"), ("subhalo_to_host", "total_mass"):
        if mass in galaxies:
            measured[name] = galaxies[mass][galaxy] / host_mass
    return {
        "cluster_id": snapshot.clusters["id"][cluster],
        "galaxy_id": galaxies["id"][galaxy],
        "axis": np.full(len(cluster), axis, np.int16),
        "label": label[traced],
    } | {name: values.astype(np.float32) for name, values in measured.items()}
