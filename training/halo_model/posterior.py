"""The halo model's constants, from the groups that are found in mock surveys."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize
from sklearn.linear_model import LogisticRegression

from outskirts.clusters import halo_model, masses, relations
from outskirts.clusters.group_finder.assignment import assign_haloes
from outskirts.clusters.group_finder.groups import find_groups, reality_terms
from outskirts.clusters.halo_model import LOG_M, HaloModel
from outskirts.clusters.kinematics import fit_survey
from outskirts.clusters.mass_function import completeness
from outskirts.clusters.options import SurveyOptions, prepare
from outskirts.core.calibration import calibrated
from outskirts.core.cuts import Columns, concatenate, rows_of, take
from outskirts.field_network.query import MIN_EVIDENCE
from training.halo_model.surveys import COSMOLOGY, Mock, matched

# Those that are fitted to the true masses, with their bounds.
FITTED = {
    "overdispersion": (0.01, 5),
    "richness_scatter": (0.05, 0.6),
    "kinematic_bias": (0, 5),
    "kinematic_outliers": (0.001, 0.5),
    "kinematic_weight": (0.2, 1),
}
RICHNESS_BINS = [4, 8, 16]  # which count alike
_SAMPLE = 1000  # groups from each of those bins
_CALIBRATORS = 400  # of each survey
_BLUNDERS = 3e-3  # a floor under the probability of a step of `LOG_M`, so that they do not rule
_STEP = {"eps": 3e-3, "ftol": 1e-4, "maxfun": 90}
LOG_DENSITIES = [-4.5, -3.5, -3, -2.5, -2, -1.5]


@dataclass(frozen=True)
class Run:
    """A mock's ``groups`` with their masses, its ``model``, and each galaxy's halo."""

    mock: Mock
    groups: Columns
    model: HaloModel
    assigned: Columns

    @classmethod
    def of(cls, mock: Mock, groups: Columns) -> "Run":
        model = relations.calibrate(mock.survey, groups, True, COSMOLOGY)
        weighed = groups | masses.from_model(groups, model, True, COSMOLOGY)
        return cls(mock, weighed, model, assign_haloes(mock.survey, weighed, model, COSMOLOGY))

    @property
    def truth(self) -> Columns:
        return take(self.mock.truth, self.assigned["row"])

    @property
    def group(self) -> np.ndarray:
        """Each galaxy's, or -1."""
        return rows_of(self.assigned["halo_id"], self.groups["central_row"])

    def is_real(self) -> np.ndarray:
        """Marks the groups that match a halo."""
        return matched(self.group, self.truth["halo"], len(self.groups["z"])) >= 0

    def true_masses(self) -> np.ndarray:
        """For each group, the median log M200c of its galaxies' haloes."""
        by_group = pd.Series(self.truth["log_m200c"]).groupby(self.group).median()
        return by_group.reindex(range(len(self.groups["z"]))).to_numpy()


def calibrate(mocks: Sequence[Mock], boxes: Sequence[Mock]) -> tuple[dict[str, object], np.ndarray]:
    """The constants, and the finder's ``reality``. Each step starts from those of the last."""
    constants = calibrated("halo_model")
    constants["central_fraction"] = central_fraction(mocks)
    found, of_boxes = ([(mock, groups_of(mock)) for mock in some] for some in (mocks, boxes))

    def run_all() -> list[Run]:
        return [Run.of(mock, groups) for mock, groups in found]

    constants |= likelihoods([Run.of(mock, groups) for mock, groups in [*found[::2], *of_boxes]])
    constants["satellite_odds"] = satellite_odds(run_all())
    runs = run_all()
    constants["projection"] = projection(runs)
    constants["found_slope"] = found_slope(runs)
    constants["completeness"] = fraction_found(runs)
    return constants, reality(runs)


def groups_of(mock: Mock) -> Columns:
    survey, setup = prepare(mock.survey, SurveyOptions(cosmology=COSMOLOGY, star_forming=False))
    with setup.executor:
        groups, _ = fit_survey(survey, find_groups(survey, setup), setup)
        return masses.with_survey_terms(survey, take(groups, groups["detected"]), setup)


def central_fraction(mocks: Sequence[Mock]) -> np.ndarray:
    """Rows of a log density of galaxies, brightest first, and the fraction that are centrals."""
    rows: list[tuple[float, float]] = []
    for mock in mocks:
        brightness, density, _ = relations.cumulative_density(mock.survey, COSMOLOGY)
        is_central, own = mock.truth["is_central"], np.asarray(mock.survey.brightness)
        is_complete = brightness > own[mock.truth["z"] > np.quantile(mock.truth["z"], 0.9)].min()
        fractions = [is_central[own >= least].mean() for least in brightness[is_complete]]
        rows += zip(np.log10(density[is_complete]), fractions, strict=True)
    log_density, fraction = np.transpose(rows)
    line = np.polynomial.Polynomial.fit(log_density, fraction, 2)
    return np.c_[LOG_DENSITIES, line(np.array(LOG_DENSITIES)).clip(max=1)]


def likelihoods(runs: Sequence[Run]) -> dict[str, object]:
    """The greatest posterior density at the true masses, with luminosities and without.

    For each trial, every survey's occupation is fitted to its kinematics, as `find` would fit it.
    """
    constants, rng = calibrated("halo_model"), np.random.default_rng(0)
    bins = [np.digitize(run.groups["richness"], RICHNESS_BINS) for run in runs]
    counts, samples = np.bincount(np.concatenate(bins)), []
    for run, of_group in zip(runs, bins, strict=True):
        groups = run.groups | {"truth": run.true_masses()}
        chosen = rng.uniform(size=len(of_group)) < _SAMPLE / counts[of_group]
        chosen &= groups["log_m200c_richness"] > run.mock.lightest
        chosen &= np.isfinite(groups["truth"]) & (groups["coverage"] > 0.9)
        samples.append(take(groups, chosen))
    rich = [relations.calibrators(run.groups, True, _CALIBRATORS) for run in runs]
    priors = [halo_model.log_prior(halo_model.without_light(x), True, COSMOLOGY) for x in rich]

    def loss(groups: Columns, model: HaloModel) -> float:
        place = np.interp(groups["truth"], LOG_M, np.arange(len(LOG_M)))[:, None]
        at_truth = np.maximum(1 - np.abs(np.arange(len(LOG_M)) - place), 0)
        posterior = halo_model.normalised(halo_model.log_posterior(groups, model, True, COSMOLOGY))
        return -np.log((posterior * at_truth).sum(axis=1) + _BLUNDERS).sum()

    def cost(trial: np.ndarray) -> float:
        constants.update(zip(FITTED, trial, strict=True))
        total = 0.0
        for run, groups, some, prior in zip(runs, samples, rich, priors, strict=True):
            model = replace(run.model, occupation=relations.fit_occupation(some, prior))
            total += loss(groups, model) + loss(groups, replace(model, centrals=None))
        return total / _SAMPLE

    start = [constants[name] for name in FITTED]
    best = minimize(cost, start, bounds=list(FITTED.values()), options=_STEP).x
    usual = np.mean([astuple(run.model.occupation) for run in runs], axis=0)
    return dict(zip(FITTED, best, strict=True)) | {"occupation": usual}


def projection(runs: Sequence[Run]) -> float:
    """The further error of a group of one galaxy, with which 68% of intervals hold the truth."""

    def excess(trial: float) -> float:
        calibrated("halo_model")["projection"], held = trial, []
        for run in runs:
            fitted, truth = (
                masses.from_model(run.groups, run.model, True, COSMOLOGY),
                run.true_masses(),
            )
            holds = (fitted["log_m200c_p16"] < truth) & (truth < fitted["log_m200c_p84"])
            held.append(holds[fitted["log_m200c"] > 12.6].mean())
        return float(np.mean(held)) - 0.68

    return brentq(excess, 0, 2, xtol=0.01) if excess(0) < 0 else 0.0


def found_slope(runs: Sequence[Run]) -> float:
    """That with which the groups that are listed by default are unbiased, without richness."""

    def bias(trial: float) -> float:
        calibrated("halo_model")["found_slope"], errors = trial, []
        for run in runs:
            fitted = masses.without_richness(run.groups, COSMOLOGY)["log_m200c"]
            is_listed = (fitted > 13) & (run.groups["log_evidence"] > MIN_EVIDENCE)
            errors.append((fitted - run.true_masses())[is_listed])
        return float(np.median(np.concatenate(errors)))

    return brentq(bias, -2, 2, xtol=0.01)


def satellite_odds(runs: Sequence[Run]) -> np.ndarray:
    """The least cross-entropy of ``p_satellite``, in one survey of each design."""
    constants = calibrated("halo_model")

    def cost(trial: np.ndarray) -> float:
        constants["satellite_odds"], losses = trial, []
        for run in runs[::2]:
            p = assign_haloes(run.mock.survey, run.groups, run.model, COSMOLOGY)["p_satellite"]
            losses.append(-np.mean(np.log(np.where(run.truth["is_central"], 1 - p, p) + 0.01)))
        return float(np.mean(losses))

    start = np.array(constants["satellite_odds"])
    options = {"initial_simplex": np.vstack([start, start + 0.2 * np.eye(2)]), "maxfev": 25}
    return minimize(cost, start, method="Nelder-Mead", options=options).x


def fraction_found(runs: Sequence[Run]) -> np.ndarray:
    """The `completeness` of haloes, against the number of satellites that the model expects."""
    parts = []
    for run in runs:
        halo = np.unique(run.truth["halo"], return_inverse=True)[1]
        centrals = np.flatnonzero(run.truth["is_central"] & (run.truth["log_m200c"] > 12.5))
        seen = masses.single_galaxies(run.mock.survey, run.assigned["row"][centrals], COSMOLOGY)
        density = seen["complete_density"]
        volume = run.model.occupation.volume(run.truth["log_m200c"][centrals], density)
        is_found = matched(halo, run.group)[halo[centrals]] >= 0
        parts.append({"mean": volume * density * seen["sampled"], "is_found": is_found})
    mean, is_found = concatenate(parts).values()

    def cost(trial: np.ndarray) -> float:
        calibrated("halo_model")["completeness"] = trial
        p = completeness(mean)
        return -float(np.mean(np.log(np.where(is_found, p, 1 - p))))

    return minimize(cost, [2, 2, 0.95], bounds=[(0.1, 20), (0.5, 5), (0.85, 0.999)]).x


def reality(runs: Sequence[Run]) -> np.ndarray:
    """A logistic regression of whether a group is `matched` to a true halo."""
    terms = np.vstack([reality_terms(run.groups) for run in runs])
    regression = LogisticRegression(C=100, fit_intercept=False, max_iter=1000)
    return regression.fit(terms, np.concatenate([run.is_real() for run in runs])).coef_[0]
