"""Every kind of sampled model works with every function that takes a fitted model."""

import io
import pickle
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import log_loss

from bayesnb import BayesianNB, Poisson, Text, analysis, compare, decisions, load, plots
from bayesnb.cli import main
from bayesnb.inference import SampledNB, fit_hierarchical, from_draws
from tests.inference.helpers import build_strength_mixture

KINDS = ["draws", "strengths", "groups", "function"]
FEATURES = {"visits": Poisson(), "note": Text(), "site": "drop", "mass": "drop"}


def make_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    y, sites = rng.integers(2, size=row_count), rng.integers(4, size=row_count)
    columns = {
        "site": np.array(["north", "south", "east", "west"])[sites],
        "marker": rng.normal(1.5 * y + 0.5 * sites),
        "visits": rng.poisson(2 + y),
        "color": np.array(["red", "green", "blue"])[(y + rng.poisson(0.7, row_count)) % 3],
        "note": [" ".join(rng.choice(["pain", "rest", "well", "home"][k : k + 3], 2)) for k in y],
        "mass": rng.normal(y),
    }
    return pd.DataFrame(columns), np.array(["no", "yes"])[y]


X, y = make_rows(160, 0)
X_test, y_test = make_rows(60, 1)


def compute_mass_log_density(X, posterior):
    mass, mean = X["mass"].to_numpy()[:, None], posterior["mass_mean"].to_numpy()[:, None]
    return np.where(np.isnan(mass), 0, -((mass - mean) ** 2) / 2)


@cache
def build_model(kind):
    conjugate = BayesianNB(FEATURES).fit(X, y)
    if kind == "strengths":
        return build_strength_mixture(conjugate, True, np.array([[0.5], [1.0], [2.0]]))
    if kind == "groups":
        with pytest.warns(UserWarning, match="share the parameters of note"):
            return fit_hierarchical(
                conjugate, X, y, group_column="site", draws=100, chains=2, tune=40
            )
    tree = conjugate.sample(draws=200, chains=1)
    if kind == "draws":
        return from_draws(conjugate, tree)
    by_class = X["mass"].groupby(y)
    means = stats.norm(by_class.mean(), by_class.size() ** -0.5).rvs((1, 200, 2), 0)
    tree["posterior"]["mass_mean"] = xr.DataArray(means, dims=("chain", "draw", "class"))
    return from_draws(conjugate, tree, log_likelihood=compute_mass_log_density)


@dataclass
class Case:
    model: SampledNB
    has_function: bool
    path: object
    capsys: object

    def run_cli(self, *arguments):
        assert main([str(argument) for argument in arguments]) == 0
        return self.capsys.readouterr().out

    def save_if_possible(self):
        """Return whether the model has a file. Otherwise, check the refusal."""
        if not self.has_function:
            self.model.save(self.path)
            return True
        with pytest.raises(ValueError, match="log_likelihood function cannot be saved"):
            self.model.save(self.path)
        assert not list(self.path.parent.iterdir())
        return False


def create_axes():
    return Figure().subplots()


def check_score(case):
    assert case.model.score(X_test, y_test) == np.mean(case.model.predict(X_test) == y_test) > 0.7


def check_compare(case):
    result = compare(X, y, X_test, y_test, model=case.model, calibrated=False)
    for estimate in "predictive", "mean":
        expected = log_loss(y_test, case.model.predict_proba(X_test, estimate))
        assert_allclose(result.scores.loc[estimate, "log_loss"], expected)
    assert result.model is case.model
    assert repr(result).startswith("SampledNB on 160 training rows")
    with pytest.raises(TypeError, match="X_test and y_test"):
        compare(X, y, model=case.model)


def check_costs(case):
    actions = decisions.least_cost_actions(case.model, X_test)
    assert_array_equal(actions["action"], case.model.predict(X_test))
    risk = decisions.risk_coverage(case.model, X_test, y_test)["risk"].iloc[-1]
    assert_allclose(risk, 1 - case.model.score(X_test, y_test))


def check_leave_one_out(case):
    in_sample = log_loss(y, case.model.predict_proba(X))
    assert 1.02 * in_sample < log_loss(y, case.model.loo_proba(X, y)) < 1.4 * in_sample
    curve = decisions.risk_coverage(case.model, X, y, leave_one_out=True)
    assert curve["risk"].iloc[-1] >= 1 - case.model.score(X, y)
    with pytest.raises(ValueError, match="leave_one_out=False"):
        decisions.PredictionSets(case.model, X, y, groups=X["site"])


def check_prediction_sets(case):
    for sets in (
        decisions.PredictionSets(case.model, X, y, 0.95),
        decisions.PredictionSets(case.model, X_test, y_test, 0.95, leave_one_out=False),
    ):
        is_included = sets.predict(X_test).to_numpy()
        assert is_included[np.arange(60), (y_test == "yes") * 1].mean() >= 0.88
        assert is_included.mean() < 0.8


def check_novelty(case):
    rows = X_test.assign(marker=np.append(50.0, X_test["marker"][1:]))
    scores = decisions.novelty(case.model, rows)
    assert scores[0] > 2 > scores[1:].abs().max()


def check_active_learning(case):
    ranking = decisions.rank_for_labelling(case.model, X_test[:20])
    confidence = case.model.predict_proba(X_test[:20]).max(axis=1)
    assert confidence[ranking.index[0]] < confidence[ranking.index[-1]]


def check_prevalence(case):
    rows = X_test[(y_test == "yes") | (np.arange(60) < 10)]
    result = decisions.estimate_prevalence(case.model, rows, draws=10)
    assert result.table.loc["yes", "prevalence"] > 0.7
    assert (result.model.predict_proba(rows)[:, 1] > case.model.predict_proba(rows)[:, 1]).all()


def check_row_plots(case):
    ax = plots.intervals(case.model, X_test[:5], y_test[:5], ax=create_axes())
    centers = ax.collections[1].get_offsets()[:, 0]
    assert_allclose(centers, case.model.predict_proba(X_test[:5])[:, 1])
    ax = plots.explanation(case.model.explain(X_test[:1], "yes", "no"), ax=create_axes())
    log_odds = np.diff(case.model.predict_log_proba(X_test[:1]))[0, 0]
    assert_allclose(ax.collections[1].get_offsets()[-1, 0], log_odds)
    ax = plots.decision_surface(case.model, X_test, columns=("color", "visits"), ax=create_axes())
    assert np.ptp(ax.images[0].get_array()) > 0.2


def check_parameter_plots(case):
    table = case.model.parameters("marker")
    expected = table.query("parameter == 'mean'")["mean"][:2]
    lines = plots.parameter(case.model, "marker", ax=create_axes()).lines[:2]
    means = [np.trapezoid(np.prod(line.get_data(), axis=0), line.get_xdata()) for line in lines]
    assert_allclose(means, expected, atol=0.1)
    assert plots.parameter(case.model, ax=create_axes()).get_xlabel() == "P(class)"
    words = analysis.telling_words(case.model)
    assert words.index[[0, -1]].tolist() == ["home", "pain"]
    assert len(plots.words(words, ax=create_axes()).get_yticks()) == 4


def check_predictive_check(case):
    for column in "color", "visits", "note":
        ax = plots.plot_predictive_check(case.model, X, y, column, prob=0.99, ax=create_axes())
        observed = np.concatenate([line.get_ydata() for line in ax.lines])
        lower, height = np.array([(bar.get_y(), bar.get_height()) for bar in ax.patches]).T
        assert np.mean((lower <= observed) & (observed <= lower + height + 1e-9)) > 0.85


def check_saving(case):
    copies = [pickle.loads(pickle.dumps(case.model))]
    for copy in copies + ([load(case.path)] if case.save_if_possible() else []):
        expected = case.model.predict_summary(X_test[:3])
        pd.testing.assert_frame_equal(copy.predict_summary(X_test[:3]), expected)


def check_command_line(case):
    if not case.save_if_possible():
        return
    rows = X_test[:12].assign(site="elsewhere")
    rows.to_csv(file := case.path.with_suffix(".csv"), index=False)
    table = pd.read_csv(io.StringIO(case.run_cli("predict", case.path, file)))
    assert_allclose(table["probability_yes"], case.model.predict_proba(rows)[:, 1], rtol=1e-4)
    assert_allclose(table["upper_yes"], case.model.predict_interval(rows)[1][:, 1], rtol=1e-4)
    assert "SampledNB, fitted on 160 rows" in case.run_cli("show", case.path)
    assert "variance" in case.run_cli("show", case.path, "--column", "marker")
    assert "pain" in case.run_cli("show", case.path, "--column", "note")


CHECKS = [function for name, function in list(globals().items()) if name.startswith("check_")]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__.removeprefix("check_"))
@pytest.mark.parametrize("kind", KINDS)
def test_sampled_model_works_as_a_fitted_model(kind, check, tmp_path, capsys):
    case = Case(build_model(kind), kind == "function", tmp_path / "model.bnb", capsys)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        check(case)


def test_function_receives_records_as_a_frame_and_its_errors_have_context():
    model = build_model("function")
    actual = model.predict_proba(X_test[:2].to_dict("records"))
    assert_allclose(actual, model.predict_proba(X_test[:2]))
    with pytest.raises(KeyError, match="log_likelihood raised this for X of type DataFrame"):
        model.predict(X_test.drop(columns="mass"))
    with pytest.raises(ValueError, match="added in PyMC"):
        plots.plot_predictive_check(model, X, y, "mass")
    with pytest.raises(TypeError, match=r"function of \(X, posterior\); got one of \(X\)"):
        from_draws(BayesianNB(FEATURES).fit(X, y), model.tree_, log_likelihood=lambda X: 0)
