"""The field network's weights, and the card that says what they were trained on."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from outskirts.io import store
from outskirts.io.folder import PathLike

KIND = "field network"
FILE = "network.h5"
SHIPPED = Path(__file__).with_name(FILE)


@dataclass(frozen=True)
class NetworkCard:
    """What a network was trained on. ``masses`` bound its flat prior on log10 M200c at z = 0."""

    name: str
    source: str
    masses: tuple[float, float]
    mock: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class FieldNetwork:
    """The network that reads a field of galaxies, and gives its cluster's mass and members."""

    card: NetworkCard
    weights: dict[str, np.ndarray]

    @classmethod
    def load(cls, path: "PathLike | FieldNetwork | None" = None) -> "FieldNetwork":
        """The shipped network, or that in a folder that ``train`` wrote."""
        if path is None:
            return _shipped()
        if isinstance(path, FieldNetwork):
            return path
        return store.read(Path(path) / FILE if Path(path).is_dir() else Path(path), KIND, cls)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, which every run records."""
        return store.fingerprint(self.weights)


@cache
def _shipped() -> FieldNetwork:
    return FieldNetwork.load(SHIPPED)
