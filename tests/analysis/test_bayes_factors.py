import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    CalibratedNB,
    Categorical,
    Gaussian,
    Hurdle,
    LogNormal,
    Poisson,
    Text,
)
from bayesnb.analysis import bayes_factors, feature_relevance, telling_words


def compute_categorical_log_evidence(values, levels, alpha):
    """log p(values), as a product of each one's predictive given the earlier ones."""
    values = list(values)
    steps = ((values[:i].count(v) + alpha) / (i + levels * alpha) for i, v in enumerate(values))
    return np.log(list(steps)).sum()


def compute_poisson_log_evidence(x, shape, rate):
    shapes, rates = shape + np.cumsum(x) - x, rate + np.arange(len(x))
    return stats.nbinom.logpmf(x, shapes, rates / (rates + 1)).sum()


def compute_gaussian_log_evidence(x, mean, kappa, shape, scale):
    shape_matrix = scale / shape * (np.eye(len(x)) + 1 / kappa)
    return stats.multivariate_t(np.full(len(x), mean), shape_matrix, 2 * shape).logpdf(x)


@pytest.mark.parametrize(
    ("column", "family", "evidence"),
    [
        ("color", Categorical(0.5), lambda x: compute_categorical_log_evidence(x, 3, 0.5)),
        ("flag", Bernoulli(2, 2), lambda x: compute_categorical_log_evidence(x, 2, 2)),
        (
            "note",
            Text(0.3),
            lambda x: compute_categorical_log_evidence(" ".join(x).split(), 12, 0.3),
        ),
        ("visits", Poisson(2, 0.5), lambda x: compute_poisson_log_evidence(x.to_numpy(), 2, 0.5)),
        ("size", Gaussian(1, 0.2, 2, 3), lambda x: compute_gaussian_log_evidence(x, 1, 0.2, 2, 3)),
    ],
)
def test_relevance_equals_independent_evidence(mixed_data, column, family, evidence):
    X, y = mixed_data
    x = X[column].dropna()
    expected = sum(evidence(subset) for _, subset in x.groupby(y)) - evidence(x)
    table = feature_relevance(BayesianNB({column: family}).fit(X, y))
    assert table.loc[column, "log_bayes_factor"] == pytest.approx(expected)


def test_noise_column_has_negative_log_bayes_factor(mixed_data):
    X = mixed_data[0].assign(noise=np.random.default_rng(1).normal(size=120))
    table = feature_relevance(BayesianNB().fit(X, mixed_data[1]))
    assert table.index[-1] == "noise" and table["evidence"].iloc[-1].endswith("against")
    assert table.loc["note", "evidence"] == "very strong for"


def test_bayes_factors_equal_chained_predictives(mixed_data):
    X, y = mixed_data[0][["color"]], mixed_data[1]
    alphas = [0.01, 1, 30]
    table = bayes_factors({a: BayesianNB(Categorical(a)).fit(X, y) for a in alphas}).loc[alphas]
    groups = X["color"].dropna().groupby(y)
    log_values = np.array(
        [sum(compute_categorical_log_evidence(x, 3, a) for _, x in groups) for a in alphas]
    )
    np.testing.assert_allclose(
        table["log_evidence"], log_values + compute_categorical_log_evidence(y, 3, 1)
    )
    np.testing.assert_allclose(table["log_bayes_factor"], log_values - log_values.max(), atol=1e-9)
    np.testing.assert_allclose(table["probability"], np.exp(log_values) / np.exp(log_values).sum())
    assert table.loc[1, "evidence"] == "best"


def test_bayes_factors_accept_inferred_and_specified_families(mixed_data):
    features = {"size": Gaussian(kappa=5), "flag": Bernoulli(3, 3), "note": Text(0.1)}
    models = {
        "default": BayesianNB().fit(*mixed_data),
        "own": BayesianNB(features, 4).fit(*mixed_data),
    }
    delta = abs(models["own"].log_evidence() - models["default"].log_evidence())
    assert bayes_factors(models)["log_bayes_factor"].tolist() == pytest.approx([0, -delta])


def test_bayes_factors_reject_different_likelihoods(mixed_data):
    X, y = mixed_data
    for other, message in [
        (BayesianNB({"size": "drop"}).fit(X, y), "only one of 'a' and 'b' uses size"),
        (BayesianNB({"visits": Poisson()}).fit(X, y), "Poisson gives probabilities"),
        (BayesianNB().fit(X.assign(size=X["size"] * 2), y), "values that they count in 'size'"),
        (BayesianNB(), "not fitted"),
        (CalibratedNB(), "conjugate_"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            bayes_factors({"a": BayesianNB().fit(X, y), "b": other})


@pytest.mark.parametrize("presence", [False, True])
def test_telling_words_match_beta_draws(mixed_data, presence):
    X, y = mixed_data
    frame = telling_words(BayesianNB({"note": Text(presence=presence)}).fit(X, y), "a")
    words, rng = X["note"].str.split(), np.random.default_rng(0)
    assert set(frame.index[:2]) == {"word0", "word1"}  # Only class "a" has them.
    for word in "word0", "word5", "word11":
        distributions = []
        for rows in words[y == "a"], words[y != "a"]:
            count = sum(word in row if presence else row.count(word) for row in rows)
            total = len(rows) + 2 if presence else 4 * len(rows) + 12
            distributions.append(stats.beta(count + 1, total - count - 1))
        draws = np.log(distributions[0].rvs(40_000, rng) / distributions[1].rvs(40_000, rng))
        assert frame.loc[word, "log_ratio"] == pytest.approx(
            np.log(distributions[0].mean() / distributions[1].mean())
        )
        bounds = frame.loc[word, ["lower", "upper"]]
        np.testing.assert_allclose(bounds, np.quantile(draws, [0.05, 0.95]), atol=0.1)


def test_telling_words_rejects_invalid_arguments(mixed_data):
    model = BayesianNB().fit(*mixed_data)
    for arguments, message in [
        ({"column": "size"}, "'size' is not a Text"),
        ({"label": "z"}, "must be one of the classes .*; got 'z'"),
        ({"label": "a", "against": "a"}, "two different classes"),
        ({"names": pd.Index(["one"])}, "one entry per word"),
    ]:
        with pytest.raises(ValueError, match=message):
            telling_words(model, **arguments)


def test_relevance_of_inferred_text_averages_over_alpha():
    rng, y = np.random.default_rng(0), np.arange(400) % 20
    frequencies = 1 / np.arange(1, 5001)
    texts = [
        " ".join(
            [
                f"topic{k}",
                *(f"w{j}" for j in rng.choice(5000, 20, p=frequencies / frequencies.sum())),
            ]
        )
        + f" topic{k}" * 9
        for k in y
    ]
    alphas = 10.0 ** np.arange(-3, 3)
    separate, pooled = (
        [BayesianNB(Text(alpha)).fit(texts, labels).log_evidence() for alpha in alphas]
        for labels in (y, np.zeros_like(y))
    )
    label_evidence = compute_categorical_log_evidence(y, 20, 1)
    expected = logsumexp(separate) - label_evidence - logsumexp(pooled)
    actual = feature_relevance(BayesianNB().fit(texts, y))["log_bayes_factor"].item()
    assert actual == pytest.approx(expected)
    assert actual > 0


def test_bayes_factor_between_families_includes_the_jacobian():
    x, y, prior = np.random.default_rng(0).lognormal(1, 0.5, 40), np.arange(40) % 2, (1, 0.2, 2, 3)
    families = {"normal": Gaussian(*prior), "log": LogNormal(*prior)}
    models = {name: BayesianNB(family).fit(x[:, None], y) for name, family in families.items()}
    expected = np.log(x).sum() + sum(
        compute_gaussian_log_evidence(v, *prior) - compute_gaussian_log_evidence(np.log(v), *prior)
        for v in (x[::2], x[1::2])
    )
    log_factors = bayes_factors(models)["log_bayes_factor"]
    assert log_factors["normal"] - log_factors["log"] == pytest.approx(expected)
    models["normal"] = BayesianNB(Gaussian()).fit(np.log(x)[:, None], y)
    with pytest.raises(ValueError, match="differ in the rows or values"):
        bayes_factors(models)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (Hurdle(Gaussian()), Hurdle(LogNormal()), None),
        (Poisson(), Hurdle(Poisson()), None),
        (Poisson(), Categorical(categories=range(20)), None),
        (Poisson(), Categorical(), "Categorical gives probabilities of categories"),
        (Gaussian(), Hurdle(Gaussian()), "gives a probability at zero"),
        (Gaussian(), Binned(), "Binned gives probabilities of intervals"),
        (Binned(2), Binned(3), "bins"),
    ],
)
def test_bayes_factors_require_the_same_measure(first, second, reason):
    X, y = np.random.default_rng(0).poisson(2, (60, 1)), np.arange(60) % 2
    models = {index: BayesianNB(family).fit(X, y) for index, family in enumerate([first, second])}
    if reason:
        with pytest.raises(ValueError, match=reason):
            bayes_factors(models)
    else:
        assert bayes_factors(models).loc[1, "log_evidence"] == models[1].log_evidence()
