"""Expectation-maximisation of a mixture of haloes and a background, compiled.

Galaxies are a Poisson process whose density, over the survey's mean, is B + the sum of each halo's
`contrast` f. So ln L = sum over galaxies of ln(B + sum f) - sum over haloes of N. The array
``total`` holds B + sum f at each galaxy, and one halo at a time is taken out, fitted and put back.
"""

from typing import NamedTuple

import numpy as np

from outskirts.clusters.group_finder.profile import (
    INFALL_REACH,
    SIGMAS,
    SPHERE,
    Grid,
    Profile,
    Record,
    contrast,
    dispersion,
    find_near,
    infall_contrast,
)
from outskirts.core.calibration import calibrated
from outskirts.core.compiled import compiled

SEED_RICHNESS = 4.0  # with which a halo starts
MAX_VOLUME = 2500.0  # comoving Mpc³: no galaxy stands for more, which is 1e14 Msun
MAX_RADIUS = 6.0  # comoving Mpc
_ITERATIONS = 20
_TAKEN = 50.0  # the contrast at which a galaxy is so surely in a halo that it seeds no other
_MIDDLE = 0.15  # R200m
_LEEWAY = 600.0  # km/s by which a neighbour can pull the fitted redshift of a listed cluster


class Mixture(NamedTuple):
    """What the fit needs beside the `Profile`."""

    profile: Profile
    volume_scatter: float  # fractional, of a halo's volume at fixed size, beyond Poisson's
    penalty: float  # on ln L for each galaxy of a halo
    threshold: float  # on ln L for a second halo inside a first
    blend_penalty: float  # and for each galaxy of the two
    weakest: float  # the least detection statistic that any survey would find significant
    sized_by_velocities: float  # 1 where the mean density is only a guess, and else 0

    @classmethod
    def calibrated(cls, **others: float) -> "Mixture":
        fitted = calibrated("group_finder") | {"sized_by_velocities": 0} | others
        return cls(Profile.calibrated(), *(float(fitted[name]) for name in cls._fields[1:]))


@compiled
def start_at(halo: Record, galaxy: Record, richness: float) -> None:
    """Make the halo one of this richness, centred on the galaxy."""
    halo.x, halo.y, halo.z = galaxy.x, galaxy.y, galaxy.z
    halo.velocity, halo.variance = galaxy.velocity, galaxy.variance
    halo.distance, halo.hubble = galaxy.distance, galaxy.hubble
    halo.sigma_per_mpc = galaxy.sigma_per_mpc
    halo.richness, halo.volume = richness, richness * min(galaxy.volume, MAX_VOLUME)
    halo.radius = np.cbrt(halo.volume / SPHERE)


@compiled
def add(grid: Grid, halo: Record, sign: float, total: np.ndarray, profile: Profile) -> None:
    """Put a halo and its infalling galaxies into the ``total``, or with -1 take them out."""
    for k in range(find_near(grid, halo, INFALL_REACH) if halo.richness > 0 else 0):
        x2, u2 = grid.x2[k], grid.u2[k]
        density = contrast(halo, x2, u2, profile) + infall_contrast(x2, u2, profile)
        total[grid.near[k]] += sign * density


@compiled
def fit(grid: Grid, halo: Record, total: np.ndarray, model: Mixture) -> None:
    """Iterate one halo to convergence, beside the ``total`` of the background and the others.

    The E step gives each galaxy the membership probability p = f / (f + total). The M step makes
    the richness the sum of p, and the centre and the velocity weighted means.
    """
    for _ in range(_ITERATIONS):
        richness = volume = x = y = z = shift = squares = variance = distance = 0.0
        log_ratio = -halo.richness
        for k in range(find_near(grid, halo, 1.0)):
            galaxy, others = grid.galaxies[grid.near[k]], total[grid.near[k]]
            density = contrast(halo, grid.x2[k], grid.u2[k], model.profile)
            p = density / (density + others)
            log_ratio += np.log1p(density / others)
            richness += p
            volume += p * min(galaxy.volume, MAX_VOLUME)
            pull = p / (grid.x2[k] + 3 * model.profile.core**2)  # the cusp decides the centre
            x, y, z = x + pull * galaxy.x, y + pull * galaxy.y, z + pull * galaxy.z
            shift += p * (galaxy.velocity - halo.velocity)
            colder = 1 + model.profile.cooling * np.sqrt(grid.x2[k] + model.profile.core**2)
            squares += p * colder * ((galaxy.velocity - halo.velocity) ** 2 - galaxy.variance)
            variance += p * galaxy.variance
            distance += p * galaxy.distance
        halo.log_ratio = log_ratio
        if richness < (0.1 if halo.pinned else 1.5):
            halo.richness = 0.01 * halo.pinned  # a listed cluster stays, to be merged perhaps
            halo.volume *= 1e-3
            return

        velocity = halo.velocity + shift / richness
        if halo.pinned:
            velocity = min(max(velocity, halo.fitted - _LEEWAY), halo.fitted + _LEEWAY)
        moved = ((velocity - halo.velocity) / (SIGMAS * dispersion(halo))) ** 2
        if not halo.pinned:
            length = np.sqrt(x**2 + y**2 + z**2)
            x, y, z = x / length, y / length, z / length
            chord2 = (x - halo.x) ** 2 + (y - halo.y) ** 2 + (z - halo.z) ** 2
            moved += chord2 * (halo.distance / halo.radius) ** 2
            halo.x, halo.y, halo.z = x, y, z
        halo.velocity = velocity
        halo.variance, halo.distance = variance / richness, distance / richness
        radius = _radius(halo, richness, volume, squares - shift**2 / richness, model)
        if model.sized_by_velocities:  # it is then at least as overdense as any halo of its size
            volume = max(volume, SPHERE * radius**3)
        converged = moved < 1e-4 and abs(radius / halo.radius - 1) < 0.007
        halo.richness, halo.volume, halo.radius = richness, volume, radius
        if converged:
            return


@compiled
def _radius(halo: Record, richness: float, volume: float, squares: float, model: Mixture) -> float:
    """R200m in comoving Mpc, from the volume and from the sum of squared velocities together.

    The volume implies a dispersion, which serves as a conjugate prior on the measured one. With n
    degrees of freedom the variance of ln sigma is 1 / 2n, and sigma goes as the cube root of the
    volume, so the prior is worth 3² / 2 over the volume's fractional variance.
    """
    prior = np.cbrt(volume / SPHERE) * halo.sigma_per_mpc
    prior_weight = 4.5 / (1 / richness + model.volume_scatter**2)
    freedom = max(richness - 1, 0)
    measured = max(squares + halo.variance, 0)  # the mean took one galaxy's error with it
    sigma = np.sqrt((prior_weight * prior**2 + measured) / (prior_weight + freedom))
    return min(sigma / halo.sigma_per_mpc, MAX_RADIUS)


@compiled
def companions(grid: Grid, seed: Record, total: np.ndarray, profile: Profile) -> np.ndarray:
    """For each galaxy not yet taken, the expected number of others in a poor halo about it."""
    counts = np.zeros(len(grid.galaxies))
    for i in range(len(counts)):
        if total[i] >= _TAKEN:
            continue
        start_at(seed, grid.galaxies[i], SEED_RICHNESS)
        for k in range(find_near(grid, seed, 1.0)):
            density = contrast(seed, grid.x2[k], grid.u2[k], profile)
            counts[i] += density / (density + profile.background) * (grid.near[k] != i)
    return counts


@compiled
def sow(
    grid: Grid, haloes: np.ndarray, seeds: np.ndarray, total: np.ndarray, model: Mixture
) -> None:
    """Fit a halo from each seed galaxy that no earlier halo has taken."""
    for k, seed in enumerate(seeds):
        if total[seed] < _TAKEN:
            start_at(haloes[k], grid.galaxies[seed], SEED_RICHNESS)
            _fit_and_add(grid, haloes[k], total, model)


@compiled
def refit(
    grid: Grid, haloes: np.ndarray, order: np.ndarray, total: np.ndarray, model: Mixture
) -> None:
    """Fit each of these haloes again, beside the rest."""
    for k in order:
        if haloes[k].richness > 0:
            add(grid, haloes[k], -1.0, total, model.profile)
            _fit_and_add(grid, haloes[k], total, model)


@compiled
def _fit_and_add(grid: Grid, halo: Record, total: np.ndarray, model: Mixture) -> None:
    """A halo's detection statistic is ln L, less a penalty for each galaxy.

    One that is too weak to be listed is given up, so that it keeps no galaxies from the others.
    """
    fit(grid, halo, total, model)
    if halo.log_ratio - model.penalty * halo.richness < model.weakest and halo.entry < 0:
        halo.richness = 0
    add(grid, halo, 1.0, total, model.profile)


@compiled
def merge(
    grid: Grid,
    haloes: np.ndarray,
    pairs: np.ndarray,
    apart: np.ndarray,
    total: np.ndarray,
    model: Mixture,
) -> None:
    """One halo or two? Make one of each pair, unless two are better by the likelihood ratio

        ln L(two) - ln L(one) > (threshold + blend_penalty × N) (1 - d²),

    for N galaxies in all, and a distance d ``apart`` that is 1 at the first one's edge. Real haloes
    are not smooth, and the second term pays for the search of one for a clump. Two listed clusters
    were not placed by such a search, and do without it.
    """
    trial = haloes[:1].copy()
    for k in range(len(pairs)):
        first, second, one = haloes[pairs[k, 0]], haloes[pairs[k, 1]], trial[0]
        if first.richness == 0 or second.richness == 0:
            continue
        add(grid, first, -1.0, total, model.profile)
        add(grid, second, -1.0, total, model.profile)
        two = _log_ratio_of_both(grid, first, second, total, model.profile)

        trial[0] = first
        one.richness, one.volume = first.richness + second.richness, first.volume + second.volume
        one.velocity += (second.velocity - first.velocity) * second.richness / one.richness
        one.radius = min(np.cbrt(first.radius**3 + second.radius**3), MAX_RADIUS)
        one.pinned = False
        needed = model.threshold
        if first.entry < 0 or second.entry < 0:
            needed += model.blend_penalty * one.richness
        fit(grid, one, total, model)
        if two - _log_ratio(grid, one, total, model.profile) < needed * (1 - apart[k] ** 2):
            swap = _precedence(second, one) < _precedence(first, one)
            kept, lost = haloes[pairs[k, int(swap)]], haloes[pairs[k, 1 - int(swap)]]
            if not kept.pinned:
                haloes[pairs[k, 0]] = one
            kept.richness, kept.volume, kept.radius = one.richness, one.volume, one.radius
            lost.richness, lost.entry = 0, kept.entry
        add(grid, first, 1.0, total, model.profile)
        add(grid, second, 1.0, total, model.profile)


@compiled
def _log_ratio_of_both(
    grid: Grid, first: Record, second: Record, total: np.ndarray, profile: Profile
) -> float:
    """What two haloes would add to ln L. As for one, their own infalling galaxies do not count."""
    bare = Profile(profile.core, profile.norm, profile.cooling, profile.background, 0.0)
    log_ratio = _log_ratio(grid, first, total, bare)
    add(grid, first, 1.0, total, bare)
    log_ratio += _log_ratio(grid, second, total, bare)
    add(grid, first, -1.0, total, bare)
    return log_ratio


@compiled
def _precedence(part: Record, whole: Record) -> tuple[int, int, int, int]:
    """A listed cluster stands for a merged halo: one with a mass, or the first in its middle."""
    if part.entry < 0:
        return 1, 0, 0, 0
    chord = np.sqrt((part.x - whole.x) ** 2 + (part.y - whole.y) ** 2 + (part.z - whole.z) ** 2)
    return 0, 1 - part.has_mass, int(chord * whole.distance / whole.radius / _MIDDLE), part.entry


@compiled
def describe(
    grid: Grid, haloes: np.ndarray, total: np.ndarray, profile: Profile, odds: np.ndarray
) -> None:
    """Fill in each halo's ``crowding``, ``whole_volume`` and central galaxy.

    A central is bright, near the centre and nearly at rest: its log odds are ln p plus ``odds``
    times its brightness, ln (x² + core²) and (v / sigma)².
    """
    for halo in haloes:
        if halo.richness == 0:
            continue
        add(grid, halo, -1.0, total, profile)
        count = find_near(grid, halo, 1.0)
        near, p = grid.near[:count], np.empty(count)
        for k in range(count):
            density = contrast(halo, grid.x2[k], grid.u2[k], profile)
            p[k] = density / (density + total[near[k]])
        brightness = np.array([grid.galaxies[i].brightness for i in near])
        halo.whole_volume = np.sum(p * np.array([grid.galaxies[i].volume for i in near]))
        halo.crowding = np.exp(np.sum(p * np.log(total[near] / profile.background)) / p.sum())
        if count:
            light = np.exp(odds[0] * (brightness - np.nanmax(brightness)))
            unknown = np.isnan(light)  # such a galaxy may be as bright as any other
            light[unknown] = 1.0 if unknown.all() else light[~unknown].mean()
            log_odds = np.log(p * light) + odds[2] * grid.u2[:count]
            log_odds += odds[1] * np.log(grid.x2[:count] + profile.core**2)
            halo.central = near[log_odds.argmax()]
            halo.p_central = 1 / np.sum(np.exp(log_odds - log_odds.max()))
        add(grid, halo, 1.0, total, profile)


@compiled
def _log_ratio(grid: Grid, halo: Record, total: np.ndarray, profile: Profile) -> float:
    """What a halo would add to ln L."""
    log_ratio = -halo.richness
    for k in range(find_near(grid, halo, 1.0) if halo.richness > 0 else 0):
        log_ratio += np.log1p(contrast(halo, grid.x2[k], grid.u2[k], profile) / total[grid.near[k]])
    return log_ratio
