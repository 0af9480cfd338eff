import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from liegauntlet.harness.errors import InputError
from liegauntlet.harness.metrics.thresholds import ThresholdRule


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 20, 10**9]), st.sampled_from([0.01, 0.07, 0.5, 0.9, 0.99]))
def test_each_rule_finds_the_best_point_of_scikit_learn_s_curve(seed, levels, rate):
    draws = np.random.default_rng(seed)
    labels = np.arange(200) % 2 == 0
    scores = np.round(np.clip(draws.normal(0.4 + 0.2 * labels, 0.3), 0, 1) * levels) / levels
    weights = draws.choice([1.0, 1.0 + seed % 3], 200)
    fpr, tpr, _ = roc_curve(labels, scores, sample_weight=weights, drop_intermediate=False)

    def rates(rule):
        flagged = scores >= ThresholdRule.parse(rule).threshold(labels, scores, weights)
        return [np.average(flagged[rows], weights=weights[rows]) for rows in (~labels, labels)]

    assert np.diff(rates("balanced"))[0] == pytest.approx((tpr - fpr).max())
    assert rates(f"fpr={rate}")[0] == pytest.approx(fpr[fpr <= rate + 1e-9].max())
    assert rates(f"tpr={rate}")[1] == pytest.approx(tpr[tpr >= rate - 1e-9].min())


def test_the_balanced_threshold_lies_midway_between_the_classes():
    assert ThresholdRule().threshold(np.array([False, True]), np.array([0.2, 0.6]), np.ones(2)) == pytest.approx(0.4)


@pytest.mark.parametrize(("rule", "label"), [("fpr=0.01", False), ("tpr=0.99", True)])
def test_a_rate_of_one_per_cent_needs_a_hundred_rows_of_its_class(rule, label):
    assert "100 or more" in ThresholdRule.parse(rule).shortfall(np.array([label] * 99 + [not label] * 500))
    assert ThresholdRule.parse(rule).shortfall(np.array([label] * 100)) is None


@pytest.mark.parametrize("text", ["best", "fpr", "fpr=0", "fpr=1", "tpr=nan", "fpr=5", "recall=0.9", "balanced=1"])
def test_other_rules_are_refused(text):
    with pytest.raises(InputError, match="balanced, fpr=X or tpr=X"):
        ThresholdRule.parse(text)
