"""From a `members` run to stacked profiles and the observed transition radius."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from astropy.table import Table

from outskirts.boundary.digest import MassBin
from outskirts.boundary.network.splits import FEWEST_CLUSTERS
from outskirts.boundary.radius.layout import mass_edges, without_thin_top
from outskirts.boundary.radius.overview import splashback
from outskirts.clusters.populations.deproject import MIN_CLUSTERS, Bootstrap, controls
from outskirts.clusters.populations.places import once
from outskirts.clusters.result import MembersResult
from outskirts.core.cuts import Cut, apply_cuts, take
from outskirts.core.errors import check_seed, require
from outskirts.core.placeholders import without_placeholders
from outskirts.io.folder import PathLike
from outskirts.io.tables.expressions import compute
from outskirts.membership.orbits.pairs import BACKGROUND
from outskirts.report.result import provenance
from outskirts.report.warn import warns
from outskirts.stack import profiles
from outskirts.stack.gather import gather
from outskirts.stack.learn import learnt_score
from outskirts.stack.record import PHASE_EDGES, Stack, Trend
from outskirts.stack.result import StackResult
from outskirts.stack.transition import Transition, find_transitions

MAX_FEATURES = 12
_CENTRAL = 0.01  # R200m


@warns
def stack_clusters(
    run: PathLike | MembersResult,
    *,
    features: str | Sequence[str] = (),
    mass_bins: Sequence[float] | None = None,
    stellar_mass: str | None = None,
    magnitude: str | None = None,
    seed: int = 0,
) -> StackResult:
    """Stack observed clusters in R200m, and find where half of the galaxies are cluster-like.

    Parameters
    ----------
    run : path or MembersResult
        A result of `find_members`, or the folder that it was saved in.
    features : str or list of str
        Columns of its galaxies or expressions, such as ``"u - r"``; in one string, with commas
        between. By default the run's ``properties``. With none, only velocities are stacked.
    mass_bins : list of float, optional
        Edges in log10(M200m / Msun). By default every 0.5 dex that holds a cluster.
    stellar_mass, magnitude : str, optional
        Columns or expressions to hold fixed, as redshift always is. Give one for a flux-limited
        survey. By default ``stellar_mass`` is the run's.
    seed : int
        Of the resampling, and of the networks that combine several features.

    Returns
    -------
    StackResult
        A radius that the data cannot show is NaN, with the reason beside it.

    Examples
    --------
    >>> import numpy as np, outskirts
    >>> ra, dec, z = np.random.default_rng(0).normal([150, 2, 0.05], [0.1, 0.1, 0.002], (80, 3)).T
    >>> galaxies = {"ra": ra, "dec": dec, "z": z, "u": 20 - abs(dec - 2), "r": 18 + 0 * z}
    >>> run = outskirts.find_members(galaxies, ra=150, dec=2, z=0.05, caustic=False)
    >>> outskirts.stack_clusters(run, features="u - r").summary()["reason"]
    'the survey covers only the cores, out to ... R200m'
    """
    check_seed(seed)
    run = run if isinstance(run, MembersResult) else MembersResult.load(run)
    settings = run.provenance.settings
    names = list(dict.fromkeys(_split(features))) or settings["properties"]
    require(len(names) <= MAX_FEATURES, f"Give at most {MAX_FEATURES} features, not {len(names)}.")
    held = [name for name in (stellar_mass or settings["stellar_mass"], magnitude) if name]
    require(not set(names) & set(held), "A feature cannot be held fixed too: choose another.")
    edges = None if mass_bins is None else mass_edges(mass_bins, 1e8)
    table = run.galaxies[np.unique(run.galaxies["input_row"], return_index=True)[1]]
    values = {name: _read(table, name) for name in (*names, *held)}

    clusters, galaxies = gather(run)
    rows = np.searchsorted(table["input_row"], galaxies["input_row"])
    tests = {"counted under another cluster": once(rows, galaxies["classes"][:, BACKGROUND])}
    tests["at the centre, as a central galaxy is"] = galaxies["radius"] > _CENTRAL
    tests |= {f"no value of {name}": np.isfinite(column[rows]) for name, column in values.items()}
    keep, cuts = apply_cuts("galaxies", tests)
    require(keep.any(), f"No galaxy near a cluster has a value for each of {', '.join(values)}.")
    galaxies, values = take(galaxies, keep), take(values, rows[keep])
    cluster, radius, shells = galaxies["cluster"], galaxies["radius"], galaxies["shells"]
    place = clusters["z"][cluster], galaxies["velocity"], galaxies["classes"][:, BACKGROUND]
    terms = controls(*place, *(values[name] for name in held))
    sample = Bootstrap.of(terms, galaxies["weight"], cluster, seed)

    log_mass = clusters["log_m200m"]
    usual = np.arange(log_mass.min() // 0.5, log_mass.max() // 0.5 + 2) / 2
    edges = without_thin_top(edges or usual.tolist(), 10**log_mass)
    in_bin = [(log_mass >= low) & (log_mass < high) for low, high in pairwise(edges)]
    groups = [inside[cluster] for inside in in_bin]
    count = len(np.unique(cluster))
    dex = np.mean(clusters["log_m200m_error"]) / np.sqrt(count) if count < MIN_CLUSTERS else 0
    find = partial(find_transitions, sample, shells, scale_error=dex * np.log(10) / 3)
    if len(names) > 1:
        score = learnt_score([values[name] for name in names], shells, cluster, seed)
        why = f"combining features takes {FEWEST_CLUSTERS} well-sampled clusters; see each alone"
    else:
        score, why = values[names[0]] if names else None, "no feature was given in `features`"
    whole, *by_mass = (
        [Transition(reason=why)] * len(edges) if score is None else find(score, radius, groups)
    )
    each = {
        name: Trend(
            bool(np.isin(values[name], (0, 1)).all()),
            profiles.feature_profiles(sample, galaxies, values[name]),
            whole if len(names) == 1 else find(values[name], radius)[0],
        )
        for name in names
    }

    bins = tuple(map(_mass_bin, pairwise(edges), (log_mass[i] for i in in_bin), by_mass))
    clusters["n_galaxies"] = np.bincount(cluster, minlength=len(log_mass))
    stack = Stack(
        source=run.run.source,
        mock=run.mock,
        clusters=Table(clusters, units={"r200m": "Mpc"}),
        cuts=(Cut("clusters", "no mass", len(run.clusters) - len(log_mass), len(log_mass)), *cuts),
        controls=("redshift", *held),
        transition=whole,
        bins=bins,
        splashback=splashback(bins, float(np.median(clusters["z"])), run.run.cosmology),
        features=each,
        dispersions=profiles.dispersions(sample, galaxies),
        phase_space=np.histogram2d(radius, galaxies["speed"], PHASE_EDGES, weights=sample.weight)[
            0
        ],
    )
    chosen = {"features": names, "mass_bins": edges, "controls": stack.controls}
    return StackResult(provenance(chosen, seed, (run.provenance, values)), stack)


def _read(table: Table, formula: str) -> np.ndarray:
    values, columns = compute(table, formula, without_placeholders)
    added = table.colnames[table.colnames.index("input_row") :]
    ours = [name for name in columns if name in added and table[name].description]
    require(not ours, f"{', '.join(ours)} is made from the positions: its trend would be circular.")
    return values


def _split(features: str | Sequence[str]) -> list[str]:
    """Commas inside brackets belong to an expression."""
    if not isinstance(features, str):
        return list(features)
    parts: list[str] = []
    for part in features.split(","):
        if parts and sum(map(parts[-1].count, "([")) > sum(map(parts[-1].count, ")]")):
            part = f"{parts.pop()},{part}"
        parts.append(part)
    return [part.strip() for part in parts if part.strip()]


def _mass_bin(edges: tuple[float, float], log_mass: np.ndarray, found: Transition) -> MassBin:
    median = float(np.median(log_mass)) if len(log_mass) else np.nan
    radii = {name: x for name, x in found.numbers().items() if name not in ("auroc", "sigmas")}
    return MassBin(*edges, median, len(log_mass), **radii)
