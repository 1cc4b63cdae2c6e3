import io

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.cbook import is_math_text
from matplotlib.text import Text as TextArtist
from pymc.model.transform.conditioning import remove_value_transforms

from bayesnb import BayesianNB, Categorical, Gaussian

matplotlib.use("Agg")
pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning:arviz_.*"),
    pytest.mark.filterwarnings("ignore::UserWarning:arviz_.*"),
]


@pytest.fixture(scope="module")
def tree(mixed_model, mixed_data):
    return mixed_model.sample(*mixed_data, draws=500, words=2)


def render_plot_texts(plot):
    figure = plot.viz["figure"].item()
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    plt.close(figure)
    return [label.get_text() for label in figure.findobj(TextArtist)]


def test_summary_has_the_exact_means_and_independent_chains(tree, mixed_model):
    summary = az.summary(tree, var_names=["poisson_rate"], round_to="none")
    assert summary.index.tolist() == [f"poisson_rate[{k}, visits]" for k in "abc"]
    errors = summary["mean"].to_numpy() - mixed_model.table("visits")["rate"].to_numpy()
    assert (np.abs(errors) < 4 * summary["mcse_mean"]).all()
    assert (summary["r_hat"] < 1.01).all() and (summary["ess_bulk"] > 1500).all()


@pytest.mark.parametrize("plot", ["trace", "rank", "forest", "prior_posterior"])
def test_parameter_plots_name_the_column(tree, plot):
    texts = render_plot_texts(getattr(az, f"plot_{plot}")(tree, var_names=["poisson_rate"]))
    assert any("visits" in text for text in texts)


@pytest.mark.parametrize("plot", ["dist", "rootogram", "pit", "tstat", "interval", "pava"])
def test_predictive_checks_plot_the_label(tree, plot):
    options = {"data_type": "categorical"} if plot == "pava" else {}
    texts = render_plot_texts(getattr(az, f"plot_ppc_{plot}")(tree, **options))
    assert any("label" in text for text in texts)


def test_replicated_labels_depend_on_the_features(tree, mixed_model, mixed_data):
    X, y = mixed_data
    replicated_labels = tree.posterior_predictive["label"].values.reshape(-1, len(y), 1)
    frequencies = (replicated_labels == np.arange(3)).mean(axis=0)
    np.testing.assert_allclose(frequencies, mixed_model.predict_proba(X, "averaged"), atol=0.05)
    assert (mixed_model.classes_[tree.observed_data["label"]] == y).all()


def test_prior_group_has_prior_moments(tree):
    rates = tree.prior["poisson_rate"].values
    assert (rates.mean(), rates.var()) == pytest.approx((2.0 / 0.5, 2.0 / 0.5**2), rel=0.08)


def test_log_prior_and_row_likelihood_match_pymc(mixed_model, mixed_data, python_mode):
    tree = mixed_model.sample(*mixed_data, draws=1, chains=1, likelihood="row").isel(
        chain=0, draw=0
    )
    model = remove_value_transforms(mixed_model.to_pymc(*mixed_data))
    point = {name: values.values for name, values in tree.posterior.data_vars.items()}
    densities = model.compile_fn(
        [model.logp(variables) for variables in [*model.free_RVs, model.observed_RVs]],
        inputs=model.value_vars,
        mode=python_mode,
    )(point)
    actual = [tree.log_prior[rv.name] for rv in model.free_RVs]
    np.testing.assert_allclose(
        [*actual, tree.log_likelihood["whole_row"].sum()], densities, atol=1e-6
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_loo_agrees_with_exact_leave_one_out_where_k_is_small(mixed_data, families, weighted):
    X, y = mixed_data
    weights = np.resize([0.5, 1.0], len(y)) if weighted else np.ones(len(y))
    model = BayesianNB(families).fit(X, y, weights)
    tree = model.sample(X, y, weights, columns=[], draws=4000)
    estimated = az.loo(tree, pointwise=True)
    probabilities = model.loo_proba(X, y, sample_weight=weights)
    exact = np.log(probabilities[np.arange(len(y)), tree.observed_data["label"]])
    is_reliable = (estimated.pareto_k.values < 0.5) & (weights == 1)
    assert is_reliable.sum() > 0.5 * (weights == 1).sum()
    np.testing.assert_allclose(estimated.elpd_i.values[is_reliable], exact[is_reliable], atol=0.06)


def test_loo_of_the_whole_row_is_a_ratio_of_marginal_likelihoods():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1))
    y = rng.integers(2, size=60)
    model = BayesianNB(Gaussian(0.0, 1.0, 2.0, 2.0))
    held_out = [model.fit(np.delete(X, i, 0), np.delete(y, i)).log_evidence() for i in range(60)]
    exact = model.fit(X, y).log_evidence() - np.array(held_out)
    estimated = az.loo(model.sample(X, y, likelihood="row"), pointwise=True)
    np.testing.assert_allclose(estimated.elpd_i, exact, atol=0.06)


def test_loo_accepts_rows_with_constant_log_likelihood():
    X = np.array([[0.0], [0.1], [0.2], [1e6], [1e6 + 0.1], [1e6 + 0.2]])
    y = [0, 0, 0, 1, 1, 1]
    model = BayesianNB(Gaussian(0.0, 1e-15, 5.0, 1.0)).fit(X, y)
    assert az.loo(model.sample(X, y, draws=200)).elpd == pytest.approx(0, abs=1e-7)


def test_compare_ranks_by_label_and_rejects_row_likelihood(tree, mixed_data):
    X, y = mixed_data
    # Fewer columns give a far higher whole-row likelihood, and worse labels.
    reduced = BayesianNB().fit(X[["smokes"]], y)
    ranking = az.compare({"poor": reduced.sample(X, y, draws=500), "all": tree})
    assert ranking.index.tolist() == ["all", "poor"]
    row_tree = reduced.sample(X, y, draws=500, likelihood="row")
    with pytest.raises(TypeError, match="from model whole"):
        az.compare({"whole": row_tree, "all": tree}, var_name="label")


def test_psense_detects_prior_data_conflict():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    y = np.arange(200) % 2

    def compute_sensitivity(family):
        tree = BayesianNB(family).fit(X, y).sample(X, y, likelihood="row")
        return az.psense(tree, group="prior", var_names=["gaussian_mean"])["gaussian_mean"].values

    assert (compute_sensitivity(Gaussian()) < 0.05).all()
    assert (compute_sensitivity(Gaussian(mean=3.0, kappa=30.0)) > 0.05).all()


def test_psense_scales_the_prior_of_selected_coordinates():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["weak", "strong"])
    X = X.assign(color=list("rgbb") * 50)
    y = np.arange(200) % 2
    model = BayesianNB({"strong": Gaussian(mean=3.0, kappa=30.0)}).fit(X, y)
    tree = model.sample(X, y, likelihood="row", draws=500, elementwise_log_prior=True)

    def compute_sensitivity(prior_coords):
        summary = az.psense_summary(tree, var_names=["gaussian_mean"], prior_coords=prior_coords)
        return summary["prior"].filter(like="strong").to_numpy()

    assert (compute_sensitivity({"gaussian_column": ["strong"]}) > 0.2).all()
    assert (compute_sensitivity({"gaussian_column": "weak", "category": "color=r"}) < 0.05).all()
    selected_class, other_class = compute_sensitivity({"class": [0]})
    assert selected_class > 0.2 > other_class


def test_log_prior_total_does_not_depend_on_the_selection(mixed_model, mixed_data):
    selection = {"columns": ["height", "note", "tags"], "words": 1, "elementwise_log_prior": True}
    complete, selected = (
        mixed_model.sample(*mixed_data, draws=1, chains=1, **options).log_prior.to_dataset().sum()
        for options in ({}, selection)
    )
    assert set(selected) - set(complete) == {"unselected_parameters"}
    assert sum(selected.values()).item() == pytest.approx(sum(complete.values()).item())


@pytest.mark.parametrize("likelihood", ["label", "row"])
def test_loo_metrics_match_exact_leave_one_out(likelihood, tmp_path):
    y = np.arange(100) % 2
    X = np.random.default_rng(0).normal(y[:, None], size=(100, 1))
    model = BayesianNB().fit(X, y)
    tree = round_trip_netcdf(model.sample(X, y, likelihood=likelihood, draws=500), tmp_path)
    expected = np.mean((model.loo_proba(X, y)[:, 1] - y) ** 2)
    assert az.loo_metrics(tree, "mse", round_to="none").mean == pytest.approx(expected, abs=0.004)


def test_rows_other_than_training_rows_raise(mixed_model, mixed_data):
    X, y = mixed_data
    with pytest.raises(ValueError, match=r"as they were at fit, but class '\w' has"):
        mixed_model.sample(X[:50], y[:50])


def round_trip_netcdf(tree, directory):
    tree.to_netcdf(directory / "tree.nc")
    return xr.load_datatree(directory / "tree.nc")


def test_netcdf_keeps_every_group(tree, tmp_path):
    assert len(tree.children) == 6
    assert round_trip_netcdf(tree, tmp_path).identical(tree)


@pytest.mark.parametrize(
    "classes", [["$low", "$\\high{$"], [False, True], pd.to_datetime(["2020", "2021"])], ids=str
)
def test_special_character_labels_work_in_netcdf_and_plots(classes, tmp_path):
    values = ["$5_$", "a\x00b\n", "x" * 500, "x" * 501, 1, "1", "é/ü"]
    X = pd.DataFrame({"cost $": pd.Series(values * 2, dtype=object), ("a/b", 1): np.arange(14.0)})
    X = X.assign(chain=np.arange(14.0) ** 2).set_axis([f"r\x00{i}" for i in range(14)])
    y = np.resize(np.asarray(classes), 14)
    tree = BayesianNB({"cost $": Categorical()}).fit(X, y).sample(X, y, draws=20, chains=2)
    assert round_trip_netcdf(tree, tmp_path).equals(tree)
    labels = tree.posterior["category"].values
    assert len(set(labels)) == len(values) and max(map(len, labels)) < 80
    texts = render_plot_texts(
        az.plot_forest(tree, var_names=["categorical_probability"], combined=True)
    )
    texts += render_plot_texts(az.plot_trace(tree, var_names=["class_probability"]))
    assert r"cost \$=\$5_\$" in texts
    assert not any(map(is_math_text, texts))
