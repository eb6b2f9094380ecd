"""A measurement with its error from resampling clusters, and from other splits and seeds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_MOSTLY = 0.84  # a radius must exist in this share of the resamplings

Estimate = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from logits and resamplings' counts


@dataclass(frozen=True)
class Resampled:
    """A quantity per mass bin: ``draws`` (bins, draws) from resampling clusters, of which the
    first is the sample itself, and ``repeats`` (bins, repeats) from other splits and seeds."""

    draws: np.ndarray
    repeats: np.ndarray

    @property
    def value(self) -> np.ndarray:
        return np.where(np.isfinite(self.error), self.draws[:, 0], np.nan)

    @property
    def error(self) -> np.ndarray:
        """The spreads between resamplings and between repeats, in quadrature."""
        variance = _variance(self.draws[:, 1:])
        if self.repeats.shape[1] > 1:
            variance += _variance(self.repeats)
        return np.where(np.isfinite(self.draws[:, 0]), np.sqrt(variance), np.nan)

    @property
    def linear(self) -> tuple[np.ndarray, np.ndarray]:
        """The value and error of the quantity whose log10 this is."""
        return 10**self.value, 10**self.value * np.log(10) * self.error

    @classmethod
    def of(cls, estimate: Estimate, logits: np.ndarray, counts: np.ndarray) -> "Resampled":
        """Apply ``estimate`` to the mean of ``logits`` (repeats, galaxies), and to each repeat."""
        draws = np.atleast_2d(estimate(logits.mean(axis=0, dtype=float), counts))
        once = np.ascontiguousarray(counts[:, :1])
        repeats = [np.ravel(estimate(row, once)) for row in logits if len(logits) > 1]
        return cls(draws, np.reshape(repeats, (-1, len(draws))).T)

    def __sub__(self, other: "Resampled") -> "Resampled":
        """The difference, draw by draw, so that what the two share cancels in its error."""
        return Resampled(self.draws - other.draws, self.repeats - other.repeats)


def _variance(values: np.ndarray) -> np.ndarray:
    usable = np.isfinite(values).mean(axis=1) >= _MOSTLY
    variance = np.full(len(values), np.nan)
    variance[usable] = np.nanvar(values[usable], axis=1, ddof=1)
    return variance
