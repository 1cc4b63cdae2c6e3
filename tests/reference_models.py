"""Each family's generative model in NumPy and SciPy only, as a reference for the library."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import gammaln, softmax

from bayesnb import (
    Bernoulli,
    Binned,
    Categorical,
    Gaussian,
    Hurdle,
    LogNormal,
    Multinomial,
    MultivariateGaussian,
    Poisson,
    Text,
)

WORDS = [f"w{i:02}" for i in range(12)]
TOKEN_COUNT = 5
EDGES = (-1.0, 0.0, 2.0)


class Reference:
    """One class's model. `x` is its training rows, and `theta` has a leading draw axis."""

    columns = ()

    def sample_prior(self, rng, draw_count):
        return self.sample_posterior(rng, np.zeros((0, self.feature_count), int), draw_count)

    @property
    def feature_count(self):
        return len(self.columns)

    def to_frame(self, x):
        return pd.DataFrame(x, columns=self.columns)

    def from_frame(self, frame):
        return frame[list(self.columns)].to_numpy(float)

    def sample_predictive(self, rng, x, row_count):
        return self.sample_rows(rng, self.sample_posterior(rng, x, row_count))

    def count_log_orderings(self, row):
        """Return the log of the number of token sequences that the row stands for."""
        return 0.0


class BernoulliReference(Reference):
    columns, family = ("b0", "b1", "b2"), Bernoulli(alpha=2.0, beta=0.7)

    def sample_posterior(self, rng, x, draw_count):
        return rng.beta(2.0 + x.sum(0), 0.7 + (1 - x).sum(0), (draw_count, 3))

    def sample_rows(self, rng, theta):
        return rng.binomial(1, theta)

    def compute_log_likelihood(self, theta, row):
        return stats.bernoulli.logpmf(row, theta).sum(-1)

    def compute_log_predictive(self, x, row):
        return stats.betabinom.logpmf(row, 1, 2.0 + x.sum(0), 0.7 + (1 - x).sum(0)).sum(-1)


class CategoricalReference(Reference):
    columns, family = ("c0", "c1"), Categorical(alpha=0.5, categories=list("abcd"))

    def sample_prior(self, rng, draw_count):
        return rng.dirichlet([0.5] * 4, (draw_count, 2))

    def sample_posterior(self, rng, x, draw_count):
        alphas = (0.5 + np.bincount(column, minlength=4) for column in x.T)
        return np.stack([rng.dirichlet(alpha, draw_count) for alpha in alphas], 1)

    def sample_rows(self, rng, theta):
        return rng.multinomial(1, theta).argmax(-1)

    def compute_log_likelihood(self, theta, row):
        return np.log(theta[:, [0, 1], row]).sum(-1)

    def compute_log_predictive(self, x, row):
        alphas = [0.5 + np.bincount(column, minlength=4) for column in x.T]
        pairs = zip(np.eye(4)[row], alphas, strict=True)
        return sum(stats.dirichlet_multinomial.logpmf(one_hot, a, 1) for one_hot, a in pairs)

    def to_frame(self, x):
        return super().to_frame(np.array(list("abcd"))[x])

    def from_frame(self, frame):
        return np.searchsorted(list("abcd"), frame[list(self.columns)].to_numpy(str))


class BinnedReference(CategoricalReference):
    columns, family = ("q0", "q1"), Binned(bins=EDGES, alpha=0.5)

    def to_frame(self, x):
        return Reference.to_frame(self, np.array([-3.0, 0.0, 0.5, 9.0])[x])

    def from_frame(self, frame):
        return np.searchsorted(EDGES, Reference.from_frame(self, frame))


class MultinomialReference(Reference):
    columns, family, feature_count = tuple(WORDS), Multinomial(alpha=0.8), len(WORDS)

    def sample_posterior(self, rng, x, draw_count):
        return rng.dirichlet(0.8 + x.sum(0), draw_count)

    def sample_rows(self, rng, theta):
        return rng.multinomial(rng.integers(1, 7, len(theta)), theta)

    def sample_predictive(self, rng, x, row_count):
        return rng.multinomial(TOKEN_COUNT, self.sample_posterior(rng, x, row_count))

    def count_log_orderings(self, row):
        return gammaln(row.sum() + 1) - gammaln(row + 1).sum()

    def compute_log_likelihood(self, theta, row):
        return np.log(theta) @ row

    def compute_log_predictive(self, x, row):
        """Return the probability of the tokens in one order."""
        log_coefficient = MultinomialReference.count_log_orderings(self, row)
        return stats.dirichlet_multinomial.logpmf(row, 0.8 + x.sum(0), row.sum()) - log_coefficient


class TextReference(MultinomialReference):
    columns, family = ("message",), Text(alpha=0.8, vocabulary=WORDS)

    def to_frame(self, x):
        return super().to_frame([" ".join(np.repeat(WORDS, row)) for row in x])

    def from_frame(self, frame):
        return np.column_stack([frame["message"].str.count(word) for word in WORDS])

    def count_log_orderings(self, row):
        return 0.0


class TextPresenceReference(BernoulliReference):
    columns, feature_count = ("note",), 3
    family = Text(alpha=2.0, beta=0.7, presence=True, vocabulary=WORDS[:3])

    def to_frame(self, x):
        return super().to_frame([" ".join(["hi", *np.repeat(WORDS[:3], 2 * row)]) for row in x])

    def from_frame(self, frame):
        return np.column_stack([frame["note"].str.count(word) for word in WORDS[:3]])


class GaussianReference(Reference):
    columns, family = ("g0", "g1"), Gaussian(mean=1.0, kappa=0.5, shape=3.0, scale=2.0)

    def _update_prior(self, x):
        kappa = 0.5 + len(x)
        mean = (0.5 + x.sum(0)) / kappa
        return mean, kappa, 3.0 + len(x) / 2, 2.0 + (0.5 + (x**2).sum(0) - kappa * mean**2) / 2

    def sample_posterior(self, rng, x, draw_count):
        mean, kappa, shape, scale = self._update_prior(x)
        variance = scale / rng.gamma(shape, size=(draw_count, 2))
        return np.stack([rng.normal(mean, np.sqrt(variance / kappa)), np.sqrt(variance)], 1)

    def sample_rows(self, rng, theta):
        return rng.normal(theta[:, 0], theta[:, 1])

    def compute_log_likelihood(self, theta, row):
        return stats.norm.logpdf(row, theta[:, 0], theta[:, 1]).sum(-1)

    def compute_log_predictive(self, x, row):
        mean, kappa, shape, scale = self._update_prior(x)
        return stats.t.logpdf(row, 2 * shape, mean, np.sqrt(scale / shape * (1 + 1 / kappa))).sum()


class MultivariateGaussianReference(Reference):
    """`theta` is draws × (mean, then the covariance's rows) × features."""

    scale = np.array([[6.0, 2.0, -1.0], [2.0, 4.0, 0.5], [-1.0, 0.5, 5.0]])
    columns = ("m0", "m1", "m2")
    family = MultivariateGaussian(mean=1.0, kappa=1.5, degrees_of_freedom=9.0, scale=scale)

    def _update_prior(self, x):
        kappa = 1.5 + len(x)
        mean = (1.5 + x.sum(0)) / kappa
        scale = self.scale + x.T @ x + 1.5 - kappa * np.outer(mean, mean)
        return mean, kappa, 9.0 + len(x), scale

    def sample_posterior(self, rng, x, draw_count):
        mean, kappa, degrees_of_freedom, scale = self._update_prior(x)
        covariance = stats.invwishart(degrees_of_freedom, scale).rvs(max(draw_count, 2), rng)
        covariance = covariance[:draw_count]
        errors = np.matvec(np.linalg.cholesky(covariance / kappa), rng.normal(size=(draw_count, 3)))
        return np.concatenate([(mean + errors)[:, None], covariance], axis=1)

    def sample_rows(self, rng, theta):
        errors = rng.normal(size=(len(theta), 3))
        return theta[:, 0] + np.matvec(np.linalg.cholesky(theta[:, 1:]), errors)

    def compute_log_likelihood(self, theta, row):
        deviation, covariance = row - theta[:, 0], theta[:, 1:]
        distance = np.vecdot(deviation, np.matvec(np.linalg.inv(covariance), deviation))
        return -(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2

    def compute_log_predictive(self, x, row):
        mean, kappa, degrees_of_freedom, scale = self._update_prior(x)
        is_observed, degrees_of_freedom = ~np.isnan(row), degrees_of_freedom - 2
        shape = scale[np.ix_(is_observed, is_observed)] * (1 + 1 / kappa) / degrees_of_freedom
        predictive = stats.multivariate_t(mean[is_observed], shape, degrees_of_freedom)
        return predictive.logpdf(row[is_observed])


class PoissonReference(Reference):
    columns, family = ("p0", "p1"), Poisson(shape=2.0, rate=0.5)

    def sample_posterior(self, rng, x, draw_count):
        return rng.gamma(2.0 + x.sum(0), 1 / (0.5 + len(x)), (draw_count, 2))

    def sample_rows(self, rng, theta):
        return rng.poisson(theta)

    def compute_log_likelihood(self, theta, row):
        return stats.poisson.logpmf(row, theta).sum(-1)

    def compute_log_predictive(self, x, row):
        return stats.nbinom.logpmf(row, 2.0 + x.sum(0), 1 - 1 / (1.5 + len(x))).sum()


class LogNormalReference(GaussianReference):
    columns, family = ("l0", "l1"), LogNormal(mean=1.0, kappa=0.5, shape=3.0, scale=2.0)

    def _update_prior(self, x):
        return super()._update_prior(np.log(x))

    def sample_rows(self, rng, theta):
        return rng.lognormal(theta[:, 0], theta[:, 1])

    def compute_log_likelihood(self, theta, row):
        return stats.lognorm.logpdf(row, theta[:, 1], scale=np.exp(theta[:, 0])).sum(-1)

    def compute_log_predictive(self, x, row):
        return super().compute_log_predictive(x, np.log(row)) - np.log(row).sum()


class HurdleReference(Reference):
    """One column. `theta` is draws × (the probability of zero, then the inner parameters)."""

    def __init__(self, column, inner, shift):
        self.columns, self.inner, self.shift = (column,), inner, shift
        self.family = Hurdle(inner.family, alpha=2.0, beta=3.0)

    def _select_nonzero(self, x):
        """The inner reference has two independent columns, so the column is repeated."""
        return np.repeat(x[x != 0][:, None] - self.shift, 2, axis=1)

    def _expand(self, theta):
        parameters = np.repeat(theta[:, 1:, None], 2, axis=2)
        return parameters[:, 0] if self.shift else parameters

    def sample_posterior(self, rng, x, draw_count):
        inner = self.inner.sample_posterior(rng, self._select_nonzero(x), draw_count)[..., 0]
        zero = rng.beta(2.0 + (x == 0).sum(), 3.0 + (x != 0).sum(), draw_count)
        return np.column_stack([zero, inner])

    def sample_rows(self, rng, theta):
        nonzero = self.inner.sample_rows(rng, self._expand(theta))[:, 0] + self.shift
        return np.where(rng.random(len(theta)) < theta[:, 0], 0, nonzero)[:, None]

    def compute_log_likelihood(self, theta, row):
        if row[0] == 0:
            return np.log(theta[:, 0])
        inner = self.inner.compute_log_likelihood(self._expand(theta), self._select_nonzero(row)[0])
        return np.log1p(-theta[:, 0]) + inner / 2

    def compute_log_predictive(self, x, row):
        zero = (2.0 + (x == 0).sum()) / (5.0 + len(x))
        if row[0] == 0:
            return np.log(zero)
        arguments = self._select_nonzero(x), self._select_nonzero(row)[0]
        return np.log1p(-zero) + self.inner.compute_log_predictive(*arguments) / 2


REFERENCES = {
    "bernoulli": [BernoulliReference()],
    "categorical": [CategoricalReference()],
    "binned": [BinnedReference()],
    "multinomial": [MultinomialReference()],
    "text": [TextReference()],
    "text_presence": [TextPresenceReference()],
    "gaussian": [GaussianReference()],
    "multivariate_gaussian": [MultivariateGaussianReference()],
    "poisson": [PoissonReference()],
    "log_normal": [LogNormalReference()],
    "hurdle": [
        HurdleReference("h0", LogNormalReference(), 0),
        HurdleReference("h1", PoissonReference(), 1),
    ],
}
REFERENCES["mixed"] = [
    REFERENCES[name][0] for name in ("bernoulli", "categorical", "text", "gaussian", "poisson")
]


class Simulation:
    """Parameters drawn from the prior, and training rows drawn from them.

    A row is a tuple with one array for each reference.
    """

    def __init__(self, references, row_count, seed, class_count=3, is_balanced=False):
        self.references, self.class_count = references, class_count
        rng = self.rng = np.random.default_rng(seed)
        self.class_probabilities = rng.dirichlet(np.ones(class_count))
        self.thetas = [reference.sample_prior(rng, class_count) for reference in references]
        self.features = {reference.columns: reference.family for reference in references}
        self.y = np.arange(row_count) % class_count if is_balanced else self._sample_y(row_count)
        self.values = self._sample_values(self.y)
        self.X = self._to_frame(self.values)

    def _sample_y(self, row_count):
        return self.rng.choice(self.class_count, row_count, p=self.class_probabilities)

    def _sample_values(self, y):
        pairs = zip(self.references, self.thetas, strict=True)
        return [reference.sample_rows(self.rng, theta[y]) for reference, theta in pairs]

    def _to_frame(self, values):
        pairs = zip(self.references, values, strict=True)
        return pd.concat([reference.to_frame(x) for reference, x in pairs], axis=1)

    def sample_test_rows(self, row_count):
        """Return new rows as a DataFrame, and as a list."""
        values = self._sample_values(self._sample_y(row_count))
        return self._to_frame(values), list(zip(*values, strict=True))

    def compute_true_probabilities(self, row):
        parts = zip(self.references, self.thetas, row, strict=True)
        log_likelihood = sum(r.compute_log_likelihood(theta, x) for r, theta, x in parts)
        return softmax(np.log(self.class_probabilities) + log_likelihood)

    def compute_log_joint(self, row, label, row_count=None):
        """Return log p(label, row | the first `row_count` training rows)."""
        y = self.y[:row_count]
        log_density = sum(
            reference.compute_log_predictive(x[:row_count][y == label], value)
            for reference, x, value in zip(self.references, self.values, row, strict=True)
        )
        return np.log((1 + (y == label).sum()) / (self.class_count + len(y))) + log_density

    def compute_predictive(self, row):
        return softmax([self.compute_log_joint(row, label) for label in range(self.class_count)])

    def sample_probabilities(self, row, draw_count, conditions_on_row=True):
        """Return draws × classes of class probabilities, by drawing every parameter."""
        labels = self.rng.choice(self.class_count, draw_count, p=self.compute_predictive(row))
        logits = np.zeros((draw_count, self.class_count))
        for label, copy_count in np.ndindex(self.class_count, 2):
            is_selected = ((labels == label) & conditions_on_row) == copy_count
            size, class_size = is_selected.sum(), (self.y == label).sum() + copy_count
            logits[is_selected, label] = np.log(self.rng.gamma(1 + class_size, size=size))
            for reference, x, value in zip(self.references, self.values, row, strict=True):
                observed = np.vstack([x[self.y == label], *[value] * copy_count])
                theta = reference.sample_posterior(self.rng, observed, size)
                logits[is_selected, label] += reference.compute_log_likelihood(theta, value)
        return softmax(logits, axis=1)
