"""Codes that catalogues write in place of a missing measurement."""

import numpy as np

_NINES = (99, 99.9, 99.99, 99.999, 999, 999.9, 999.99, 999.999, 9999, 9999.9, 99999, 999999)
_SMALL_CODES = (0, -1, -9, -9.9, -9.99, -9.999, -9.9999, 9.99, 9.999, 9.9999)
_MANY = 10  # distinct values, from which a property counts as continuous
_NO_MAGNITUDE = 90  # catalogues write 99, -99 or 1e37


def is_nines(values: np.ndarray) -> np.ndarray:
    """Which values are 99, 999.9 or the like, of either sign. Some may be real: cz = 9999."""
    return _among(np.abs(values), _NINES)


def is_code(values: np.ndarray) -> np.ndarray:
    """Which values are nines, or one of the small codes: 0, -1, -9, 9.99 and the like."""
    return is_nines(values) | _among(values, _SMALL_CODES)


def is_no_magnitude(values: np.ndarray) -> np.ndarray:
    """Which values no magnitude or colour can have."""
    return np.abs(values) > _NO_MAGNITUDE


def without_placeholders(values: np.ndarray) -> np.ndarray:
    """The values with NaN for each code, such as -99, that lies apart from the real ones."""
    values = np.where(np.isfinite(values), values, np.nan)
    nines, small = is_nines(values), _among(values, _SMALL_CODES)
    size = np.abs(values)
    if set(np.unique(values[np.isfinite(values) & ~nines])) - {-1, -9} == {0, 1}:
        return np.where((values == 0) | (values == 1), values, np.nan)

    # Beside log sSFR or an absolute magnitude, 90 or -109 is what a sum made of a code.
    bulk = values[(size < 80) & ~small]
    if len(np.unique(bulk)) >= _MANY and bulk.min() > -30 and bulk.max() < -5:
        values = np.where(size >= 80, np.nan, values)
    real = np.unique(values[np.isfinite(values) & ~nines & ~small])
    if not len(real):
        return np.where(nines, np.nan, values)
    outside, span = np.maximum(real[0] - values, values - real[-1]), np.ptp(real)
    apart = (outside > span / 10) | ((values < 0) & (real[0] >= 0))
    far = (outside > span / 2) & (len(real) >= _MANY)
    return np.where((nines & apart) | (small & far), np.nan, values)


def _among(values: np.ndarray, codes: tuple[float, ...]) -> np.ndarray:
    """As `np.isin`, which would make a pass for each code."""
    known = np.unique([*codes, *np.array(codes, np.float32)])
    return np.asarray(known[np.searchsorted(known[:-1], values)] == values)
