"""Inputs for the speed benchmarks, each with a bayesnb model and a scikit-learn baseline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OrdinalEncoder

import bayesnb
from bayesnb import BayesianNB, Bernoulli, Binned, Categorical, Multinomial, Poisson
from benchmarks.datasets import load_newsgroups

MILLION = 1_000_000


@dataclass(frozen=True)
class Workload:
    model: Any
    baseline: Any
    X: Any
    y: Any
    X_test: Any = None

    @property
    def prediction_input(self) -> Any:
        return self.X if self.X_test is None else self.X_test


type WorkloadFactory = Callable[[], Workload]


class MixedBaseline:
    """GaussianNB and CategoricalNB combined, for numbers and strings with missing values."""

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        self.numeric_columns = list(X.select_dtypes("number"))
        self.string_columns = list(X.columns.drop(self.numeric_columns))
        self.imputer, self.encoder = SimpleImputer(), OrdinalEncoder(encoded_missing_value=-1)
        numbers = self.imputer.fit_transform(X[self.numeric_columns])
        codes = self.encoder.fit_transform(X[self.string_columns]) + 1
        self.gaussian = GaussianNB().fit(numbers, y)
        self.categorical = CategoricalNB().fit(codes, y)
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        numbers = self.imputer.transform(X[self.numeric_columns])
        codes = self.encoder.transform(X[self.string_columns]) + 1
        logits = self.gaussian.predict_joint_log_proba(numbers)
        logits += self.categorical.predict_joint_log_proba(codes)
        return softmax(logits - self.categorical.class_log_prior_, axis=1)


def _sample_labels(row_count: int, class_count: int) -> tuple[np.random.Generator, np.ndarray]:
    rng = np.random.default_rng(row_count + class_count)
    return rng, rng.integers(class_count, size=row_count)


def _sample_counts(
    row_count: int,
    class_count: int,
    column_count: int = 20,
    trial_count: int = 9,
    max_probability: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    rng, y = _sample_labels(row_count, class_count)
    probabilities = rng.uniform(0, max_probability, (class_count, column_count))
    return rng.binomial(trial_count, probabilities[y]), y


def make_gaussian(
    row_count: int = MILLION, column_count: int = 50, class_count: int = 10
) -> Workload:
    rng, y = _sample_labels(row_count, class_count)
    X = rng.standard_normal((row_count, column_count))
    X += rng.normal(0, 0.3, (class_count, column_count))[y]
    return Workload(BayesianNB(), GaussianNB(), X, y)


def make_multivariate_gaussian(row_count: int = MILLION) -> Workload:
    independent = make_gaussian(row_count, column_count=20)
    X = independent.X @ np.linalg.cholesky((np.eye(20) + 1) / 2).T
    model = BayesianNB(bayesnb.MultivariateGaussian())
    return Workload(model, QuadraticDiscriminantAnalysis(), X, independent.y)


def make_categorical(row_count: int = MILLION, class_count: int = 10) -> Workload:
    X, y = _sample_counts(row_count, class_count)
    return Workload(BayesianNB(Categorical()), CategoricalNB(), X, y)


def make_bernoulli(row_count: int = MILLION, class_count: int = 10) -> Workload:
    X, y = _sample_counts(row_count, class_count, 50, trial_count=1, max_probability=0.3)
    return Workload(BayesianNB(Bernoulli()), BernoulliNB(), X.astype(float), y)


def make_sparse_bernoulli(row_count: int = MILLION, class_count: int = 10) -> Workload:
    dense = make_bernoulli(row_count, class_count)
    return replace(dense, X=sparse.csr_array(dense.X))


def make_dense_counts(family: Any) -> Workload:
    return Workload(BayesianNB(family), MultinomialNB(), *_sample_counts(MILLION, 10))


def make_binned() -> Workload:
    discretizer = KBinsDiscretizer(10, encode="ordinal", quantile_method="averaged_inverted_cdf")
    baseline, data = make_pipeline(discretizer, CategoricalNB()), make_gaussian(column_count=20)
    return Workload(BayesianNB(Binned()), baseline, data.X, data.y)


@cache
def make_raw_text() -> Workload:
    X_train, X_test, y_train, _ = load_newsgroups()
    baseline = make_pipeline(CountVectorizer(), MultinomialNB())
    return Workload(BayesianNB(), baseline, X_train.tolist(), y_train, X_test.tolist())


def make_text_subset(tenth_count: int) -> Workload:
    text, rows = make_raw_text(), slice(0, 11_310, 10 // tenth_count)
    return Workload(BayesianNB(), clone(text.baseline), text.X[rows], text.y[rows])


@cache
def make_word_counts(vectorizer_class: Any = CountVectorizer, **options: Any) -> Workload:
    text, vectorizer = make_raw_text(), vectorizer_class(**options)
    X, y = vectorizer.fit_transform(text.X), pd.factorize(text.y)[0]
    return Workload(BayesianNB(), MultinomialNB(), X, y, vectorizer.transform(text.X_test))


def make_regrouped_word_counts(class_count: int) -> Workload:
    """Return the 20 newsgroups merged into fewer classes, or split into more."""
    workload = make_word_counts()
    part_indices = np.arange(len(workload.y)) % max(class_count // 20, 1)
    return replace(workload, y=(workload.y + 20 * part_indices) % class_count)


def make_uniform_words(vocabulary_size: int, words_per_row: int) -> Workload:
    """Return uniformly random words, the worst case for the CPU caches."""
    density = words_per_row / vocabulary_size
    X = sparse.random_array((10_000, vocabulary_size), density=density, rng=0, format="csr").ceil()
    return Workload(BayesianNB(Multinomial()), MultinomialNB(), X, np.arange(10_000) % 10)


def make_mixed(row_count: int = MILLION, class_count: int = 10) -> Workload:
    numeric = make_gaussian(row_count, 10, class_count)
    codes = _sample_counts(row_count, class_count, 10)[0]
    categories = pd.array([f"level {i}" for i in range(10)], dtype="str")
    columns = {f"x{j}": numeric.X[:, j] for j in range(10)}
    X = pd.DataFrame(columns | {f"s{j}": categories.take(codes[:, j]) for j in range(10)})
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    return Workload(BayesianNB(), MixedBaseline(), X, numeric.y)


def make_iris() -> Workload:
    X, y = load_iris(return_X_y=True)
    return Workload(BayesianNB(), GaussianNB(), X, y, X[:1])


MAIN_WORKLOADS: dict[str, WorkloadFactory] = {
    "Gaussian, 1M × 50": make_gaussian,
    "Categorical, 1M × 20": make_categorical,
    "Bernoulli, 1M × 50": make_bernoulli,
    "Bernoulli, 1M × 50, sparse": make_sparse_bernoulli,
    "Multinomial, 20 Newsgroups": make_word_counts,
    "Raw text, 20 Newsgroups": make_raw_text,
    "Mixed DataFrame, 1M × 20": make_mixed,
    "Iris, 150 × 4; one row": make_iris,
    "Binned, 1M × 20": make_binned,
    "Multinomial, dense, 1M × 20": partial(make_dense_counts, Multinomial()),
    "Poisson, 1M × 20": partial(make_dense_counts, Poisson()),
}
# The benchmarks also time earlier releases, for comparison, and those lack this family.
if hasattr(bayesnb, "MultivariateGaussian"):
    MAIN_WORKLOADS["Multivariate, 1M × 20"] = make_multivariate_gaussian

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "float32": lambda X: X.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("x"),
}


def _convert_input(factory: WorkloadFactory, conversion_name: str) -> Workload:
    workload, convert = factory(), _CONVERSIONS[conversion_name]
    X_test = None if workload.X_test is None else convert(workload.X_test)
    return replace(workload, X=convert(workload.X), X_test=X_test)


def _convert_labels_to_strings(factory: WorkloadFactory) -> Workload:
    workload = factory()
    return replace(workload, y=np.array([f"class {k}" for k in range(100)])[workload.y])


def iterate_variants() -> Iterator[tuple[str, WorkloadFactory]]:
    """Yield the main workloads with other class counts, input formats and label types."""
    for name, factory, is_synthetic, conversion_names in [
        ("Gaussian", make_gaussian, True, _CONVERSIONS),
        ("Categorical", make_categorical, True, _CONVERSIONS),
        ("Bernoulli", make_bernoulli, True, _CONVERSIONS),
        ("Bernoulli, sparse", make_sparse_bernoulli, True, ["float32"]),
        ("Multinomial, 20 Newsgroups", make_word_counts, False, ["float32"]),
        ("Mixed DataFrame", make_mixed, True, []),
        ("Iris, 150 × 4; one row", make_iris, False, _CONVERSIONS),
    ]:
        if is_synthetic:
            yield f"{name}: 2 classes", partial(factory, class_count=2)
            yield f"{name}: 100 classes, 200,000 rows", partial(factory, 200_000, class_count=100)
        for conversion_name in conversion_names:
            yield f"{name}: {conversion_name}", partial(_convert_input, factory, conversion_name)
        yield f"{name}: string labels", partial(_convert_labels_to_strings, factory)
    name = "Multinomial, 20 Newsgroups"
    for class_count in 2, 5, 100:
        yield f"{name}: {class_count} classes", partial(make_regrouped_word_counts, class_count)
    yield f"{name}: bigrams", partial(make_word_counts, ngram_range=(1, 2), min_df=2)
    yield f"{name}: tf-idf", partial(make_word_counts, TfidfVectorizer)
