"""The galaxy properties that `find_members` is asked to split by orbit class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from astropy.units import Quantity

from outskirts.clusters.populations.by_class import Populations, fit_populations
from outskirts.clusters.populations.deproject import controls
from outskirts.clusters.populations.places import Places
from outskirts.core.cuts import Columns
from outskirts.core.errors import require
from outskirts.core.placeholders import without_placeholders
from outskirts.core.quantities import values_of
from outskirts.membership.model import Card
from outskirts.membership.orbits.pairs import BACKGROUND, CLASSES


@dataclass(frozen=True)
class Request:
    """Properties by name, and any stellar masses, with a value for each row of the survey."""

    values: dict[str, np.ndarray]
    stellar_mass: np.ndarray | None
    mass_bins: Sequence[float]


def read_request(
    table: Table,
    properties: str | Sequence[str],
    stellar_mass: str | None,
    mass_bins: Sequence[float],
    card: Card | None,
) -> Request:
    """Check the options and read their columns, before the long work."""
    names = [properties] if isinstance(properties, str) else properties
    require(
        (stellar_mass is not None) == bool(len(mass_bins)) and (len(names) or not stellar_mass),
        "For bins of stellar mass, give all of `properties`, `stellar_mass` and `mass_bins`.",
    )
    has_unit = isinstance(mass_bins, Quantity) and stellar_mass in table.colnames
    unit = table[stellar_mass].unit if has_unit else None
    mass_bins = values_of(mass_bins, unit or "", "mass_bins").tolist()
    require(
        len(mass_bins) != 1 and np.all(np.diff(mass_bins) > 0),
        f"The edges of the stellar-mass bins must be two or more, rising, not {mass_bins}.",
    )
    if not len(names):
        return Request({}, None, ())
    from outskirts.io.tables.expressions import compute  # it imports pandas, which is slow

    def read(formula: str) -> np.ndarray:
        values, columns = compute(table, formula, without_placeholders)
        coded = np.isnan(values) & ~np.isnan(compute(table, formula)[0])
        used = {name.lower() for name in (card.properties if card else ())}
        for name in {name.strip().lower() for name in columns} & used:
            require(
                formula == stellar_mass,
                f"The class model already uses {name}, which would then count twice. Leave out "
                "`model`, or choose one of phase space alone.",
            )
        return np.where(coded, np.inf, values)  # so that codes are counted apart from blanks

    masses = None if stellar_mass is None else read(stellar_mass)
    return Request({name: read(name) for name in names}, masses, mass_bins)


def populations(
    request: Request, added: Columns, near: np.ndarray, weight: np.ndarray | None, seed: int
) -> tuple[tuple[Populations, ...], Columns]:
    """Each property by class among the ``near`` pairs, and columns of refined probabilities."""
    if not request.values:
        return (), {}
    probabilities = np.column_stack([added[f"p_{name}"] for name in CLASSES])
    near = near & np.isfinite(probabilities[:, BACKGROUND])
    rows, velocity = added["input_row"][near], added["outskirts_velocity"][near]
    terms = controls(added["cluster_z"][near], velocity, probabilities[near, BACKGROUND])
    time = np.column_stack([added[f"infall_time{end}"][near] for end in ("_p16", "", "_p84")])
    places = Places.of(
        probabilities[near], added["shells"][near], added["p_backsplash"][near], time
    )
    found = []
    columns: Columns = {}
    for name, values in request.values.items():
        refined = probabilities.copy()
        by_class, refined[near] = fit_populations(
            name,
            places,
            added["outskirts_cluster"][near],
            values[rows],
            controls=terms,
            galaxy=rows,
            weight=None if weight is None else weight[rows],
            stellar_mass=None if request.stellar_mass is None else request.stellar_mass[rows],
            mass_edges=request.mass_bins,
            seed=seed,
        )
        found.append(by_class)
        columns |= {f"p_{c}_given_{name}": refined[:, k].copy() for k, c in enumerate(CLASSES)}
    return tuple(found), columns
