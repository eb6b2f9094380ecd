"""Everything that a `boundary` run measures from its logits."""

from dataclasses import dataclass

import numpy as np

from outskirts.boundary.labels import count
from outskirts.boundary.network import ensemble
from outskirts.boundary.radii import Profiles, Radii
from outskirts.boundary.radius import bins, overview, profiles
from outskirts.boundary.radius.layout import Layout
from outskirts.boundary.radius.null import NullTest, null_test
from outskirts.boundary.radius.overview import PropertyMap
from outskirts.boundary.sample import Sample
from outskirts.core.cuts import Columns
from outskirts.simulations.catalogue import REGION


@dataclass(frozen=True, kw_only=True)
class Analysis(Radii):
    """The radii with their tests. ``galaxies`` and ``clusters`` are the tables of those names."""

    galaxies: Columns
    clusters: Columns
    label_counts: tuple[int, int]
    repeat_aurocs: tuple[float, ...]
    profiles: Profiles
    first_crossings: np.ndarray
    null: NullTest
    properties: dict[str, PropertyMap]

    @property
    def n_unbinned(self) -> int:
        """The clusters whose mass is in no bin."""
        return len(self.clusters["id"]) - sum(row.n_clusters for row in self.bins)


def analyse(
    sample: Sample,
    layout: Layout,
    labels: np.ndarray,
    logits: np.ndarray,
    held_out: np.ndarray,
    seed: int,
    veto: str | None = None,
) -> Analysis:
    """Measure from ``logits`` (repeats, galaxies). Only galaxies ``held_out`` are scored.

    A ``veto`` is a reason to give no radius.
    """
    catalogue, mean = sample.catalogue, logits.mean(axis=0)
    scores = ensemble.score(mean, labels, held_out)
    veto = veto or scores.veto
    radii = bins.measure(layout, logits, veto)
    splits = bins.best_splits(layout, mean[layout.near.rows])
    remarks = {
        "no galaxies": np.isnan(splits),
        "no boundary is measurable": np.full(len(splits), veto is not None),
        "field-like throughout": splits == -np.inf,
        "cluster-like throughout": splits == np.inf,
    }
    remark = np.select(list(remarks.values()), list(remarks), "")
    r0 = np.where(remark == "", 10**splits, np.nan)
    return Analysis(
        galaxies={
            "id": catalogue.galaxies["id"],
            "cluster_id": catalogue.clusters["id"][sample.cluster],
            "r_over_r200m": sample.radius,
            "logit": mean,
            "label": labels,
            "held_out": held_out,
        }
        | _region(catalogue.galaxies),
        clusters={
            "id": catalogue.clusters["id"],
            "m200m": sample.m200m,
            "r200m": sample.r200m,
            "mass_bin": layout.bins.of_cluster,
            "n_galaxies": np.diff(layout.near.starts),
            "r0": r0,
            "r0_reason": remark,
        }
        | _region(catalogue.clusters),
        label_counts=count(labels),
        scores=scores,
        repeat_aurocs=tuple(ensemble.score(row, labels, held_out).auroc for row in logits),
        bins=radii.bins,
        fit=radii.fit,
        log_r0=radii.log_r0,
        profiles=profiles.stack(layout, mean),
        first_crossings=profiles.first_crossings(layout, mean),
        null=null_test(layout, mean, radii, seed),
        properties=overview.property_maps(sample),
    )


def _region(columns: Columns) -> Columns:
    return {REGION: columns[REGION]} if REGION in columns else {}
