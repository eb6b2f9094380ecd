"""One cluster's redshift, mass and centre, and the flags that say how far to trust them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.field_network import inputs, layers
from outskirts.field_network.ceiling import ceiling
from outskirts.field_network.inputs import Galaxies, Others
from outskirts.field_network.layers import Reading
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.peaks import best_peak, find_peaks
from outskirts.survey.sky import Cone, distance, moved, rest_velocity

APERTURE = inputs.APERTURE  # physical Mpc today; at earlier times it shrinks as clusters do
LOG_MASSES = np.linspace(12.2, 16.2, 201)
# Galaxies are placed for the masses at these quantiles, which keep a Gaussian's mean and variance.
SHARES = np.array([0.11, 0.5, 0.89])
CALIBRATED_MASSES = (13.0, 15.6)
MAX_REDSHIFT = 1.1
FEWEST = 5  # galaxies that the network can read
# The log of the Bayes factor at which a cluster is found. It is below 0 because a cluster is likely
# where someone names one; about as many are then missed as random lines of sight pass.
MIN_EVIDENCE = -0.7
OFF_CENTRE = 0.3  # in R200c
BLEND = 0.07  # the probability of a second clump at which it is flagged

INTERVAL = np.array([0.16, 0.5, 0.84])
_SEARCHED = (0.005, 3.0)  # the redshifts searched when none is given
_NEAREST = 0.001  # the least redshift that is taken as a distance
_CANDIDATES, _APART, _RIVAL = 6, 2500.0, 0.15  # peaks tried; km/s; a share of the strongest
_ROUNDS = 4
_ANYWHERE = 3.0  # the further log evidence that is needed when no redshift is given
_ROUGH, _DOUBT = 1600.0, 500.0  # km/s; further from the given redshift, more evidence is needed


@dataclass(frozen=True)
class KnownMass:
    """log10 M200c in Msun, and its standard deviation in dex."""

    log_m200c: float
    error: float = 0.0


@dataclass(frozen=True)
class Neighbour:
    """Another listed cluster, as fitted alone. ``east`` and ``north`` are angles in radians."""

    east: float
    north: float
    z: float
    log_m200c: float


@dataclass(frozen=True, eq=False)
class Fit:
    """What is known of a cluster.

    Attributes
    ----------
    z, z_error : float
        The fitted redshift. With no cluster it is the given one, or NaN, and its error is NaN.
    found : bool
        Whether the galaxies show a cluster.
    log_evidence : float
        The natural log of the Bayes factor of a cluster over a random line of sight.
    posterior : array or None
        The probability of each of `LOG_MASSES`, from the galaxies alone, if a cluster was found.
    log_m200c, log_masses : array
        The 16th, 50th and 84th percentiles of the mass in use, and its quantiles at `SHARES`. That
        is the known mass if there is one, or else the fitted one. With neither they are NaN.
    east, north : float
        The fitted centre's offset from the given one, in physical Mpc.
    rivals : tuple of float
        The redshifts of other clusters at this centre, if no redshift was given.
    flags : tuple of str
    reading : Reading or None
        The network's own account of the field, where it bears on placing the galaxies.
    """

    z: float
    z_error: float
    found: bool
    log_evidence: float
    posterior: np.ndarray | None
    log_m200c: np.ndarray
    log_masses: np.ndarray
    east: float = 0.0
    north: float = 0.0
    rivals: tuple[float, ...] = ()
    flags: tuple[str, ...] = ()
    reading: Reading | None = None

    @classmethod
    def unmeasured(cls, z: float, *flags: str) -> "Fit":
        interval, quantiles = np.full(len(INTERVAL), np.nan), np.full(len(SHARES), np.nan)
        return cls(z, np.nan, False, np.nan, None, interval, quantiles, flags=flags)

    @property
    def has_mass(self) -> bool:
        return bool(np.isfinite(self.log_m200c[1]))


@dataclass(frozen=True)
class Query:
    """A cone's galaxies, and what is known of the cluster at its centre."""

    cone: Cone
    z: float | None
    known: KnownMass | None = None
    neighbours: Sequence[Neighbour] = ()


def fit_fields(network: FieldNetwork, queries: Sequence[Query], cosmology: Cosmology) -> list[Fit]:
    """`fit_cluster` for many clusters."""
    return [fit_cluster(network, q.cone, q.z, cosmology, q.known, q.neighbours) for q in queries]


def fit_cluster(
    network: FieldNetwork,
    cone: Cone,
    z: float | None,
    cosmology: Cosmology,
    known: KnownMass | None = None,
    neighbours: Sequence[Neighbour] = (),
) -> Fit:
    """Fit the cluster at the cone's centre: that near ``z``, or else the strongest."""
    search = _Search(network, cone, cosmology, neighbours, *_peaks(cone, z, cosmology))
    fit = search.strongest() if z is None else search.near(z)
    if not fit.found:
        fit = replace(fit, z=np.nan if z is None else z, flags=("no_cluster",))
    if known is not None and np.isfinite(fit.z):
        fit = _with_known_mass(fit, known)
    return replace(fit, flags=fit.flags + _cautions(fit))


def mass_quantiles(
    posterior: np.ndarray, shares: np.ndarray, grid: np.ndarray = LOG_MASSES
) -> np.ndarray:
    """The log masses below which these shares of a posterior lie."""
    return np.interp(shares, np.cumsum(posterior) - posterior / 2, grid)


def others_around(z: float, cosmology: Cosmology, neighbours: Sequence[Neighbour]) -> Others:
    """The neighbours in the frame of ``z``, less any that is this cluster listed again."""
    rows = np.array([(n.east, n.north, n.z, n.log_m200c) for n in neighbours]).reshape(-1, 4)
    east, north, redshift, log_mass = rows[np.isfinite(rows).all(axis=1)].T
    scale = inputs.scale(z, cosmology)
    sky = (east + 1j * north) * (scale * distance(z, cosmology) if len(east) else 0)
    return Others(sky, rest_velocity(redshift, z), log_mass + np.log10(scale)).distinct()


@dataclass(frozen=True)
class _Search:
    """A cone's peaks, as speeds c ln(1 + z) and heights, and the fits that start from them."""

    network: FieldNetwork
    cone: Cone
    cosmology: Cosmology
    neighbours: Sequence[Neighbour]
    speeds: np.ndarray
    heights: np.ndarray

    def near(self, z: float) -> Fit:
        """Read the field at the best peak near ``z``, until the answer points to that same peak."""
        fit, last = Fit.unmeasured(z), None
        for _ in range(_ROUNDS):
            peak = best_peak(self.speeds, self.heights, _speed(fit.z))
            if peak is None or peak == last:
                break
            start = max(float(np.expm1(self.speeds[peak] / LIGHT)), _NEAREST)
            fit, last = (
                _fit_at(self.network, self.cone, start, self.cosmology, self.neighbours),
                peak,
            )
        doubt = (max(abs(_speed(fit.z) - _speed(z)) - _ROUGH, 0) / _DOUBT) ** 2
        if fit.log_evidence > MIN_EVIDENCE + doubt:
            return fit
        return replace(Fit.unmeasured(z), log_evidence=fit.log_evidence)

    def strongest(self) -> Fit:
        """Of the clusters at the highest peaks, that with most galaxies near the centre."""
        tried: list[float] = []
        found: dict[Fit, float] = {}
        for peak in np.argsort(-self.heights, kind="stable"):
            z = float(np.expm1(self.speeds[peak] / LIGHT))
            if len(tried) < _CANDIDATES and _is_apart(z, tried):
                tried.append(z)
                fit = self.near(z)
                clear = fit.log_evidence > MIN_EVIDENCE + _ANYWHERE
                if fit.found and clear and _is_apart(fit.z, [other.z for other in found]):
                    width = 10 ** (fit.log_m200c[1] / 3)
                    found[fit] = self.heights[peak] * width
        if not found:
            return Fit.unmeasured(np.nan)
        best, *rest = sorted(found, key=found.__getitem__, reverse=True)
        return replace(best, rivals=tuple(f.z for f in rest if found[f] > _RIVAL * found[best]))


def _speed(z: float) -> float:
    return LIGHT * float(np.log1p(z))


def _peaks(cone: Cone, z: float | None, cosmology: Cosmology) -> tuple[np.ndarray, np.ndarray]:
    """Each galaxy is put at the distance of its own redshift, so no peak depends on ``z``."""
    low, high = _SEARCHED if z is None else (max(moved(z, -1e4), _NEAREST), moved(z, 1e4))
    k = np.flatnonzero((cone.z >= low) & (cone.z <= high))
    sky = (cone.east[k] + 1j * cone.north[k]) * np.interp(cone.z[k], *_scaled_distances(cosmology))
    error = LIGHT * cone.z_error[k] / (1 + cone.z[k])
    return find_peaks(Galaxies(sky, LIGHT * np.log1p(cone.z[k]), error, cone.weight[k]))


@lru_cache(maxsize=8)
def _scaled_distances(cosmology: Cosmology) -> tuple[np.ndarray, np.ndarray]:
    redshifts = np.geomspace(_NEAREST, 4, 30)
    lengths = [distance(z, cosmology) * inputs.scale(z, cosmology) for z in redshifts]
    return redshifts, np.array(lengths)


def _is_apart(z: float, others: list[float]) -> bool:
    return all(abs(_speed(other) - _speed(z)) > _APART for other in others)


def _fit_at(
    network: FieldNetwork,
    cone: Cone,
    z: float,
    cosmology: Cosmology,
    neighbours: Sequence[Neighbour],
) -> Fit:
    """One reading of the field in the frame of ``z``, however weak its evidence."""
    galaxies = Galaxies.of(cone.field(z, cosmology), cosmology)
    beyond = inputs.count_beyond(galaxies)
    galaxies = galaxies.take(np.flatnonzero(inputs.readable(galaxies)))
    if len(galaxies) < FEWEST:
        return Fit.unmeasured(z)
    others, density = others_around(z, cosmology, neighbours), inputs.matter(z, cosmology)
    reading = layers.read_field(
        network.weights, inputs.field_inputs(galaxies, beyond, others, density)
    )
    z = max(float(moved(z, reading.velocity)), _NEAREST)
    scale = inputs.scale(z, cosmology)
    scaled = LOG_MASSES + np.log10(scale)
    posterior = layers.posterior(reading.mixture, scaled) * ceiling(galaxies, others, scaled)
    posterior /= posterior.sum()
    interval, quantiles = (mass_quantiles(posterior, shares) for shares in (INTERVAL, SHARES))
    z_error, centre = (1 + z) * reading.velocity_error / LIGHT, reading.centre / scale
    r200c = float(cosmology.radius(10 ** interval[1], z, "200c"))
    raised = {
        "second_peak": reading.p_blend > BLEND,
        "off_centre": reading.p_off_centre > 0.5 and abs(centre) > OFF_CENTRE * r200c,
    }
    flags = tuple(flag for flag, applies in raised.items() if applies)
    fit = Fit(z, z_error, True, reading.log_evidence, posterior, interval, quantiles)
    return replace(fit, east=centre.real, north=centre.imag, flags=flags, reading=reading)


def _with_known_mass(fit: Fit, known: KnownMass) -> Fit:
    interval, quantiles = (known.log_m200c + known.error * ndtri(s) for s in (INTERVAL, SHARES))
    low, middle, high = fit.log_m200c
    width = high - middle if known.log_m200c > middle else middle - low
    if abs(known.log_m200c - middle) > 3 * np.hypot(width, known.error):
        # The network has never been told of a field and a mass that disagree.
        fit = replace(fit, flags=("mass_conflict", *fit.flags), reading=None)
    return replace(fit, log_m200c=interval, log_masses=quantiles)


def _cautions(fit: Fit) -> tuple[str, ...]:
    if not fit.has_mass:
        return ()
    log_mass = fit.log_m200c[1]
    raised = {
        "mass_outside_calibration": not CALIBRATED_MASSES[0] <= log_mass <= CALIBRATED_MASSES[1],
        "redshift_outside_calibration": fit.z > MAX_REDSHIFT,
    }
    return tuple(flag for flag, applies in raised.items() if applies)
