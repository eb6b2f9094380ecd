"""The redshifts at which a catalogue has been cut, as opposed to where it only fades."""

import numpy as np

from outskirts.core.cosmology import LIGHT

UNCUT = (-np.inf, np.inf)

_FEWEST = 6  # galaxies in the outermost stretch that is judged
_STRAYS = 0.005  # the share of the galaxies that may lie beyond a cut
_THINNER = 2.0  # at a fading end, the galaxies are more than this much sparser than further in
_HERE = 0.001  # a near end below this is the observer's own place, or that of stars
_BLUR = 1500.0  # km/s over which a cut may be smeared


def redshift_limits(z: np.ndarray) -> tuple[float, float]:
    """The near and far cuts of these redshifts; infinite at an end that fades.

    Examples
    --------
    >>> z = np.random.default_rng(0).gamma(4, 0.02, 20_000)
    >>> np.round(redshift_limits(z[z < 0.1]), 3).tolist()
    [-inf, 0.1]
    """
    z = np.sort(z)
    near = _cut(z)
    return near if near > _HERE else -np.inf, -_cut(-z[::-1])


def _cut(z: np.ndarray) -> float:
    """Where these ascending values begin abruptly, but for a few strays.

    A stretch of galaxies ends at a cut if it is about as dense as the three after it, and next to
    nothing lies before it. Ever longer stretches are tried, to see a cut that is not quite sharp.
    """
    shortest = count = min(12, len(z) // 5)
    longest = max(len(z) / 16, min(len(z) / 5, 48))
    edge = np.arange(int(_STRAYS * len(z)) + 3)
    while _FEWEST <= count <= longest and 4 * count + edge[-1] < len(z):
        first, whole = z[edge + count] - z[edge], z[edge + 4 * count] - z[edge]
        before = edge - np.searchsorted(z, z[edge] - whole)
        thinner = _THINNER - _FEWEST / count  # with few galaxies, a fading end can look abrupt
        sharp = count == shortest or count > len(z) / 16
        abrupt = (3 * first < thinner * (whole - first)) & (before <= (0 if sharp else count // 16))
        # What lies far beyond must be few as well, or this is only a gap between two walls.
        abrupt &= edge <= 2 + np.minimum(count, whole * count * LIGHT / _BLUR)
        for start in np.flatnonzero(abrupt)[:1]:
            if sharp:
                return float(z[start])
            stretch = z[start : start + count]
            # Galaxies begin to gather faster than a third of their full rate here.
            lead = np.arange(count) - (stretch - stretch[0]) * (4 * count / whole[start]) / 3
            if LIGHT * ((cut := stretch[lead.argmin()]) - stretch[0]) < _BLUR * (1 + abs(cut)):
                return float(cut)
        count *= 2
    return -np.inf
