"""Until `stack` imports from `radii` and `compare`."""

from typing import Any

from outskirts.boundary.compare import Compared
from outskirts.boundary.network.ensemble import HeldOutScores
from outskirts.boundary.radii import MassBin, PowerLaw, Profiles  # noqa: F401


class Digest(Compared):
    def __new__(cls, *about: Any, auroc: float) -> Any:
        return Compared(*about[:6], bins=about[6], scores=HeldOutScores(auroc))

    def __init__(self, *about: Any, auroc: float) -> None: ...
