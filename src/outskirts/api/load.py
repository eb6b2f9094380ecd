"""Opening any saved run."""

from outskirts.api.boundary import BoundaryResult
from outskirts.api.compare import Comparison
from outskirts.api.evaluate import EvaluateResult
from outskirts.api.members import MembersResult
from outskirts.api.project import Projection
from outskirts.api.result import PathLike, Result, result_file
from outskirts.api.study import StudyResult
from outskirts.api.train import TrainResult
from outskirts.errors import require
from outskirts.formats import store

_RESULTS: tuple[type[Result], ...] = (
    BoundaryResult,
    StudyResult,
    Comparison,
    Projection,
    TrainResult,
    EvaluateResult,
    MembersResult,
)


def load_result(path: PathLike) -> Result:
    """Open what any command saved, given its folder or its ``result.h5``."""
    kind, classes = store.kind_of(result_file(path)), {cls.kind: cls for cls in _RESULTS}
    require(kind in classes, f"{path} holds a {kind}, not the result of a run.")
    return classes[kind].load(path)
