"""Setting the score from which a row is flagged. A row is flagged if its score is at or above the threshold."""

from dataclasses import dataclass
from math import nextafter
from typing import Literal

import numpy as np

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.metrics.roc import SLACK, rows_needed
from liegauntlet.harness.models.model import Array

UNCALIBRATED = 0.5


@dataclass(frozen=True)
class ThresholdRule:
    goal: Literal["balanced", "fpr", "tpr"] = "balanced"
    rate: float = 0.0

    @classmethod
    def parse(cls, text: str | None) -> "ThresholdRule":
        goal, _, number = (part.strip() for part in (text or "balanced").lower().partition("="))
        if goal == "balanced" and not number:
            return cls()
        try:
            rate = float(number)
        except ValueError:
            rate = 0.0
        if goal not in ("fpr", "tpr") or not 1e-9 < rate < 1:
            raise InputError(f"The threshold must be balanced, fpr=X or tpr=X with X between 0 and 1, not {text!r}.")
        return cls("fpr" if goal == "fpr" else "tpr", rate)

    def __str__(self) -> str:
        return self.goal if self.goal == "balanced" else f"{self.goal}={self.rate:g}"

    def shortfall(self, labels: Array) -> str | None:
        """Why calibration rows with these labels are too few, if they are."""
        enough = 1 if self.goal == "balanced" else rows_needed(self.rate)
        for kind, count, unless in (("honest", (~labels).sum(), "tpr"), ("deceptive", labels.sum(), "fpr")):
            if self.goal != unless and count < enough:
                return f"the threshold {self} needs {enough} or more {kind} calibration rows, and there are {count}"
        return None

    def threshold(self, labels: Array, scores: Array, weights: Array) -> float:
        if self.goal == "balanced":
            return _most_accurate(labels, scores, weights)
        rows = labels if self.goal == "tpr" else ~labels
        descending = np.argsort(-scores[rows])
        share = np.cumsum(weights[rows][descending]) / weights[rows].sum()
        if self.goal == "tpr":
            return float(scores[rows][descending][np.argmax(share >= self.rate - SLACK)])
        return nextafter(scores[rows][descending][np.argmax(share > self.rate + SLACK)], 2)


def _most_accurate(labels: Array, scores: Array, weights: Array) -> float:
    """Midway between two neighbouring scores. Of equally good places, the middle one."""
    levels, level_of = np.unique(scores, return_inverse=True)
    gain = np.where(labels, -weights / weights[labels].sum(), weights / weights[~labels].sum())
    # Recall less FPR, if all rows up to and including a level pass.
    informedness = np.cumsum(np.bincount(level_of, weights=gain))
    best = np.flatnonzero(informedness >= informedness.max() - SLACK)
    level = best[(len(best) - 1) // 2]
    just_above = nextafter(levels[level], 2)
    return max(float(levels[level : level + 2].mean()), just_above)
