"""Time and peak memory of a command, measured from outside it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, over all threads
    memory: float  # GB, the peak resident size of the largest process

    def __str__(self) -> str:
        return f"{self.wall:.1f} s wall, {self.cpu:.1f} s CPU, {self.memory:.2f} GB"


def python(*arguments: object, **environment: str) -> Cost:
    """Run Python with these arguments in a new process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu, usage.ru_maxrss * unit / 1e9)


def outskirts(*arguments: object, **environment: str) -> Cost:
    """Run the ``outskirts`` command."""
    return python("-m", "outskirts", *arguments, **environment)
