"""Bringing the contents of files in an older format up to the present one.

Contents are plain dictionaries, lists, numbers, text, arrays and tables. Each topic's module has a
function for every kind of file and format version that has since changed.
"""

from collections.abc import Callable
from typing import Any

from outskirts.io.migrations import boundary, clusters, membership, stack

FORMAT_VERSION = 3

_STEPS: dict[tuple[str, int], Callable[[dict[str, Any]], dict[str, Any]]] = {
    **boundary.STEPS,
    **clusters.STEPS,
    **membership.STEPS,
    **stack.STEPS,
}


def migrate(kind: str, version: int, contents: dict[str, Any]) -> dict[str, Any]:
    """The contents as this release would have stored them."""
    for step in range(version, FORMAT_VERSION):
        if (kind, step) in _STEPS:
            contents = _STEPS[kind, step](contents)
    return contents
