"""The result of `find_members`, and any one cluster out of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Row, Table, vstack
from matplotlib.figure import Figure

from outskirts.clusters.analysis import Portrait
from outskirts.clusters.checks.registry import FLAGS
from outskirts.clusters.cluster import Cluster, near_velocity
from outskirts.clusters.exports.files import run_files
from outskirts.clusters.exports.handoff import Handoff
from outskirts.clusters.galaxy_table import owners
from outskirts.clusters.neighbours import find_neighbours
from outskirts.clusters.populations.by_class import Populations
from outskirts.clusters.record import Basis, Run
from outskirts.clusters.report import page
from outskirts.core.cosmology import LIGHT
from outskirts.core.errors import InputError, require
from outskirts.core.sphere import directions, offsets
from outskirts.field_network.fit import APERTURE, Fit, Neighbour
from outskirts.membership.orbits.pairs import CLASSES
from outskirts.report.page import Page
from outskirts.report.result import Result
from outskirts.survey.field import Field
from outskirts.survey.sky import distance

_OF_ONE = ("mass", "caustic", "mass_profile", "substructure")  # figures
_NO_DISPERSION = "Too few galaxies, or redshift errors too large, for a dispersion or a test."


@dataclass(frozen=True, repr=False, eq=False)
class MembersResult(Result):
    """Clusters' masses and dispersions, and their galaxies' classes, 3D radii and infall times.

    ``save(out, exports=["journal", "votable", "ds9"])`` also writes files for these other tools.

    Attributes
    ----------
    galaxies : Table
        The input's columns, with ``p_orbiting``, ``p_infalling``, ``p_background`` and the rest.
        For one cluster, every input row; for a list, a row for each galaxy near each cluster.
    clusters : Table
        A row for each cluster. Masses are in Msun, radii in physical Mpc and velocities in km/s.
    run : Run
        The cosmology, any class model's card, the columns that were read and the rows left out.
    populations : tuple of Populations
        For each property asked for, its distribution in each class.
    """

    kind = "members"

    galaxies: Table
    clusters: Table
    run: Run
    basis: Basis
    findings: dict[str, Table] = field(default_factory=dict)
    populations: tuple[Populations, ...] = ()

    @property
    def mock(self) -> bool:
        return self.run.mock

    def tables(self) -> dict[str, Table]:
        tables = {"galaxies": self.galaxies, "clusters": self.clusters, **self.findings}
        if found := self.populations:
            tables["populations"] = vstack([Table(each.means()) for each in found])
            tables["distributions"] = vstack([Table(each.distributions()) for each in found])
        return tables

    def page(self) -> Page:
        if self.run.single:
            return page.of_one(self._portrait(), self.basis, self.run, self.populations)
        tables = self.clusters, self.galaxies, self._owner
        return page.of_many(*tables, self.basis, self.run, self.populations)

    def plot(self, name: str | None = None, *, ax: Any = None, **options: Any) -> Figure:
        """The first figure of the report, or the one with this name. See also `select`."""
        require(
            self.run.single or ("cluster" not in options and name not in _OF_ONE),
            "For a figure of one cluster of a list, use select(name).plot(...).",
        )
        return super().plot(name, ax=ax, **options)

    def select(self, name: str) -> "MembersResult":
        """One cluster of a list as a result of its own, to plot, save or export without a rerun."""
        i, rows = self._find(name)
        if self.run.single:
            return self
        note = (
            f"This is one of the {len(self.clusters):,} clusters of a run. Only the galaxies near "
            "it are listed."
        )
        if not np.isfinite(self.clusters["log_m200c"][i]):
            note += " It has no mass, so the run kept none: to see them, run members on it alone."
        run = replace(self.run, single=True, cuts=(), notes=(note,))
        findings = {title: t[t["cluster"] == name] for title, t in self.findings.items()}
        tables = self.galaxies[rows], self.clusters[[i]]
        basis = self.basis.take(i, rows, self._neighbours[i])
        return MembersResult(self.provenance, *tables, run, basis, findings)

    def cluster(self, name: str) -> Cluster:
        """One cluster's `Field`, fit and classes, for an analysis of your own."""
        i, rows = self._find(name)
        row, cosmology = self.clusters[i], self.run.cosmology
        basis = self.basis.take(i, rows, self._neighbours[i])
        if basis.quantiles is None or basis.own is None:
            raise InputError("This run is from version 1.0. Run members on its galaxies again.")
        require(np.isfinite(row["log_m200c"]), f"{name} has no mass, and so no field or classes.")

        def values(column: str) -> np.ndarray:
            return np.asarray(self.galaxies[column])[rows]

        z, count = float(row["z"]), len(values("input_row"))
        scale = distance(z, cosmology)
        places = directions(values("outskirts_ra"), values("outskirts_dec"))
        east, north = offsets(places, row["ra"], row["dec"]) * scale
        everything = Field(
            z,
            values("input_row"),
            east,
            north,
            values("outskirts_velocity").astype(float),
            np.zeros(count) if basis.z_error is None else basis.z_error * LIGHT / (1 + z),
            np.ones(count) if basis.weight is None else basis.weight,
        )
        p = np.column_stack([values(f"p_{label}") for label in CLASSES])
        kept, fit = np.isfinite(p[:, 0]), _fit(row, basis.posterior[0], basis.quantiles[0], scale)
        known = row["mass_given"], p[kept], basis.own[kept], basis.neighbours
        return Cluster(everything.take(kept), fit, *known, cosmology)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.clusters["name"].tolist())}

    @cached_property
    def _owner(self) -> np.ndarray:
        return owners(self.galaxies, self.clusters)

    @cached_property
    def _neighbours(self) -> list[tuple[Neighbour, ...]]:
        columns = [self.clusters[name] for name in ("ra", "dec", "z", "log_m200c")]
        return find_neighbours(np.column_stack(columns), self.run.cosmology)

    def _find(self, name: str) -> tuple[int, slice]:
        if not isinstance(name, str) or name not in self._places:
            some = ", ".join(list(self._places)[:10]) + ", ..." * (len(self._places) > 10)
            raise InputError(f"The run has no cluster {name!r}. Its clusters are {some}")
        i = self._places[name]
        return i, slice(*np.searchsorted(self._owner, np.array([i, i + 1], np.int32)))

    def _portrait(self) -> Portrait:
        row, galaxies = _plain(self.clusters), self.galaxies
        near = np.abs(galaxies["outskirts_velocity"]) <= near_velocity(row["sigma"])
        if np.isfinite(row["log_m200c"]):
            near &= np.isfinite(galaxies["p_orbiting"])
        else:
            near &= galaxies["outskirts_flags"] == "no_cluster"
            near &= galaxies["outskirts_radius"] <= APERTURE
        return Portrait(row, galaxies[np.asarray(near)], self.findings, self.run.cosmology)

    def _files(self, exports: str | Sequence[str] = ()) -> dict[str, Callable[[Path], object]]:
        tables, caustic = (self.galaxies, self.clusters), self.findings.get("caustic")
        return run_files(Handoff(*tables, self.run.cosmology, self.mock, caustic), exports)

    def _numbers(self) -> dict[str, Any]:
        run, counts = self.run, page.flag_counts(self.clusters)
        numbers = {
            "n_clusters": len(self.clusters),
            "input": run.source,
            "n_input_rows": run.n_rows,
            "n_output_rows": len(self.galaxies),
            "rows_left_out": {cut.reason: cut.removed for cut in run.cuts},
            "columns": run.columns,
            "model": run.model,
            "class_definitions": run.class_definitions,
            "mass_prior": {"flat_in": "log10 M200c / Msun", "range": self.basis.grid[[0, -1]]},
            "flags": {flag: {"clusters": n, "meaning": FLAGS[flag]} for flag, n in counts.items()},
            "notes": run.notes,
        }
        if run.single:
            cluster = numbers["cluster"] = _plain(self.clusters)
            if any(
                np.isnan(cluster[name])
                for name in ("sigma", "sigma_infalling", "ds_p")
                if name in cluster
            ):
                causes = [FLAGS[flag] for flag in ("failed", "no_cluster") if flag in counts]
                cluster["reason"] = [*causes, _NO_DISPERSION][0]
        if self.populations:
            numbers["populations"] = {each.name: each.summary() for each in self.populations}
        return numbers


def _fit(row: Row, posterior: np.ndarray, quantiles: np.ndarray, scale: float) -> Fit:
    found = bool(np.isfinite(row["centre_offset"]))
    centre = directions(row["ra_fit"], row["dec_fit"]) if found else None
    east, north = (0, 0) if centre is None else offsets(centre, row["ra"], row["dec"]) * scale
    return Fit(
        z=float(row["z"]),
        z_error=float(row["z_error"]),
        found=found,
        log_evidence=float(row["log_evidence"]),
        posterior=posterior if found else None,
        log_m200c=np.array([row[f"log_m200c{suffix}"] for suffix in ("_p16", "", "_p84")]),
        log_masses=quantiles,
        east=east,
        north=north,
        flags=tuple(filter(None, row["flags"].split(","))),
    )


def _plain(clusters: Table) -> dict[str, Any]:
    return {name: clusters[name][0] for name in clusters.colnames}
