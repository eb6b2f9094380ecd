"""Peaks in redshift near a centre: where the network starts to look."""

import numpy as np

from outskirts.field_network.frame import MAX_ERROR, Galaxies

STEP = 50.0  # km/s
_CORE, _REACH = 0.5, 2.5  # scaled Mpc
TRUST = 2000.0  # km/s; how far off a rough redshift may be
_LAGS = np.arange(-80, 81) * STEP
_KERNEL = np.exp(-0.5 * (_LAGS / 350) ** 2) + np.exp(-0.5 * (_LAGS / 1000) ** 2)


def find_peaks(galaxies: Galaxies) -> tuple[np.ndarray, np.ndarray]:
    """The velocities and heights of the peaks. Galaxies near the centre count for most.

    The peaks lie on a fixed grid, so a rough redshift only chooses among them, and moves none.
    """
    radius = np.abs(galaxies.sky)
    used = (radius < _REACH) & (galaxies.error < MAX_ERROR)
    if not used.any():
        return np.zeros(0), np.zeros(0)
    cell = np.rint(galaxies.velocity[used] / STEP).astype(int)
    weight = galaxies.weight[used] * (1 / (1 + (radius[used] / _CORE) ** 2) - 1 / 26)
    height = np.convolve(np.bincount(cell - cell.min(), weight), _KERNEL)
    top = np.flatnonzero((height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:])) + 1
    return (top + cell.min()) * STEP + _LAGS[0], height[top]


def best_peak(
    velocity: np.ndarray, height: np.ndarray, near: float, trust: float = TRUST
) -> int | None:
    """Which peak an observer means by a rough velocity, if any."""
    away = np.abs(velocity - near) / trust
    close = np.flatnonzero(away < 1.5)
    if not len(close):
        return None
    return int(close[np.argmax(height[close] * np.exp(-0.5 * away[close] ** 4))])
