"""Words in fewer than five training rows appear in no plot and no report."""

import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from bayesnb import BayesianNB, CalibratedNB, Multinomial, Text, analysis, compare, plots

RARE_WORDS = "aaronson", "07700900123"


@pytest.fixture(scope="module")
def messages():
    """A name 40 times in one row, a number in four rows, and "voucher" in five."""
    rng, y = np.random.default_rng(0), np.tile(["ham", "spam"], 40)
    vocabulary = {"ham": ["lunch", "home", "call"], "spam": ["prize", "free", "call"]}
    texts = [" ".join(rng.choice(vocabulary[label], 8)) for label in y]
    texts[1] += " aaronson" * 40
    for i in range(1, 11, 2):
        texts[i] += " voucher" + " 07700900123" * 9 * (i < 9)
    return pd.DataFrame({"text": texts}), y


def get_tick_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def find_rare_words(text):
    return [word for word in RARE_WORDS if word[:7] in text]


@pytest.mark.parametrize(
    "family", [Text(), Text(ngram_range=(1, 2)), Text(presence=True)], ids=repr
)
def test_word_plot_omits_rare_words(messages, family):
    frame = analysis.telling_words(BayesianNB({"text": family}).fit(*messages))
    assert frame.loc[[*RARE_WORDS, "voucher"], "document_count"].tolist() == [1, 4, 5]
    labels = get_tick_labels(plots.words(frame[frame["log_ratio"] > 0].iloc[::-1], top=100))
    assert "voucher" in labels and not find_rare_words(str(labels))
    assert get_tick_labels(plots.words(frame.loc[list(RARE_WORDS)])) == []


@pytest.mark.parametrize("estimator", [BayesianNB, CalibratedNB])
def test_explanation_plot_pools_rare_words(messages, estimator):
    X, y = messages
    model = estimator().fit(X, y)
    frame = model.explain(X[:3], "spam", "ham")
    ax = plots.explanation(frame[frame["row"] == 1], top=2)
    labels, evidence = get_tick_labels(ax), ax.collections[1].get_offsets()[:, 0]
    rare_count = 2 if estimator is BayesianNB else 4  # Word pairs are pooled too.
    assert f"({rare_count} rare words)" in labels and not find_rare_words(str(labels))
    log_odds = np.diff(model.predict_log_proba(X)[1]).item()
    assert evidence[:-1].sum() == pytest.approx(log_odds) == evidence[-1]


def test_parameter_plot_omits_rare_words():
    model = BayesianNB(Text()).fit(["hello"] * 9 + ["hello zimmermann"], [0, 1] * 5)
    assert "hello" in plots.parameter(model, 0).get_xlabel()
    with pytest.raises(ValueError, match="one of 'hello' for"):
        plots.parameter(model, 0, "goodbye")


@pytest.mark.parametrize("input_format", ["text", "counts"])
def test_report_omits_rare_words(messages, input_format, tmp_path):
    X, y = messages
    features, index = None, "aaronson " + X["text"]
    if input_format == "counts":
        vectorizer, features = CountVectorizer(), Multinomial()
        counts = vectorizer.fit_transform(X["text"]).toarray()
        X = pd.DataFrame(counts, columns=vectorizer.get_feature_names_out())
    compare(X.set_axis(index), y, features=features).to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    images = "".join(b64decode(image).decode() for image in re.findall('base64,([^"]+)', page))
    assert "voucher" in images
    assert not find_rare_words(page + images)


@pytest.mark.parametrize("estimator", [BayesianNB, CalibratedNB])
@pytest.mark.parametrize(
    "family", [Text(), Text(presence=True), Text(ngram_range=(1, 2))], ids=repr
)
def test_explanation_plot_omits_unseen_words(messages, estimator, family):
    model = estimator({"text": family}).fit(*messages)
    frame = model.explain(pd.DataFrame({"text": ["free prize zimmermann aaronson"]}))
    labels = str(get_tick_labels(plots.explanation(frame, top=100)))
    assert "prize" in labels and "zimmerm" not in labels and not find_rare_words(labels)
