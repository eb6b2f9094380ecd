"""A study's feature sets: the paper's, the user's own, and which of them a catalogue can supply."""

from collections.abc import Mapping, Sequence

import numpy as np

from outskirts.boundary import features
from outskirts.boundary.sample import TOO_MANY_LOST
from outskirts.core.cuts import Columns
from outskirts.core.errors import require

Sets = dict[str, tuple[str, ...]]
Given = str | Sequence[str] | Mapping[str, str | Sequence[str]]


def name_sets(given: Given) -> tuple[Sets, Sets]:
    """Every set's features by its name, and those of the sets that the user named.

    If the user names a set ``gas``, then ``gas+ssfr`` is that set with sSFR.
    """
    if isinstance(given, Mapping):
        given = [f"{name}={','.join(features.expand(members))}" for name, members in given.items()]
    given = [given] if isinstance(given, str) else given
    items = [[part.strip() for part in item.split("=")] for item in given]
    own: Sets = {}
    for name, *members in items:
        require(
            name and len(members) < 2 and not (members and name in own),
            f"Write a set of `features` as NAME=a,b,c, and name each once. Mend {name!r}.",
        )
        if members:
            own[name] = features.expand(members[0])
    with_ssfr = {
        f"{name}+ssfr": features.expand([*members, "ssfr"]) for name, members in own.items()
    }
    named = with_ssfr | own
    sets = {name: named.get(name) or features.expand(name) for name, *_ in items}
    return sets, {name: members for name, members in sets.items() if name in named}


def supplied(sets: Sets, galaxies: Columns) -> tuple[Sets, list[str]]:
    """The sets that can be studied, and why each other is left out.

    All models share one sample, so a set goes if it would take too many galaxies from that.
    """
    kept, reasons, lost = {}, [], np.zeros(len(galaxies["id"]), bool)
    for name, members in sets.items():
        faulty = features.lacking(members, galaxies)
        fault = f"the catalogue lacks {', '.join(faulty)}"
        if not faulty:
            gaps = {n: ~np.isfinite(x) for n, x in features.compute(members, galaxies).items()}
            gone = np.any([lost, *gaps.values()], axis=0)
            if gone.sum() <= TOO_MANY_LOST * len(gone):
                kept[name], lost = members, gone
                continue
            faulty = [n for n, gap in gaps.items() if (gap & ~lost).any()]
            fault = (
                f"{gone.mean():.0%} of the galaxies would be lost for want of {', '.join(faulty)}"
            )
        rest = ",".join(n for n in members if n not in faulty)
        advice = f" To use the rest, give `features='{name}={rest}'`." if rest else ""
        reasons.append(f"Features {name}: {fault}.{advice if name in features.SETS else ''}")
    require(kept, f"No feature set can be studied. {' '.join(reasons)} {features.offer(galaxies)}")
    return kept, reasons
