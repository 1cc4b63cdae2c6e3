"""Missing indicators, against a Bernoulli column that is added to the table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.metrics import average_precision_score, log_loss

import bayesnb
from bayesnb import BayesianNB, Bernoulli, CalibratedNB, Gaussian, Text, load, plots
from bayesnb.analysis import check_assumptions, feature_relevance
from bayesnb.ensemble import subsample

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
COLUMNS = ["x", "color"]


def make_data(row_count=120, seed=0):
    """Only the missingness of `x` depends on the class."""
    rng, y = np.random.default_rng(seed), np.arange(row_count) % 2
    X = pd.DataFrame({"x": rng.normal(size=row_count), "z": rng.normal(y)})
    X["x"] = X["x"].mask(rng.random(row_count) < 0.1 + 0.7 * y)
    X["color"] = rng.choice(np.array(["red", "green", "blue", None]), row_count)
    return X, y


def add_indicator_columns(X):
    return X.assign(**{f"{column} is missing": X[column].isna() for column in COLUMNS})


def get_indicator_columns(model):
    return model.describe()["missingness"].dropna().index.tolist()


def test_indicator_equals_a_bernoulli_column():
    (X, y), weights = make_data(), 1.0 + np.arange(120) % 3
    added, labels = add_indicator_columns(X), ("x is missing", "color is missing")
    actual = BayesianNB(missing_indicators=COLUMNS).fit(X, y, weights)
    expected = BayesianNB({labels: Bernoulli()}).fit(added, y, weights)
    rows = X.replace({"red": "unseen"})
    assert_allclose(actual.predict_proba(rows), expected.predict_proba(add_indicator_columns(rows)))
    assert_allclose(actual.predict_interval(X), expected.predict_interval(added))
    assert_allclose(
        actual.loo_proba(X, y, sample_weight=weights),
        expected.loo_proba(added, y, sample_weight=weights),
    )
    assert actual.log_evidence() == pytest.approx(expected.log_evidence())
    pd.testing.assert_frame_equal(actual.explain(X), expected.explain(added))
    pd.testing.assert_frame_equal(actual.table(labels[0]), expected.table(labels[0]))
    relevance = [feature_relevance(model)["log_bayes_factor"] for model in (actual, expected)]
    pd.testing.assert_series_equal(*relevance)
    assert set(actual.parameters("x")["feature"]) == {"x", labels[0]}
    assert labels[0] in plots.parameter(actual, labels[0]).get_xlabel()


def test_batches_equal_one_fit(tmp_path):
    X, y = make_data()
    X.loc[:19, "x"] = np.nan
    model = BayesianNB(missing_indicators=COLUMNS)
    expected = clone(model).fit(X, y).predict_proba(X)
    clone(model).partial_fit(X[:20], y[:20]).save(tmp_path / "model.bnb")
    loaded, frame = load(tmp_path / "model.bnb"), dd.from_pandas(X.assign(y=y), npartitions=6)
    assert loaded.missing_indicators == COLUMNS
    for actual in (
        loaded.partial_fit(X[20:], y[20:]),
        clone(model).fit(X[:20], y[:20]).merge(clone(model).fit(X[20:], y[20:])),
        clone(model).fit(frame[list(X)], frame["y"]),
    ):
        assert_allclose(actual.predict_proba(X), expected)
        assert actual.describe().loc["x", "family"] == "Gaussian"
    with pytest.raises(ValueError, match="same missing_indicators"):
        loaded.merge(BayesianNB().fit(X, y))


def test_sparse_input_equals_dense_input(estimator_class):
    X, y = make_data()
    array = X[["x", "z"]].clip(lower=0).to_numpy()
    model, matrix = estimator_class(Gaussian(), missing_indicators=[0]), sparse.csr_array(array)
    expected = model.fit(array, y).predict_proba(array)
    assert_allclose(model.fit(matrix, y).predict_proba(matrix), expected, rtol=1e-6)
    totals = model.explain(matrix, label=1, against=0).groupby("row")["evidence"].sum()
    assert_allclose(totals, np.log(expected[:, 1] / expected[:, 0]), atol=1e-5)


@pytest.mark.parametrize("blank", [None, "", "  ", []], ids=repr)
def test_blank_document_is_missing(blank):
    documents = pd.DataFrame({"text": pd.Series(["some words", blank, "more words", "x"] * 2)})
    model = BayesianNB({"text": Text()}, missing_indicators=["text"]).fit(documents, [0, 1] * 4)
    assert_allclose(model.table("text is missing")[True], [1 / 6, 3 / 6])


def test_draws_and_pymc_model_have_a_variable_for_the_indicators():
    X, y = make_data()
    model = BayesianNB(missing_indicators=COLUMNS).fit(X, y)
    draws = model.sample(columns=["x"], draws=500).posterior["missing_probability"]
    assert draws["missing_column"].to_numpy().tolist() == ["x is missing=True"]
    count = X["x"][y == 1].isna().sum()
    posterior = stats.beta(1 + count, 61 - count)
    assert stats.kstest(draws[:, :, 1].to_numpy().ravel(), posterior.cdf).pvalue > 0.001
    pymc_model = model.to_pymc(X, y)
    observed = pymc_model.rvs_to_values[pymc_model["missing_observed"]].data
    assert_allclose(observed, X[COLUMNS].isna().to_numpy().ravel())


def test_decision_surface_marginalizes_the_other_indicators():
    X, y = make_data()
    images = [
        plots.decision_surface(
            BayesianNB(missing_indicators=indicators).fit(X, y), X, columns=("z", "color")
        )
        .images[0]
        .get_array()
        for indicators in (None, ["x"])
    ]
    assert_allclose(*images)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("x", "must be a list"),
        (True, "must be a list"),
        ([True], "boolean mask"),
        (["w"], "no column 'w'"),
    ],
)
def test_invalid_value_is_rejected(estimator_class, value, message):
    with pytest.raises(ValueError, match=f"missing_indicators.*{message}"):
        estimator_class(missing_indicators=value).fit(*make_data())


def test_options_of_the_calibrated_model_are_validated():
    with pytest.raises(ValueError, match="got 'auto'"):
        BayesianNB(missing_indicators="auto").fit(*make_data())
    with pytest.raises(ValueError, match="dependence must be True or False; got 'no'"):
        CalibratedNB(dependence="no").fit(*make_data())


def test_auto_selects_used_and_single_valued_columns(tmp_path):
    X, y = make_data()
    X["flag"], X["tag"] = np.where(y, 1.0, np.nan), np.where(y, "yes", None)
    X["empty"], X["ignored"] = np.nan, X["x"]
    X["note"] = [f"one more note about row{i}" if i % 5 else None for i in range(120)]
    CalibratedNB({"ignored": "drop"}).fit(X, y).save(tmp_path / "model.bnb")
    model = load(tmp_path / "model.bnb")
    assert get_indicator_columns(model) == ["x", "color", "flag", "tag", "note"]
    assert model.describe().loc["flag", ["family", "view"]].tolist() == [
        "MissingIndicator",
        "missingness",
    ]
    assert model.score(X, y) == 1
    assert "missing indicator" not in model.conjugate_.describe().to_string()
    totals = model.explain(X, label=1, against=0).groupby("row")["evidence"].sum()
    assert_allclose(totals, np.diff(model.predict_log_proba(X))[:, 0])


def test_list_selects_columns_for_both_models():
    X, y = make_data()
    model = CalibratedNB(missing_indicators=["color"]).fit(X, y)
    assert get_indicator_columns(model) == ["color"]
    assert model.conjugate_.table("color is missing").shape == (2, 2)
    for value in None, []:
        assert "missingness" not in CalibratedNB(missing_indicators=value).fit(X, y).describe()


def test_missing_value_outside_the_tuning_sample_is_counted(monkeypatch):
    monkeypatch.setattr(subsample, "MAX_ROW_COUNT", 50)
    X, y = make_data(1000)
    X.loc[777, "z"] = np.nan
    model = CalibratedNB().fit_batches(
        lambda: ((X[i : i + 250], y[i : i + 250]) for i in range(0, 1000, 250))
    )
    [component] = [c for c in model.model_.components if c.name.endswith("missingness")]
    assert_allclose(component.statistics["count"][:, 1::2], X.isna().groupby(y).sum())


def test_uninformative_missingness_costs_little():
    rng, y = np.random.default_rng(0), np.arange(3200) % 2
    X = np.where(rng.random((3200, 8)) < 0.2, np.nan, rng.normal(0.6 * y[:, None], 1, (3200, 8)))
    models = (
        CalibratedNB(missing_indicators=indicators).fit(X[:200], y[:200])
        for indicators in ("auto", None)
    )
    actual, expected = (log_loss(y[200:], model.predict_proba(X[200:])) for model in models)
    assert actual < 1.03 * expected


def test_default_finds_the_informative_missingness_of_the_clinic(data_dir):
    X = pd.read_csv(data_dir / "clinic.csv")
    y = X.pop("outcome") == "died"
    assert average_precision_score(y, CalibratedNB().fit(X, y).loo_proba(X, y)[:, 1]) > 0.82


def test_assumption_check_reports_informative_missingness():
    X, y = make_data()
    result = check_assumptions(X, y)
    table, counts = result.missingness, pd.crosstab(X["x"].isna(), y)
    assert table["informative"].to_dict() == {"x": True, "color": False}
    assert table.loc["x", "cramers_v"] == pytest.approx(stats.contingency.association(counts))
    assert table.loc["x", "p_value"] == pytest.approx(stats.fisher_exact(counts).pvalue)
    assert "unless missing_indicators lists x" in " ".join(result.findings)
    result = check_assumptions(X, y, model=BayesianNB(missing_indicators=["x"]))
    assert "indicators use that evidence" in " ".join(result.findings)
    assert not result.dependence["dependent"].any()
    assert check_assumptions(X[["z"]], y).missingness.empty


def test_comparison_scores_the_indicators(estimator_class):
    X, y = make_data()
    scores = bayesnb.compare(X[["x"]], y, model=estimator_class(missing_indicators=["x"])).scores
    assert scores.loc["predictive", "accuracy"] > 0.75
