import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB
from bayesnb.decisions import least_cost_actions, risk_coverage
from tests.datasets import sample_shifted_classes


def test_action_minimizes_expected_cost(estimator_class):
    X, y = sample_shifted_classes(np.random.default_rng(0), 300)
    model = estimator_class().fit(X, np.array(["well", "ill"])[y])
    probability = model.predict_proba(X)[:, 0]
    cost_mapping = {"well": {"treat": 1, "wait": 0}, "ill": {"wait": 9, "treat": 0}}
    for costs in cost_mapping, pd.DataFrame(cost_mapping).T:
        result = least_cost_actions(model, X, costs)
        assert result["action"].tolist() == np.where(probability > 0.1, "treat", "wait").tolist()
        assert_allclose(result["expected_cost"], np.minimum(9 * probability, 1 - probability))
    is_abstention = least_cost_actions(model, X, abstain_cost=0.2)["action"] == "abstain"
    assert is_abstention.tolist() == ((probability > 0.2) & (probability < 0.8)).tolist()


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({0: {"a": 1}}, "see 1"),
        ({0: {"a": 1}, 1: {"a": 0}, 2: {"a": 0}}, "see 2"),
        ({0: {"a": 1}, 1: {"b": 0}}, "cost of 'b' for 0"),
        (np.eye(2), "true label"),
    ],
)
def test_incomplete_costs_are_rejected(costs, message):
    with pytest.raises(ValueError, match=message):
        least_cost_actions(BayesianNB().fit([[0], [1]], [0, 1]), [[0]], costs)


def test_risk_coverage_rejects_groups_without_leave_one_out():
    X, y = [[0], [1]], [0, 1]
    with pytest.raises(ValueError, match="groups must be None without leave_one_out"):
        risk_coverage(BayesianNB().fit(X, y), X, y, groups=["a", "b"])


def test_risk_coverage_matches_actions_at_each_abstain_cost(estimator_class):
    rng = np.random.default_rng(0)
    model = estimator_class().fit(*sample_shifted_classes(rng, 200))
    X, y = sample_shifted_classes(rng, 200)
    for point in risk_coverage(model, X.round(), y).iloc[::4].itertuples():
        result = least_cost_actions(model, X.round(), abstain_cost=point.abstain_cost + 1e-12)
        is_covered = (result["action"] != "abstain").to_numpy()
        assert point.coverage == pytest.approx(is_covered.mean())
        assert point.risk == pytest.approx((result["action"] != y)[is_covered].mean())
