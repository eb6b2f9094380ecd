"""The one exception and the one warning that users are meant to see.

Their texts name Python arguments in backticks, which a terminal or a page spells as options.
"""

import errno
import re
import shlex
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

CALLER_TELLS = ContextVar("caller_tells", default=False)


class InputError(ValueError):
    """The input cannot be used. The message says what is wrong, where, and how to mend it."""


class OutskirtsWarning(UserWarning):
    """A flag, caution or note on a result or its input: what the command would have printed."""


def warn(message: str) -> None:
    """Tell the user now of something that no result will keep. The command prints it as a line."""
    warnings.warn(message, OutskirtsWarning, stacklevel=2)


@contextmanager
def told_by_caller() -> Iterator[None]:
    """Keep a result's cautions from becoming warnings, for a caller that shows them itself."""
    token = CALLER_TELLS.set(True)
    try:
        yield
    finally:
        CALLER_TELLS.reset(token)


@contextmanager
def in_temporary_folder() -> Iterator[None]:
    """While temporary files are written, say which disk is full: it is seldom the output's."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"Cannot keep temporary files in {tempfile.gettempdir()} ({error.strerror}). Set "
            "TMPDIR to a folder with room for twice the size of the tables."
        ) from error


def require(condition: object, message: str) -> None:
    """Raise `InputError` with the message unless the condition holds."""
    if not condition:
        raise InputError(message)


def check_seed(seed: int) -> None:
    """Refuse a seed that NumPy or scikit-learn would, before any long work."""
    require(0 <= seed < 2**32, f"`seed` must be from 0 to {2**32 - 1}, not {seed}.")


_QUOTES = "'\""
_SINGULAR = {
    "columns": "column",
    "list_columns": "list_column",
    "randoms_columns": "randoms_column",
    "properties": "property",
    "exports": "export",
    "marks": "mark",
}


def option_of(name: str) -> str:
    """The option that sets this argument, or that sets it to ``name=True`` or ``name=False``."""
    name, _, value = name.partition("=")
    return f"--{'no-' * (value == 'False')}{_SINGULAR.get(name, name).replace('_', '-')}"


def with_options(text: str, option: Callable[[str], str | None] = option_of) -> str:
    """`overwrite=True` becomes --overwrite, and `z=0.1` --z 0.1, if there is such an ``option``."""

    def spelt(found: re.Match[str]) -> str:
        name, value = found.groups()
        if value in (None, "True", "False"):
            return option(found[0].strip("`")) or found[0]
        if not (flag := option(name)):
            return found[0]
        if pairs := re.findall(r"'(\w+)': ('[^']*'|\d+)", value):  # a dictionary repeats the flag
            return " ".join(f"{flag} {key}={each.strip(_QUOTES)}" for key, each in pairs)
        return f"{flag} {shlex.quote(value.strip(_QUOTES))}"

    return re.sub(r"`(\w+)(?:=([^`]+))?`", spelt, text)
