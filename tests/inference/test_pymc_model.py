import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    Categorical,
    Gaussian,
    Hurdle,
    LogNormal,
    Multinomial,
    MultivariateGaussian,
    Poisson,
)
from bayesnb.families.pymc_distributions import GroupedStickBreakingTransform
from tests.inference.helpers import assert_total_is_sum_of_terms


def compute_scipy_log_posterior(model, point):
    """Return the exact posterior's log density at one draw, component by component."""
    class_prior, total = model.model_.class_prior, 0.0
    if "class_probability" in point:
        concentration = class_prior.alpha + class_prior.counts
        total += stats.dirichlet.logpdf(point["class_probability"], concentration)
    remaining = dict(point)

    def pop_columns(name, count):
        values = remaining[name][:, :count]
        remaining[name] = remaining[name][:, count:]
        return values

    def compute_log_density(component):
        posterior, family, size = (
            component.posterior,
            component.family,
            component.info.feature_count,
        )
        if isinstance(family, Gaussian):
            updated = posterior.hyperparameters
            mean = pop_columns("gaussian_mean", size)
            variance = pop_columns("gaussian_variance", size)
            return [
                stats.invgamma.logpdf(variance, updated.shape, scale=updated.scale),
                stats.norm.logpdf(mean, updated.mean, np.sqrt(variance / updated.kappa)),
            ]
        if isinstance(family, MultivariateGaussian):
            updated = posterior.hyperparameters
            mean = point["multivariate_gaussian_mean"]
            return [
                stats.invwishart.logpdf(
                    sigma, updated["degrees_of_freedom"][k], updated["scale"][k]
                )
                + stats.multivariate_normal.logpdf(
                    mean[k], updated["mean"][k], sigma / updated["kappa"][k]
                )
                for k, sigma in enumerate(point["multivariate_gaussian_covariance"])
            ]
        if isinstance(family, Poisson):
            rate = pop_columns("poisson_rate", size)
            return stats.gamma.logpdf(rate, posterior.shape, scale=1 / posterior.rate)
        alpha = posterior.concentration
        if isinstance(family, Bernoulli) or getattr(family, "presence", False):
            probability = pop_columns("bernoulli_probability", size)
            return stats.beta.logpdf(probability, alpha[:, 1::2], alpha[:, ::2])
        name = "word_probability" if component.info.is_vocabulary else "categorical_probability"
        return [
            list(map(stats.dirichlet.logpdf, pop_columns(name, part.shape[1]), part, strict=True))
            for part in np.split(alpha, posterior.simplex_offsets[1:-1], axis=1)
        ]

    return total + sum(np.sum(compute_log_density(c)) for c in model.model_.components)


def assert_bayes_rule(model, pymc_model, mode):
    """PyMC's joint density is the exact posterior's times the marginal likelihood."""
    posterior = model.sample(draws=3, chains=1).posterior
    assert {rv.name for rv in pymc_model.free_RVs} == set(posterior.data_vars)
    for name, values in posterior.data_vars.items():
        assert tuple(pymc_model.named_vars_to_dims[name]) == values.dims[2:]
        assert all(pymc_model.coords[d] == tuple(values[d].values) for d in values.dims[2:])
    logp = remove_value_transforms(pymc_model).compile_logp(mode=mode)
    for draw in range(3):
        point = {name: values.values[0, draw] for name, values in posterior.data_vars.items()}
        expected = compute_scipy_log_posterior(model, point) + model.log_evidence()
        assert logp(point) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("on_rows", [False, True])
@pytest.mark.parametrize("case", ["plain", "weights", "fractional counts", "fixed classes"])
def test_density_is_the_exact_posterior(mixed_data, families, python_mode, case, on_rows):
    (X, y), weights, fixed = mixed_data, None, None
    X = X.assign(timestamp=X["timestamp"] - 1e9)  # Rounding at that offset would hide small errors.
    if case == "weights":
        weights = np.random.default_rng(0).choice([0.0, 0.4, 1.0, 2.5], len(y))
    if case == "fractional counts":
        X = X.assign(visits=X["visits"] * 0.7, cats=X["cats"] / 3)
    if case == "fixed classes":
        fixed = {"a": 0.2, "b": 0.3, "c": 0.5}
    model = BayesianNB(families, class_prior=fixed).fit(X, y, weights)
    rows = (X, y, weights) if on_rows else ()
    assert_bayes_rule(model, model.to_pymc(*rows), python_mode)


@pytest.mark.parametrize(("on_rows", "is_weighted"), [(False, True), (True, False), (True, True)])
def test_multivariate_gaussian_density_matches_scipy(
    correlated_data, python_mode, on_rows, is_weighted
):
    X, y = correlated_data
    weights = np.resize([0.4, 1.0, 2.5], len(y)) if is_weighted else None
    model = BayesianNB(MultivariateGaussian(degrees_of_freedom=4.5)).fit(X, y, weights)
    assert_bayes_rule(model, model.to_pymc(*((X, y, weights) if on_rows else ())), python_mode)


@pytest.mark.parametrize(
    "family",
    [Gaussian(), Poisson(), Bernoulli(), Categorical(), Binned(2), Multinomial()],
    ids=repr,
)
def test_sparse_rows_have_the_exact_posterior(family, python_mode):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.poisson(0.7, (30, 3)))
    y = rng.integers(2, size=30)
    model = BayesianNB(family).fit(X, y)
    assert_bayes_rule(model, model.to_pymc(X, y), python_mode)


def test_single_class_and_single_category_have_exact_posterior(python_mode):
    X = pd.DataFrame({"x": [1.0, 2.0, 4.0], "c": ["u"] * 3, "d": list("uvu")})
    y = [7] * 3
    model = BayesianNB({("c", "d"): Categorical()}).fit(X, y)
    assert_bayes_rule(model, model.to_pymc(X, y), python_mode)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_total_log_density_is_sum_over_rows(mixed_model, mixed_data, python_mode, is_weighted):
    X, y = (part[:40] for part in mixed_data)  # Not the rows of the fit.
    weights = np.resize([0.0, 0.4, 2.5], len(y)) if is_weighted else None
    with mixed_model.to_pymc(X, y, weights) as model:
        pm.Normal("added", model["poisson_rate"][0, 0], observed=[1.0, 2.0])
        pm.Potential("penalty", -model["gaussian_variance"].sum())
    assert_total_is_sum_of_terms(model, python_mode)


@pytest.mark.parametrize(
    "features",
    [
        {"u": LogNormal(), "v": Hurdle(Poisson()), "w": Hurdle(LogNormal())},
        pytest.param({("u", "v", "w"): MultivariateGaussian()}, marks=pytest.mark.slow),
        {"u": "drop", "v": Categorical(), "w": Categorical(parent="v")},
    ],
)
def test_total_log_density_of_other_families_is_sum_over_rows(features, python_mode):
    rng = np.random.default_rng(0)
    X, y = (
        pd.DataFrame(rng.poisson(1.0, (40, 3)) + np.array([1, 0, 0]), columns=list("uvw")),
        [0, 1] * 20,
    )
    X = X.mask(rng.random(X.shape) < 0.15)
    assert_total_is_sum_of_terms(BayesianNB(features).fit(X, y).to_pymc(X, y), python_mode)


def test_total_log_density_follows_changed_observations(python_mode):
    X, y = np.array([[1.0], [4.0], [0.0]]), [0, 1, 1]
    model = BayesianNB(Poisson()).fit(X, y).to_pymc(X, y)
    assert_total_is_sum_of_terms(pm.observe(model, {"poisson_observed": [9, 9, 9]}), python_mode)
    model.rvs_to_values[model["poisson_observed"]] = pt.constant(np.array([7, 7, 7]))
    assert_total_is_sum_of_terms(model, python_mode)


def test_missing_values_are_not_imputed(mixed_model, mixed_data):
    X, y = mixed_data
    model = mixed_model.to_pymc(X, y)
    observed = model.rvs_to_values[model["gaussian_observed"]].data
    assert len(observed) == X[["height", "timestamp"]].count().sum()


def test_stick_breaking_inverts_and_has_the_numerical_jacobian(python_mode):
    transform = GroupedStickBreakingTransform(np.array([0, 3, 4, 8]))
    log_odds = pt.vector()
    values = transform.backward(log_odds)
    outputs = [values, transform.forward(values), transform.log_jac_det(log_odds)]
    evaluate = pytensor.function([log_odds], outputs, mode=python_mode)
    point = np.random.default_rng(0).normal(size=5)
    probabilities, inverse, log_determinant = evaluate(point)
    np.testing.assert_allclose(np.add.reduceat(probabilities, [0, 3, 4]), 1)
    np.testing.assert_allclose(inverse, point)
    differences = [
        (evaluate(point + step)[0] - probabilities)[[0, 1, 4, 5, 6]] for step in 1e-7 * np.eye(5)
    ]
    assert log_determinant == pytest.approx(
        np.linalg.slogdet(np.array(differences) / 1e-7)[1], abs=1e-5
    )


def test_prior_predictive_categories_follow_the_replicated_label(python_mode):
    X = pd.DataFrame({"p": list("uvwu"), "q": list("stss")})
    alpha = {0: {"u": 6.0, "s": 3.0}, 1: {"w": 8.0, "t": 9.0}}
    model = BayesianNB(Categorical(alpha)).fit(X, [0, 0, 1, 1]).to_pymc(X, [0, 0, 1, 1])
    options = {"random_seed": 0, "compile_kwargs": {"mode": python_mode}}
    tree = pm.sample_prior_predictive(1000, model=model, **options)
    codes = tree.prior_predictive["categorical_observed"].values[0]
    row_indices = tree.constant_data["categorical_row_index"].values
    labels = tree.prior_predictive["label_observed"].values[0][:, row_indices]
    frequencies = [2 * np.bincount(codes[labels == k]) / (labels == k).sum() for k in (0, 1)]
    expected = [[0.75, 0.125, 0.125, 0.75, 0.25], [0.1, 0.1, 0.8, 0.1, 0.9]]
    np.testing.assert_allclose(frequencies, expected, atol=0.04)


def test_replicated_features_follow_the_replicated_label(mixed_model, mixed_data, python_mode):
    """With fixed parameters, each family's replicated values have their class's distribution."""
    tree = mixed_model.sample(draws=1, chains=1).isel(draw=np.zeros(400, int))
    posterior = tree.posterior.to_dataset().assign_coords(draw=np.arange(400))
    options = {"random_seed": 0, "progressbar": False, "compile_kwargs": {"mode": python_mode}}
    replicated = pm.sample_posterior_predictive(
        posterior, mixed_model.to_pymc(*mixed_data), **options
    )
    constants = replicated.constant_data
    parameters = posterior.isel(chain=0, draw=0)

    def get_replicates(family):
        row_indices = constants[f"{family}_row_index"].values
        labels = replicated.posterior_predictive["label_observed"].values[0][:, row_indices]
        return labels, replicated.posterior_predictive[f"{family}_observed"].values[0]

    for name in "gaussian_mean", "poisson_rate", "bernoulli_probability":
        family = name.split("_")[0]
        labels, values = get_replicates(family)
        for (class_index, column), mean in np.ndenumerate(parameters[name].values):
            mask = (labels == class_index) & (constants[f"{family}_column_index"].values == column)
            assert abs(stats.ttest_1samp(values[mask] - mean, 0).statistic) < 4.5, name
    for family, group_sizes in {"categorical": [3, 4], "word": [5, 2]}.items():
        labels, codes = get_replicates(family)
        for class_index, expected in enumerate(parameters[f"{family}_probability"].values):
            counts = np.bincount(codes[labels == class_index], minlength=len(expected))
            totals = np.repeat(np.add.reduceat(counts, [0, group_sizes[0]]), group_sizes)
            np.testing.assert_allclose(counts / totals, expected, atol=0.025)


def test_pymc_and_sample_likelihoods_have_different_names(mixed_model, mixed_data, python_mode):
    tree = mixed_model.sample(*mixed_data, draws=2, chains=1)
    options = {"progressbar": False, "compile_kwargs": {"mode": python_mode}}
    log_likelihood = pm.compute_log_likelihood(
        tree, model=mixed_model.to_pymc(*mixed_data), extend_inferencedata=False, **options
    )
    assert list(tree.log_likelihood.data_vars) == ["label"]
    assert "label" not in log_likelihood
    expected = np.log(tree.posterior["class_probability"].values[..., tree.observed_data["label"]])
    np.testing.assert_allclose(log_likelihood["label_observed"], expected)


def test_priors_argument_replaces_variable(python_mode):
    X = np.array([[1], [3], [0], [7]])
    y = np.array([0, 0, 1, 1])
    model = BayesianNB(Poisson(), class_prior={0: 0.5, 1: 0.5}).fit(X, y)
    shared = {"poisson_rate": lambda name, dims: pm.HalfNormal("shared", 2.0, shape=(1, 1))}
    logp = model.to_pymc(priors=shared).compile_logp(jacobian=False, mode=python_mode)
    expected = stats.halfnorm.logpdf(3, scale=2) + stats.poisson.logpmf(X, 3).sum() + np.log(1 / 16)
    assert logp({"shared_log__": np.log([[3.0]])}) == pytest.approx(expected)


def test_invalid_to_pymc_arguments_raise(mixed_model, mixed_data, families):
    X, y = mixed_data
    with pytest.raises(ValueError, match=r"'poisson_rate'.*got 'rate'"):
        mixed_model.to_pymc(priors={"rate": print})
    with pytest.raises(ValueError, match="must return the dims"):
        mixed_model.to_pymc(priors={"poisson_rate": lambda name, dims: pm.HalfNormal(name)})
    for column, value in {"visits": -1.0, "height": np.inf, "dogs": -2}.items():
        with pytest.raises(ValueError, match=f"Column '{column}' must contain .*got {value}"):
            mixed_model.to_pymc(X.assign(**{column: value}), y)
    with pytest.raises(ValueError, match="'z'"):
        mixed_model.to_pymc(X, y.replace("a", "z"))
    zero_prior_model = BayesianNB(families, class_prior={"a": 0.0, "b": 0.5, "c": 0.5}).fit(X, y)
    with pytest.raises(ValueError, match="class_prior is above zero; got 'a'"):
        zero_prior_model.to_pymc(X, y)
