"""A redshift survey: its galaxies, and its selection function."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from astropy.units import Quantity
from numpy.typing import ArrayLike

from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Columns, take
from outskirts.core.errors import require
from outskirts.core.sphere import directions
from outskirts.io.folder import PathLike
from outskirts.io.tables.access import TableSource
from outskirts.survey import evenness
from outskirts.survey.catalogue import Spectra, read_spectra
from outskirts.survey.footprint import Footprint
from outskirts.survey.index import SkyIndex
from outskirts.survey.limits import redshift_limits
from outskirts.survey.radial import FIDUCIAL, distance_modulus
from outskirts.survey.randoms import Randoms, read_mask, read_randoms
from outskirts.survey.selection import SelectionFunction
from outskirts.survey.selection_fit import measure_selection
from outskirts.survey.sky import Cone

SUN = 4.65  # its absolute magnitude in r


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Spectra):
    """A redshift catalogue, read once. Every ``galaxies`` argument takes one.

    Its footprint, limits and selection function are worked out when they are first asked for.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> ra, dec = rng.uniform(-10, 10, (2, 20_000))
    >>> survey = Survey.read({"ra": ra % 360, "dec": dec, "z": 0.1 * rng.power(3, 20_000)})
    >>> round(survey.footprint.area, -1), round(survey.z_limits[1], 3)
    (400.0, 0.1)
    """

    source: str = "a table in memory"
    where: str | None = None
    randoms: Randoms | None = None

    @classmethod
    def read(
        cls,
        source: "TableSource | Sequence[TableSource] | Survey",
        *,
        columns: Mapping[str, str] | None = None,
        where: str | None = None,
        z_error: float | Quantity | None = None,
        randoms: TableSource | Sequence[TableSource] | None = None,
        randoms_columns: Mapping[str, str] | None = None,
        mask: PathLike | None = None,
        centres: Sequence[tuple[float, float]] = (),
    ) -> "Survey":
        """Read galaxies' positions and redshifts, and flag the rows that a fit must not use.

        Parameters
        ----------
        source : path or table, a list of them, or a Survey
            The galaxies.
        columns : dict, optional
            The column that fills a role, such as ``{"redshift": "zspec"}``.
        where : str, optional
            A cut on the table's columns.
        z_error : float or Quantity, optional
            The error of a redshift in km/s, for rows that state none or a smaller one.
        randoms : path or table, or a list of them, optional
            Random points with the survey's footprint and completeness.
        randoms_columns : dict, optional
            What ``columns`` is for the galaxies, for the randoms.
        mask : path, optional
            In their place, a HEALPix map of the completeness, or a MOC.
        centres : list of (RA, Dec), optional
            Places, in degrees, that the catalogue is expected to cover.
        """
        if isinstance(source, Survey):
            require(
                not columns and where is None and z_error is None,
                "This Survey has been read. Give `columns`, `where` and `z_error` to Survey.read.",
            )
            survey = source
        else:
            spectra = read_spectra(
                source, columns=columns, where=where, z_error=z_error, centres=centres
            )
            parts = source if isinstance(source, list | tuple) else [source]
            names = [Path(part).name for part in parts if isinstance(part, str | Path)]
            survey = cls(**vars(spectra), source=", ".join(names) or cls.source, where=where)
        require(randoms is None or mask is None, "Give `randoms` or a `mask`, but not both.")
        require(randoms is not None or not randoms_columns, "`randoms_columns` needs `randoms`.")
        if randoms is None and mask is None:
            return survey
        ra, dec = survey.ra[survey.used], survey.dec[survey.used]
        if mask is not None:
            return replace(survey, randoms=read_mask(mask, ra, dec))
        return replace(survey, randoms=read_randoms(randoms, randoms_columns or {}, ra, dec))

    def part(self, rows: np.ndarray) -> "Survey":
        """These usable rows, as a survey of their own."""
        return self._cut(rows, self.table[rows])

    def with_selection(self, selection: SelectionFunction) -> "Survey":
        """The same galaxies, with a selection function that is already known."""
        survey = copy(self)
        known = {"footprint": selection.footprint, "z_limits": selection.z_limits}
        vars(survey).update(known, selection=selection)
        return survey

    def checked_at(self, clusters: Columns) -> "Survey":
        """The same survey, or one whose selection function says that these have extra spectra.

        The clusters have ``ra``, ``dec`` and ``z``, and the richest come first.
        """
        if self.selection.problem:
            return self
        weight = np.float32(1) if self.weight is None else self.weight
        galaxies = {"z": self.z, "weight": weight * self.used}
        richest = take(clusters, slice(evenness.N_RICHEST))
        if not (excess := evenness.excess_towards(self.selection, richest, self.vectors, galaxies)):
            return self
        problem = (
            "the survey's sampling is uneven: in front of its richest clusters and behind them it "
            f"has {excess:.1f} times its usual density, as a compilation does that has extra "
            "spectra there"
        )
        return self.with_selection(replace(self.selection, problem=problem))

    def __repr__(self) -> str:
        return f"<Survey of {self.used.sum():,} usable galaxies, from {self.source}>"

    @cached_property
    def index(self) -> SkyIndex:
        """The usable galaxies, ready for cone searches."""
        columns = self.ra, self.dec, self.z, self.z_error, self.weight
        return SkyIndex(*columns, self.used, self.z_limits)

    @cached_property
    def z_limits(self) -> tuple[float, float]:
        """The redshifts at which the catalogue is cut; infinite at an end where it only fades."""
        return redshift_limits(self.z[self.used])

    @cached_property
    def footprint(self) -> Footprint:
        """The sky that it covers: its ``area``, what it ``covers``, and a disc's ``coverage``."""
        if self.randoms:
            return self.randoms.footprint
        return Footprint.of(self.ra[self.used], self.dec[self.used])

    @cached_property
    def selection(self) -> SelectionFunction:
        """Its selection function, with ``mean_density(ra, dec, z)``."""
        return measure_selection(self.galaxies(), self.z_limits, self.footprint, self.randoms)

    def density(self, z: ArrayLike, cosmology: Any = None, *, weighted: bool = True) -> np.ndarray:
        """Galaxies per comoving Mpc³ over the footprint; by default, each counts by its weight.

        It is 0 beyond `z_limits`.
        """
        z, selection = np.asarray(z, float), self.selection
        fractions = selection.solid_angles(weighted=weighted) / self.footprint.solid_angle
        rows = np.arange(len(fractions))
        density = selection.radial.density(z[..., None], rows, Cosmology.of(cosmology)) @ fractions
        return density * ((z >= self.z_limits[0]) & (z <= self.z_limits[1]))

    def galaxies(self, rows: np.ndarray | None = None) -> Columns:
        """The ``ra``, ``dec``, ``z``, ``weight`` and any apparent ``magnitude`` of the usable rows.

        A mask of ``rows`` keeps only some of them.
        """
        used = self.used if rows is None else self.used & rows
        columns = {"ra": self.ra[used], "dec": self.dec[used], "z": self.z[used]}
        columns["weight"] = np.ones(used.sum()) if self.weight is None else self.weight[used]
        if self.magnitude is not None:
            columns["magnitude"] = self.magnitude[used]
            if self.has_absolute_magnitudes:
                columns["magnitude"] += distance_modulus(columns["z"], FIDUCIAL)
        return columns

    @cached_property
    def has_absolute_magnitudes(self) -> bool:
        """No survey's galaxies are brighter than Vega, so negative magnitudes are absolute ones."""
        return self.magnitude is not None and bool(np.nanmedian(self.magnitude) < 0)

    def log_luminosity(self, cosmology: Cosmology) -> np.ndarray | None:
        """log10 of each row's luminosity, in solar units if the band is r, with no K-correction."""
        if self.magnitude is None:
            return None
        modulus = 0 if self.has_absolute_magnitudes else distance_modulus(self.z, cosmology)
        return -0.4 * (self.magnitude - modulus - SUN)

    @cached_property
    def brightness(self) -> np.ndarray | None:
        """What ranks the galaxies: log10 of the stellar mass, or else of the luminosity.

        A galaxy that lacks only its stellar mass is given the median ratio of mass to light.
        """
        mass, luminosity = self.log_stellar_mass, self.log_luminosity(FIDUCIAL)
        if mass is None or luminosity is None:
            return luminosity if mass is None else mass
        ratios = (mass - luminosity)[np.isfinite(mass + luminosity)]
        return (
            np.where(np.isnan(mass), luminosity + np.median(ratios), mass) if len(ratios) else mass
        )

    @cached_property
    def vectors(self) -> np.ndarray:
        """Each row's unit vector, at single precision; shape (3, rows)."""
        vectors = np.empty((3, len(self.z)), np.float32)
        for start in range(0, len(self.z), 10**6):
            some = slice(start, start + 10**6)
            vectors[:, some] = directions(self.ra[some], self.dec[some]).T
        return vectors

    def tile(self, rows: np.ndarray) -> "Survey":
        """These usable rows without their table, but with the whole survey's selection function."""
        tile = self._cut(rows, Table())
        vars(tile)["has_absolute_magnitudes"] = self.has_absolute_magnitudes
        return tile.with_selection(self.selection)

    def _cut(self, rows: np.ndarray, table: Table) -> "Survey":
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays: Any = {name: x[rows] for name, x in values.items() if isinstance(x, np.ndarray)}
        return replace(self, table=table, unused={}, randoms=None, **arrays)

    def measured_cone(
        self, ra: float, dec: float, angle: float, z_range: tuple[float, float]
    ) -> Cone:
        """The `SkyIndex.cone` for kinematics, which has no copied redshifts."""
        cone = self.index.cone(ra, dec, angle, z_range)
        return cone if self.copied is None else cone.take(~self.copied[cone.rows])
