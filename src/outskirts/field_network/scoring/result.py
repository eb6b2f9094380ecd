"""The results of ``evaluate field`` and of ``train --classifier field``."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from astropy.table import Table, vstack

from outskirts.field_network.network import FILE, FieldNetwork, NetworkCard
from outskirts.field_network.scoring import report
from outskirts.field_network.scoring.scores import Scores
from outskirts.report.page import Page
from outskirts.report.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class _Scored(Result):
    source: str
    scores: Scores
    cautions: tuple[str, ...]

    @property
    def mock(self) -> bool:
        return True

    def _runs(self) -> dict[str, Scores]:
        return {"": self.scores}

    def tables(self) -> dict[str, Table]:
        parts: dict[str, list[Table]] = {"clusters": [], "by_mass": [], "by_count": []}
        for label, scores in self._runs().items():
            tables = scores.clusters.copy(), scores.by("true_log_m200c"), scores.by("n_members")
            for name, table in zip(parts, tables, strict=True):
                if label:
                    table.add_column([label] * len(table), name="network", index=0)
                parts[name].append(table)
        return {n: vstack([t for t in each if len(t)] or each[:1]) for n, each in parts.items()}

    def _numbers(self) -> dict[str, Any]:
        return self.scores.numbers() | {"source": self.source, "cautions": self.cautions}


@dataclass(frozen=True, repr=False, eq=False)
class NetworkEvaluation(_Scored):
    """A field network's scores on mock surveys.

    ``summary()["mass"]`` has the ``median`` and the ``scatter`` of the errors in dex, and the
    ``coverage`` of the 68% intervals. The tables are ``clusters``, ``by_mass`` and ``by_count``.
    """

    kind = "evaluate-field"
    card: NetworkCard

    def page(self) -> Page:
        lead = f"The network {self.card.name!r} was trained on {self.card.source}."
        title = f"The field network on {self.source}"
        return report.page(title, [lead], self._runs(), self.cautions)

    def _numbers(self) -> dict[str, Any]:
        return super()._numbers() | {"network": asdict(self.card)}


@dataclass(frozen=True, repr=False, eq=False)
class NetworkTraining(_Scored):
    """A retrained ``network``, and its ``scores`` on clusters that were held out.

    ``before`` are those of the shipped network on the same clusters. Saving also writes the
    network alone, so that the folder serves as ``network`` in `find_members`.
    """

    kind = "train-field"
    network: FieldNetwork
    before: Scores
    n_haloes: int
    taught: tuple[str, ...]

    def _runs(self) -> dict[str, Scores]:
        return {"before": self.before, "after": self.scores}

    def page(self) -> Page:
        lead = (
            f"From {self.n_haloes:,} haloes the network has relearnt {', '.join(self.taught)}. All "
            "else is as it was. The scores are of other haloes, which were held out. To use it, "
            "give this folder to members as its `network`."
        )
        title = f"The field network, retrained on {self.source}"
        return report.page(title, [lead], self._runs(), self.cautions)

    def _numbers(self) -> dict[str, Any]:
        runs = {label: scores.numbers() for label, scores in self._runs().items()}
        made = {
            "n_haloes": self.n_haloes,
            "taught": self.taught,
            "network": asdict(self.network.card),
        }
        return super()._numbers() | runs | made

    def _files(self) -> dict[str, Callable[[Path], object]]:
        return {FILE: self.network.save}
