"""Figures of many like panels, and one legend for them all."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from outskirts.report.style import panels


def wrapped(n: int, across: int, xlabel: str, **options: Any) -> tuple[Figure, np.ndarray]:
    """``n`` panels in rows of ``across`` at most. The lowest of each column gets the ``xlabel``."""
    across = min(n, across)
    figure, grid = panels(math.ceil(n / across), across, **options)
    for axes in grid[n - across : n]:
        axes.set_xlabel(xlabel)
        axes.tick_params(labelbottom=True)
    for axes in grid[n:]:
        axes.set_axis_off()
    return figure, grid[:n]


def legend_below(figure: Figure, grid: np.ndarray, title: str | None = None) -> None:
    """One legend for all panels, with each label once."""
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in grid.flat)
    if entries := {label: handle for pair in pairs for handle, label in pair}:
        place: dict[str, Any] = {"ncols": 5 if figure.get_figwidth() > 5 else 3, "title": title}
        figure.legend(
            entries.values(), entries, loc="outside lower center", title_fontsize=8, **place
        )
