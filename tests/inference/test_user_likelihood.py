"""Features that were added to the PyMC model, and `from_draws(log_likelihood=...)`."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import sparse, stats
from scipy.special import logsumexp, softmax

from bayesnb import BayesianNB, Poisson
from bayesnb.inference import from_draws

LABELS = np.arange(40) % 2
DATA = pd.DataFrame(
    {
        "visits": np.random.default_rng(0).poisson(2 + LABELS),
        "income": np.random.default_rng(1).lognormal(LABELS, 0.7),
    }
)
X_TEST = pd.DataFrame({"income": [0.8, 3.0, np.nan], "visits": [3, 1, 4]}, index=list("abc"))


def compute_income_log_density(X, posterior):
    income = X["income"].to_numpy()[:, None]
    scale = np.exp(posterior["log_income"].to_numpy()[:, None])
    return np.where(np.isnan(income), 0.0, stats.lognorm.logpdf(income, 0.7, scale=scale))


@pytest.fixture(scope="module")
def model():
    return BayesianNB(Poisson()).fit(DATA[["visits"]], LABELS)


def sample_exact_tree(model):
    """Return the extended model's draws without compilation: its added parameter is conjugate."""
    tree = model.sample(DATA[["visits"]], LABELS, draws=250, chains=2)
    precision = 1 / 3**2 + np.bincount(LABELS) / 0.7**2
    mean = np.bincount(LABELS, np.log(DATA.income)) / 0.7**2 / precision
    draws = np.random.default_rng(0).normal(mean, precision**-0.5, (2, 250, 2))
    tree["posterior"]["log_income"] = xr.DataArray(draws, dims=["chain", "draw", "class"])
    tree["observed_data"]["income"] = xr.DataArray(DATA.income.to_numpy(), dims="income_dim_0")
    return xr.DataTree.from_dict({name: tree[name] for name in ("posterior", "observed_data")})


@pytest.fixture(scope="module", params=["exact", pytest.param("nuts", marks=pytest.mark.slow)])
def tree(model, request):
    if request.param == "exact":
        return sample_exact_tree(model)
    with model.to_pymc(DATA, LABELS) as pymc_model:
        log_income = pm.Normal("log_income", 0, 3, dims="class")
        pm.LogNormal("income", log_income[pymc_model["label_observed"]], 0.7, observed=DATA.income)
        return pm.sample(250, chains=2, cores=1, random_seed=0, progressbar=False)


@pytest.fixture(scope="module")
def extended(model, tree):
    return from_draws(model, tree, log_likelihood=compute_income_log_density)


@pytest.fixture(scope="module")
def draws(tree):
    """Class probabilities, Poisson rates and log incomes, each of shape (draw_count, 1, 2)."""
    names = "class_probability", "poisson_rate", "log_income"
    return [tree.posterior[name].to_numpy().reshape(-1, 1, 2) for name in names]


def compute_expected_terms(class_probability, rate, log_income):
    """Return the log densities of label, visits and income, by draw, row and class."""
    visits = stats.poisson.logpmf(X_TEST[["visits"]].to_numpy(), rate)
    income = stats.norm.logpdf(np.log(X_TEST[["income"]].to_numpy()), log_income, 0.7)
    return np.log(class_probability), visits, np.nan_to_num(income)


def test_added_feature_without_likelihood_raises(model, tree):
    with pytest.raises(ValueError, match=r"\['income'\].*log_likelihood=.*auxiliary_variables="):
        from_draws(model, tree)
    with pytest.raises(ValueError, match=r"\['income'\]"):
        from_draws(model, tree, auxiliary_variables=["survey"])


def test_auxiliary_variables_are_excluded_from_predictions(model, tree):
    sampled = from_draws(model, tree, auxiliary_variables="income")
    np.testing.assert_allclose(
        sampled.predict_proba(X_TEST), model.predict_proba(X_TEST), atol=0.02
    )


@pytest.mark.parametrize("likelihood", ["label", "row"])
def test_observed_variables_of_sample_are_not_added_features(model, likelihood):
    sampled = from_draws(model, model.sample(DATA, LABELS, likelihood=likelihood))
    np.testing.assert_allclose(
        sampled.predict_proba(X_TEST), model.predict_proba(X_TEST), atol=0.01
    )


def test_probabilities_match_a_direct_computation(extended, draws):
    joint = sum(compute_expected_terms(*draws))
    predictive = softmax(logsumexp(joint, axis=0), axis=1)
    np.testing.assert_allclose(extended.predict_proba(X_TEST), predictive)
    np.testing.assert_allclose(extended.predict_log_proba(X_TEST), np.log(predictive))
    np.testing.assert_array_equal(extended.predict(X_TEST), [0, 1, predictive[2].argmax()])
    at_mean = sum(compute_expected_terms(*(values.mean(axis=0) for values in draws)))
    np.testing.assert_allclose(extended.predict_proba(X_TEST, "mean"), softmax(at_mean, axis=1))
    for estimate in "map", "mle":
        np.testing.assert_allclose(extended.predict_proba(X_TEST, estimate), predictive, atol=0.08)
    averaged = softmax(joint, axis=2).mean(axis=0)
    np.testing.assert_allclose(extended.predict_proba(X_TEST, "averaged"), averaged, atol=0.01)
    joint_draws = extended.predict_draws(X_TEST, joint=True)
    np.testing.assert_allclose(joint_draws.mean("draw"), averaged, atol=0.01)
    np.testing.assert_allclose(extended.predict_draws(X_TEST).mean("draw"), predictive, atol=0.01)


def test_intervals_and_sample_sizes_match_a_direct_computation(extended, draws):
    joint = sum(compute_expected_terms(*draws))
    weights = softmax(logsumexp(joint, axis=2), axis=0)
    probabilities = softmax(joint, axis=2)
    options = {"axis": 0, "weights": weights, "method": "inverted_cdf"}
    expected = np.quantile(probabilities[..., 1], [0.05, 0.95], **options)
    np.testing.assert_allclose(
        np.array(extended.predict_interval(X_TEST))[..., 1], expected, atol=0.02
    )
    sample_sizes = extended.predict_summary(X_TEST)["effective_sample_size"]
    np.testing.assert_allclose(sample_sizes, 1 / (weights**2).sum(axis=0))


def test_explain_has_a_row_for_the_added_features(extended, draws):
    explanation = extended.explain(X_TEST, 1, 0).set_index(["feature", "row"]).sort_index()
    _, visits, income = compute_expected_terms(*draws)
    for feature, log_density in {"visits": visits, "(added features)": income}.items():
        expected = logsumexp(log_density, axis=0) @ [-1, 1]
        np.testing.assert_allclose(explanation.loc[feature, "evidence"], expected, atol=1e-9)
    bounds = np.quantile(income @ [-1, 1], [0.05, 0.95], axis=0).T
    actual_bounds = explanation.loc["(added features)", ["lower", "upper"]]
    np.testing.assert_allclose(actual_bounds, bounds, atol=0.08)
    assert explanation.loc["(shared between features)", "evidence"].abs().max() < 0.05


def test_batches_dask_and_pickling_give_the_same_result(extended):
    X = pd.concat([X_TEST] * 800, ignore_index=True)
    expected = np.tile(extended.predict_proba(X_TEST), (800, 1))
    np.testing.assert_allclose(extended.predict_proba(X), expected)
    np.testing.assert_allclose(extended.predict_proba(dd.from_pandas(X, 2)).compute(), expected)
    restored = pickle.loads(pickle.dumps(extended))
    np.testing.assert_allclose(restored.predict_proba(X_TEST), expected[:3])


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sparse.csr_array])
def test_function_receives_rows_in_original_type(convert):
    model = BayesianNB({0: Poisson(), 1: "drop"}).fit(DATA.to_numpy(), LABELS)
    X = convert(np.column_stack([np.ones(1500), np.arange(1500.0)]))
    batches = []

    def record_batch(batch, posterior):
        assert type(batch) is type(X)
        batches.append(sparse.csr_array(batch).toarray()[:, 1])
        return np.zeros((posterior.sizes["draw"], len(batches[-1]), 2))

    from_draws(model, model.sample(draws=250), log_likelihood=record_batch).predict(X)
    assert len(batches) > 1
    np.testing.assert_array_equal(np.sort(np.concatenate(batches)), np.arange(1500))


def test_classes_and_dims_are_matched_by_label(model, tree, extended):
    def compute_labeled_log_density(X, posterior):
        values = compute_income_log_density(X, posterior)
        result = xr.DataArray(values, {"class": posterior["class"]}, ("draw", "row", "class"))
        return result.isel({"class": [1, 0]}).T

    reordered = tree.isel({"class": [1, 0]})
    sampled = from_draws(model, reordered, log_likelihood=compute_labeled_log_density)
    np.testing.assert_allclose(sampled.predict_proba(X_TEST), extended.predict_proba(X_TEST))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros((500, 2, 3)), r"here \(500, 3, 2\); got \(500, 2, 3\)"),
        (np.full((500, 3, 2), [[0], [np.nan], [0]]), "got nan at row 1 of X"),
        (np.full((500, 3, 2), [[0], [0], [-np.inf]]), "-inf for every draw and class at row 2"),
        (xr.DataArray(np.zeros((500, 3, 2))), "must return the dims"),
    ],
)
def test_invalid_result_raises(model, tree, result, message):
    with pytest.raises(ValueError, match=message):
        from_draws(model, tree, log_likelihood=lambda X, posterior: result).predict(X_TEST)
