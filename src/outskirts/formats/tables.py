"""Reading and writing tables of any common format."""

from pathlib import Path
from typing import Literal

from astropy.table import Table

from outskirts.errors import InputError, require

TableFormat = Literal["ecsv", "fits", "parquet"]


def read_table(path: Path) -> Table:
    """Read a table, whatever its format."""
    require(path.is_file(), f"{path} does not exist.")
    try:
        return Table.read(path)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a table: {error}") from error


def check_table_format(table_format: TableFormat) -> None:
    """Refuse a format that cannot be written here. Call it before long work."""
    require(table_format in ("ecsv", "fits", "parquet"), f"Unknown table format {table_format!r}.")


def write_table(table: Table, path: Path) -> None:
    """Write a new file in the format that its ending names."""
    table.write(path)
