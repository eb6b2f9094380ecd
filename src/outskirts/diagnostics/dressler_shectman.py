"""The test of Dressler & Shectman 1988 for groups with motions of their own, compiled."""

import numpy as np

from outskirts.core.compiled import compiled

GROUP = 11  # a galaxy and its ten nearest neighbours
SHUFFLES = 1999  # so that the smallest p-value is 0.0005
_ENOUGH = 20  # shuffles that beat the data, after which p is known to a fifth of itself
_PER_RING = 20  # galaxies, at least
_MAX_RINGS = 10
_LANES = 16  # shuffles that are tried at once, each in a column, so that the loops vectorise


@compiled
def dressler_shectman(
    east: np.ndarray, north: np.ndarray, velocity: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Each galaxy's deviation δ, and the p-value of their sum. Galaxies come in order of radius.

    δ² = 11 [(group's mean - cluster's mean)² + (group's dispersion - σ)²] / σ²

    Velocities are shuffled within rings, as a relaxed cluster's dispersion also falls outward.
    Shuffling stops once p is plainly large (Besag & Clifford 1991).
    """
    count = len(velocity)
    nearest = _nearest(east, north)
    mean = velocity.mean()
    sigma = velocity.std() * np.sqrt(count / (count - 1))
    u = np.empty((count, _LANES), np.float32)
    deviations = np.empty_like(u)
    for i in range(count):
        u[i] = (velocity[i] - mean) / sigma
    observed = _deviate(u, nearest, deviations)[0]
    delta = deviations[:, 0].copy()
    rings = min(count // _PER_RING, _MAX_RINGS)
    beaten = 0
    for done in range(0, SHUFFLES, _LANES):
        for ring in range(rings):
            _shuffle(u[ring * count // rings : (ring + 1) * count // rings], rng)
        totals = _deviate(u, nearest, deviations)
        for lane in range(min(_LANES, SHUFFLES - done)):
            beaten += totals[lane] >= observed
            if beaten == _ENOUGH:
                return delta, _ENOUGH / (done + lane + 1)
    return delta, (beaten + 1) / (SHUFFLES + 1)


@compiled
def _nearest(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """Each galaxy's group. The search goes out and in by radius, until none can be nearer."""
    count = len(east)
    radius = np.hypot(east, north)
    nearest = np.zeros((count, GROUP), np.uint32)
    apart = np.empty(GROUP)  # squared distances, kept in order by insertion
    for i in range(count):
        apart[:] = np.inf
        for start, stop, step in (i, count, 1), (i - 1, -1, -1):
            for j in range(start, stop, step):
                if (radius[j] - radius[i]) ** 2 > apart[-1]:
                    break
                square = (east[j] - east[i]) ** 2 + (north[j] - north[i]) ** 2
                k = GROUP - 1
                if square < apart[k]:
                    while k and apart[k - 1] > square:
                        apart[k], nearest[i, k] = apart[k - 1], nearest[i, k - 1]
                        k -= 1
                    apart[k], nearest[i, k] = square, j
    return nearest


@compiled
def _shuffle(ring: np.ndarray, rng: np.random.Generator) -> None:
    for i in range(1, len(ring)):
        for lane in range(_LANES):
            j = int(rng.random() * (i + 1))
            ring[i, lane], ring[j, lane] = ring[j, lane], ring[i, lane]


@compiled
def _deviate(u: np.ndarray, nearest: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Fill in the deviations of each column of scaled velocities, and give their sums."""
    lanes, one, size = u.shape[1], np.float32(1), np.float32(GROUP)
    totals = np.zeros(lanes, np.float32)
    total, squares = totals.copy(), totals.copy()  # over one group
    for i in range(len(u)):
        total[:] = squares[:] = 0
        for k in range(GROUP):
            j = nearest[i, k]
            for lane in range(lanes):
                total[lane] += u[j, lane]
                squares[lane] += u[j, lane] * u[j, lane]
        for lane in range(lanes):
            mean = total[lane] / size
            excess = np.sqrt(abs(squares[lane] - total[lane] * mean) / (size - one)) - one
            deviations[i, lane] = np.sqrt(size * (mean * mean + excess * excess))
            totals[lane] += deviations[i, lane]
    return totals
