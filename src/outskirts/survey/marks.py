"""The marks that surveys put on bad rows. Each applies only to a table known to be its survey's."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from astropy.table import Table

from outskirts.survey.columns import key, named, only

# A survey is known by any one of its signs: a set of columns, of which one written NAME=WORD must
# hold that word. A single name is a sign only if the survey coined it.
SIGNS = {
    "SDSS": ("zwarning.*|specobjid", "fzsp zsp spcl"),
    "DESI": ("zwarn(?!ing).*|coaddfiberstatus|desitarget", "targetid targetra", "objtype=TGT"),
    "GAMA": ("nq",),
    "2dF": ("qop", "abemma|bjg|bjsel|2dfgrs"),
    "6dF": ("6dfgs", "targetname progid"),
    "MUSE": ("zconf iden|dataset|mconf|iflag",),
    "Euclid": ("sperank spez",),
    "NED": (
        "(z|redshift)flag=[SUP](LS|UN|1L)\\W*",
        "objectname (object)?type=G",
        "objecttype=GClstr|GPair|GGroup",
    ),
    "SIMBAD": ("otype|rvz(redshift|qual|nature|type)", "mainid maintype"),
}

_STARS = r"(?i)(star|sky|supernovae?|glob(ular)?[ _]?cluster)"  # a quasar has a host, so it stays
_NOT_GALAXIES = (
    r"(?i)(.*\*.*|star|sky|wd|whitedwarf|hotsubdwarf|rrlyrae|(classical|type2)cep|cepheid|mira|yso|"
    r"bluestraggler|eclbin|(red|blue|yellow)sg|supergiant|wolfrayet|pulsar|xraybin|ulx|planet|"
    r"(low|high)massxbin|[lh]mxb|snr?|supernovae?|snremnant|nova|pn|planetaryneb|hii(reg)?|gl[c?]|"
    r"(glob|open)?cluster|opc|association|pofg|partofg|abls|(proto|super)?clg|gclstr|g?group|grg|"
    r"groupg|cgg|compact_gr_g|scg|gpair|pag|pairg|gtrpl|c\?g|inexistent|void)(_candidate|\?)?"
)
# NED: a technique (photometric, modelled, inferred) or a method that uses no lines; older codes.
_NOT_SPECTRA = (
    r"([PMI][A-Z1][A-Z]|[LU](FO|LE|LU|MF|ML|SE|TO)|EST|LUM|MFA|MOD|PRED|SED|TOMO|FoF|LENS|INFD)\W*"
    r"|(?i:p|phot.*)"
)
_KIND = "(z|redshift)(flag|type|kind|source|src|origin)|n(z|cz)"
_NED = ("(z|redshift)flag",)
_CLASS = ("spec(type|class)|classspec|spcl", "class", "(sp|z|obj|object)?(class(ification)?|type)")


@dataclass(frozen=True)
class Mark:
    """Rows whose cell matches ``bad``, in the column that the first of ``names`` to match finds.

    One of no ``surveys`` applies to any table, since its words can mean nothing else.
    """

    surveys: str
    role: str
    flag: str
    names: tuple[str, ...]
    bad: str
    meaning: str


# A column that the user names gets the marks that know its name, or else the first of its role.
MARKS = (
    Mark("NED SIMBAD", "type", "not_a_galaxy", ("otype|objecttype|maintype", "type"),
         _NOT_GALAXIES, "a star, group or the like"),
    Mark("SDSS DESI", "type", "not_a_galaxy", _CLASS[:2], _STARS, "a star"),
    Mark("DESI", "type", "not_a_galaxy", ("objtype",), "SKY|BAD|NON", "a fibre on no target"),
    Mark("NED", "redshift_kind", "photometric_redshift", _NED,
         _NOT_SPECTRA, "not a spectrum"),
    Mark("NED", "redshift_kind", "low_quality", _NED, r"\w*\s*[?:]+|TENT", "doubtful"),
    Mark("SIMBAD", "redshift_kind", "photometric_redshift", ("rvznature",), "p", "not a spectrum"),
    Mark("SDSS DESI", "warning", "redshift_warning", ("zwarn(ing)?", "fzsp"),
         r"-1|[1-9].*", "not 0"),
    Mark("DESI", "warning", "redshift_warning", ("coaddfiberstatus",),
         rf"(?!(0|8|{2**20}|{2**20 + 8})$)\d+", "a fault in the fibre"),
    Mark("GAMA 2dF 6dF", "quality", "low_quality", ("nq", "q(op|z|cz|uality)?"),
         r"-\d+|[0-2](\.\d+)?|6", "graded below 3, or 6"),
    Mark("SIMBAD", "quality", "low_quality", ("rvzqual",), "E", "grade E"),
    Mark("DESI", "quality", "low_quality", ("zconf", "goodspec"), "0|False", "0, or false"),
    Mark("MUSE", "quality", "low_quality", ("zconf",), "[01]", "graded below 2"),
    Mark("Euclid", "quality", "repeat_spectrum", ("sperank",), r"[1-9]\d*", "not the first rank"),
    Mark("", "type", "not_a_galaxy", _CLASS, _STARS, "a star or the like"),
    Mark("", "redshift_kind", "photometric_redshift", (_KIND,), "(?i)p|phot.*", "not a spectrum"),
)  # fmt: skip


def marked(
    table: Table, chosen: Mapping[str, str], redshift: str, cut: Collection[str]
) -> Iterator[tuple[Mark, str, np.ndarray]]:
    """Each mark that applies, with its column and its rows.

    A warning or a grade that the user's own ``cut`` names is left to that cut.
    """
    surveys = {survey for survey in SIGNS if _is_from(table, survey)}
    known = [mark for mark in MARKS if surveys & set(mark.surveys.split()) or not mark.surveys]
    for role, name in chosen.items():
        marks = [mark for mark in dict.fromkeys((*known, *MARKS)) if name and mark.role == role]
        own = [mark for mark in marks if re.fullmatch("|".join(mark.names), key(name))]
        own = own or [mark for mark in MARKS if mark in marks]
        for mark in own:
            if (mark.surveys, mark.names) == (own[0].surveys, own[0].names):
                yield mark, name, _holds(table, name, mark.bad)
    # The marks of Z_BEST are ZWARN_BEST and SPECTYPE_BEST, and so for Z_NOQSO and Z_1.
    endings, done = (re.sub("^(z|redshift)", "", key(redshift)), ""), set()
    for mark in known:
        names = named(table, *(f"({name}){end}" for name in mark.names for end in endings))
        if mark.role in chosen or not names or (not mark.surveys and mark.role in done):
            continue
        name = str(only(names, mark.role)) if mark.surveys else names[0]
        if name not in cut or mark.role not in ("warning", "quality"):
            bad = _holds(table, name, mark.bad)
            if mark.surveys or bad.any():
                done.add(mark.role)
                yield mark, name, bad


def grades(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """A column's distinct values as text, with ``""`` for a blank, and which one each row has."""
    codes, values = pd.factorize(np.asarray(table[name]))
    words = [str(value).strip().removesuffix(".0") for value in values]
    return np.where(np.ma.getmaskarray(table[name]) | (codes < 0), len(words), codes), [*words, ""]


def _holds(table: Table, name: str, pattern: str) -> np.ndarray:
    codes, words = grades(table, name)
    return np.array([bool(re.fullmatch(pattern, word)) for word in words])[codes]


def _is_from(table: Table, survey: str) -> bool:
    def has(part: str) -> bool:
        names, _, word = part.partition("=")
        return any(not word or _holds(table, name, word).any() for name in named(table, names))

    said = [str(value) for name, value in table.meta.items() if str(name).lower() == "survey"]
    is_named = any(text.casefold().startswith(survey.casefold()) for text in said)
    return is_named or any(all(map(has, sign.split())) for sign in SIGNS[survey])
