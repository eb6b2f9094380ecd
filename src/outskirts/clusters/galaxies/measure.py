"""Everything about the galaxies of a survey's clusters, in two passes over its tiles.

The first classes each cluster's galaxies. The second reads back the pairs of all the clusters that
reach a tile, shares the galaxies among them, and measures what rests on that.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from outskirts.clusters import catalogue
from outskirts.clusters.galaxies import unlisted
from outskirts.clusters.galaxies.environment import (
    Hosts,
    assign_hosts,
    other_hosts,
    with_centrals,
    with_haloes,
)
from outskirts.clusters.galaxies.pairs import cluster_of, field_cones, make_pairs, span
from outskirts.clusters.galaxies.sharing import overlaps, share
from outskirts.clusters.group_finder.assignment import assign_haloes, describe_groups
from outskirts.clusters.halo_model import HaloModel
from outskirts.clusters.model_classes import check_paired
from outskirts.clusters.options import Setup
from outskirts.clusters.tiles import MARGIN, Part, map_tiles
from outskirts.core.cuts import Columns, concatenate, rows_of, take
from outskirts.core.progress import track
from outskirts.diagnostics.cluster import Cluster
from outskirts.diagnostics.measure import (
    CAUSTIC_APERTURE,
    TABLES,
    Findings,
    cluster_columns,
    diagnose,
    galaxy_columns,
)
from outskirts.io.disk import Spool
from outskirts.survey.sky import moved
from outskirts.survey.survey import Survey

_CAUSTIC_DEPTH = 6000.0  # km/s on each side of a cluster
# Of the pairs' columns, the second pass needs the probabilities and these.
_READ_BACK = ("cluster", "row", "own", "outskirts_radius", "r3d", "is_slow", "p_inside")
_NOT_KEPT = ("is_slow", "p_inside", "claimed")


@dataclass(frozen=True)
class Galaxies:
    """The ``pairs`` of the listed clusters, and the ``environment`` of each galaxy, by its row.

    ``listed`` has further columns for each listed cluster, and ``links`` joins those to unlisted
    ones. ``tables`` are those of the diagnostics. A ``cluster`` is always a row of the clusters.
    """

    pairs: Columns
    environment: Columns
    listed: Columns
    links: Columns
    tables: dict[str, Columns]

    def hosts(self, clusters: Columns) -> Hosts:
        columns = dict(self.environment)
        rows = np.asarray(columns.pop("row"))
        count = np.flatnonzero(clusters["is_host"] | clusters["is_listed"]).max(initial=-1) + 1
        return Hosts(clusters["name"][:count], clusters["log_m200c"][:count], rows, columns)


def measure_galaxies(
    survey: Survey, clusters: Columns, model: HaloModel | None, found: bool, setup: Setup
) -> Galaxies:
    """The clusters that ``is_listed`` marks come first. See `make_pairs` for their other marks.

    If they are all that were ``found`` in the survey, every galaxy is given a halo too.
    """
    cones = cache(partial(field_cones, clusters, setup))
    settled, unshared = Spool("cluster"), Spool("cluster")
    step = "Classifying galaxies"
    for final, needed in map_tiles(_pair_part, step, survey, setup, clusters, cones):
        settled.append(final)
        unshared.append(needed)

    work, pairs_of = partial(_measure_part, model=model, found=found), _reader(unshared.columns())
    shared, environment, parts = Spool("cluster"), Spool("row"), []
    step, margin = "Finding hosts and velocity dispersions", MARGIN if found else 0
    for part in map_tiles(work, step, survey, setup, clusters, cones, margin, pairs_of=pairs_of):
        shared.append(part.pairs)
        environment.append(part.environment)
        parts.append(replace(part, pairs={}, environment={}))
    del unshared, pairs_of  # and so their files
    setup.executor.close()

    with ThreadPoolExecutor(setup.executor.jobs) as threads:
        first, second, hosts = threads.map(Spool.merged, (settled, shared, environment))
    galaxies = Galaxies(
        dict(sorted((first | second).items())),  # two sets of columns of the same rows
        with_centrals(hosts),
        _joined([part.listed for part in parts]),
        _joined([part.links for part in parts]),
        {title: _joined([part.tables[title] for part in parts]) for title in TABLES},
    )
    if setup.card:
        check_paired(setup.card, setup.features, galaxies.pairs)
    return galaxies


def _joined(parts: list[Columns]) -> Columns:
    whole = concatenate(parts)
    return take(whole, np.argsort(whole["cluster"], kind="stable"))


def _pair_part(part: Part, setup: Setup) -> tuple[Columns, Columns]:
    """The listed clusters' columns that are settled, and those that the second pass needs."""
    pairs = _in_whole_run(part, make_pairs(part, setup))
    needed = {name: x for name, x in pairs.items() if name in _READ_BACK or name.startswith("p_")}
    settled = {name: x for name, x in pairs.items() if name == "cluster" or name not in needed}
    last_listed = part.indices[part.clusters["is_listed"]].max(initial=-1)
    return take(settled, slice(pairs["cluster"].searchsorted(last_listed, "right"))), needed


def _reader(pairs: Columns) -> Callable[[Part], Columns]:
    """What reads a part's pairs from all those of the run, in which each cluster's lie together.

    A part needs every pair of two kinds of galaxy: those that lie in its tile, and those that are
    paired with a cluster that does. Their rows and clusters are counted within the part.
    """
    cluster_of_pair = np.asarray(pairs["cluster"])
    starts = np.flatnonzero(np.diff(cluster_of_pair, prepend=-1))
    counts, paired_clusters = np.diff(starts, append=len(cluster_of_pair)), cluster_of_pair[starts]
    others = {name: values for name, values in pairs.items() if name not in ("cluster", "row")}

    def pairs_of(part: Part) -> Columns:
        span_of = rows_of(part.indices, paired_clusters)
        spans = span_of[span_of >= 0]
        which = _ranges(starts[spans], counts[spans])
        cluster = np.repeat(np.flatnonzero(span_of >= 0).astype(np.int32), counts[spans])
        row = _places(pairs["row"][which], part.rows)

        is_needed = part.own_galaxies.copy()
        is_needed[row[(row >= 0) & part.own_clusters[cluster]]] = True
        kept = np.flatnonzero(row >= 0)
        kept = kept[is_needed[row[kept]]]
        return take(others, which[kept]) | {"cluster": cluster[kept], "row": row[kept]}

    return pairs_of


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """So many whole numbers from each start, one range after another."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)


def _places(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """As `rows_of`, but by a table, which is quicker for so many."""
    table = np.full(max(rows.max(initial=0), among.max(initial=0)) + 1, -1, np.int32)
    table[among] = np.arange(len(among))
    return table[rows]


def _measure_part(part: Part, setup: Setup, model: HaloModel | None, found: bool) -> Galaxies:
    """Rows and clusters are counted within the part, until the end."""
    survey, cosmology = part.survey, setup.cosmology
    clusters = part.clusters | {"central_row": rows_of(part.clusters["central_row"], part.rows)}
    own = np.flatnonzero(part.own_clusters & clusters["is_listed"])

    pairs = share(part.pairs, clusters["is_rival"], setup.card)
    hosted = assign_hosts(pairs, clusters)
    pairs = take(pairs, np.isin(pairs["cluster"], own))
    pairs["other_host"] = other_hosts(hosted, pairs, len(survey.z))

    listed, columns, tables = _diagnose(survey, clusters, own, pairs, setup)
    listed["flags"][overlaps(pairs, len(part.indices))[own]] |= catalogue.flag_bits(["overlap"])
    links = unlisted.find_links(pairs, clusters["is_listed"])
    pairs = {name: pairs[name] for name in pairs if name not in _NOT_KEPT} | columns

    environment = hosted
    if found:
        assigned = assign_haloes(survey, clusters, model, cosmology)
        listed |= describe_groups(survey, clusters["central_row"][own], assigned, cosmology)
        environment = with_haloes(hosted, assigned, survey.used)
    environment = take(environment, part.own_galaxies[environment["row"]])

    in_run = partial(_in_whole_run, part)
    tables = {title: in_run(table) for title, table in tables.items()}
    return Galaxies(in_run(pairs), in_run(environment), in_run(listed), in_run(links), tables)


def _in_whole_run(part: Part, columns: Columns) -> Columns:
    """The columns that point to a row or a cluster of the part, pointed to the run's. -1 stays."""
    rows, clusters = (np.append(x, -1).astype(np.int32) for x in (part.rows, part.indices))
    targets = dict.fromkeys(("row", "halo_id"), rows)
    targets |= dict.fromkeys(("cluster", "other_host", "host", "infalling_to"), clusters)
    return {name: targets[name][x] if name in targets else x for name, x in columns.items()}


def _diagnose(
    survey: Survey,
    clusters: Columns,
    which: np.ndarray,
    pairs: Columns,
    setup: Setup,
) -> tuple[Columns, Columns, dict[str, Columns]]:
    """Dispersions, caustics and substructure: columns of clusters and of pairs, and tables."""
    cosmology = setup.cosmology

    def task(i: int) -> Cluster:
        cluster = cluster_of(survey, pairs, span(pairs, i), clusters, i, cosmology)
        if not setup.caustic:
            return cluster
        fit, centre = cluster.fit, (clusters["ra"][i], clusters["dec"][i])
        angle = CAUSTIC_APERTURE / fit.mpc_per_radian(cosmology)
        depth = moved(fit.z, -_CAUSTIC_DEPTH), moved(fit.z, _CAUSTIC_DEPTH)
        cone = survey.measured_cone(*centre, angle, depth)
        return replace(cluster, surroundings=fit.field(cone, cosmology))

    measured = which[catalogue.has_mass(clusters)[which]].tolist()
    tasks = map(task, track(measured, "Measuring velocity dispersions"))
    batches = setup.in_batches(_diagnose_batch, tasks, (setup.options.seed, setup.caustic))
    findings = dict(zip(measured, (one for batch in batches for one in batch), strict=True))

    each = [findings.get(i) or Findings() for i in which.tolist()]
    listed = {"cluster": which}
    listed["flags"] = np.array([catalogue.flag_bits(one.flags) for one in each], np.uint32)
    for name, heading in cluster_columns(setup.caustic).items():
        values = [one.values.get(name, heading.missing) for one in each]
        listed[name] = np.array(values, type(heading.missing))
    count = len(pairs["row"])
    columns = {
        name: heading.blank(count) for name, heading in galaxy_columns(setup.caustic).items()
    }
    tables = {title: [dict.fromkeys(("cluster", *TABLES[title]), which[:0])] for title in TABLES}
    for i, found in findings.items():
        for name, of_galaxies in found.galaxies.items():
            columns[name][span(pairs, i)] = of_galaxies
        for title, table in found.tables.items():
            tables[title].append(table | {"cluster": np.full(len(table["radius"]), i)})
    return listed, columns, {title: concatenate(parts) for title, parts in tables.items()}


def _diagnose_batch(batch: list[Cluster], shared: tuple[int, bool]) -> list[Findings]:
    seed, caustic = shared
    return [diagnose(cluster, seed, caustic) for cluster in batch]
