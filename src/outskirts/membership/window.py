"""Where the velocities of a field end: at a survey's edge, or at a second peak."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from outskirts.membership.field import Field, as_counts

GUESS_ERROR = 1000.0  # km/s: how rough a given redshift is taken to be
CUT_PROBABILITY = 0.2  # that a catalogue is cut on a given side, before looking at it

PEAK_APERTURE = 1.5  # physical Mpc
PEAK_SIGNIFICANCE = 3.0  # of the dip between two peaks, in Poisson standard deviations
PEAK_RATIO = 0.2  # the least height of a second peak, over that of the cluster's
_SMOOTHING = (200.0, 400.0)  # km/s
_BIN = 50.0  # km/s


@dataclass(frozen=True)
class Window:
    """A range of velocity, in km/s."""

    low: float
    high: float

    def holds(self, velocity: np.ndarray) -> np.ndarray:
        return (velocity >= self.low) & (velocity <= self.high)

    def centred_on(self, velocity: float) -> "Window":
        return Window(self.low - velocity, self.high - velocity)

    def within(self, other: "Window") -> "Window":
        return Window(max(self.low, other.low), min(self.high, other.high))


def possible_edges(velocity: np.ndarray, window: Window) -> list[tuple[Window, float]]:
    """The ranges over which these velocities may have been collected, with their log weights.

    Catalogues are often cut in redshift, and do not say so. Where no galaxy lies beyond the
    window, the empty stretch may be a cut or may be real, and the fit weighs both.
    """
    lows = [(-edge, weight) for edge, weight in _upper_edges(-velocity, -window.low)]
    highs = _upper_edges(velocity, window.high)
    return [(Window(low, high), a + b) for (low, a), (high, b) in product(lows, highs)]


def _upper_edges(velocity: np.ndarray, limit: float) -> list[tuple[float, float]]:
    last = np.sort(velocity)[-6:]
    spacing = max((last[-1] - last[0]) / (len(last) - 1), 10.0)
    if last[-1] + 2 * spacing >= limit:
        return [(limit, 0.0)]
    # A cut is equally likely anywhere, and its likelihood falls by e with each empty spacing.
    weight = CUT_PROBABILITY * np.e * spacing / max(limit, spacing)
    return [(limit, np.log(1 - CUT_PROBABILITY)), (last[-1] + spacing, np.log(weight))]


def own_peak(field: Field, window: Window) -> Window:
    """The part of the window up to the dips that part the cluster from other strong peaks."""
    core = field.take((field.radius < PEAK_APERTURE) & window.holds(field.velocity))
    edges = np.arange(window.low, window.high + _BIN, _BIN)
    centres = edges[:-1] + _BIN / 2
    histogram = np.histogram(core.velocity, edges, weights=as_counts(core.weight))[0]
    for smoothing in _SMOOTHING:
        # Scaled so that its variance equals its mean; that of its root is then 1/4.
        bins = smoothing / _BIN
        count = gaussian_filter1d(histogram, bins, mode="constant") * 2 * np.sqrt(np.pi) * bins
        peaks, _ = find_peaks(np.sqrt(count + 3 / 8), prominence=PEAK_SIGNIFICANCE / np.sqrt(2))
        if len(peaks) < 2:
            continue
        own = peaks[np.argmax(count[peaks] * np.exp(-0.5 * (centres[peaks] / GUESS_ERROR) ** 2))]
        others = peaks[(peaks != own) & (count[peaks] > PEAK_RATIO * count[own])]
        below, above = others[others < own], others[others > own]
        if len(others):
            return Window(
                centres[_dip(count, below[-1], own)] if len(below) else window.low,
                centres[_dip(count, own, above[0])] if len(above) else window.high,
            )
    return window


def _dip(count: np.ndarray, first: int, second: int) -> int:
    between = count[first:second]
    return first + int(np.median(np.flatnonzero(between == between.min())))
