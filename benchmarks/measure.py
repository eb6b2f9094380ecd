"""Time and peak memory of a command, measured from outside it."""

import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, over all threads
    memory: float  # GB, the peak resident size of the process and its workers together
    own_cpu: float  # seconds, without its workers'

    def __str__(self) -> str:
        return f"{self.wall:.1f} s wall, {self.cpu:.1f} s CPU, {self.memory:.2f} GB"


def python(*arguments: object, **environment: str) -> Cost:
    """Run Python with these arguments in a new process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    watched, together, own_cpu = psutil.Process(process.pid), 0, 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):  # a worker may end while it is being measured
            own_cpu = sum(watched.cpu_times()[:2])
            family = [watched, *watched.children(recursive=True)]
            together = max(together, sum(member.memory_info().rss for member in family))
        time.sleep(0.01 if time.perf_counter() - start < 2 else 0.25)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    cpu = usage.ru_utime + usage.ru_stime
    # A new process inherits this one's peak, so only a higher peak is its own.
    is_own = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    memory = max(usage.ru_maxrss * unit if is_own else 0, together) / 1e9
    return Cost(time.perf_counter() - start, cpu, memory, own_cpu)


def outskirts(*arguments: object, **environment: str) -> Cost:
    """Run the ``outskirts`` command."""
    return python("-m", "outskirts", *arguments, **environment)
