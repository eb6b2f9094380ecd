"""Calibrate the caustic's filling factor and scatter on the three training boxes.

Run as ``python -m training.caustic DATA``.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import KDTree

from outskirts.clusters.checks.caustic import (
    APERTURE,
    CALIBRATION,
    WINDOW,
    Calibration,
    find_caustic,
)
from outskirts.core.cosmology import Cosmology
from outskirts.survey.field import Field
from training.boxes import TRAINING

FEWEST = 100  # galaxies within 3 R200c


@dataclass(frozen=True)
class Simulated:
    """A cluster seen along one axis. ``count`` is of the galaxies within 3 R200c in space."""

    field: Field
    cosmology: Cosmology
    count: int
    m200c: float
    m200m: float


def simulated(path: Path, fewest: int, axes: tuple[int, ...] = (0, 1, 2)) -> Iterator[Simulated]:
    """The fields of a snapshot's clusters that have at least this many galaxies."""
    with h5py.File(path) as file:
        h, a, box = (float(file.attrs[name]) for name in ("h", "scale_factor", "box_size"))
        cosmology, z = Cosmology(h, float(file.attrs["omega_m"])), max(1 / a - 1, 0)
        clusters = {name: values[:].astype(float) for name, values in file["clusters"].items()}
        position, velocity = (file["galaxies"][name][:] for name in ("position", "velocity"))
    side, position = box * a / h, position.astype(float) * a / h
    centres, m200c = clusters["position"] * a / h, clusters["m200c"] / h
    reach = 3 * cosmology.radius(m200c, z, "200c")
    counts = KDTree(position % side, boxsize=side).query_ball_point(
        centres, reach, return_length=True
    )
    for axis in axes:
        sky = [k for k in range(3) if k != axis]
        tree = KDTree(position[:, sky] % side, boxsize=side)
        for i in np.flatnonzero(counts >= fewest):
            rows = tree.query_ball_point(centres[i, sky], APERTURE)
            offset = (position[rows] - centres[i] + side / 2) % side - side / 2
            seen = velocity[rows, axis] - clusters["velocity"][i, axis]
            seen += cosmology.hubble(z) * offset[:, axis]
            east, north = offset[:, sky].T
            field = Field.exact(z, east, north, seen).take(np.abs(seen) < WINDOW)
            yield Simulated(field, cosmology, counts[i], m200c[i], clusters["m200m"][i] / h)


def residuals(cluster: Simulated, calibration: Calibration | None = None) -> np.ndarray:
    """Rows of the offset from the truth and its stated error, in dex.

    The columns are M(<r) at the true R200c, the same at the true R200m, and M200c.
    """
    found, z = find_caustic(cluster.field, cluster.cosmology, 0, calibration), cluster.field.z
    if not len(found.radius):
        return np.full((2, 3), np.nan)
    radius = cluster.cosmology.radius
    radii = [radius(cluster.m200c, z, "200c"), radius(cluster.m200m, z, "200m")]
    mass, error = (
        np.interp(radii, found.radius, y, right=np.nan)
        for y in (found.log_mass, found.log_mass_error)
    )
    truth = np.log10([cluster.m200c, cluster.m200m, cluster.m200c])
    return np.array([[*mass, found.log_m200c] - truth, [*error, found.log_m200c_error]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of the boxes")
    data = parser.parse_args().data
    paths = [data / box / f"z{z}.hdf5" for box in TRAINING for z in ("0.00", "0.25")]
    found = [residuals(c, Calibration(1, 0)) for path in paths for c in simulated(path, FEWEST)]
    offset, error = np.array(found)[:, :, 0].T
    offset, error = offset[np.isfinite(offset)], error[np.isfinite(offset)]
    bias = np.median(offset)  # of M(<R200c)
    needed = np.percentile((offset - bias) ** 2 - error**2, 68.3)
    calibration = Calibration(*np.round([10**-bias, np.sqrt(needed)], 3).tolist())
    CALIBRATION.write_text(json.dumps(asdict(calibration), indent=2) + "\n", "utf-8")
    print(f"{calibration}, from {len(offset)} fields")


if __name__ == "__main__":
    main()
