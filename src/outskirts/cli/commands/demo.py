"""``outskirts demo``."""

import math
from pathlib import Path

import typer

from outskirts.cli import common


def demo(
    out: common.Out = Path("demo"),
    seed: common.Seed = 0,
    jobs: common.Jobs = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Answer both questions for a mock universe. Needs no data and no network."""
    from outskirts import run_demo

    done = run_demo(out, seed=seed, jobs=jobs, overwrite=overwrite)
    results = {"boundary": done.boundary, "classifier": done.classifier, "members": done.members}
    for result in results.values():
        common.show(result.page())
    typer.echo(f"The mock cluster's true log M200c is {math.log10(done.true_m200c):.2f}.\n")
    for name in results:
        typer.echo(f"Report: {out / name / 'report.html'}")
