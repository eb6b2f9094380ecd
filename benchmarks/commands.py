"""CPU time of every command and export, from the shell and from Python, on mock input.

Run as ``python -m benchmarks.commands [--beside CHECKOUT]``. The two checkouts run at the same
time, on a core each, so that they meet the same machine. ``download`` waits on a network, and is
left out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from astropy.table import vstack

import outskirts
from benchmarks.members import scattered, toy_field, write_survey

# The side of a simulation's box in Mpc, the clusters of a survey, and the galaxies behind one.
SIZES = {"small": (75, 20, 0), "large": (120, 250, 100_000)}
_NARROW = "features=['gas'], radii=['rsp'], thresholds=[3, 5], inner_thresholds=[], history=False"

# Each step's command line and Python. Only the command also saves, unless the Python says so.
STEPS = {
    "start-up": ("--help", "import outskirts as o; o.find_members"),
    "members, one": (
        "members ../field.csv --ra 150 --dec 2 --z 0.05 --out one",
        "one = o.find_members('../field.csv', ra=150, dec=2, z=0.05)",
    ),
    "members, list": (
        "members ../galaxies.fits --clusters ../clusters.fits --jobs 1 --out list",
        "run = o.find_members('../galaxies.fits', clusters='../clusters.fits', jobs=1)",
    ),
    "report": ("report list --out saved", "run.save('saved')"),
    **{
        f"report, {name}": (
            f"report list --export {name} --table-format fits --out {name}",
            f"run.save('{name}', exports='{name}', table_format='fits')",
        )
        for name in ("journal", "votable")
    },
    "report, ds9": (
        "report one --export ds9 --out ds9",
        "one.save('ds9', exports='ds9')",
    ),
    "stack": ("stack list --out stack", "o.stack_clusters(run)"),
    "boundary": (
        "boundary ../box --repeats 2 --jobs 1 --out boundary",
        "radii = o.find_boundary('../box', repeats=2, jobs=1)",
    ),
    "compare": (
        "compare boundary boundary --names a,b --out compare",
        "o.compare_runs([radii, radii], names=['a', 'b'])",
    ),
    "study": (
        "study ../box --features gas --radii rsp --thresholds 3,5 --inner-thresholds= "
        "--no-history --jobs 1 --out study",
        f"o.run_study('../box', {_NARROW}, jobs=1)",
    ),
    "project": (
        "project ../box --min-cluster-mass 3e13 --axes xyz --jobs 1 --out pairs",
        "pairs = o.project_pairs('../box', min_cluster_mass=3e13, axes='xyz', jobs=1).to_table()",
    ),
    "train": ("train pairs --jobs 1 --out train", "o.train_model(pairs, jobs=1)"),
    "evaluate": (
        "evaluate pericentre pairs --jobs 1 --out evaluate",
        "o.evaluate_model('pericentre', pairs, jobs=1)",
    ),
    "observe": ("observe ../box --out seen", "seen = o.observe_simulation('../box')"),
    "find": (
        "find seen/galaxies.ecsv --jobs 1 --out found",
        "o.find_clusters(seen.galaxies, jobs=1)",
    ),
    "mock": ("mock mock", "o.make_mock('mock')"),
    "demo": ("demo --jobs 1", ""),
}
_ONE_SIZE = ("start-up", "mock", "demo")
_COMPILING = ("start-up", "members, one", "boundary", "project", "observe", "find")
_TIMER = """
import json, sys, time, warnings
warnings.simplefilter("ignore")
names = {}
for step, code in json.loads(sys.argv[1]).items():
    start = time.process_time()
    try:
        exec(code, names)
        print(json.dumps([step, time.process_time() - start]))
    except Exception as error:
        print(json.dumps([step, repr(error)]))
"""
Times = dict[str, float | str]  # seconds, or why there are none


def make_inputs(folder: Path, size: str, box: bool) -> None:
    side, clusters, behind = SIZES[size]
    rng = np.random.default_rng(7)
    folder.mkdir()
    field, far = toy_field(150, 2, 0.05, 5e14, rng), scattered(behind, rng)
    vstack([field, far]).write(folder / "field.csv")
    if box:
        write_survey(clusters, folder)
        outskirts.make_mock(folder / "box", box_size=side, seed=7, starless=False)


def run(checkout: Path, folder: Path, *arguments: str) -> tuple[float, int, str]:
    """A Python process's CPU time, exit status and output."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    environment = os.environ | threads | {"PYTHONPATH": str(checkout / "src")}
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            stdout=printed,
            stderr=printed,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        printed.seek(0)
        return usage.ru_utime + usage.ru_stime, process.returncode, printed.read()


def in_shell(checkout: Path, folder: Path, steps: list[str]) -> Times:
    times: Times = {}
    for step in steps:
        seconds, status, printed = run(checkout, folder, "-m", "outskirts", *STEPS[step][0].split())
        times[step] = printed.strip().rpartition("\n")[2] if status else seconds
    return times


def in_python(checkout: Path, folder: Path, steps: list[str]) -> Times:
    code = json.dumps({step: STEPS[step][1] for step in ("start-up", *steps) if STEPS[step][1]})
    _, status, printed = run(checkout, folder, "-c", _TIMER, code)
    if status:
        sys.exit(printed)
    return dict(json.loads(line) for line in printed.splitlines() if line.startswith('["'))


def measure(checkout: Path, name: str, top: Path, plan: dict[str, list[str]]) -> dict[str, Times]:
    """The times of each interface and size, after a first use that compiles what it must."""
    first = [step for step in plan["small"] if step in _COMPILING]
    in_python(checkout, top / "small" / f"{name}-first", first)
    return {
        f"{title}, {size}": interface(checkout, top / size / f"{name}-{title}", steps)
        for size, steps in plan.items()
        for title, interface in (("Shell", in_shell), ("Python", in_python))
    }


def cell(ours: float | str | None, theirs: float | str | None) -> str:
    if not isinstance(ours, float):
        return "" if ours is None else "failed"
    return f"{ours:.2f} s" + (f" ({theirs / ours:.1f}×)" if isinstance(theirs, float) else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, help="another checkout to time on the same input")
    parser.add_argument("--small", action="store_true", help="leave out the large input")
    parser.add_argument("--tiny", action="store_true", help="only see that it runs")
    options = parser.parse_args()
    plan = {"small": list(STEPS)[: 2 if options.tiny else None]}
    if not (options.small or options.tiny):
        plan["large"] = [step for step in STEPS if step not in _ONE_SIZE]
    checkouts = {"ours": Path(__file__).parents[1]}
    checkouts |= {"theirs": options.beside.resolve()} if options.beside else {}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        for size in plan:
            make_inputs(Path(scratch, size), size, box=not options.tiny)
        running = [pool.submit(measure, c, n, Path(scratch), plan) for n, c in checkouts.items()]
        ours, *others = (each.result() for each in running)
    print(
        "Mock input. CPU time, and in brackets how many times as long the other checkout takes.\n"
    )
    print("| Step | " + " | ".join(ours) + " |\n" + "|---" * (len(ours) + 1) + "|")
    for step in plan["small"]:
        theirs = [others[0][title].get(step) if others else None for title in ours]
        cells = map(cell, (times.get(step) for times in ours.values()), theirs)
        print(f"| {step} | " + " | ".join(cells) + " |")
    faults = [
        f"{s}: {t}" for times in ours.values() for s, t in times.items() if isinstance(t, str)
    ]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
