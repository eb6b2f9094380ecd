"""What the network is shown. Training and inference both build their inputs here.

Lengths and masses are *scaled*: multiplied by H(z) / `HUBBLE`. Clusters of one scaled mass then
have the same size and the same speeds at every redshift and in every cosmology, and all that is
left of either is the matter density at the time. No input changes when the sky is rotated.
"""

from dataclasses import dataclass, replace

import numpy as np

from outskirts.core.cosmology import Cosmology, G
from outskirts.survey.field import Field, as_counts

HUBBLE = 67.77  # km/s/Mpc
APERTURE = 5.0  # scaled Mpc
WINDOW = 6500.0  # km/s either side of the cluster
BEYOND = 15_000.0  # km/s; out to here, galaxies are counted, to tell a cut from a thin background
MAX_ERROR = 2000.0  # km/s; a rougher redshift says nothing of the mass
MOST = 512  # a richer field is shown as one of this many galaxies, with less noise
MOST_IN_CORE = 160  # and of this many within 1 scaled Mpc
RINGS = np.array([0.1, 0.3, 0.55, 0.9, 1.4, 2.1, 3.1, 4.5])  # the middles of overlapping annuli
MATTER = (0.28, 0.80)  # the matter densities that training covers

# How far, in scaled Mpc and km/s, each of the kernels reaches that count a galaxy's companions.
_KERNELS = np.array([(0.8, 1100), (6.3, 1300), (1.6, 1e6), (2.5, 2800)])
_CHUNK = 160  # galaxies at a time, so that their pairs stay in the processor's cache


@dataclass(frozen=True)
class Galaxies:
    """Offsets as east + i north in scaled Mpc; velocities and errors in km/s; weights."""

    sky: np.ndarray
    velocity: np.ndarray
    error: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, field: Field, cosmology: Cosmology) -> "Galaxies":
        sky = (field.east + 1j * field.north) * scale(field.z, cosmology)
        return cls(sky, field.velocity, field.error, field.weight)

    def __len__(self) -> int:
        return len(self.sky)

    def take(self, which: np.ndarray) -> "Galaxies":
        return Galaxies(
            self.sky[which], self.velocity[which], self.error[which], self.weight[which]
        )


@dataclass(frozen=True)
class Others:
    """Other listed clusters: offsets and velocities as for `Galaxies`, and scaled log masses."""

    sky: np.ndarray
    velocity: np.ndarray
    log_mass: np.ndarray

    def distinct(self) -> "Others":
        """Less any that is so close, on the sky and in velocity, as to be this cluster again."""
        apart = (np.abs(self.sky) > 0.3) | (np.abs(self.velocity) > 700)
        return Others(self.sky[apart], self.velocity[apart], self.log_mass[apart])


@dataclass(frozen=True)
class Inputs:
    """One field. ``rings`` (n, len(RINGS)) is each galaxy's weight in each annulus.

    ``sky`` (n, 2) is in scaled Mpc and ``velocity`` in 1000 km/s. ``share`` is the `shown_share`.
    """

    each: np.ndarray
    whole: np.ndarray
    rings: np.ndarray
    sky: np.ndarray
    velocity: np.ndarray
    share: float


def scale(z: float, cosmology: Cosmology) -> float:
    """What turns physical lengths and masses into scaled ones."""
    return float(cosmology.hubble(z)) / HUBBLE


def matter(z: float, cosmology: Cosmology) -> float:
    """The matter density over the critical density at this redshift."""
    dense = cosmology.omega_m * (1 + z) ** 3
    return dense / (dense + 1 - cosmology.omega_m)


def r200c(log_mass: np.ndarray | float) -> np.ndarray:
    """The scaled R200c of a scaled log mass. V200c is 10 `HUBBLE` times this."""
    return np.cbrt(G * 10.0**log_mass / (100 * HUBBLE**2))


def rough_r200m(log_mass: np.ndarray | float, density: float) -> np.ndarray:
    """The scaled R200m to a few per cent, for an NFW halo of concentration 4."""
    return r200c(log_mass) * density**-0.43


def readable(galaxies: Galaxies, speed: float = WINDOW) -> np.ndarray:
    """Which galaxies the fit reads."""
    near = (np.abs(galaxies.sky) < APERTURE) & (np.abs(galaxies.velocity) < speed)
    return near & (galaxies.error < MAX_ERROR)


def count_beyond(galaxies: Galaxies) -> np.ndarray:
    """How many galaxies in the aperture lie in front of the window, and how many behind it."""
    velocity = galaxies.velocity[readable(galaxies, BEYOND)]
    return np.array([(velocity <= -WINDOW).sum(), (velocity >= WINDOW).sum()])


def shown_share(galaxies: Galaxies) -> float:
    """The factor that brings the counts of these `readable` galaxies within those of training."""
    core = (np.abs(galaxies.sky) < 1).sum()
    return 1 / max(1, len(galaxies) / MOST, core / MOST_IN_CORE)


def field_inputs(galaxies: Galaxies, beyond: np.ndarray, others: Others, density: float) -> Inputs:
    """The inputs of the fit, from `readable` galaxies, `count_beyond` and the `matter` density."""
    radius, v = np.abs(galaxies.sky), galaxies.velocity / 1000
    share = shown_share(galaxies)
    # Galaxies fade out at the edges, so that the answer does not jump as one crosses them.
    fade = np.minimum((APERTURE - radius) / 0.3, 1) * np.minimum((WINDOW / 1000 - abs(v)) / 0.5, 1)
    weight = as_counts(galaxies.weight) * share * fade
    place = np.interp(radius, RINGS, np.arange(len(RINGS)))
    rings = np.maximum(1 - np.abs(place[:, None] - np.arange(len(RINGS))), 0) * weight[:, None]
    count = np.log(weight.sum() + 1) / 1.5 - 3
    own = [radius / 1.5 - 1.3, np.log(radius + 0.05), v / 2, np.arcsinh(3 * v) / 2]
    own += [abs(v) / 1.5 - 1, np.log(abs(v) + 0.1), np.log1p(galaxies.error / 100)]
    local = surroundings(galaxies, np.arange(len(galaxies)), others, share)
    each = np.vstack([*own, np.full(len(v), count), local.T], dtype=np.float32).T
    whole = [_epoch(density), count, np.log(radius.max() + 0.1) - 1, v.min() / 3 + 1]
    whole += [v.max() / 3 - 1, *_pull(np.zeros(1), np.zeros(1), others)[:2, 0]]
    whole += list(np.log1p(beyond * share) / 2)
    sky = np.stack([galaxies.sky.real, galaxies.sky.imag], axis=1)
    rings, sky, v = (values.astype(np.float32) for values in (rings, sky, v))
    return Inputs(each, np.array(whole, np.float32), rings, sky, v, share)


def surroundings(galaxies: Galaxies, which: np.ndarray, others: Others, share: float) -> np.ndarray:
    """For the galaxies at ``which``: how crowded each is, and how its companions lie and move.

    Companions are at most `MOST` galaxies, evenly spaced in order of velocity, so the time is
    linear in the number of galaxies and the order of the rows does not matter.
    """
    weight = as_counts(galaxies.weight) * share * (galaxies.error < MAX_ERROR)
    chosen = np.arange(len(galaxies))
    if len(galaxies) > MOST:
        order = np.lexsort((np.abs(galaxies.sky), galaxies.velocity))
        chosen = order[((np.arange(MOST) + 0.5) * len(galaxies) / MOST).astype(int)]
        weight = np.bincount(chosen, weight[chosen], len(galaxies)) * len(galaxies) / MOST
    at, among = galaxies.take(which), replace(galaxies, weight=weight).take(chosen)
    sums, (east, north, first, second) = _kernel_sums(at, among)
    counts = np.maximum(sums - weight[which], 0)  # a galaxy is not its own companion
    v, total = at.velocity / 1000, sums[-1]
    shift = (east + 1j * north - total * at.sky) / (counts[-1] + 1)
    drift = (first - total * v) / (counts[-1] + 1)
    spread = np.maximum(second - 2 * v * first + total * v**2, 0) / (counts[-1] + 1)
    outward = (shift * at.sky.conj()).real / (np.abs(at.sky) + 0.05)
    columns = [3 * outward, 3 * np.abs(shift) - 1, 3 * drift, 4 * np.sqrt(spread) - 2]
    pull = _pull(at.sky, at.velocity, others)
    return np.vstack([np.log(counts + 0.3) / 1.5 - 0.7, *columns, pull], dtype=np.float32).T


def placing_inputs(
    sky: np.ndarray,
    centre: np.ndarray | complex,
    velocity: np.ndarray,
    error: np.ndarray,
    log_mass: np.ndarray,
    density: np.ndarray | float,
) -> np.ndarray:
    """Galaxies in the units of a cluster of this scaled mass. The arguments broadcast."""
    radius = r200c(log_mass).astype(np.float32)
    speed = 10 * HUBBLE * radius
    given, fitted = (np.abs(at).astype(np.float32) / radius for at in (sky, sky - centre))
    u = velocity.astype(np.float32) / speed
    columns = [np.log(given + 0.05) - 0.5, np.log(fitted + 0.05) - 0.5, fitted / 2.5 - 1.2]
    columns += [np.arcsinh(2 * u), np.minimum(abs(u), 3) - 1, np.log(abs(u) + 0.1) + 0.5]
    columns += [np.log(fitted**2 + 100 * u**2 + 0.01) / 2 - 2]  # its distance in the Hubble flow
    columns += [np.log1p(5 * error.astype(np.float32) / speed), log_mass - 14.3, _epoch(density)]
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)


def _epoch(density: np.ndarray | float) -> np.ndarray:
    return (np.clip(density, *MATTER) - 0.45) * 5


def _kernel_sums(at: Galaxies, among: Galaxies) -> tuple[np.ndarray, np.ndarray]:
    """Weighted counts under each kernel, and sums of east, north, v and v² under the last.

    A kernel is (1 - d²)⁴ for d below 1, which is much like a Gaussian and quicker to compute.
    """

    def points(galaxies: Galaxies) -> np.ndarray:
        place = np.stack([galaxies.sky.real, galaxies.sky.imag, galaxies.velocity])
        place = place / _KERNELS[:, [0, 0, 1], None]
        rest = 0.5 - (place**2).sum(axis=1, keepdims=True)
        return np.concatenate([2**0.5 * place, rest, np.ones_like(rest)], axis=1, dtype=np.float32)

    # 1 - |a - b|² = 2 a·b + (1/2 - a²) + (1/2 - b²), which is one product of matrices.
    left, right = points(at).transpose(0, 2, 1), points(among)[:, [0, 1, 2, 4, 3]].copy()
    v = among.velocity / 1000
    weight = among.weight.astype(np.float32)
    terms = (weight * np.stack([among.sky.real, among.sky.imag, v, v**2])).T.astype(np.float32)
    counts = np.empty((len(_KERNELS), len(at)), np.float32)
    moments = np.empty((len(at), terms.shape[1]), np.float32)
    for start in range(0, len(at), _CHUNK):
        rows = slice(start, start + _CHUNK)
        for k in range(len(_KERNELS)):
            pairs = left[k, rows] @ right[k]
            np.square(pairs.clip(0, 1, out=pairs), out=pairs)
            counts[k, rows] = np.square(pairs, out=pairs) @ weight
        moments[rows] = pairs @ terms
    return counts, moments.T


def _pull(sky: np.ndarray, velocity: np.ndarray, others: Others) -> np.ndarray:
    """How deep each point lies in the other clusters, for a narrow and a wide spread of speeds.

    The third row, which needs no masses, is how much nearer it is to them than to this centre.
    """
    if not len(others.sky):
        return np.zeros((3, len(sky)))
    radius = r200c(others.log_mass)
    apart = np.abs(sky[:, None] - others.sky)
    x = apart / radius
    u = (velocity[:, None] - others.velocity) / (10 * HUBBLE * radius)
    narrow = np.exp(-(u**2) * (1 + x / 2)) / (0.1 + x**2)
    wide = np.exp(-(u**2) / 4) / (0.1 + x**2) ** 2
    nearer = np.exp(-(u**2) / 4) * (np.abs(sky)[:, None] / (apart + 0.2)) ** 2
    return np.log1p([10 * narrow.sum(axis=1), 3 * wide.sum(axis=1), 3 * nearer.sum(axis=1)]) / 2
