"""The report of ``train`` and ``evaluate``."""

from functools import partial

from outskirts.core.cuts import Columns
from outskirts.membership.features import SCALE_NAMES
from outskirts.membership.inference import TITLES
from outskirts.membership.model import Card
from outskirts.membership.scoring import figures
from outskirts.membership.scoring.analyses import Evaluation
from outskirts.membership.scoring.recovery import MIN_MEMBERS
from outskirts.membership.scoring.scores import FLOOR, ClassScores, Scores
from outskirts.report.page import Caution, Chart, Grid, Page, Section, cuts_grid, number, with_error

_NOT_STATED = "not stated"
_MEASURES = {"auc": "AUC", "brier": "Brier score"}  # others are titled by their names
_CAPTIONS = {
    "calibration": "Left: how often galaxies given a probability really were in the class; "
    "calibrated probabilities lie on the diagonal. Errors come from the scatter between clusters, "
    f"and bins of fewer than {figures.MIN_PAIRS} pairs are not drawn. Right: ROC curves.",
    "phase_space": "Left: the true classes, mixed by their shares of each cell. Right: the share "
    "of galaxies whose most probable class is wrong. White cells are empty.",
    "distributions": "Pairs of each class by radius and velocity. The probabilistic scheme counts "
    "every galaxy in every class, with its probability as weight. Below: that count over the true "
    "one in the fuller bins, with errors from the scatter between clusters; the grey band is 1%.",
    "properties": "Galaxy properties by class: true (lines) and under the probabilistic scheme "
    "(points). Values of zero are in the lowest bin of a logarithm. A model recovers only what its "
    "features show.",
    "dispersions": "The dispersion under the probabilistic scheme against the true one, with a "
    "point for each of those clusters on each line of sight.",
}


def page(card: Card, found: Evaluation, cautions: tuple[str, ...], folds: int | None) -> Page:
    """``folds`` is given where the scores are a model's own, out of fold."""

    def chart(name: str) -> Chart:
        return Chart(name, partial(getattr(figures, name), found, card.scales), _CAPTIONS[name])

    recovered = ["distributions", *["properties"] * bool(figures.properties_in(found))]
    sections = [
        Section("Probabilities", [chart("calibration")]),
        Section("The most probable class", [_calls(found.scores), chart("phase_space")]),
        Section("Recovered distributions", list(map(chart, recovered))),
        Section("Velocity dispersions", [_dispersions(found), chart("dispersions")]),
    ]
    if found.by_mass is not None:
        sections.append(Section("By cluster mass", [_by_mass(found.by_mass)]))
    if not folds and card.scores:
        sections.append(Section("Beside the model's own data", [_transfer(card, found.scores)]))
    sections.append(Section("The model and the pairs", _origins(card, found)))
    title = f"The model {card.name} on {found.source or 'labelled pairs'}"
    if folds:
        title = f"Orbit classes from {', '.join(card.features)}: {TITLES[card.classifier]}"
    verdict, *rest = _answer(found, folds)
    return Page(title, [verdict, *map(Caution, cautions), *rest], sections, card.mock or found.mock)


def grid(rows: list[dict[str, str]], caption: str = "") -> Grid:
    """A table whose rows each give their cells by heading."""
    return Grid(list(rows[0]), [list(row.values()) for row in rows], caption)


def cells(scores: ClassScores, *measures: str) -> dict[str, str]:
    """These scores of one class, by heading."""
    return {
        _MEASURES.get(name, name.replace("_", " ").capitalize()): number(getattr(scores, name), 3)
        for name in measures
    }


def span(limits: tuple[float, float] | None) -> str:
    """A range in words."""
    return " to ".join(dict.fromkeys(map(number, limits))) if limits else _NOT_STATED


def _answer(found: Evaluation, folds: int | None) -> list[str | Grid]:
    scores, classes = found.scores, found.scores.classes
    right = sum(s.base_rate * s.recall for s in classes.values() if s.base_rate)
    commonest = max(classes, key=lambda name: classes[name].base_rate)
    verdict = (
        f"The model puts {right:.1%} of the galaxies in their true class, where calling them all "
        f"{commonest} would get {classes[commonest].base_rate:.1%} right, and its probabilities "
        f"miss the true frequencies by {scores.calibration_error:.3f} in the worst class."
    )
    loss = (
        f"Log loss {with_error(scores.log_loss, scores.log_loss_error, 3)}, against "
        f"{number(scores.base_log_loss, 3)} for always answering with the base rates; lower is "
        f"better. Measured on {scores.n_pairs:,} pairs in {found.n_clusters:,} clusters"
    )
    loss += f", each by a model that never saw its cluster ({folds} folds)." if folds else "."
    if left_out := [cut for cut in found.cuts if cut.objects == "pairs" and cut.removed]:
        loss += f" Left out: {'; '.join(f'{cut.removed:,} ({cut.reason})' for cut in left_out)}."
    measures = "base_rate", "auc", "brier", "brier_skill", "calibration_error"
    skill = grid(
        [{"Class": name} | cells(s, *measures) for name, s in classes.items()],
        "Each class against the other two. AUC is the chance that a galaxy in the class gets a "
        "higher probability than one outside it. The Brier score is the mean squared error of the "
        "probabilities; its skill is 0 for the base rate and 1 for perfect answers. The "
        "calibration error is the mean gap between probability and frequency over ten equal bins. "
        f"The log loss counts no probability as less than {FLOOR:g}.",
    )
    return [verdict, loss, skill]


def _calls(scores: Scores) -> Grid:
    return grid(
        [
            {"Class": name}
            | cells(s, "precision", "recall", "accuracy")
            | {"Accuracy of one fixed answer": number(max(s.base_rate, 1 - s.base_rate), 3)}
            for name, s in scores.classes.items()
        ],
        "The deterministic scheme, which puts each galaxy in its most probable class. Accuracy is "
        "mostly base rate: read it beside that of giving every galaxy the same answer.",
    )


def _dispersions(found: Evaluation) -> Grid:
    return grid(
        [
            {"Class": name, "Scheme": scheme}
            | {"All clusters stacked": with_error(d.stacked_ratio, d.stacked_ratio_error, 3)}
            | {"Median cluster": number(d.median_ratio, 3), "Scatter": number(d.scatter, 3)}
            for name, schemes in found.dispersion.items()
            for scheme, d in schemes.items()
        ],
        "Line-of-sight dispersion, predicted over true. The scatter is half of the 16–84% range "
        f"among clusters with {MIN_MEMBERS} or more true members of the class.",
    )


def _by_mass(bins: Columns) -> Grid:
    rows = [
        {
            "log₁₀ M / Msun": span((bins["log_mass_low"][i], bins["log_mass_high"][i])),
            "Clusters": f"{n:,}",
            "Log loss": with_error(bins["log_loss"][i], bins["log_loss_error"][i], 3),
            "Of base rates": number(bins["base_log_loss"][i], 3),
            "Orbiting": number(bins["orbiting_count_ratio"][i]),
            "Infalling": number(bins["infalling_count_ratio"][i]),
        }
        for i, n in enumerate(bins["n_clusters"])
    ]
    return grid(rows, "The last two columns are the summed probabilities over the true numbers.")


def _transfer(card: Card, here: Scores) -> Grid:
    samples = {"These pairs": here} | {f"Its own, {name}": s for name, s in card.scores.items()}
    return grid(
        [
            {"Sample": name, "Log loss": number(s.log_loss, 3)}
            | {"Of base rates": number(s.base_log_loss, 3)}
            | {"Calibration error": number(s.calibration_error, 3)}
            | {f"AUC, {c}": number(s.classes[c].auc, 3) for c in ("orbiting", "infalling")}
            for name, s in samples.items()
        ],
        "The model's own scores are on held-out clusters. Log losses compare only where the base "
        "rates do; a rise in calibration error is the plainest sign of poor transfer.",
    )


def _origins(card: Card, found: Evaluation) -> list[str | Grid]:
    redshift = None if found.redshift is None else (found.redshift, found.redshift)
    rows = [
        ["Source", card.source or _NOT_STATED, found.source or _NOT_STATED],
        ["Classes", card.definition or _NOT_STATED, found.definition or _NOT_STATED],
        ["Redshift", span(card.redshift_range), span(redshift)],
        ["log₁₀ M / Msun", span(card.mass_range), span(found.mass_range)],
        ["Pairs", f"{card.n_pairs:,}", f"{found.scores.n_pairs:,}"],
    ]
    ranges = (f"{name} from {low:.3g} to {high:.3g}" for name, (low, high) in card.ranges.items())
    return [
        Grid(["", "Trained on", "Scored on"], rows),
        f"Radii are in {' and velocities in '.join(SCALE_NAMES[card.scales])}. "
        f"The model holds for {'; '.join(ranges)}. {card.limits}",
        *([cuts_grid(found.cuts)] if found.cuts else []),
    ]
