"""Flat Lambda-CDM without radiation, as simulations use it, and the haloes in it.

Concentrations, splashback radii and mass functions are Colossus's (Diemer 2018, arXiv:1712.04512),
with its factors of h taken out. It is slow to import, so each function imports what it needs.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from numpy.typing import ArrayLike

from outskirts.core.errors import InputError, require
from outskirts.core.quantities import values_of

G = 4.300917270e-9  # Mpc (km/s)^2 / Msun
LIGHT = 299_792.458  # km/s
GYR = 977.792  # Gyr in one Mpc / (km/s)

# Colossus solves for each halo in turn, so smooth relations are tabulated here and interpolated.
_LOG_MASS_GRID = np.linspace(9, 16.5, 76)
_REDSHIFTS_PER_UNIT = 100
# The usual `mass_ratios` of the default cosmology. Colossus takes longer to start than one cluster
# takes to fit, so ``training/mass_ratios.py`` has stored them.
MASS_RATIOS = Path(__file__).with_name("mass_ratios.npz")
_LOCK = threading.RLock()


@lru_cache(maxsize=64)
def mass_definition(name: str) -> str:
    """A spherical overdensity's name in the one spelling used inside: 200c, 500c, 200m or vir."""
    spelt = str(name).strip().lower()
    require(
        re.fullmatch(r"[1-9]\d{0,4}[cm]|vir", spelt),
        f"Unknown mass definition {name!r}. Give an overdensity and c for the critical density or "
        "m for the mean, such as 200c, 500c or 200m; or vir.",
    )
    return spelt


@dataclass(frozen=True)
class Cosmology:
    """A flat cosmology. The defaults are Planck 2015, which IllustrisTNG uses.

    Examples
    --------
    >>> import astropy.units as u
    >>> print(Cosmology().radius(1e14 * u.Msun, 0, "500c").round(3))
    0.721 Mpc
    """

    h: float = 0.6774
    omega_m: float = 0.3089
    omega_b: float = 0.0486
    sigma8: float = 0.8159
    n_s: float = 0.9667

    def __post_init__(self) -> None:
        require(0.3 <= self.h <= 1.2, f"h = {self.h} is not 0.3 to 1.2. Give H0 / (100 km/s/Mpc).")
        require(0.05 <= self.omega_m <= 1, f"omega_m = {self.omega_m} must be 0.05 to 1.")
        require(
            0 < self.omega_b < self.omega_m,
            f"omega_b = {self.omega_b} must be above 0 and below omega_m = {self.omega_m}.",
        )
        require(0.3 <= self.sigma8 <= 1.5, f"sigma8 = {self.sigma8} must be 0.3 to 1.5.")
        require(0.5 <= self.n_s <= 1.5, f"n_s = {self.n_s} must be 0.5 to 1.5.")

    @classmethod
    def of(cls, cosmology: Any) -> "Cosmology":
        """Ours as it is, the default for ``None``, or the equivalent of one of Astropy's.

        Photons and neutrinos are left out, which changes Planck's H(z) by 0.2% at z = 1. The
        baryon density, sigma8 and n_s are the defaults where Astropy's does not give them.
        """
        if cosmology is None or isinstance(cosmology, cls):
            return cosmology or cls()
        from astropy.cosmology import FLRW  # slow to import, unless the caller already has

        if not isinstance(cosmology, FLRW):
            raise InputError(
                "`cosmology` must be an outskirts.Cosmology or one of Astropy's, such as "
                f"astropy.cosmology.Planck18, not {cosmology!r}."
            )
        faults = {
            f"is curved (Ok0 = {cosmology.Ok0:.3g})": abs(cosmology.Ok0) > 1e-3,
            "has dark energy with w other than -1": np.any(cosmology.w(np.arange(3)) != -1),
            "has much radiation or heavy neutrinos": cosmology.Ogamma0 + cosmology.Onu0 > 0.005,
        }
        for fault, found in faults.items():
            require(
                not found,
                f"`cosmology` {cosmology.name or type(cosmology).__name__} {fault}, which "
                "Outskirts cannot follow. Give a FlatLambdaCDM.",
            )
        return cls(
            float(cosmology.h),
            float(cosmology.Om0),
            float(cosmology.Ob0 or cls.omega_b),
            float(cosmology.meta.get("sigma8", cls.sigma8)),
            float(cosmology.meta.get("n", cls.n_s)),
        )

    def hubble(self, z: ArrayLike) -> np.ndarray:
        """H(z) = H0 sqrt(Omega_m (1 + z)³ + 1 - Omega_m), in km/s/Mpc."""
        growth = (1 + values_of(z, "", "z")) ** 3
        return 100 * self.h * np.sqrt(self.omega_m * growth + 1 - self.omega_m)

    def density(self, z: ArrayLike, definition: str) -> np.ndarray:
        """The mean density inside a halo of this definition, in Msun per physical Mpc³.

        It is the overdensity times rho_crit = 3 H² / (8 pi G), or times Omega_m(z) rho_crit.
        """
        definition = mass_definition(definition)
        critical = self.hubble(z) ** 2  # both densities are in units of 3 / (8 pi G)
        mean = self.omega_m * (100 * self.h) ** 2 * (1 + values_of(z, "", "z")) ** 3
        if definition == "vir":  # Bryan & Norman 1998 (astro-ph/9710107)
            x = mean / critical - 1
            return (18 * np.pi**2 + 82 * x - 39 * x**2) * 3 * critical / (8 * np.pi * G)
        reference = critical if definition.endswith("c") else mean
        return int(definition[:-1]) * 3 * reference / (8 * np.pi * G)

    def radius(self, mass: ArrayLike, z: ArrayLike, definition: str) -> np.ndarray:
        """The physical radius of a halo, from M = 4 pi R³ `density` / 3.

        ``definition`` is any overdensity, such as 200c, 500c or 200m, or vir. A mass in plain Msun
        gives plain Mpc, and a Quantity gives a Quantity.
        """
        in_msun = values_of(mass, "Msun", "mass")
        radius = np.cbrt(3 * in_msun / (4 * np.pi * self.density(z, definition)))
        return radius if getattr(mass, "unit", None) is None else radius * units.Mpc


def circular_velocity(mass: ArrayLike, radius: ArrayLike) -> np.ndarray:
    """sqrt(G M / R) in km/s, from Msun and physical Mpc."""
    return np.sqrt(G * np.asarray(mass, float) / np.asarray(radius))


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


def mass_ratios(cosmology: Cosmology, step: int, definition: str) -> np.ndarray:
    """log10 of the mass by this definition over M200c, for NFW haloes on a grid of M200c.

    The redshift is ``step`` hundredths.
    """
    from colossus.halo import concentration, mass_defs

    m200c, z = 10**_LOG_MASS_GRID * cosmology.h, step / _REDSHIFTS_PER_UNIT
    with using(cosmology):
        c200c = concentration.concentration(m200c, "200c", z, model="diemer19")
        mass, _, _ = mass_defs.changeMassDefinition(m200c, c200c, z, "200c", definition)
    return np.log10(mass / m200c).astype(np.float32)


@lru_cache(maxsize=4096)
def _log_masses(cosmology: Cosmology, step: int, definition: str) -> np.ndarray:
    """The grid of log10 M200c in another definition."""
    if definition == "200c":
        return _LOG_MASS_GRID
    shipped = _shipped_ratios().get(definition, ()) if cosmology == Cosmology() else ()
    ratios = shipped[step] if step < len(shipped) else mass_ratios(cosmology, step, definition)
    return _LOG_MASS_GRID + ratios


@cache
def _shipped_ratios() -> dict[str, Any]:
    with np.load(MASS_RATIOS) as file:
        return dict(file)


def convert_mass(
    mass: ArrayLike, z: ArrayLike, cosmology: Cosmology, given: str, wanted: str
) -> np.ndarray:
    """Change the mass definition of NFW haloes.

    Their concentrations are those of Diemer & Joyce 2019 (arXiv:1809.07326).
    Masses in Msun and redshifts broadcast against each other, and NaN in either gives NaN.
    """
    given, wanted = mass_definition(given), mass_definition(wanted)

    def shift_at(step: int, log_mass: np.ndarray) -> np.ndarray:
        old, new = _log_masses(cosmology, step, given), _log_masses(cosmology, step, wanted)
        return np.interp(log_mass, old, new - old)

    mass, steps = np.broadcast_arrays(mass, np.maximum(z, 0.0) * _REDSHIFTS_PER_UNIT)
    log_mass, below = np.log10(np.maximum(mass, 1.0)), np.floor(steps)
    shift = np.full(mass.shape, np.nan)
    for step in map(int, np.unique(below[np.isfinite(below)])):
        rows = below == step
        before = shift_at(step, log_mass[rows])
        after = shift_at(step + 1, log_mass[rows])
        shift[rows] = before + (steps[rows] - step) * (after - before)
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

    The model is ``more15`` (More et al. 2015, arXiv:1504.05591), or ``diemer20:mean`` or
    ``diemer20:p50`` to ``:p90`` (Diemer 2020, arXiv:2007.09149).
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


def halo_mass_function(
    mass: np.ndarray, z: float, cosmology: Cosmology, definition: str = "200c"
) -> np.ndarray:
    """dn/dlog10(M) per comoving Mpc³, at masses in Msun (Tinker et al. 2008, arXiv:0803.2706)."""
    from colossus.lss.mass_function import massFunction

    with using(cosmology):
        per_ln = massFunction(
            mass * cosmology.h, z, mdef=definition, model="tinker08", q_out="dndlnM"
        )
    return per_ln * np.log(10) * cosmology.h**3


def cosmic_variance(m200c: float, z: float, volume: float, cosmology: Cosmology) -> float:
    """(b sigma(R))²: the fractional variance of the number of such haloes in a comoving sphere.

    The volume is in Mpc³, and the bias is that of Tinker et al. 2010 (arXiv:1001.3162).
    """
    from colossus.lss.bias import haloBias

    with using(cosmology) as colossus:
        bias = haloBias(m200c * cosmology.h, z, "200c", model="tinker10")
        radius = np.clip(np.cbrt(3 * volume / (4 * np.pi)) * cosmology.h, 1, 900)
        return float(bias * colossus.sigma(radius, z)) ** 2
