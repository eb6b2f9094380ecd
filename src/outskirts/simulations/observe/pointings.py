"""Pointed fields: each cluster along each axis of the box, on a patch of sky of its own."""

from itertools import chain

import numpy as np
from scipy.spatial import KDTree

from outskirts.core import periodic
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.simulations.catalogue import Catalogue
from outskirts.simulations.observe import view
from outskirts.simulations.observe.design import DEC, RA, Design
from outskirts.simulations.observe.view import FASTEST, View
from outskirts.simulations.regions import each_region

USUAL_VELOCITY = 10_000.0  # km/s either side of the cluster
USUAL_RADIUS = (5.5, 5.0)  # the larger of this many physical Mpc and R200m
OWN_SURROUNDINGS = 3.0  # R200m: what lies this close to a cluster is not repeated behind it

_ASIDE = np.array([0.382, 0.57, 0])  # of the box: how far each repeat is moved across the sky
_SEARCHED = 1.3  # a fit whose mass is too high looks this much farther than the usual radius
_STEP, _FARTHEST = 1.25, 0.3  # fields that have no given redshift move away until all have room
_BATCH = 500  # fields


def pointings(catalogue: Catalogue, design: Design, rng: np.random.Generator) -> View:
    """Each cluster is at rest at the middle of its field. The heaviest come first."""
    simulation, mass = catalogue.simulation, catalogue.clusters["m200m"]
    order = np.argsort(-mass, kind="stable")[: np.sum(mass > design.min_cluster_mass)]
    row = np.repeat(order, len(design.axes))
    z = rng.uniform(*view.chosen_redshifts(design, simulation), len(row))
    free = design.z is None and design.magnitude_limit is None
    aimed, count = _aimed(catalogue, design, row, z), len(row)
    while (centres := _spread(aimed["room"][:count])) is None:
        if free and _STEP * z[0] < _FARTHEST:
            z = _STEP * z
            aimed = _aimed(catalogue, design, row, z)
        else:
            count = int(0.97 * count) // len(design.axes) * len(design.axes)
    fields = take(aimed, np.arange(count)) | {"ra": centres[0], "dec": centres[1]}
    if simulation.box_size:
        volume = np.pi * fields["angle"] ** 2 @ np.diff(fields["reach"] ** 3)[:, 0] / 3
        regions = sum(1 for _ in each_region(catalogue))
        view.check_size(len(catalogue.galaxies["id"]) / regions * volume / simulation.box_size**3)

    parts = [view.placed(simulation, row[:0], *np.zeros((2, 0, 3))) | {"field": row[:0]}]
    for galaxy_rows, cluster_rows in each_region(catalogue):
        for k in range(3):
            chosen = np.flatnonzero((fields["axis"] == k) & np.isin(fields["row"], cluster_rows))
            if len(chosen) and len(galaxy_rows):
                parts += _along(catalogue, galaxy_rows, take(fields, chosen), k)
    galaxies = concatenate(parts)
    area = float(np.sum(2 * np.pi * (1 - np.cos(fields["angle"])))) * np.degrees(1) ** 2
    note = (
        "Along each line of sight the box is repeated, moved aside and without the cluster's own "
        "surroundings."
        if simulation.box_size
        else "The volume is not periodic, so a field is empty where it passes out of it."
    )
    narrowed = fields["narrowed"].sum()
    cautions = {
        f"The sky has room for {count:,} of the {len(row):,} fields, so the lightest clusters are "
        "left out. Put them farther away, or choose fewer axes.": count < len(row),
        f"{narrowed:,} fields are narrowed, to fit the box.": narrowed,
    }
    galaxies = take(galaxies, np.argsort(galaxies["field"], kind="stable"))
    raised = tuple(text for text, applies in cautions.items() if applies)
    return View(galaxies, fields, fields["limits"], area, (note,), raised)


def _aimed(catalogue: Catalogue, design: Design, row: np.ndarray, z: np.ndarray) -> Columns:
    """Each field's ``limits`` in redshift, and the distances from which galaxies ``reach`` them.

    Its radius is ``angle``. Fields lie two of their ``room`` apart, so that no fit sees another.
    """
    simulation = catalogue.simulation
    limits = np.stack(view.window(z, design.max_velocity or USUAL_VELOCITY), axis=1)
    widest = view.shifted(limits, (FASTEST + 4 * design.z_error) * np.array([-1, 1]))
    distance, far, reach = (
        view.distance_to(x, simulation.cosmology) for x in (z, limits[:, 1], widest)
    )
    r200m = catalogue.r200m[row] / simulation.scale_factor
    usual = np.maximum(USUAL_RADIUS[0] * (1 + z), USUAL_RADIUS[1] * r200m) / distance
    asked = usual if design.radius is None else design.radius * (1 + z) / distance
    angle = np.minimum(asked, np.arctan((simulation.box_size or 2 * far) / 2 / far))
    return {
        "field": np.arange(len(row)),
        "row": row,
        "axis": np.resize(["xyz".index(letter) for letter in design.axes], len(row)),
        "z": z,
        "distance": distance,
        "limits": limits,
        "reach": reach,
        "angle": angle,
        "narrowed": angle < asked,
        "room": (angle + np.maximum(angle, _SEARCHED * usual)) / 2,
    }


def _along(catalogue: Catalogue, rows: np.ndarray, fields: Columns, axis: int) -> list[Columns]:
    """Of the galaxies at these rows, those in fields that are all seen along one axis."""
    simulation, box = catalogue.simulation, catalogue.simulation.box_size
    turn = np.roll(np.arange(3), -1 - axis)  # the line of sight comes last
    position = catalogue.galaxies["position"][rows][:, turn]
    tree = KDTree(
        periodic.wrap(position[:, :2], box), boxsize=box, balanced_tree=False, leafsize=64
    )
    depth = np.abs(fields["reach"] - fields["distance"][:, None]).max()
    repeats, parts = int(depth / box + 0.5) if box else 0, []
    for start in range(0, len(fields["row"]), _BATCH):
        some = take(fields, np.arange(start, min(start + _BATCH, len(fields["row"]))))
        frame, slope = view.facing(some["ra"], some["dec"]), np.tan(some["angle"])
        for repeat in range(-repeats, repeats + 1):
            centre = catalogue.clusters["position"][some["row"]][:, turn]
            centre = periodic.wrap(centre + repeat * (box or 0) * _ASIDE, box)
            far = np.minimum(some["reach"][:, 1], some["distance"] + (repeat + 0.5) * (box or 1e9))
            found = tree.query_ball_point(centre[:, :2], np.maximum(slope * far, 0))
            k = np.repeat(np.arange(len(found)), list(map(len, found)))
            near = np.fromiter(chain.from_iterable(found), np.int64)
            place = periodic.separation(position[near], centre[k], box)
            place[:, 2] += some["distance"][k] + repeat * (box or 0)
            inside = np.hypot(place[:, 0], place[:, 1]) < slope[k] * place[:, 2]
            inside &= (place[:, 2] > some["reach"][k, 0]) & (place[:, 2] < some["reach"][k, 1])
            if repeat:
                inside &= catalogue.distance(some["row"][k], rows[near]) > OWN_SURROUNDINGS
            k, galaxy = k[inside], rows[near[inside]]
            motion = catalogue.galaxies["velocity"][galaxy]
            motion = (motion - catalogue.clusters["velocity"][some["row"][k]])[:, turn]
            on_sky = (np.einsum("ij,ijk->ik", each, frame[k]) for each in (place[inside], motion))
            parts.append(view.placed(simulation, galaxy, *on_sky) | {"field": some["field"][k]})
    return parts


def _spread(room: np.ndarray) -> np.ndarray | None:
    """RA and Dec for circles of these radii (radians) that do not overlap, or None if they must.

    They are laid in bands of declination, the widest first: northward, and then southward.
    """
    order, centres, done = np.argsort(-room, kind="stable"), np.zeros((2, len(room))), 0
    edges = {1: np.radians(DEC) - room.max(initial=0), -1: np.radians(DEC) - room.max(initial=0)}
    for way, edge in edges.items():
        while done < len(room) and way * edge + 2 * (radius := room[order[done]]) < np.pi / 2:
            dec, edge = edge + way * radius, edge + 2 * way * radius
            step = 2 * np.arcsin(min(np.sin(radius) / np.cos(dec), 1))
            band = order[done : done + int(2 * np.pi / step)]
            centres[0, band] = (RA + np.degrees(step) * np.arange(len(band))) % 360
            centres[1, band] = np.degrees(dec)
            done += len(band)
    return centres if done == len(room) else None
