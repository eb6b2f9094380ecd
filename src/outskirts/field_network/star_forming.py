"""The chance that a survey holds only star-forming galaxies, which a cluster's core lacks."""

import re

UNLIKELY = 0.05  # with no other sign: their share among the training's surveys that do not say
LIKELY = 0.8

# Star-formation rates, emission lines and cold gas, as catalogues name them.
_TRACER = re.compile(
    r"sfr|star_?form|h_?alpha|(?<![a-z])(log_?|ew_?|f_?|l_?)?(ha|oii|o2)(ew|flux|lum)?(?![a-z])"
    r"|(?<![a-z])(log_?)?(m_?hi|hi_?(mass|flux)|m_?gas|gas_?mass)(?![a-z])",
    re.IGNORECASE,
)
_ABOVE = re.compile(r"([A-Za-z_][\w.]*)[`'\")\s]*>|<=?[\s(`'\"]*([A-Za-z_][\w.]*)")


def chance_from_cut(where: str | None) -> float:
    """`LIKELY` if a user's cut keeps the high values of a tracer of star formation.

    It is not certain, since such a cut may only drop the codes for missing values.

    Examples
    --------
    >>> [chance_from_cut(cut) for cut in ("HAEW > 3", "-11 <= log_sSFR", "sfr < 1", "alpha > 2")]
    [0.8, 0.8, 0.05, 0.05]
    """
    names = (left or right for left, right in _ABOVE.findall(where or ""))
    return LIKELY if any(map(_TRACER.search, names)) else UNLIKELY


def chance_from_field(prior: float, seen: float) -> float:
    """Bayes' rule, where ``seen`` is the network's chance, which is for a prior of `UNLIKELY`."""
    yes, no = prior * seen / UNLIKELY, (1 - prior) * (1 - seen) / (1 - UNLIKELY)
    return yes / (yes + no) if yes + no else prior
