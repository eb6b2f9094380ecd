"""The options that `find_clusters` and `find_members` share, and what a run makes of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from astropy.units import Quantity

from outskirts.clusters.model_classes import read_features
from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Columns, chunks, concatenate
from outskirts.core.errors import check_seed, require
from outskirts.core.progress import log
from outskirts.core.quantities import value_of
from outskirts.core.workers import Executor
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.query import STAR_FORMING_PRIOR
from outskirts.io.folder import PathLike
from outskirts.io.tables.access import TableSource
from outskirts.membership.apply import SHIPPED, ModelSource, load_model
from outskirts.membership.model import Card, Model
from outskirts.populations.properties import Properties, read_properties
from outskirts.survey.catalogue import check_redshift_errors
from outskirts.survey.survey import Survey

Task = TypeVar("Task")
Done = TypeVar("Done")

NETWORK = "field"  # the name of the default source of classes
_BATCH = 32  # clusters sent to a worker at a time


@dataclass(frozen=True, kw_only=True)
class SurveyOptions:
    """Keywords that both `find_clusters` and `find_members` take.

    Parameters
    ----------
    columns : dict, optional
        The column for a role, by name or number and with any unit after a colon, as in
        `columns={'redshift': 'specz', 'ra': '2:rad'}`. The roles are ra, dec, redshift, cz,
        redshift_error, cz_error, weight, completeness, type, redshift_kind, warning, quality,
        magnitude and stellar_mass.
    where : str, optional
        A condition that rows must pass, such as ``"zwarn == 0"``.
    z_error : float or Quantity, optional
        The error of a redshift in km/s, for rows that state none or a smaller one.
    randoms : path, Table or DataFrame, or a list of them, optional
        Random points with the survey's footprint and completeness. Without them or a mask, the
        footprint comes from the galaxies, and even sampling is assumed.
    randoms_columns : dict, optional
        The randoms' column for ra, dec, redshift, cz or weight, by name or number.
    mask : path, optional
        A HEALPix map of the survey's completeness, or a MOC of its footprint, as FITS.
    star_forming : bool, optional
        Whether the survey holds only star-forming galaxies. By default the galaxies tell.
    caustic : bool, optional
        Whether to measure the caustic. By default yes for one cluster, and no for many.
    model : str, path or Model
        Where the classes come from: ``"field"``, the network that reads the whole field; or
        ``"pericentre"``, ``"roger"`` or a model that `train_model` made. The mass does not depend
        on it.
    network : path or FieldNetwork, optional
        A field network that `train_model` made, in place of the shipped one.
    properties : str or list of str
        A column or expression, continuous or true/false, to measure in each class. Each adds
        refined probabilities, such as ``p_orbiting_given_ssfr``.
    stellar_mass : str, optional
        The column that `mass_bins` divides.
    mass_bins : list of float
        Also measure the properties in bins of `stellar_mass`, with these edges, such as 9,10,11.
    cosmology : optional
        In Python, a flat cosmology in place of the next three: Astropy's or a `Cosmology`.
    h0 : float or Quantity, optional
        The Hubble constant in km/s/Mpc. By default 67.74, from Planck 2015.
    omega_m : float, optional
        The matter density; space is flat. By default 0.3089.
    sigma8 : float, optional
        The amplitude of the power spectrum, for the halo mass function. By default 0.8159.
    seed : int
        Seed of the shuffling and resampling behind p-values and errors. The fit is not random.
    jobs : int, optional
        Cores to use; all by default.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers to use instead.
    """

    columns: Mapping[str, str] | None = None
    where: str | None = None
    z_error: float | Quantity | None = None
    randoms: TableSource | Sequence[TableSource] | None = None
    randoms_columns: Mapping[str, str] | None = None
    mask: PathLike | None = None
    star_forming: bool | None = None
    caustic: bool | None = None
    model: ModelSource = NETWORK
    network: PathLike | FieldNetwork | None = None
    properties: str | Sequence[str] = ()
    stellar_mass: str | None = None
    mass_bins: Sequence[float] = ()
    cosmology: Any = None
    h0: float | Quantity | None = None
    omega_m: float | None = None
    sigma8: float | None = None
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None


@dataclass(frozen=True)
class Setup:
    """The options, checked and loaded: what every stage of a run works with.

    ``star_forming`` is the probability that the survey holds only star-forming galaxies. A class
    ``model`` replaces the network's classes, and reads the survey's ``features``. A ``single``
    cluster gets a row for every galaxy, and a report of its own.
    """

    network: FieldNetwork
    cosmology: Cosmology
    executor: Executor
    options: SurveyOptions = field(default_factory=SurveyOptions)
    star_forming: float = STAR_FORMING_PRIOR
    model: Model | None = None
    features: Columns = field(default_factory=dict)
    properties: Properties = field(default_factory=lambda: Properties({}))
    single: bool = False

    @property
    def card(self) -> Card | None:
        """That of the class model, if there is one."""
        return self.model.card if self.model else None

    @property
    def caustic(self) -> bool:
        return self.single if self.options.caustic is None else self.options.caustic

    def for_tile(self) -> "Setup":
        """What a worker needs, which has no workers of its own and no column of the survey."""
        options = SurveyOptions(seed=self.options.seed, caustic=self.options.caustic)
        lean: Any = {"features": {}, "properties": Properties({}), "options": options}
        return replace(self, executor=Executor(jobs=1), **lean)

    def in_chunks(self, function: Callable[..., Columns], clusters: Columns, *more: Any) -> Columns:
        """``function(clusters, *more)``, for a function of each row alone, on all the cores."""
        return concatenate(list(self.executor.map(_call, chunks(clusters), (function, more))))

    def in_batches(
        self, function: Callable[[list[Task], Any], Done], tasks: Iterable[Task], shared: object
    ) -> Iterator[Done]:
        """``function(batch, shared)`` for each batch of the tasks, in order, on all the cores."""
        tasks = iter(tasks)
        batches = iter(lambda: list(islice(tasks, _BATCH)), [])
        return self.executor.map(function, batches, shared)


def prepare(
    galaxies: TableSource | Sequence[TableSource] | Survey,
    options: SurveyOptions,
    centres: Sequence[tuple[float, float]] = (),
    single: bool = False,
) -> tuple[Survey, Setup]:
    """Read the survey and check every option, so that bad input stops before the long work."""
    cosmology = _cosmology(options)
    network = FieldNetwork.load(options.network)
    executor = Executor(options.jobs, options.scheduler)
    check_seed(options.seed)
    survey = Survey.read(
        galaxies,
        columns=options.columns,
        where=options.where,
        z_error=options.z_error,
        randoms=options.randoms,
        randoms_columns=options.randoms_columns,
        mask=options.mask,
        centres=centres,
    )
    log.info("Columns used: %s", ", ".join(f"{k} = {v}" for k, v in survey.columns.items()))
    check_redshift_errors(survey, centres)
    model = _class_model(options.model)
    card = model.card if model else None
    said = options.star_forming
    return survey, Setup(
        network,
        cosmology,
        executor,
        options,
        star_forming=STAR_FORMING_PRIOR if said is None else float(said),
        model=model,
        features=read_features(survey.table, card) if card else {},
        properties=read_properties(
            survey.table, options.properties, options.stellar_mass, options.mass_bins, card
        ),
        single=single,
    )


def _call(chunk: Columns, shared: tuple[Callable[..., Columns], tuple]) -> Columns:
    function, more = shared
    return function(chunk, *more)


def _cosmology(options: SurveyOptions) -> Cosmology:
    given = {"h": options.h0, "omega_m": options.omega_m, "sigma8": options.sigma8}
    numbers: Any = {name: value for name, value in given.items() if value is not None}
    if options.cosmology is not None:
        require(not numbers, "Give `cosmology`, or `h0`, `omega_m` and `sigma8`.")
        return Cosmology.of(options.cosmology)
    for name, value in numbers.items():
        numbers[name] = (
            value_of(value, "km / (s Mpc)", "h0") / 100
            if name == "h"
            else value_of(value, "", name)
        )
    h = numbers.get("h", Cosmology.h)
    require(0.3 <= h <= 1.2, f"`h0` must be 30 to 120 km/s/Mpc, not {100 * h:g}.")
    return Cosmology(**numbers)


def _class_model(model: ModelSource) -> Model | None:
    if model == NETWORK:
        return None
    require(
        not isinstance(model, str) or model in SHIPPED or Path(model).exists(),
        f"There is no model {model!r}. Choose {NETWORK}, pericentre, roger or your own.",
    )
    return load_model(model)
