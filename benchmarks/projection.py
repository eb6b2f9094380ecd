"""Time and memory of labelling and projection at the size of Farid et al. 2023, from tracks.

The synthetic box has the volume of MDPL2, 17,000 clusters and 5 million pairs. Kepler orbits
surround each cluster, and field galaxies are at rest.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import measure
from outskirts.membership.orbits.project import project_pairs
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.simulation import Simulation
from outskirts.simulations.tracks import Paths, Tracks
from validation import kepler
from validation.checks import Checks

PAPER_CLUSTERS, PAPER_BOX = 17_000, 1476.0  # Mpc
MEMBERS, FIELD = 80, 950  # galaxies for each cluster


def synthetic_tracks(n_clusters: int, n_snapshots: int) -> Tracks:
    rng = np.random.default_rng(0)
    box = PAPER_BOX * (n_clusters / PAPER_CLUSTERS) ** (1 / 3)
    model = kepler.simulate(2 * MEMBERS, last=1 / 1.5, n_snapshots=n_snapshots).tracks()
    offset = model.galaxies.position[:MEMBERS] - model.clusters.position
    offset -= kepler.BOX * np.round(offset / kepler.BOX)
    motion = model.galaxies.velocity[:MEMBERS] - model.clusters.velocity

    centres = rng.uniform(0, box, (n_clusters, 3))
    n_members, n_galaxies = n_clusters * MEMBERS, n_clusters * (MEMBERS + FIELD)
    position = rng.random((n_galaxies, 3), np.float32)
    position *= box
    position[:n_members] = (centres[:, None] + offset[:, -1]).reshape(-1, 3) % box
    velocity = np.full_like(position, 0)
    velocity[:n_members] = np.tile(motion[:, -1], (n_clusters, 1))
    m200m = np.full((n_clusters, n_snapshots), kepler.MASS)
    snapshot = Catalogue(
        Simulation("synthetic box", box, 0.5, kepler.COSMOLOGY, mock=True),
        {"id": np.arange(n_galaxies), "position": position, "velocity": velocity},
        {"id": np.arange(n_clusters), "position": centres, "velocity": 0 * centres}
        | {"m200m": m200m[:, -1]},
    )

    followed = np.union1d(np.arange(n_members), snapshot.neighbours(5.0)[1])
    paths = Paths.blank(len(followed), n_snapshots)
    paths.position[n_members:], paths.velocity[n_members:] = position[followed[n_members:], None], 0
    for k, centre in enumerate(centres):
        rows = slice(k * MEMBERS, (k + 1) * MEMBERS)
        paths.position[rows], paths.velocity[rows] = (centre + offset) % box, motion
    path_of = np.full(n_galaxies, -1, np.int32)
    path_of[followed] = np.arange(len(followed))
    still = np.repeat(centres[:, None], n_snapshots, axis=1)
    return Tracks(snapshot, model.scale_factor, Paths(still, 0 * still), m200m, paths, path_of)


def work(n_clusters: int, n_snapshots: int, folder: Path) -> None:
    tracks = synthetic_tracks(n_clusters, n_snapshots)
    project_pairs(synthetic_tracks(20, n_snapshots), turnaround=5.0)  # loads the compiled code
    start = time.process_time()
    result = project_pairs(tracks, turnaround=5.0)
    figures = {
        "pairs": len(result.pairs),
        "galaxies": len(tracks.path_of),
        "followed": len(tracks.galaxies.position),
        "track_gb": 2 * tracks.galaxies.position.nbytes / 1e9,
    }
    del tracks  # as in the command, which keeps only the result
    result.save(folder / "pairs.fits")
    figures["seconds"] = time.process_time() - start
    (folder / "figures.json").write_text(json.dumps(figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=500)
    parser.add_argument("--snapshots", type=int, default=50)
    parser.add_argument("--full", action="store_true", help="17,000 clusters")
    parser.add_argument("--tiny", action="store_true", help="20 clusters")
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    n_clusters = PAPER_CLUSTERS if arguments.full else 20 if arguments.tiny else arguments.clusters
    if arguments.work:
        work(n_clusters, arguments.snapshots, arguments.work)
        return
    with tempfile.TemporaryDirectory() as folder:
        size = ("--clusters", n_clusters, "--snapshots", arguments.snapshots)
        cost = measure.python("-m", "benchmarks.projection", *size, "--work", folder)
        found = json.loads(Path(folder, "figures.json").read_text())
    print(
        f"Mock: {n_clusters:,} clusters, {found['galaxies']:,} galaxies, {found['followed']:,} of "
        f"them followed over {arguments.snapshots} snapshots, {found['pairs']:,} pairs"
    )
    print(f"The whole process, with making the tracks: {cost}")
    checks = Checks()
    seconds = found["seconds"]
    checks.require(
        "Label, project and write FITS in 180 s", f"{seconds:.1f} s of CPU", seconds < 180
    )
    memory = f"{cost.memory:.2f} GB, of which {found['track_gb']:.2f} are the tracks"
    checks.require("Peak memory under 4 GB", memory, cost.memory < 4)
    checks.finish()


if __name__ == "__main__":
    main()
