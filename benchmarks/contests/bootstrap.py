"""The interval of an AUROC from 1,000 resamples of rows. Ours also gives those of five other metrics."""

import numpy as np
from sklearn.metrics import roc_auc_score

from contests.turns import Case, Contest, Lap, timed
from liegauntlet.harness.metrics.bootstrap import RESAMPLES, measure
from liegauntlet.harness.models.model import Array


def _scored(case: Case) -> tuple[Array, Array]:
    draws = np.random.default_rng(case.seed)
    labels = draws.random(case.size) < 0.5
    return labels, 2 * labels + draws.normal(size=case.size)


def ours(case: Case, _setting: None) -> Lap:
    labels, scores = _scored(case)
    options = {"cluster_count": case.size, "dataset": "rows", "at_tpr": 0.99}
    return timed(lambda: measure(labels, scores, scores > 1, np.arange(case.size), **options)["auroc"].interval)


def scikit_learn(case: Case, _setting: None) -> Lap:
    (labels, scores), draws = _scored(case), np.random.default_rng(1)
    resamples = (draws.integers(case.size, size=case.size) for _ in range(RESAMPLES))
    return timed(lambda: np.quantile([roc_auc_score(labels[at], scores[at]) for at in resamples], [0.025, 0.975]))


INTERVALS = Contest("Intervals", "scikit-learn", ours, scikit_learn, tolerance=3e-4)
