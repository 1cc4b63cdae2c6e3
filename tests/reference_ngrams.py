"""Word pairs, character n-grams and their hashes, as docs/model-files.md specifies them."""

from itertools import pairwise


def list_ngrams(words, kind):
    if kind == "word_pairs":
        return list(map(" ".join, pairwise(words)))
    runs = (
        f" {word} "[start : start + length]
        for word in words
        for length in range(1, 5)
        for start in range(len(word) + 3 - length)
    )
    return [run for run in runs if len(run) > 1 or len(run.encode()) >= 3]


def hash_ngram(ngram):
    state = 0xCBF29CE484222325
    for byte in ngram.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state * 0x9E3779B97F4A7C15 % 2**64 >> 11
