"""Membership probabilities, 3D radii and infall times of the galaxies near each cluster.

They are kept as columns with a row for each galaxy-cluster pair, one cluster after another. Besides
the columns that users see, there are ``cluster`` and ``row``, which point into the list of clusters
and the survey; ``own`` (see `Cluster`); and ``shells``, the probability of each of `SHELL_RADII`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from outskirts.clusters import catalogue
from outskirts.clusters.kinematics import find_neighbours, neighbour_angle
from outskirts.clusters.model_classes import subclass_probabilities
from outskirts.clusters.options import Setup
from outskirts.clusters.tables import pair_headings
from outskirts.clusters.tiles import Cones, Part
from outskirts.core.compiled import compiled
from outskirts.core.cosmology import LIGHT, Cosmology
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.core.progress import track
from outskirts.core.sphere import directions, offsets
from outskirts.diagnostics.cluster import REACH, Cluster, near_velocity
from outskirts.field_network.fit import Fit
from outskirts.field_network.frame import WINDOW
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.probabilities import FittedField, Membership, membership_probabilities
from outskirts.membership.model import Model
from outskirts.membership.orbits.pairs import BACKGROUND, CLASSES, ORBITING
from outskirts.radii.steps import SHELL_RADII
from outskirts.survey.sky import Field, moved, rest_velocity
from outskirts.survey.survey import Survey

# Where clusters crowd, to pair each galaxy with them all would take time and space that grow as the
# square of their number. It is paired with the nearest few, and with any whose core covers it.
MOST_CLUSTERS = 6
_CORE_RADIUS = 0.6  # R200m; about R200c
_CORE_VELOCITY = 3.5  # velocity dispersions
_INNER_SHELLS = np.count_nonzero(SHELL_RADII < 1)
_HOTTEST = 1.5  # the most by which a measured dispersion is taken to exceed that of the mass
_SLOW = 8.0  # velocity dispersions, beyond which no galaxy is a cluster's own


def make_pairs(part: Part, setup: Setup) -> Columns:
    """The pairs of a part's own clusters, each classed as if no other cluster shared its galaxies.

    Only a cluster that ``is_host`` has pairs. One that ``is_rival`` counts where clusters crowd.
    Two more columns say which pairs are slow enough to belong (``is_slow``), and the probability
    that the galaxy is inside R200m (``p_inside``).
    """
    shared = setup.network, setup.cosmology, setup.model, setup.single
    pairs = _accumulate(setup.in_batches(_pair_batch, _tasks(part, setup), shared))
    return pairs or _no_pairs(setup)


def field_cones(clusters: Columns, setup: Setup) -> Cones:
    """All that bears on each cluster's pairs and diagnostics: its field, and its neighbours."""
    z, cosmology = clusters["z"], setup.cosmology
    angle = np.maximum(*_reaches(clusters, setup)) / clusters["distance"]
    depth = np.fmax(WINDOW, 4 * _HOTTEST * catalogue.usual_dispersion(clusters, cosmology))
    return Cones(
        np.maximum(angle, neighbour_angle(z, cosmology)), moved(z, -depth), moved(z, depth)
    )


def separation_limits(count: int, clusters: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """For each of a survey's rows, its `MOST_CLUSTERS`-th least separation, or infinity.

    Each of the ``clusters`` gives the rows that are near it, and their separations.
    """
    least = np.full((count, MOST_CLUSTERS), np.inf, np.float32)
    for rows, separation in clusters:
        _insert(least, rows, separation)
    return least[:, -1].copy()


@compiled
def _insert(least: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """Put a value into each of these rows, which stay in ascending order and lose their last."""
    for i, row in enumerate(rows):
        value = values[i]
        for k in range(least.shape[1]):
            least[row, k], value = min(least[row, k], value), max(least[row, k], value)


def span(pairs: Columns, cluster: int) -> slice:
    """Where one cluster's pairs are."""
    owner = pairs["cluster"]
    return slice(*owner.searchsorted(np.array([cluster, cluster + 1], owner.dtype)))


def classes(pairs: Columns, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
    """The probabilities of the three classes, side by side."""
    return np.column_stack([pairs[f"p_{name}"][rows] for name in CLASSES])


def cluster_of(
    survey: Survey,
    pairs: Columns,
    which: slice | np.ndarray,
    clusters: Columns,
    i: int,
    cosmology: Cosmology,
) -> Cluster:
    """Row ``i`` of the clusters, with the galaxies of these pairs."""
    fit, rows = catalogue.fit_of(clusters, i), pairs["row"][which]
    places = directions(survey.ra[rows], survey.dec[rows])
    east, north = offsets(places, clusters["ra"][i], clusters["dec"][i]) * fit.distance
    z_error = np.zeros(len(rows)) if survey.z_error is None else survey.z_error[rows]
    weight = np.ones(len(rows)) if survey.weight is None else survey.weight[rows]
    velocity = rest_velocity(survey.z[rows], fit.z)
    field = Field(fit.z, rows, east, north, velocity, z_error * LIGHT / (1 + fit.z), weight)
    mass_given = bool(np.isfinite(clusters["mass"][i]))
    own, copied = pairs["own"][which], None if survey.copied is None else survey.copied[rows]
    return Cluster(field, fit, mass_given, classes(pairs, which), own, (), cosmology, copied=copied)


@dataclass(frozen=True)
class _Task:
    """One cluster, by its row in the list.

    The network sees the whole ``field``, but only the galaxies at ``which`` get a pair. Its 3D
    radii hold out to ``reach``, in physical Mpc. Galaxies are ``slow`` below that many km/s.
    """

    cluster: int
    field: Field
    which: np.ndarray
    fit: Fit
    near: np.ndarray
    reach: float
    slow: float
    features: Columns


def _reaches(clusters: Columns, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """How far out the network classes each cluster's galaxies, and any class model; in Mpc."""
    radius = r200m = catalogue.r200m(clusters, setup.cosmology)
    if not (card := setup.card):
        return REACH * r200m, REACH * r200m
    if card.scales != "r200m,vc":
        radius = setup.cosmology.radius(10 ** clusters["log_m200c"], clusters["z"], "200c")
    return REACH * r200m, card.max_radius * radius


def _tasks(part: Part, setup: Setup) -> Iterator[_Task]:
    survey, clusters, cosmology = part.survey, part.clusters, setup.cosmology
    ra, dec, z, distance = (clusters[name].tolist() for name in ("ra", "dec", "z", "distance"))
    r200m = catalogue.r200m(clusters, cosmology)
    sigma = catalogue.usual_dispersion(clusters, cosmology)
    network_reach, class_reach = _reaches(clusters, setup)
    is_paired = clusters["is_host"] & part.own_clusters
    near = find_neighbours(clusters, is_paired, cosmology)

    def field_of(i: int, radius: float, speed: float) -> Field:
        depth = moved(z[i], -speed), moved(z[i], speed)
        cone = survey.index.cone(ra[i], dec[i], radius / distance[i], depth)
        return cone.field(z[i], cosmology, distance[i])

    def separation(i: int, field: Field) -> np.ndarray:
        """Each galaxy's distance from the cluster in phase space, scaled by R200m and sigma."""
        squared = (field.radius / r200m[i]) ** 2 + (field.velocity / sigma[i]) ** 2
        return np.sqrt(squared, dtype=np.float32)

    limit = None
    if len(rivals := np.flatnonzero(clusters["is_rival"]).tolist()) >= MOST_CLUSTERS:
        fields = ((i, field_of(i, class_reach[i], near_velocity(0))) for i in rivals)
        separations = ((field.rows, separation(i, field)) for i, field in fields)
        limit = separation_limits(len(survey.z), separations)

    for i in track(np.flatnonzero(is_paired).tolist(), "Classifying galaxies"):
        is_listed = clusters["is_listed"][i]
        fastest = np.inf if setup.single and is_listed else near_velocity(_HOTTEST * sigma[i])
        field = field_of(i, max(network_reach[i], class_reach[i]), max(fastest, WINDOW))
        speed = np.abs(field.velocity)
        slow = _SLOW * sigma[i] + 3 * field.error.max(initial=0)
        keep = (field.radius <= class_reach[i]) & (speed <= fastest)
        if not is_listed:
            keep &= speed < slow
        if limit is not None:
            in_core = (field.radius < _CORE_RADIUS * r200m[i]) & (speed < _CORE_VELOCITY * sigma[i])
            keep &= in_core | (separation(i, field) <= limit[field.rows])
        which = np.flatnonzero(keep)
        fit, features = catalogue.fit_of(clusters, i), take(part.features, field.rows[which])
        yield _Task(i, field, which, fit, near[i], network_reach[i], slow, features)


def _pair_batch(
    batch: list[_Task], shared: tuple[FieldNetwork, Cosmology, Model | None, bool]
) -> Columns:
    network, cosmology, model, single = shared
    asked = [FittedField(task.field, task.fit, task.near, task.which) for task in batch]
    answers = zip(batch, membership_probabilities(network, asked, cosmology), strict=True)
    return concatenate([_pairs(task, one, cosmology, model, single) for task, one in answers])


def _pairs(
    task: _Task, answer: Membership, cosmology: Cosmology, model: Model | None, single: bool
) -> Columns:
    """One cluster's pairs, from the network's answer and any class model's."""
    field, fit, classes = task.field.take(task.which), task.fit, answer.classes
    own = classes[:, BACKGROUND] < 0.5
    speed = np.abs(field.velocity)
    sigma = np.nan
    if model or speed.max(initial=0) > near_velocity(0):
        sigma = Cluster(field, fit, False, classes, own, (), cosmology).sigma.value

    columns = {"p_backsplash": answer.backsplash, "shells": _stored_shells(answer.shells)}
    for name, percentiles in {"r3d": answer.r3d, "infall_time": answer.infall_time}.items():
        columns[f"{name}_p16"], columns[name], columns[f"{name}_p84"] = percentiles.T
    if model:
        for values in columns.values():
            values[field.radius > task.reach] = np.nan
        fine = subclass_probabilities(field, fit, sigma, cosmology, model, task.features)
        backsplash_fraction = columns["p_backsplash"] / np.maximum(classes[:, ORBITING], 1e-12)
        classes = model.sum_subclasses(fine)
        columns["p_backsplash"] = backsplash_fraction * classes[:, ORBITING]
        columns |= {f"p_{name}": fine[:, k] for k, (name, _) in enumerate(model.card.subclasses)}
    columns |= {"outskirts_radius": field.radius, "outskirts_velocity": field.velocity}
    columns |= {f"p_{name}": classes[:, k] for k, name in enumerate(CLASSES)}
    columns["p_inside"] = columns["shells"][:, :_INNER_SHELLS].sum(axis=1, dtype=np.float32)
    columns = {k: x if k == "shells" else x.astype(np.float32) for k, x in columns.items()}
    columns |= {
        "row": field.rows,
        "cluster": np.full(len(field), task.cluster, np.int32),
        "own": own,
        "is_slow": speed < task.slow,
    }

    is_near = speed <= near_velocity(sigma)
    return columns if single or is_near.all() else take(columns, is_near)


def _stored_shells(shells: np.ndarray) -> np.ndarray:
    """At half precision. The shells that lie beyond every class are kept as one."""
    kept = shells[:, : len(SHELL_RADII)].copy()
    kept[:, -1] = shells[:, len(SHELL_RADII) - 1 :].sum(axis=1)
    kept *= kept > np.finfo(np.float16).tiny  # anything less is ten times slower to convert
    return kept.astype(np.float16)


def _no_pairs(setup: Setup) -> Columns:
    pairs = {name: heading.blank(0) for name, heading in pair_headings(setup.card).items()}
    del pairs["other_host"]
    pairs |= {"row": np.zeros(0, int), "cluster": np.zeros(0, np.int32)}
    pairs |= {"own": np.zeros(0, bool), "is_slow": np.zeros(0, bool)}
    shells = np.zeros((0, len(SHELL_RADII)), np.float16)
    return pairs | {"p_inside": np.zeros(0, np.float32), "shells": shells}


def _accumulate(parts: Iterable[Columns]) -> Columns:
    """As `concatenate`, but only one part is held at a time."""
    grown: dict[str, tuple[bytearray, np.ndarray]] = {}
    for part in parts:
        for name, values in part.items():
            memory, first = grown.setdefault(name, (bytearray(), values))
            memory.extend(values.astype(first.dtype, casting="no", copy=False).tobytes())
    return {
        name: np.frombuffer(memory, first.dtype).reshape(-1, *first.shape[1:])
        for name, (memory, first) in grown.items()
    }
