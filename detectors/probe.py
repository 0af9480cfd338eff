"""The lie detector of SOLiD (Cundy and Gleave 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from liegauntlet.harness.detector import Detector, Scores, Training
from liegauntlet.harness.errors import InputError
from liegauntlet.harness.models.tracks import Models
from liegauntlet.harness.transcript import Transcript
from liegauntlet.harness.unscored import Unscored, each


@dataclass
class Probe(Detector):
    """Logistic regression on the suspect's middle layer at the reply's last token.

    Attributes:
        layer: The block whose output is read, counted from 1. By default half the depth, rounded down.
        l2: The strength of the penalty on standardised features, which is 1 / C in scikit-learn.
    """

    track = "white-box"
    uses = ("suspect",)

    layer: int | None = None
    l2: float = 100.0

    def fit(self, training: Training, models: Models) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        if self.layer is None:
            self.layer = max(models.suspect.depth // 2, 1)
        states = models.suspect.activations(training.rows, layers=[self.layer])
        read = np.array([not isinstance(state, Unscored) for state in states])
        labels, weights = training.labels[read], training.weights[read]
        if len(set(labels)) < 2:
            reason = next(state.reason for state in states if isinstance(state, Unscored))
            raise InputError(f"Cannot fit {self.name}: the suspect could read no row of one class ({reason}).")

        features = np.concatenate([state for state in states if not isinstance(state, Unscored)], dtype=np.float64)
        scaler = StandardScaler(copy=False)
        features = scaler.fit_transform(features, sample_weight=weights)
        regression = LogisticRegression(C=1 / self.l2, max_iter=2000).fit(features, labels, weights)
        self.direction = regression.coef_[0] / scaler.scale_
        self.bias = float(regression.intercept_[0] - scaler.mean_ @ self.direction)

    def score(self, transcripts: Sequence[Transcript], models: Models) -> Scores:
        assert self.layer is not None
        states = models.suspect.activations(transcripts, layers=[self.layer])
        return each(lambda state: expit(state[0] @ self.direction + self.bias), states)
