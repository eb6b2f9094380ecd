"""A script hears of a result's cautions and notes, as the terminal does."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from outskirts.core.errors import OutskirtsWarning

if TYPE_CHECKING:
    from outskirts.report.result import Result

P = ParamSpec("P")
R = TypeVar("R", bound="Result")

_CALLER_TELLS = ContextVar("caller_tells", default=False)


def warns(function: Callable[P, R]) -> Callable[P, R]:
    """Make a public function warn of each `Caution` and `Note` in its result's answer.

    Where one such function calls another, only the outer one does.
    """
    from outskirts.report.page import Caution, Note  # late, since --help imports this module

    @wraps(function)
    def telling(*arguments: P.args, **options: P.kwargs) -> R:
        with told_by_caller():
            result = function(*arguments, **options)
        for block in () if _CALLER_TELLS.get() else result.page().answer:
            if isinstance(block, Caution | Note):
                text = block.text if isinstance(block, Caution) else str(block)
                warnings.warn(text, OutskirtsWarning, stacklevel=2)
        return result

    return telling


@contextmanager
def told_by_caller() -> Iterator[None]:
    """For a caller that shows the answer itself."""
    token = _CALLER_TELLS.set(True)
    try:
        yield
    finally:
        _CALLER_TELLS.reset(token)
