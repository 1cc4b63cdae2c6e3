"""`impute_missing` and `sample_imputations`."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import load_wine
from sklearn.impute import IterativeImputer

from bayesnb import (
    BayesianNB,
    CalibratedNB,
    Categorical,
    Multinomial,
    MultivariateGaussian,
    Text,
    load,
)
from bayesnb._kernels.conditional import condition_normals
from bayesnb._utils import parallel
from tests.generation.test_simulation import TYPED_FEATURES, make_typed_frame
from tests.reference_models import MultivariateGaussianReference


def make_correlated_rows(row_count, seed=0):
    """Return complete rows, their labels, and the rows with 20% of the values missing."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, row_count)
    X = (
        rng.normal(size=(row_count, 1))
        + 0.5 * rng.normal(size=(row_count, 4))
        + np.outer(y, [2, 0, -1, 0])
    )
    return X, y, np.where(rng.random(X.shape) < 0.2, np.nan, X)


@pytest.fixture(scope="module")
def calibrated():
    _, y, masked = make_correlated_rows(400)
    return CalibratedNB().fit(masked, y)


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("name", ["independent", "multivariate", "calibrated"])
def test_intervals_cover_masked_values(name, has_labels, calibrated):
    _, training_y, training_X = make_correlated_rows(2000)
    X, y, masked = make_correlated_rows(1500, seed=1)
    family = MultivariateGaussian() if name == "multivariate" else None
    model = calibrated if name == "calibrated" else BayesianNB(family).fit(training_X, training_y)
    draws = model.sample_imputations(masked, y if has_labels else None, draws=99)
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    is_missing = np.isnan(masked)
    assert 0.86 <= ((lower <= X) & (upper >= X))[is_missing].mean() <= 0.94
    errors = model.impute_missing(masked, y if has_labels else None) - np.mean(draws, axis=0)
    assert np.abs(errors[is_missing]).mean() < 0.12


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_calibrated_error_is_below_iterative_imputer():
    X, y = load_wine(return_X_y=True)
    masked = np.where(np.random.default_rng(100).random(X.shape) < 0.2, np.nan, X)
    imputed = CalibratedNB().fit(masked, y).impute_missing(masked)
    calibrated, peer = (
        (((values - X) / X.std(axis=0)) ** 2).mean()
        for values in (imputed, IterativeImputer().fit_transform(masked))
    )
    assert calibrated < 0.9 * peer


def test_calibrated_model_imputes_identically_after_loading(calibrated, tmp_path):
    masked = make_correlated_rows(30, seed=1)[2]
    calibrated.save(tmp_path / "model.bnb")
    actual = load(tmp_path / "model.bnb").sample_imputations(masked, draws=2)
    assert_array_equal(actual, calibrated.sample_imputations(masked, draws=2))


@given(st.lists(st.booleans(), min_size=5, max_size=5), st.integers(0, 99))
def test_conditional_kernel_equals_schur_complement(is_missing, seed):
    rng, m = np.random.default_rng(seed), np.array(is_missing)
    covariance, (center, x) = stats.wishart(8, np.eye(5)).rvs(1, rng), rng.normal(size=(2, 5))
    observed, sums, errors = covariance[np.ix_(~m, ~m)], np.zeros((1, 5, 5)), np.eye(5)
    slopes = covariance[np.ix_(m, ~m)] @ np.linalg.inv(observed)
    expected = covariance[np.ix_(m, m)] - slopes @ covariance[np.ix_(~m, m)]
    result = condition_normals(
        np.where(m, np.nan, x)[None],
        center[None],
        np.linalg.inv(covariance)[None],
        (np.zeros(5, int), np.zeros(5, int)),
        errors=errors,
        covariance_sums=(np.full(5, 0.2), sums),
    )
    deviation = (x - center)[~m]
    assert_allclose(result.completed[0, m], center[m] + slopes @ deviation)
    assert_allclose(result.squared_distances, deviation @ np.linalg.solve(observed, deviation))
    change = np.linalg.slogdet(observed)[1] - np.linalg.slogdet(covariance)[1]
    assert_allclose(result.log_determinant_changes, change, atol=1e-9)
    assert_allclose(sums[0][np.ix_(m, m)], expected)
    assert_allclose(errors[:, m].T @ errors[:, m], expected)


def test_conditional_student_t_draws_follow_scipy_density():
    reference, rng = MultivariateGaussianReference(), np.random.default_rng(0)
    x, grid = rng.normal(size=(3, 3)), np.linspace(-60, 60, 601)
    posterior = BayesianNB(reference.family).fit(x, [0] * 3).model_.components[0].posterior
    observed = np.tile([np.nan, 6.0, np.nan], (5000, 1))
    draws = posterior.get_distribution("predictive").sample_rows(np.zeros(5000, int), rng, observed)
    rows = (np.array([value, 6.0, np.nan]) for value in grid)
    density = np.exp([reference.compute_log_predictive(x, row) for row in rows])
    levels = np.interp(draws[:, 0], grid, (density.cumsum() - density / 2) / density.sum())
    assert stats.kstest(levels, "uniform").pvalue > 1e-3


def test_tree_imputations_follow_joint_density():
    rng = np.random.default_rng(0)
    steps = rng.choice(3, (3000, 4), p=[0.7, 0.2, 0.1]) + (y := rng.integers(0, 2, 3000))[:, None]
    X = pd.DataFrame(steps.cumsum(axis=1) % 3, columns=list("abcd"), dtype=float)
    parents = {"a": None, "b": "a", "c": "b", "d": "b"}
    model = BayesianNB({c: Categorical(parent=p) for c, p in parents.items()}).fit(X, y)
    rows = pd.DataFrame(itertools.product(range(3), repeat=4), columns=X.columns, dtype=float)
    rows["p"] = np.exp(model.predict_joint_log_proba(rows)).sum(axis=1)
    masked = rows[list("abcd")].assign(a=np.nan, b=np.nan)
    for column in "ab":
        marginal = rows.groupby(["c", "d", column])["p"].transform("sum")
        best = marginal.groupby([rows["c"], rows["d"]]).transform("idxmax")
        assert_array_equal(model.impute_missing(masked)[column], rows[column][best])
    draws = pd.concat(model.sample_imputations(masked.iloc[[5] * 500], draws=20))
    expected = rows.query("c == 1 and d == 2")["p"]
    frequencies = np.bincount((3 * draws["a"] + draws["b"]).astype(int)) / len(draws)
    assert_allclose(frequencies, expected / expected.sum(), atol=0.02)


def test_missing_count_scales_with_observed_counts():
    model = BayesianNB(Multinomial()).fit(np.tile([10.0, 30.0], (100, 1)), [0] * 100)
    X = np.array([[np.nan, 30], [np.nan, 3000]])
    assert_allclose(model.impute_missing(X)[:, 0], [10, 1000], rtol=0.05)
    assert_allclose(np.mean(model.sample_imputations(X, draws=50), 0)[:, 0], [10, 1000], rtol=0.15)


@pytest.mark.parametrize("max_slice_size", [200, parallel.MAX_VALUES_PER_SLICE])
def test_dtypes_index_and_observed_values_are_unchanged(max_slice_size, monkeypatch):
    X, y = make_typed_frame()
    model = BayesianNB(TYPED_FEATURES).fit(X, y)
    X = X.drop(columns="constant").mask(np.random.default_rng(0).random((60, 16)) < 0.3)
    X = (
        X.assign(constant=np.nan, extra="kept")
        .set_axis([f"r{i // 2}" for i in range(60)])
        .iloc[:, ::-1]
    )
    X.loc["r0", "string"] = "unseen"
    original, is_missing = X.copy(), X.isna().to_numpy()
    expected = model.impute_missing(X)
    monkeypatch.setattr(parallel, "MAX_VALUES_PER_SLICE", max_slice_size)
    pd.testing.assert_frame_equal(model.impute_missing(X), expected)
    for imputed in model.impute_missing(X), model.sample_imputations(X, y, draws=1)[0]:
        pd.testing.assert_series_equal(imputed.dtypes, X.dtypes)
        pd.testing.assert_frame_equal(imputed.mask(is_missing), X.mask(is_missing))
        assert imputed.drop(columns=["constant", "tokens"]).notna().all(axis=None)
        model.predict(imputed)
    pd.testing.assert_frame_equal(X, original)


def test_texts_of_several_slices_go_to_their_rows(monkeypatch):
    y = np.arange(60) % 3
    words = np.array(["red", "green", "blue"])[y]
    model = BayesianNB({"text": Text(alpha=1e-9)}).fit(pd.DataFrame({"text": words}), y)
    monkeypatch.setattr(parallel, "MAX_VALUES_PER_SLICE", 7)
    X = pd.DataFrame({"text": pd.array([None] * 60, "str")})
    assert model.sample_imputations(X, y, draws=1)[0]["text"].tolist() == words.tolist()


def test_batches_share_parameter_draws():
    model = BayesianNB().fit([[0.0], [1.0], [3.0]], [0] * 3)
    first, second = (
        np.median(model.sample_imputations(np.full((500, 1), np.nan), None, 20, s, 7), (1, 2))
        for s in (0, 1)
    )
    assert 0.9 < np.corrcoef(first, second)[0, 1] < 1


def test_estimate_of_non_negative_column_is_not_negative():
    x = np.linspace(0, 1, 30)
    model = CalibratedNB().fit(np.column_stack([x**1.1, x**1.2, x - 0.5]), np.arange(30) % 2)
    imputed = model.impute_missing(np.array([[-5, np.nan, np.nan]]))[0]
    assert imputed[1] == 0
    assert imputed[2] < -2


def test_extension_and_object_dtypes_are_kept():
    X = pd.DataFrame(
        {
            "sparse": pd.arrays.SparseArray([0, 1.5, 2.5, np.nan], fill_value=0.0),
            "arrow": pd.array(["a", "b", "a", None], "utf8[pyarrow]"),
            "flag": [True, False, True, None],
        }
    )
    imputed = BayesianNB().fit(X, [0, 1, 0, 0]).impute_missing(X)
    pd.testing.assert_series_equal(imputed.dtypes, X.dtypes)
    assert imputed.loc[3, "arrow"] == "a"
    assert imputed.loc[3, "flag"] is True


def test_column_of_nan_takes_strings(penguins):
    X, y = penguins
    imputed = BayesianNB().fit(X, y).impute_missing(X.assign(island=np.nan), y)
    assert set(imputed.loc[y == "Gentoo", "island"]) == {"Biscoe"}


def test_sparse_and_dask_input_equal_dense(calibrated):
    masked = make_correlated_rows(30, seed=1)[2]
    expected = calibrated.impute_missing(masked)
    assert_allclose(calibrated.impute_missing(sparse.csr_array(masked)).toarray(), expected)
    frame = dd.from_pandas(pd.DataFrame(masked), npartitions=3)
    assert_allclose(calibrated.impute_missing(frame).compute(), expected)
    assert_allclose(calibrated.impute_missing(frame.to_dask_array(True)).compute(), expected)
    assert_array_equal(calibrated.impute_missing(expected), expected)


def test_invalid_argument_is_rejected(calibrated):
    with pytest.raises(ValueError, match="y must contain only the classes"):
        calibrated.impute_missing(np.zeros((1, 4)), [7])
    with pytest.raises(ValueError, match="draws must be an integer >= 1"):
        calibrated.sample_imputations(np.zeros((1, 4)), draws=0)
