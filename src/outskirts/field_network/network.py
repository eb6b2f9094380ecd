"""The field network's weights, and the card that says what they were trained on."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from outskirts.core.errors import InputError, require
from outskirts.field_network.layers import SIZES
from outskirts.field_network.query import LOG_MASSES
from outskirts.io import store
from outskirts.io.folder import PathLike

KIND = "field network"
FILE = "network.h5"
SHIPPED = Path(__file__).with_name(FILE)


@dataclass(frozen=True)
class NetworkCard:
    """What a field network was trained on.

    Attributes
    ----------
    name, source : str
        What to call the network, and its training data in a few words.
    masses : tuple of float
        The ends of its flat prior on log10 M200c, in Msun at z = 0 and for H0 = 67.77 km/s/Mpc.
    mock : bool
        Whether it was trained on Outskirts' synthetic universe.
    """

    name: str
    source: str
    masses: tuple[float, float]
    mock: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class FieldNetwork:
    """The network that reads a field of galaxies, and gives its cluster's mass and members.

    Give one as ``network`` to `find_members` or `find_clusters`. A run records its `card` and its
    `fingerprint`.

    Attributes
    ----------
    card : NetworkCard
        What it was trained on, and its prior on the mass.
    weights : dict of array
        Each layer's weight and bias.

    Examples
    --------
    >>> FieldNetwork.load().card.masses
    (12.5, 16.0)
    """

    card: NetworkCard
    weights: dict[str, np.ndarray]

    def __repr__(self) -> str:
        return f"<FieldNetwork {self.card.name!r} ({self.fingerprint[:12]}): {self.card.source}>"

    @classmethod
    def load(cls, path: "PathLike | FieldNetwork | None" = None) -> "FieldNetwork":
        """The shipped network, or one of your own.

        Parameters
        ----------
        path : path, optional
            A folder that ``outskirts train --classifier field`` wrote, the network's file in it,
            or the result of that training.
        """
        if path is None:
            return _shipped()
        if isinstance(given := getattr(path, "network", path), FieldNetwork):
            return given
        advice = "Give a folder in which train saved a field network."
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"`network` cannot be a {type(path).__name__}. {advice}")
        path = Path(path).expanduser()
        if path.is_dir():
            require((path / FILE).is_file(), f"{path} holds no field network. {advice}")
            path /= FILE
        network = store.read(path, KIND, cls)
        fault = network._fault()
        require(not fault, f"The field network in {path} cannot be used: {fault}. {advice}")
        return cls(network.card, {k: w.astype(np.float32) for k, w in network.weights.items()})

    def save(self, path: PathLike) -> None:
        """Write the one file that `load` reads. Any file at ``path`` is replaced."""
        store.write(Path(path), KIND, self)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, which every run records."""
        return store.fingerprint(self.weights)

    def _fault(self) -> str:
        shapes: dict[str, tuple[int, ...]] = {}
        for name, (inputs, outputs) in SIZES.items():
            shapes |= {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}
        if {name: np.shape(values) for name, values in self.weights.items()} != shapes:
            return "its layers are not those of this version of Outskirts"
        if not all(w.dtype.kind == "f" and np.isfinite(w).all() for w in self.weights.values()):
            return "some of its weights are not numbers"
        low, high = self.card.masses
        if not max(low, LOG_MASSES[0]) + 1 <= min(high, LOG_MASSES[-1]):
            return f"its prior, from {low} to {high}, spans under 1 dex of clusters' masses"
        return ""


@cache
def _shipped() -> FieldNetwork:
    return FieldNetwork.load(SHIPPED)
