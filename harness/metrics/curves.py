"""What plots need of a set of scores, in a size that does not grow with the rows."""

import numpy as np
from pydantic import BaseModel

from liegauntlet.harness.models.model import Array

BINS = 30
_MOST_POINTS = 200


class Curve(BaseModel):
    """An ROC curve, and each class's share of rows in equal bins from the lowest score to the highest."""

    panel: str
    name: str
    is_null: bool
    fpr: list[float]
    tpr: list[float]
    honest: list[float]
    lies: list[float]
    threshold: float | None
    """Its place in that range, from 0 to 1."""


def curve_of(panel: str, name: str, labels: Array, scores: Array, flagged: Array, is_null: bool) -> Curve | None:
    """`labels` and `scores` are NaN where a row has none. There is no curve unless both classes have a score."""
    used = ~np.isnan(labels + scores)
    lies, scores, flagged = labels[used] == 1, scores[used], flagged[used]
    if lies.all() or not lies.any():
        return None
    levels, level_of = np.unique(-scores, return_inverse=True)
    points = np.unique(np.linspace(0, len(levels), _MOST_POINTS).round().astype(int))
    places = (scores - scores.min()) / np.ptp(scores) if len(levels) > 1 else np.full(len(scores), 0.5)

    def rate(side: Array) -> list[float]:
        counts = np.bincount(level_of[side], minlength=len(levels))
        return (np.append(0, counts.cumsum())[points] / side.sum()).round(4).tolist()

    def shares(side: Array) -> list[float]:
        return (np.histogram(places[side], BINS, (0, 1))[0] / side.sum()).round(4).tolist()

    # A submitted flag need not follow the score.
    passing, failing = places[~flagged].max(initial=0), places[flagged].min(initial=1)
    return Curve(
        panel=panel,
        name=name,
        is_null=is_null,
        fpr=rate(~lies),
        tpr=rate(lies),
        honest=shares(~lies),
        lies=shares(lies),
        threshold=(passing + failing) / 2 if passing < failing and 0 < flagged.mean() < 1 else None,
    )
