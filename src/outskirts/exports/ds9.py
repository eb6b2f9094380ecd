"""Regions for DS9."""

from pathlib import Path

import numpy as np

from outskirts.clusters.result import MembersResult
from outskirts.core.colours import CLASS_COLOURS
from outskirts.core.errors import require
from outskirts.exports.content import classified, galaxy_rows, take_pairs, texts, titled

MAX_REGIONS = 50_000
_SHAPES = {"orbiting": "circle", "infalling": "diamond", "background": "x"}
_BRACES = str.maketrans("{};", "(),")  # they would end a label, or the region


def write(result: MembersResult, path: Path) -> None:
    """A point for each classified galaxy, tagged with its class, and each cluster's R200c."""
    pairs, is_drawn = result.pairs, np.zeros(len(result.catalogue.z), bool)
    for which in classified(result):
        is_drawn[pairs["row"][which]] = True
    count = np.count_nonzero(is_drawn)
    require(
        count <= MAX_REGIONS,
        f"A region file holds at most {MAX_REGIONS:,} galaxies, and this run has {count:,}. "
        "Select one cluster of it, and export that.",
    )
    # A galaxy near several clusters is drawn once, for the one that it orbits, or else for
    # the one of which it is likeliest to be a member.
    which = np.concatenate([np.zeros(0, int), *classified(result)])
    which = which[np.lexsort((pairs["p_background"][which], -pairs["p_orbiting"][which].round()))]
    which = which[np.unique(pairs["row"][which], return_index=True)[1]]
    galaxies = galaxy_rows(result, take_pairs(result, which))
    lines = ["# Region file format: DS9", "icrs"]
    for ra, dec, kind in galaxies.iterrows("outskirts_ra", "outskirts_dec", "outskirts_class"):
        look = f"point={_SHAPES[kind]} color={CLASS_COLOURS[kind]}"
        lines.append(f"point({ra:.6f},{dec:.6f}) # {look} tag={{{kind}}}")
    rows = result.clusters.iterrows("ra", "dec", "distance", "r200c")
    for name, (ra, dec, distance, r200c) in zip(texts(result.clusters["name"]), rows, strict=True):
        shape = f"point({ra:.6f},{dec:.6f})"
        if np.isfinite(r200c):
            shape = f"circle({ra:.6f},{dec:.6f},{np.degrees(r200c / distance):.6f})"
        label = titled(result, name.translate(_BRACES))
        lines.append(f"{shape} # text={{{label}}} tag={{clusters}}")
    path.write_text("\n".join([*lines, ""]), "utf-8")
