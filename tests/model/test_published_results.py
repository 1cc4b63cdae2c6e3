"""Results from textbooks and from scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split

from bayesnb import BayesianNB, Bernoulli, Categorical, Gaussian, Multinomial, Text


def compute_confusion_matrix(model, X, y):
    return confusion_matrix(y, model.predict(X, estimate="mle")).tolist()


def test_spam_word_example_matches_bayes_rule():
    word = np.repeat([1, 0, 1, 0], [4, 16, 1, 79])[:, None]
    model = BayesianNB().fit(word, ["spam"] * 20 + ["other"] * 80)
    assert_allclose(model.predict_proba([[1]], "mle"), [[0.2, 0.8]])


def test_screening_example_matches_positive_predictive_value():
    model = BayesianNB(class_prior={"ill": 0.004, "well": 0.996})
    model.fit([[1], [0], [1], [0]], ["ill", "ill", "well", "well"], sample_weight=[8, 2, 1, 9])
    assert model.predict_proba([[1]], "mle")[0, 0] == pytest.approx(0.0311, abs=5e-5)


@pytest.mark.parametrize("alpha", [0.5, 1, 7])
def test_category_estimates_match_additive_smoothing(alpha):
    counts = np.array([32, 55, 13])
    model = BayesianNB(Categorical(alpha=alpha)).fit(
        pd.DataFrame({"c": np.repeat(list("abc"), counts)}), [1] * 100
    )
    assert_allclose(model.table("c", "mle").loc[1], [0.32, 0.55, 0.13])
    assert_allclose(model.table("c", "mean").loc[1], (counts + alpha) / (100 + 3 * alpha))


def test_smarket_matches_published_confusion_matrix(data_dir):
    frame = pd.read_csv(data_dir / "smarket.csv")
    train, test = frame[frame["Year"] < 2005], frame[frame["Year"] == 2005]
    model = BayesianNB().fit(train[["Lag1", "Lag2"]], train["Direction"])
    assert compute_confusion_matrix(model, test, test["Direction"]) == [[29, 82], [20, 121]]


def test_titanic_matches_published_results(titanic):
    X, y = titanic
    assert compute_confusion_matrix(BayesianNB().fit(X[["Sex"]], y), X, y) == [
        [468, 81],
        [109, 233],
    ]
    X, y = X[X["Age"].notna()], y[X["Age"].notna()]
    assert compute_confusion_matrix(BayesianNB().fit(X[["Age", "Fare"]], y), X, y) == [
        [399, 25],
        [223, 67],
    ]
    X = X.assign(Female=X["Sex"] == "female")[["Female", "Age", "Fare"]]
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=42)
    predicted = BayesianNB(Gaussian()).fit(train, y_train).predict(test, "mle")
    assert (predicted == y_test).mean() == pytest.approx(0.76744, abs=5e-6)


def test_20_newsgroups_matches_published_accuracy(data_dir):
    train, test = (
        pd.read_parquet(data_dir / f"20news_{part}.parquet") for part in ("train", "test")
    )
    vectorizer, y = CountVectorizer(), train["group"]
    counts, test_counts = (
        vectorizer.fit_transform(train["text"]),
        vectorizer.transform(test["text"]),
    )
    assert counts.shape[1] == 130_107
    frequencies = y.value_counts(normalize=True)
    model = BayesianNB(class_prior=frequencies).fit(counts, y)
    reference = naive_bayes.MultinomialNB().fit(counts, y)
    assert_allclose(
        model.predict_proba(test_counts, "mean"), reference.predict_proba(test_counts), atol=1e-8
    )
    assert (model.predict(test_counts, "mean") == test["group"]).mean() == pytest.approx(
        0.7728, abs=5e-5
    )
    text_model = BayesianNB(Text(), class_prior=frequencies).fit(train["text"], y)
    assert (text_model.predict(test["text"], "mean") == test["group"]).mean() == pytest.approx(
        0.7728, abs=0.002
    )


@pytest.mark.parametrize(
    ("family", "estimate", "reference"),
    [
        (Gaussian(), "mle", naive_bayes.GaussianNB(var_smoothing=0)),
        (Bernoulli(2, 2), "mean", naive_bayes.BernoulliNB(alpha=2)),
        (Categorical(0.3), "mean", naive_bayes.CategoricalNB(alpha=0.3)),
        (Categorical(3), "map", naive_bayes.CategoricalNB(alpha=2)),
        (Multinomial(0.3), "mean", naive_bayes.MultinomialNB(alpha=0.3)),
        (Multinomial(3), "map", naive_bayes.MultinomialNB(alpha=2)),
    ],
)
def test_point_estimates_equal_scikit_learn(family, estimate, reference):
    rng = np.random.default_rng(0)
    y = rng.integers(11, size=120_000)  # Several chunks, and more classes than SIMD lanes.
    X = rng.binomial(4, (1 + y[:, None] % np.arange(2, 21)) / 14)
    model = BayesianNB(family, class_prior=pd.Series(y).value_counts(normalize=True))
    expected = reference.fit(X, y).predict_proba(X[::50])
    for dtype in "float64", "float32", "int64", "int8":
        actual = model.fit(X.astype(dtype), y).predict_proba(X.astype(dtype), estimate)
        assert_allclose(actual[::50], expected, atol=1e-10, err_msg=dtype)


def test_inferred_families_of_titanic_and_sms(titanic, sms):
    families = BayesianNB().fit(*titanic).describe()["family"]
    assert {
        family: set(columns) for family, columns in families.groupby(families).groups.items()
    } == {
        "drop": {"PassengerId", "Ticket", "Cabin"},
        "Text": {"Name"},
        "Categorical": {"Sex", "Embarked"},
        "Gaussian": {"Pclass", "Age", "SibSp", "Parch", "Fare"},
    }
    assert BayesianNB().fit(*sms).describe()["family"].tolist() == ["Text"]
