"""The group finder beside Nessie (arXiv:2509.13647), and the time and memory of ``find``.

Run as ``python -m benchmarks.find DATA [--only PART]``, after ``pip install nessie-py``.
"""

import argparse
import importlib.util
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from benchmarks import measure
from benchmarks.members import scattered, toy_field
from outskirts import Cosmology, Survey
from outskirts.clusters.group_finder.groups import find_groups
from outskirts.clusters.options import SurveyOptions, prepare
from outskirts.runs.finder import compare
from validation import observed
from validation.checks import Checks
from validation.find import EcoMock, eco_mocks

B0, R0 = (0.06, 0.07, 0.08, 0.09, 0.10, 0.11, 0.12, 0.14), 18  # Nessie's linking lengths
SKIES = {
    "100k": {"ra": (0, 57), "dec": (0, 16.5), "z": (0.018, 0.15)},
    "1m": {"ra": (0, 187), "dec": (0, 60), "z": (0.018, 0.15)},
    "1m-deep": {"ra": (0, 20), "dec": (0, 18), "z": (0.018, 0.5)},  # a light cone, as in its paper
    "10m": {"ra": (0, 360), "dec": (-90, 90), "z": (0.018, 0.2)},
}


def nessie(survey: Survey) -> Any:
    """Its catalogue of the survey's galaxies, with h = 1 as it expects, and our density."""
    from nessie import FlatCosmology, RedshiftCatalog

    ours = Cosmology()

    def density(z: np.ndarray) -> np.ndarray:
        return survey.density(np.clip(z, *survey.selection.z_range)) / ours.h**3

    cosmology = FlatCosmology(1.0, ours.omega_m)
    catalogue = RedshiftCatalog(survey.ra, survey.dec, survey.z, density, cosmology)
    catalogue.set_completeness()
    return catalogue


def nessie_errors(mock: EcoMock) -> list[np.ndarray]:
    """For each linking length, those of its dynamical masses, but for a constant."""
    catalogue, errors = nessie(Survey.read(mock.galaxies)), []
    magnitude = mock.galaxies.iloc[:, -1].to_numpy()
    for b0 in B0:
        catalogue.run_fof(b0, R0)
        table = catalogue.calculate_group_table(magnitude, np.zeros(len(magnitude)))
        numbers, first, group = np.unique(catalogue.group_ids, True, True)
        halo_id = np.where(catalogue.group_ids >= 0, first[group], np.arange(len(group)))
        mass = np.log10(np.where(np.array(table["mass_proxy"]) > 0, table["mass_proxy"], np.nan))
        groups = dict.fromkeys(("log_m200c", "log_m200c_p16", "log_m200c_p84", "p_real"), mass)
        groups["central_row"] = first[numbers.searchsorted(table["group_id"])]
        unknown = np.full(len(group), np.nan)
        galaxies = {"halo_id": halo_id, "halo_log_m200c": unknown, "p_satellite": unknown}
        errors.append(mock.errors(compare(mock.truth, groups, galaxies)))
    return errors


def accuracy(checks: Checks, data: Path, count: int) -> None:
    for depth, mocks in eco_mocks(data, count):
        if depth == "flux-limited":  # Nessie's table takes absolute magnitudes
            continue
        ours = np.concatenate([mock.errors(mock.compared) for mock in mocks])
        each = [np.concatenate(one) for one in zip(*map(nessie_errors, mocks), strict=True)]
        best = int(np.argmax([len(errors) for errors in each]))
        total, theirs = sum(mock.is_scored.sum() for mock in mocks), each[best]
        figure = f"{len(ours)} of {total}, against {len(theirs)} at b0 = {B0[best]}"
        checks.require(f"ECO mocks, {depth}: matched", figure, len(ours) >= len(theirs))
        figure = f"{ours.std():.3f} dex against {np.nanstd(theirs):.3f}"
        checks.require("  scatter", figure, ours.std() < np.nanstd(theirs))


def timed(work: Callable[[], object]) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return f"{time.perf_counter() - wall:.1f} s wall, {time.process_time() - cpu:.1f} s CPU"


def linking(galaxies: Table, rival: bool) -> None:
    """Both are given the density. Ours is compiled and has one core, and Nessie takes them all.

    Nessie compares all pairs in a shell of distance, so it is quickest in order of redshift. It has
    the linking length with which its paper timed it.
    """
    galaxies = galaxies[galaxies.argsort("z")]
    find_groups(*prepare(galaxies[:300], SurveyOptions(jobs=1)))
    survey, setup = prepare(galaxies, SurveyOptions(jobs=1))
    print(survey.selection.problem or "The survey is even.")
    print(f"Groups of {len(galaxies):,} galaxies: {timed(lambda: find_groups(survey, setup))}")
    if rival:
        catalogue = nessie(survey)
        print(f"Nessie: {timed(lambda: catalogue.run_fof(0.06, R0))}", flush=True)


def command(file: Path, beside: Path | None = None, stack: bool = False) -> measure.Cost:
    """``find`` on two cores; and the same in another checkout, and ``stack`` on the result."""
    with tempfile.TemporaryDirectory(dir=file.parent) as name:
        out, arguments = Path(name) / "out", ("find", file, "--jobs", 2, "--out")
        cost = measure.outskirts(*arguments, out)
        written = sum(path.stat().st_size for path in out.rglob("*")) / 1e9
        print(f"find on {file.name}: {cost}; wrote {written:.2f} GB")
        print(f"  The parent's share of the CPU time: {cost.own_cpu / cost.cpu:.1%}", flush=True)
        if stack:
            print(f"  stack: {measure.outskirts('stack', out, '--out', Path(name) / 'stack')}")
        if beside:
            other = measure.outskirts(*arguments, Path(name) / "old", PYTHONPATH=f"{beside}/src")
            print(f"  The other checkout: {other}; {other.wall / cost.wall:.2f} times as long")
    return cost


def repeated_box(data: Path, size: str, folder: Path) -> Path:
    """A survey of ``nbody-full``, which is made only if the folder lacks it."""
    if not (file := folder / f"{size}.fits").exists():
        observed.survey(data, **SKIES[size], min_cluster_mass=1.2e15).galaxies.write(file)
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="folder of validation data")
    parser.add_argument("--only", choices=("accuracy", "linking", "command"))
    parser.add_argument("--mocks", type=int, default=32, help="how many of the ECO mocks")
    parser.add_argument("--sizes", nargs="+", choices=SKIES, default=["100k", "1m"])
    parser.add_argument("--folder", type=Path, help="where to keep the mock surveys")
    parser.add_argument("--beside", type=Path, help="another checkout to time on the same surveys")
    parser.add_argument("--tiny", action="store_true", help="only see that it runs")
    options, checks = parser.parse_args(), Checks()
    if not (rival := bool(importlib.util.find_spec("nessie"))):
        print("Nessie is not installed, so nothing is compared with it.")
    if not (options.data or options.tiny):
        parser.error("give the folder of validation data")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if options.tiny:
            rng = np.random.default_rng(0)
            galaxies = vstack([toy_field(*row, 3e14, rng) for row in scattered(3, rng)])
            linking(galaxies, rival)
            galaxies.write(folder / "tiny.fits")
            command(folder / "tiny.fits")
            return
        if rival and options.only in (None, "accuracy"):
            accuracy(checks, options.data, options.mocks)
        for size in options.sizes:
            if options.only in (None, "linking"):
                linking(Table.read(repeated_box(options.data, size, folder)), rival)
            if options.only in (None, "command"):
                command(repeated_box(options.data, size, folder), options.beside, stack=True)
    if rival and options.only in (None, "accuracy"):
        checks.finish()


if __name__ == "__main__":
    main()
