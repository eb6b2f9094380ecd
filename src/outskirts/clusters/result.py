"""The result of `find_clusters` and `find_members`, and any one cluster out of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from astropy.table import Table

from outskirts.clusters import catalogue, tables
from outskirts.clusters.galaxies.environment import Hosts
from outskirts.clusters.galaxies.pairs import cluster_of
from outskirts.clusters.kinematics import find_neighbours
from outskirts.clusters.options import NETWORK, Setup
from outskirts.core import flags
from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Columns, Cut, take
from outskirts.core.errors import InputError, require
from outskirts.core.sphere import directions, offsets
from outskirts.diagnostics.cluster import Cluster
from outskirts.diagnostics.measure import TABLES
from outskirts.field_network.fit import LOG_MASSES, Neighbour
from outskirts.io.folder import PathLike
from outskirts.io.result import Provenance, Result, provenance, table
from outskirts.io.store import from_plain, to_plain
from outskirts.io.tables.write import Pieces
from outskirts.membership.model import Card
from outskirts.populations.properties import Populations, Properties, measure_populations
from outskirts.survey.footprint import Footprint
from outskirts.survey.selection import SelectionFunction
from outskirts.survey.survey import Survey

_FIGURES_OF_ONE = ("mass", "caustic", "mass_profile", "substructure")
_CLASSES = (
    "Orbiting galaxies have passed their first pericentre inside R200m. Infalling ones have not, "
    "and lie inside the turnaround radius. All others are background."
)
_NO_RICHNESS = "it rests on the masses from richness, which were switched off"
_NO_DISPERSION = "Too few galaxies, or redshift errors too large, for a dispersion or a test."


@dataclass(frozen=True)
class Run:
    """What went into a run. ``cuts`` count the input rows that got no probabilities, by reason.

    ``card`` is that of the class model, or ``None`` where the classes are the network's. The run is
    of a ``single`` cluster or of many, which were listed or else ``found``.
    """

    cosmology: Cosmology
    card: Card | None
    columns: dict[str, str]
    cuts: tuple[Cut, ...]
    single: bool
    found: bool


@dataclass(frozen=True)
class Masses:
    """A row for each cluster: the kinematic ``posterior``, and ``quantiles`` of the mass in use.

    The posterior is over ``grid`` (log10 M200c / Msun), and is NaN where no cluster was found.
    """

    grid: np.ndarray
    posterior: np.ndarray
    quantiles: np.ndarray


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
    environment : Table
        A row for each input row, with its ``host`` and what it is ``infalling_to``.
    run : Run
        The cosmology, any class model's card, the columns that were read and the rows left out.
    """

    kind = "members"
    table_names = (
        *("galaxies", "clusters", *TABLES, "environment", "mass_function", "mass_limit"),
        *("neighbours", "with_neighbours", "populations", "distributions", "preprocessing"),
    )
    # One cluster out of a run keeps only the galaxies near it. `input_rows` then has their rows in
    # the input, and `beside` the other clusters that lay near it.
    array_names = (
        "run",
        "survey",
        "selection",
        "pairs",
        "masses",
        "hosts",
        "populations",
        "input_rows",
        "beside",
    )

    galaxies, clusters = table("galaxies"), table("clusters")

    @property
    def environment(self) -> Table:
        require(
            "environment" in self.tables(),
            "Only a whole run of find or members, from 3.0 on, has environments.",
        )
        return self.tables()["environment"]

    @cached_property
    def run(self) -> Run:
        return from_plain(self.arrays["run"], Run)

    @cached_property
    def catalogue(self) -> Survey:
        """The galaxies that the pairs point into."""
        survey = from_plain(self.arrays["survey"], Survey)
        if "selection" in self.arrays:
            return survey.with_selection(from_plain(self.arrays["selection"], SelectionFunction))
        return survey

    @property
    def pairs(self) -> Columns:
        return self.arrays["pairs"]

    @property
    def masses(self) -> Masses:
        return Masses(**self.arrays["masses"])

    @property
    def hosts(self) -> Hosts | None:
        return Hosts(**self.arrays["hosts"]) if "hosts" in self.arrays else None

    @property
    def input_rows(self) -> np.ndarray | None:
        return self.arrays.get("input_rows")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        result = super().load(path)
        if radius := result.values.pop("hole_radius", None):  # format 3 did not store the area
            survey = result.catalogue
            traced = Footprint.around(survey.ra[survey.used], survey.dec[survey.used], radius)
            result.values["area"] = (survey.randoms.footprint if survey.randoms else traced).area
        return result

    def joined_tables(self) -> dict[str, Pieces]:
        joined = {"galaxies": Pieces(len(self.pairs["row"]), self.rows)}
        if self.run.single:
            count = len(self.catalogue.table)
            joined["galaxies"] = Pieces(count, lambda which: self._of_single[which])
        if self.hosts and self.input_rows is None:
            environment = partial(self.hosts.table, self.catalogue)
            joined["environment"] = Pieces(len(self.catalogue.table), environment)
        return joined

    def span(self, cluster: int) -> slice:
        """Where the pairs of one row of ``clusters`` are."""
        return slice(*self._starts[cluster : cluster + 2].tolist())

    def rows(self, which: np.ndarray | slice, single: bool = False) -> Table:
        """The rows of ``galaxies`` for these pairs, without the cost of the whole table."""
        return tables.galaxy_table(
            self.catalogue,
            self.clusters,
            take(self.pairs, which),
            self.run.card,
            self.hosts.names if self.hosts else np.zeros(0, str),
            single,
            self.input_rows,
        )

    def plot(self, name: str | None = None, *, ax: Any = None, **options: Any) -> Any:
        """The first figure of the report, or the one with this name. See also `select`."""
        require(
            self.run.single or ("cluster" not in options and name not in _FIGURES_OF_ONE),
            "For a figure of one cluster of a list, use select(name).plot(...).",
        )
        return super().plot(name, ax=ax, **options)

    def select(self, name: str) -> "MembersResult":
        """One cluster of a list as a result of its own, to plot, save or export without a rerun."""
        i = self._row_of(name)
        if self.run.single:
            return self
        clusters, pairs = self.clusters[[i]], take(self.pairs, self.span(i))
        rows, count = pairs["row"], len(pairs["row"])
        pairs |= {"row": np.arange(count), "cluster": np.zeros(count, np.int32)}
        survey = self.catalogue.part(rows)
        populations = self._populations_of(survey, clusters, pairs)
        arrays = self.arrays | {
            "run": self.arrays["run"] | {"single": True, "cuts": []},
            "survey": to_plain(survey),
            "pairs": pairs,
            "masses": vars(self.masses)
            | {"posterior": self.masses.posterior[[i]], "quantiles": self.masses.quantiles[[i]]},
            "populations": populations.arrays,
            "input_rows": rows if self.input_rows is None else self.input_rows[rows],
            "beside": [one._asdict() for one in self._neighbours(i)],
        }
        arrays.pop("selection", None)
        if hosts := self.hosts:  # only their names, which the pairs point to
            arrays["hosts"] = vars(hosts) | {"rows": hosts.rows[:0], "columns": {}}

        stored = {"clusters": clusters} | populations.tables
        for title in TABLES.keys() & self.stored_tables.keys():
            whole = self.stored_tables[title]
            stored[title] = whole[whole["cluster"] == name]

        note = (
            f"This is one of the {len(self.clusters):,} clusters of a run. Only the galaxies near "
            "it are listed."
        )
        if not np.isfinite(clusters["log_m200c"][0]):
            note += " It has no mass, so the run kept none: to see them, run members on it alone."
        of_the_whole = ("mass_function", "mass_limit", "populations", "preprocessing")
        summary = {key: value for key, value in self.values.items() if key not in of_the_whole}
        summary |= {"n_output_rows": count, "rows_left_out": {}, "notes": [note]}
        summary |= _cluster_summary(clusters, single=True) | populations.summary
        return MembersResult(self.provenance, self.mock, summary, stored, arrays)

    def cluster(self, name: str) -> Cluster:
        """One cluster's `Field`, fit and classes, for an analysis of your own."""
        i = self._row_of(name)
        row, own_pairs = self.clusters[i], self.span(i)
        require(np.isfinite(row["log_m200c"]), f"{name} has no mass, and so no field or classes.")
        require("own" in self.pairs, "This run kept no fields. Run members on its galaxies again.")
        which = own_pairs.start + np.flatnonzero(np.isfinite(self.pairs["p_orbiting"][own_pairs]))
        one = _as_columns(
            self.clusters[[i]], self.masses.posterior[[i]], self.masses.quantiles[[i]]
        )
        near = (*(Neighbour(**one) for one in self.arrays.get("beside", ())), *self._neighbours(i))
        found = cluster_of(self.catalogue, self.pairs, which, one, 0, self.run.cosmology)
        found = replace(found, neighbours=near)
        if self.input_rows is None:
            return found
        return replace(found, field=replace(found.field, rows=self.input_rows[found.field.rows]))

    def _populations_of(self, survey: Survey, clusters: Table, pairs: Columns) -> Populations:
        """The run's properties, measured again for a part of it."""
        properties, settings = Properties({}), self.provenance.settings
        if "populations" in self.values and len(pairs["row"]) and "shells" in pairs:
            properties = Properties.of(
                survey.table,
                settings["properties"],
                settings["stellar_mass"],
                settings["mass_bins"],
            )
        return measure_populations(
            properties,
            pairs,
            clusters,
            host_log_m200c=self.hosts.log_m200c if self.hosts else None,
            weight=survey.weight,
            seed=self.provenance.seed or 0,
        )

    @cached_property
    def _of_single(self) -> Table:
        return self.rows(slice(None), single=True)

    @cached_property
    def _rows_by_name(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.clusters["name"].tolist())}

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where each cluster's pairs start, and the last one's end."""
        owner = np.asarray(self.pairs["cluster"])
        return owner.searchsorted(np.arange(len(self.clusters) + 1, dtype=owner.dtype))

    def _neighbours(self, i: int) -> tuple[Neighbour, ...]:
        both = self.clusters, self.stored_tables.get("neighbours", self.clusters[:0])
        names = "ra", "dec", "z", "log_m200c"
        columns = {name: np.concatenate([np.asarray(t[name]) for t in both]) for name in names}
        rows = np.arange(len(columns["z"]))
        columns["from_finder"] = self.run.found | (rows >= len(self.clusters))
        near = find_neighbours(columns, rows == i, self.run.cosmology)[i]
        return tuple(Neighbour(*row) for row in near.tolist())

    def _row_of(self, name: str) -> int:
        if not isinstance(name, str) or name not in self._rows_by_name:
            names = list(self._rows_by_name)
            some = ", ".join(names if len(names) <= 10 else [*names[:10], "..."])
            raise InputError(f"The run has no cluster {name!r}. Its clusters are {some}")
        return self._rows_by_name[name]


@dataclass(frozen=True)
class Measurements:
    """What the pipeline made of a survey. ``tables`` are those besides ``clusters``.

    ``listed`` has the columns behind that table, and ``richness`` its part of the summary.
    """

    survey: Survey
    listed: Columns
    clusters: Table
    pairs: Columns
    hosts: Hosts
    populations: Populations
    tables: dict[str, Table]
    richness: dict[str, Any]
    why_no_halo_masses: str
    notes: Sequence[str]


def make_result(
    measured: Measurements, settings: dict[str, Any], found: bool, setup: Setup
) -> MembersResult:
    """Put the measurements in the shape that is stored."""
    survey, card, populations = measured.survey, setup.card, measured.populations
    listed, pairs = measured.listed, measured.pairs | populations.refined
    cuts = tables.left_out(survey, measured.clusters, pairs, setup.single)
    run = Run(setup.cosmology, card, survey.columns, cuts, setup.single, found)
    notes = [*measured.notes, *tables.rename_notes(survey.table, pairs, card)]

    masses = Masses(LOG_MASSES, listed["kinematic_posterior"], listed["membership_log_masses"])
    arrays = {
        "run": to_plain(run),
        "survey": to_plain(survey),
        "pairs": pairs,
        "masses": vars(masses),
        "hosts": vars(measured.hosts),
        "populations": populations.arrays,
    }
    if not setup.single:
        arrays["selection"] = to_plain(survey.selection)
    result = MembersResult(
        _provenance(survey, listed, settings, setup),
        mock=bool(card and card.mock) or setup.network.card.mock or _says_mock(survey.table),
        values=_summary(measured, run, notes, setup) | populations.summary,
        stored_tables={"clusters": measured.clusters} | measured.tables | populations.tables,
        arrays=arrays,
    )
    vars(result)["catalogue"] = survey  # with what it has already worked out
    return result


def _says_mock(table: Table) -> bool:
    """A FITS header has its keys in capitals."""
    return any(str(key).lower() == "mock" and value is True for key, value in table.meta.items())


def _summary(measured: Measurements, run: Run, notes: list[str], setup: Setup) -> dict[str, Any]:
    survey, network = measured.survey, setup.network.card
    model = {"name": NETWORK, "scales": None, "source": network.source}
    if run.card:
        model = {"name": run.card.name, "scales": run.card.scales, "source": run.card.source}
    summary = _cluster_summary(measured.clusters, run.single) | {
        "input": survey.source,
        "n_input_rows": len(survey.table),
        "n_output_rows": len(survey.table if run.single else measured.pairs["row"]),
        "rows_left_out": {cut.reason: cut.removed for cut in run.cuts},
        "columns": run.columns,
        "model": model,
        "class_definitions": run.card.definition if run.card else _CLASSES,
        "mass_prior": {"flat_in": "log10 M200c / Msun", "range": network.masses},
        "network": asdict(network),
        "notes": notes,
    }
    if not run.single:
        summary["selection_function"] = survey.selection.summary()
        summary["notes"] = [*notes, *survey.selection.notes]
    if run.found:
        summary["area"] = survey.footprint.area
        summary["halo_masses"] = {"reason": measured.why_no_halo_masses or None}
        summary["mass_function"] = {"reason": measured.richness.get("reason") or _NO_RICHNESS}
        host = np.asarray(measured.hosts.columns["host"])
        summary["n_hosted"] = np.count_nonzero((host >= 0) & (host < len(measured.clusters)))
    for name in measured.tables.keys() & {"mass_function", "mass_limit"}:
        summary[name] = {each.name: each.tolist() for each in measured.tables[name].itercols()}
    if measured.richness:
        summary["richness"] = measured.richness
    return summary


def _cluster_summary(clusters: Table, single: bool) -> dict[str, Any]:
    """How many clusters there are, and have each flag; and a single cluster's whole row."""
    counts = Counter(",".join(clusters["flags"].tolist()).split(","))
    raised = {
        flag: {"clusters": counts[flag], "meaning": meaning}
        for flag, meaning in flags.CLUSTER.items()
        if counts[flag]
    }
    summary: dict[str, Any] = {"n_clusters": len(clusters), "flags": raised}
    if single:
        row = summary["cluster"] = {name: clusters[name][0] for name in clusters.colnames}
        if any(np.isnan(row.get(name, 0)) for name in ("sigma", "sigma_infalling", "ds_p")):
            causes = [flags.CLUSTER[flag] for flag in ("failed", "no_cluster") if flag in raised]
            row["reason"] = causes[0] if causes else _NO_DISPERSION
    return summary


def _provenance(
    survey: Survey, listed: Columns, settings: dict[str, Any], setup: Setup
) -> Provenance:
    options, properties = setup.options, setup.properties
    analyses = ["dispersion", "richness", "caustic", "substructure"]
    settings = settings | {
        "star_forming": options.star_forming,
        "network": setup.network.fingerprint,
        "model": setup.card.name if setup.card else NETWORK,
        "where": survey.where,
        "z_error": survey.given_z_error,
        "randoms": bool(survey.randoms and survey.randoms.source == "randoms"),
        "mask": bool(survey.randoms and survey.randoms.source == "mask"),
        "h0": round(100 * setup.cosmology.h, 6),
        "omega_m": setup.cosmology.omega_m,
        "sigma8": setup.cosmology.sigma8,
        "analyses": [name for name in analyses if setup.caustic or name != "caustic"],
        "properties": list(properties.values),
        "stellar_mass": options.stellar_mass,
        "mass_bins": list(properties.mass_bins),
    }
    galaxies = survey.ra, survey.dec, survey.z, survey.z_error, survey.weight, survey.randoms
    model = setup.model.arrays if setup.model else None
    data = galaxies, {name: listed[name] for name in catalogue.GIVEN}, properties, model
    return provenance(settings, options.seed, data)


def _as_columns(table: Table, posterior: np.ndarray, quantiles: np.ndarray) -> Columns:
    """The cluster that a table of one row stands for, as `catalogue.fit_of` takes it."""
    row, detected = table[0], np.isfinite(table["centre_offset"])
    centre = directions(table["ra_fit"], table["dec_fit"])
    east, north = np.nan_to_num(offsets(centre, row["ra"], row["dec"]) * row["distance"])
    return {name: np.asarray(table[name]) for name in table.colnames} | {
        "detected": detected,
        "kinematic_posterior": posterior,
        "membership_log_masses": quantiles,
        "east": east,
        "north": north,
        "mass": np.where(table["mass_given"], 10 ** table["log_m200c"], np.nan),
        "flags": np.array([catalogue.flag_bits(set(row["flags"].split(",")) & set(flags.CLUSTER))]),
    }
