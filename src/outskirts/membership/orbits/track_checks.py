"""Signs that a simulation's tracks will give misleading pairs."""

import numpy as np

from outskirts.core import periodic
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.tracks import Tracks

_SAMPLE = 2000  # galaxies
_CELLS = 4  # along each side of the box
_LEAST_PER_CELL = 20  # on average, for an empty cell to mean anything


def cautions(tracks: Tracks, max_velocity: float) -> list[str]:
    """What the reader of a report must know about these tracks."""
    snapshot, found = tracks.snapshot, []
    simulation = snapshot.simulation
    ratio = drift_ratio(tracks)
    if ratio is not None and not 0.8 < ratio < 1.25:
        found.append(
            f"Between snapshots the galaxies move {ratio:.2g} times as far as their velocities "
            "imply. Check that positions are comoving and velocities peculiar, that neither "
            "carries a little h, and that the scale factors are right."
        )
    start = np.median(tracks.scale_factor[np.argmax(tracks.cluster_m200m > 0, axis=1)])
    if start > 0.7 * simulation.scale_factor:
        found.append(
            f"The typical cluster is tracked only from z = {1 / start - 1:.2f}, less than one "
            "orbit ago. Galaxies inside R200m then all count as orbiting, and those that had "
            "already left it again as infalling."
        )
    if simulation.box_size is not None:
        edge = snapshot.hubble * simulation.scale_factor * simulation.box_size / 2
        if edge < max_velocity:
            found.append(
                f"The box spans only ±{edge:,.0f} km/s of Hubble flow, so the background beyond "
                "that comes from periodic repeats of the same galaxies."
            )
        if empty := _empty_share(snapshot, simulation.box_size):
            found.append(
                f"{empty:.0%} of the box holds no galaxy. If this is only part of the simulation, "
                "the pairs lack background galaxies, and a model trained on them will be biased."
            )
    return found


def drift_ratio(tracks: Tracks) -> float | None:
    """The median distance that galaxies move in the last step, over what their velocities imply."""
    simulation, a = tracks.snapshot.simulation, tracks.scale_factor[-2:]
    rows = slice(None, None, max(1, len(tracks.galaxies.position) // _SAMPLE))
    position, velocity = tracks.galaxies.position[rows, -2:], tracks.galaxies.velocity[rows, -2:]
    moved = periodic.separation(position[:, 1], position[:, 0], simulation.box_size)
    rate = velocity / (a**2 * simulation.cosmology.hubble(1 / a - 1))[:, None]  # dx/da
    implied = np.linalg.norm(rate.mean(axis=1) * (a[1] - a[0]), axis=1)
    used = (implied > 0) & np.isfinite(moved).all(axis=1)
    if not used.any():
        return None
    return float(np.median(np.linalg.norm(moved[used], axis=1) / implied[used]))


def _empty_share(snapshot: Catalogue, box: float) -> float:
    position = snapshot.galaxies["position"]
    if len(position) < _LEAST_PER_CELL * _CELLS**3:
        return 0.0
    sample = periodic.wrap(position[:: max(1, len(position) // 200_000)], box)
    counts, _ = np.histogramdd(sample, _CELLS, [(0, box)] * 3)
    return float(np.mean(counts == 0))
