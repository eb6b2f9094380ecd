"""The observed transition radius: planted in an N-body box, in the mock universe, and in SDSS."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.special import expit
from threadpoolctl import threadpool_limits

import outskirts
from outskirts.clusters.populations.deproject import Bootstrap, controls
from outskirts.clusters.result import MembersResult
from outskirts.core.cuts import Columns, take
from outskirts.stack.gather import gather
from outskirts.stack.transition import Transition, find_transitions
from validation import patches
from validation.checks import Checks, data_parser

PLANTED = (0.8, 1.4, 2.2)
FLUX_LIMIT = 17.77
FIELD_OF_VIEW = np.radians(0.6)  # the same for all, so that near clusters are seen less far out


def placed(run: MembersResult, galaxies: Table) -> Columns:
    """The run's galaxies as `stack` places them, with their true columns."""
    clusters, found = gather(run)
    truth = {name: np.asarray(galaxies[name])[found["input_row"]] for name in galaxies.colnames}
    return truth | found | {"cluster_z": clusters["z"][found["cluster"]]}


def some(
    run: MembersResult, galaxies: Table, everyone: Columns, count: int, rng: np.random.Generator
) -> Columns:
    """A draw of clusters. A small one is placed afresh, since its masses set their own prior."""
    if count >= 100:
        chosen = rng.choice(np.unique(everyone["cluster"]), count, replace=False)
        return take(everyone, np.flatnonzero(np.isin(everyone["cluster"], chosen)))
    table = run.clusters.copy()
    table["log_m200c"][rng.permutation(np.flatnonzero(table["log_m200c"] > 0))[count:]] = np.nan
    return placed(replace(run, clusters=table), galaxies)


def measure(seen: Columns, values: np.ndarray, *held: np.ndarray, z: bool = True) -> Transition:
    terms = controls(seen["cluster_z"], seen["velocity"], seen["classes"][:, 2], *held)
    sample = Bootstrap.of(terms * z, seen["weight"], seen["cluster"], 0)
    return find_transitions(sample, seen["shells"], values.astype(float), seen["radius"])[0]


def check_box(folder: Path, draws: int, checks: Checks) -> None:
    listed, galaxies = patches.survey(folder)
    run, rng = patches.members(listed, galaxies), np.random.default_rng(1)
    everyone = placed(run, galaxies)
    print(f"{everyone['cluster'].max() + 1} fields with a mass, {len(everyone['z']):,} galaxies")
    for count in 200, 30:
        found, null = [], []
        for _ in range(draws):
            seen = some(run, galaxies, everyone, count, rng)
            dice = rng.random((len(PLANTED) + 1, len(seen["z"])))
            for planted, die in zip(PLANTED, dice, strict=False):
                one = measure(seen, die < 0.2 + 0.6 * expit(4 * np.log(planted / seen["true_r3d"])))
                found.append((one.r0 / planted, one.r0_error / planted))
            null.append(measure(seen, dice[-1]).r0)
        ratio, error = np.reshape(found, (draws, len(PLANTED), 2)).T
        held = np.abs(ratio - 1) < error
        for k, planted in enumerate(PLANTED):
            figure = (
                f"found / planted {np.nanmean(ratio[k]):.3f}, scatter {np.nanstd(ratio[k]):.3f}, "
                f"error {np.nanmean(error[k]):.3f}, which holds {held[k].mean():.0%}; "
                f"no radius in {np.isnan(ratio[k]).mean():.0%}"
            )
            met = abs(np.nanmean(ratio[k]) - 1) < (0.1 if count == 200 else 0.14)
            checks.require(f"Planted at {planted}, {count} clusters", figure, met)
        checks.require("Errors hold the truth", f"{held.mean():.0%}", 0.25 <= held.mean() <= 0.85)
        quiet = np.isnan(null).mean()
        checks.require(f"No trend, {count} clusters", f"no radius in {quiet:.0%}", quiet >= 0.95)

    bright = galaxies[(galaxies["magnitude"] < FLUX_LIMIT) & (galaxies["angle"] < FIELD_OF_VIEW)]
    run = patches.members(listed, bright)
    everyone = placed(run, bright)
    for count in 200, 30:
        rows = []
        for _ in range(draws):
            seen = some(run, bright, everyone, count, rng)
            red = rng.random(len(seen["z"])) < expit(2 * np.log(seen["luminosity"] / 0.5))
            colour = 1.6 + 0.9 * red + 4 * seen["z"] + rng.normal(0, 0.2, len(red))
            ways = measure(seen, colour, seen["magnitude"]), measure(seen, colour)
            rows.append([*ways, measure(seen, colour, z=False)])
        quiet = np.isnan([[one.r0 for one in row] for row in rows]).mean(axis=0)
        significant = np.mean([[one.sigmas > 3 for one in row] for row in rows], axis=0)
        figure = ", ".join(
            f"{q:.0%} (a 3σ trend in {s:.0%}) holding {name}"
            for q, s, name in zip(quiet, significant, ("both", "redshift", "nothing"), strict=True)
        )
        name = f"No trend, flux limit, {count} clusters: no radius in"
        checks.require(name, figure, quiet[:2].min() >= 0.95)


def check_mock(checks: Checks) -> None:
    with tempfile.TemporaryDirectory() as folder:
        mock = outskirts.make_mock(folder, trees=False, starless=False)
        edges, features = [13.5, 15.5], "colour,ssfr"
        inside = outskirts.find_boundary(
            mock.path, features=features, mass_bins=edges, repeats=2, jobs=1
        ).summary()["bins"][0]
    run = outskirts.find_members(mock.survey[0], clusters=mock.survey[1], jobs=1)
    seen = outskirts.stack_clusters(run, features="colour,log_ssfr").summary()
    for name, found in {"boundary": inside, "stack": seen}.items():
        print(f"Mock universe, {name}: {found['n_clusters']} clusters, {radii(found)}")
    ratio = seen["r0"] / inside["r0"]
    checks.require("Mock universe, stack over boundary", f"{ratio:.3f}", abs(ratio - 1) < 0.2)


def radii(found: dict) -> str:
    names = "r0", "r0_error", "r0_low", "r0_high", "r_reach", "r_reach_error", "auroc", "sigmas"
    numbers = ", ".join(f"{n} {found[n]:.2f}" for n in names if found.get(n) is not None)
    return f"{numbers}; {found['reason']}" if found["reason"] else numbers


def show_sdss(data: Path) -> None:
    listed = data / "surveys" / "sdss_equator_clusters.csv"
    run = outskirts.find_members(data / "surveys" / "sdss_equator.fits", clusters=listed, jobs=1)
    for feature, magnitude in ("u - r", "r"), ("u - r", None), ("u - r > 2.22", "r"):
        result = outskirts.stack_clusters(run, features=feature, magnitude=magnitude)
        found, deep = result.summary(), result.stack.features[feature].profiles["r3d"]
        print(f"SDSS, {feature} at fixed {found['controls']}: {radii(found)}")
        print(f"    {found['n_clusters']} clusters, {found['n_galaxies']} galaxies")
        for at in np.abs(np.log(deep.x / [[0.3], [1], [3], [10]])).argmin(axis=1):
            print(f"    at {deep.x[at]:.1f} R200m: {deep.mean[at]:.2f} ± {deep.error[at]:.2f}")
        for row in found["bins"]:
            print(f"    from {row['log_mass_low']}, {row['n_clusters']} clusters: {radii(row)}")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--box", default="nbody")
    options, checks = parser.parse_args(), Checks()
    with threadpool_limits(1):
        check_box(options.data / options.box, options.draws, checks)
        check_mock(checks)
        show_sdss(options.data)
    checks.finish()


if __name__ == "__main__":
    main()
