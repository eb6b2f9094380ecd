"""The clusters that `find_members` is asked about."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy import units
from astropy.coordinates import Angle
from astropy.table import Table

from outskirts.clusters.catalogue import new_clusters
from outskirts.core.cuts import Columns
from outskirts.core.errors import InputError, require
from outskirts.core.quantities import value_of
from outskirts.io.tables.access import TableSource
from outskirts.survey.cluster_list import read_clusters

UNNAMED = "cluster"
MAX_CLUSTERS = 1_000_000
REDSHIFTS = (-0.002, 3.0)
DISTANCES = (1.0, 2500.0)  # Mpc
MASSES = (1e11, 1e17)  # Msun
MAX_MASS_ERROR = 1.0  # dex
_DEFINITIONS = ("200c", "200m", "500c")  # a list that gives several is taken at the first


def read_targets(
    clusters: TableSource | None, columns: Mapping[str, str] | None, one: dict[str, Any]
) -> tuple[Columns, Table | None, tuple[str, ...]]:
    """The clusters of a list, or the one that the arguments ``one`` describe.

    With them come the list's own further columns, and any notes.
    """
    if clusters is None:
        require(not columns, "`list_columns` needs a list of `clusters`.")
        return new_clusters(1, **_one(one), distance_given=_distance(one["distance"])), None, ()
    stray = ", ".join(f"`{name}`" for name, value in one.items() if value is not None)
    require(not stray, f"With a list of clusters, leave out {stray}: the list gives them.")
    listed = read_clusters(clusters, columns)
    require(
        len(listed.name) <= MAX_CLUSTERS,
        f"The list has {len(listed.name):,} clusters; the limit is {MAX_CLUSTERS:,}. Split it.",
    )
    masses = np.array([getattr(listed, f"m{name}") for name in _DEFINITIONS])
    errors = np.array([getattr(listed, f"m{name}_error") for name in _DEFINITIONS])
    first_given = np.isfinite(masses).argmax(axis=0)
    fields = {
        "name": listed.name,
        "ra": listed.ra,
        "dec": listed.dec,
        "z_given": listed.z,
        "mass": np.choose(first_given, masses),
        "definition": np.array(_DEFINITIONS)[first_given],
        "mass_error": np.nan_to_num(np.choose(first_given, errors)),
        "z_given_error": np.nan_to_num(listed.z_error),
    }
    return new_clusters(len(listed.name), **fields), listed.table, listed.notes


def as_settings(clusters: Columns) -> dict[str, Any]:
    """What was given of a single cluster, for the run's record."""
    names = "name", "ra", "dec", "z_given", "mass", "definition", "mass_error", "distance_given"
    return {name.removesuffix("_given"): clusters[name].item() for name in names}


def _one(given: dict[str, Any]) -> dict[str, Any]:
    z = np.nan if given["z"] is None else value_of(given["z"], "", "z")
    require(
        given["z"] is None or REDSHIFTS[0] <= z <= REDSHIFTS[1],
        f"`z` must be {REDSHIFTS[0]} to {REDSHIFTS[1]}, not {z:g}. Give a redshift, not cz.",
    )
    ra, dec = _centre(given["ra"], given["dec"], given["centre"])
    place = {"name": str(given["name"] or UNNAMED), "ra": ra, "dec": dec, "z_given": z}
    named = [d for d in _DEFINITIONS if given[f"m{d}"] is not None]
    require(len(named) < 2, "Give only one of `m200c`, `m200m` and `m500c`.")
    if not named:
        require(given["mass_error"] is None, "`mass_error` needs a mass, such as `m200c`.")
        return place
    name = f"m{named[0]}"
    mass = value_of(given[name], "Msun", name)
    require(
        MASSES[0] <= mass <= MASSES[1],
        f"`{name}` = {mass:g} is no cluster's mass. Give it in Msun with no h, like 5e14.",
    )
    error = 0 if given["mass_error"] is None else value_of(given["mass_error"], "dex", "mass_error")
    require(
        0 <= error <= MAX_MASS_ERROR,
        f"`mass_error` is in dex, 0 to {MAX_MASS_ERROR:g}, not {error:g}. 20% is 0.087.",
    )
    return place | {"mass": mass, "definition": named[0], "mass_error": float(error)}


def _distance(given: Any) -> float:
    if given is None:
        return np.nan
    distance, (low, high) = value_of(given, "Mpc", "distance"), DISTANCES
    require(
        low <= distance <= high, f"`distance` must be {low:g} to {high:g} Mpc, not {distance:g}."
    )
    return distance


def _centre(ra: Any, dec: Any, centre: Any) -> tuple[float, float]:
    if centre is not None:
        require(ra is None and dec is None, "Give `centre`, or `ra` and `dec`, but not both.")
        require(
            hasattr(centre, "icrs") and centre.size == 1,
            "`centre` must be a SkyCoord of one position. Or give `ra` and `dec`, or `clusters`.",
        )
        place = centre.icrs.spherical
        return place.lon.deg.item(), place.lat.deg.item()
    require(
        ra is not None and dec is not None,
        "Give the cluster's centre with `ra` and `dec`, or a list with `clusters`.",
    )
    ra, dec = _degrees(ra, "ra", units.hourangle), _degrees(dec, "dec", units.deg)
    require(-180 <= ra <= 360, f"`ra` must be 0 to 360 degrees, not {ra:g}.")
    require(-90 <= dec <= 90, f"`dec` must be -90 to 90 degrees, not {dec:g}. Are they swapped?")
    return ra % 360, dec


def _degrees(value: Any, name: str, sexagesimal: units.Unit) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        pass
    try:
        return float(Angle(value, sexagesimal).deg)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read `{name}` = {value!r}. Give degrees, like 194.953, or sexagesimal, like "
            f"{'12:59:48.7' if name == 'ra' else '+27:58:50'}."
        ) from error
