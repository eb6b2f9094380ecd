"""Cone searches of a survey."""

import math

import numpy as np

from outskirts.core.compiled import compiled, in_place
from outskirts.core.sphere import axes
from outskirts.survey.limits import UNCUT
from outskirts.survey.sky import Cone


class SkyIndex:
    """The usable galaxies of a survey, ready for cone searches.

    They are sorted by slice of redshift, band of declination and RA, so that a search reads one
    short run of them for each slice and band that it touches.
    """

    def __init__(
        self,
        ra: np.ndarray,
        dec: np.ndarray,
        z: np.ndarray,
        z_error: np.ndarray | None,
        weight: np.ndarray | None,
        used: np.ndarray,
        z_limits: tuple[float, float] = UNCUT,
    ) -> None:
        rows = np.flatnonzero(used)
        slices = int(np.clip(len(rows) // 10_000, 1, 48))
        slice_edges = _dividers(z[rows], slices)
        band_edges = _dividers(dec[rows], int(np.sqrt(len(rows) / slices) / 2) + 1)
        keys = _keys(ra[rows], dec[rows], z[rows], slice_edges, band_edges)
        order = np.argsort(keys)
        rows = rows[order]
        self._sorted = (
            slice_edges,
            band_edges,
            keys[order],
            rows,
            _places(ra[rows], dec[rows], z[rows]),
        )
        self._z_error, self._weight, self.z_limits = z_error, weight, z_limits

    def cone(
        self, ra: float, dec: float, angle: float, z_range: tuple[float, float] = UNCUT
    ) -> Cone:
        """The galaxies within an angle (radians) of a point (degrees), in the survey's order."""
        centre = float(ra % 360), float(dec), float(angle), float(z_range[0]), float(z_range[1])
        rows, measured = _search(*self._sorted, axes(ra, dec), *centre)
        order = rows.argsort()
        rows, (east, north, z) = rows[order], measured.take(order, axis=1)
        error = np.zeros(len(rows)) if self._z_error is None else self._z_error[rows]
        weight = np.ones(len(rows)) if self._weight is None else self._weight[rows]
        return Cone(rows, east, north, z, error, weight, self.z_limits)


@compiled
def _keys(
    ra: np.ndarray, dec: np.ndarray, z: np.ndarray, slice_edges: np.ndarray, band_edges: np.ndarray
) -> np.ndarray:
    """A galaxy's key is 720 times the number of its slice and band, plus its RA."""
    keys = np.empty(len(z))
    for i in range(len(z)):
        depth = band = 0
        for edge in slice_edges:  # so few that a binary search would be slower
            depth += edge < z[i]
        for edge in band_edges:
            band += edge < dec[i]
        keys[i] = 720.0 * (depth * (len(band_edges) + 1) + band) + ra[i] % 360
    return keys


@compiled
def _places(ra: np.ndarray, dec: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A row for each galaxy, with its unit vector and its redshift."""
    places = np.empty((len(z), 4))
    for i in range(len(z)):
        longitude, latitude = math.radians(ra[i]), math.radians(dec[i])
        places[i, 0] = math.cos(latitude) * math.cos(longitude)
        places[i, 1] = math.cos(latitude) * math.sin(longitude)
        places[i, 2], places[i, 3] = math.sin(latitude), z[i]
    return places


@compiled
def _search(
    slice_edges: np.ndarray,
    band_edges: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    frame: np.ndarray,
    ra: float,
    dec: float,
    angle: float,
    near: float,
    far: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows, in no order; and their `core.sphere.offsets` and redshifts, as (3, rows)."""
    reach, half_width = math.degrees(angle) + 1e-7, 180.0
    if abs(dec) + reach < 90:
        sine = math.sin(math.radians(reach)) / math.cos(math.radians(dec))
        half_width = math.degrees(math.asin(min(sine, 1)))
    # The second range of RA is that across 0, if there is one.
    west, east = ra - half_width, ra + half_width
    across = (west + 360, 361.0) if west < 0 else (0.0, east - 360)
    ranges = (max(west, 0.0), min(east, 361.0)), across

    found, least = [], math.cos(angle) if angle < math.pi else -2.0
    for depth in range(_below(slice_edges, near), _below(slice_edges, far) + 1):
        for band in range(_below(band_edges, dec - reach), _below(band_edges, dec + reach) + 1):
            first = 720.0 * (depth * (len(band_edges) + 1) + band)
            for start, end in ranges:
                k = _below(keys, first + start) if start < end else len(keys)
                while k < len(keys) and keys[k] < first + end:
                    if near <= places[k, 3] <= far and _along(frame, 2, places, k) >= least:
                        found.append(k)
                    k += 1

    found_rows, measured = np.empty(len(found), rows.dtype), np.empty((3, len(found)))
    for i, k in enumerate(found):
        x, y = _along(frame, 0, places, k), _along(frame, 1, places, k)
        sine = math.sqrt(x**2 + y**2)
        stretch = math.atan2(sine, _along(frame, 2, places, k)) / max(sine, 1e-300)
        measured[0, i], measured[1, i], measured[2, i] = x * stretch, y * stretch, places[k, 3]
        found_rows[i] = rows[k]
    return found_rows, measured


@compiled
def _below(ascending: np.ndarray, value: float) -> int:
    return int(np.searchsorted(ascending, value))


@in_place
def _along(frame: np.ndarray, axis: int, places: np.ndarray, k: int) -> float:
    x, y, z = places[k, 0], places[k, 1], places[k, 2]
    return frame[axis, 0] * x + frame[axis, 1] * y + frame[axis, 2] * z


def _dividers(values: np.ndarray, parts: int) -> np.ndarray:
    """The quantiles that divide these values into about equal parts."""
    some = np.sort(values[:: len(values) // 20_000 + 1])
    return some[np.arange(1, parts) * len(some) // parts]
