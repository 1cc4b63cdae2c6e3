import math
import pickle
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayesnb import BayesianNB, Categorical, Gaussian, Poisson, Text
from bayesnb.decisions import estimate_prevalence
from bayesnb.inference import from_draws
from bayesnb.sampling.hierarchical import HierarchicalModel
from tests.inference.helpers import build_strength_mixture


@pytest.fixture(scope="module")
def exact_tree(mixed_model):
    return mixed_model.sample(draws=2500)


@pytest.fixture(scope="module")
def parameter_mixture(mixed_model, exact_tree):
    return from_draws(mixed_model, exact_tree)


@pytest.fixture(scope="module")
def strength_mixture(mixed_model):
    return build_strength_mixture(mixed_model, True, np.array([[0.1], [1.0], [30.0]]))


@pytest.mark.parametrize(
    ("estimate", "error"),
    [("predictive", 0.025), ("averaged", 0.04), ("mean", 0.02), ("mle", 1e-12), ("map", 0.15)],
)
def test_exact_draws_reproduce_conjugate_estimates(
    mixed_model, mixed_data, parameter_mixture, estimate, error
):
    X = mixed_data[0]
    expected = mixed_model.predict_proba(X, estimate)
    # Draws never lie on the boundary, where an exact mode can.
    is_interior = expected.all(axis=1) | (estimate != "map")
    assert is_interior.sum() > 30
    np.testing.assert_allclose(
        parameter_mixture.predict_proba(X, estimate)[is_interior], expected[is_interior], atol=error
    )


def test_exact_draws_reproduce_intervals_and_contributions(
    mixed_model, mixed_data, parameter_mixture
):
    X = mixed_data[0][:20]
    assert (
        np.abs(
            np.subtract(parameter_mixture.predict_interval(X), mixed_model.predict_interval(X))
        ).mean()
        < 0.015
    )
    actual, exact = (
        model.explain(X[:3], "a", "c").set_index(["row", "feature"])[["evidence", "lower", "upper"]]
        for model in (parameter_mixture, mixed_model)
    )
    keys = [(row, column) for row in range(3) for column in ("height", "visits", "color")]
    np.testing.assert_allclose(actual.loc[keys], exact.loc[keys], atol=0.15)


def test_draws_are_weighted_by_row_likelihood():
    model = BayesianNB(Poisson(), class_prior={0: 0.5, 1: 0.5}).fit([[1], [2]], [0, 1])
    tree = model.sample(draws=2, chains=1)
    rates = np.array([[1.0, 3.0], [9.0, 5.0]])
    tree.posterior["poisson_rate"].values[0, :, :, 0] = rates
    sampled = from_draws(model, tree)
    joint = stats.poisson.pmf(7, rates)
    weights = joint.sum(axis=1) / joint.sum()
    conditional = joint / joint.sum(axis=1, keepdims=True)
    assert sampled.predict_proba([[7]])[0] == pytest.approx(weights @ conditional)
    assert sampled.predict_proba([[7]], "averaged")[0] == pytest.approx(conditional.mean(axis=0))
    size = sampled.predict_summary([[7]])["effective_sample_size"]
    assert size.item() == pytest.approx(1 / (weights**2).sum())
    assert weights[0] < 0.1  # So an 80% interval contains only the second draw.
    np.testing.assert_allclose(
        np.ravel(sampled.predict_interval([[7]], 0.8)), np.tile(conditional[1], 2)
    )


@pytest.mark.parametrize("kind", ["parameter_mixture", "strength_mixture"])
def test_prediction_methods_are_consistent(kind, request, mixed_data):
    model = request.getfixturevalue(kind)
    X = mixed_data[0][:12]
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(model.predict_draws(X, 4096).mean("draw"), probabilities, atol=0.01)
    joint = model.predict_draws(X, 600, joint=True).mean("draw")
    np.testing.assert_allclose(joint, model.predict_proba(X, "averaged"), atol=0.05)
    assert (model.predict_summary(X)["label"] == model.predict(X)).all()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), probabilities)
    single_row = model.predict_interval(X[5:6])
    all_rows = model.predict_interval(X)
    np.testing.assert_allclose(single_row, np.array(all_rows)[:, 5:6], atol=1e-9)


@pytest.mark.parametrize("kind", ["parameter_mixture", "strength_mixture"])
def test_contributions_match_single_feature_predictions(kind, mixed_model, mixed_data):
    """The contributions sum to the log odds by construction, so each is also checked alone."""
    X = mixed_data[0].dropna()[:8]
    if kind == "parameter_mixture":  # With at most 500 draws, explain uses them all.
        model = from_draws(mixed_model, mixed_model.sample(draws=125))
    else:
        model = build_strength_mixture(mixed_model, True, np.array([[0.6], [1.0], [1.7]]))
    explanation = model.explain(X, "a", "b")
    evidence = explanation.groupby(["feature", "row"], sort=False)["evidence"].sum()

    def compute_log_odds(columns):
        masked = X.assign(**{name: np.nan for name in X if name not in columns})
        return model.predict_log_proba(masked) @ [1, -1, 0]

    prior_log_odds = compute_log_odds([])
    np.testing.assert_allclose(evidence["(class prior)"][X.index], prior_log_odds, atol=1e-9)
    # With one class probability in all draws, a feature alone changes the log odds by its term.
    model = estimate_prevalence(model, X, draws=2).model
    for column in "height", "timestamp", "visits", "smokes", "color", "income":
        expected = compute_log_odds([column]) - compute_log_odds([])
        np.testing.assert_allclose(evidence[column][X.index], expected, atol=1e-7, err_msg=column)
    assert evidence["(shared between features)"].abs().mean() < 0.2


@pytest.mark.parametrize("kind", ["parameter_mixture", "strength_mixture"])
def test_contributions_sum_to_log_odds(kind, request, mixed_data):
    model = request.getfixturevalue(kind)
    X = mixed_data[0][:12]
    totals = model.explain(X, "a", "b").groupby("row")["evidence"].sum()
    np.testing.assert_allclose(totals, model.predict_log_proba(X) @ [1, -1, 0], atol=1e-9)


def test_word_contributions_match_conjugate_model(mixed_model, mixed_data):
    X = mixed_data[0][:12]
    actual, expected = (
        model.explain(X, "a", "b").astype({"value": str}).set_index(["row", "feature", "value"])
        for model in (build_strength_mixture(mixed_model, False, np.ones((3, 1))), mixed_model)
    )
    columns = ["evidence", "lower", "upper"]
    np.testing.assert_allclose(actual.loc[expected.index, columns], expected[columns], atol=1e-5)


def test_degenerate_weights_raise_unless_the_draws_agree():
    rng = np.random.default_rng(0)
    words = [f"word{index}" for index in range(60)]
    texts = [" ".join(rng.choice(words[:40] if k else words[20:], 30)) for k in (0, 1) * 4]
    model = BayesianNB(Text()).fit(texts, [0, 1] * 4)
    sampled = from_draws(model, model.sample(draws=250))
    ambiguous = " ".join(words * 20)
    unambiguous = " ".join(words[:20] * 20)
    assert (sampled.effective_sample_size([ambiguous, unambiguous]) < 5).all()
    for method in "predict", "predict_interval", "predict_summary", "predict_draws", "explain":
        with pytest.raises(ValueError, match="row 1 of X has an effective sample size of"):
            getattr(sampled, method)(["word1", ambiguous])
    assert sampled.predict_proba([unambiguous]) == pytest.approx(np.array([[0, 1]]), abs=1e-6)
    assert sampled.predict_proba([ambiguous], "averaged").min() > 0.05


@pytest.mark.parametrize("kind", ["parameter_mixture", "strength_mixture"])
def test_prevalence_adjustment_replaces_the_class_prior(kind, request, mixed_data):
    model = request.getfixturevalue(kind)
    (X, y) = mixed_data
    prevalence = estimate_prevalence(model, X[y == "a"], draws=10)
    expected = prevalence.table["prevalence"].to_numpy()
    assert expected[0] > 0.6
    empty_row = X[:1].mask(np.ones(X[:1].shape, bool))
    for estimate in "predictive", "mean":
        np.testing.assert_allclose(prevalence.model.predict_proba(empty_row, estimate)[0], expected)


def test_predictions_do_not_depend_on_chunking(parameter_mixture, mixed_data):
    X = mixed_data[0]
    duplicated = parameter_mixture.predict_proba(pd.concat([X, X]))
    np.testing.assert_allclose(
        duplicated, np.tile(parameter_mixture.predict_proba(X[::-1])[::-1], (2, 1)), atol=1e-9
    )


def test_labels_are_matched_in_any_order(mixed_model, mixed_data, exact_tree):
    subset = exact_tree.isel(draw=slice(20))
    reordered = subset.isel({"class": [2, 0, 1], "word": slice(None, None, -1)})
    first, second = (
        from_draws(mixed_model, tree).predict_proba(mixed_data[0]) for tree in (subset, reordered)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("gaussian_variance", -1),
        ("gaussian_mean", np.nan),
        ("poisson_rate", -1),
        ("bernoulli_probability", 9),
        ("word_probability", 0.5),
        ("class_probability", 2),
    ],
)
def test_draws_outside_support_raise(mixed_model, name, factor):
    tree = mixed_model.sample(draws=3)
    tree.posterior[name].values[...] *= factor
    with pytest.raises(ValueError, match=name):
        from_draws(mixed_model, tree)


def test_incomplete_tree_raises(mixed_model):
    with pytest.raises(ValueError, match="no variable 'gaussian_mean'"):
        from_draws(mixed_model, mixed_model.sample(draws=2, columns=["note"]))
    with pytest.raises(ValueError, match=r"has no 'tags: \w+' along"):
        from_draws(mixed_model, mixed_model.sample(draws=2, words=1))
    with pytest.raises(TypeError, match="DataTree"):
        from_draws(mixed_model, {})


@pytest.mark.parametrize("pooling", [False, True])
def test_collapsed_density_equals_marginal_likelihood(mixed_model, pooling, python_mode):
    hierarchy = HierarchicalModel.from_model(mixed_model.model_, pooling)
    input_tensor = pt.vector()
    collapsed = pytensor.function(
        [input_tensor],
        hierarchy.compute_pymc_log_marginal_likelihood(input_tensor),
        mode=python_mode,
    )
    strengths = np.random.default_rng(0).lognormal(0, 2, (4, len(hierarchy.median_strengths)))
    exact = [hierarchy.build_mixture(s[None]).compute_log_marginal_likelihood() for s in strengths]
    assert strengths.shape[1] == (9 if pooling else 6)
    np.testing.assert_allclose(
        np.diff([collapsed(s) for s in strengths]), np.diff(exact), atol=1e-4
    )


def compute_exact_log_marginal_likelihood(component, strength):
    """Evaluate a collapsed density in 200-digit arithmetic; integer counts make it a product."""

    def to_decimals(values):
        return np.vectorize(Decimal, otypes=[object])(values)

    def compute_log_rising(concentration, count):
        return math.prod((concentration + i for i in range(int(count))), start=Decimal(1)).ln()

    prior, statistics = component.prior, component.statistics
    if isinstance(component.family, Categorical):
        alphas = to_decimals(prior["alpha"]) * strength
        return sum(
            sum(map(compute_log_rising, alpha, counts, strict=True))
            - compute_log_rising(sum(alpha), counts.sum())
            for alpha, counts in zip(alphas, statistics["count"], strict=True)
        )
    if isinstance(component.family, Poisson):
        by_class = to_decimals(np.hstack([prior["rate"], statistics["total"], statistics["count"]]))
        return sum(
            compute_log_rising(strength, total)
            + strength * (strength * rate).ln()
            - (strength + total) * (strength * rate + exposure).ln()
            for rate, total, exposure in by_class
        )
    result = Decimal(0)
    columns = [
        statistics["count"],
        statistics["mean"] - prior["mean"],
        statistics["sum_of_squares"],
    ]
    columns += [prior["shape"], prior["scale"]]
    for count, delta, squares, shape, scale in to_decimals(np.hstack(columns)):
        ratio = strength / (strength + count)
        posterior_scale = scale + (squares + ratio * count * delta**2) / 2
        result += ratio.ln() / 2 - (shape + count / 2) * posterior_scale.ln()
    return result


@pytest.mark.parametrize("family", [Categorical(), Poisson(), Gaussian()], ids=repr)
def test_collapsed_density_and_gradient_are_accurate_at_any_strength(family, python_mode):
    y = np.repeat([0, 1, 2], [1500, 40, 1])
    X = np.random.default_rng(0).poisson(np.array([1.5, 3.0, 0.0])[y])[:, None]
    hierarchy = HierarchicalModel.from_model(BayesianNB(family).fit(X, y).model_, pooling=True)
    (component,) = hierarchy.model.components
    input_tensor = pt.vector()
    density = hierarchy.compute_pymc_log_marginal_likelihood(pt.exp(input_tensor))
    evaluate = pytensor.function(
        [input_tensor], [density, pt.grad(density, input_tensor)[0]], mode=python_mode
    )
    log_strengths = [0.0, -200.0, -30.0, -3.0, 3.0, 6.5, 7.5, 15.0, 30.0, 54.0, 200.0]
    actual = np.array([evaluate([value]) for value in log_strengths])
    with localcontext(prec=200):
        step = Decimal("1e-30")
        exact, shifted = np.array(
            [
                compute_exact_log_marginal_likelihood(component, (Decimal(value) + d).exp())
                for d in (0, step)
                for value in log_strengths
            ]
        ).reshape(2, -1)
        expected = np.column_stack([exact - exact[0], (shifted - exact) / step]).astype(float)
    np.testing.assert_allclose(actual - [actual[0, 0], 0], expected, atol=1e-7)


def test_median_strength_reproduces_stated_prior(mixed_model, mixed_data):
    model = build_strength_mixture(mixed_model, False, np.ones((2, 1)))
    X = mixed_data[0]
    expected = mixed_model.predict_summary(X)
    actual = model.predict_summary(X)[expected.columns]
    exact = ["label", "predictive", "mle", "map", "mean", "entropy"]
    pd.testing.assert_frame_equal(actual[exact], expected[exact], atol=1e-5)
    # A mixture draws what one conjugate model has in closed form.
    pd.testing.assert_frame_equal(actual, expected, atol=0.05)


def test_complete_pooling_predicts_class_prior(mixed_model, mixed_data):
    X = mixed_data[0].assign(height=np.nan, timestamp=np.nan)
    probabilities = build_strength_mixture(mixed_model, True, np.full((1, 1), 1e9)).predict_proba(X)
    np.testing.assert_allclose(probabilities - mixed_model.model_.class_prior.mean, 0, atol=1e-5)


def test_parameters_are_conditional_on_each_strength_draw():
    X = pd.DataFrame({"x": [0.0, 1, 2, 10, 11, 12], "n": [0, 1, 2, 8, 9, 10], "c": list("uuuvvv")})
    model = BayesianNB({"x": Gaussian(), "n": Poisson(), "c": Categorical()})
    hierarchy = HierarchicalModel.from_model(model.fit(X, [0, 0, 0, 1, 1, 1]).model_, pooling=True)
    strengths = np.tile([[1e-6], [1e6]], (2000, 3))
    variables = hierarchy.sample_variables(hierarchy.schema, strengths, np.random.default_rng(0))
    unpooled_and_pooled = {"gaussian_mean": (1, 6), "poisson_rate": (1, 5)}
    for name, expected in (unpooled_and_pooled | {"categorical_probability": (1, 0.5)}).items():
        means = variables[name][:, 0, 0].reshape(-1, 2).mean(axis=0)
        assert means == pytest.approx(expected, rel=0.1)
