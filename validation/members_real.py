"""Observed clusters, beside published dispersions and masses that were measured in other ways.

Run as ``python -m validation.members_real DATA``.
"""

from pathlib import Path

import numpy as np
from astropy.table import Row, Table
from scipy.spatial.transform import Rotation

from outskirts import Survey, find_members
from outskirts.core.sphere import directions
from outskirts.report.page import number, with_error
from outskirts.survey.sky import moved
from validation.checks import Checks, data_parser
from validation.fields import FIELDS, LCS_CLUSTERS, LCS_COLUMNS, LCS_FILE, Field
from validation.network import ENDS, Errors

SIGMA_TOLERANCE = {"Coma": 0.15, "A1367": 0.15, "A2063": 0.15, "A2199": 0.15, "A2219": 0.25}
SIGMA_TOLERANCE |= {"A2255": 0.15, "A2670": 0.15}
# Published log M200c, and the most of our errors that it may lie away. A2219's 32 galaxies have a
# dispersion a fifth above the published one.
REACHES = {"Coma": (15.0, 1), "Coma (SDSS)": (15.0, 1), "A2219": (15.23, 2)}
STEADY = 0.03  # dex


def fit(galaxies: Table, clusters: Table | dict) -> Table:
    return find_members(galaxies, clusters=clusters, caustic=False, jobs=1).clusters


def masses(clusters: Table, suffix: str = "") -> np.ndarray:
    return np.ma.filled(clusters[f"log_m200c{suffix}"], np.nan)


def show(name: str, cluster: Row, sigma: float | None, log_mass: float | None) -> None:
    cells = [
        name,
        f"{cluster['z']:.4f}",
        f"{cluster['n_sigma']}",
        with_error(cluster["sigma"], cluster["sigma_error"], 0),
        number(sigma, 0),
        "{:.2f} ({:.2f}–{:.2f})".format(*(cluster[f"log_m200c{s}"] for s in ("", "_p16", "_p84"))),
        number(cluster["log_m200c_sigma"]),
        number(log_mass),
        str(cluster["flags"]).replace(",", ", "),
    ]
    print(f"| {' | '.join(cells)} |")


def turned(table: Table) -> Table:
    """The same table on a sky that has been turned about a skew axis."""
    turn = Rotation.from_rotvec([0.7, -1.1, 0.4])
    x, y, z = turn.apply(directions(np.array(table["ra"]), np.array(table["dec"]))).T
    table = table.copy()
    table["ra"], table["dec"] = np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arcsin(z))
    return table


def steadiness(galaxies: Table, clusters: Table, rng: np.random.Generator) -> np.ndarray:
    """For each cluster that is found: how its mass changes when nothing that matters does.

    The columns are the largest change with the rough redshift, the change with the order of the
    rows and a turn of the sky, and a random quarter's change over its own error.
    """
    base = fit(galaxies, clusters)
    changes = []
    for slip in -1500, 1500:
        rough = clusters.copy()
        rough["z"] = moved(np.array(base["z"]), slip)
        changes.append(masses(fit(galaxies, rough)) - masses(base))
    shuffled = fit(turned(galaxies[rng.permutation(len(galaxies))]), turned(clusters))
    quarter = fit(galaxies[rng.random(len(galaxies)) < 0.25], clusters)
    error = (masses(quarter, "_p84") - masses(quarter, "_p16")) / 2
    columns = np.abs(changes).max(axis=0), abs(masses(shuffled) - masses(base))
    return np.c_[*columns, (masses(quarter) - masses(base)) / error][np.isfinite(masses(base))]


def one_field(field: Field, folder: Path, rng: np.random.Generator) -> tuple[Row, np.ndarray, bool]:
    """Its row, its `steadiness`, and whether it is found with no redshift given."""
    options = {"ra": field.ra, "dec": field.dec, "columns": field.columns, "where": field.where}
    result = find_members(folder / field.file, z=field.z, caustic=False, **options)
    cluster, read = result.clusters[0], result.galaxies
    blind = find_members(folder / field.file, caustic=False, **options).clusters[0]
    read = read[np.isfinite(np.ma.filled(read["p_orbiting"], np.nan))]
    z = moved(cluster["z"], np.array(read["outskirts_velocity"], float))
    galaxies = Table({"ra": read["outskirts_ra"], "dec": read["outskirts_dec"], "z": z})
    centre = Table({"ra": [field.ra], "dec": [field.dec], "z": [field.z]})
    same = bool(abs(blind["log_m200c"] - cluster["log_m200c"]) < STEADY)
    return cluster, steadiness(galaxies, centre, rng), same


def against(checks: Checks, name: str, found: Table, reference: np.ndarray) -> tuple[float, ...]:
    """The median and the scatter of the differences in log mass, and the correlation."""
    both = np.isfinite(masses(found) + reference)
    ours, theirs = masses(found)[both], reference[both]
    missed = np.array(["no_cluster" in str(flags) for flags in found["flags"]])
    figure = f"{missed.sum()} of {len(found)}; {np.isnan(masses(found)).sum()} have no mass"
    checks.require(f"{name}: no_cluster", figure, missed.mean() <= 0.04)
    return np.median(ours - theirs), np.std(ours - theirs), np.corrcoef(ours, theirs)[0, 1]


def surveys(checks: Checks, folder: Path, rng: np.random.Generator) -> tuple[Row, list]:
    """HeCS and SDSS. Returns Coma's row in SDSS, and each survey's `steadiness`."""
    references, steady = Table.read(folder / "reference_masses.csv"), []
    for name, file, column, most_scatter, least_correlation in (
        ("HeCS against Planck", "hecs.csv", "sz", 0.11, 0.85),
        ("SDSS against X-rays", "sdss.csv.gz", "xray", 0.32, 0.55),
    ):
        galaxies = Table.read(folder / file, format="ascii.csv")["ra", "dec", "z"]
        clusters = Table.read(folder / f"{file.split('.')[0]}_clusters.csv")
        known = dict(zip(references["name"], np.ma.filled(references[column], np.nan), strict=True))
        reference = np.array([known[cluster] for cluster in clusters["name"]])
        median, scatter, correlation = against(checks, name, fit(galaxies, clusters), reference)
        figure = f"median {median:+.3f}, scatter {scatter:.3f} dex, correlation {correlation:.2f}"
        met = scatter <= most_scatter and correlation >= least_correlation and 0 <= median <= 0.2
        checks.require(name, figure, met)
        steady.append(steadiness(galaxies, clusters, rng))
    coma = FIELDS[0]
    return fit(galaxies, {"ra": [coma.ra], "dec": [coma.dec], "z": [coma.z]})[0], steady


def cut_through(checks: Checks, folder: Path) -> None:
    """Each HeCS field ends at a redshift of its own, so the file as a whole shows no limit."""
    galaxies = Table.read(folder / "hecs.csv")["ra", "dec", "z"]
    clusters = Table.read(folder / "hecs_clusters.csv")
    whole = fit(galaxies, clusters)
    seen, centres = (
        directions(np.array(t["ra"]), np.array(t["dec"])) for t in (galaxies, clusters)
    )
    z = np.array(whole["z"])[(seen @ centres.T).argmax(axis=1)]
    for side, speed in (1, 0), (1, 300), (-1, 0), (-1, -300):
        cut = fit(galaxies[side * (galaxies["z"] - moved(z, speed)) < 0], clusters)
        errors = Errors(masses(whole), np.transpose([masses(cut, end) for end in ENDS]))
        flagged = np.array(["at_edge" in str(flags) for flags in cut["flags"]])
        silent = np.mean(errors.far_out & ~flagged)
        figure = f"{errors}, at_edge {flagged.mean():.0%}; far out and silent {silent:.0%}"
        name = f"HeCS without what lies {'above' if side > 0 else 'below'} {speed:+} km/s"
        checks.require(name, figure, silent <= 0.05)
    wrongly = np.mean(["at_edge" in str(flags) for flags in whole["flags"]])
    checks.require("HeCS, at_edge without a cut", f"{wrongly:.0%}", wrongly <= 0.1)


def traps(checks: Checks, data: Path) -> None:
    """Fields on which a mass that looks right would be wrong."""

    def one(source: object, ra: float, dec: float, z: float | None, **options: object) -> Row:
        return find_members(source, ra=ra, dec=dec, z=z, caustic=False, **options).clusters[0]

    sdss, a2063 = Survey.read(data / "surveys" / "sdss.csv.gz"), FIELDS[2]
    young = one(data / "fields" / a2063.file, a2063.ra, a2063.dec, a2063.z, where="HAEW > 3")
    for name, cluster, flag in (
        ("A1767, beyond the limit of SDSS", one(sdss, 204.025, 59.208, 0.0701), "at_edge"),
        ("A2063's star-forming galaxies", young, "star_forming"),
        ("a fit that moves", one(sdss, 124.8837, 56.5811, 0.0394), "redshift_moved"),
    ):
        figure = "{1:.2f} ({0:.2f} to {2:.2f})".format(*(cluster[f"log_m200c{e}"] for e in ENDS))
        checks.require(name, f"{figure}; {cluster['flags']}", flag in cluster["flags"])
    nearby = Survey.read(data / "misread" / "nearby_cluster.csv")
    found = [one(nearby, 150, 2, z) for z in (None, -0.001, 0.001, 0.003, 0.008)]
    spread = np.ptp([cluster["log_m200c"] for cluster in found])
    met = spread < STEADY and all("too_near" in cluster["flags"] for cluster in found)
    checks.require("a nearby cluster, for any z or none", f"within {spread:.3f} dex", met)


def local_cluster_survey(folder: Path) -> None:
    result = find_members(folder / LCS_FILE, clusters=LCS_CLUSTERS, columns=LCS_COLUMNS)
    for cluster in result.clusters:
        own = np.strings.strip(result.galaxies["CLUSTER"]) == cluster["name"]
        show(f"{cluster['name']} (LCS)", cluster, result.galaxies["CLUSTER_SIGMA"][own][0], None)


def shapley(checks: Checks, data: Path) -> None:
    field, clusters = FIELDS[-1], data / "surveys" / "shapley_clusters.csv"
    result = find_members(data / "fields" / field.file, clusters=clusters, columns=field.columns)
    found = {cluster["name"]: cluster for cluster in result.clusters}
    for name in "A3558", "A3562", "SC1327-312", "SC1329-313":
        show(f"{name} (Shapley's list)", found[name], None, None)
    less = found["A3558"]["log_m200c"] - found["SC1327-312"]["log_m200c"]
    checks.require("A3558 less the group beside it", f"{less:+.2f} dex", less > 0)
    orbiting = np.nan_to_num(np.ma.filled(result.galaxies["p_orbiting"], 0))
    most = np.bincount(result.galaxies["input_row"], orbiting).max()
    checks.require("p_orbiting, summed over clusters", f"at most {most:.4f}", most < 1 + 1e-5)


def require_steady(checks: Checks, name: str, changes: np.ndarray, allowed: float) -> None:
    rough, turn, quarter = changes.T
    for what, change in ("the rough z", rough), ("row order and rotation", turn):
        moves = ~(change <= STEADY)
        figure = f"{moves.sum()} of {len(change)} move by {STEADY}; most {np.nanmax(change):.4f}"
        checks.require(f"{name}, {what}", figure, moves.mean() <= allowed)
    pull = quarter[np.isfinite(quarter)]
    within = np.mean(abs(pull) < 1)
    figure = f"{len(pull)} found, {within:.0%} within their error; largest {abs(pull).max():.1f}"
    checks.require(f"{name}, a random quarter", figure, within >= 0.6)


def main() -> None:
    data, checks, rng = data_parser(__doc__).parse_args().data, Checks(), np.random.default_rng(0)
    print("| Field | z | Galaxies | σ | Reference | log M200c | From σ | Published | Flags |")
    found, steady, blind = {}, [], []
    for field in FIELDS:
        found[field.name], changes, same = one_field(field, data / "fields", rng)
        show(field.name, found[field.name], field.sigma, field.log_mass)
        steady.append(changes)
        blind.append(same)
    local_cluster_survey(data / "fields")
    shapley(checks, data)
    cut_through(checks, data / "surveys")
    traps(checks, data)
    found["Coma (SDSS)"], in_surveys = surveys(checks, data / "surveys", rng)
    show("Coma (SDSS)", found["Coma (SDSS)"], FIELDS[0].sigma, None)

    for field in FIELDS:
        if field.name in SIGMA_TOLERANCE:
            excess = found[field.name]["sigma"] / field.sigma - 1
            met = abs(excess) < SIGMA_TOLERANCE[field.name]
            checks.require(f"{field.name}'s sigma", f"{excess:+.1%}", met)
    for name, (log_mass, errors) in REACHES.items():
        ends = np.array([found[name][f"log_m200c{end}"] for end in ENDS])
        low, _, high = ends[1] + errors * (ends - ends[1])
        figure, met = f"{ends[0]:.2f} to {ends[2]:.2f}", ends[0] <= log_mass <= ends[2]
        checks.aim(f"{name}'s interval reaches {log_mass}", figure, met, low <= log_mass <= high)
    checks.require("the same with no z given", f"{sum(blind)} of {len(blind)}", all(blind))
    require_steady(checks, "single fields", np.vstack(steady), 0)
    require_steady(checks, "HeCS and SDSS", np.vstack(in_surveys), 0.04)
    for name, sigma in ("sparse_hot_core", 1300), ("foreground_group_in_core", 1101):
        path = data / "awkward" / f"{name}.csv"
        measured = find_members(path, ra=150, dec=2, z=0.25, caustic=False).clusters["sigma"]
        measured = np.ma.filled(measured, np.nan)[0]
        figure = f"sigma {measured:.0f} for {sigma}"
        checks.require(name, figure, abs(measured / sigma - 1) < 0.25)
    checks.finish()


if __name__ == "__main__":
    main()
