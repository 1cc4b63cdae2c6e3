"""`fit_hierarchical` with `group_column`."""

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import expit, logsumexp, softmax
from sklearn.metrics import log_loss

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Categorical,
    Gaussian,
    Hurdle,
    LogNormal,
    MultivariateGaussian,
    Poisson,
    load,
    plots,
)
from bayesnb._utils.records import ModelFormatError
from bayesnb.families.links import PoissonLikelihood, build_stick_breaking_link
from bayesnb.inference import fit_hierarchical
from bayesnb.sampling import random_effects
from benchmarks.pooling import FEATURES, Sites
from tests.persistence.editing import read_members, write_members
from tests.persistence.test_fuzz import check_predictions, sample_edits

QUICK = {"group_column": "site", "draws": 40, "chains": 2, "tune": 30}
SITES = Sites.sample(12, np.random.default_rng(3))
X, y, _ = SITES.sample_rows(20, np.random.default_rng(4))
X_test, y_test, TRUTH = SITES.sample_rows(25, np.random.default_rng(5))


@pytest.fixture(scope="module")
def shared():
    return BayesianNB(FEATURES).fit(X, y)


@pytest.fixture(scope="module")
def pooled(shared):
    return fit_hierarchical(shared, X, y, **QUICK | {"draws": 200, "tune": 60})


def fit_marker(X, y=y, sample_weight=None, **options):
    """Fixed class probabilities leave one sampler to run."""
    model = BayesianNB(class_prior={0: 0.5, 1: 0.5}).fit(X, y, sample_weight)
    return fit_hierarchical(model, X, y, sample_weight, **QUICK | options)


def test_sampler_matches_importance_sampling_from_the_prior():
    total = np.array([[0.0, 2.0], [5.0, 1.0], [1.0, 0.0]])[..., None]
    size = np.array([[3.0, 2.0], [2.0, 1.0], [2.0, 0.0]])[..., None]
    rng, count = np.random.default_rng(0), 200_000
    scales = np.abs(rng.standard_t(3, (count, 2))) * random_effects.HYPERPRIOR_SCALES
    population = np.log(rng.gamma(2.0, 0.5, (count, 2)))
    cells = population[:, None] + scales[:, :1, None] * rng.normal(size=(count, 3, 1))
    cells = np.minimum(cells + scales[:, 1:, None] * rng.normal(size=(count, 3, 2)), 50)
    weights = softmax((total[..., 0] * cells - size[..., 0] * np.exp(cells)).sum(axis=(1, 2)))
    likelihood = PoissonLikelihood(total, size, np.full((2, 1), 2.0), np.full((2, 1), 2.0))
    draws, _ = random_effects.sample_effects(likelihood, True, 100, 120, 60, 1, rng)
    for actual, expected in (
        (draws.population, population),
        (draws.cells, cells),
        (np.log(draws.scales), np.log(scales)),
    ):
        mean = np.tensordot(weights, expected, 1)
        assert_allclose(actual[..., 0].mean(axis=0), mean, atol=0.07)
        sd = np.tensordot(weights, (expected - mean) ** 2, 1) ** 0.5
        assert_allclose(actual[..., 0].std(axis=0), sd, rtol=0.1)


def test_gaussian_posterior_matches_quadrature():
    """One class has no interactions, so the posterior is a grid over τ and σ²."""
    sites, x = np.repeat([0, 1, 2], [2, 3, 4]), np.array([0, 1, 3, 2, 4, -1, 0.5, -2, 0])
    frame, labels = pd.DataFrame({"site": sites, "x": x}), np.zeros(9)
    model = BayesianNB({"x": Gaussian(1.0, 0.5, 3.0, 2.0)}).fit(frame, labels)
    options = QUICK | {"chains": 100, "draws": 100, "likelihood": None}
    posterior = fit_hierarchical(model, frame, labels, **options).tree_.posterior
    hyperparameters = model.model_.get_component("x").posterior.hyperparameters
    unit = np.sqrt(hyperparameters.scale / hyperparameters.shape).item()
    tau, variance = (g.ravel() for g in np.meshgrid(*np.geomspace([3e-3, 0.1], 40, 90).T))
    covariance = variance[:, None, None] * (np.eye(9) + 1 / 0.5)
    covariance += tau[:, None, None] ** 2 * (sites[:, None] == sites)
    solved = np.linalg.solve(covariance, x - 1)
    log_density = -(solved @ (x - 1) + np.linalg.slogdet(covariance)[1]) / 2
    log_density += stats.t(3, scale=unit).logpdf(tau) + stats.invgamma(3, scale=2).logpdf(variance)
    weights = softmax(log_density + np.log(tau * variance))
    first_mean = 1 + variance / 0.5 * solved.sum(axis=1) + tau**2 * solved[:, :2].sum(axis=1)
    assert_allclose(posterior["gaussian_mean_effect_sd"].mean(), weights @ tau, rtol=0.05)
    assert_allclose(posterior["gaussian_variance"].mean(), weights @ variance, rtol=0.03)
    actual = posterior["group_gaussian_mean"].sel(group=0).mean()
    assert_allclose(actual, weights @ first_mean, atol=0.03)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 5), min_size=1, max_size=3), st.integers(0, 1000))
def test_stick_breaking_preserves_the_dirichlet_posterior_mean(sizes, seed):
    rng, offsets = np.random.default_rng(seed), np.cumsum([0, *sizes])
    count, alpha = rng.poisson(2, (3, 2, offsets[-1])), rng.uniform(0.1, 3, (2, offsets[-1]))
    link = build_stick_breaking_link(count, alpha, offsets)
    likelihood = link.likelihood
    means = (likelihood.total.sum(0) + likelihood.prior_total) / (
        likelihood.size.sum(0) + likelihood.prior_size
    )
    parts = np.split(count.sum(axis=0) + alpha, offsets[1:-1], axis=1)
    expected = np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])
    assert_allclose(link.to_variable(likelihood.apply_link(means)), expected)


def test_without_effects_every_family_has_the_conjugate_predictive(
    mixed_data, families, monkeypatch
):
    monkeypatch.setattr(random_effects, "HYPERPRIOR_SCALES", (1e-4, 1e-4))
    monkeypatch.setattr("bayesnb.sampling.partial_pooling.validate_convergence", lambda *_: None)
    X, y = mixed_data
    X = X.assign(dose=X["income"] * X["smokes"], size=X["income"], site=np.arange(90) % 3)
    features = families | {"dose": Hurdle(LogNormal()), "size": LogNormal(), "site": "drop"}
    features["color"] = Categorical()
    model = BayesianNB(features, missing_indicators=["height"]).fit(X, y)
    with pytest.warns(UserWarning, match="share the parameters of"):
        pooled = fit_hierarchical(model, X, y, **QUICK | {"chains": 25, "draws_per_group": 1000})
    description = pooled.describe()
    assert set(description.query("not pooled").index) == {"note", "tags", "cats", "dogs", "site"}
    assert np.abs(pooled.predict_proba(X) - model.predict_proba(X)).mean() < 0.01
    bounds = (np.array(m.predict_interval(X[:20])) for m in (pooled, model))
    assert np.abs(np.subtract(*bounds)).mean() < 0.02
    assert np.abs(pooled.loo_proba(X, y) - model.loo_proba(X, y)).mean() < 0.02
    simulated, labels = pooled.simulate_rows(30)
    assert pooled.score(simulated, labels) > 0.5


def test_pooling_beats_a_shared_model_and_covers_the_truth(pooled):
    shared = BayesianNB(FEATURES | {"site": "drop"}).fit(X, y)
    losses = [log_loss(y_test, model.predict_proba(X_test)) for model in (pooled, shared)]
    assert losses[0] < 0.9 * losses[1]
    lower, upper = np.array(pooled.predict_interval(X_test))[..., 1]
    assert 0.8 < np.mean((lower <= TRUTH) & (upper >= TRUTH)) < 0.99


def test_predictions_match_joint_importance_sampling_of_the_tree(pooled):
    row = X_test[30:31]
    draws = pooled.tree_.posterior.dataset.sel(group=row["site"].item()).stack(
        sample=("chain", "draw")
    )
    samples = {name: values.transpose("sample", ...).to_numpy() for name, values in draws.items()}
    values = row[draws["gaussian_column"].to_numpy()].to_numpy()
    normal = stats.norm(samples["group_gaussian_mean"], np.sqrt(samples["gaussian_variance"]))
    logits = np.log(samples["group_class_probability"]) + normal.logpdf(values).sum(axis=2)
    logits += stats.poisson(samples["group_poisson_rate"][..., 0]).logpmf(row["visits"].item())
    logits += stats.bernoulli(samples["group_bernoulli_probability"][..., 0]).logpmf(
        row["smokes"].item()
    )
    expected = logsumexp(logits, axis=0) - np.log(len(logits))
    assert_allclose(pooled.predict_joint_log_proba(row)[0], expected, atol=0.03)
    weights, probabilities = softmax(logsumexp(logits, axis=1)), softmax(logits, axis=1)[:, 1]
    bounds = np.quantile(probabilities, [0.05, 0.95], weights=weights, method="inverted_cdf")
    assert_allclose(np.array(pooled.predict_interval(row))[:, 0, 1], bounds, atol=0.04)
    assert_allclose(pooled.predict_draws(row).mean("draw"), pooled.predict_proba(row), atol=0.005)


def test_new_and_missing_groups_get_the_same_wider_intervals(pooled):
    rows = X_test[::5]
    new, missing = (np.array(pooled.predict_interval(rows.assign(site=s))) for s in (99, np.nan))
    assert_array_equal(new, missing)
    assert np.ptp(new, axis=0).mean() > 1.5 * np.ptp(pooled.predict_interval(rows), axis=0).mean()
    with pytest.raises(ValueError, match="no column 'site'"):
        pooled.predict(rows.drop(columns="site"))


def test_large_offsets_keep_known_groups_sharp_and_new_groups_uncertain():
    frame = pd.DataFrame({"site": X["site"], "x": 1e9 + X["age"] + 3 * y + 500 * X["site"]})
    model = fit_marker(frame)
    assert model.score(frame, y) > 0.93
    assert_allclose(model.predict_proba(frame.assign(site=-1)), 0.5, atol=0.05)


def test_evidence_of_an_offset_feature_has_the_interval_of_the_draws():
    frame = X[["site", "marker"]]
    model = fit_marker(frame, draws=200)
    record = model.explain(frame[:1], 1, 0).query("feature == 'marker'").iloc[0]
    bounds = np.array(model.predict_interval(frame[:1]))[:, 0, 1]
    assert_allclose(expit(record[["lower", "upper"]].to_numpy(float)), bounds, atol=0.03)


def test_weights_equal_copies_and_group_labels_do_not_matter():
    frame, weights = X[["site", "marker"]], np.arange(len(y)) % 3
    rows = np.repeat(np.arange(len(y)), weights)
    renamed = frame.assign(site=frame["site"].map("$site {:02}$".format))
    actual = fit_marker(renamed, y, weights).predict_proba(renamed)
    assert_allclose(actual, fit_marker(frame.iloc[rows], y[rows]).predict_proba(frame), atol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_arrays_give_the_result_of_a_frame(convert):
    frame = X[["site", "marker"]]
    values = convert(frame.to_numpy())
    model = BayesianNB(Gaussian(), class_prior={0: 0.5, 1: 0.5}).fit(values, y)
    actual = fit_hierarchical(model, values, y, **QUICK | {"group_column": 0}).predict_proba(values)
    assert_allclose(actual, fit_marker(frame).predict_proba(frame), atol=1e-6)


def test_group_column_may_be_a_feature_or_unknown_to_the_model(tmp_path):
    frame = X[["smokes"]].assign(site=X["site"] < 6)
    results = []
    for columns in ["site", "smokes"], ["smokes"]:
        model = BayesianNB(Bernoulli(), class_prior={0: 0.5, 1: 0.5}).fit(frame[columns], y)
        fit_hierarchical(model, frame, y, **QUICK).save(tmp_path / "model.bnb")
        results.append(load(tmp_path / "model.bnb").predict_proba(frame))
    assert_allclose(*results)


def test_column_that_is_constant_within_groups_is_dropped():
    frame = X[["site", "marker"]]
    extended = frame.assign(beds=37.5 * X["site"].mask(y * X["age"] > 0), is_large=X["site"] > 4)
    model = fit_marker(extended)
    assert set(model.describe().loc[["beds", "is_large"], "reason"]) == {
        "constant within each group"
    }
    assert_allclose(model.predict_proba(extended), fit_marker(frame).predict_proba(frame))
    assert model.explain(extended[:0]).empty


def test_dask_predictions_equal_those_in_memory(pooled):
    actual = pooled.predict_proba(dd.from_pandas(X_test[:30], npartitions=2)).compute()
    assert_allclose(actual, pooled.predict_proba(X_test[:30]))


def test_tree_serves_arviz(pooled, tmp_path):
    tree = pooled.tree_
    assert tree.posterior["group_gaussian_mean"].dims[2:] == ("group", "class", "gaussian_column")
    scales = tree.posterior["gaussian_mean_effect_sd"].mean(("chain", "draw")).to_series()
    assert scales["age"] < 0.3 < 0.6 < scales["marker"]
    expected = np.log(pooled.loo_proba(X, y)[np.arange(len(y)), y]).sum()
    log_likelihood = tree.log_likelihood["label"].to_numpy().reshape(-1, len(y))
    assert_allclose(-logsumexp(-log_likelihood, 0, 1 / 400).sum(), expected, rtol=0.03)
    assert az.summary(tree, var_names="class_probability_effect_sd")["ess_bulk"].item() > 30
    tree.to_netcdf(tmp_path / "tree.nc")


def test_rows_that_exceed_memory_are_left_out_of_the_tree(monkeypatch):
    def check_memory(byte_count, subject, remedy):
        if "rows" in subject:
            raise MemoryError(remedy)

    monkeypatch.setattr("bayesnb.sampling.partial_pooling.check_available_memory", check_memory)
    with pytest.warns(UserWarning, match="no log_likelihood"):
        assert set(fit_marker(X[["site", "marker"]]).tree_.children) == {
            "posterior",
            "sample_stats",
        }


def test_large_shared_vocabulary_is_drawn_only_for_selected_words():
    texts = [" ".join(f"w{n}x{row}" for n in range(100)) for row in range(len(X))]
    with pytest.warns(UserWarning, match="All groups share|no log_likelihood") as records:
        tree = fit_marker(X[["site", "marker"]].assign(text=texts), max_gigabytes=0.01).tree_
    assert "max_gigabytes is 0.01" in str(records[-1].message)
    assert tree.posterior["word_probability"].shape[2:] == (2, 20)
    assert_allclose(tree.posterior["word_probability"].mean(), 1 / (100 * len(X)), rtol=0.3)


def test_generated_values_follow_their_groups(pooled):
    rows, labels = pooled.simulate_rows(4000)
    means = (rows["marker"] - 1.5 * labels).groupby(rows["site"]).mean()
    assert np.abs(means - SITES.offsets).mean() < 0.4 < np.abs(SITES.offsets).mean()
    imputed = pooled.impute_missing(X_test.assign(marker=np.nan), y_test)["marker"]
    assert np.std(imputed - X_test["marker"]) < 1.15


def test_forest_plot_shows_shrinkage(pooled):
    ax = plots.plot_group_forest(pooled, label=1, ax=Figure().subplots())
    centers, observed = (ax.collections[i].get_offsets()[:, 0] for i in (1, 2))
    assert np.std(centers[:-1]) < np.std(observed)
    widths = [np.ptp(segment[:, 0]) for segment in ax.collections[0].get_segments()]
    assert np.argmax(widths) == 12
    assert ax.get_yticklabels()[-1].get_text() == "(new group)"
    with pytest.raises(ValueError, match="all groups share"):
        plots.plot_group_forest(pooled, "marker", "variance")


def test_edited_file_is_rejected_or_predicts(pooled, tmp_path):
    path = tmp_path / "model.bnb"
    fit_marker(X[["site", "marker"]], draws_per_group=4).save(path)
    for edit, header, arrays in list(sample_edits(*read_members(path)))[:50]:
        write_members(path, header, arrays)
        try:
            load(path)
        except Exception as error:
            assert isinstance(error.__cause__, ModelFormatError), edit
        else:
            check_predictions(edit, path, X[:2])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"group_column": "sit"}, "no column 'sit'. The nearest name is 'site'"),
        (X, {"group_column": X["site"]}, "name of one column of X; got Series"),
        (X.assign(site=1), {}, "at least 2 distinct values; got 1"),
        (X.assign(site=range(240)), {}, "values that repeat; got 240 groups"),
        (X.assign(site=X["site"].mask(X["site"] == 0)), {}, "every training row; got 20 missing"),
        (X.assign(visits=X["visits"] + 1), {}, r"other values in the columns \['visits'\]"),
        (None, {}, "requires the training rows"),
        (X, {"components": 50}, "Pass draws_per_group"),
        (X, {"pooling": True}, "pooling must be False"),
        (X, {"target_accept": 0.9}, "tune and random_seed; got .'target_accept'."),
        (X, {"draws": 4}, "at least 8 draws"),
    ],
)
def test_invalid_arguments_raise(shared, rows, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_hierarchical(shared, rows, None if rows is None else y, **QUICK | options)


def test_group_column_in_a_joint_density_raises():
    model = BayesianNB({("site", "age"): MultivariateGaussian()}).fit(X, y)
    with pytest.raises(ValueError, match="MultivariateGaussian of 2 columns"):
        fit_hierarchical(model, X, y, **QUICK)


@pytest.mark.slow
def test_posterior_matches_nuts():
    import pymc as pm

    features = {"marker": Gaussian(0.0, 0.5, 3.0, 3.0), "visits": Poisson(2.0, 1.0)}
    frame = X[["site", "marker", "visits"]]
    model = BayesianNB(features).fit(frame, y)
    actual = fit_hierarchical(model, frame, y, group_column="site", draws=3000).tree_.posterior
    hyperparameters = model.model_.get_component("marker").posterior.hyperparameters
    unit = np.sqrt((hyperparameters.scale / hyperparameters.shape).min())
    variances = []
    for keys in [y], [y, X["site"]]:
        by_key = X["marker"].groupby(keys)
        variances.append(
            ((X["marker"] - by_key.transform("mean")) ** 2).sum() / (240 - len(by_key))
        )
    sites, (effect_scale, interaction_scale) = (
        X["site"].to_numpy(),
        random_effects.HYPERPRIOR_SCALES,
    )

    def add_effects(name, population, unit=1.0, ratio=1.0):
        tau = pm.HalfStudentT(f"{name}_effect_sd", 3, unit * effect_scale)
        omega = pm.HalfStudentT(f"{name}_interaction_sd", 3, unit * ratio**0.5 * interaction_scale)
        effects = tau * pm.Normal(f"{name}_a", shape=(12, 1))
        return population + effects + omega * pm.Normal(f"{name}_b", shape=(12, 2))

    with pm.Model():
        tau = pm.HalfStudentT("class_probability_effect_sd", 3, effect_scale)
        logits = pm.Flat("logit") + tau * pm.Normal("z", shape=12)
        p = pm.Deterministic("group_class_probability", pm.math.sigmoid(logits))
        pm.Potential("smoothing", pm.math.log(p * (1 - p)).mean())
        pm.Bernoulli("y", p[sites], observed=y)
        variance = pm.InverseGamma("gaussian_variance", 3, 3, shape=2)
        mean = pm.Normal("gaussian_mean", 0, (variance / 0.5) ** 0.5)
        means = add_effects("gaussian_mean", mean, unit, variances[1] / variances[0])
        pm.Deterministic("group_gaussian_mean", means)
        pm.Normal("marker", means[sites, y], variance[y] ** 0.5, observed=X["marker"])
        log_rates = add_effects(
            "poisson_rate", pm.math.log(pm.Gamma("poisson_rate", 2, 1, shape=2))
        )
        rates = pm.Deterministic("group_poisson_rate", pm.math.exp(log_rates))
        pm.Poisson("visits", rates[sites, y], observed=X["visits"])
        expected = pm.sample(
            3000, chains=4, target_accept=0.95, random_seed=0, quiet=True
        ).posterior
    actual["group_class_probability"] = actual["group_class_probability"].isel(
        {"class": 1}, drop=True
    )
    names = actual.data_vars.keys() & expected.data_vars.keys()
    assert len(names) == 11
    for name in names:
        gibbs, reference = (
            tree[name].to_numpy().reshape(12_000, -1) for tree in (actual, expected)
        )
        assert_allclose((gibbs.mean(0) - reference.mean(0)) / reference.std(0), 0, atol=0.12)
        assert_allclose(gibbs.std(0), reference.std(0), rtol=0.12)
