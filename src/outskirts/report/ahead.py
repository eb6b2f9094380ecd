"""Figures drawn ahead on a second core. Drawing is most of a short run, and holds the GIL."""

import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

Draw = Callable[[str], dict[str, bytes]]

allowed = False  # the command line allows it on Linux; a user's own program is never forked


@contextmanager
def drawing(names: Sequence[str], draw: Draw, within: Path) -> Iterator[Draw]:
    """Yield ``draw``, made quicker by a copy of this process that starts from the last name.

    The copy is never waited for: what it has not finished, or has failed at, is drawn here.
    """
    with tempfile.TemporaryDirectory(dir=within) as scratch:
        parent, child = os.getpid(), None
        with suppress(OSError):  # no memory for a copy
            child = os.fork() if allowed and _is_worthwhile() else None
        if child == 0:
            try:
                for name in takewhile(lambda _: os.getppid() == parent, reversed(names)):
                    (unfinished := Path(scratch, ".unfinished")).mkdir()
                    for ending, content in draw(name).items():
                        (unfinished / ending).write_bytes(content)
                    unfinished.rename(Path(scratch, name))
            finally:
                os._exit(0)
        try:
            yield lambda n: {p.name: p.read_bytes() for p in Path(scratch, n).glob("*")} or draw(n)
        finally:
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _is_worthwhile() -> bool:
    """With a core to spare, and in a small process: a copy of a large one could fill the memory."""
    import resource  # not on Windows

    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return len(os.sched_getaffinity(0)) > 1 and kilobytes < 1e6
