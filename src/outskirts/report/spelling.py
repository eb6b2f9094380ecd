"""Texts name Python arguments in backticks. A terminal or a page spells them as options."""

import re
import shlex
from collections.abc import Callable

_QUOTES = "'\""
_SINGULAR = {
    "columns": "column",
    "list_columns": "list_column",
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
