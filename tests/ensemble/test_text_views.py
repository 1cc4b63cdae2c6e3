"""The complement, centroid, word pair and character views. The texts here are model-written."""

from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from bayesnb import CalibratedNB, Multinomial, Text, load
from bayesnb.data.blocks import SparseBlock
from bayesnb.data.encoders import NgramEncoder
from bayesnb.data.encoders.ngrams import NgramOptions
from bayesnb.data.row_weights import RowWeights
from bayesnb.ensemble import text_views
from bayesnb.ensemble.text_cooccurrence import estimate_cooccurrence
from benchmarks.text_simulations import simulate_documents
from tests.reference_ngrams import hash_ngram, list_ngrams

CHARACTER_VIEWS = {"sharp characters", "complement characters", "centroid characters"}


@pytest.fixture(scope="module")
def corpus():
    """Three classes of short texts, of which one is missing, with sample weights."""
    rng, y = np.random.default_rng(0), np.arange(45) % 3
    words = np.array([f"{stem}{end}" for stem in ("walk", "talk", "cook") for end in "sdr"])
    texts = [" ".join(rng.choice(np.roll(words, 3 * k)[:6], rng.integers(5, 9))) for k in y]
    texts[0], texts[1] = f"{texts[0]} zyx", None
    return pd.DataFrame({"text": texts}), y, rng.uniform(0.5, 2, len(y))


@pytest.fixture(scope="module")
def model(corpus):
    return CalibratedNB({"text": Text()}).fit(*corpus)


def get_views(model):
    return {view.info.label: view for view in model.model_.scorer.views}


def encode_block(model, encoder, X):
    with model.encode_input(X) as table:
        return table.to_chunk().get_block(encoder)


def get_pair_counts(texts):
    pairs = (set(list_ngrams(text.split(), "word_pairs")) for text in texts.dropna())
    return Counter(pair for document_pairs in pairs for pair in document_pairs)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.text("abé했\U00020000 ", min_size=1, max_size=6), max_size=5), max_size=4),
    st.sampled_from(["word_pairs", "characters"]),
)
def test_encoder_counts_match_reference(documents, kind):
    hashes = [list(map(hash_ngram, list_ngrams(words, kind))) for words in documents]
    known = sorted({0, *(value for document in hashes for value in document)})[::2]
    block = NgramEncoder("text", NgramOptions(kind), np.array(known, float)).encode_documents(
        documents
    )
    assert block.to_csr().toarray().tolist() == [
        list(map(document.count, known)) for document in hashes
    ]


@pytest.mark.parametrize(
    "label", ["complement words", "centroid words", "word pairs", *sorted(CHARACTER_VIEWS)]
)
def test_held_out_scores_match_recount_without_the_row(label, model, corpus):
    (X, y, weights), view = corpus, get_views(model)[label]
    family, block = view.component.family, encode_block(model, view.component.encoder, X)
    values, weight_matrix = block.to_csr().toarray(), np.eye(3)[y].T * weights
    actual = view.compute_loo_log_densities(block, RowWeights(y, weights, 3))[:, 0]
    alpha_total = family.strength * (weight_matrix @ values).sum() / 3
    alpha_scale = alpha_total / np.sqrt(weights @ values).sum()
    for row in range(len(y)):
        others = np.delete(values, row, 0)
        sums = np.delete(weight_matrix, row, 1) @ others
        is_known = np.count_nonzero(others, axis=0) >= (2 if label == "word pairs" else 1)
        x = values[row, is_known] * 10 / (np.linalg.norm(values[row, is_known]) or 1)
        alpha = alpha_scale * np.sqrt(sums.sum(axis=0))
        if family.scoring == "centroid":
            coefficients = (10 * sums / np.linalg.norm(sums, axis=1, keepdims=True))[:, is_known]
        else:
            sign = -1 if family.scoring == "complement" else 1
            counts = sums if sign > 0 else sums.sum(axis=0) - sums
            totals = counts.sum(axis=1, keepdims=True) + alpha_total
            coefficients = sign * np.log((counts + alpha)[:, is_known] / totals)
        assert_allclose(actual[:, row], coefficients @ x, rtol=1e-8, atol=1e-10)


def test_pairs_of_one_distinct_document_are_not_stored(corpus):
    X, y, _ = corpus
    copied = CalibratedNB({"text": Text()}).fit(pd.concat([X] * 3), np.tile(y, 3))
    expected = {hash_ngram(pair) for pair, n in get_pair_counts(X["text"]).items() if n >= 2}
    assert set(get_views(copied)["word pairs"].component.encoder.root.hashes) == expected


def test_pair_of_two_documents_is_unknown_once_one_is_held_out_with_its_copies():
    texts = ["red apple pie"] * 2 + ["red apple juice"] * 2 + ["blue sky", "green sea"]
    y = np.array([0, 0, 0, 0, 1, 1])
    model = CalibratedNB(Text()).fit(texts, y)
    view = get_views(model)["word pairs"]
    block = encode_block(model, view.component.encoder, texts)
    assert view.compute_loo_log_densities(block, RowWeights(y, np.zeros(6), 2)).any()
    assert not view.compute_loo_log_densities(block, RowWeights(y, np.full(6, 2.0), 2)).any()


def test_word_order_is_learned_unless_dependence_is_false():
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    filler = [" ".join(f"w{i}" for i in rng.integers(40, size=4)) for _ in y]
    texts = [
        f"{prefix} {('dog bites man', 'man bites dog')[k]}"
        for prefix, k in zip(filler, y, strict=True)
    ]
    for dependence, (low, high) in (True, (0.98, 1)), (False, (0.3, 0.7)):
        model = CalibratedNB(Text(), dependence=dependence).fit(texts[:60], y[:60])
        assert low <= model.score(texts[60:], y[60:]) <= high
        has_pairs = model.explain(texts[:5])["value"].str.contains(" ").any()
        assert has_pairs == dependence == ("word pairs" in model.describe())


def test_korean_stems_are_recognized_in_unseen_inflections():
    stems = ["맛있", "친절하", "깨끗하", "훌륭하"], ["맛없", "지저분하", "불편하", "끔찍하"]
    endings = ["네요", "고요", "더라", "지만", "군요", "던데", "다고", "죠", "겠어요", "잖아요"]
    nouns = ["가게가", "음식이", "여기는", "오늘도", "식당은"]
    rng = np.random.default_rng(0)

    def write_messages(own_endings):
        cases = [(s + e, k) for k in (0, 1) for s in stems[k] for e in own_endings]
        return [f"{rng.choice(nouns)} 정말 {word}" for word, _ in cases], [k for _, k in cases]

    model = CalibratedNB().fit(*write_messages(endings[:5]))
    X, y = write_messages(endings[5:])
    assert model.conjugate_.score(X, y) < 0.7 and model.score(X, y) > 0.95
    strongest = model.explain(X[:1]).iloc[0]
    assert (strongest["value"], strongest["document_count"]) == (X[0].split()[-1], 0)


def test_explanation_names_words_and_pairs_and_sums_to_the_log_odds(model, corpus):
    X = pd.DataFrame({"text": ["walks talkd walks walking qqq", None, "", "cookr", "cooks walks"]})
    frame = model.explain(X, 0, 2)
    log_odds = model.predict_log_proba(X) @ [1, 0, -1]
    assert_allclose(frame.groupby("row")["evidence"].sum(), log_odds, atol=1e-10)
    assert (frame["lower"] <= frame["upper"]).all()
    texts = corpus[0]["text"]
    expected = get_pair_counts(texts) + Counter(w for t in texts.dropna() for w in set(t.split()))
    terms = "walks", "talkd", "walking", "walks talkd", "talkd walks"
    first_row = frame[(frame["row"] == 0) & (frame["feature"] == "text")]
    assert dict(first_row[["value", "document_count"]].to_numpy()) == {
        term: expected[term] for term in terms if " " not in term or expected[term] >= 2
    }


def test_missing_and_unknown_texts_are_no_evidence(corpus):
    model = CalibratedNB({"text": Text()}, missing_indicators=[]).fit(*corpus)
    X = pd.DataFrame({"text": [None, "", "qqq vvv"]})
    expected = np.exp(model.model_.class_prior.log_mean)
    assert_allclose(model.predict_proba(X), np.tile(expected, (3, 1)))


def test_batches_dask_token_lists_and_saving_give_the_same_model(model, corpus, tmp_path):
    X, y, weights = corpus
    parts, estimator = (slice(20), slice(20, None)), CalibratedNB({"text": Text()})
    expected = model.predict_proba(X)
    estimator.fit_batches(lambda: ((X[rows], y[rows], weights[rows]) for rows in parts))
    assert_allclose(estimator.predict_proba(X), expected, rtol=1e-6)
    frame = dd.from_pandas(X.assign(y=y, weight=weights), npartitions=3)
    estimator.fit(frame[["text"]], frame["y"], frame["weight"])
    assert_allclose(estimator.predict_proba(X), expected, rtol=1e-6)
    tokens = pd.DataFrame({"text": X["text"].map(str.split, na_action="ignore")})
    assert_allclose(estimator.fit(tokens, y, weights).predict_proba(tokens), expected, rtol=1e-6)
    model.save(tmp_path / "model.bnb")
    assert_allclose(load(tmp_path / "model.bnb").predict_interval(X), model.predict_interval(X))


def test_second_pass_counts_ngrams_outside_the_sample(corpus, monkeypatch):
    X, y, _ = corpus
    monkeypatch.setattr("bayesnb.ensemble.subsample.MAX_ROW_COUNT", 24)
    component = get_views(CalibratedNB({"text": Text()}).fit(X, y))["word pairs"].component
    expected = {hash_ngram(pair): n for pair, n in get_pair_counts(X["text"]).items()}
    hashes = component.encoder.root.hashes
    assert len(hashes) < sum(n >= 2 for n in expected.values())
    assert component.document_counts.tolist() == [expected[value] for value in hashes]


@pytest.mark.parametrize("has_groups", [False, True])
def test_held_out_probabilities_are_at_chance_for_random_labels(has_groups):
    rng = np.random.default_rng(0)
    texts = simulate_documents(rng, "bursty", 1, 40 if has_groups else 120)[0]
    groups = np.arange(120) % len(texts)
    X, y = [f"{texts[g]} row{i}" for i, g in enumerate(groups)], groups % 3
    arguments = {"groups": groups} if has_groups else {}
    model = CalibratedNB(Text()).fit(X, y, **arguments)
    log_loss = -np.log(model.loo_proba(X, y, **arguments)[np.arange(120), y]).mean()
    assert 1.0 < log_loss < 1.3 and 1.0 < model.quality_["log_loss"] < 1.3


@pytest.mark.parametrize(
    "family",
    [Text(ngram_range=(1, 2)), Text(analyzer="char"), Text(vocabulary=["walks", "cookr"])],
    ids=repr,
)
def test_chosen_tokens_get_no_further_ngrams(family, corpus):
    labels = get_views(CalibratedNB({"text": family}).fit(*corpus)).keys()
    assert "centroid words" in labels and not labels & {"word pairs", *CHARACTER_VIEWS}


def test_frequent_words_view_ignores_words_of_under_two_percent_of_rows():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    names = [" ".join(f"n{i}" for i in rng.integers(400, size=6)) for _ in y]
    titles = np.where(rng.random(300) < 0.85, y, 1 - y)
    texts = [f"{('aa', 'bb')[title]} {name}" for title, name in zip(titles, names, strict=True)]
    model = CalibratedNB(Text()).fit(texts, y)
    view = get_views(model)["frequent words"]
    totals = Counter(" ".join(texts).split())
    expected = [totals[word] >= 6 for word in view.component.info.feature_labels]
    assert view.component.encoder.idf_weights.tolist() == expected
    assert model.quality_["accuracy"] > 0.8


def test_sparse_counts_get_complement_and_centroid_views():
    X = sparse.csr_array(np.random.default_rng(0).poisson(0.5, (30, 20)))
    description = CalibratedNB(Multinomial()).fit(X, np.arange(30) % 3).describe()
    assert (description[["complement words", "centroid words"]] > 0).all(axis=None)


def test_budgets_keep_the_most_frequent_pairs_and_drop_characters(corpus, monkeypatch):
    monkeypatch.setattr(text_views, "_MAX_NGRAM_PARAMETER_COUNT", 3 * 30)
    monkeypatch.setattr(text_views, "_MAX_CHARACTER_COUNT", 1000)
    views = get_views(CalibratedNB({"text": Text()}).fit(*corpus))
    counts = np.sort(list(get_pair_counts(corpus[0]["text"]).values()))
    assert views["word pairs"].component.document_counts.tolist() == list(
        counts[counts > counts[-31]]
    )
    assert not views.keys() & CHARACTER_VIEWS


@pytest.mark.parametrize("kind", ["multinomial", "topics"])
def test_cooccurrence_detects_topics_but_not_classes(kind):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    frequencies = rng.dirichlet(np.full(60, 3.0), 4)
    counts = rng.multinomial(30, frequencies[np.arange(2000) % (4 if kind == "topics" else 2)])
    block = SparseBlock.from_dense(counts)
    cooccurrence = estimate_cooccurrence(block, np.eye(2)[y].T @ counts)
    assert cooccurrence == pytest.approx(0.3 if kind == "topics" else 0.0, abs=0.1)


def test_intervals_cover_true_probabilities_and_contain_the_prediction():
    rng, coverages = np.random.default_rng(100), []
    for kind in "multinomial", "bursty", "topics":
        X, y, expected = simulate_documents(rng, kind, 2, 500)
        model = CalibratedNB(Text()).fit(X[:400], y[:400])
        (lower, upper), predicted = (
            model.predict_interval(X[400:], 0.9),
            model.predict_proba(X[400:]),
        )
        assert ((lower <= predicted) & (predicted <= upper)).all()
        coverages.append(np.mean((lower <= expected[400:]) & (expected[400:] <= upper)))
    assert 0.86 < np.mean(coverages) < 0.97


def test_marginal_and_joint_draws_average_to_the_prediction(model, corpus):
    X = corpus[0][:8]
    for joint in False, True:
        draws = model.predict_draws(X, 4000, joint=joint)
        assert_allclose(draws.mean(axis=0), model.predict_proba(X), atol=0.06)
