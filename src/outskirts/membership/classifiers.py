"""The classifiers as scikit-learn estimators. What they learn is kept as plain arrays."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.utils.validation import check_is_fitted, validate_data

from outskirts.core.errors import require
from outskirts.membership import forest, inference
from outskirts.membership.inference import NEIGHBOURS, Arrays, encode_inputs, standardise


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """A scikit-learn estimator that ignores the sign of ``v`` and the order of its training rows.

    Parameters
    ----------
    features
        The names of the columns of ``X``, such as ``("r", "v", "ssfr")``. sSFR and the masses
        are given as they are, not as logarithms. A name of your own may hold any numbers.
    random_state
        The seed.
    n_jobs
        Cores, for the forest and the nearest neighbours.
    """

    kind: ClassVar[str]

    def __init__(
        self, features: tuple[str, ...] = ("r", "v"), random_state: int = 0, n_jobs: int = 1
    ) -> None:
        self.features = features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Learn the classes ``y`` of the rows of ``X``."""
        X, y = validate_data(self, X, y)
        classes, labels = np.unique(y, return_inverse=True)
        require(len(classes) > 1, "The training pairs are all of one class.")
        arrays = {"classes": classes} | inference.normal_scores(self.features, X)
        inputs = encode_inputs(self.kind, self.features, X, arrays)
        order = np.lexsort((labels, *inputs.T))
        self.arrays_ = arrays | self._fit(inputs[order], labels[order])
        self.classes_ = classes
        self.predictor_ = inference.predictor(self.kind, len(self.features), self.arrays_)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """The probability of each of ``classes_``, for each row."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_min_samples=0)
        return self.predictor_(
            encode_inputs(self.kind, self.features, X, self.arrays_), self.n_jobs
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @abstractmethod
    def _fit(self, inputs: np.ndarray, labels: np.ndarray) -> Arrays: ...


class Network(Classifier):
    """The default: a small, smooth neural network, trained on log loss and so calibrated."""

    kind = "mlp"
    HIDDEN = (32, 32)
    BATCH = 1024
    RATES = (3e-2, 2e-2, 1e-2, 2e-3, 2e-4, 1e-5)  # a stage of training for each
    EPOCHS = 20
    STEPS = (600, 15_000)  # at least and at most, whatever the number of pairs
    PRIOR = 1.0  # the inverse variance of a Gaussian prior on each weight

    def _fit(self, inputs: np.ndarray, labels: np.ndarray) -> Arrays:
        scaling = _scaling(inputs)
        inputs, n = standardise(inputs, scaling), len(labels)
        batch = min(self.BATCH, n)
        steps = np.clip(self.EPOCHS * n // batch, *self.STEPS) // len(self.RATES)
        network = MLPClassifier(
            self.HIDDEN,
            activation="tanh",
            alpha=self.PRIOR * batch / n,  # scikit-learn divides it by the batch size
            batch_size=batch,
            max_iter=1,
            shuffle=False,
            warm_start=True,
            random_state=self.random_state,
        )
        rng = np.random.default_rng(self.random_state)
        one_of_each = np.unique(labels, return_index=True)[1]  # no stage may miss a rare class
        for rate in self.RATES:
            passes = [rng.permutation(n) for _ in range(math.ceil(steps * batch / n))]
            rows = np.concatenate([one_of_each, *passes])[: steps * batch]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # the schedule is ours
                # scikit-learn would swallow Ctrl-C, and hand back a half-trained network.
                warnings.filterwarnings("error", "Training interrupted")
                try:
                    network.set_params(learning_rate_init=rate).fit(inputs[rows], labels[rows])
                except UserWarning:
                    raise KeyboardInterrupt from None
        return scaling | _layers(network.coefs_, network.intercepts_)


class Logistic(Classifier):
    """Multinomial logistic regression."""

    kind = "logistic"

    def _fit(self, inputs: np.ndarray, labels: np.ndarray) -> Arrays:
        scaling = _scaling(inputs)
        fitted = LogisticRegression(max_iter=500).fit(
            standardise(inputs, scaling).astype(float), labels
        )
        return scaling | _layers([fitted.coef_.T], [fitted.intercept_])


class Neighbours(Classifier):
    """The classes of the 15 nearest training pairs."""

    kind = "knn"

    def _fit(self, inputs: np.ndarray, labels: np.ndarray) -> Arrays:
        require(
            len(labels) >= NEIGHBOURS,
            f"Nearest neighbours need {NEIGHBOURS} training pairs or more.",
        )
        # Shuffled, so that no class wins the ties among equal rows by having been sorted first.
        order = np.random.default_rng(self.random_state).permutation(len(labels))
        return {"rows": inputs[order], "labels": labels[order].astype(np.int8)}


class Forest(Classifier):
    """A random forest of 100 fully grown trees."""

    kind = "forest"

    def _fit(self, inputs: np.ndarray, labels: np.ndarray) -> Arrays:
        return forest.grow(inputs, labels, self.random_state, self.n_jobs)


CLASSIFIERS: dict[str, type[Classifier]] = {
    cls.kind: cls for cls in (Network, Forest, Neighbours, Logistic)
}


def _scaling(inputs: np.ndarray) -> Arrays:
    spread = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0, dtype=float), 1)
    centre = inputs.mean(axis=0, dtype=float)
    return {"centre": centre.astype(np.float32), "spread": spread.astype(np.float32)}


def _layers(weights: list[np.ndarray], biases: list[np.ndarray]) -> Arrays:
    arrays: Arrays = {}
    for i, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        if len(bias) == 1:  # of two classes, scikit-learn gives the log odds of the second
            weight, bias = np.hstack([0 * weight, weight]), np.hstack([0 * bias, bias])
        arrays |= {f"weights{i}": weight.astype(np.float32), f"biases{i}": bias.astype(np.float32)}
    return arrays
