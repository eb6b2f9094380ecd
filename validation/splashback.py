"""Splashback from counts: in an N-body box seen as a survey, with no dip, and in real surveys."""

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import outskirts
from outskirts.boundary.sample import shell_counts
from outskirts.radii.splashback import EDGES, FEWEST_CLUSTERS, DensityFit, fit_splashback
from outskirts.simulations.nbody import read_box
from outskirts.stack.counts import Rings
from outskirts.stack.sample import choose_clusters
from validation import observed
from validation.checks import Checks, data_parser
from validation.stack import radii

HEAVY = "log_m200m > 14"
R = np.geomspace(0.01, 14, 2000)
NO_DIP = {"NFW": 1 / (R * (R + 0.2) ** 2), "a power law": R**-2.2}
REAL = {
    "eco.csv.gz": {"features": "u_r", "stellar_mass": "log_mstar"},
    "sdss_equator.fits": {"features": "u - r", "magnitude": "r"},
    "sdss.csv.gz": {},
}


def in_3d(folder: Path) -> float:
    box = read_box(folder / "z0.00.hdf5")[0]
    heavy = box.clusters["m200m"] > 1e14
    fit = fit_splashback(*(x[heavy] for x in shell_counts(box, box.simulation.box_size)))
    print(f"{heavy.sum()} clusters in 3D: {fit.radius:.2f} ± {fit.radius_error:.2f} R200m")
    return fit.radius


def counted(run: outskirts.MembersResult) -> tuple[Rings, np.ndarray]:
    """The rings, and the counts and expectations (clusters, 2, rings) of the heavy clusters."""
    clusters = choose_clusters(run, HEAVY)[0]
    rings = Rings.count(run.catalogue, clusters, run.run.cosmology, run.run.found)
    return rings, np.stack(rings.tally(), axis=1)[rings.usable]


def check_views(
    title: str, views: list[tuple[Rings, np.ndarray]], truth: float, checks: Checks
) -> None:
    """Each view has its own observer. Samples as large as one are then drawn from them all."""
    rings, pool = views[0][0], np.concatenate([tallies for _, tallies in views])
    size, rng, full = len(pool) // len(views), np.random.default_rng(0), len(views) > 1
    each = [rings.fit(*tallies.swapaxes(0, 1), 0) for _, tallies in views]
    print(f"        each view: {', '.join(f'{f.radius:.2f} ± {f.radius_error:.2f}' for f in each)}")
    if not full:
        ratio, error = each[0].radius / truth, each[0].radius_error / truth
        checks.aim(title, "one view, less its error", ratio=ratio, offset=abs(ratio - 1) - error)
        return
    fits = [rings.fit(*rng.choice(pool, size).swapaxes(0, 1), k) for k in range(100)]
    ratio, error = np.array([(f.radius, f.radius_error) for f in fits if f.radius > 0]).T / truth
    checks.aim(
        title,
        clusters=size,
        radii_given=len(ratio),
        ratio=ratio.mean(),
        offset=abs(ratio.mean() - 1),
        scatter=ratio.std(),
        all_views_together=rings.fit(*pool.swapaxes(0, 1), 0).radius / truth,
    )
    coverage = np.mean(abs(ratio - 1) < error)
    checks.aim("Splashback's errors", title, error=error.mean(), coverage=coverage)
    show_small_stacks(rings, pool, truth)


def show_small_stacks(rings: Rings, pool: np.ndarray, truth: float) -> None:
    """With few clusters a dip is found partly by chance, and its radius can be far out."""
    rng = np.random.default_rng(2)
    fits = [rings.fit(*rng.choice(pool, 30).swapaxes(0, 1), k) for k in range(300)]
    ratio, error = np.array([(f.radius, f.radius_error) for f in fits if f.radius > 0]).T / truth
    pull = abs(ratio - 1) / error
    print(
        f"        30 clusters: {len(ratio) / len(fits):.0%} give a radius, {ratio.mean():.2f} ± "
        f"{ratio.std():.2f} of the truth, error {error.mean():.2f}; {np.mean(pull < 1):.0%} within "
        f"one error, {np.mean(pull > 3):.0%} beyond three"
    )


def check_nulls(run: outskirts.MembersResult, draws: int, checks: Checks) -> None:
    """The real clusters' sizes at random places: bare, and with galaxies planted around them."""
    clusters, survey, rng = choose_clusters(run, HEAVY)[0], run.catalogue, np.random.default_rng(1)
    fits: dict[str, list[DensityFit]] = {name: [] for name in ("Random centres", *NO_DIP)}
    for draw in range(draws):
        clusters["ra"], clusters["dec"] = survey.footprint.sample(len(clusters["z"]), rng)
        rings = Rings.count(survey, clusters, run.run.cosmology, False)
        counts, expected = (x[rings.usable] for x in rings.tally())
        fits["Random centres"].append(rings.fit(counts, expected, draw))
        rich = 200 * 4 / 3 * expected[:, 0] / (2 * rings.half_length * np.diff(EDGES**2)[0])
        for name, profile in NO_DIP.items():
            within = np.cumsum(profile * R**3)
            within /= np.interp(1, R, within)
            owner = np.repeat(np.arange(len(rich)), rng.poisson(rich * within[-1]))
            r = np.interp(rng.uniform(0, within[-1], len(owner)), within, R)
            projected = r * np.sqrt(1 - rng.random(len(r)) ** 2)
            planted = np.histogram2d(owner, projected, [np.arange(len(rich) + 1), EDGES])[0]
            fits[name].append(rings.fit(counts + planted, expected, draw))
    for case, found in fits.items():
        # A draw with too few clusters to stack shows nothing.
        quiet = [fit.n_clusters > 0 and np.isnan(fit.radius) for fit in found]
        checks.aim("No dip", case, no_radius=np.mean(quiet))


def show_real(file: Path, options: dict, checks: Checks) -> None:
    run = outskirts.find_clusters(file, jobs=1)
    for where in None, HEAVY:
        result = outskirts.stack_clusters(run, clusters_where=where, **options)
        found = result.summary()
        counted = found["cuts"][-1]["remaining"]
        print(f"{file.name}, {where or 'all'}: {found['n_clusters']} clusters, {counted} counted")
        print(f"        {radii(found)}; {found['reason']}; {found['r_splashback_reason']}")
        for row in found["bins"] if where is None else ():
            print(f"        from {row['log_mass_low']}, {row['n_clusters']} clusters: {radii(row)}")
        for name, feature in found["features"].items():
            groups = feature["preprocessing"]
            print(f"        {name}, in groups less alone: {groups['excess']} ± {groups['error']}")
        # The whole survey must give a radius. Its heavy clusters alone may be too few to stack.
        if where is None or counted >= FEWEST_CLUSTERS:
            checks.aim(
                "Splashback in real surveys",
                f"{file.name}, {where or 'all'}",
                radius=found["r_splashback"],
                error=found["r_splashback_error"],
            )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--box", default="nbody-full")
    parser.add_argument("--full", action="store_true", help="take the draws that the manual quotes")
    options, checks = parser.parse_args(), Checks("splashback")
    with threadpool_limits(1):
        truth, listed, found = in_3d(options.data / options.box), [], []
        for seed in range(8 if options.full else 1):
            seen = observed.survey(options.data, options.box, min_cluster_mass=1e14, seed=seed)
            run = observed.members(seen)
            listed.append(counted(run))
            again = outskirts.find_clusters(run.catalogue, cosmology=run.run.cosmology, jobs=1)
            found.append(counted(again))
        check_views("True centres", listed, truth, checks)
        check_views("The finder's centres", found, truth, checks)
        check_nulls(run, 100 if options.full else 4, checks)
        for name in list(REAL)[: None if options.full else 1]:
            show_real(options.data / "surveys" / name, REAL[name], checks)
    checks.finish()


if __name__ == "__main__":
    main()
