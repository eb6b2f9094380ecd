"""From the particles of a box to galaxies, whose profile and speeds are drawn for each example.

Particles feel no dynamical friction, and the boxes' softening leaves their cores too slow. In
hydrodynamic simulations, some of the tightly bound galaxies have merged and the rest are faster.
"""

from dataclasses import dataclass, replace

import numpy as np

from training.field_network.boxes import CENTRAL, POSITION, REACH, VELOCITY
from training.field_network.scenes import Scene, Universe

MOST_MERGED = 0.45  # in R200m


@dataclass(frozen=True)
class Population:
    """A kind of galaxy. The defaults are much like those of hydrodynamic simulations."""

    merged: float = 0.0  # a galaxy survives with a chance of (its `REACH` over this)²
    cusp: float = 0.0  # radii inside R200m are raised to the power of 1 plus this
    sigma: float = 0.95  # the satellites' dispersion over the dark matter's
    centrals: bool = True

    def of(self, scene: Scene, universe: Universe, rng: np.random.Generator) -> Scene:
        """The scene with such galaxies for its particles."""
        table, merged = scene.table, 0 if scene.hollow else self.merged
        kept = table[:, REACH] ** 2 >= merged**2 * rng.random(len(table))
        kept &= self.centrals | (table[:, CENTRAL] == 0)
        table, r3d = table[kept], scene.r3d[kept, None]
        if scene.has_cluster:
            faster = (self.sigma + 0.06 * scene.hollow) / universe.dispersion(scene.box, merged)
            table[:, VELOCITY] *= 1 + (faster - 1) / (1 + np.minimum(r3d / 1.5, 10) ** 6)
            table[:, POSITION] *= np.minimum(r3d, 1) ** (0 if scene.hollow else self.cusp)
        return replace(scene, table=table)


def any_population(rng: np.random.Generator) -> Population:
    """Satellites move at 0.9 to 1.05 of the dark matter's dispersion, and faster if fewer are left.

    See Anbajagane et al. 2022, arXiv:2110.01683.
    """
    lost = rng.uniform(-0.5, 1)
    merged, cusp = MOST_MERGED * max(lost, 0) ** 1.3, 0.4 * max(-lost, 0) * rng.random()
    sigma = rng.uniform(0.9, 0.98) + 0.07 * merged / MOST_MERGED
    return Population(merged, cusp, sigma, rng.random() < 0.7)
