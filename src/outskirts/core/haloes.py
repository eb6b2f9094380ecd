"""The Colossus adapter: mass definitions, concentrations and splashback radii, without h.

Colossus is slow to import, so each function imports what it needs.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from outskirts.core.cosmology import Cosmology, mass_definition
from outskirts.core.errors import require

# Colossus solves for each halo in turn, so smooth relations are tabulated here and interpolated.
_LOG_MASS_GRID = np.linspace(9, 16.5, 76)
_REDSHIFTS_PER_UNIT = 100
_LOCK = threading.RLock()


@lru_cache(maxsize=8)
def _as_colossus(cosmology: Cosmology) -> tuple[Any, Any]:
    from colossus.cosmology import cosmology as colossus
    from colossus.utils import storage

    # Whatever the cosmology's settings, the concentration models pickle a table in the home folder.
    in_memory = storage.StorageUser("halo.concentration", "", str, str, None)
    return in_memory, colossus.Cosmology(
        name="outskirts",
        flat=True,
        H0=100 * cosmology.h,
        Om0=cosmology.omega_m,
        Ob0=cosmology.omega_b,
        sigma8=cosmology.sigma8,
        ns=cosmology.n_s,
        relspecies=False,
        persistence="",  # no pickles in the user's home folder
    )


@contextmanager
def using(cosmology: Cosmology) -> Iterator[Any]:
    """Set Colossus's process-wide state, and put the user's back afterwards."""
    from colossus.cosmology import cosmology as colossus
    from colossus.halo import concentration

    with _LOCK:
        previous = colossus.current_cosmo, concentration.storageUser
        concentration.storageUser, ours = _as_colossus(cosmology)
        colossus.setCurrent(ours)
        try:
            yield ours
        finally:
            colossus.setCurrent(previous[0])
            concentration.storageUser = previous[1]


@lru_cache(maxsize=4096)
def _log_masses(cosmology: Cosmology, z: float, definition: str) -> np.ndarray:
    """log10 of the mass, by this definition, of the NFW haloes whose M200c is on the grid."""
    from colossus.halo import concentration, mass_defs

    if definition == "200c":
        return _LOG_MASS_GRID
    m200c = 10**_LOG_MASS_GRID * cosmology.h
    with using(cosmology):
        c200c = concentration.concentration(m200c, "200c", z, model="diemer19")
        mass, _, _ = mass_defs.changeMassDefinition(m200c, c200c, z, "200c", definition)
    return np.log10(mass / cosmology.h)


def convert_mass(
    mass: ArrayLike, z: ArrayLike, cosmology: Cosmology, given: str, wanted: str
) -> np.ndarray:
    """Change the mass definition, for NFW haloes with Diemer & Joyce 2019 concentrations.

    Masses in Msun and redshifts broadcast against each other, and NaN in either gives NaN.
    """
    names = mass_definition(given), mass_definition(wanted)
    mass, steps = np.broadcast_arrays(mass, np.maximum(z, 0.0) * _REDSHIFTS_PER_UNIT)
    log_mass, below = np.log10(np.maximum(mass, 1.0)), np.floor(steps)
    shift = np.full(mass.shape, np.nan)
    for step in np.unique(below[np.isfinite(below)]):
        rows, ends = below == step, []
        for end in (step, step + 1):
            old, new = (_log_masses(cosmology, end / _REDSHIFTS_PER_UNIT, n) for n in names)
            ends.append(np.interp(log_mass[rows], old, new - old))
        shift[rows] = ends[0] + (steps[rows] - step) * (ends[1] - ends[0])
    return mass * 10**shift


def check_splashback_model(model: str) -> None:
    """Colossus would answer some other names with nonsense."""
    require(
        re.fullmatch(r"more15|diemer20:(mean|p[5-8]\d|p90)", model),
        f"Unknown splashback model {model!r}. Choose more15, diemer20:mean, or a percentile of "
        "the apocentres from diemer20:p50 to diemer20:p90.",
    )


def splashback_ratio(
    m200m: np.ndarray, z: float, cosmology: Cosmology, model: str = "more15"
) -> np.ndarray:
    """R_sp / R200m for each mass, and NaN where the model is not calibrated.

    The model is ``more15`` (its median), ``diemer20:mean``, or ``diemer20:p50`` to ``:p90``.
    """
    from colossus.halo import splashback
    from colossus.lss import peaks

    check_splashback_model(model)
    name, _, definition = model.partition(":")
    rspdef = f"sp-apr-{definition.replace('mean', 'mn')}" if definition else None
    z = max(float(z), 0.0)  # a rounded last snapshot can be slightly negative
    with using(cosmology):
        nu = peaks.peakHeight(np.asarray(m200m, float) * cosmology.h, z)
        values, valid = splashback.splashbackModel(
            "RspR200m", nu200m=nu, z=z, model=name, rspdef=rspdef
        )
    ratio = np.full(len(nu), np.nan)
    ratio[valid] = values
    return ratio


def mass_function(m200c: np.ndarray, z: float, cosmology: Cosmology) -> np.ndarray:
    """Haloes per comoving Mpc³ and dex of M200c, by Tinker et al. 2008 (arXiv:0803.2706)."""
    from colossus.lss.mass_function import massFunction

    with using(cosmology):
        per_ln = massFunction(m200c * cosmology.h, z, mdef="200c", model="tinker08", q_out="dndlnM")
    return per_ln * np.log(10) * cosmology.h**3


def cosmic_variance(m200c: float, z: float, volume: float, cosmology: Cosmology) -> float:
    """The fractional variance of the number of such haloes in a sphere of this comoving volume."""
    from colossus.lss.bias import haloBias

    with using(cosmology) as colossus:
        bias = haloBias(m200c * cosmology.h, z, "200c", model="tinker10")
        radius = np.clip(np.cbrt(3 * volume / (4 * np.pi)) * cosmology.h, 1, 900)
        return float(bias * colossus.sigma(radius, z)) ** 2
