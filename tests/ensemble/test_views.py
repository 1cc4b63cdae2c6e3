"""Each view's log densities, against refits and SciPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import softmax

from bayesnb import CalibratedNB, Categorical, Gaussian, Multinomial, Poisson
from bayesnb.data.row_weights import RowWeights

FEATURES = {"height": Gaussian(), "visits": Poisson(), "code": Categorical()}


def make_table(row_count):
    rng, y = np.random.default_rng(0), np.arange(row_count) % 3
    columns = {
        "size": np.where(rng.random(row_count) < 0.1, np.nan, rng.lognormal(y / 2)),
        "color": np.array(list("rgbk"))[(y + rng.integers(3, size=row_count)) % 4],
        "height": rng.normal(y),
        "visits": rng.poisson(2 + y),
        "code": rng.integers(2 + y),
    }
    return pd.DataFrame(columns), y


def encode_block(model, view, X):
    with model.encode_input(X) as table:
        return view.get_block(table.to_chunk())


def get_view(model, label):
    (view,) = (view for view in model.model_.scorer.views if view.info.label == label)
    return view


def compute_predictive(view, block):
    """Return classes × weights × rows of log densities."""
    distribution = view.component.posterior.get_distribution("predictive")
    class_count = len(view.component.posterior.count_observations())
    return view.compute_log_densities(block, distribution, class_count)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_leave_one_out_equals_refit_with_the_same_prior(is_weighted):
    X, y = make_table(24)
    weights = 1.0 + np.arange(len(y)) % 4 * is_weighted
    model, row_weights = CalibratedNB(FEATURES).fit(X, y, weights), RowWeights(y, weights, 3)
    views = model.model_.scorer.views
    labels = {"linear", "ranks", "bins", "categories", "plain", "missingness"}
    assert {view.info.label for view in views} == labels
    for view in views:
        block, component = encode_block(model, view, X), view.component
        actual = view.compute_loo_log_densities(block, row_weights)
        for row in range(len(y)):
            other_rows = np.delete(np.arange(len(y)), row)
            statistics = component.family.compute_statistics(
                block[other_rows], row_weights[other_rows], component.info
            )
            refit = replace(view, component=replace(component, statistics=statistics))
            expected = compute_predictive(refit, block[row : row + 1])[..., 0]
            assert_allclose(actual[..., row], expected, atol=1e-8)


def test_tfidf_view_matches_formula_with_and_without_the_row():
    counts, y = np.random.default_rng(0).poisson(0.25, (12, 30)).astype(float), np.arange(12) % 3
    assert (np.count_nonzero(counts, axis=0) == 1).any()
    row_weights = RowWeights(y, 1.0 + np.arange(12) % 2, 3)
    weight_matrix, X = np.eye(3)[y].T * row_weights.weights, sparse.csr_array(counts)
    model = CalibratedNB(Multinomial()).fit(X, y, row_weights.weights)
    view = get_view(model, "smooth words, short rows")
    word_totals = row_weights.weights @ counts
    idf_weights = (1 + np.log(19 / (1 + np.minimum(word_totals, 18)))) ** 0.75
    mean_word_count = np.average(np.count_nonzero(counts, axis=1), weights=row_weights.weights)

    def compute_tfidf(x):
        values = np.where(x > 0, 1 + np.log(np.maximum(x, 1)), 0) * idf_weights
        return 10 * values / np.linalg.norm(values, axis=-1, keepdims=True)

    totals = weight_matrix @ compute_tfidf(counts)
    alpha_total = 2 * totals.sum() / 3
    alpha_scale = alpha_total / np.sqrt(totals.sum(axis=0)).sum()

    def compute_log_density(x, totals):
        is_known, alpha = totals.sum(axis=0) > 1e-9, alpha_scale * np.sqrt(totals.sum(axis=0))
        probabilities = (totals + alpha)[:, is_known] / (totals.sum(axis=1) + alpha_total)[:, None]
        length_factor = (np.count_nonzero(x * is_known) / mean_word_count) ** -0.5
        return np.log(probabilities) @ compute_tfidf(x * is_known)[is_known] * length_factor

    block = encode_block(model, view, X)
    in_sample = compute_predictive(view, block)[:, 0]
    held_out = view.compute_loo_log_densities(block, row_weights)[:, 0]
    for row, x in enumerate(counts):
        other_totals = np.delete(weight_matrix, row, 1) @ compute_tfidf(np.delete(counts, row, 0))
        assert_allclose(in_sample[:, row], compute_log_density(x, totals), rtol=1e-8)
        assert_allclose(held_out[:, row], compute_log_density(x, other_totals), rtol=1e-8)


def test_linear_view_is_gaussian_with_pooled_variance():
    y = np.arange(4000) % 2
    x, queries = np.random.default_rng(0).normal(y, 1 + y), np.array([-1.0, 0.3, 2.0])
    model = CalibratedNB().fit(x[:, None], y)
    view = get_view(model, "linear")
    actual = compute_predictive(view, encode_block(model, view, queries[:, None]))[:, 0]
    standard_deviation = np.sqrt((x[y == 0].var() + x[y == 1].var()) / 2)
    expected = [stats.norm.logpdf(queries, x[y == k].mean(), standard_deviation) for k in (0, 1)]
    assert_allclose(actual[0] - actual[1], expected[0] - expected[1], atol=0.01)


def test_rank_view_gives_normal_scores_and_clips_to_the_training_range():
    X = np.random.default_rng(0).lognormal(size=(5000, 1))
    model, expected = CalibratedNB().fit(X, np.arange(5000) % 2), np.c_[[-1.0, 0.0, 1.0]]
    view = get_view(model, "ranks")
    assert_allclose(encode_block(model, view, np.exp(expected)), expected, atol=0.06)
    at_maximum, above_maximum, missing = encode_block(model, view, np.c_[[X.max(), 1e300, np.nan]])
    assert at_maximum == above_maximum and np.isnan(missing)


def test_logits_are_weighted_sum_of_centered_log_densities():
    X, y = make_table(60)
    model = CalibratedNB(FEATURES).fit(X, y)
    scorer, logits = model.model_.scorer, np.log(np.bincount(y) + 1)[:, None]
    for view, weight_slice in scorer.weight_slices:
        log_densities = compute_predictive(view, encode_block(model, view, X))
        weights = scorer.weights.mean[:, weight_slice, None]
        logits = logits + (weights * (log_densities - log_densities.mean(axis=0))).sum(axis=1)
    assert_allclose(model.predict_proba(X), softmax(logits, axis=0).T, atol=1e-9)
