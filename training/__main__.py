"""Rebuild every shipped file from nothing: python -m training DATA"""

import argparse
import subprocess
import sys
from pathlib import Path

from training import boxes, roger

TRAINERS = ("classifiers", "field_network", "checks", "close_pairs", "halo_model", "stack")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of training data; what it lacks is made")
    data = parser.parse_args().data
    if not (data / roger.FILE).exists():
        roger.fetch(data)
    _run("mass_ratios")
    for name, (mode, seed) in boxes.RUNS.items():
        if not (data / name).exists():
            _run("simulator", mode, seed, data / name)
    for trainer in TRAINERS:
        _run(trainer, data)


def _run(module: str, *arguments: object) -> None:
    """In a process of its own, which gives its memory back."""
    command = ["-m", f"training.{module}", *map(str, arguments)]
    print("python", *command, flush=True)
    if status := subprocess.run([sys.executable, *command]).returncode:
        sys.exit(status)


if __name__ == "__main__":
    main()
