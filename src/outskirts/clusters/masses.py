"""Each halo's mass from the `halo_model`: found groups, listed clusters and single galaxies."""

import numpy as np
from scipy.special import ndtr

from outskirts.clusters import catalogue, halo_model
from outskirts.clusters.halo_model import LOG_M, HaloModel, normalised, quantiles
from outskirts.clusters.options import Setup
from outskirts.clusters.relations import FEWEST
from outskirts.core.calibration import calibrated
from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.core.cuts import Columns, chunks, concatenate, take
from outskirts.field_network.fit import INTERVAL, LOG_MASSES, QUANTILES
from outskirts.survey.selection import SelectionFunction
from outskirts.survey.survey import Survey

# An error in dex that all kinematic masses share, from how fast galaxies move against dark matter.
# No number of clusters lessens it.
ZERO_POINT = 0.05
_LEAST_COVERAGE = 0.7  # below this a cluster is at the survey's edge
_DISAGREE = 3.0  # standard deviations between the masses from kinematics and from richness
_TAIL = 3.0  # standard deviations of the kinematics, beyond which a prior alone cannot draw a mass
_NARROWEST = 0.12  # dex, of a list's own prior
_TAILS = 5.0  # its degrees of freedom


def why_no_richness(survey: Survey, count: int, setup: Setup) -> str:
    """Why the richness of so many fitted clusters cannot give their masses, or ``""``."""
    if setup.star_forming >= 1:
        return "counts of star-forming galaxies do not follow a cluster's mass"
    if count < FEWEST:
        return (
            f"too few clusters were fitted to calibrate richness ({count}, where it takes {FEWEST})"
        )
    return survey.selection.problem


def single_galaxies(survey: Survey, rows: np.ndarray, cosmology: Cosmology) -> Columns:
    """What the halo model needs to know of each of these galaxies, as a halo with no other."""
    z, selection = survey.z[rows], survey.selection
    place = survey.ra[rows], survey.dec[rows], z, cosmology
    complete = selection.complete_density(*place)
    return {
        "z": z,
        "richness": np.ones(len(rows)),
        "brightness": _brightness(survey, rows),
        "complete_density": complete,
        "sampled": selection.mean_density(*place) / complete * halo_model.evolution(z, cosmology),
    }


def with_survey_terms(survey: Survey, clusters: Columns, setup: Setup) -> Columns:
    """The same for clusters, and their ``coverage``: the fraction that the survey's limits hold."""
    needed = ("ra", "dec", "z", "distance", "log_m200c", "richness", "volume")
    given = {name: clusters[name] for name in needed}
    terms = setup.in_chunks(_selection_terms, given, survey.selection, setup.cosmology)
    return clusters | terms | {"brightness": _brightness(survey, clusters["central_row"])}


def _selection_terms(
    clusters: Columns, selection: SelectionFunction, cosmology: Cosmology
) -> Columns:
    ra, dec, z, footprint = clusters["ra"], clusters["dec"], clusters["z"], selection.footprint
    angle = cosmology.radius(10 ** clusters["log_m200c"], z, "200c") / clusters["distance"]
    on_sky = np.mean([footprint.coverage(ra, dec, x * angle) for x in (0.6, 1.7)], axis=0)
    sigma = catalogue.usual_dispersion(clusters, cosmology)
    near, far = (ndtr(LIGHT * (limit - z) / (1 + z) / sigma) for limit in selection.z_limits)
    coverage = on_sky * (far - near)

    complete = selection.complete_density(ra, dec, z, cosmology)
    mean_density = selection.mean_density(ra, dec, z, cosmology)
    # Its own galaxies' weights say how well it was sampled, but a listed cluster may hold none.
    volume = clusters["volume"]
    observed = np.divide(clusters["richness"], volume, out=mean_density.copy(), where=volume > 0)
    sampled = observed / complete * np.maximum(coverage, 0.1) * halo_model.evolution(z, cosmology)
    return {
        "coverage": coverage,
        "mean_density": mean_density,
        "complete_density": complete,
        "sampled": sampled,
    }


def from_model(clusters: Columns, model: HaloModel, found: bool, cosmology: Cosmology) -> Columns:
    """The columns of clusters' posterior masses, of their masses from richness, and of flags."""
    prior = halo_model.log_prior(halo_model.without_light(clusters), found, cosmology)
    given_richness = normalised(prior + halo_model.log_richness(model.occupation, clusters))
    low, median, high = quantiles(given_richness, INTERVAL).T
    log_posterior = halo_model.log_posterior(clusters, model, found, cosmology)
    masses = _as_columns(log_posterior, _further_error(clusters))
    masses["flags"] = clusters["flags"].copy()
    masses["log_m200c_richness"] = median
    masses["log_m200c_richness_error"] = np.hypot((high - low) / 2, ZERO_POINT)
    # The table's `richness`: N at full coverage and the survey's typical density.
    satellites = clusters["volume"] * (1 - 1 / clusters["richness"].clip(1))
    masses["scaled_richness"] = 1 + satellites * model.density / clusters["coverage"].clip(0.1)
    for name in "scaled_richness", "log_m200c_richness", "log_m200c_richness_error":
        masses[name][clusters["richness"] < 1] = np.nan  # a listed cluster with no galaxies
    kinematic = clusters["log_m200c_kinematic"] - halo_model.kinematic_bias(clusters)
    error = np.hypot(clusters["log_m200c_kinematic_error"], masses["log_m200c_richness_error"])
    disagree = np.abs(kinematic - masses["log_m200c_richness"]) > _DISAGREE * error
    catalogue.raise_flag(masses, "methods_disagree", disagree)
    catalogue.raise_flag(masses, "at_edge", clusters["coverage"] < _LEAST_COVERAGE)
    return masses


def without_richness(groups: Columns, cosmology: Cosmology) -> Columns:
    """Found groups' masses where the survey's density is of no use.

    The prior is the mass function, times a chance of being found that is a power of the mass.
    The network's far tails are cut, since light haloes are so common that those would outweigh the
    peak of a massive cluster.
    """
    prior = halo_model.log_mass_function(groups["z"], cosmology)
    prior += calibrated("halo_model")["found_slope"] * np.log(10) * LOG_M
    prior += halo_model.log_prior(groups, False, cosmology)
    kinematics = halo_model.log_kinematics(groups)
    kinematics[kinematics < kinematics.max(axis=1, keepdims=True) - _TAIL**2 / 2] = -np.inf
    masses = _as_columns(prior + kinematics, _further_error(groups))
    masses["flags"] = groups["flags"].copy()
    catalogue.raise_flag(masses, "at_edge", groups["coverage"] < _LEAST_COVERAGE)
    return masses


def light_haloes(
    haloes: Columns, model: HaloModel, cosmology: Cosmology
) -> tuple[np.ndarray, np.ndarray]:
    """log10 M200c and its error, for haloes that have too few galaxies for kinematics.

    There are millions, so each is rounded to a grid that is much finer than the errors.
    """
    steps = {
        "z": 0.05,
        "brightness": 0.02,
        "richness": 0.1,
        "complete_density": 0.2,
        "sampled": 0.2,
    }
    logarithmic = "richness", "complete_density", "sampled"
    rounded, key = {}, np.zeros(len(haloes["z"]), np.int64)
    for name, step in steps.items():
        cell = np.rint((np.log10(haloes[name]) if name in logarithmic else haloes[name]) / step)
        rounded[name] = 10 ** (cell * step) if name in logarithmic else cell * step
        key = 4096 * key + np.nan_to_num(cell + 2048).clip(0, 4095).astype(int)
    _, first, which = np.unique(key, return_index=True, return_inverse=True)
    posteriors = (
        halo_model.log_posterior(x, model, True, cosmology) for x in chunks(take(rounded, first))
    )
    masses = take(concatenate([_as_columns(each, ZERO_POINT) for each in posteriors]), which)
    return masses["log_m200c"], (masses["log_m200c_p84"] - masses["log_m200c_p16"]) / 2


def beside_richer(clusters: Columns, richer: Columns, cosmology: Cosmology) -> Columns:
    """Masses of listed clusters that each lie inside a ``richer`` one.

    One survey sees both, so the ratio of their richnesses tells that of their masses. A cluster's
    kinematics are its own only as far as the galaxies about it are, which is its ``own_fraction``.
    """
    occupation = HaloModel.usual().occupation
    density = np.full(len(richer["z"]), halo_model.PIVOT_DENSITY)
    sampled = richer["richness"] / (density * occupation.volume(richer["log_m200c"], density))
    terms = clusters | {"complete_density": density, "sampled": sampled}
    own = clusters["own_fraction"][:, None]
    kinematics = own * np.exp(halo_model.log_kinematics(clusters)) + (1 - own) / len(LOG_MASSES)
    log_posterior = halo_model.log_prior(clusters, False, cosmology) + np.log(kinematics)
    log_posterior += halo_model.log_richness(occupation, terms)
    return _as_columns(log_posterior, richer["log_m200c_kinematic_error"])


def with_own_prior(posteriors: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """A list's kinematic posteriors under its own distribution of mass, instead of a flat one.

    A list holds more light clusters than heavy ones, and most of its galaxies lie in the heavy
    ones. So the prior is Student's t, about a mean that is linear in the ``predictors``.
    """
    found, design = posteriors, np.c_[np.ones(len(predictors)), predictors]
    for _ in range(12):
        offset = LOG_MASSES - (design @ np.linalg.lstsq(design, found @ LOG_MASSES)[0])[:, None]
        variance = max(np.sum(found * offset**2) / (len(design) - design.shape[1]), _NARROWEST**2)
        found = posteriors * (1 + offset**2 / (_TAILS * variance)) ** (-(_TAILS + 1) / 2)
        found /= found.sum(axis=1, keepdims=True)
    return found


def _further_error(clusters: Columns) -> np.ndarray:
    """In dex. What lies along the line of sight misleads richness and kinematics alike."""
    projection = calibrated("halo_model")["projection"] / np.sqrt(clusters["richness"].clip(1))
    return np.hypot(ZERO_POINT, projection)


def _brightness(survey: Survey, rows: np.ndarray) -> np.ndarray:
    if survey.brightness is None:
        return np.full(len(rows), np.nan)
    return np.where(rows >= 0, survey.brightness[rows], np.nan)


def _as_columns(log_posterior: np.ndarray, shared_error: np.ndarray | float) -> Columns:
    """The interval, and the quantiles for membership, widened by an error that is not in them."""
    levels = quantiles(normalised(log_posterior), np.r_[INTERVAL, QUANTILES])
    low, median, high = levels[:, : len(INTERVAL)].T
    wider = np.hypot(1, shared_error / ((high - low) / 2))[:, None]
    levels = median[:, None] + (levels - median[:, None]) * wider
    return {
        "log_m200c_p16": levels[:, 0],
        "log_m200c": median,
        "log_m200c_p84": levels[:, 2],
        "membership_log_masses": levels[:, len(INTERVAL) :],
    }
