"""What a result asks of the reports: its answer, one figure, or its whole folder."""

import inspect
import multiprocessing
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast

from outskirts import reports
from outskirts.core.errors import InputError, require
from outskirts.core.progress import track
from outskirts.core.workers import Executor
from outskirts.io import folder
from outskirts.io.atomic import atomic
from outskirts.io.result import Result, choose
from outskirts.io.tables.write import TableFormat, check_table_format, write_table
from outskirts.reports.page import answer as answer
from outskirts.reports.page import page

Writers = dict[str, Callable[[Path], object]]
Draw = Callable[[str], dict[str, bytes]]  # from a figure's name to its files

_MAX_FORKED_KILOBYTES = 1e6  # a copy of a larger process could fill the memory


def plot(result: Result, name: str | None, ax: Any, options: dict[str, Any]) -> Any:
    """One figure of the report. The options are the optional arguments of its function."""
    from outskirts.reports import style  # late, since an answer needs no Matplotlib

    charts = page(result).charts
    name = choose(charts, name, "figure")
    chart = charts[name]
    arguments = list(inspect.signature(chart.draw).parameters)[len(chart.arguments) :]
    for option in options:
        require(
            option in arguments,
            f"The figure {name!r} has no option `{option}`. It takes "
            f"{', '.join(f'`{each}`' for each in ['ax', *arguments])}.",
        )
    return style.draw(partial(chart.draw, *chart.arguments, **options), result.mock, ax)


def save(
    result: Result,
    out: Path,
    overwrite: bool,
    table_format: TableFormat,
    jobs: int | None,
    **options: Any,
) -> Path:
    """Write a run's folder, and return the report's path."""
    from outskirts.reports import style

    check_table_format(table_format)
    if result.kind == "members":
        from outskirts.exports.files import run_files  # late, since it loads all of `clusters`

        files = run_files(cast(Any, result), **options)
    else:
        files = result.files(**options)
    with folder.staged(out, result.kind, overwrite) as stage:
        result.write(stage / folder.RESULT)
        with style.ONE_AT_A_TIME:
            faults = _export(result, stage, table_format, files, jobs)
        if faults and (out / folder.RESULT).exists():
            _fail(faults, folder.keep_beside(stage, out, result.kind))
    if faults:
        again = "To export it again with no new run, use outskirts.load_result(...).save(...)."
        _fail(faults, f"All else is in {out}. {again}")
    return out / "report.html"


def _export(
    result: Result, stage: Path, table_format: TableFormat, files: Writers, jobs: int | None
) -> dict[str, Exception]:
    """Write all that derives from the result, and say what could not be."""
    from outskirts.reports import style

    faults: dict[str, Exception] = {}
    written = [folder.RESULT]

    @contextmanager
    def attempt(what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            faults[what] = error

    def write(name: str, writer: Callable[[Path], object]) -> None:
        with attempt(name), atomic(stage / name) as path:
            writer(path)
        if name not in faults:
            written.append(name)

    def figure(name: str) -> dict[str, bytes]:
        chart = charts[name]
        return style.export(style.draw(partial(chart.draw, *chart.arguments), result.mock))

    report, charts, images = None, {}, {}
    with attempt("the report"):
        report = page(result)
        charts = report.charts
    # The explorer's many files, which lie in a folder, are written at the same time as the tables.
    meanwhile = {name: each for name, each in files.items() if "/" in name and jobs != 1}
    with on_two_cores(figure, list(charts), stage) as draw:
        with Executor(jobs) as executor, _in_background(write, meanwhile):
            write(folder.SUMMARY, partial(folder.write_summary, summary=result.summary()))
            for name in track(result.tables(), "Writing tables"):
                pieces = result.pieces(name)
                write(f"{name}.{table_format}", partial(write_table, pieces, executor=executor))
            for name, writer in files.items():
                if name not in meanwhile:
                    write(name, writer)
        for name in track(charts, "Drawing figures"):
            with attempt(f"the figure {name}"):
                drawn = draw(name)
                images[name] = drawn["png"]
                for ending, content in drawn.items():
                    write(f"figures/{name}.{ending}", partial(Path.write_bytes, data=content))
    if report:
        write(
            "report.html", lambda path: path.write_text(report.finished(images, written), "utf-8")
        )
    return faults


@contextmanager
def _in_background(write: Callable[..., None], writers: Writers) -> Iterator[None]:
    """Write these files in another thread. They are waited for, unless the block fails."""
    thread = ThreadPoolExecutor(1)
    try:
        outcomes = thread.map(write, writers, writers.values())
        yield
        list(outcomes)
    finally:
        thread.shutdown(cancel_futures=True)


@contextmanager
def on_two_cores(draw: Draw, names: list[str], within: Path) -> Iterator[Draw]:
    """Yield ``draw``, helped by a forked copy of this process that starts from the last figure.

    Drawing is most of a short run, and holds the GIL. The copy is never waited for: a figure that
    it has not finished, or has failed at, is drawn here.
    """
    if not (reports.may_fork and _is_worth_forking()):
        yield draw
        return
    parent = os.getpid()

    def draw_from_the_end() -> None:
        with suppress(Exception, KeyboardInterrupt):  # the parent meets these too, and reports them
            for name in reversed(names):
                files = draw(name)
                if os.getppid() != parent:
                    return
                with atomic(Path(scratch, name)) as path:
                    path.write_bytes(pickle.dumps(files))

    def fetch_or_draw(name: str) -> dict[str, bytes]:
        path = Path(scratch, name)
        return pickle.loads(path.read_bytes()) if path.exists() else draw(name)

    with tempfile.TemporaryDirectory(dir=within) as scratch:
        copy = multiprocessing.get_context("fork").Process(target=draw_from_the_end)
        with suppress(OSError):  # no memory for a copy
            copy.start()
        try:
            yield fetch_or_draw
        finally:
            if copy.is_alive():
                copy.kill()
                copy.join()


def _is_worth_forking() -> bool:
    import resource  # not on Windows

    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return len(os.sched_getaffinity(0)) > 1 and kilobytes < _MAX_FORKED_KILOBYTES


def _fail(faults: dict[str, Exception], kept: str) -> NoReturn:
    first = next(iter(faults.values()))
    cause = first if isinstance(first, InputError) else f"{type(first).__name__}: {first}."
    raise InputError(f"Could not write {', '.join(faults)}. {cause} {kept}") from first
