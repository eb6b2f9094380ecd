"""The galaxies of a `members` run, scaled by their clusters' sizes and placed in 3D."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from outskirts.clusters.cluster import near_velocity
from outskirts.clusters.populations.places import Places
from outskirts.clusters.result import MembersResult
from outskirts.core.cosmology import circular_velocity
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.core.errors import require
from outskirts.core.progress import track
from outskirts.field_network.fit import LOG_MASSES, SHARES, mass_quantiles
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.placement import place_galaxies

_SMOOTHING = 0.08  # dex, of the sample's distribution of masses
_FLAT = 5  # clusters' worth of the flat prior that is mixed into it


def gather(run: MembersResult) -> tuple[Columns, Columns]:
    """Columns for the clusters that have a mass, and for the galaxies near them.

    A galaxy's ``cluster`` is a row of the former. ``radius`` and ``speed`` are over R200m and Vc.
    """
    rows = np.flatnonzero(np.isfinite(run.clusters["log_m200c"]))
    require(len(rows), "No cluster of this run has a mass, so there is nothing to stack.")
    run.cluster(run.clusters["name"][rows[0]])  # refuses a run of version 1.0
    names = "name", "z", "log_m200m", "r200m", "mass_given", "flags"
    clusters = {name: np.array(run.clusters[name])[rows] for name in names}
    fitted = ~clusters.pop("mass_given")
    width = np.array(run.clusters["log_m200c_p84"]) - np.array(run.clusters["log_m200c_p16"])
    clusters["log_m200m_error"] = width[rows] / 2
    posteriors = np.array(run.masses.posterior[rows], float)
    posteriors[fitted] = with_own_prior(posteriors[fitted])

    parts = []
    for i, name in enumerate(track(clusters["name"], "Placing galaxies")):
        one = run.cluster(name)
        field, fit = one.field, one.fit
        if fitted[i]:
            fit = replace(fit, log_masses=mass_quantiles(posteriors[i], SHARES))
            shift = np.median(fit.log_masses) - np.median(one.fit.log_masses)
            clusters["log_m200m"][i] += shift
            clusters["r200m"][i] *= 10 ** (shift / 3)
        placed = place_galaxies(FieldNetwork.load(), field, fit, one.cosmology, one.neighbours)
        speed = circular_velocity(10 ** clusters["log_m200m"][i], clusters["r200m"][i])
        columns = {
            "input_row": field.rows,
            "cluster": np.full(len(field), i),
            "radius": field.radius / clusters["r200m"][i],
            "velocity": field.velocity,
            "speed": np.abs(field.velocity) / speed,
            "speed_error": field.error / speed,
            "weight": field.weight,
        } | vars(Places.of(placed.classes, placed.shells, placed.backsplash, placed.infall_time))
        parts.append(take(columns, np.abs(field.velocity) <= near_velocity(one.sigma.value)))
    return clusters, concatenate(parts)


def with_own_prior(posteriors: np.ndarray) -> np.ndarray:
    """Mass posteriors under the distribution of the other clusters' masses, not a flat one.

    A list holds more light clusters than heavy ones, so more are fitted too heavy than too light.
    """
    found, width = posteriors, _SMOOTHING / (LOG_MASSES[1] - LOG_MASSES[0])
    for _ in range(8):
        others = gaussian_filter1d(found.sum(axis=0) - found, width, axis=1)
        found = posteriors * (others + _FLAT / len(LOG_MASSES))
        found /= found.sum(axis=1, keepdims=True)
    return found
