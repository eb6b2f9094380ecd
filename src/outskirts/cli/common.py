"""The way that every command runs and ends."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from outskirts.report.page import Page
    from outskirts.report.result import Result

_QUOTES = "'\""
# What each Python argument is called in the running command.
flags: dict[str, str] = {}


def with_flags(text: str) -> str:
    """A message for the command line: `overwrite=True` becomes --overwrite, `z=0.1` --z 0.1."""

    def flag(found: re.Match[str]) -> str:
        name, value = found.groups()
        if value is None:
            return flags.get(name, found[0])
        if value in ("True", "False"):
            return flags.get(f"{name}={value}", found[0])
        if name not in flags:
            return found[0]
        if pairs := re.findall(r"'(\w+)': ('[^']*'|\d+)", value):  # a dictionary repeats the flag
            return " ".join(f"{flags[name]} {key}={each.strip(_QUOTES)}" for key, each in pairs)
        return f"{flags[name]} {shlex.quote(value.strip(_QUOTES))}"

    return re.sub(r"`(\w+)(?:=([^`]+))?`", flag, text)


def run(
    kind: str,
    compute: Callable[..., "Result"],
    /,
    *,
    out: Path,
    overwrite: bool = False,
    table_format: Any = "ecsv",
    **given: Any,
) -> None:
    """Check that the output can be written, save ``compute(**given)``, and print the answer.

    ``exports``, if given, goes to the saving.
    """
    from outskirts.io.folder import check_free, check_inputs_stay, reserved
    from outskirts.io.tables.write import check_table_format

    exports = {"exports": given.pop("exports")} if "exports" in given else {}
    check_table_format(table_format)
    check_inputs_stay(out, *(value for value in given.values() if isinstance(value, Path)))
    with reserved(out):
        check_free(out, kind, overwrite)
        result = compute(**given)
        report = result.save(out, overwrite=overwrite, table_format=table_format, **exports)
    finish(result, report)


def finish(result: "Result", written: Path, what: str = "Report") -> None:
    """Print the answer, and where to read more."""
    show(result.page())
    typer.echo(f"{what}: {written}")


def show(page: "Page") -> None:
    """Print the answer that leads a report."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from outskirts.report.page import Caution, Grid

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"\n{'MOCK DATA. ' if page.mock else ''}{page.title}", style="bold")
    for block in page.answer:
        if isinstance(block, Grid):
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for name in block.header:
                table.add_column(name, overflow="fold")
            for row in block.rows:
                table.add_row(*map(with_flags, row))
            console.print(table)
        elif isinstance(block, Caution):
            console.print(f"Caution: {with_flags(block.text)}", style="yellow")
        else:
            console.print(with_flags(block))
