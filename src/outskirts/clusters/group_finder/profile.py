"""The one profile of a halo's galaxies in redshift space, and the search for those near a halo.

Galaxies and haloes are records with named fields, and the functions are compiled.
"""

from typing import Any, NamedTuple

import numpy as np

from outskirts.core.calibration import calibrated
from outskirts.core.compiled import compiled, in_place
from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.core.sphere import directions
from outskirts.survey.sky import comoving

Record = Any  # one galaxy or halo

_PLACE = [
    ("x", float),  # x, y and z are a unit vector
    ("y", float),
    ("z", float),
    ("velocity", float),  # c ln(1 + redshift), in km/s, so that differences are in the rest frame
    ("variance", float),  # of that, from the redshift's error
    ("distance", float),  # comoving Mpc
    ("hubble", float),  # km/s per comoving Mpc
    ("sigma_per_mpc", float),  # a halo's velocity dispersion over its comoving R200m
    ("volume", float),  # comoving Mpc³ that hold this galaxy, or this halo's, at the mean density
]
# Its brightness is log10 of its stellar mass or luminosity, or NaN; its row is in the survey.
GALAXY = np.dtype([*_PLACE, ("brightness", float), ("row", np.int64)])
HALO = np.dtype(
    [
        *_PLACE,
        ("richness", float),  # the sum of its galaxies' membership probabilities; 0 if given up
        ("radius", float),  # R200m, in comoving Mpc
        ("log_ratio", float),  # ln of the likelihood with it, over that without it
        ("central", np.int64),  # the index of its central galaxy
        ("p_central", float),  # the probability that it is that one
        ("whole_volume", float),  # `volume`, with no limit on what one galaxy stands for
        ("crowding", float),  # the mean contrast of all else at its galaxies, over the background
        ("entry", np.int64),  # the row of the listed cluster that it is, or has become; or -1
        ("pinned", bool),  # whether its position on the sky is given
        ("fitted", float),  # and then the `velocity` at which the field network fitted it
        ("has_mass", bool),  # whether its mass is given
    ]
)

SIGMAS = 3.0  # velocity dispersions to which a halo reaches
INFALL_REACH = 2.0  # R200m to which its infalling galaxies do
SPHERE = 200 * 4 * np.pi / 3  # times R200m³: the volume from which a halo gathered its matter

_SLICE = 2000.0  # km/s: the depth of a cell of the grid
_CELL = 300.0  # km/s of Hubble flow, about 4 Mpc: its width
_CELLS = 2**12  # along x and y, which is enough out to a redshift of 6
_STEPS = 2**22  # along z, by which each cell is sorted


class Profile(NamedTuple):
    """At x = R / R200m, the surface density is ``norm`` (1 - x²) / (x² + ``core``²)^(3/4) / R200m².

    Velocities are Gaussian, with a dispersion that falls outwards as (1 + ``cooling`` x)^(-1/2).
    Other galaxies lie about a halo at ``background`` times the mean density, and ``infall`` times
    more near it.
    """

    core: float
    norm: float
    cooling: float
    background: float
    infall: float

    @classmethod
    def calibrated(cls) -> "Profile":
        fitted, x = calibrated("group_finder"), np.linspace(0, 1, 1001)
        shape = (1 - x**2) / (x**2 + fitted["core"] ** 2) ** 0.75
        norm = 1 / np.trapezoid(2 * np.pi * x * shape, x)
        return cls(fitted["core"], norm, fitted["cooling"], fitted["background"], fitted["infall"])


class Grid(NamedTuple):
    """Galaxies in the order of their ``keys``, and room for the answer of `find_near`."""

    galaxies: Any
    keys: np.ndarray
    starts: np.ndarray  # of each row of cells, which has one depth and one x; the last is empty
    near: np.ndarray
    x2: np.ndarray  # (R / R200m)² of each that is near
    u2: np.ndarray  # (v / sigma)²


def as_records(
    kind: np.dtype, ra: np.ndarray, dec: np.ndarray, z: np.ndarray, cosmology: Cosmology
) -> np.ndarray:
    """Galaxies or haloes at these places. What else they hold is left at 0."""
    records = np.zeros(len(z), kind)
    records["x"], records["y"], records["z"] = directions(ra, dec).T
    records["velocity"] = LIGHT * np.log1p(z)
    redshifts = np.linspace(1e-6, 4, 200)  # quicker than each one's own, and good to 1e-4
    records["distance"] = z * np.interp(z, redshifts, comoving(redshifts, cosmology) / redshifts)
    records["hubble"] = cosmology.hubble(z) / (1 + z)
    # The circular velocity at R200m is 10 H0 sqrt(Omega_m (1 + z)) times its comoving length.
    circular = 1000 * cosmology.h * np.sqrt(cosmology.omega_m * (1 + z))
    records["sigma_per_mpc"] = calibrated("group_finder")["dispersion"] * circular
    return records


def vectors(records: np.ndarray) -> np.ndarray:
    return np.column_stack([records["x"], records["y"], records["z"]])


def sky_position(records: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """RA and Dec in degrees, and redshift."""
    ra = np.degrees(np.arctan2(records["y"], records["x"])) % 360
    dec = np.degrees(np.arctan2(records["z"], np.hypot(records["x"], records["y"])))
    return ra, dec, np.expm1(records["velocity"] / LIGHT)


def make_grid(galaxies: np.ndarray) -> Grid:
    """Sort galaxies for searching. The order of any two does not depend on the others."""
    keys = _keys(galaxies)
    order = np.lexsort((galaxies["velocity"], keys))
    starts = np.r_[0, np.bincount(keys // (_CELLS * _STEPS)), 0].cumsum()
    room = (np.empty(len(galaxies), kind) for kind in (int, float, float))
    return Grid(galaxies.take(order), keys[order], starts, *room)


@in_place
def dispersion(halo: Record) -> float:
    """The line-of-sight velocity dispersion at its centre, with redshift errors, in km/s."""
    return np.sqrt((halo.radius * halo.sigma_per_mpc) ** 2 + halo.variance)


@in_place
def contrast(halo: Record, x2: float, u2: float, profile: Profile) -> float:
    """The density of a halo's galaxies in redshift space, over the survey's mean density.

    That is V aH Sigma(R) G(v), for the halo's ``volume`` V = N / n. With V = `SPHERE` R200m³ and a
    dispersion in proportion to R200m, it is the same function for every halo in every survey.
    """
    if x2 >= 1:
        return 0.0
    cored = np.sqrt(x2 + profile.core**2)
    surface = profile.norm * (1 - x2) / (cored * np.sqrt(cored) * halo.radius**2)
    errors = halo.variance / dispersion(halo) ** 2  # their share, which does not fall outwards
    colder = 1 / ((1 - errors) / (1 + profile.cooling * cored) + errors)
    gaussian = np.sqrt(colder / (2 * np.pi)) * np.exp(-0.5 * u2 * colder) / dispersion(halo)
    return halo.volume * halo.hubble * surface * gaussian


@in_place
def infall_contrast(x2: float, u2: float, profile: Profile) -> float:
    """The same for the galaxies that surround a halo but are not in it."""
    return profile.infall * (1 - x2 / INFALL_REACH**2) * np.exp(-0.5 * u2)


@compiled
def find_near(grid: Grid, halo: Record, reach: float) -> int:
    """How many galaxies lie within ``reach`` R200m and `SIGMAS`. The grid then lists them."""
    angle, sigma = halo.radius / halo.distance, dispersion(halo)
    wide, count = reach * angle, 0
    first = max(int((halo.velocity - SIGMAS * sigma) / _SLICE), 0)
    for depth in range(first, int((halo.velocity + SIGMAS * sigma) / _SLICE) + 1):
        for i in range(_cell(halo.x - wide, depth), _cell(halo.x + wide, depth) + 1):
            row = min(depth * _CELLS + i, len(grid.starts) - 2)
            k, stop = grid.starts[row], grid.starts[row + 1]
            for j in range(_cell(halo.y - wide, depth), _cell(halo.y + wide, depth) + 1):
                k += np.searchsorted(grid.keys[k:stop], _key(depth, i, j, halo.z - wide))
                last = _key(depth, i, j, halo.z + wide)
                while k < stop and grid.keys[k] <= last:
                    galaxy = grid.galaxies[k]
                    chord2 = (galaxy.x - halo.x) ** 2 + (galaxy.y - halo.y) ** 2
                    x2 = (chord2 + (galaxy.z - halo.z) ** 2) / angle**2
                    u2 = ((galaxy.velocity - halo.velocity) / sigma) ** 2
                    if x2 < reach**2 and u2 < SIGMAS**2:
                        grid.near[count], grid.x2[count], grid.u2[count] = k, x2, u2
                        count += 1
                    k += 1
    return count


@compiled
def _keys(galaxies: np.ndarray) -> np.ndarray:
    keys = np.empty(len(galaxies), np.int64)
    for k, galaxy in enumerate(galaxies):
        depth = int(galaxy.velocity / _SLICE)
        keys[k] = _key(depth, _cell(galaxy.x, depth), _cell(galaxy.y, depth), galaxy.z)
    return keys


@in_place
def _cell(coordinate: float, depth: int) -> int:
    return int((min(max(coordinate, -1.0), 1.0) + 1) * (depth + 1) * _SLICE / _CELL)


@in_place
def _key(depth: int, i: int, j: int, z: float) -> int:
    step = int((min(max(z, -1.0), 1.0) + 1) / 2 * (_STEPS - 1))
    return ((depth * _CELLS + i) * _CELLS + j) * _STEPS + step
