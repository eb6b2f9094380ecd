"""A redshift survey: its galaxies, and where on the sky and in redshift it has looked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from outskirts.core.errors import require
from outskirts.io.tables.access import TableSource
from outskirts.survey.redshifts import Spectra, read_spectra
from outskirts.survey.sky import SkyIndex


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Spectra):
    """A redshift catalogue, read once. Every ``galaxies`` argument takes one."""

    source: str = "a table in memory"
    where: str | None = None

    @classmethod
    def read(
        cls,
        source: "TableSource | Survey",
        *,
        columns: Mapping[str, str] | None = None,
        where: str | None = None,
        centres: Sequence[tuple[float, float]] = (),
    ) -> "Survey":
        """Read galaxies' positions and redshifts, and flag the rows that a fit must not use."""
        if isinstance(source, Survey):
            require(
                not columns and where is None,
                "This Survey has been read already. Give `columns` and `where` to Survey.read.",
            )
            return source
        spectra = read_spectra(source, columns=columns, where=where, centres=centres)
        name = Path(source).name if isinstance(source, str | Path) else cls.source
        return cls(**vars(spectra), source=name, where=where)

    @cached_property
    def index(self) -> SkyIndex:
        """The usable galaxies, ready for cone searches."""
        return SkyIndex(self.ra, self.dec, self.z, self.z_error, self.weight, self.used)
