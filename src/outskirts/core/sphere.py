"""Geometry on the sky, by unit vectors, which have no seam at RA = 0 and no poles."""

import math
from typing import Any

import numpy as np


def directions(ra: np.ndarray | float, dec: np.ndarray | float) -> np.ndarray:
    """Unit vectors, from degrees."""
    ra, dec = np.radians(ra), np.radians(dec)
    across = np.cos(dec)
    return np.stack([across * np.cos(ra), across * np.sin(ra), np.sin(dec)], axis=-1)


def angles(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The angle in radians from one unit vector to each of the others."""
    return 2 * np.arcsin(np.minimum(np.linalg.norm(vectors - centre, axis=1) / 2, 1))


def offsets(vectors: np.ndarray, ra: Any, dec: Any) -> np.ndarray:
    """Angles east and north of a point, or each of its own (degrees), in radians, shape (2, n).

    The projection is azimuthal equidistant, so their length is the true angle from the point.
    """
    (x, y, z), ra, dec = vectors.T, np.radians(ra), np.radians(dec)
    cos_ra, sin_ra, cos_dec, sin_dec = np.cos(ra), np.sin(ra), np.cos(dec), np.sin(dec)
    east, outward = y * cos_ra - x * sin_ra, x * cos_ra + y * sin_ra
    north, along = z * cos_dec - outward * sin_dec, outward * cos_dec + z * sin_dec
    across = np.sqrt(east**2 + north**2)
    return np.array([east, north]) * (np.arctan2(across, along) / np.maximum(across, 1e-300))


def displaced(ra: Any, dec: Any, east: Any, north: Any) -> tuple[Any, Any]:
    """The points, in degrees, that have these `offsets` from others."""
    angle = np.hypot(east, north)
    shrink = np.sinc(angle / np.pi)
    sine, cosine = np.sin(np.radians(dec)), np.cos(np.radians(dec))
    x, y = np.cos(angle) * cosine - north * shrink * sine, east * shrink
    z = np.cos(angle) * sine + north * shrink * cosine
    return (ra + np.degrees(np.arctan2(y, x))) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def axes(ra: float, dec: float) -> np.ndarray:
    """The unit vectors east of a point, north of it and towards it."""
    ra, dec = math.radians(ra), math.radians(dec)
    cos_ra, sin_ra = math.cos(ra), math.sin(ra)
    cos_dec, sin_dec = math.cos(dec), math.sin(dec)
    east = [-sin_ra, cos_ra, 0]
    north = [-sin_dec * cos_ra, -sin_dec * sin_ra, cos_dec]
    return np.array([east, north, [cos_dec * cos_ra, cos_dec * sin_ra, sin_dec]])
