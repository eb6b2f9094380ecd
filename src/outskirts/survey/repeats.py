"""Rows that are further spectra of one galaxy."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from outskirts.core.cosmology import LIGHT
from outskirts.core.sphere import directions

# Two rows may be one galaxy within either pair of limits, in arcseconds and km/s.
LIMITS = ((1.0, 1000.0), (5.0, 150.0))
_CHANCE = 0.01  # a limit that would take more of the rows by chance must find mostly repeats
_REACH = 2 * LIMITS[1][0] / 3600  # degrees


def repeats(
    ra: np.ndarray, dec: np.ndarray, z: np.ndarray, z_error: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, int]:
    """All but the best usable row of each galaxy, and how many others share an exact position."""
    repeat = np.zeros(len(z), bool)

    def keep_best(rows: np.ndarray, galaxy: np.ndarray) -> np.ndarray:
        order = np.lexsort((rows, z_error[rows], galaxy))
        repeat[rows[order]] = np.diff(galaxy[order], prepend=-1) == 0
        return rows[~repeat[rows]]

    # Equal positions go first: a thousand copies of one would make half a million pairs.
    rows = np.flatnonzero(usable)
    rows = rows[_crowded(ra[rows], dec[rows])]
    rows = rows[np.lexsort((z[rows], dec[rows], ra[rows]))]
    moved = np.diff(ra[rows] + 1j * dec[rows], prepend=np.nan) != 0
    apart = LIGHT * np.diff(np.log1p(z[rows]), prepend=0) > LIMITS[0][1]
    rows = keep_best(rows, np.cumsum(moved | apart))

    vectors = directions(ra[rows], dec[rows])
    one, two = KDTree(vectors).query_pairs(np.radians(_REACH), output_type="ndarray").T
    arcsec = 3600 * np.degrees(np.linalg.norm(vectors[one] - vectors[two], axis=1))
    gap = LIGHT * abs(np.log1p(z[rows[one]]) - np.log1p(z[rows[two]]))
    same = np.zeros(len(one), bool)
    for angle, speed in LIMITS:
        # The ring outside a limit has about three times the chance pairs that lie inside it.
        close, inside = ~same & (gap <= speed) & (arcsec <= 2 * angle), arcsec <= angle
        if np.sum(close & ~inside) < max(np.sum(close & inside), _CHANCE * 3 * usable.sum()):
            same |= close & inside
    links = coo_array((same[same], (one[same], two[same])), shape=(len(rows),) * 2)
    keep_best(rows, connected_components(links, directed=False)[1])
    return repeat, int(np.sum(apart & ~moved))


def _crowded(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """The rows that may have another within reach. Two sorts are far quicker than a tree."""
    crowded = np.zeros(len(ra), bool)
    for shift in (0, 0.5):  # such a pair shares a strip of Dec in one of the two sets
        strip = np.floor(dec / (2 * _REACH) + shift)
        shrink = np.cos(np.radians(np.minimum((abs(strip) + 1) * 2 * _REACH, 90)))
        crowded |= np.minimum(ra, 360 - ra) * shrink <= _REACH
        along = 400 * strip + ra * shrink
        order = np.argsort(along)
        near = np.flatnonzero(np.diff(along[order]) <= _REACH)
        crowded[order[near]] = crowded[order[near + 1]] = True
    return crowded
