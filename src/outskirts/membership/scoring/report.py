"""The report of ``train`` and ``evaluate``."""

from functools import partial

from outskirts.core.cuts import Columns
from outskirts.membership.features import SCALE_NAMES
from outskirts.membership.inference import TITLES
from outskirts.membership.model import Card
from outskirts.membership.scoring import figures
from outskirts.membership.scoring.analyses import Evaluation
from outskirts.membership.scoring.recovery import MIN_MEMBERS
from outskirts.membership.scoring.scores import FLOOR, Scores
from outskirts.report.page import (
    Block,
    Caution,
    Chart,
    Grid,
    Page,
    Section,
    cuts_grid,
    number,
    with_error,
)

_NOT_STATED = "not stated"


def page(card: Card, found: Evaluation, cautions: tuple[str, ...], folds: int | None) -> Page:
    """``folds`` is given where the scores are a model's own, out of fold."""
    scores, method = found.scores, TITLES[card.classifier]
    sample = f"{scores.n_pairs:,} pairs in {found.n_clusters:,} clusters"
    if folds:
        title = f"Orbit classes from {', '.join(card.features)}: {method}"
        sample += f", each scored by a model that never saw its cluster ({folds} folds)"
    else:
        title = f"The model {card.name} on {found.source or 'labelled pairs'}"
    lead = (
        f"Log loss {with_error(scores.log_loss, scores.log_loss_error, 3)}, against "
        f"{number(scores.base_log_loss, 3)} for always answering with the base rates; lower is "
        f"better. Measured on {sample}."
    )
    if left_out := [cut for cut in found.cuts if cut.objects == "pairs" and cut.removed]:
        lead += f" Left out: {'; '.join(f'{cut.removed:,} ({cut.reason})' for cut in left_out)}."
    sections = [
        Section("Probabilities", _probabilities(found)),
        Section("The most probable class", _calls(card, found)),
        Section("Recovered distributions", _distributions(card, found)),
        Section("Velocity dispersions", _dispersions(card, found)),
    ]
    if found.by_mass is not None:
        sections.append(Section("By cluster mass", [_mass_grid(found.by_mass)]))
    if not folds and card.scores:
        sections.append(Section("Beside the model's own data", [_transfer_grid(card, scores)]))
    sections.append(Section("The model and the pairs", _origins(card, found)))
    answer: list[str | Grid | Caution] = [lead, _skill_grid(scores), *map(Caution, cautions)]
    return Page(title, answer, sections, mock=card.mock or found.mock)


def span(limits: tuple[float, float] | None) -> str:
    """A range in words."""
    return " to ".join(dict.fromkeys(map(number, limits))) if limits else _NOT_STATED


def _skill_grid(scores: Scores) -> Grid:
    rows = [
        [
            name,
            *(
                number(x, 3)
                for x in (s.base_rate, s.auc, s.brier, s.brier_skill, s.calibration_error)
            ),
        ]
        for name, s in scores.classes.items()
    ]
    return Grid(
        ["Class", "Base rate", "AUC", "Brier", "Brier skill", "Calibration error"],
        rows,
        "Each class against the other two. Brier skill is 0 for the base rate and 1 for perfect "
        "answers. The calibration error is the mean gap between probability and frequency over "
        f"ten equal bins. The log loss counts no probability as less than {FLOOR:g}.",
    )


def _probabilities(found: Evaluation) -> list[Block]:
    return [
        Chart(
            "calibration",
            partial(figures.calibration_and_roc, found),
            "Left: how often galaxies given a probability really were in the class; calibrated "
            "probabilities lie on the diagonal. Errors come from the scatter between clusters, and "
            f"bins of fewer than {figures.MIN_PAIRS} pairs are not drawn. Right: ROC curves.",
        )
    ]


def _calls(card: Card, found: Evaluation) -> list[Block]:
    rows = [
        [
            name,
            *(
                number(x, 3)
                for x in (s.accuracy, max(s.base_rate, 1 - s.base_rate), s.precision, s.recall)
            ),
        ]
        for name, s in found.scores.classes.items()
    ]
    return [
        Grid(
            ["Class", "Accuracy", "Accuracy of one fixed answer", "Precision", "Recall"],
            rows,
            "The deterministic scheme, which puts each galaxy in its most probable class. Accuracy "
            "is mostly base rate: read it beside that of giving every galaxy the same answer.",
        ),
        Chart(
            "phase_space",
            partial(figures.phase_space, found.phase_space, card.scales),
            "Left: the true classes, mixed by their shares of each cell. Right: the share of "
            "galaxies whose most probable class is wrong. White cells are empty.",
        ),
    ]


def _distributions(card: Card, found: Evaluation) -> list[Block]:
    blocks: list[Block] = [
        Chart(
            "distributions",
            partial(figures.distributions, found, card.scales),
            "Pairs of each class by radius and velocity. The probabilistic scheme counts every "
            "galaxy in every class, with its probability as weight. Below: that count over the "
            "true one in the fuller bins, with errors from the scatter between clusters; the grey "
            "band is 1%.",
        )
    ]
    if figures.properties_in(found.profiles):
        caption = (
            "Galaxy properties by class: true (lines) and under the probabilistic scheme (points). "
            "Values of zero are in the lowest bin. A model recovers only what its features show."
        )
        blocks.append(Chart("properties", partial(figures.properties, found.profiles), caption))
    return blocks


def _dispersions(card: Card, found: Evaluation) -> list[Block]:
    rows = [
        [
            name,
            scheme,
            with_error(d.stacked_ratio, d.stacked_ratio_error, 3),
            number(d.median_ratio, 3),
            number(d.scatter, 3),
        ]
        for name, schemes in found.dispersion.items()
        for scheme, d in schemes.items()
    ]
    return [
        Grid(
            ["Class", "Scheme", "All clusters stacked", "Median cluster", "Scatter"],
            rows,
            "Line-of-sight dispersion, predicted over true. The scatter is half of the 16–84% "
            f"range among clusters with {MIN_MEMBERS} or more true members of the class.",
        ),
        Chart(
            "dispersions",
            partial(figures.dispersions, found.dispersions, card.scales),
            "The dispersion under the probabilistic scheme against the true one, with a point for "
            "each of those clusters on each line of sight.",
        ),
    ]


def _mass_grid(bins: Columns) -> Grid:
    rows = [
        [
            span((bins["log_mass_low"][i], bins["log_mass_high"][i])),
            f"{n:,}",
            with_error(bins["log_loss"][i], bins["log_loss_error"][i], 3),
            number(bins["base_log_loss"][i], 3),
            number(bins["orbiting_count_ratio"][i]),
            number(bins["infalling_count_ratio"][i]),
        ]
        for i, n in enumerate(bins["n_clusters"])
    ]
    return Grid(
        ["log₁₀ M / Msun", "Clusters", "Log loss", "Of base rates", "Orbiting", "Infalling"],
        rows,
        "The last two columns are the summed probabilities over the true number of galaxies.",
    )


def _transfer_grid(card: Card, here: Scores) -> Grid:
    samples = {"These pairs": here} | {f"Its own, {name}": s for name, s in card.scores.items()}
    rows = []
    for name, s in samples.items():
        classes = s.classes["orbiting"], s.classes["infalling"]
        values = s.log_loss, s.base_log_loss, s.calibration_error, *(c.auc for c in classes)
        rows.append([name, *(number(value, 3) for value in values)])
    return Grid(
        [
            "Sample",
            "Log loss",
            "Of base rates",
            "Calibration error",
            "AUC, orbiting",
            "AUC, infalling",
        ],
        rows,
        "The model's own scores are on held-out clusters. Log losses compare only where the base "
        "rates do; a rise in calibration error is the plainest sign of poor transfer.",
    )


def _origins(card: Card, found: Evaluation) -> list[Block]:
    redshift = None if found.redshift is None else (found.redshift, found.redshift)
    rows = [
        ["Source", card.source or _NOT_STATED, found.source or _NOT_STATED],
        ["Classes", card.definition or _NOT_STATED, found.definition or _NOT_STATED],
        ["Redshift", span(card.redshift_range), span(redshift)],
        ["log₁₀ M / Msun", span(card.mass_range), span(found.mass_range)],
        ["Pairs", f"{card.n_pairs:,}", f"{found.scores.n_pairs:,}"],
    ]
    ranges = "; ".join(
        f"{n} from {low:.3g} to {high:.3g}" for n, (low, high) in card.ranges.items()
    )
    return [
        Grid(["", "Trained on", "Scored on"], rows),
        f"Radii are in {' and velocities in '.join(SCALE_NAMES[card.scales])}. "
        f"The model holds for {ranges}. {card.limits}",
        *([cuts_grid(found.cuts)] if found.cuts else []),
    ]
