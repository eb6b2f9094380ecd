"""Flat Lambda-CDM without radiation, as simulations use it, and spherical-overdensity radii."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from astropy import units
from numpy.typing import ArrayLike

from outskirts.core.errors import InputError, require
from outskirts.core.quantities import values_of

G = 4.300917270e-9  # Mpc (km/s)^2 / Msun
LIGHT = 299_792.458  # km/s
GYR = 977.792  # Gyr in one Mpc / (km/s)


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
        """H(z) in km/s/Mpc."""
        growth = (1 + values_of(z, "", "z")) ** 3
        return 100 * self.h * np.sqrt(self.omega_m * growth + 1 - self.omega_m)

    def density(self, z: ArrayLike, definition: str) -> np.ndarray:
        """The mean density inside a halo of this definition, in Msun per physical Mpc^3."""
        definition, critical = mass_definition(definition), self.hubble(z) ** 2
        mean = self.omega_m * (100 * self.h) ** 2 * (1 + values_of(z, "", "z")) ** 3
        if definition == "vir":  # Bryan & Norman 1998 (astro-ph/9710107)
            x = mean / critical - 1
            return (18 * np.pi**2 + 82 * x - 39 * x**2) * 3 * critical / (8 * np.pi * G)
        rate_squared = critical if definition.endswith("c") else mean
        return int(definition[:-1]) * 3 * rate_squared / (8 * np.pi * G)

    def radius(self, mass: ArrayLike, z: ArrayLike, definition: str) -> np.ndarray:
        """The physical radius of a halo, from its mass of the same definition.

        ``definition`` is any overdensity, such as 200c, 500c or 200m, or vir. A mass in plain Msun
        gives plain Mpc, and a Quantity gives a Quantity.
        """
        in_msun = values_of(mass, "Msun", "mass")
        radius = np.cbrt(3 * in_msun / (4 * np.pi * self.density(z, definition)))
        return radius if getattr(mass, "unit", None) is None else radius * units.Mpc


def circular_velocity(mass: ArrayLike, radius: ArrayLike) -> np.ndarray:
    """sqrt(G M / R) in km/s, from Msun and physical Mpc."""
    return np.sqrt(G * np.asarray(mass, float) / np.asarray(radius))
