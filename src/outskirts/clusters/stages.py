"""The stages that follow the fit, in order, from fitted clusters to a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from outskirts.clusters import fitting, galaxy_table
from outskirts.clusters.analysing import analyse
from outskirts.clusters.cluster import near_velocity
from outskirts.clusters.cluster_table import analysis_tables, cluster_table
from outskirts.clusters.fitting import Fitted
from outskirts.clusters.placing import place_galaxies
from outskirts.clusters.populations import request as by_class
from outskirts.clusters.populations.by_class import Populations
from outskirts.clusters.record import NETWORK, Masses, Run
from outskirts.clusters.request import Request
from outskirts.clusters.result import MembersResult
from outskirts.clusters.setup import Setup
from outskirts.core.cuts import Columns
from outskirts.report.result import Provenance, provenance
from outskirts.survey.survey import Survey


def from_fits(
    survey: Survey,
    fitted: Sequence[Fitted],
    request: Request,
    setup: Setup,
    settings: dict[str, Any],
    notes: Sequence[str],
) -> MembersResult:
    """Place the galaxies and run the analyses. ``settings`` and ``notes`` are those of the fit."""
    cosmology, analyses = setup.cosmology, request.analyses
    near = fitting.neighbours(fitted, cosmology)
    fitted, pairs = place_galaxies(survey, fitted, near, request, setup)
    findings, analysed = analyse(survey, fitted, near, pairs, analyses, setup)
    clusters = cluster_table(fitted, analyses, findings, cosmology)
    populations, refined = _populations(survey, clusters, pairs, request, setup.seed)
    pairs |= analysed | refined

    card = request.model.card if request.model else None
    clusters.meta["model"] = card.name if card else NETWORK
    run = Run(
        source=survey.source,
        card=card,
        network=setup.network.card,
        mass_prior={"flat_in": "log10 M200c / Msun", "range": list(setup.network.card.masses)},
        cosmology=cosmology,
        columns=survey.columns,
        n_rows=len(survey.table),
        cuts=galaxy_table.left_out(survey, clusters, pairs, request.single),
        notes=(*survey.notes, *notes, *galaxy_table.rename_notes(survey.table, pairs, card)),
        single=request.single,
        mock=bool(card and card.mock)
        or setup.network.card.mock
        or survey.table.meta.get("mock") is True,
    )
    made = _provenance(survey, fitted, request, setup, settings)
    masses, tables = (
        Masses.of([one.fit for one in fitted]),
        analysis_tables(fitted, analyses, findings),
    )
    return MembersResult(made, survey, clusters, masses, pairs, run, tables, populations)


def _populations(
    survey: Survey, clusters: Table, pairs: Columns, request: Request, seed: int
) -> tuple[tuple[Populations, ...], Columns]:
    if not request.properties.values:
        return (), {}
    fastest = near_velocity(clusters["sigma"][0]) if request.single else np.inf
    name, z = (np.asarray(clusters[column])[pairs["cluster"]] for column in ("name", "z"))
    seen = pairs | {"input_row": pairs["row"], "outskirts_cluster": name, "cluster_z": z}
    near = np.abs(pairs["outskirts_velocity"]) <= fastest
    return by_class.populations(request.properties, seen, near, survey.weight, seed)


def _provenance(
    survey: Survey, fitted: Sequence[Fitted], request: Request, setup: Setup, settings: dict
) -> Provenance:
    model, properties = request.model, request.properties
    settings = settings | {
        "network": setup.network.fingerprint,
        "model": model.card.name if model else NETWORK,
        "where": survey.where,
        "h0": round(100 * setup.cosmology.h, 6),
        "omega_m": setup.cosmology.omega_m,
        "analyses": [one.name for one in request.analyses],
        "properties": list(properties.values),
        "stellar_mass": request.stellar_mass,
        "mass_bins": list(properties.mass_bins),
    }
    seen = survey.ra, survey.dec, survey.z, survey.z_error, survey.weight
    data = seen, [one.target for one in fitted], properties, model.arrays if model else None
    return provenance(settings, setup.seed, data)
