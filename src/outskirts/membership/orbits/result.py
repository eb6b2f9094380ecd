"""The result of `project`, and where it may be saved."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from astropy.table import Table

from outskirts.core.errors import require
from outskirts.io import folder
from outskirts.io.folder import PathLike
from outskirts.io.tables.write import TableFormat, check_table_format
from outskirts.membership.orbits.files import ENDINGS, is_projection, pairs_table, write_pairs
from outskirts.membership.orbits.pairs import Pairs
from outskirts.membership.orbits.report import projection_page
from outskirts.membership.orbits.turnaround import InfallProfile
from outskirts.report.page import Page
from outskirts.report.result import Result

_OTHER_FILES = (".csv", ".tsv", ".txt", ".dat", ".h5", ".hdf5", ".fit", ".gz", ".npz")
# Why each rule for the turnaround radius may give none.
NOT_MEASURED = {
    "zero": "the mean radial velocity does not rise through zero between 1 and 8 R200m",
    "minimum": "the mean squared radial velocity has no minimum between 1 and 8 R200m",
}


@dataclass(frozen=True, repr=False, eq=False)
class Projection(Result):
    """Labelled pairs, and how they were made.

    Attributes
    ----------
    pairs : Pairs
        Ready for training or evaluation. ``to_table()`` gives them as a table.
    n_clusters : int
        The clusters that were projected.
    turnaround, measured_turnaround : float
        The radius that the labels use, and that at which the mean radial velocity is zero (or
        ``None``), in R200m.
    profile : InfallProfile
        The stacked radial velocity from which it was measured.
    cautions : tuple of str
        Signs that the pairs may mislead.
    """

    kind = "project"
    pairs: Pairs
    n_clusters: int
    turnaround: float
    measured_turnaround: float | None
    profile: InfallProfile
    cautions: tuple[str, ...]

    @property
    def mock(self) -> bool:
        return self.pairs.mock

    def tables(self) -> dict[str, Table]:
        found = self.profile
        infall = {"r3d": found.radius, "vr": found.mean, "n": found.n_pairs}
        infall["vr_squared"] = found.mean_square
        return {"pairs": pairs_table(self.pairs), "infall": Table(infall)}

    def page(self) -> Page:
        return projection_page(self)

    def save(
        self,
        out: PathLike,
        *,
        overwrite: bool = False,
        table_format: TableFormat = "ecsv",
        **options: Any,
    ) -> Path:
        """Write the pairs alone if ``out`` ends in .ecsv, .fits or .parquet, else a run's folder.

        Returns the table, or the folder's report.
        """
        path = Path(out)
        check_output(path, overwrite, table_format)
        if path.suffix.lower() not in ENDINGS or options:  # which the base class refuses
            return super().save(path, overwrite=overwrite, table_format=table_format, **options)
        write_pairs(self.pairs, path)
        return path

    def _numbers(self) -> dict[str, Any]:
        measured = self.measured_turnaround
        return {
            "simulation": self.pairs.source,
            "redshift": self.pairs.redshift,
            "scales": self.pairs.scales,
            "n_clusters": self.n_clusters,
            "n_pairs": len(self.pairs),
            **{f"n_{name}": n for name, n in self.pairs.counts().items()},
            "n_untraced": self.pairs.cuts[-1].removed,
            "turnaround": self.turnaround,
            "measured_turnaround": measured,
            **({"measured_turnaround_reason": NOT_MEASURED["zero"]} if measured is None else {}),
            "cuts": [asdict(cut) for cut in self.pairs.cuts],
            "cautions": self.cautions,
        }


def check_output(out: Path, overwrite: bool, table_format: TableFormat) -> None:
    """Refuse a table or folder that is in use or cannot be written. Call it before long work."""
    ending = out.suffix.lower()
    require(
        ending not in _OTHER_FILES,
        f"Pairs cannot be saved as {ending}. Choose {', '.join(ENDINGS)}, or name a folder.",
    )
    if ending in ENDINGS:
        require(not out.is_dir(), f"{out} is a folder. Name another file.")
        if out.exists():
            require(overwrite, f"{out} exists. Name another file, or give `overwrite=True`.")
            require(
                is_projection(out),
                f"{out} is not a table of pairs as Outskirts wrote it, so it will not be replaced. "
                "Name another file.",
            )
        folder.check_writable(out.parent)
        check_table_format("parquet" if ending == ".parquet" else table_format)
    else:
        folder.check_free(out, Projection.kind, overwrite)
        check_table_format(table_format)
