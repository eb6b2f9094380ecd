"""What an observer measures of a galaxy besides its place: its light, and carried columns."""

import numpy as np

from outskirts.core.cuts import Columns
from outskirts.core.errors import require
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.selection import specific_rate

MAGNITUDES = ("magnitude", "absolute_magnitude")
SUN, MASS_TO_LIGHT = 4.65, 2.5  # in the r band
# The r-band Schechter function of Blanton et al. 2003 (astro-ph/0210215), for h = 1.
PHI_STAR, M_STAR, ALPHA = 1.49e-2, -20.44, -1.05

_TAKEN = ("id", "ra", "dec", "z", "z_error", "host")
_OPEN_DENSITY = 0.004  # galaxies per Mpc³, supposed where there is no box to count them in


def absolute_magnitudes(catalogue: Catalogue, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    """In the r band, and a sentence on where they come from."""
    galaxies, simulation = catalogue.galaxies, catalogue.simulation
    if "mag_r" in galaxies:
        return galaxies["mag_r"], "Magnitudes are the simulation's, in r, with no K-correction."
    if "stellar_mass" in galaxies:
        light = np.maximum(galaxies["stellar_mass"], 1) / MASS_TO_LIGHT
        note = f"Magnitudes follow from stellar masses, for M/L = {MASS_TO_LIGHT} in r."
        return SUN - 2.5 * np.log10(light), note
    h, count = simulation.cosmology.h, len(galaxies["id"])
    density = count / simulation.box_size**3 if simulation.box_size else _OPEN_DENSITY
    light = np.geomspace(30, 1e-4, 2000)
    brighter = np.cumsum(light ** (ALPHA + 1) * np.exp(-light)) * np.log(light[0] / light[1])
    drawn = np.interp(density * rng.random(count), PHI_STAR * h**3 * brighter, light)
    note = (
        "The galaxies have no light of their own, so magnitudes are drawn at random from the "
        "bright end of the SDSS luminosity function in r."
    )
    return M_STAR + 5 * np.log10(h) - 2.5 * np.log10(drawn), note


def carried(galaxies: Columns, names: tuple[str, ...]) -> Columns:
    """These columns, but for `MAGNITUDES`, which depend on where a galaxy is put."""
    offered = {n: v for n, v in galaxies.items() if v.ndim == 1 and n not in _TAKEN}
    if {"mag_g", "mag_r"} <= offered.keys():
        offered.setdefault("colour", offered["mag_g"] - offered["mag_r"])
    if {"sfr", "stellar_mass"} <= offered.keys():
        offered.setdefault("ssfr", specific_rate(offered["sfr"], offered["stellar_mass"]))
    for name in names:
        require(
            name in offered or name in MAGNITUDES,
            f"The galaxies have no column {name!r} for `carry`. Choose from "
            f"{', '.join([*MAGNITUDES, *offered])}, or another column of the simulation's files.",
        )
    return {name: offered[name] for name in names if name not in MAGNITUDES}
