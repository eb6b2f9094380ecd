"""From a redshift catalogue to each cluster's mass and each galaxy's orbit class."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from outskirts.clusters import galaxy_table
from outskirts.clusters.analysis import Heading
from outskirts.clusters.checks.registry import ANALYSES, analyse
from outskirts.clusters.cluster import near_velocity
from outskirts.clusters.cluster_table import analysis_tables, cluster_table
from outskirts.clusters.fitting import Fitted, fit_clusters
from outskirts.clusters.model_classes import read_features
from outskirts.clusters.placing import Options, classify_clusters
from outskirts.clusters.populations import request as by_class
from outskirts.clusters.record import NETWORK, Basis, Run
from outskirts.clusters.result import MembersResult
from outskirts.clusters.targets import read_targets
from outskirts.core.cosmology import Cosmology
from outskirts.core.errors import check_seed, require
from outskirts.core.progress import log
from outskirts.core.quantities import value_of
from outskirts.core.sphere import angles, directions
from outskirts.core.workers import count_jobs
from outskirts.field_network.placement import SHELLS
from outskirts.io.tables.access import TableSource
from outskirts.membership.apply import SHIPPED, ModelSource, load_model
from outskirts.membership.model import Model
from outskirts.report.result import provenance
from outskirts.survey.sky import SkyIndex
from outskirts.survey.survey import Survey

_NOTES_NAMED = 10


def find_members(
    galaxies: TableSource,
    *,
    ra: Any = None,
    dec: Any = None,
    centre: Any = None,
    z: float | None = None,
    name: str | None = None,
    m200c: Any = None,
    m200m: Any = None,
    m500c: Any = None,
    mass_error: Any = None,
    clusters: TableSource | None = None,
    recentre: bool = False,
    caustic: bool | None = None,
    model: ModelSource = NETWORK,
    columns: Mapping[str, str] | None = None,
    where: str | None = None,
    properties: str | Sequence[str] = (),
    stellar_mass: str | None = None,
    mass_bins: Sequence[float] = (),
    cosmology: Any = None,
    h0: Any = None,
    omega_m: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> MembersResult:
    """Fit clusters' redshifts, dispersions and masses, and classify the galaxies around them.

    Give the centre of one cluster, or a list of ``clusters``.

    Parameters
    ----------
    galaxies : path, Table or DataFrame
        Positions and spectroscopic redshifts. Leave the foreground and background in.
    ra, dec : float, str or Quantity
        The cluster's centre: in degrees, as angles, or as text (``"12:59:48.7"``, ``"+27:58:50"``).
    centre : SkyCoord
        The same, in any frame.
    z : float, optional
        The cluster's redshift, to within about 1500 km/s. Without it, the strongest peak at the
        centre is taken, and the notes name any rival.
    name : str, optional
        What to call the cluster.
    m200c, m200m, m500c : float or Quantity, optional
        A known mass, in Msun with no h, to use instead of the fitted one. Give at most one.
    mass_error : float, optional
        That mass's standard deviation in dex. Without it, the mass is taken as exact.
    clusters : path, Table or DataFrame
        Many clusters: ``name``, ``ra``, ``dec``, and optionally ``z``, a mass such as ``m500c`` in
        Msun, and its error in dex, such as ``log_m500c_error``. Neighbours share their galaxies.
    recentre : bool
        Measure from the centre that the galaxies suggest, instead of the given one.
    caustic : bool, optional
        Whether to measure the caustic. By default it is for one cluster, and is not for a list.
    model : str, path or Model
        Where the classes come from: ``"field"``, the network that reads the whole field; or
        ``"pericentre"``, ``"roger"`` or a model of your own. The mass does not depend on it.
    columns : dict, optional
        The column for a role, where it cannot be told by name, as in ``{"redshift": "specz"}``.
    where : str, optional
        A condition that rows must pass, such as ``"zwarn == 0"``.
    properties : str or list of str
        Columns or expressions, continuous or true/false, whose distribution in each class is
        wanted. Each adds refined probabilities, such as ``p_orbiting_given_ssfr``.
    stellar_mass, mass_bins : optional
        A column, and edges in its own terms, to measure the properties in bins of it too.
    cosmology : optional
        A flat cosmology, Astropy's or a `Cosmology`. By default Planck 2015.
    h0, omega_m : optional
        The same, as the Hubble constant in km/s/Mpc and the matter density.
    seed : int
        Of the shuffling and resampling behind p-values and errors. The fit is not random.
    jobs : int, optional
        Cores to use for a list of clusters; all by default.

    Returns
    -------
    MembersResult
        Read the ``flags`` of its ``clusters`` before you use a mass.

    Examples
    --------
    >>> import numpy as np, outskirts
    >>> from astropy.coordinates import SkyCoord
    >>> from astropy.table import QTable
    >>> ra, dec, z = np.random.default_rng(0).normal([150, 2, 0.05], [0.15, 0.15, 0.002], (80, 3)).T
    >>> galaxies = QTable({"position": SkyCoord(ra, dec, unit="deg"), "z": z})
    >>> result = outskirts.find_members(galaxies, centre=SkyCoord("10h00m +2d00m"))
    >>> print(f"{result.clusters['z'][0]:.2f}, {result.clusters['log_m200c'][0]:.0f}")
    0.05, 14
    """
    cosmology, workers = _cosmology(cosmology, h0, omega_m), count_jobs(jobs)
    check_seed(seed)
    loaded = _class_model(model)
    card, single = loaded.card if loaded else None, clusters is None
    place = {"ra": ra, "dec": dec, "centre": centre, "z": z, "name": name}
    mass = {"m200c": m200c, "m200m": m200m, "m500c": m500c, "mass_error": mass_error}
    targets, list_notes = read_targets(clusters, place | mass)
    centres = [(target.ra, target.dec) for target in targets]
    survey = Survey.read(galaxies, columns=columns, where=where, centres=centres)
    features = read_features(survey.table, card) if card else {}
    request = by_class.read_request(survey.table, properties, stellar_mass, mass_bins, card)
    asked = {"caustic": caustic}
    analyses = [one for one in ANALYSES if one.runs(single, asked.get(one.name))]
    log.info("Columns used: %s", ", ".join(f"{k} = {v}" for k, v in survey.columns.items()))

    index = SkyIndex(survey.ra, survey.dec, survey.z, survey.z_error, survey.weight, survey.used)
    fitted = fit_clusters(index, targets, cosmology, recentre, workers)
    options = Options(cosmology, loaded, any_velocity=single, shells=bool(len(properties)))
    classified = classify_clusters(index, fitted, features, options, workers)
    findings, analysed = analyse(analyses, classified, fitted, index, seed, workers)
    wanted = galaxy_table.headings(analyses, dict(card.subclasses if card else ()))
    shells = {"shells": Heading("", missing=np.full(len(SHELLS) + 1, np.nan))}
    needed = wanted | {"own": Heading("")} | (shells if options.shells else {})
    added = galaxy_table.no_rows(needed) | classified.columns | analysed
    del index, classified  # as large as the survey, and the tables come next

    table = cluster_table(fitted, analyses, findings, cosmology)
    table.meta["model"] = card.name if card else NETWORK
    tables = analysis_tables(fitted, analyses, findings)
    if single:
        added, cuts = galaxy_table.every_row(survey, added, needed, fitted[0], cosmology)
    else:
        added, cuts = galaxy_table.near_rows(survey, added, fitted)
    near = np.abs(added["outskirts_velocity"]) <= (
        near_velocity(table["sigma"][0]) if single else np.inf
    )
    added["cluster_z"] = np.asarray(table["z"])[added.pop("cluster")]
    populations, refined = by_class.populations(request, added, near, survey.weight, seed)
    wanted |= dict.fromkeys(refined, Heading("The probability, given the property too"))
    joined, renamed = galaxy_table.joined(survey.table, added | refined, wanted)

    lost = _far_off(survey, fitted[0]) if single else []
    run = Run(
        source=Path(galaxies).name if isinstance(galaxies, str | Path) else "a table in memory",
        card=card,
        cosmology=cosmology,
        columns=survey.columns,
        n_rows=len(survey.table),
        cuts=cuts,
        notes=(*lost, *survey.notes, *list_notes, *renamed, *_notes(fitted)),
        single=single,
        mock=bool(card and card.mock) or survey.table.meta.get("mock") is True,
    )
    settings = {
        "model": table.meta["model"],
        "where": where,
        "h0": table.meta["h0"],
        "omega_m": cosmology.omega_m,
        "recentre": recentre,
        "analyses": [one.name for one in analyses],
        "properties": [each.name for each in populations],
        "stellar_mass": stellar_mass,
        "mass_bins": list(request.mass_bins),
        "cluster": targets[0] if single else None,
    }
    data = (survey.ra, survey.dec, survey.z, survey.z_error, survey.weight, targets, request)
    made = provenance(settings, seed, (data, loaded.arrays if loaded else None))
    basis = Basis.of([one.fit for one in fitted], survey, added["input_row"], added["own"])
    return MembersResult(made, joined, table, run, basis, tables, populations)


def _cosmology(cosmology: Any, h0: Any, omega_m: float | None) -> Cosmology:
    if cosmology is not None:
        require(h0 is None and omega_m is None, "Give `cosmology`, or `h0` and `omega_m`.")
        return Cosmology.of(cosmology)
    usual = Cosmology()
    h = usual.h if h0 is None else value_of(h0, "km / (s Mpc)", "h0") / 100
    require(0.3 <= h <= 1.2, f"`h0` must be 30 to 120 km/s/Mpc, not {100 * h:g}.")
    return Cosmology(h, usual.omega_m if omega_m is None else value_of(omega_m, "", "omega_m"))


def _class_model(model: ModelSource) -> Model | None:
    if not isinstance(model, str):
        return load_model(model)
    require(
        model == NETWORK or model in SHIPPED or Path(model).exists(),
        f"There is no model {model!r}. Choose {NETWORK}, pericentre, roger or your own.",
    )
    return None if model == NETWORK else load_model(model)


def _far_off(survey: Survey, one: Fitted) -> list[str]:
    """A note if no galaxy lies anywhere near a centre at which nothing was found."""
    if one.fit.found:
        return []
    places = directions(survey.ra[survey.used], survey.dec[survey.used])
    nearest = np.degrees(angles(places, directions(one.target.ra, one.target.dec)).min())
    hint = "Was RA given in hours, or Dec without its sign?"
    return [f"The nearest galaxy is {nearest:.1f}° from this centre. {hint}"] if nearest > 1 else []


def _notes(fitted: Sequence[Fitted]) -> list[str]:
    notes = [f"{one.target.name} was not measured: {one.problem}." for one in fitted if one.problem]
    notes += [
        f"Towards {one.target.name} the strongest peak, at z = {one.fit.z:.4f}, was taken. "
        f"There is another at z = {' and '.join(f'{z:.4f}' for z in one.fit.rivals)}; "
        "give `z` to choose."
        for one in fitted
        if len(one.fit.rivals)
    ]
    more = len(notes) - _NOTES_NAMED
    return notes[:_NOTES_NAMED] + [f"{more:,} more clusters have notes like these."] * (more > 0)
