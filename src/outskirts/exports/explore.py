"""``explore.html``: the sky, phase space and table of each cluster, linked in an offline page.

The page holds the table of clusters, and the galaxies of the first chunk of them. Each further
chunk is a file beside it. These are scripts, since a page on disk may load no other kind of data.
"""

import base64
import json
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from astropy.table import Column, Table

from outskirts.clusters.result import MembersResult
from outskirts.core.colours import CLASS_COLOURS, COLOURS
from outskirts.core.cosmology import LIGHT
from outskirts.core.cuts import Columns, concatenate, take
from outskirts.core.errors import with_options
from outskirts.exports import content
from outskirts.io.tables.access import without_placeholders
from outskirts.membership.orbits.pairs import CLASSES
from outskirts.survey.limits import UNCUT
from outskirts.survey.sky import rest_velocity

CHUNK_BYTES = 6_000_000  # roughly, of one chunk's columns
MAX_VECTOR = 20  # values in a cell of one of the user's columns
_PAIR_BYTES = 80  # of our own columns
_FEWEST_PAIRS = 50  # that a cluster counts for, since one with no mass has none but shows galaxies
_FASTEST = 6500.0  # km/s
_REACH = 7.0  # Mpc, around a centre at which no cluster was found
_REACH_WITHOUT_Z = 0.5  # degrees, if it has no redshift either
_SCRIPTS = ("columns.js", "tables.js", "plots.js", "map.js", "page.js")

# What the page calls our columns, in its order, and the decimals that it shows.
_CLUSTERS = {
    "name": ("Name", None),
    "z": ("z", 4),
    "log_m200c": ("log M200c (M☉)", 2),
    "p_real": ("P(real)", 2),
    "flags": ("Flags", None),
    "n_galaxies": ("Galaxies", 0),
    "n_within_r200c": ("Members in R200c", 0),
    "sigma": ("σ (km/s)", 0),
    "r200c": ("R200c (Mpc)", 2),
    "richness": ("Richness", 1),
    "log_luminosity": ("log L (L☉)", 2),
    "log_stellar_mass": ("log M* (M☉)", 2),
    "magnitude_gap": ("Magnitude gap", 2),
    "log_m200c_kinematic": ("log M200c from kinematics", 2),
    "log_m200c_richness": ("log M200c from richness", 2),
    "log_m200c_caustic": ("log M200c from the caustic", 2),
    "ds_p": ("Substructure p-value", 3),
    "ra": ("RA (deg)", 4),
    "dec": ("Dec (deg)", 4),
    "duplicate_of": ("Duplicate of", None),
}
_ERRORS = ("_error", "_p16", "_p84")
_GALAXIES = {
    "outskirts_class": ("Class", None),
    "outskirts_radius": ("Projected radius (Mpc)", 3),
    "outskirts_velocity": ("Velocity (km/s)", 0),
    "p_orbiting": ("P(orbiting)", 3),
    "p_infalling": ("P(infalling)", 3),
    "p_backsplash": ("P(backsplash)", 3),
    "r3d": ("3D radius (R200m)", 2),
    "infall_time": ("Time since infall (Gyr)", 1),
    "outskirts_ra": ("RA (deg)", 6),
    "outskirts_dec": ("Dec (deg)", 6),
    "outskirts_z": ("Redshift", 5),
    "other_host": ("Other host", None),
    "p_background": ("P(background)", 3),
    "in_caustic": ("Inside the caustic", None),
    "ds_delta": ("Dressler-Shectman δ", 2),
    "input_row": ("Row of the input", 0),
}


def writers(result: MembersResult) -> dict[str, Callable[[Path], object]]:
    """What writes the page, and each file beside it. None depends on another."""
    chunks = _chunks(result)
    beside = {f"explore/{each.start}.js": partial(write_chunk, result, each) for each in chunks[1:]}
    return {"explore.html": partial(_write_page, result, chunks), **beside}


def write_chunk(result: MembersResult, clusters: range, path: Path) -> None:
    """Write the galaxies of these rows of ``clusters``. Only their own pairs are read."""
    with path.open("wb") as file:
        file.writelines(_chunk_script(result, clusters))


def _chunks(result: MembersResult) -> list[range]:
    """The rows of ``clusters``, in runs that each have about `CHUNK_BYTES` of galaxies."""
    count = len(result.clusters)
    n_pairs = [span.stop - span.start for span in map(result.span, range(count))]
    user_columns = _user_columns(result.catalogue.table[:0])
    pair_bytes = _PAIR_BYTES + sum(column.itemsize for column in user_columns)
    sizes = np.maximum(n_pairs, _FEWEST_PAIRS) * pair_bytes
    starts = np.unique((sizes.cumsum() - sizes) // CHUNK_BYTES, return_index=True)[1]
    return [range(start, stop) for start, stop in pairwise([*starts.tolist(), count])]


def _write_page(result: MembersResult, chunks: list[range], path: Path) -> None:
    packer, clusters = _Packer(), []
    names = [name + end for name in _CLUSTERS for end in ("", *_ERRORS)]
    for name in (name for name in [*names, "distance"] if name in result.clusters.colnames):
        column = result.clusters[name]
        if column.dtype.kind == "f" and name not in ("ra", "dec"):
            column = column.astype(np.float32)
        clusters.append(_heading(column, _CLUSTERS) | packer.add(column))
    flags = result.values["flags"]
    survey = {
        "fingerprint": result.provenance.fingerprint,
        "chunks": [chunk.start for chunk in chunks],
        "clusters": clusters,
        "galaxies": _galaxy_headings(result),
        "flags": {name: with_options(flag["meaning"]) for name, flag in flags.items()},
        "classColours": CLASS_COLOURS,
        "colours": COLOURS,
        "mock": result.mock,
    }
    data = b"".join([*packer.script("survey", survey), *_chunk_script(result, chunks[0])])
    here = files("outskirts.exports") / "explorer"
    template = jinja2.Template((here / "page.html").read_text("utf-8"), autoescape=True)
    template.stream(
        data=data.decode(),
        mock=result.mock,
        single=len(result.clusters) == 1,
        left_out=[each.name for each in result.catalogue.table.itercols() if _is_too_wide(each)],
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        script="\n".join((here / name).read_text("utf-8") for name in _SCRIPTS),
    ).dump(str(path), "utf-8")


def _galaxy_headings(result: MembersResult) -> list[dict[str, Any]]:
    """The columns of ``galaxies`` in the page's order, each with its ``key`` in a chunk."""
    table, given = result.rows(slice(0)), result.catalogue.table
    table["outskirts_z"] = np.zeros(0)
    table.remove_columns(["outskirts_cluster", "outskirts_flags"])
    users, ours = table.colnames[: len(given.columns)], table.colnames[len(given.columns) :]
    headings = {}
    renamed = _user_columns(Table([table[name] for name in users]))
    for column, original in zip(renamed, _user_columns(given), strict=True):
        about = {"key": f"user:{original.name}", "isUsers": True, "real": _real_range(original)}
        headings[column.name] = _heading(column, {}) | about
    for name in ours:
        headings[name] = _heading(table[name], _GALAXIES) | {"key": name}
    first = [content.identifier(result), *_GALAXIES, *result.values.get("populations", ())]
    return [headings[name] for name in dict.fromkeys([*first, *headings]) if name in headings]


def _chunk_script(result: MembersResult, clusters: range) -> Iterator[bytes]:
    packer, survey = _Packer(), result.catalogue
    pairs = _pairs(result, clusters)
    rows, owner = pairs.pop("row"), pairs.pop("cluster")
    pairs.pop("own", None)
    input_rows = rows if result.input_rows is None else result.input_rows[rows]
    pairs["input_row"] = input_rows.astype(np.uint32)
    pairs["outskirts_ra"] = survey.ra[rows]
    pairs["outskirts_dec"] = survey.dec[rows]
    pairs["outskirts_z"] = survey.z[rows]

    likeliest = np.argmax([pairs[f"p_{name}"] for name in CLASSES], axis=0)
    likeliest[np.isnan(pairs["p_orbiting"])] = -1
    galaxies = {"outskirts_class": packer.add_labelled(likeliest, np.array(CLASSES))}
    if "other_host" in pairs:
        host_names = result.hosts.names if result.hosts else np.zeros(0, str)
        galaxies["other_host"] = packer.add_labelled(pairs.pop("other_host"), host_names)
    galaxies |= {name: packer.add(values) for name, values in pairs.items()}
    for column in _user_columns(survey.table):
        galaxies[f"user:{column.name}"] = packer.add(column[rows])

    names = result.clusters["name"][clusters.start : clusters.stop]
    caustic = result.stored_tables.get("caustic", Table({"cluster": np.array([], str)}))
    caustic = caustic[np.isin(caustic["cluster"], names)]
    chunk = {
        "fingerprint": result.provenance.fingerprint,
        "names": packer.add(names),
        "starts": owner.searchsorted(np.arange(clusters.start, clusters.stop + 1)).tolist(),
        "galaxies": galaxies,
        "caustic": {column.name: packer.add(column) for column in caustic.itercols()},
    }
    return packer.script("chunk", chunk)


def _pairs(result: MembersResult, clusters: range) -> Columns:
    """The pairs to show, cluster after cluster."""
    which = content.pairs_of(result, clusters)
    shown = np.isfinite(result.pairs["p_orbiting"][which])
    shown &= np.abs(result.pairs["outskirts_velocity"][which]) < _FASTEST
    pairs = content.take_pairs(result, which[shown])
    log_mass = result.clusters["log_m200c"][clusters.start : clusters.stop]
    if around := [_around(result, clusters[k], pairs) for k in np.flatnonzero(np.isnan(log_mass))]:
        pairs = concatenate([pairs, *around])
        pairs = take(pairs, np.argsort(pairs["cluster"], kind="stable"))
    return pairs


def _around(result: MembersResult, cluster: int, like: Columns) -> Columns:
    """Pairs with no classes for the galaxies about a centre at which nothing was found."""
    ra, dec, z, distance = (result.clusters[n][cluster] for n in ("ra", "dec", "z", "distance"))
    survey = result.catalogue
    known: dict[str, Any] = {"cluster": cluster, "row": np.zeros(0, int)}
    if survey.used.any() and z > 0:
        spread = _FASTEST / LIGHT * (1 + z)
        cone = survey.index.cone(ra, dec, _REACH / distance, (z - spread, z + spread))
        known["row"] = cone.rows
        known["outskirts_velocity"] = rest_velocity(cone.z, z)
        known["outskirts_radius"] = np.hypot(cone.east, cone.north) * distance
    elif survey.used.any():
        known["row"] = survey.index.cone(ra, dec, np.radians(_REACH_WITHOUT_Z), UNCUT).rows
    pairs = {}
    for name, values in like.items():
        blank = {"f": np.nan, "i": -1}.get(values.dtype.kind, 0)
        pairs[name] = np.full(len(known["row"]), known.get(name, blank), values.dtype)
    return pairs


def _user_columns(table: Table) -> Iterator[Column]:
    """The user's columns, with one for each element of a vector: ``flux[0]``, ``flux[1]``..."""
    for column in table.itercols():
        if column.ndim == 1:
            yield column
        elif not _is_too_wide(column):
            for index in np.ndindex(column.shape[1:]):
                element = column[:, *index]
                element.name = f"{column.name}{list(index)}"
                yield element


def _is_too_wide(column: Column) -> bool:
    return bool(np.prod(column.shape[1:]) > MAX_VECTOR)


def _heading(column: Column, titles: dict[str, Any]) -> dict[str, Any]:
    name = column.name
    title, decimals = titles.get(name, (f"{name} ({column.unit})" if column.unit else name, None))
    return {"name": name, "title": title, "decimals": decimals, "about": column.description or ""}


def _real_range(column: Column) -> list[float] | None:
    """The least and greatest measurement, if there are codes such as -99 beyond them."""
    if column.dtype.kind not in "iuf":
        return None
    values = np.asarray(np.ma.compressed(column))
    values = values[np.isfinite(values)].astype(float)
    if not len(values):
        return None
    some = np.r_[values.min(), values.max(), values[:: len(values) // 5000 + 1]]
    if np.isfinite(without_placeholders(some)[:2]).all():
        return None
    real = values[np.isfinite(without_placeholders(values))]
    return [real.min(), real.max()] if len(real) else [1, 0]


class _Packer:
    """Columns as blocks of bytes, for ``decoded`` in columns.js. Equal columns share a block."""

    def __init__(self) -> None:
        self.blocks: list[bytes] = []

    def add(self, column: np.ndarray) -> dict[str, Any]:
        """Keep a column exactly, and say how to read it. A blank takes only one bit."""
        kind, values = column.dtype.kind, np.asarray(column)
        if kind == "b":
            return self.add_labelled(np.ma.filled(column.astype(int), -1), np.array([False, True]))
        if kind not in "iuf":
            lines = "\n".join(content.texts(column).tolist())
            return {"type": "text", "values": self._block(lines.encode())}
        size = min(max(values.itemsize, 4), 8) if kind == "f" else values.itemsize
        found: dict[str, Any] = {"type": f"{kind}{size}", "length": len(values)}
        blank = np.ma.getmaskarray(column) | np.isnan(values)
        if blank.any():
            found["blank"] = self._block(np.packbits(blank).tobytes())
            values = values[~blank]
        return found | {"values": self._block(np.asarray(values, f"<{kind}{size}").tobytes())}

    def add_labelled(self, indices: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """Keep a column of text that is given as indices into ``labels``, or -1 for a blank."""
        is_used = np.zeros(len(labels) + 1, bool)
        is_used[indices] = True
        used = np.flatnonzero(is_used[:-1])
        codes = np.zeros(len(is_used), np.min_scalar_type(len(used)))
        codes[used] = np.arange(len(used))
        found = self.add(np.ma.array(codes[indices], mask=indices < 0))
        return found | {"labels": self.add(labels[used].astype(str))}

    def script(self, variable: str, contents: dict[str, Any]) -> Iterator[bytes]:
        """JavaScript that sets a variable to the contents and the blocks. It is safe in a page."""
        text = json.dumps(contents, separators=(",", ":")).replace("<", r"\u003c")
        yield f"var {variable} = {text};\n{variable}.blocks = [\n".encode()
        for block in self.blocks:
            yield from (b'"', base64.b64encode(block), b'",\n')
        yield b"];\n"

    def _block(self, data: bytes) -> int:
        if data not in self.blocks:
            self.blocks.append(data)
        return self.blocks.index(data)
