"""``outskirts download``."""

from pathlib import Path
from typing import Any

import typer

import outskirts
from outskirts.cli.options import SNAPSHOT, Argument, Option, takes


@takes(
    Argument("simulation", str, "A run's name, such as TNG300-1."),
    Argument("out", Path, "Folder for the catalogue.", "DIR"),
    SNAPSHOT,
    Option("api_url", str, "A mirror of the TNG API. It receives your key.", "URL"),
)
def download(**given: Any) -> None:
    """Fetch the catalogue fields that Outskirts needs from IllustrisTNG.

    Put your key in the environment variable TNG_API_KEY. If the download stops, run the same
    command again.
    """
    folder = outskirts.download_catalogue(**given)
    typer.echo(f"Every field is downloaded and checked. Catalogue: {folder}")
