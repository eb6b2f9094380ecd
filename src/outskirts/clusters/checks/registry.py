"""The analyses of a cluster, in the order of their columns and sections, and running them."""

from collections.abc import Sequence
from dataclasses import replace

from outskirts.clusters.analysis import Analysis, Findings
from outskirts.clusters.batches import each
from outskirts.clusters.checks import caustic_analysis, dispersion, richness, substructure_analysis
from outskirts.clusters.cluster import Cluster
from outskirts.clusters.fitting import Fitted
from outskirts.clusters.placing import Classified
from outskirts.core import flags
from outskirts.core.cuts import Columns
from outskirts.core.progress import track
from outskirts.survey.sky import SkyIndex, distance, moved

ANALYSES = (
    dispersion.ANALYSIS,
    richness.ANALYSIS,
    caustic_analysis.ANALYSIS,
    substructure_analysis.ANALYSIS,
)

FLAGS = flags.CLUSTER | {name: text for one in ANALYSES for name, text in one.flags.items()}
_SPEED = 6000.0  # km/s: the depth of a cluster's surroundings, on each side


def analyse(
    analyses: Sequence[Analysis],
    classified: Classified,
    fitted: Sequence[Fitted],
    index: SkyIndex,
    seed: int,
    jobs: int,
) -> tuple[dict[int, Findings], Columns]:
    """What the analyses find together in each cluster, with all its flags, by place in the list.

    What they find of galaxies is put together in columns like those of ``classified``.
    """
    aperture, clusters = max(one.aperture for one in analyses), classified.clusters

    def task(i: int) -> tuple[Cluster]:
        cluster, target, z = clusters[i], fitted[i].target, fitted[i].fit.z
        if not aperture:
            return (cluster,)
        angle, depth = (
            aperture / distance(z, cluster.cosmology),
            (moved(z, -_SPEED), moved(z, _SPEED)),
        )
        cone = index.cone(target.ra, target.dec, angle, depth)
        return (replace(cluster, surroundings=cone.field(z, cluster.cosmology)),)

    count = sum(len(one.field) for one in clusters.values())
    columns = {k: v.blank(count) for one in analyses for k, v in one.galaxy_columns.items()}
    tasks, findings = map(task, track(list(clusters), "Analysing clusters")), {}
    measured = each(_measure, tasks, len(clusters), jobs, analyses, seed)
    for (i, span), found in zip(classified.spans.items(), measured, strict=True):
        for name, values in found.galaxies.items():
            columns[name][span] = values
        findings[i] = replace(found, galaxies={})
    return findings, columns


def _measure(cluster: Cluster, analyses: Sequence[Analysis], seed: int) -> Findings:
    found = [one.measure(cluster, seed) for one in analyses]
    return Findings(
        {name: value for one in found for name, value in one.values.items()},
        {name: value for one in found for name, value in one.galaxies.items()},
        [*cluster.fit.flags, *(flag for one in found for flag in one.flags)],
        {name: value for one in found for name, value in one.tables.items()},
    )
