"""What lies around each galaxy: its companions, and the other clusters of the list."""

from collections.abc import Sequence

import numpy as np

from outskirts.field_network.batch import Batch
from outskirts.field_network.frame import HUBBLE, MAX_ERROR, Galaxies, Others, r200c

MOST = 512  # a richer field is shown as one of this many galaxies, with less noise
LOCAL = 11  # the numbers that describe a galaxy's surroundings

# How far, in scaled Mpc and km/s, each of the kernels reaches that count a galaxy's companions.
_KERNELS = np.array([(0.8, 1100), (6.3, 1300), (1.6, 1e6), (2.5, 2800)], np.float32)
_PAIRS = 32_768  # under each kernel at a time, so that they stay in the processor's cache
_CORE, _CORE_SPEED = 0.5, 2000.0  # scaled Mpc and km/s, of the cores whose counts are compared


def counted(batch: Batch, weight: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Weights that sum to a share of each field's effective number: they add no precision."""
    factor = share * batch.total(weight) / batch.total(weight**2)
    return weight * batch.each(factor.astype(np.float32))


def surroundings(
    batch: Batch,
    galaxies: Galaxies,
    share: np.ndarray,
    others: Sequence[Others],
    chosen: tuple[Batch, np.ndarray] | None = None,
) -> np.ndarray:
    """How crowded each galaxy is, and how its companions lie and move: (`LOCAL`, galaxies).

    ``chosen`` asks for only some rows of each field. Companions are at most `MOST` galaxies, evenly
    spaced in order of velocity, so the time is linear in the number of galaxies and the order of
    the rows does not matter.
    """
    weight = counted(batch, galaxies.weight, share) * (galaxies.error < MAX_ERROR)
    asked, rows = chosen or (batch, slice(None))
    among = [_companions(galaxies, weight, span) for span in batch.spans()]
    at, points, v = galaxies.take(rows), _points(galaxies), galaxies.velocity / 1000
    left, right = points[:, :, rows], points[:, [0, 1, 2, 4, 3]].mT
    terms = weight * np.stack([galaxies.sky.real, galaxies.sky.imag, v, v**2])
    sums, moments = np.empty((2, 4, len(at)), np.float32)
    pulls = np.zeros((3, len(at)), np.float32)
    for span, some, near in zip(asked.spans(), among, others, strict=True):
        companions = right[:, some].copy(), weight[some].copy(), terms[:, some].copy()
        step = _PAIRS // len(companions[1])
        for start in range(span.start, span.stop, step):
            part = slice(start, min(start + step, span.stop))
            sums[:, part], moments[:, part] = _kernel_sums(left[:, :, part].copy(), *companions)
        if len(near.sky):
            pulls[:, span] = _pull(at.sky[span], at.velocity[span], near)

    counts = np.maximum(sums - weight[rows], 0)  # a galaxy is not its own companion
    (east, north, first, second), v, total, shrunk = moments, v[rows], sums[-1], counts[-1] + 1
    east, north = (east - total * at.sky.real) / shrunk, (north - total * at.sky.imag) / shrunk
    drift = (first - total * v) / shrunk
    spread = np.maximum(second - 2 * v * first + total * v**2, 0) / shrunk
    outward = (east * at.sky.real + north * at.sky.imag) / (np.abs(at.sky) + 0.05)
    columns = [3 * outward, 3 * np.sqrt(east**2 + north**2) - 1, 3 * drift, 4 * np.sqrt(spread) - 2]
    return np.vstack([np.log(counts + 0.3) / 1.5 - 0.7, *columns, np.log1p(pulls) / 2])


def company(galaxies: Galaxies, others: Others) -> tuple[float, float, float]:
    """How deep a field's centre lies in the other clusters, and how much richer their cores are.

    One survey sees them all, so here counts do tell the ratio of the masses.
    """
    if not len(others.sky):
        return 0, 0, 0
    narrow, wide, _ = _depths(np.zeros(1, np.complex64), np.zeros(1, np.float32), others)[:, :, 0]
    sky = np.append(others.sky, 0).astype(np.complex64)[:, None]
    velocity = np.append(others.velocity, 0).astype(np.float32)[:, None]
    apart = (np.abs(galaxies.sky - sky) / _CORE) ** 2
    apart += ((galaxies.velocity - velocity) / _CORE_SPEED) ** 2
    counts = np.log1p(np.exp(-apart.clip(0, 30)) @ galaxies.weight)
    richer = wide @ (counts[:-1] - counts[-1]) / (wide.sum() + 0.5)
    return np.log1p(narrow.sum()) / 2, np.log1p(wide.sum()) / 2, richer


def _companions(galaxies: Galaxies, weight: np.ndarray, span: slice) -> slice | np.ndarray:
    """Which of a field's galaxies count as companions. They take over the weight of the rest."""
    count = span.stop - span.start
    if count <= MOST:
        return span
    order = np.lexsort((np.abs(galaxies.sky[span]), galaxies.velocity[span]))
    rows = span.start + order[((np.arange(MOST) + 0.5) * count / MOST).astype(int)]
    kept = weight[rows] * (count / MOST)
    weight[span], weight[rows] = 0, kept
    return rows


def _points(galaxies: Galaxies) -> np.ndarray:
    """(kernels, 5, galaxies). 1 - |a - b|² = 2 a·b + (1/2 - a²) + (1/2 - b²) is one product."""
    points = np.ones((len(_KERNELS), 5, len(galaxies)), np.float32)
    place = np.stack([galaxies.sky.real, galaxies.sky.imag, galaxies.velocity])
    np.multiply(place, 2**0.5 / _KERNELS[:, [0, 0, 1], None], out=points[:, :3])
    points[:, 3] = 0.5 - 0.5 * np.square(points[:, :3]).sum(axis=1)
    return points


def _kernel_sums(
    at: np.ndarray, among: np.ndarray, weight: np.ndarray, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted counts under each kernel, and the sums of the terms under the last.

    A kernel is (1 - d²)⁴ for d below 1, which is much like a Gaussian and quicker to compute.
    """
    pairs = among @ at
    np.square(np.square(pairs.clip(0, 1, out=pairs), out=pairs), out=pairs)
    return weight @ pairs, terms @ pairs[-1]


def _pull(sky: np.ndarray, velocity: np.ndarray, others: Others) -> np.ndarray:
    step = max(_PAIRS // len(others.sky), 1)
    parts = [slice(start, start + step) for start in range(0, len(sky), step)]
    return np.hstack([_depths(sky[part], velocity[part], others).sum(axis=1) for part in parts])


def _depths(sky: np.ndarray, velocity: np.ndarray, others: Others) -> np.ndarray:
    """How deep each point lies in each other cluster, for a narrow and a wide spread of speeds.

    The third row, which needs no radii, is how much nearer it is to that than to this centre.
    """
    radius = r200c(others.log_mass).astype(np.float32)[:, None]
    apart = np.abs(sky - others.sky.astype(np.complex64)[:, None])
    x = apart / radius
    fast = ((velocity - others.velocity.astype(np.float32)[:, None]) / (10 * HUBBLE * radius)) ** 2
    inside, slow = 1 / (0.1 + x**2), 3 * np.exp((fast / -4).clip(-30, 0))
    narrow = 10 * np.exp((fast * (-1 - x / 2)).clip(-30, 0)) * inside
    return np.array([narrow, slow * inside**2, slow * (np.abs(sky) / (apart + 0.2)) ** 2])
