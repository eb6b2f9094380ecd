"""Calibrating the `halo_model` on a survey: how richness and luminosity go with halo mass."""

import numpy as np
import scipy  # it loads scipy.optimize, which is slow, only when that is used
from scipy.special import logsumexp, ndtr

from outskirts.clusters import halo_model
from outskirts.clusters.halo_model import LOG_M, STEP, Centrals, HaloModel, Occupation
from outskirts.core.calibration import calibrated
from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Columns, take
from outskirts.survey.footprint import thinned
from outskirts.survey.survey import Survey

FEWEST = 20  # clusters that can calibrate a relation
RICH = 10  # the richness from which a group's kinematics do so
_MOST = 1500  # calibrators
# The widths of Gaussian priors on a survey's `Occupation`, about that of the training surveys.
_OCCUPATION_WIDTHS = np.array([0.5, 0.1, 0.1])
# Priors on the centrals' relation: its level and knee in dex, and ln of its slopes and scatter.
_CENTRAL_MEANS = np.array([0.3, 11.5, np.log(2.5), np.log(0.3), np.log(0.17)])
_CENTRAL_WIDTHS = np.array([1, 0.5, 0.4, 0.4, 0.3])


def calibrate(survey: Survey, clusters: Columns, found: bool, cosmology: Cosmology) -> HaloModel:
    """Fit both relations to the rich clusters' kinematics.

    Groups that were ``found`` have the mass function as their prior, and a list has a flat one.
    """
    rich = calibrators(clusters, found)
    prior = halo_model.log_prior(halo_model.without_light(rich), found, cosmology)
    occupation, centrals = fit_occupation(rich, prior), None
    if found and survey.brightness is not None:
        unlit = prior + halo_model.log_richness(occupation, rich) + halo_model.log_kinematics(rich)
        centrals = _fit_centrals(survey, rich, unlit, cosmology)
    density = float(np.median(rich["complete_density"]))
    return HaloModel(occupation, centrals, len(rich["z"]), density)


def calibrators(clusters: Columns, found: bool, most: int = _MOST) -> Columns:
    """The `RICH` groups, or all of a list; and of very many, an even sample by richness."""
    order = np.argsort(-clusters["richness"], kind="stable")
    n_rich = max(int(np.sum(clusters["richness"] >= RICH)), FEWEST) if found else len(order)
    return take(clusters, order[: n_rich : n_rich // most + 1])


def fit_occupation(rich: Columns, log_prior: np.ndarray) -> Occupation:
    """The greatest likelihood of these clusters' kinematics, *given* their richness.

    So it does not matter that they were chosen by richness, and their abundance plays no part.
    """
    usual = np.array(calibrated("halo_model")["occupation"])
    kinematics = halo_model.log_kinematics(rich)

    def occupation(offsets: np.ndarray) -> Occupation:
        return Occupation(*(usual + _OCCUPATION_WIDTHS * offsets).tolist())

    def cost(offsets: np.ndarray) -> float:
        given_richness = log_prior + halo_model.log_richness(occupation(offsets), rich)
        return offsets @ offsets / 2 - _log_evidence(given_richness, kinematics)

    best = scipy.optimize.minimize(cost, np.zeros(len(usual)), method="L-BFGS-B", tol=1e-9)
    return occupation(best.x)


def cumulative_density(
    survey: Survey, cosmology: Cosmology
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps of brightness from the tenth brightest down; the density and count above each.

    Each galaxy counts by one over the volume in which it could be seen (Schmidt 1968). That is
    the volume of the parts of the survey, by depth, whose faintest galaxies are fainter still.
    """
    assert survey.brightness is not None
    rows = np.flatnonzero(survey.used & np.isfinite(survey.brightness))
    low, high = survey.selection.z_range
    rows = rows[(survey.z[rows] > low) & (survey.z[rows] < high)]
    rows = rows[thinned(survey.ra[rows], survey.dec[rows], 1_000_000)]
    place = survey.ra[rows], survey.dec[rows], survey.z[rows], cosmology
    complete, observed = (
        survey.selection.complete_density(*place),
        survey.selection.mean_density(*place),
    )
    brightness = selected_by = survey.brightness[rows]
    if (luminosity := survey.log_luminosity(cosmology)) is not None:
        selected_by = np.where(np.isfinite(luminosity[rows]), luminosity[rows], np.inf)

    deepest_first = np.lexsort((survey.z[rows], -complete))
    parts = np.array_split(deepest_first, min(len(rows) // 200 + 1, 100))
    faintest = np.array([np.quantile(selected_by[part], 0.02, method="lower") for part in parts])
    order = np.argsort(faintest)
    volumes = np.cumsum([np.sum(1 / observed[parts[k]]) for k in order])
    v_max = volumes[np.maximum(np.searchsorted(faintest[order], selected_by, "right") - 1, 0)]

    brightest_first = np.argsort(-brightness)
    density = np.cumsum((complete / observed / v_max)[brightest_first])
    ranks = np.unique(np.geomspace(10, max(0.95 * len(rows), 10), 20).astype(int))
    ranks = ranks[ranks < len(rows)]
    return brightness[brightest_first][ranks], density[ranks], ranks


def _fit_centrals(
    survey: Survey, rich: Columns, log_posterior: np.ndarray, cosmology: Cosmology
) -> Centrals | None:
    """Abundance matching with scatter: haloes must reproduce the centrals' luminosity function.

    The mean is a double power law in M. The rich groups, whose masses are known without their
    centrals, fix its slope at high mass and its scatter.
    """
    brightness, density, counts = cumulative_density(survey, cosmology)
    if len(brightness) < 5:
        return None
    log_density = np.log10(density)
    fraction = np.interp(log_density, *np.transpose(calibrated("halo_model")["central_fraction"]))
    z = np.median(survey.z[survey.used][:: len(survey.z) // 100_000 + 1], keepdims=True)
    haloes = np.exp(halo_model.log_mass_function(z, cosmology)[0]) * STEP
    # The prior's level is counted from the galaxies that are as common as haloes of 1e12 Msun.
    at_knee = np.interp(haloes[LOG_M > 12].sum(), fraction * density, brightness)

    def centrals(offsets: np.ndarray) -> Centrals:
        level, knee, *logs = _CENTRAL_MEANS + _CENTRAL_WIDTHS * offsets
        low_slope, high_slope, scatter = np.exp(logs)
        below_knee = np.log10(1 + 10 ** (knee - LOG_M))
        mean = at_knee + level + high_slope * (LOG_M - 12) - (low_slope - high_slope) * below_knee
        return Centrals(mean, float(scatter))

    def cost(offsets: np.ndarray) -> float:
        trial = centrals(offsets)
        brighter = ndtr((trial.mean - brightness[:, None]) / trial.scatter) @ haloes
        misfit = np.log((brighter + 1e-30) / (fraction * density)) / (0.03 + counts**-0.5)
        evidence = _log_evidence(log_posterior, halo_model.log_luminosity(trial, rich))
        return (misfit @ misfit + offsets @ offsets) / 2 - evidence

    start, bounds = np.zeros(5), [(-3, 3)] * 5
    best = scipy.optimize.minimize(cost, start, method="L-BFGS-B", tol=1e-9, bounds=bounds)
    return centrals(best.x)


def _log_evidence(log_prior: np.ndarray, log_likelihood: np.ndarray) -> float:
    """ln of the likelihood, marginalised over each halo's mass and multiplied over the haloes."""
    return np.sum(logsumexp(log_prior + log_likelihood, axis=1) - logsumexp(log_prior, axis=1))
