import re
import unicodedata
from collections import Counter

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bayesnb.data.columns import read_documents
from bayesnb.data.tokenization import TokenizerOptions, count_tokens


def count_by_document(documents, analyzer="word", ngram_range=(1, 1), keeps_symbols=True):
    options = TokenizerOptions(analyzer, ngram_range, False, keeps_symbols)
    vocabulary, block = count_tokens(documents, options)
    counters = [Counter() for _ in documents]
    for row, index, count in zip(block.row_indices, block.indices, block.values, strict=True):
        counters[row][vocabulary[index].as_py()] += count
    return counters


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("영화 안 좋아요!", ["영화", "안", "좋아요"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("Café CAFE\u0301 a b_c 42", ["café", "café", "b_c", "42"]),
        ("", []),
    ],
)
def test_spaced_scripts_are_split_into_words(text, expected):
    assert count_by_document([text]) == [Counter(expected)]


def test_word_and_character_ngrams_are_counted():
    expected = {"to": 2, "be": 2, "to be": 2, "be to": 1}
    assert count_by_document(["to be, to be"], ngram_range=(1, 2)) == [expected]
    assert count_by_document(["안녕  하"], "char", (2, 2)) == [{"안녕": 1, "녕 ": 1, " 하": 1}]


@given(st.lists(st.text(), max_size=5))
def test_version_1_tokens_match_reference_implementation(documents):
    def count_reference_tokens(text):
        text = unicodedata.normalize("NFC", text).lower()
        letters = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
        return Counter(word for word in "".join(letters).split(" ") if len(word.encode()) > 1)

    expected = list(map(count_reference_tokens, documents))
    assert count_by_document(documents, keeps_symbols=False) == expected


FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴" + "".join(chr(0xE0000 + ord(letter)) for letter in "gbsct\x7f")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C++, C# or C; F#. c++17 (g++)", ["c++", "c#", "or", "f#", "c++", "17", "g++"]),
        ("issue#12 #tag a+b x+++ 1++ a++b c## page#top", ["issue", "12", "tag", "page", "top"]),
        ("good👍🏽👍bad 😀😀", ["good", "👍🏽", "👍", "bad", "😀", "😀"]),
        (f"{FAMILY}{SCOTLAND}🇫🇷🇩🇪", [FAMILY, SCOTLAND, "🇫🇷", "🇩🇪"]),
        ("\u2764\ufe0f \u2764 so\u2764\ufe0f", ["\u2764", "\u2764", "so", "\u2764"]),
        ("top1\ufe0f\u20e32\u20e3 #\ufe0f\u20e3", ["top", "1\u20e3", "2\u20e3", "#\u20e3"]),
        ("😀\u200dab", ["😀", "ab"]),
    ],
)
def test_emoji_and_language_names_are_tokens(text, expected):
    assert count_by_document([text]) == [Counter(expected)]


def test_emoji_sequence_is_one_character():
    expected = {"ok": 1, f"k{FAMILY}": 1, f"{FAMILY}1\u20e3": 1, "1\u20e3 ": 1, " c": 1, "c#": 1}
    assert count_by_document([f"ok{FAMILY}1\u20e3, C#"], "char", (2, 2)) == [expected]


SYMBOL_PATTERN = re.compile(
    r"[🇫🇷]{2}|[🇫🇷]|[😀🏽](?:🏽|\U000e0067|\u200d😀)*|[1*]?\u20e3|#\u20e3"
    r"|(?:[aé]|1(?!\u20e3))*a\+\+(?![a+])|a#(?![a#])|(?:[aé]|1(?!\u20e3))+"
)


@given(st.lists(st.text("aé1 +#*😀🏽🇫🇷\u200d\u20e3\U000e0067", max_size=12), max_size=4))
@example(["a", "++", "1", "\u20e3", "🇫", "🇷", "a+", "+", "😀\u200d", "😀", "a#\u20e3"])
def test_symbols_match_regular_expression(documents):
    expected = [
        Counter(token for token in SYMBOL_PATTERN.findall(text) if len(token.encode()) > 1)
        for text in documents
    ]
    assert count_by_document(documents) == expected


@given(
    st.lists(st.none() | st.text("aB+# \n") | st.text("aÉ안 ")), st.sampled_from(["word", "char"])
)
def test_arrow_strings_give_the_tokens_of_python_strings(texts, analyzer):
    parts = pd.Series(["Skipped", *texts], dtype="str")[1:], pd.Series(["C++ Code"], dtype="str")
    for column in parts[0], pd.concat(parts):
        actual, expected = (
            count_by_document(read_documents(series), analyzer)
            for series in (column, column.astype(object))
        )
        assert actual == expected
