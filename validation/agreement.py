"""Do `observe`, `find` and `stack` give the radii that `boundary` does, on one box and feature?"""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from threadpoolctl import threadpool_limits

import outskirts
from outskirts import MembersResult, Selection
from outskirts.reports.page import with_error
from outskirts.simulations.catalogue import REGION
from outskirts.simulations.source import locate
from training import boxes
from training.stack import PLANTED, is_red, nearest_distance
from validation.checks import Checks, data_parser
from validation.planted import described

TOLERANCE = 0.12  # fractional
TOLERATED_ERRORS = 1.5
RADII = ("r_reach", "r0_pooled")
MASS_BINS = (13, 13.5, 14, 15.5)
ANY_GALAXY = Selection(min_stellar_mass=None, min_dm_mass=0)


def found_in(simulation: Any, carry: list[str]) -> MembersResult:
    seen = outskirts.observe_simulation(simulation, carry=carry, orbits=False, jobs=1)
    return outskirts.find_clusters(seen.galaxies, cosmology=seen.simulation.cosmology, jobs=1)


def compare(
    title: str, simulation: Any, run: MembersResult, features: str, **options: Any
) -> dict[str, dict[str, float]]:
    """Print both sides' radii, and return how well each radius agrees."""
    in_3d = outskirts.find_boundary(
        simulation, features=features, mass_bins=MASS_BINS, repeats=2, jobs=1, **options
    )
    on_sky = outskirts.stack_clusters(run, features=features, mass_bins=MASS_BINS)
    both = outskirts.compare_runs([in_3d, on_sky], names=["3D", "sky"])
    agreement = {each["radius"]: each for each in both.summary()["agreement"]}
    for radius, each in agreement.items():
        sides = [
            ", ".join(with_error(row[radius], row[f"{radius}_error"]) for row in side["bins"])
            for side in both.summary()["runs"]
        ]
        ratio = with_error(each["ratio"], each["ratio_error"])
        print(
            f"        {title}, {features}, {radius}: {sides[0]} in 3D; {sides[1]} on the sky; "
            f"ratio {ratio}, {each['sigmas']:.1f} sigma"
        )
    return agreement


def judge(case: str, agreement: dict[str, dict[str, float]], checks: Checks) -> None:
    for radius in RADII:
        found = agreement.get(radius, {})
        ratio, error = found.get("ratio", np.nan), found.get("ratio_error", np.nan)
        checks.aim(
            f"Sky against simulation, {radius}",
            case,
            ratio=ratio,
            error=error,
            offset_over_tolerance=abs(ratio - 1) / max(TOLERANCE, TOLERATED_ERRORS * error),
        )


def mock_universe(full: bool, checks: Checks) -> None:
    singles = ["colour", "ssfr", "gas_fraction"]
    with tempfile.TemporaryDirectory() as folder:
        path = outskirts.make_mock(folder, trees=False, starless=False).path
        run = found_in(path, singles)
        for features in [*singles, "colour,ssfr"] if full else ["colour,ssfr"]:
            judge(f"mock {features}", compare("Mock", path, run, features), checks)


def other_mock_universes() -> None:
    """One box's ratio is noisy, so show its mean and scatter over others."""
    ratios = []
    for seed in range(101, 112):
        with tempfile.TemporaryDirectory() as folder:
            path = outskirts.make_mock(folder, trees=False, starless=False, seed=seed).path
            found = compare(f"Mock {seed}", path, found_in(path, ["colour", "ssfr"]), "colour,ssfr")
        ratios.append([found[radius]["ratio"] for radius in RADII])
    for radius, each in zip(RADII, np.transpose(ratios), strict=True):
        print(f"        Other mocks, {radius}: {each.mean():.2f}, scatter {each.std(ddof=1):.2f}")


def planted(data: Path, checks: Checks) -> None:
    box = locate(data / boxes.SCORING).read(ANY_GALAXY)
    distance, rng = nearest_distance(box), np.random.default_rng(0)
    features = {f"red_{10 * radius:.0f}": is_red(distance, radius, rng) for radius in PLANTED}
    simulation = described(box, **features)
    run = found_in(simulation, list(features))
    for name in features:
        # With one feature, the networks do not enter the two radii, so one of them is enough.
        agreement = compare("Planted", simulation, run, name, selection=ANY_GALAXY, recipe="paper")
        judge(f"planted {name}", agreement, checks)


def mosaic(folder: Path) -> dict[str, Any]:
    """27 boxes of CAMELS side by side, as one volume in which clusters can be found.

    They are those of weak supernova feedback whose Omega_m is nearest to 0.3.
    """
    parameters = Table.read(folder / "parameters.csv")
    weak = parameters[parameters["A_SN1"] < 1]
    names = weak["name"][np.argsort(np.abs(weak["Omega_m"] - 0.3))[:27]]
    suite = locate([folder / f"{name}.toml" for name in names]).read(Selection())
    side = suite.simulation.box_size
    for columns in suite.galaxies, suite.clusters:
        _, box = np.unique(columns.pop(REGION), return_inverse=True)
        corner = side * np.transpose(np.unravel_index(box, (3, 3, 3)))
        columns["position"] = columns["position"] % side + corner
        columns["id"] = np.arange(len(box))
    return described(replace(suite, simulation=replace(suite.simulation, box_size=3 * side)))


def hydrodynamic(data: Path) -> None:
    """These are shown and not judged: `tng100-native` lacks small haloes, and CAMELS any M200."""
    features = ["gas_fraction", "ssfr"]
    for title, simulation in (
        ("TNG100", data / "tng100-native"),
        ("CAMELS", mosaic(data / "camels")),
    ):
        run = found_in(simulation, features)
        for name in features:
            compare(title, simulation, run, name)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--full", action="store_true", help="more features, and other simulations")
    options, checks = parser.parse_args(), Checks("agreement")
    with threadpool_limits(1):
        mock_universe(options.full, checks)
        if options.full:
            other_mock_universes()
            planted(options.data, checks)
            hydrodynamic(options.data)
    checks.finish()


if __name__ == "__main__":
    main()
