"""Time and memory of ``members``, as a whole process, on a list of toy clusters.

Run as ``python -m benchmarks.members [--clusters 10000]``.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from astropy.coordinates import offset_by
from astropy.table import Table, vstack

from benchmarks import measure
from outskirts.core.cosmology import Cosmology, circular_velocity
from outskirts.survey.sky import distance, moved
from validation.checks import Checks

MEMBERS, INTERLOPERS, UNRELATED = 240, 60, 200  # per cluster


def toy_field(ra: float, dec: float, z: float, mass: float, rng: np.random.Generator) -> Table:
    """A cluster whose dispersion falls outward, on a flat background."""
    cosmology = Cosmology()
    r200c = cosmology.radius(mass, z, "200c")
    x = rng.exponential(1.1, MEMBERS)
    sigma = 0.8 * circular_velocity(mass, r200c) / np.sqrt(1 + x)
    radius = np.r_[x * r200c, 4.5 * np.sqrt(rng.random(INTERLOPERS))]
    velocity = np.r_[rng.normal(0, sigma), rng.uniform(-4000, 4000, INTERLOPERS)]
    bearing = rng.uniform(0, 2 * np.pi, len(radius))
    lon, lat = offset_by(*np.radians([ra, dec]), bearing, radius / distance(z, cosmology))
    return Table({"ra": lon.deg, "dec": lat.deg, "z": moved(z, velocity)})


def scattered(count: int, rng: np.random.Generator, crowded: bool = False) -> Table:
    """Points over a quarter of the sky, like the SDSS footprint in area; or in 6° × 6°."""
    ra, dec = rng.uniform(0, 180, count), np.degrees(np.arcsin(rng.random(count)))
    ra, dec = rng.uniform(0, 6, (2, count)) if crowded else (ra, dec)
    return Table({"ra": ra, "dec": dec, "z": rng.uniform(0.03, 0.3, count)})


def write_survey(count: int, folder: Path, crowded: bool = False) -> str:
    """Toy clusters among unrelated galaxies, and their list."""
    rng = np.random.default_rng(0)
    clusters = scattered(count, rng, crowded)
    fields = [toy_field(*row, 10 ** rng.uniform(13.8, 15), rng) for row in clusters]
    galaxies = vstack([*fields, scattered(UNRELATED * count, rng, crowded)])
    galaxies["id"] = np.arange(len(galaxies))
    galaxies.write(folder / "galaxies.fits", overwrite=True)
    clusters.write(folder / "clusters.fits", overwrite=True)
    return f"{count:,} clusters and {len(galaxies):,} galaxies" + " in 6° × 6°" * crowded


def survey(checks: Checks, count: int, folder: Path, crowded: bool, beside: Path | None) -> None:
    size = write_survey(count, folder, crowded)
    command = ("members", folder / "galaxies.fits", "--clusters", folder / "clusters.fits")
    options = ("--table-format", "fits", "--jobs", 2, "--overwrite", "--out")
    cost = measure.outskirts(*command, *options, folder / "out")
    written = sum(path.stat().st_size for path in (folder / "out").iterdir()) / 1e9
    masses = Table.read(folder / "out" / "clusters.fits")["log_m200c"]
    found = np.isfinite(np.ma.filled(masses, np.nan)).mean()
    checks.require("toy clusters with a mass", f"{found:.1%}", found > (0.8 if crowded else 0.99))
    print(f"{size}: {cost}; wrote {written:.2f} GB")
    if beside:
        other = measure.outskirts(*command, *options, folder / "old", PYTHONPATH=f"{beside}/src")
        print(f"The other checkout: {other}; {other.wall / cost.wall:.2f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=200, help="10000 for full size")
    parser.add_argument("--crowded", action="store_true", help="put them in 6 x 6 degrees")
    parser.add_argument("--beside", type=Path, help="another checkout to time on the same survey")
    parser.add_argument("--tiny", action="store_true", help="only see that it runs")
    options, checks = parser.parse_args(), Checks()
    with tempfile.TemporaryDirectory() as folder:
        count = 3 if options.tiny else options.clusters
        survey(checks, count, Path(folder), options.crowded, options.beside)
    checks.finish()


if __name__ == "__main__":
    main()
