"""Draws of a family whose parameters include a matrix. test_pymc_model.py checks its density."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from bayesnb import BayesianNB, Categorical, MultivariateGaussian
from bayesnb.inference import compare_samplers, fit_hierarchical, from_draws
from tests.inference.helpers import build_strength_mixture

MEAN, COVARIANCE = "multivariate_gaussian_mean", "multivariate_gaussian_covariance"


@pytest.fixture(scope="module")
def model(correlated_data):
    return BayesianNB(MultivariateGaussian(), class_prior={0: 0.5, 1: 0.5}).fit(*correlated_data)


def test_covariance_transform_has_the_numerical_jacobian(python_mode):
    import pytensor
    import pytensor.tensor as pt

    from bayesnb.families.pymc_distributions import WhitenedCovarianceTransform

    transform = WhitenedCovarianceTransform(np.array([[[4.0, 1.0], [1.0, 9.0]]]))
    free = pt.matrix(shape=(1, 3))
    outputs = [transform.backward(free), transform.log_jac_det(free)]
    evaluate = pytensor.function([free], outputs, mode=python_mode)
    point = np.array([[0.3, -0.7, 0.5]])
    differences = [
        evaluate(point + step)[0] - evaluate(point - step)[0] for step in 1e-6 * np.eye(3)
    ]
    jacobian = [difference[0][np.tril_indices(2)] / 2e-6 for difference in differences]
    assert evaluate(point)[1].sum() == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)


@pytest.mark.slow
def test_nuts_agrees_with_exact_draws(model):
    table = compare_samplers(model, progressbar=False, cores=1)
    assert len(table) == 2 * (3 + 9)
    assert table[["mean_z", "sd_z"]].abs().max().max() < 4
    assert table["r_hat"].max() < 1.01
    assert (table["divergences"] == 0).all()


def test_columns_selects_both_axes_of_covariance(model):
    complete, selected = (model.sample(draws=5, columns=c).posterior for c in (None, ["u", "w"]))
    dims = "multivariate_gaussian_column", "multivariate_gaussian_other_column"
    assert selected[COVARIANCE].dims == ("chain", "draw", "class", *dims)
    assert selected[COVARIANCE].equals(complete[COVARIANCE].sel({dim: ["u", "w"] for dim in dims}))


def test_second_component_has_numbered_variables(correlated_data):
    features = {("u", "v"): MultivariateGaussian(), "w": MultivariateGaussian()}
    model = BayesianNB(features).fit(*correlated_data)
    tree = model.sample(draws=500)
    assert tree.posterior["multivariate_gaussian_2_covariance"].shape == (4, 500, 2, 1, 1)
    X = correlated_data[0]
    np.testing.assert_allclose(
        from_draws(model, tree).predict_proba(X), model.predict_proba(X), atol=0.02
    )


def test_log_likelihood_and_log_prior_match_scipy(model, correlated_data):
    X, y = correlated_data
    row_tree, label_tree = (
        model.sample(X, y, draws=1, chains=1, likelihood=name).isel(chain=0, draw=0)
        for name in ("row", "label")
    )
    means, covariances = (row_tree.posterior[name].values for name in (MEAN, COVARIANCE))

    def compute_log_density(row, k):
        mask = ~np.isnan(row)
        return stats.multivariate_normal.logpdf(
            row[mask], means[k, mask], covariances[k][mask][:, mask]
        )

    densities = np.array([[compute_log_density(row, k) for k in (0, 1)] for row in X.to_numpy()])
    true_densities = densities[np.arange(len(y)), y]
    # An incomplete row is not in the family's likelihood, but its label is predicted from it.
    expected = np.log(0.5) + true_densities * X.notna().all(axis=1)
    np.testing.assert_allclose(row_tree.log_likelihood["whole_row"], expected, atol=1e-7)
    expected = true_densities - np.logaddexp(*densities.T)
    np.testing.assert_allclose(label_tree.log_likelihood["label"], expected, atol=1e-7)
    prior = model.model_.components[0].prior
    expected = [
        [
            stats.multivariate_normal.logpdf(means[k], prior["mean"][k], sigma / prior["kappa"][k]),
            stats.invwishart.logpdf(sigma, prior["degrees_of_freedom"][k], prior["scale"][k]),
        ]
        for k, sigma in enumerate(covariances)
    ]
    actual = [row_tree.log_prior[name] for name in (MEAN, COVARIANCE)]
    np.testing.assert_allclose(actual, np.sum(expected, axis=0))


def test_prior_predictive_matches_exact_prior_and_omits_incomplete_rows(
    model, correlated_data, python_mode
):
    options = {"random_seed": 0, "compile_kwargs": {"mode": python_mode}}
    tree = pm.sample_prior_predictive(300, model=model.to_pymc(*correlated_data), **options)
    assert tree.constant_data["multivariate_gaussian_row_index"].values.tolist() == [*range(5, 60)]
    exact = model.sample(*correlated_data, draws=500).prior
    for index in (0, 0, 0), (1, 1, 2), (1, 2, 2):
        samples = (group[COVARIANCE].values[..., *index].ravel() for group in (tree.prior, exact))
        assert stats.ks_2samp(*samples).pvalue > 0.001
    labels = tree.prior_predictive["label_observed"].values[0, :, 5]
    mean, covariance = (tree.prior[n].values[0, np.arange(300), labels] for n in (MEAN, COVARIANCE))
    errors = tree.prior_predictive["multivariate_gaussian_observed"].values[0, :, 0] - mean
    distances = np.vecdot(errors, np.matvec(np.linalg.inv(covariance), errors))
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > 0.001


def test_from_draws_reproduces_conjugate_model(model, correlated_data):
    X = correlated_data[0]
    sampled = from_draws(model, model.sample())
    for estimate, tolerance in {"predictive": 0.02, "mean": 0.02, "map": 0.15, "mle": 1e-9}.items():
        actual, expected = (m.predict_proba(X, estimate) for m in (sampled, model))
        np.testing.assert_allclose(actual, expected, atol=tolerance)
    actual, expected = (
        m.explain(X[:8], 0, 1).groupby("row", sort=True)["evidence"].agg(lambda e: e.iloc[0])
        for m in (sampled, model)
    )
    np.testing.assert_allclose(actual, expected, atol=0.15)


def test_indefinite_covariance_raises(model):
    tree = model.sample(draws=3)
    tree.posterior[COVARIANCE].values[0, 0, 0, [0, 1], [1, 0]] *= 10
    with pytest.raises(ValueError, match=f"'{COVARIANCE}' must be symmetric and positive definite"):
        from_draws(model, tree)


def test_hierarchical_model_holds_prior_fixed(model, correlated_data):
    with pytest.raises(ValueError, match=r"no prior whose strength.*MultivariateGaussian\('u'\)"):
        fit_hierarchical(model, pooling=True)
    X, y = correlated_data
    features = {("u", "v", "w"): MultivariateGaussian(), "c": Categorical()}
    extended = BayesianNB(features, class_prior=model.class_prior).fit(X.assign(c=y), y)
    with pytest.warns(UserWarning, match=r"MultivariateGaussian\('u'\).* held fixed"):
        pooled = build_strength_mixture(extended, True, np.array([[0.1], [10.0]]))
    np.testing.assert_allclose(pooled.predict_proba(X.assign(c=np.nan)), model.predict_proba(X))
