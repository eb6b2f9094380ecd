"""Tables for a paper: an AASTeX deluxetable, and the AAS machine-readable tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from astropy.table import Table

from outskirts.clusters.result import MembersResult
from outskirts.exports import content
from outskirts.exports.content import texts, titled
from outskirts.exports.mrt import MrtColumn, write_mrt

# Each measurement's heading in LaTeX.
_LATEX_HEADINGS = {
    "ra": "R.A. (deg)",
    "dec": "Decl. (deg)",
    "z": "$z$",
    "n_within_r200c": r"$N_{\rm 200c}$",
    "sigma": r"$\sigma$ (km s$^{-1}$)",
    "r200c": r"$R_{\rm 200c}$ (Mpc)",
    "log_m200c": r"$\log M_{\rm 200c}$",
    "log_m200c_caustic": r"$\log M_{\rm 200c}^{\rm caustic}$",
}
_LATEX_ESCAPES = str.maketrans(
    {letter: rf"\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{${letter}$}}" for letter in "<>|"}
    | {"[": "{[}", "*": "{*}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)
# The decimals of each measurement, where it has no error to set them.
_CLUSTER_DECIMALS = {
    "ra": 4,
    "dec": 4,
    "z": 4,
    "n_within_r200c": 0,
    "sigma": 0,
    "r200c": 2,
    "log_m200c": 2,
    "log_m200c_caustic": 2,
    "richness": 1,
    "log_m200c_kinematic": 2,
    "log_m200c_richness": 2,
    "mass_given": 0,
    "ds_p": 4,
    "gaussian_p": 4,
}
_GALAXY_DECIMALS = {
    "outskirts_radius": 3,
    "outskirts_velocity": 0,
    "p_orbiting": 2,
    "p_infalling": 2,
    "p_background": 2,
    "p_backsplash": 2,
    "r3d": 2,
    "infall_time": 1,
    "outskirts_class": None,
    "in_caustic": 0,
}
_MRT_LABELS = {"ra": "RAdeg", "dec": "DEdeg", "name": "Name", "n_within_r200c": "N200c"}
_MRT_EXPLANATIONS = {
    "N200c": "Number of members projected inside R200c",
    "RAdeg": "Right ascension in decimal degrees (ICRS)",
    "DEdeg": "Declination in decimal degrees (ICRS)",
    "infall_time": "Median time since first entering R200m; blank if it probably never has",
}


def clusters_latex(result: MembersResult, path: Path) -> None:
    """A row for each cluster, with each value rounded to its own error."""
    clusters, cosmology = result.clusters, result.run.cosmology
    table = Table({"Cluster": [name.translate(_LATEX_ESCAPES) for name in texts(clusters["name"])]})
    for name, heading in _LATEX_HEADINGS.items():
        if name in clusters.colnames:
            rows = np.column_stack([clusters[name], *_errors(clusters, name)]).tolist()
            table[heading] = [_cell(x, low, high, _CLUSTER_DECIMALS[name]) for x, low, high in rows]
    given, masses = np.asarray(clusters["mass_given"]), _LATEX_HEADINGS["log_m200c"]
    table[masses] = np.strings.add(table[masses], np.where(given, r"\tablenotemark{a}", ""))
    if "ds_p" in clusters.colnames:
        table[r"$p_{\rm DS}$"] = [
            "$<0.001$" if p < 0.001 else _cell(p, 0, 0, _decimals(p) if p > 0 else 0)
            for p in clusters["ds_p"]
        ]
    flags = texts(clusters["flags"])
    table["Flags"] = [text.replace(",", ", ").translate(_LATEX_ESCAPES) for text in flags]
    notes = (
        r"\tablecomments{Masses are in $M_\odot$, and errors are 68\% intervals. $N_{\rm 200c}$ "
        r"counts the members projected inside $R_{\rm 200c}$. $p_{\rm DS}$ is from the "
        rf"Dressler--Shectman test. $H_0 = {100 * cosmology.h:g}$ km s$^{{-1}}$ Mpc$^{{-1}}$, "
        rf"$\Omega_{{\rm m}} = {cosmology.omega_m:g}$.}}"
    )
    if given.any():
        notes += "\n" + r"\tablenotetext{a}{Adopted, and not measured from these galaxies.}"
    style = {
        "tabletype": "deluxetable*",
        "caption": titled(result, "Clusters"),
        "tablefoot": notes,
        "col_align": "l" + "c" * (len(table.columns) - 2) + "l",
    }
    with path.open("w", encoding="utf-8") as file:
        table.write(file, format="ascii.aastex", latexdict=style)


def clusters_mrt(result: MembersResult, path: Path) -> None:
    """The same values and a few more, with the decimals that each column's least error needs."""
    clusters, decimals = result.clusters, dict(_CLUSTER_DECIMALS)
    for name in decimals:
        errors = np.ravel(_errors(clusters, name))
        if (errors > 0).any():
            decimals[name] = min(max(_decimals(errors[errors > 0].min()), 0), 8)
    columns = _mrt_columns(clusters, {"name": None, **decimals, "flags": None})
    write_mrt(lambda: [columns], "clusters", titled(result, "Clusters"), path)


def galaxies_mrt(result: MembersResult, path: Path) -> None:
    """The galaxies that have a class."""

    def chunks() -> Iterator[list[MrtColumn]]:
        return (_galaxy_columns(result, which) for which in content.classified(result))

    write_mrt(chunks, "galaxies", titled(result, "Galaxies"), path)


def _galaxy_columns(result: MembersResult, which: np.ndarray) -> list[MrtColumn]:
    pairs = content.take_pairs(result, which)
    table, survey = content.galaxy_rows(result, pairs), result.catalogue
    ids = table[content.identifier(result)]
    columns = [
        MrtColumn("ID", ids, ids.description or "Identifier"),
        *_mrt_columns(table, {"outskirts_cluster": None, "outskirts_ra": 6, "outskirts_dec": 6}),
        MrtColumn("z", survey.z[pairs["row"]], "Redshift", 5),
    ]
    if survey.z_error is not None:
        error = survey.z_error[pairs["row"]]
        columns.append(MrtColumn("e_z", np.where(error > 0, error, np.nan), "Uncertainty in z", 6))
    return columns + _mrt_columns(table, _GALAXY_DECIMALS)


def _mrt_columns(table: Table, decimals: Mapping[str, int | None]) -> list[MrtColumn]:
    """Those of these columns that the table has, each followed by its errors."""
    columns = []
    for name, digits in decimals.items():
        if name not in table.colnames:
            continue
        short = name.removeprefix("outskirts_")
        label = _MRT_LABELS.get(short, short)
        unit = "---"
        if name.startswith("log_m"):
            unit = "[solMass]"
        elif table[name].unit:
            unit = table[name].unit.to_string("cds").replace(".s-1", "/s")
        explanation = _MRT_EXPLANATIONS.get(label) or table[name].description or label
        columns.append(MrtColumn(label, table[name], explanation, digits, unit))
        below, above = _errors(table, name)
        if f"{name}_p16" in table.colnames:
            columns += [
                MrtColumn(f"e_{label}", below, f"Lower 68% uncertainty in {label}", digits, unit),
                MrtColumn(f"E_{label}", above, f"Upper 68% uncertainty in {label}", digits, unit),
            ]
        elif f"{name}_error" in table.colnames:
            columns.append(MrtColumn(f"e_{label}", below, f"Uncertainty in {label}", digits, unit))
    return columns


def _errors(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distances to the lower and upper ends of the 68% interval, or zeros."""
    if f"{name}_p16" in table.colnames:
        return table[name] - table[f"{name}_p16"], table[f"{name}_p84"] - table[name]
    error = table.columns.get(f"{name}_error", np.zeros(len(table)))
    return error, error


def _decimals(error: float) -> int:
    """Those that leave two significant figures of an error."""
    return 1 - int(f"{error:.1e}".partition("e")[2])


def _cell(value: float, below: float, above: float, digits: int) -> str:
    if not np.isfinite(value):
        return r"\nodata"
    known = below > 0 and above > 0
    digits = _decimals(min(below, above)) if known else digits
    text, low, high = (
        f"{round(float(x), digits):z.{max(digits, 0)}f}" for x in (value, below, above)
    )
    error = rf" \pm {low}" if low == high else f"^{{+{high}}}_{{-{low}}}"
    return f"${text}{error if known else ''}$"
