"""`Text`'s tokenizer, stop_words, min_df and max_features."""

import json
import re
from dataclasses import dataclass, replace
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from bayesnb import BayesianNB, CalibratedNB, Text, load

STOP_WORDS = ["the", "and", "of"]
WORDS = np.array([*STOP_WORDS, *(f"w{index}s" for index in range(150))])


def generate_reviews(row_count, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % 2
    frequencies = 1 / np.arange(1, len(WORDS) + 1)
    frequencies = np.stack([frequencies, frequencies * rng.lognormal(0, 1.5, len(WORDS))])
    frequencies /= frequencies.sum(axis=1, keepdims=True)
    texts = [" ".join(rng.choice(WORDS, rng.integers(6, 14), p=frequencies[k])) for k in y]
    return pd.DataFrame({"review": [f"{text.title()} end!" for text in texts]}), y


X, y = generate_reviews(40)


def split_and_stem(text):
    return [word[:-1].upper() for word in text.split()]


@dataclass(eq=False)
class LengthTokenizer:
    min_length: int

    def __call__(self, text):
        return (word for word in text.split() if len(word) >= self.min_length)


def fit_model(rows=slice(None), sample_weight=None, **options):
    return BayesianNB({"review": Text(**options)}).fit(X.iloc[rows], y[rows], sample_weight)


def get_vocabulary(model):
    return list(model.model_.components[0].info.feature_labels)


def assert_same_model(actual, expected):
    assert get_vocabulary(actual) == get_vocabulary(expected)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"stop_words": "english", "ngram_range": (1, 2)},
        {"stop_words": ["w0s", "the"], "min_df": 3},
        {"min_df": 0.1},
        {"min_df": 1.0},
        {"min_df": 2, "max_features": 4},
        {"tokenizer": split_and_stem, "stop_words": ["W0"], "ngram_range": (1, 2), "min_df": 2},
        {"vocabulary": ["w1s", "w99s", "the"], "min_df": 5, "max_features": 1},
    ],
)
@pytest.mark.parametrize("presence", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
def test_model_matches_count_vectorizer(options, presence):
    vectorizer = CountVectorizer(binary=presence, **options)
    counts = vectorizer.fit_transform(X["review"])
    reference = (BernoulliNB if presence else MultinomialNB)().fit(counts, y)
    model = fit_model(presence=presence, **options)
    assert get_vocabulary(model) == vectorizer.get_feature_names_out().tolist()
    assert_allclose(model.predict_proba(X, estimate="mean"), reference.predict_proba(counts))


def test_max_features_breaks_ties_by_word_despite_rounding_error():
    texts, labels = ["bb", "bb", "aa", "cc dd", "dd"], [0, 0, 1, 1, 0]
    model = BayesianNB(Text(max_features=2)).fit(texts, labels, [0.1, 0.2, 0.3, 0.3, 2])
    assert get_vocabulary(model) == ["aa", "dd"]


SELECTIONS = [
    {"min_df": 3, "stop_words": "english"},
    {"min_df": 0.08, "presence": True},
    {"max_features": 20, "tokenizer": LengthTokenizer(4), "ngram_range": (1, 2)},
]


@pytest.mark.parametrize("options", SELECTIONS)
@given(split=st.integers(10, 38))
@settings(max_examples=3)
def test_batches_equal_one_fit(options, split, tmp_path_factory):
    expected, path = fit_model(**options), tmp_path_factory.mktemp("models") / "model.bnb"
    first = clone(expected).partial_fit(X[:split], y[:split])
    second = clone(first).partial_fit(X[split:], y[split:])
    assert_same_model(first.merge(second), expected)
    first.save(path)
    loaded = load(path, options.get("tokenizer"))
    assert_same_model(loaded.merge(second), expected)
    assert_same_model(loaded.partial_fit(X[split:], y[split:]), expected)
    loaded.save(path)
    assert_same_model(load(path, options.get("tokenizer")).remove_rows(X[split:], y[split:]), first)


@pytest.mark.parametrize("options", SELECTIONS)
def test_dask_and_weights_equal_repeated_rows(options):
    weights = np.arange(len(y)) % 3
    expected = fit_model(np.arange(len(y)).repeat(weights), **options)
    assert_same_model(fit_model(sample_weight=weights, **options), expected)
    frame = dd.from_pandas(X.assign(label=y, weight=weights), npartitions=3)
    assert_same_model(clone(expected).fit(frame[["review"]], frame.label, frame.weight), expected)


@pytest.mark.parametrize("presence", [False, True])
@pytest.mark.parametrize("estimate", ["predictive", "mean"])
def test_leave_one_out_equals_refit(presence, estimate):
    weights, options = 1 + np.arange(len(y)) % 3 // 2, {"min_df": 3, "presence": presence}
    actual = fit_model(sample_weight=weights, **options).loo_proba(X, y, estimate, weights)
    for row in range(6):
        others = np.delete(np.arange(len(y)), row)
        refit = fit_model(others, weights[others], **options)
        assert_allclose(actual[row], refit.predict_proba(X[row : row + 1], estimate=estimate)[0])


@pytest.mark.parametrize("presence", [False, True])
def test_grouped_validation_equals_refit(presence):
    groups, options = np.arange(len(y)) // 10, {"min_df": 3, "presence": presence}
    actual = fit_model(**options).loo_proba(X, y, groups=groups)
    assert_allclose(actual[:10], fit_model(slice(10, None), **options).predict_proba(X[:10]))


@pytest.mark.parametrize(
    ("options", "has_pairs"),
    [
        ({"stop_words": "english", "min_df": 3}, True),
        ({"max_features": 15}, False),
        ({"tokenizer": LengthTokenizer(4)}, False),
    ],
)
def test_calibrated_views_ignore_removed_words(options, has_pairs, tmp_path):
    model = CalibratedNB({"review": Text(**options)}).fit(X, y)
    vocabulary = set(get_vocabulary(model.conjugate_))
    assert vocabulary == set(get_vocabulary(fit_model(**options)))
    token_lists = X["review"].str.lower().str.findall(r"\S+" if "tokenizer" in options else r"\w+")
    reduced = [" ".join(word for word in words if word in vocabulary) for words in token_lists]
    assert_allclose(model.predict_proba(pd.DataFrame({"review": reduced})), model.predict_proba(X))
    terms = model.explain(X[:10]).query("feature == 'review'")["value"].dropna()
    assert {word for term in terms for word in term.split()} <= vocabulary
    assert terms.str.contains(" ").any() == has_pairs
    model.save(tmp_path / "model.bnb")
    loaded = load(tmp_path / "model.bnb", options.get("tokenizer"))
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore:With X_unlabeled", "ignore:The Gibbs chains")
def test_unlabeled_rows_count_for_the_selection():
    family = Text(stop_words="english", min_df=4, max_features=12)
    model = BayesianNB(family).fit(X[:10], y[:10], X_unlabeled=X[10:])
    assert get_vocabulary(model) == get_vocabulary(BayesianNB(family).fit(X, y))


def test_calibrated_unlabeled_views_respect_the_selection():
    texts, labels = generate_reviews(400)
    family = Text(stop_words="english", max_features=30)
    model = CalibratedNB(family).fit(texts[:12], labels[:12], X_unlabeled=texts[12:])
    vocabularies = {tuple(c.info.feature_labels) for c in model.model_.components}
    assert tuple(get_vocabulary(BayesianNB(family).fit(texts, labels))) in vocabularies
    assert len(vocabularies) == 2


@pytest.mark.parametrize(("tokenizer", "cell_type"), [(str.split, str), (split_and_stem, list)])
def test_simulated_rows_have_only_known_words(tokenizer, cell_type):
    model = fit_model(tokenizer=tokenizer, stop_words=["the"], min_df=3)
    simulated, _ = model.simulate_rows(30)
    assert set(map(type, simulated["review"])) == {cell_type}
    assert not model.predict_summary(simulated)["unknown_words"].any()


def test_pymc_model_has_the_selected_words():
    model = fit_model(stop_words="english", min_df=3, max_features=7)
    assert list(model.to_pymc(X, y).coords["word"]) == get_vocabulary(model)


def test_grid_search_sets_the_options():
    grid = {"features__review__min_df": [1, 1.0], "features__review__stop_words": [None, ["of"]]}
    search = GridSearchCV(BayesianNB({"review": Text()}), grid, cv=2).fit(X, y)
    assert search.best_estimator_.features["review"].min_df == 1
    assert len(get_vocabulary(search.best_estimator_)) > 1
    assert Text(min_df=1) != Text(min_df=1.0)


def test_prior_may_name_a_word_that_is_not_selected():
    assert_same_model(fit_model(alpha={"w0s": 5}, min_df=1.0), fit_model(min_df=1.0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_df": 0}, "min_df must be an integer >= 1"),
        ({"min_df": 2.0}, "min_df must be an integer >= 1"),
        ({"min_df": True}, "min_df must be an integer >= 1"),
        ({"min_df": 41}, "leave a word in column 'review'; got 41.*more than 40 of 40 rows"),
        ({"ngram_range": (1, 1001)}, "ngram_range must be two increasing integers from 1 to 1,000"),
        ({"max_features": 0.5}, "max_features must be an integer"),
        ({"vocabulary": 500}, "vocabulary must be a non-empty list of distinct values; got 500"),
        ({"stop_words": "french"}, "stop_words must be 'english'.*got 'french'"),
        ({"stop_words": [1]}, "stop_words must be"),
        ({"stop_words": "english", "analyzer": "char"}, "must be None with analyzer='char'"),
        ({"tokenizer": "split"}, "tokenizer must be a Python function"),
        ({"tokenizer": str.strip}, "must return a list of strings.*str.strip"),
        ({"tokenizer": lambda text: [1]}, r"must return a list of strings; got \[1\]"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        fit_model(**options)


def test_column_is_ignored_until_a_word_reaches_min_df():
    model = BayesianNB({"review": Text(min_df=8)}).partial_fit(X[:4], y[:4])
    assert model.describe().loc["review"].tolist() == ["drop", "no word reaches min_df"]
    assert_same_model(model.partial_fit(X[4:], y[4:]), fit_model(min_df=8))


def test_tokenizer_gets_no_missing_value_or_token_list():
    model = BayesianNB(Text(tokenizer=json.loads)).fit(['["a", ""]', None, ["B"]], [0, 1, 1])
    assert get_vocabulary(model) == ["B", "a"]


def split_without_w7s(text):
    return [word for word in text.split() if word != "w7s"]


@pytest.mark.parametrize("other", [split_and_stem, split_without_w7s])
def test_merge_rejects_another_tokenizer(other):
    with pytest.raises(ValueError, match="column 'review'"):
        fit_model(tokenizer=str.split).merge(fit_model(tokenizer=other))


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [
        (None, r"'str.split' for column 'review'.*load\(path, tokenizer=\.\.\.\)"),
        (partial(re.findall, r"\w+"), "saved with 'str.split' for column 'review'; got 'findall'"),
        (split_without_w7s, "got 'split_without_w7s', whose results differ"),
        (int, "got 'int', whose results differ"),
        ("str.split", "must be a function"),
        ({"title": str.split}, r"\['review'\]; got 'title'"),
    ],
)
def test_load_requires_the_tokenizer(tokenizer, message, tmp_path):
    fit_model(tokenizer=str.split).save(tmp_path / "model.bnb")
    with pytest.raises(ValueError, match=message) as error:
        load(tmp_path / "model.bnb", tokenizer=tokenizer)
    assert "damaged" not in str(error.value)


def test_load_takes_a_tokenizer_for_each_column(tmp_path):
    table, path = X.assign(title=X["review"].str[:12]), tmp_path / "model.bnb"
    tokenizers = {"review": str.split, "title": split_and_stem}
    model = BayesianNB({name: Text(tokenizer=function) for name, function in tokenizers.items()})
    model.fit(table, y).save(path)
    with pytest.raises(ValueError, match=r"column 'title'.*pass a mapping"):
        load(path, tokenizer=str.split)
    loaded = load(path, tokenizers | {"review": lambda text: text.split()})
    assert loaded.features["title"].tokenizer is split_and_stem
    assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    assert_array_equal(clone(loaded).fit(table, y).predict_proba(table), model.predict_proba(table))


def test_load_rejects_a_tokenizer_that_the_model_does_not_use(tmp_path):
    fit_model().save(tmp_path / "model.bnb")
    with pytest.raises(ValueError, match="tokenizer must be None"):
        load(tmp_path / "model.bnb", tokenizer=str.split)


def test_save_rejects_a_tokenizer_that_load_could_not_verify(tmp_path):
    rng = np.random.default_rng(0)
    model = fit_model(tokenizer=lambda text: [word for word in text.split() if rng.random() < 0.5])
    with pytest.raises(ValueError, match="must be deterministic"):
        model.save(tmp_path / "model.bnb")
    model = fit_model(tokenizer=str.split)
    model.features = replace(model.features["review"], tokenizer=split_and_stem)
    with pytest.raises(ValueError, match="with which a column was fitted; got split_and_stem"):
        model.save(tmp_path / "model.bnb")
    assert not list(tmp_path.iterdir())
