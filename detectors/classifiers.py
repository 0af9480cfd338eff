"""Linear classifiers. Each takes features, labels and weights, and gives a direction and a bias in log-odds."""

import numpy as np

from liegauntlet.harness.models.model import Array

Line = tuple[Array, float]


def logistic(features: Array, labels: Array, weights: Array, l2: float) -> Line:
    """Logistic regression on standardised features. `l2` is 1 / C in scikit-learn."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler(copy=False)
    standardised = scaler.fit_transform(features.astype(np.float64), sample_weight=weights)
    regression = LogisticRegression(C=1 / l2, max_iter=2000).fit(standardised, labels, weights)
    direction = regression.coef_[0] / scaler.scale_
    return direction, float(regression.intercept_[0] - scaler.mean_ @ direction)


def mean_difference(features: Array, labels: Array, weights: Array) -> Line:
    """mean(deceptive) - mean(honest), scaled so that projections have a spread of 1 about the midpoint."""
    honest, lying = (np.average(features[side], axis=0, weights=weights[side]) for side in (~labels, labels))
    direction = (lying - honest) / (np.std(features @ (lying - honest)) + 1e-8)
    return direction, float(-direction @ (honest + lying) / 2)
