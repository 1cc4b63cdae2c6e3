"""`Categorical(parent=...)`, against enumeration of the joint distribution."""

import itertools
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone

import bayesnb
from bayesnb import BayesianNB, Binned, CalibratedNB, Categorical, Gaussian, load, plots
from bayesnb.analysis import check_assumptions, feature_relevance
from bayesnb.inference import from_draws
from tests.inference.helpers import build_strength_mixture

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PARENTS = {"a": None, "b": "a", "c": "b", "d": "b", "e": "a"}
ALPHA = 0.7


def build_features(parents=PARENTS):
    return {column: Categorical(ALPHA, parent=parent) for column, parent in parents.items()}


def make_data(row_count=60, seed=0, missing_fraction=0.2, parents=PARENTS):
    rng = np.random.default_rng(seed)
    y, codes = np.arange(row_count) % 2, {}
    for index, (column, parent) in enumerate(parents.items()):
        value_count = 2 + index % 2
        noise = rng.integers(value_count, size=row_count) * (rng.random(row_count) < 0.6)
        codes[column] = (codes.get(parent, 0) + y + noise) % value_count
    X = pd.DataFrame(
        {column: [f"{column}{i}" for i in column_codes] for column, column_codes in codes.items()}
    )
    return X.mask(rng.random(X.shape) < missing_fraction), y


def count_cells(X, y, parents=PARENTS):
    """Return each column's values, and its counts as classes × parent values × values."""
    values = {column: sorted(X[column].dropna().unique()) for column in parents}
    counts = {c: np.zeros((2, len(values.get(p, [0])), len(values[c]))) for c, p in parents.items()}
    for row, label in zip(X.to_dict("records"), y, strict=True):
        for column, parent in parents.items():
            if pd.notna(row[column]) and pd.notna(row.get(parent, 0)):
                parent_index = values[parent].index(row[parent]) if parent else 0
                counts[column][label, parent_index, values[column].index(row[column])] += 1
    return values, counts


def enumerate_likelihood(row, values, tables, parents=PARENTS):
    """Sum the product of the tables over every completion of the row."""
    options = [
        [values[c].index(row[c])] if row[c] in values[c] else range(len(values[c])) for c in parents
    ]
    total = 0.0
    for completion in itertools.product(*options):
        state = dict(zip(parents, completion, strict=True))
        terms = [tables[c][..., state.get(p, 0), state[c]] for c, p in parents.items()]
        total += np.prod(terms, axis=0)
    return total


def predict_by_enumeration(X, y, rows, parents=PARENTS, pseudo_count=ALPHA):
    values, counts = count_cells(X, y, parents)
    tables = {
        c: (n + pseudo_count) / (n + pseudo_count).sum(2, keepdims=True) for c, n in counts.items()
    }
    joint = [enumerate_likelihood(row, values, tables, parents) for row in rows.to_dict("records")]
    joint = np.array(joint) * (np.bincount(y) + (pseudo_count > 0))
    return joint / joint.sum(axis=1, keepdims=True)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_predictive_equals_enumeration_for_any_forest(seed):
    rng, names = np.random.default_rng(seed), list("abcde")
    parents = {name: [None, *names][rng.integers(i + 1)] for i, name in enumerate(names)}
    X, y = make_data(seed=seed, parents=parents)
    rows = make_data(20, seed + 1, 0.4, parents)[0].replace({"b1": "unseen"})
    model = BayesianNB(build_features(parents)).fit(X[rng.permutation(names)], y)
    assert_allclose(model.predict_proba(rows), predict_by_enumeration(X, y, rows, parents))


def test_maximum_likelihood_estimate_equals_enumeration():
    X, y = make_data(600)
    actual = BayesianNB(build_features()).fit(X, y).predict_proba(X[:20], "mle")
    assert_allclose(actual, predict_by_enumeration(X, y, X[:20], pseudo_count=0.0))


def test_many_children_of_a_missing_parent_do_not_underflow():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = rng.integers(20, size=(40, 400)).astype(float)
    X[:, 0] = np.arange(40) // 20
    model = BayesianNB(Categorical(parent=0)).fit(X, y)
    rows = np.tile(X[0], (3, 1))
    rows[:, 0] = np.nan, 0, 1
    logits = model.model_.scorer.compute_logits(
        model.model_.encode_table(model.align_input(rows)).to_chunk()
    )
    assert logits.max() < -800
    assert_allclose(logits[:, 0], np.logaddexp(logits[:, 1], logits[:, 2]))


@pytest.mark.parametrize("estimate", ["predictive", "map"])
def test_leave_one_out_equals_refit(estimate):
    X, y = make_data(24)
    X.loc[0, "a"], X.loc[1, "b"], X.loc[2, "c"] = "rare", "rare", "rare"
    model = BayesianNB({c: Categorical(1.5, parent=p) for c, p in PARENTS.items()})
    for row_weights in (1.0 + np.arange(24) % 3, np.ones(24)):
        actual = model.fit(X, y, row_weights).loo_proba(X, y, estimate, row_weights)
        for row in range(8):
            refit = clone(model).fit(X.drop(row), np.delete(y, row), np.delete(row_weights, row))
            assert_allclose(actual[row], refit.predict_proba(X[row : row + 1], estimate)[0])


def test_grouped_leave_one_out_equals_refit():
    X, y = make_data(30)
    X.loc[0, "b"], groups = "rare", np.arange(30) // 10
    model = BayesianNB(build_features())
    actual = model.fit(X, y).loo_proba(X, y, groups=groups)
    assert_allclose(actual[:10], model.fit(X[10:], y[10:]).predict_proba(X[:10]))


def test_marginal_likelihood_is_the_product_of_sequential_predictives():
    X, y = make_data()
    expected = np.log(1 / 61) - np.log(float(stats.binom.pmf(30, 60, 0.5) * 2**60))
    for counts in count_cells(X, y)[1].values():
        for row in counts.reshape(-1, counts.shape[2]).astype(int):
            numerators = [ALPHA + step for count in row for step in range(count)]
            expected += np.log(numerators / (ALPHA * len(row) + np.arange(row.sum()))).sum()
    assert BayesianNB(build_features()).fit(X, y).log_evidence() == pytest.approx(expected)


def test_intervals_match_enumeration_over_posterior_draws():
    (X, y), rng = make_data(200), np.random.default_rng(0)
    values, counts = count_cells(X, y)
    gammas = {c: rng.gamma(n + ALPHA, size=(20_000, *n.shape)) for c, n in counts.items()}
    tables = {c: variates / variates.sum(axis=-1, keepdims=True) for c, variates in gammas.items()}
    class_probabilities = rng.dirichlet([101, 101], 20_000)
    rows = make_data(8, 1, 0.0)[0]
    rows.loc[:2, "b"], rows.loc[2:5, "a"] = None, None
    lower, upper = BayesianNB(build_features()).fit(X, y).predict_interval(rows)
    for index, row in enumerate(rows.to_dict("records")):
        joint = enumerate_likelihood(row, values, tables) * class_probabilities
        total = joint.sum(axis=1)
        expected = np.quantile(
            joint[:, 1] / total, [0.05, 0.95], weights=total, method="inverted_cdf"
        )
        assert_allclose([lower[index, 1], upper[index, 1]], expected, atol=0.025)


def test_explanation_is_by_column_and_sums_to_the_log_odds(estimator_class):
    X, y = make_data()
    model = estimator_class(build_features(), missing_indicators=None).fit(X, y)
    evidence = model.explain(X, label=1, against=0)
    assert set(evidence["feature"]) >= {*PARENTS, "(class prior)"}
    log_odds = np.diff(model.predict_log_proba(X))[:, 0]
    assert_allclose(evidence.groupby("row")["evidence"].sum(), log_odds, atol=1e-10)
    missing = evidence[evidence["value"].isna() & evidence["feature"].isin(list(PARENTS))]
    assert len(missing) and not missing["evidence"].any()


def test_batches_with_late_categories_equal_one_fit(tmp_path):
    X, y = make_data()
    X.loc[:9, "b"], X.loc[40:45, "a"], X.loc[50:55, "b"] = None, "A first", "b05"
    model = BayesianNB(build_features())
    expected = clone(model).fit(X, y)
    clone(model).fit(X[:10], y[:10]).save(tmp_path / "model.bnb")
    incremental = load(tmp_path / "model.bnb").partial_fit(X[10:45], y[10:45])
    frame = dd.from_pandas(X.assign(y=y), npartitions=6)
    for actual in (
        incremental.partial_fit(X[45:], y[45:]),
        clone(model).fit(X[30:], y[30:]).merge(clone(model).fit(X[:30], y[:30])),
        clone(model).fit(frame[list(X)], frame["y"]),
        pickle.loads(pickle.dumps(expected)),
    ):
        assert_allclose(actual.loo_proba(X, y), expected.loo_proba(X, y))
        assert actual.log_evidence() == pytest.approx(expected.log_evidence())


def test_sparse_input_equals_dense_input():
    X, y = np.random.default_rng(0).integers(3, size=(40, 3)).astype(float), np.arange(40) % 2
    X[::5, 1], model = np.nan, BayesianNB(Categorical(parent=1))
    matrix = sparse.csr_array(X)
    assert_allclose(model.fit(matrix, y).predict_proba(matrix), model.fit(X, y).predict_proba(X))


def test_tables_have_a_row_for_each_parent_value_under_a_labeled_prior():
    X, y = make_data()
    child = Categorical({"b2": 5}, categories=["b2", "b1", "b0", "never"], parent="a")
    model = BayesianNB({"b": child}).fit(X, y)
    counts = np.pad(count_cells(X, y)[1]["b"][..., ::-1], [(0, 0), (0, 0), (0, 1)])
    counts += [5, 1, 1, 1]
    table = model.table("b")
    assert table.columns.names == ["a", "b"]
    assert_allclose(table["a1"], counts[:, 1] / counts[:, 1].sum(axis=1, keepdims=True))
    parameters = model.parameters("b")
    cell = parameters[[value == ("a1", "b0") for value in parameters["value"]]]
    cell_counts = counts[:, 1, 2]
    assert_allclose(
        cell["lower"], stats.beta.ppf(0.05, cell_counts, counts[:, 1].sum(axis=1) - cell_counts)
    )
    assert model.describe().loc["b"].tolist() == [
        "Categorical",
        "named in `features`; conditional on 'a'",
    ]
    assert plots.parameter(model, "b", ("a1", "b0")).get_xlabel() == "P(b = b0 | a = a1, class)"


def test_subtree_of_a_parent_without_values_is_dropped():
    X, y = make_data()
    model = BayesianNB(build_features()).fit(X.assign(b=None), y)
    assert model.describe()["family"].tolist() == ["Categorical", *["drop"] * 3, "Categorical"]
    assert_allclose(model.predict_proba(X), predict_by_enumeration(X, y, X, {"a": None, "e": "a"}))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"a": Categorical(parent="a")}, "cycle; got 'a' -> 'a'"),
        (build_features({"c": "b", "a": "b", "b": "a"}), "cycle; got 'b' -> 'a' -> 'b'"),
        ({"a": Categorical(parent="z")}, "parent of 'a' must be a column of X"),
        ({"a": Categorical(parent=["b", "c"])}, "parent must be one column name"),
        ({"a": Categorical(parent="x")}, "must be Categorical; got 'x', which is not inferred"),
        ({"a": Categorical(parent="x"), "x": Gaussian()}, r"which is Gaussian\(\)"),
        ({"a": Categorical(parent="x"), "x": Binned()}, r"which is Binned\(\)"),
        ({"a": Categorical(parent="b"), "b": "drop"}, "which is 'drop'"),
    ],
)
def test_invalid_parent_is_rejected(features, message):
    X, y = make_data()
    with pytest.raises(ValueError, match=message):
        BayesianNB(features).fit(X.assign(x=np.linspace(0, 1, 60)), y)


def test_calibrated_model_learns_an_exclusive_or_from_a_named_parent(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 3)), columns=list("abc"))
    y = X["a"] ^ X["b"]
    CalibratedNB({"b": Categorical(parent="a")}).fit(X, y).save(tmp_path / "model.bnb")
    model = load(tmp_path / "model.bnb")
    assert model.quality_["accuracy"] == model.score(X, y) == 1
    assert model.features == {"b": Categorical(parent="a")}


def test_analyses_use_the_conditional_tables():
    X, y = make_data(80)
    X["x"], features = np.random.default_rng(0).normal(y), build_features()
    model = BayesianNB(features).fit(X, y)
    assert set(feature_relevance(model).index) == set(X)
    pairs = check_assumptions(X, y, model=model).dependence
    assert ((pairs["first"] == "x") | (pairs["second"] == "x")).all()
    scores = bayesnb.compare(X, y, model=model).scores
    assert scores.loc["predictive", "accuracy"] == np.mean(model.loo_proba(X, y).argmax(1) == y)


def test_predictions_from_draws_approach_the_predictive():
    X, y = make_data()
    model = BayesianNB(build_features()).fit(X, y)
    tree = model.sample(draws=1000)
    mean = tree.posterior["categorical_tree_probability"].mean(["chain", "draw"])
    selected = mean.sel(categorical_tree_category="b=b0 | a=a1")
    assert_allclose(selected, model.table("b")["a1", "b0"], atol=0.02)
    expected = model.predict_proba(X[:10])
    assert_allclose(from_draws(model, tree).predict_proba(X[:10]), expected, atol=0.03)
    mixture = build_strength_mixture(model, False, np.ones((2, 1)))
    assert_allclose(mixture.predict_proba(X[:10]), expected)


@pytest.mark.parametrize("has_rows", [False, True])
def test_pymc_density_is_the_prior_times_the_likelihood_of_counted_cells(has_rows):
    import pymc as pm

    X, y = make_data()
    model = BayesianNB(build_features(), class_prior={0: 0.5, 1: 0.5}).fit(X, y)
    pymc_model = model.to_pymc(X, y) if has_rows else model.to_pymc()
    tree = model.sample(X, y, draws=1, chains=1, likelihood="row")
    draw = tree.posterior["categorical_tree_probability"].to_numpy()[0, 0]
    counts = [count_cells(X, y)[1][column] for column in "abecd"]
    tables = np.split(
        draw, np.cumsum([table_counts[0].size for table_counts in counts])[:-1], axis=1
    )
    log_likelihood, log_prior = 60 * np.log(0.5), 0.0
    for table, table_counts in zip(tables, counts, strict=True):
        for probability, count in zip(
            *(a.reshape(-1, table_counts.shape[2]) for a in (table, table_counts)), strict=True
        ):
            log_likelihood += count @ np.log(probability)
            log_prior += stats.dirichlet.logpdf(probability, [ALPHA] * len(count))
    untransformed = pm.model.transform.conditioning.remove_value_transforms(pymc_model)
    compute_logp = untransformed.compile_logp(mode="FAST_COMPILE")
    actual = compute_logp({"categorical_tree_probability": draw})
    assert actual == pytest.approx(log_likelihood + log_prior)
    assert tree.log_likelihood["whole_row"].sum().item() == pytest.approx(log_likelihood)


@pytest.mark.slow
def test_nuts_agrees_with_exact_draws():
    model = BayesianNB({"b": Categorical(parent="a")}).fit(
        make_data()[0][["a", "b"]], np.arange(60) % 2
    )
    table = bayesnb.inference.compare_samplers(model, progressbar=False, cores=1)
    assert len(table) == 2 * (1 + 2 + 6)
    assert table[["mean_z", "sd_z"]].abs().max().max() < 4
    assert (table["divergences"] == 0).all()
