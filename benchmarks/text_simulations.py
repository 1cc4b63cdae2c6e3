"""Simulated documents whose true class probabilities are known, and intervals' coverage of them.

python -m benchmarks.text_simulations
"""

from string import ascii_lowercase

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp, softmax

from bayesnb import CalibratedNB, Text

TEXT_KINDS = "multinomial", "bursty", "topics"
TEXT_CASES = (2, 100), (2, 1000), (2, 5000), (4, 1000)
"""Pairs of a class count and a training row count."""

_WORD_COUNT, _MEAN_LENGTH, _TOPICS_PER_CLASS = 1000, 20, 3
_BURST_CONCENTRATION = 30.0


def simulate_documents(rng, kind, class_count, row_count):
    """Return documents, their classes and their true class probabilities.

    Word frequencies follow Zipf's law, with log-normal factors by class. A "multinomial" document
    draws its words independently. A "bursty" one first draws its own frequencies from a Dirichlet
    distribution. A "topics" document first draws one of its class's topics.
    """
    y = rng.integers(class_count, size=row_count)
    topic_count = _TOPICS_PER_CLASS if kind == "topics" else 1
    log_factors = rng.normal(0, 0.6 if kind == "bursty" else 0.35, (class_count, 1, _WORD_COUNT))
    if kind == "topics":
        log_factors = log_factors + rng.normal(0, 0.35, (class_count, topic_count, _WORD_COUNT))
    frequencies = softmax(log_factors - np.log(np.arange(_WORD_COUNT) + 5), axis=-1)
    row_frequencies = frequencies[y, rng.integers(topic_count, size=row_count)]
    if kind == "bursty":
        gammas = rng.gamma(_BURST_CONCENTRATION * row_frequencies)
        row_frequencies = gammas / gammas.sum(axis=1, keepdims=True)
    counts = rng.multinomial(
        1 + rng.poisson(rng.gamma(4, _MEAN_LENGTH / 4, row_count)), row_frequencies
    )
    if kind == "bursty":
        alpha, (rows, columns) = _BURST_CONCENTRATION * frequencies[:, 0].T, counts.nonzero()
        terms = gammaln(alpha[columns] + counts[rows, columns, None]) - gammaln(alpha[columns])
        logits = np.add.reduceat(terms, np.searchsorted(rows, np.arange(row_count)))
    else:
        logits = logsumexp(np.tensordot(counts, np.log(frequencies), (1, 2)), axis=2)
    letters = rng.choice(list(ascii_lowercase), (_WORD_COUNT, 7))
    words = np.array(list(map("".join, letters)), dtype=object)
    documents = [" ".join(rng.permutation(words.repeat(row))) for row in counts]
    return documents, y, softmax(logits, axis=1)


def measure_text_coverage(repeat_count=10, seed=0, test_row_count=200):
    """Return kinds × cases: how often CalibratedNB's 90% intervals cover the true probability."""
    records = []
    for kind in TEXT_KINDS:
        for class_count, row_count in TEXT_CASES:
            rng, case = np.random.default_rng(seed), f"{class_count} classes, {row_count} rows"
            train, test = slice(row_count), slice(row_count, None)
            for _ in range(repeat_count):
                X, y, expected = simulate_documents(
                    rng, kind, class_count, row_count + test_row_count
                )
                model = CalibratedNB(Text()).fit(X[train], y[train])
                lower, upper = model.predict_interval(X[test], 0.9)
                coverage = np.mean((lower <= expected[test]) & (expected[test] <= upper))
                records.append((kind, case, coverage))
    results = pd.DataFrame(records, columns=["documents", "case", "coverage"])
    return results.pivot_table("coverage", "documents", "case", sort=False)


if __name__ == "__main__":
    print(measure_text_coverage().round(3).to_string())
