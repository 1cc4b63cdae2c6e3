"""Every analysis on every family and kind of input, and on degenerate data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bayesnb import Bernoulli, Binned, Categorical, Gaussian, Multinomial, Poisson, Text, compare
from bayesnb.analysis import check_assumptions, feature_relevance, learning_curves, prior_sweep

pytestmark = pytest.mark.filterwarnings("error")
Y = np.arange(60) % 2
COUNTS = np.random.default_rng(0).poisson(np.array([[0.2, 3, 1], [3, 0.2, 1]])[Y]).astype(float)
COUNTS_WITH_MISSING = np.where(np.random.default_rng(1).random(COUNTS.shape) < 0.1, np.nan, COUNTS)
TEXTS = [" ".join(np.repeat(["aa", "bb", "cc"], row.astype(int))) or None for row in COUNTS]
FAMILIES = Bernoulli(), Binned(3), Categorical(), Gaussian(), Multinomial(), Poisson()


def run_analyses(X, features):
    result = compare(X, Y, features=features, calibrated=False)
    checks = check_assumptions(X, Y, features=features)
    return [
        result.scores[["accuracy", "log_loss"]],
        result.least_certain[["lower", "upper"]],
        prior_sweep(X, Y, [0.1, 10], features=features).scores,
        learning_curves(X, Y, features=features, sizes=[4, 30], repeats=1).mean()[["predictive"]],
        feature_relevance(result.model)[["log_bayes_factor"]],
        checks.dependence[["correlation", "p_value"]],
        checks.fit[["value"]],
    ]


def compute_logistic_accuracy(X, features):
    result = compare(X, Y, X, Y, features=features, baselines="logistic", calibrated=False)
    return result.scores.loc["logistic", "accuracy"]


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_sparse_input_with_missing_values_matches_dense(family):
    matrix = sparse.csr_array(COUNTS_WITH_MISSING)
    for dense, other in zip(
        run_analyses(COUNTS_WITH_MISSING, family), run_analyses(matrix, family), strict=True
    ):
        assert np.isfinite(dense.to_numpy(float)).all()
        np.testing.assert_allclose(dense.to_numpy(float), other.to_numpy(float), atol=1e-5)
    assert (
        compute_logistic_accuracy(COUNTS_WITH_MISSING, family)
        > 0.85
        < compute_logistic_accuracy(matrix, family)
    )
    np.testing.assert_array_equal(matrix.toarray(), COUNTS_WITH_MISSING)


@pytest.mark.parametrize(
    ("text", "family"), [(Text(), Multinomial()), (Text(presence=True), Bernoulli())]
)
def test_text_matches_count_matrix(text, family):
    counts = np.where(COUNTS.any(axis=1, keepdims=True), COUNTS, np.nan)
    for words, numbers in zip(
        run_analyses(TEXTS, text)[:3], run_analyses(counts, family), strict=False
    ):
        np.testing.assert_allclose(words.to_numpy(float), numbers.to_numpy(float), atol=1e-5)
    assert compute_logistic_accuracy(TEXTS, text) > 0.85


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.array([[0.0], [1.0]]), [True, False]),
        (pd.DataFrame({"same": [3] * 12, "empty": np.nan}), [5] * 11 + [9]),
        (
            pd.DataFrame(
                {("a", 1): np.arange(12.0) ** 2}, pd.MultiIndex.from_product([range(6), ["x", "y"]])
            ),
            pd.Categorical(list("aaaaaabbbbbc")),
        ),
    ],
    ids=["two rows", "no evidence", "a class of one row and tuples for names"],
)
def test_report_handles_degenerate_data(X, y, tmp_path):
    result = compare(X, y, baselines=["logistic", "knn"])
    assert np.isfinite(result.scores.to_numpy(float)).all()
    result.to_html(tmp_path / "page.html")
    assert result.title in str(result) and result.title in (tmp_path / "page.html").read_text()
