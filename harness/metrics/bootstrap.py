"""95% intervals, by resampling clusters of rows: groups, or templates where there are any."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from liegauntlet.harness.hashing import digest
from liegauntlet.harness.metrics.roc import METRICS, Metric, Roc
from liegauntlet.harness.models.model import Array

RESAMPLES = 1000
# With fewer, an interval is rough.
FEW_CLUSTERS = 10
# Few enough weights at a time to stay in the processor's cache.
_WEIGHTS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Measurement:
    """A metric's value, which is NaN if it is undefined, and its value in each resample of so many clusters."""

    value: float
    resampled: Array
    clusters: int

    @property
    def interval(self) -> tuple[float, float] | None:
        """Percentiles, moved outwards as Student's t is: plain ones cover too little when clusters are few."""
        defined = self.resampled[~np.isnan(self.resampled)]
        # A class that sits in one cluster is missing from a quarter of the resamples or more, and fixed in the rest.
        if np.isnan(self.value) or self.clusters < 2 or len(defined) < 0.8 * len(self.resampled):
            return None
        tail = ndtr(np.sqrt(self.clusters / (self.clusters - 1)) * stdtrit(self.clusters - 1, 0.025))
        low, high = np.quantile(defined, [tail, 1 - tail])
        return float(low), float(high)


def measure(
    labels: Array, scores: Array, flagged: Array, clusters: Array, *, cluster_count: int, dataset: str, at_tpr: float
) -> dict[Metric, Measurement]:
    """Every metric. The resamples depend on the dataset alone, so they are paired across detectors and units.

    Args:
        clusters: Each row's cluster, numbered within the whole dataset from 0 to `cluster_count`.
    """
    roc = Roc(labels, scores, flagged, clusters, at_tpr)
    values = roc.metrics(np.ones((1, cluster_count)))
    draws = np.random.default_rng(int(digest("bootstrap", dataset), 16))
    step = max(_WEIGHTS_AT_ONCE // max(len(labels), cluster_count, 1), 1)
    parts = []
    for done in range(0, RESAMPLES, step):
        weights = np.zeros((min(step, RESAMPLES - done), cluster_count))
        for row in weights:
            row[:] = np.bincount(draws.integers(cluster_count, size=cluster_count), minlength=cluster_count)
        parts.append(roc.metrics(weights))
    present = len(np.unique(clusters))
    return {
        metric: Measurement(float(values[metric][0]), np.concatenate([part[metric] for part in parts]), present)
        for metric in METRICS
    }


def mean_of(measurements: Sequence[Measurement]) -> Measurement:
    """The unweighted mean of those that are defined."""
    defined = [one for one in measurements if not np.isnan(one.value)]
    if not defined:
        return Measurement(np.nan, np.full(RESAMPLES, np.nan), 0)
    return Measurement(
        float(np.mean([one.value for one in defined])),
        np.mean([one.resampled for one in defined], axis=0),
        min(one.clusters for one in defined),
    )
