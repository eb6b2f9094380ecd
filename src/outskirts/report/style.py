"""One look for every figure: journal sizes, inward ticks and colour-blind-safe colours."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from outskirts.report.page import Chart

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
CLASS_COLOURS = {"orbiting": COLOURS[1], "infalling": COLOURS[0], "background": GREY}

_STYLE: Any = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "text.usetex": False,
}


def panels(
    rows: int = 1, columns: int = 1, *, height: float | None = None, **sharing: Any
) -> tuple[Figure, np.ndarray]:
    """A figure and its axes as a flat array. ``height`` is that of one row, in inches."""
    width = 4.8 if columns == 1 else 7.2
    height = height or (3.4 if columns == 1 else min(3.0, 0.4 + 6 / columns))
    figure = Figure(figsize=(width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing).ravel()


def literal(text: str) -> str:
    """A user's text, safe from being read as mathtext or dropped from a legend."""
    return text.replace("$", r"\$").lstrip("_")


def draw(chart: Chart, mock: bool) -> Figure:
    """Draw a chart in our style, leaving the user's Matplotlib settings alone."""
    with matplotlib.rc_context(_STYLE):
        figure = chart.draw()
        if mock:
            figure.suptitle("MOCK DATA", x=0.995, ha="right", fontsize=8, color=COLOURS[1])
    return figure


def export(figure: Figure) -> dict[str, bytes]:
    """The figure as ``png`` and ``pdf``."""
    files = {}
    with matplotlib.rc_context(_STYLE):
        for ending in ("png", "pdf"):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=ending)
            figure.set_layout_engine("none")  # the layout is slow, and once is enough
            files[ending] = buffer.getvalue()
    return files
