"""Redshifts whose numbers speak against them, and the columns that might say more."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from astropy.table import Table

from outskirts.core.cosmology import LIGHT
from outskirts.core.errors import require
from outskirts.io.tables.access import numeric_column
from outskirts.survey import velocities
from outskirts.survey.columns import is_text, key, named
from outskirts.survey.marks import grades

MAX_ERROR_KM_S = 1000.0
SPECTRUM_KM_S = 300.0  # an error that hardly any spectrum exceeds

_Z = "(spec?|best)?(z|cz|redshift|rvz|hrv)(sp|spec|best)?"
_GRADE = "(n?q|qop|qual|quality|conf|confidence|grade|reliab[a-z]+|secure)(f|fla?g)?"
_OF_REDSHIFT = rf"{_Z}({_GRADE}|fla?gs?|warn(ing)?|good|ok|use)\d?|({_GRADE}|f|fla?g|good|use){_Z}"
_LIKE_ERROR = f"(d|delta){_Z}|(v|vel)?(err|error|unc|uncertainty)|e(rr)?(v|vel)|z(rms|std.*)"
_TELLING = (
    rf"{_OF_REDSHIFT}|{_LIKE_ERROR}|{_GRADE}\d?|{_Z}(status|kind|prob|err).*|([deu]|sig(ma)?)({_Z}|v)"
    r"|.*(flag|qual|conf|warn|class|type|weight|rank|deltachi2|completeness).*|good.*|(is)?star"
)


def check_unused(
    table: Table, z: np.ndarray, usable: np.ndarray, found: Mapping[str, str], cut: Collection[str]
) -> list[str]:
    """The columns left alone that look like marks, errors or weights. It stops if one would matter.

    ``found`` has every role that is settled, and ``cut`` every column that has been heeded.
    """
    heeded = {*cut, *found.values()}
    names = [name for name in named(table, _TELLING) if name not in heeded]
    names = [name for name in names if not np.ma.getmaskarray(table[name]).all()]
    grading = named(table, rf"{_OF_REDSHIFT}|(spec)?{_GRADE}\d?")
    if not ({"quality", "warning"} & set(found) or heeded & set(grading)):
        for name in grading:
            _check_grades(table, name, z, usable)
    role = "cz_error" if "cz" in found else "redshift_error"
    has_errors = {"redshift_error", "cz_error"} & set(found)
    for name in (name for name in names if not is_text(table, name)):
        if re.fullmatch(_LIKE_ERROR, key(name)) and not has_errors:
            is_offset = np.unique(numeric_column(table, name).clip(max=0)).size > 3
            speed = LIGHT * velocities.errors_in(table, name, role)[usable]
            _ask(not is_offset and np.mean(speed > 100) > 0.05, name, role, "errors")
        elif key(name) == "weight" and "weight" not in found:
            values = numeric_column(table, name)[usable]
            low, middle, high = np.percentile(np.r_[1, values[values > 0]], [0, 50, 100])
            _ask(low == 1 < high and middle <= 3, name, "weight", "one over the completeness")
    return names


def _check_grades(table: Table, name: str, z: np.ndarray, usable: np.ndarray) -> None:
    codes, words = grades(table, name)
    counts = np.bincount(codes[usable])
    if 1 < np.count_nonzero(counts) <= 30:
        held = sorted(f"{words[i] or 'blank'} in {counts[i]:,} rows" for i in counts.nonzero()[0])
        require(
            not (re.fullmatch(_OF_REDSHIFT, key(name)) or differ(z[usable], codes[usable])),
            f"Column {name!r} seems to grade the redshifts ({', '.join(held[:8])}), but surveys "
            f'count in opposite senses. Say which rows to keep, as in `where="{name} >= 3"`, or '
            "keep all with `columns={'quality': 'none'}`.",
        )


def _ask(matters: object, name: str, role: str, what: str) -> None:
    require(
        not matters,
        f"Column {name!r} may hold {what}, which would change the result. If it does, give "
        f"`columns={{{role!r}: {name!r}}}`; if not, `columns={{{role!r}: 'none'}}`.",
    )


def differ(z: np.ndarray, group: np.ndarray, chance: float = 0.02) -> bool:
    """Whether groups of rows are spread differently in redshift, by a chi-squared test."""
    from scipy.stats import chi2_contingency

    z, group = (values[:: len(z) // 20_000 + 1] for values in (z, group))
    counts = pd.crosstab(group, np.searchsorted(np.quantile(z, np.arange(1, 7) / 7), z))
    counts = counts[counts.sum(axis=1) >= 5]
    return len(counts) > 1 and chi2_contingency(counts.loc[:, counts.any()]).pvalue < chance


def imprecise(z: np.ndarray, z_error: np.ndarray) -> np.ndarray:
    """Errors too large to use. Where most are, the column is of photometric redshifts, whose
    best few are no spectra either."""
    speed = LIGHT * z_error / (1 + z)
    beyond = np.sum(speed > MAX_ERROR_KM_S)
    is_photometric = beyond >= 10 and beyond > np.sum(speed > SPECTRUM_KM_S) / 2
    return speed > (SPECTRUM_KM_S if is_photometric else MAX_ERROR_KM_S)


def rounded(z: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows so rounded that they may be estimates, and the error that rounding alone gives.

    Three decimals are the catalogue's own precision if many rows have them and lie as the rest do.
    """
    near = np.flatnonzero(usable & (abs(z - z.round(4)) <= 1.2e-7 * abs(z)))
    two, three, floor = np.zeros(len(z), bool), np.zeros(len(z), bool), np.zeros(len(z))
    two[near], three[near] = (_rounded_to(z[near], decimals) for decimals in (2, 3))
    floor[three], floor[two] = 0.001 / np.sqrt(12), 0.01 / np.sqrt(12)
    rest = usable & ~two
    is_odd = 0 < three[rest].sum() < rest.sum() and (
        three[rest].mean() < 0.1 or differ(z[rest].round(3), three[rest], 0.002)
    )
    return two | (three & is_odd), floor


def _rounded_to(z: np.ndarray, decimals: int) -> np.ndarray:
    """The values with so few decimals, if there are far more of them than chance would give."""
    coarse, finer = (abs(z - z.round(d)) <= 1.2e-7 * abs(z) for d in (decimals, decimals + 1))
    digits = np.bincount(np.rint(z[finer] * 10 ** (decimals + 1)).astype(int) % 10, minlength=10)
    # A cluster is narrower than 0.01, so at a round redshift it crowds the digits 9, 0 and 1.
    chance = max(digits[1:].mean(), digits[[1, 9]].mean() if decimals == 2 else 0)
    many = coarse.sum() > chance + max(4 * np.sqrt(chance + 1), chance / 2)
    return coarse & (many and len(np.unique(z[coarse])) >= 5)
