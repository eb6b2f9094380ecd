"""The galaxies around each fitted cluster: their classes, 3D radii and infall times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outskirts.clusters import fitting
from outskirts.clusters.batches import accumulate, each
from outskirts.clusters.cluster import REACH, Cluster, near_velocity
from outskirts.clusters.model_classes import subclass_probabilities
from outskirts.clusters.neighbours import overlaps, share
from outskirts.core.cosmology import Cosmology
from outskirts.core.cuts import Columns, take
from outskirts.core.haloes import convert_mass
from outskirts.core.progress import track
from outskirts.field_network.fit import Fit, Neighbour
from outskirts.field_network.network import FieldNetwork
from outskirts.field_network.placement import place_galaxies
from outskirts.membership.model import Model
from outskirts.membership.orbits.pairs import BACKGROUND, CLASSES, ORBITING
from outskirts.survey.field import Field
from outskirts.survey.sky import Cone, SkyIndex, distance, moved

_OF_FIELD = ("east", "north", "velocity", "error", "weight")
_FASTEST = 12_000.0  # km/s: in a list, no faster galaxy is near any cluster


@dataclass(frozen=True)
class Options:
    """A ``model`` replaces the network's classes. ``shells`` keeps distributions of 3D radius."""

    cosmology: Cosmology
    model: Model | None
    any_velocity: bool
    shells: bool


@dataclass(frozen=True)
class Classified:
    """The clusters that have a mass, by place in the list, and the galaxies of their fields.

    ``columns`` hold the galaxies of one cluster after another, each cluster's in its ``span``.
    """

    clusters: dict[int, Cluster]
    spans: dict[int, slice]
    columns: Columns


def classify_clusters(
    index: SkyIndex,
    fitted: Sequence[fitting.Fitted],
    features: Columns,
    options: Options,
    jobs: int,
) -> Classified:
    """Neighbours share their galaxies."""
    cosmology, model = options.cosmology, options.model
    near = fitting.neighbours(fitted, cosmology)
    if not (measured := [i for i, one in enumerate(fitted) if one.fit.has_mass]):
        return Classified({}, {}, {})

    def task(i: int) -> tuple:
        target, fit = fitted[i].target, fitted[i].fit
        reaches = _reaches(fit, options)
        limit = np.inf if options.any_velocity else _FASTEST
        z_range = moved(fit.z, -limit), moved(fit.z, limit)
        cone = index.cone(target.ra, target.dec, max(reaches) / distance(fit.z, cosmology), z_range)
        return i, cone, fit, near[i], reaches, take(features, cone.rows)

    tasks = map(task, track(measured, "Classifying galaxies"))
    columns = accumulate(each(_classify, tasks, len(measured), jobs, options))
    seen = [columns["input_row"], *map(columns.pop, _OF_FIELD)]
    before = columns.pop("classes")
    classes, taken = share(columns["input_row"], before)
    parents = {"backsplash": "orbiting"} | dict(model.card.subclasses if model else ())
    for name, parent in parents.items():
        k = CLASSES.index(parent)
        columns[f"p_{name}"] *= classes[:, k] / np.maximum(before[:, k], 1e-12)
    columns |= {f"p_{name}": classes[:, k] for k, name in enumerate(CLASSES)}
    own = columns["own"] = columns["own"] * (1 - taken)
    found = Classified({}, {}, columns)
    starts, stops = (np.searchsorted(columns["cluster"], measured, s) for s in ("left", "right"))
    for i, span in zip(measured, map(slice, starts, stops), strict=True):
        fit, given = fitted[i].fit, fitted[i].target.mass_given
        raised = {
            "overlap": overlaps(classes[span], taken[span]),
            "redshift_outside_calibration": model and not model.card.holds_at(fit.z),
        }
        fit = replace(fit, flags=(*fit.flags, *filter(raised.get, raised)))
        field, found.spans[i] = Field(fit.z, *(values[span] for values in seen)), span
        found.clusters[i] = Cluster(field, fit, given, classes[span], own[span], near[i], cosmology)
    return found


def _reaches(fit: Fit, options: Options) -> tuple[float, float]:
    """How far out the network and the classes hold, in Mpc."""
    cosmology, model, m200c = options.cosmology, options.model, 10 ** fit.log_m200c[1]
    r200m = cosmology.radius(convert_mass(m200c, fit.z, cosmology, "200c", "200m"), fit.z, "200m")
    if model is None:
        return REACH * r200m, REACH * r200m
    scale = r200m if model.card.scales == "r200m,vc" else cosmology.radius(m200c, fit.z, "200c")
    return REACH * r200m, model.card.max_radius * scale


def _classify(
    place: int,
    cone: Cone,
    fit: Fit,
    near: tuple[Neighbour, ...],
    reaches: tuple[float, float],
    features: Columns,
    options: Options,
) -> Columns:
    cosmology, model = options.cosmology, options.model
    field = cone.field(fit.z, cosmology)
    placed = place_galaxies(FieldNetwork.load(), field, fit, cosmology, near)
    classes, own = placed.classes, placed.classes[:, BACKGROUND] < 0.5
    cluster = Cluster(field, fit, False, classes, own, near, cosmology)
    columns = {"p_backsplash": placed.backsplash}
    for name, percentiles in {"r3d": placed.r3d, "infall_time": placed.infall_time}.items():
        columns |= dict(zip((f"{name}_p16", name, f"{name}_p84"), percentiles.T, strict=True))
    if options.shells:
        columns["shells"] = placed.shells
    if model:
        for values in columns.values():
            values[field.radius > reaches[0]] = np.nan
        fine = subclass_probabilities(field, fit, cluster.sigma.value, cosmology, model, features)
        outside = columns["p_backsplash"] / np.maximum(classes[:, ORBITING], 1e-12)
        classes = model.sum_subclasses(fine)
        columns["p_backsplash"] = outside * classes[:, ORBITING]
        columns |= {f"p_{name}": fine[:, k] for k, (name, _) in enumerate(model.card.subclasses)}
    keep = field.radius <= reaches[1]
    if not options.any_velocity:
        keep &= np.abs(field.velocity) <= near_velocity(cluster.sigma.value)
    columns |= {"outskirts_radius": field.radius, "outskirts_velocity": field.velocity}
    columns = {name: x.astype(np.float32) for name, x in (columns | {"classes": classes}).items()}
    columns |= {"input_row": field.rows, "cluster": np.full(len(field), place, np.int32)}
    return take(columns | {"own": own} | {name: getattr(field, name) for name in _OF_FIELD}, keep)
