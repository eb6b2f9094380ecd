"""Galaxy-cluster pairs in projected phase space, with their true orbit classes."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from outskirts.core.cuts import Cut

CLASSES = ("orbiting", "infalling", "background")
ORBITING, INFALLING, BACKGROUND = range(3)

Scales = Literal["r200m,vc", "r200c,sigma"]

_RULE = (  # stored pairs and models are recognised by these very words
    "Orbiting: past a first pericentre inside the R200m of the cluster's main progenitor. "
    "Infalling: not yet, and within the turnaround radius of {}. Background: beyond it."
)


@dataclass(frozen=True)
class Pairs:
    """One row per galaxy, cluster and line of sight.

    ``columns`` always has ``cluster_id``, the projected radius ``r`` and the line-of-sight
    velocity ``v``, both in units of ``scales``, and ``label``, an index into `CLASSES`. It may have
    ``galaxy_id``, ``axis`` (0 to 2), ``r3d`` and ``vr`` (3D radius and radial velocity, in the same
    scales), ``ssfr`` (1/yr), ``stellar_to_host``, ``subhalo_to_host`` and ``host_mass`` (Msun).
    The clusters' redshift is ``redshift`` if they share one, and otherwise the column ``z``.

    ``source`` names the data and ``definition`` says in words what the classes mean. ``own``
    names any further columns, which are the user's, and gives the unit of each.
    """

    columns: dict[str, np.ndarray]
    scales: Scales
    source: str = ""
    definition: str = ""
    redshift: float | None = None
    mock: bool = False
    cuts: tuple[Cut, ...] = ()
    own: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns["r"])

    def counts(self) -> dict[str, int]:
        """How many are in each class."""
        return {name: int(np.sum(self.columns["label"] == k)) for k, name in enumerate(CLASSES)}

    def take(self, rows: np.ndarray) -> "Pairs":
        """The pairs at these rows, or where this mask is true."""
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})


def pericentre_rule(turnaround: str) -> str:
    """Our own definition of the classes, given the turnaround radius in words."""
    return _RULE.format(turnaround)


def turnaround_in(definition: str) -> float | None:
    """The radius in R200m, if this is the `pericentre_rule` with one turnaround radius."""
    found = re.fullmatch(re.escape(_RULE).replace(r"\{\}", r"(\d+\.\d+) R200m"), definition)
    return float(found[1]) if found else None
