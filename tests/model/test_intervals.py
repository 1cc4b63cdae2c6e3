from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr, logsumexp, polygamma, softmax
from scipy.stats import beta

from bayesnb import BayesianNB, Text
from bayesnb.ensemble.logit_errors import LogitErrors
from bayesnb.model import logit_distribution
from bayesnb.model.logit_distribution import IndependentLogits
from tests.reference_models import REFERENCES, Simulation


def find_closed_form_rows(model, X):
    """Return, by row, whether its interval is computed without draws."""
    kernels = logit_distribution.log_odds
    with patch.object(kernels, "summarize_log_odds", wraps=kernels.summarize_log_odds) as kernel:
        model.predict_interval(X)
    return kernel.call_args.args[-1][0] == 1


def build_dirichlet_logits(shapes):
    """Return log Gamma logits, whose softmax is Dirichlet with or without the row."""
    shapes = np.array(shapes, float)[:, None]
    without_row, with_row = (polygamma([[[0]], [[1]], [[2]]], shapes + d) for d in (0, 1))
    return IndependentLogits(without_row, with_row, shapes / shapes.sum())


def compute_tail_fractions(draws, lower, upper):
    return np.stack([(draws < lower).mean(axis=-3), (draws > upper).mean(axis=-3)])


@pytest.mark.parametrize("name", REFERENCES)
def test_bounds_exclude_five_percent_of_reference_draws(name):
    simulation = Simulation(REFERENCES[name], 6000, seed=4, is_balanced=True)
    model = BayesianNB(simulation.features).fit(simulation.X, simulation.y)
    X, rows = simulation.sample_test_rows(6)
    lower, upper = model.predict_interval(X)
    draws = np.stack([simulation.sample_probabilities(row, 40_000) for row in rows], axis=1)
    is_checked = find_closed_form_rows(model, X)[:, None] & (upper < 1 - 1e-9) & (lower > 1e-200)
    assert is_checked.sum() >= 6
    assert_allclose(compute_tail_fractions(draws, lower, upper)[:, is_checked], 0.05, atol=0.012)


@pytest.mark.parametrize("class_count", [2, 6])
def test_closed_form_and_sampled_rows_mix_in_any_order(estimator_class, class_count):
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=20_000)
    X = rng.normal(size=(len(y), 4)) + rng.normal(0, 0.5, (class_count, 4))[y]
    model = estimator_class().fit(X, y)
    queries = np.vstack([X[:20], [[25, -30, 0, 0], [1e120, 0, 0, 0]]])
    bounds = np.array(model.predict_interval(queries))
    assert find_closed_form_rows(model, queries)[:20].all() and np.isfinite(bounds).all()
    assert_allclose(np.array(model.predict_interval(queries[::-1]))[:, ::-1], bounds, atol=1e-12)
    draws = model.predict_draws(queries[:20], 2**15).values
    assert_allclose(compute_tail_fractions(draws, *bounds[:, :20]), 0.05, atol=0.01)


@pytest.mark.parametrize("presence", [False, True])
def test_extreme_quantiles_for_rare_words_match_draws(sms, presence):
    model, X = BayesianNB(Text(presence=presence)).fit(*sms), sms[0][:150]
    expected = np.quantile(model.predict_draws(X, 2**14), [0.005, 0.995], axis=0)
    assert_allclose(model.predict_interval(X, 0.99), expected, atol=0.06)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-0.5, 8), min_size=2, max_size=40))
def test_summary_of_gamma_logits_matches_the_dirichlet(log_shapes):
    shapes = np.exp(log_shapes)
    logits, total = build_dirichlet_logits(shapes), shapes.sum()
    summary = logits.summarize_probabilities(0, 0.9, True)
    levels = beta(shapes, total - shapes).cdf(summary.bounds[..., 0])
    assert_allclose(levels, np.broadcast_to([[0.05], [0.95]], levels.shape), atol=0.02)
    averaged = logits.drop_conditioning().summarize_probabilities(0, None, True).mean
    assert_allclose(averaged[:, 0], shapes / total, atol=0.012)
    expected_entropy = polygamma(0, total + 1) - shapes / total @ polygamma(0, shapes + 1)
    information = entr(shapes / total).sum() - expected_entropy
    assert_allclose(summary.mutual_information, information, rtol=0.12)


@pytest.mark.parametrize(
    ("class_count", "variance"), [(2, 0.05), (2, 40), (5, 0.5), (5, 30), (120, 0.6), (120, 3)]
)
def test_bounds_of_normal_logits_exclude_five_percent_of_numpy_draws(class_count, variance):
    rng = np.random.default_rng(class_count)
    logits = rng.normal(0, 2, (class_count, 1))
    variances = variance * rng.uniform(0.5, 1.5, (class_count, 1))
    cumulants = [np.stack([logits + s * variances, variances, 0 * logits]) for s in (-0.5, 0.5)]
    probabilities = softmax(logits)
    distribution = IndependentLogits(*cumulants, probabilities)
    lower, upper = distribution.summarize_probabilities(0, 0.9, False).bounds
    draws = rng.normal(cumulants[0][0], np.sqrt(variances), (class_count, 20_000))
    own_classes = rng.choice(class_count, draws.shape[1], p=probabilities[:, 0])
    draws[own_classes, np.arange(draws.shape[1])] += variances[own_classes, 0]
    draws = np.exp(draws - logsumexp(draws, axis=0))
    # Accuracy is absolute for bounds that are very close to 0 or 1.
    for bound, level in (lower, 0.05), (upper, 0.95):
        assert ((draws < bound - 1e-4).mean(axis=1) < level + 0.02).all()
        assert ((draws < bound + 1e-4).mean(axis=1) > level - 0.02).all()


@pytest.mark.parametrize("class_count", [2, 3, 7])
def test_independent_errors_keep_the_variance_of_each_log_odds(class_count):
    rng = np.random.default_rng(0)
    logits, loadings = rng.normal(size=(class_count, 20)), rng.normal(size=(class_count, 20, 300))
    loadings *= rng.uniform(0.7, 1.3, (class_count, 20, 1))
    loadings += 10 * rng.normal(size=(20, 300))  # Common to all classes, so without effect.
    errors = LogitErrors(logits, 0 * logits, 0 * logits, loadings.mT.copy())
    variances = errors.to_distribution().without_row[1]
    for k in range(class_count):
        gradient = np.insert(-softmax(np.delete(logits, k, 0), axis=0), k, 1.0, axis=0)
        expected = (np.einsum("ki,kis->is", gradient, loadings) ** 2).sum(axis=1)
        tolerance = 1e-4 if class_count <= 3 else 0.03
        assert_allclose((gradient**2 * variances).sum(axis=0), expected, rtol=tolerance)


def test_summary_reports_one_label_for_every_row(estimator_class):
    rng = np.random.default_rng(0)
    y = np.array(["died", "home", "ward"])[np.arange(60) % 3]
    X = pd.DataFrame({"x": rng.normal(np.arange(60) % 3), "z": rng.normal(size=60)})
    model = estimator_class(random_state=0).fit(X, y)
    summary, default = model.predict_summary(X, 0.8, label="home"), model.predict_summary(X, 0.8)
    assert (summary["label"] == "home").all() and default["label"].nunique() == 3
    for estimate in "predictive", "mle", "map", "mean", "averaged":
        assert_allclose(summary[estimate], model.predict_proba(X, estimate)[:, 1], rtol=1e-9)
    bounds = np.array(model.predict_interval(X, 0.8))[..., 1]
    assert_array_equal(summary[["lower", "upper"]].T, bounds)
    assert_array_equal(summary["mutual_information"], default["mutual_information"])
    with pytest.raises(ValueError, match=r"label must be one of the classes 'died'.*got 'dead'"):
        model.predict_summary(X, label="dead")


def test_improbable_class_of_an_outlier_reaches_an_extreme_bound():
    rng, y = np.random.default_rng(0), np.arange(18) % 3
    model, X = BayesianNB().fit(rng.normal(y[:, None], 1, (18, 2)), y), [[9.0, -9.0]]
    expected = np.quantile(model.predict_draws(X, 2**16), [0.0005, 0.9995], axis=0)
    assert_allclose(model.predict_interval(X, 0.999), expected, atol=0.05)
