"""What a `stack` run stores."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table

from outskirts.boundary.digest import MassBin
from outskirts.boundary.radius.overview import Splashback
from outskirts.core.cuts import Cut
from outskirts.stack.profiles import Profile
from outskirts.stack.transition import Transition

# Of the stacked phase space: projected radius over R200m, and speed over Vc at R200m.
PHASE_EDGES = np.linspace(0, 4, 33), np.linspace(0, 3, 25)


@dataclass(frozen=True)
class Trend:
    """One feature alone. ``profiles`` are against ``r3d``, ``projected`` and ``infall_time``."""

    is_flag: bool
    profiles: dict[str, Profile]
    transition: Transition


@dataclass(frozen=True)
class Stack:
    """``transition`` is that of all features and clusters; ``phase_space`` counts galaxies."""

    source: str
    mock: bool
    clusters: Table
    cuts: tuple[Cut, ...]
    controls: tuple[str, ...]
    transition: Transition
    bins: tuple[MassBin, ...]
    splashback: Splashback
    features: dict[str, Trend]
    dispersions: dict[str, Profile]
    phase_space: np.ndarray
