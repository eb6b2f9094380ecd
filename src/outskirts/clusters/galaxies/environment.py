"""Each galaxy's one place among all the clusters: its host, and what it is falling towards."""

from dataclasses import dataclass

import numpy as np
from astropy.table import MaskedColumn, Table

from outskirts.clusters.tables import named, with_our_columns
from outskirts.core import flags
from outskirts.core.cuts import Columns, take
from outskirts.io.tables.headings import Heading
from outskirts.survey.survey import Survey

_LIKELY = 0.5  # a cluster is named from this probability
_NEGLIGIBLE = 1e-3  # the chance of being a member, below which a pair is passed over
_CENTRAL = 0.03  # Mpc: a galaxy this near to its host's centre is at it
_HEADINGS = {
    "input_row": Heading("The row in the input, from 0"),
    "outskirts_flags": Heading("Why the row has no probabilities"),
    "host": Heading("The cluster or group that it probably lies in", missing=-1),
    "p_host": Heading("Probability of lying inside the R200m of the likeliest host", missing=0),
    "host_log_m200c": Heading("log10 M200c / Msun of the host"),
    "is_central": Heading("Whether it is the galaxy at the host's centre", missing=False),
    "infalling_to": Heading(
        "The cluster to which it is probably bound, from outside its R200m", missing=-1
    ),
    "p_infalling": Heading(
        "Probability of being on a first infall, and outside every R200m", missing=0
    ),
    "p_backsplash": Heading(
        "Probability of having passed through a cluster, and left every R200m", missing=0
    ),
    "r3d": Heading("Median 3D radius in the R200m of the host, or else of infalling_to"),
}
_HALO_HEADINGS = {
    "halo_id": Heading("Its halo, as the input_row of that halo's central galaxy", missing=-1),
    "halo_log_m200c": Heading("log10 M200c / Msun of its halo"),
    "halo_log_m200c_error": Heading("Half of its 68% interval"),
    "p_satellite": Heading("Probability of being a satellite, and not a halo's central"),
    "r_projected": Heading("Projected distance from its halo's centre, physical", "Mpc"),
    "velocity": Heading("Line-of-sight velocity in its halo's frame", "km/s"),
}


@dataclass(frozen=True)
class Hosts:
    """``columns`` have a value for each of the survey's ``rows`` that may belong to a halo.

    Those that name a cluster hold its index in ``names`` and ``log_m200c``, or -1.
    """

    names: np.ndarray
    log_m200c: np.ndarray
    rows: np.ndarray
    columns: dict[str, np.ndarray]

    def table(self, survey: Survey, which: slice = slice(None)) -> Table:
        """The table ``environment``, for these rows of the survey."""
        start, stop, _ = which.indices(len(survey.z))
        held = slice(*self.rows.searchsorted(np.array([start, stop], self.rows.dtype)))
        added = _at_rows(take(self.columns, held), self.rows[held] - start, stop - start)
        raised = flags.as_text(take(survey.unused, which), stop - start)
        for name in ("p_host", "p_infalling", "p_backsplash"):
            added[name][raised != ""] = np.nan
        added |= {
            "input_row": np.arange(start, stop),
            "outskirts_flags": raised,
            "host": named(self.names, added["host"]),
            "host_log_m200c": np.append(self.log_m200c, np.nan).astype(np.float32)[added["host"]],
            "infalling_to": named(self.names, added["infalling_to"]),
        }
        if "halo_id" not in added:
            return with_our_columns(survey.table[which], added, _HEADINGS)
        table = with_our_columns(survey.table[which], added, _HEADINGS | _HALO_HEADINGS)
        table["halo_id"] = MaskedColumn(table["halo_id"], mask=added["halo_id"] < 0, dtype=int)
        return table


def with_haloes(hosted: Columns, assigned: Columns, used: np.ndarray) -> Columns:
    """Both kinds of column, for each row that is ``used``. One that is in no halo is its own."""
    both = {"row": np.arange(len(used))}
    for columns in hosted, assigned:
        values = {name: x for name, x in columns.items() if name != "row"}
        both |= _at_rows(values, columns["row"], len(used))
    both["halo_id"] = np.where(both["halo_id"] < 0, both["row"], both["halo_id"])
    return take(both, used)


def other_hosts(hosted: Columns, pairs: Columns, count: int) -> np.ndarray:
    """Each pair's host where that is not its cluster, in a survey of this many rows."""
    host = _at_rows({"host": hosted["host"]}, hosted["row"], count)["host"][pairs["row"]]
    return np.where(host == pairs["cluster"], -1, host)


def assign_hosts(pairs: Columns, clusters: Columns) -> Columns:
    """A galaxy is inside a host's R200m, on a first infall, a backsplash galaxy, or none of these.

    A galaxy with a host can fall only towards a heavier cluster.

    Each cluster gives its own probabilities of these. Those of being inside are scaled down
    together if they pass 1, and the others are taken given that the galaxy is inside no cluster.
    A galaxy that may be its host's central has its distance ``from_centre``.
    """
    log_m200c, central_row = clusters["log_m200c"], clusters["central_row"]

    # For each pair that matters.
    kept = np.flatnonzero(pairs["is_slow"] & (pairs["p_background"] < 1 - _NEGLIGIBLE))
    rows, galaxy = np.unique(pairs["row"][kept], return_inverse=True)
    cluster, radius = pairs["cluster"][kept], pairs["outskirts_radius"][kept]
    p_member = 1 - pairs["p_background"][kept]
    p_backsplash = np.nan_to_num(pairs["p_backsplash"][kept])
    p_inside = np.nan_to_num(pairs["p_inside"][kept])
    p_inside = np.clip(p_inside, 0, np.maximum(p_member - p_backsplash, 0))
    p_outside = np.maximum(1 - p_inside, 1e-3)
    p_infalling = np.maximum(p_member - p_backsplash - p_inside, 0) / p_outside
    p_backsplash = p_backsplash / p_outside

    # For each galaxy. `host_pair` and `infall_pair` are the pairs that decide.
    p_hosted = np.bincount(galaxy, p_inside, len(rows))
    p_unhosted = np.maximum(1 - p_hosted, 0)
    host_pair = _highest(galaxy, p_inside)
    host = np.where(p_hosted >= _LIKELY, cluster[host_pair], -1)
    host_mass = np.where(host >= 0, log_m200c[host], -np.inf)
    is_heavier = log_m200c[cluster] > host_mass[galaxy]
    is_bound = is_heavier & (p_infalling + p_backsplash >= _LIKELY)
    priority = np.where(is_bound, np.float32(1), np.float32(0))  # a bound pair comes first
    infall_pair = _highest(galaxy, p_infalling + p_backsplash + priority)
    backsplash = np.minimum(p_backsplash[_highest(galaxy, p_backsplash)], 1)

    at_centre = (central_row[cluster[host_pair]] == rows) | (radius[host_pair] < _CENTRAL)

    probabilities = {
        "p_host": p_inside[host_pair] / np.maximum(p_hosted, 1),
        "p_infalling": p_unhosted * np.minimum(p_infalling[infall_pair], 1 - backsplash),
        "p_backsplash": p_unhosted * backsplash,
    }
    # A hair less, so that rounding never takes their sum past 1.
    columns = {name: (p * (1 - 1e-6)).astype(np.float32) for name, p in probabilities.items()}
    r3d, falls_in = pairs["r3d"][kept], is_bound[infall_pair]
    return columns | {
        "row": rows,
        "host": host,
        "from_centre": np.where((host >= 0) & at_centre, radius[host_pair], np.nan),
        "infalling_to": np.where(falls_in, cluster[infall_pair], -1),
        "r3d": np.select([host >= 0, falls_in], [r3d[host_pair], r3d[infall_pair]], np.nan),
    }


def with_centrals(environment: Columns) -> Columns:
    """Of the galaxies that `assign_hosts` found at a host's centre, the nearest ``is_central``.

    They may lie in different tiles, so this takes the whole survey's.
    """
    columns = dict(environment)
    from_centre = np.asarray(columns.pop("from_centre"))
    candidates = np.flatnonzero(np.isfinite(from_centre))
    is_central = np.zeros(len(from_centre), bool)
    is_central[candidates[_highest(columns["host"][candidates], -from_centre[candidates])]] = True
    return columns | {"is_central": is_central}


def _at_rows(columns: Columns, rows: np.ndarray, count: int) -> Columns:
    """Longer columns, which have these values at these rows and are blank elsewhere."""
    headings, longer = _HEADINGS | _HALO_HEADINGS | {"from_centre": Heading("", "Mpc")}, {}
    for name, values in columns.items():
        longer[name] = np.full(count, headings[name].missing, values.dtype)
        longer[name][rows] = values
    return longer


def _highest(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each group that has any values, in order, the index of its highest."""
    top = np.full(group.max(initial=-1) + 1, -np.inf, values.dtype)
    np.maximum.at(top, group, values)
    first, places = np.full(len(top), len(group)), np.flatnonzero(values == top[group])
    np.minimum.at(first, group[places], places)
    return first[first < len(group)]
