import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError

from bayesnb import BayesianNB, Bernoulli, Categorical, Gaussian, Multinomial, Poisson, Text
from bayesnb.inference import sample


def sample_from_prior(rng, row_count):
    """Return parameters drawn from the prior, by variable, and X and y drawn given them."""
    variance = 2.0 / rng.gamma(3.0, size=(2, 1))
    true_parameters = {
        "class_probability": rng.dirichlet([1, 1]),
        "gaussian_mean": rng.normal(1.0, np.sqrt(variance / 0.5)),
        "gaussian_variance": variance,
        "poisson_rate": rng.gamma(2.0, 1 / 0.5, (2, 1)),
        "bernoulli_probability": rng.beta(2.0, 0.7, (2, 1)),
        "categorical_probability": rng.dirichlet([0.6] * 3, 2),
        "word_probability": rng.dirichlet([0.4] * 4, 2),
    }
    y = rng.choice(2, row_count, p=true_parameters["class_probability"])
    columns = [
        rng.normal(true_parameters["gaussian_mean"][y], np.sqrt(variance[y])),
        rng.poisson(true_parameters["poisson_rate"][y]),
        rng.binomial(1, true_parameters["bernoulli_probability"][y]),
        rng.multinomial(1, true_parameters["categorical_probability"][y]).argmax(axis=1),
        rng.multinomial(3, true_parameters["word_probability"][y]),
    ]
    return (
        true_parameters | {"word_probability": true_parameters["word_probability"][:, :2]},
        np.column_stack(columns),
        y,
    )


def test_exact_draws_pass_simulation_based_calibration():
    features = {
        0: Gaussian(1.0, 0.5, 3.0, 2.0),
        1: Poisson(2.0, 0.5),
        2: Bernoulli(2.0, 0.7),
        3: Categorical(0.6, categories=[0, 1, 2]),
        (4, 5, 6, 7): Multinomial(0.4),
    }
    rng = np.random.default_rng(1)
    ranks = []
    for seed in range(300):
        true_parameters, X, y = sample_from_prior(rng, 12)
        model = BayesianNB(features, random_state=seed).partial_fit(X, y, classes=[0, 1])
        posterior = model.sample(draws=9, chains=1, words=[4, 5]).posterior
        rank_counts = [
            (posterior[name].values[0] < value).sum(axis=0)
            for name, value in true_parameters.items()
        ]
        ranks.append(np.concatenate([rank.ravel() for rank in rank_counts]))
    p_values = [stats.chisquare(np.bincount(r, minlength=10)).pvalue for r in np.transpose(ranks)]
    assert len(p_values) == 20
    assert min(p_values) > 0.01 / len(p_values)


@pytest.mark.parametrize("word", ["free", "lunch"])
def test_selected_words_have_their_marginal_posterior(mixed_model, mixed_data, word):
    X, y = mixed_data
    tokens = X["note"][y == "a"].dropna().str.split().explode()
    concentration = (tokens == word).sum() + 0.5
    marginal = stats.beta(concentration, len(tokens) + 5 * 0.5 - concentration)
    posterior = mixed_model.sample(columns=["note"], words=["lunch", "free"]).posterior[
        "word_probability"
    ]
    assert posterior["word"].values.tolist() == ["note: lunch", "note: free"]
    values = posterior.sel({"class": "a", "word": f"note: {word}"}).values.ravel()
    assert stats.kstest(values, marginal.cdf).pvalue > 0.001


def test_columns_selects_variables_and_coordinates(mixed_model):
    posterior = mixed_model.sample(
        draws=2000, columns=["color", "timestamp", "dogs", "smokes"]
    ).posterior
    assert posterior["category"].values.tolist() == ["color=blue", "color=green", "color=red"]
    assert posterior["gaussian_column"].values.tolist() == ["timestamp"]
    assert "poisson_rate" not in posterior
    means = posterior.to_dataset().mean(["chain", "draw"])
    np.testing.assert_allclose(
        means["categorical_probability"], mixed_model.table("color"), atol=0.005
    )
    np.testing.assert_allclose(means["word_probability"], mixed_model.table("dogs"), atol=0.005)
    present = mixed_model.table("smokes").iloc[:, 1:]
    np.testing.assert_allclose(means["bernoulli_probability"], present, atol=0.005)


@pytest.mark.parametrize(("presence", "dim"), [(False, "word"), (True, "bernoulli_column")])
def test_word_count_selects_by_mutual_information(presence, dim):
    texts = ["the the prize", "the prize won", "the the lunch", "the lunch won"] * 10
    model = BayesianNB(Text(presence=presence)).fit(texts, [1, 1, 0, 0] * 10)
    assert set(model.sample(draws=2, words=2).posterior[dim].values) == {"prize", "lunch"}
    assert dim not in model.sample(draws=2, words=0).posterior.dims


def test_batched_draws_are_distinct_and_reproducible(mixed_model, monkeypatch):
    monkeypatch.setattr("bayesnb.sampling.draws.MAX_VALUES_PER_BATCH", 700)
    first, second = (mixed_model.sample(draws=50, chains=3).posterior for _ in range(2))
    assert first.equals(second)
    assert len(np.unique(first["poisson_rate"])) == 3 * 50 * 3


def test_oversized_request_raises_memory_error(mixed_model, mixed_data):
    with pytest.raises(MemoryError, match=r"4,000,000,000,000 draws of 75 param.* GB.*words=20"):
        mixed_model.sample(draws=10**12)
    large_data = [pd.concat([part] * 2000) for part in mixed_data]
    model = BayesianNB(Poisson()).fit(large_data[0][["dogs"]], large_data[1])
    with pytest.raises(MemoryError, match="each of 180,000 rows"):
        model.sample(*large_data, draws=10**6)
    with pytest.raises(MemoryError, match="GB are available"):
        mixed_model.sample(draws=10**12, max_gigabytes=np.inf)


@pytest.fixture(scope="module")
def large_vocabulary():
    X, y = sparse.eye_array(40, 20_000, format="csr"), np.arange(40) % 20
    return BayesianNB(Multinomial()).fit(X, y), X, y


@pytest.mark.parametrize(
    ("has_rows", "options", "message"),
    [
        (False, {}, r"400,020 parameters would need 12\.80 GB.* up to 468\..*words=20.*=13\.$"),
        (True, {}, r"400,020 parameters would need 25\.60 GB"),
        (True, {"words": 20}, "all 400,020 parameters.*omit X and y"),
        (False, {"words": 500, "method": "nuts"}, "10,040 parameters by NUTS.*method='exact'"),
    ],
)
def test_large_vocabulary_is_refused_with_size(large_vocabulary, has_rows, options, message):
    model, *rows = large_vocabulary
    with pytest.raises(MemoryError, match=message):
        model.sample(*rows if has_rows else (), **options)


def test_max_gigabytes_is_compared_with_size_of_draws(large_vocabulary):
    model = large_vocabulary[0]
    posterior = model.sample(words=20, max_gigabytes=0.0135).posterior
    gigabytes = sum(draws.nbytes for draws in posterior.data_vars.values()) / 1e9
    with pytest.raises(MemoryError):
        model.sample(words=20, max_gigabytes=0.999 * gigabytes)
    with pytest.raises(ValueError, match="max_gigabytes must be a number > 0; got None"):
        model.sample(max_gigabytes=None)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "gibbs"}, ValueError, "'gibbs'"),
        ({"draws": 0}, ValueError, "draws must"),
        ({"chains": 1.5}, ValueError, "chains must"),
        ({"columns": ["weight"]}, ValueError, "'weight'"),
        ({"words": ["zebra"]}, ValueError, "'zebra'"),
        ({"words": ["Free"]}, ValueError, "lower case"),
        ({"words": -1}, ValueError, "-1"),
        ({"likelihood": "joint"}, ValueError, "'joint'"),
        ({"tune": 10}, TypeError, "'tune'"),
        ({"y": [1]}, ValueError, "both X and y"),
    ],
)
def test_invalid_sample_arguments_raise(mixed_model, options, error, message):
    with pytest.raises(error, match=message):
        mixed_model.sample(**options)


def test_sample_requires_fitted_bayesian_nb():
    with pytest.raises(NotFittedError):
        BayesianNB().sample()
    with pytest.raises(TypeError, match="BayesianNB; got dict"):
        sample({})


def test_single_valued_bernoulli_column_shares_categorical_variable():
    X = pd.DataFrame({"constant": ["k"] * 6, "color": list("uvwuvw")})
    model = BayesianNB({"constant": Bernoulli(), "color": Categorical()}).fit(X, [0, 1] * 3)
    draws = model.sample(draws=2).posterior["categorical_probability"]
    assert draws["category"].values.tolist() == ["constant=k", "color=u", "color=v", "color=w"]
    np.testing.assert_allclose(draws.sum("category"), 2)
