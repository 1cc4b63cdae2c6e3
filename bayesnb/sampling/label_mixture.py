"""The posterior given unlabelled rows: a mixture of conjugate posteriors, one for each imputation.

    p(θ | data) = Σ_z p(z | data) p(θ | data, z) ≈ mean over draws z of p(θ | data, z)

The model's own components have the expected statistics, which alone would be too confident.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from bayesnb._kernels.mixtures import compute_log_sum, sample_shifted_logits
from bayesnb._kernels.softmax import normalize_logit_draws
from bayesnb._utils.records import Arrays, ArraySpec, Record, require_format, validate_arrays
from bayesnb.data.chunks import Chunk
from bayesnb.families import Posterior
from bayesnb.families.base import PointEstimate
from bayesnb.model.component import Component
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.fitted_model import Combination, FittedModel, Marginals, Product
from bayesnb.model.generative_model import ClassDistributions, GenerativeModel
from bayesnb.model.product_scorer import ProductScorer
from bayesnb.model.scorer import LogitFunction, Scorer
from bayesnb.model.variates import QuasiRandomVariates
from bayesnb.model.wilson_hilferty import compute_coefficients
from bayesnb.sampling.draws import select_thinned_indices
from bayesnb.sampling.fixed_parameters import FixedParameterScorer
from bayesnb.sampling.label_imputations import Imputations
from bayesnb.sampling.mixture import MixtureScorer

_MAX_EXPLAINED_IMPUTATION_COUNT = 32
_BISECTION_COUNT = 16
_COUNT_SPECS = {
    "class_count": ArraySpec(("imputation", "class"), minimum=0),
    "labeled_count": ArraySpec(("class",), minimum=0),
    "r_hat": ArraySpec(("one",), minimum=0),
}


@dataclass(frozen=True, eq=False)
class LabelMixture(Combination):
    """The conjugate model, averaged over draws of the missing labels."""

    format_key = "label_mixture"
    has_imputed_labels = True

    imputations: Imputations
    """Of the labelled and the unlabelled rows together."""
    labeled_counts: np.ndarray
    r_hat: float

    def build_scorer(self, model: FittedModel) -> LabelMixtureScorer:
        expected = replace(model, combination=Product())
        return LabelMixtureScorer(model.class_prior, model.components, expected, self.imputations)

    def get_marginals(self, model: FittedModel, component: Component | None) -> Marginals:
        if component:
            return _get_mixture_marginals(self.imputations, model, component)
        counts, expected = self.imputations.class_counts, model.class_prior.build_posterior()
        posterior = expected.select_classes(np.zeros(len(counts), int))
        return _MixtureMarginals(
            expected, posterior.with_statistics({"count": counts}), len(counts)
        )

    def summarize_fit(self) -> dict[str, float]:
        return {
            "rows": round(self.imputations.class_counts[0].sum() - self.labeled_counts.sum()),
            "weight": 1.0,
            "imputations": len(self.imputations),
            "r_hat": self.r_hat,
        }

    def to_record(self) -> Record:
        imputations = self.imputations
        arrays = {
            f"{name}/{statistic}": imputations.statistics[name][statistic]
            for name, family in imputations.families.items()
            for statistic, spec in family.statistics_specs.items()
            if "class" in spec.dims
        }
        counts = imputations.class_counts, self.labeled_counts, np.array([self.r_hat])
        return Record({}, dict(zip(_COUNT_SPECS, counts, strict=True)) | arrays)

    @classmethod
    def from_record(cls, record: Record, model: FittedModel) -> Self:
        require_format(not record.options, f"options must be empty; got {list(record.options)}")
        remaining, sizes = dict(record.arrays), {"class": len(model.classes), "one": 1}
        arrays = {name: remaining.pop(name) for name in _COUNT_SPECS}
        class_counts, labeled_counts, r_hat = validate_arrays(
            arrays, _COUNT_SPECS, sizes, "arrays"
        ).values()
        require_format(len(class_counts), "arrays must have at least one imputation")
        statistics = []
        for component in model.components:
            specs = component.family.statistics_specs
            arrays = {
                name: remaining.pop(f"{component.name}/{name}")
                for name, spec in specs.items()
                if "class" in spec.dims
            }
            sizes = {"class": class_counts.size, **component.info.sizes}
            path = f"arrays.{component.name}"
            statistics.append(validate_arrays(component.statistics | arrays, specs, sizes, path))
        require_format(not remaining, f"arrays must not have {list(remaining)}")
        imputations = Imputations.from_statistics(model, class_counts, statistics)
        for component in imputations.build_components(model):
            component.posterior.validate_arrays()
        return cls(imputations, labeled_counts, float(r_hat[0]))


@dataclass(frozen=True)
class _MixtureMarginals:
    """Its "mle" and "map" estimates are those of the expected statistics, as in EM."""

    expected: Marginals
    stacked: Posterior
    imputation_count: int

    def _split_imputations(self, parameters: Arrays) -> Arrays:
        return {
            name: values.reshape(self.imputation_count, -1, *values.shape[1:])
            for name, values in parameters.items()
        }

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        if estimate != "mean":
            return self.expected.get_point_estimate(estimate)
        means = self._split_imputations(self.stacked.get_point_estimate("mean"))
        return {name: values.mean(axis=0) for name, values in means.items()}

    def compute_quantiles(self, level: float) -> Arrays:
        knots = [
            self._split_imputations(self.stacked.compute_quantiles(shifted_level))
            for shifted_level in ndtr(ndtri(level) + np.array([-1.0, 0.0, 1.0])).tolist()
        ]
        return {name: _solve_quantile([k[name] for k in knots], level) for name in knots[0]}

    def tabulate_parameters(self, parameters: Arrays) -> Arrays:
        return self.expected.tabulate_parameters(parameters)


def _solve_quantile(knots: list[np.ndarray], level: float) -> np.ndarray:
    """Return the quantile of a mixture over the first axis, by bisection.

    Each part's normal score is taken as piecewise linear through `knots`: its quantile at `level`,
    between those at one unit of the score below and above.
    """
    below, quantiles, above = knots
    low, high = quantiles.min(axis=0), quantiles.max(axis=0)
    for _ in range(_BISECTION_COUNT):
        middle = (low + high) / 2
        scales = np.where(middle < quantiles, quantiles - below, above - quantiles)
        with np.errstate(over="ignore"):
            scores = ndtri(level) + (middle - quantiles) / np.maximum(scales, 1e-300)
        is_low = ndtr(scores).mean(axis=0) < level
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return (low + high) / 2


@dataclass(frozen=True, eq=False)
class LabelMixtureScorer(MixtureScorer):
    expected_model: FittedModel
    imputations: Imputations

    @property
    def draw_count(self) -> int:
        return len(self.imputations)

    @cached_property
    def _expected_scorer(self) -> ProductScorer:
        return ProductScorer(self.class_prior, self.components)

    @cached_property
    def _predictive_scorer(self) -> FixedParameterScorer:
        return self.imputations.build_predictive(self.expected_model)

    @cached_property
    def _mean_scorer(self) -> FixedParameterScorer:
        model, distributions = self.expected_model, {}
        for component in self.components:
            marginals = _get_mixture_marginals(self.imputations, model, component)
            means = marginals.get_point_estimate("mean")
            distributions[component.name] = component.posterior.build_distribution(means)
        return FixedParameterScorer(self.class_prior.log_mean[None], self.components, distributions)

    @cached_property
    def _explained_scorers(self) -> list[Scorer]:
        indices = select_thinned_indices(self.draw_count, _MAX_EXPLAINED_IMPUTATION_COUNT)
        return [self.imputations.build_model(self.expected_model, i).scorer for i in indices]

    def compute_raw_draw_logits(self, chunk: Chunk) -> np.ndarray:
        """The weights p(row | imputation) are tempered until none exceeds 1 / √(imputations).

        A long text would otherwise select one imputation, as if its labels were observed.
        """
        logits = self._predictive_scorer.compute_logits(chunk)
        with np.errstate(invalid="ignore", divide="ignore"):
            log_weights = np.maximum(compute_log_sum(logits, 1), -1e300)
            excess = (log_weights.max(axis=0) - log_weights.mean(axis=0)) * 2 / np.log(len(logits))
        if (is_tempered := excess > 1).any():
            tempered = log_weights / np.where(is_tempered, excess, 1.0)
            tempered += compute_log_sum(log_weights, 0) - compute_log_sum(tempered, 0)
            logits += (tempered - log_weights)[:, None]
        return logits

    def compute_point_logits(self, chunk: Chunk, estimate: PointEstimate) -> np.ndarray:
        if estimate == "mean" and self.components:
            return self._mean_scorer.compute_logits(chunk)[0]
        return self._expected_scorer.compute_raw_logits(chunk, estimate)

    def sample_conditional_logits(
        self,
        chunk: Chunk,
        draw_indices: np.ndarray,
        draw_logits: np.ndarray,
        variates: QuasiRandomVariates,
        conditions_on_row: bool,
    ) -> np.ndarray:
        """Around each imputation's predictive, the spread is that of the expected statistics."""
        scorer = self._expected_scorer
        centers = np.ascontiguousarray(draw_logits.T)
        probabilities = np.zeros(centers.shape)
        without_row = with_row = compute_coefficients(scorer.compute_cumulants(chunk, 0.0))
        if conditions_on_row:
            probabilities[:] = centers
            normalize_logit_draws(probabilities, self.class_prior.log_mean)
            with_row = compute_coefficients(scorer.compute_cumulants(chunk, 1.0))
        coefficients = np.stack([without_row.T, with_row.T], axis=2).copy()
        with np.errstate(invalid="ignore"):  # A class may be impossible.
            coefficients[..., 0] -= scorer.compute_logits(chunk).T[..., None]
        logits = np.empty((len(chunk), self.class_count, variates.draw_count))
        sample_shifted_logits(
            centers, probabilities, draw_indices, coefficients, variates.values, logits
        )
        return logits

    def sample_logit_function(self, rng: np.random.Generator, draw_count: int) -> LogitFunction:
        selected = self.imputations.select_imputations(
            rng.integers(self.draw_count, size=draw_count)
        )
        scorer = selected.sample_likelihood(self.expected_model, rng)
        return lambda chunk: scorer.compute_logits(chunk) + self.compute_predictive_offsets(chunk)

    def compute_marginal_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        prior, *parts = self.average_contributions(
            scorer.compute_contributions(chunk) for scorer in self._explained_scorers
        )
        return [prior, *self.attribute_offsets(chunk, parts)]


def _get_mixture_marginals(
    imputations: Imputations, model: FittedModel, component: Component
) -> _MixtureMarginals:
    (stacked,) = imputations.build_components(replace(model, components=(component,)))
    return _MixtureMarginals(component.posterior, stacked.posterior, len(imputations))


@dataclass(frozen=True, eq=False)
class LabelMixtureGenerator(GenerativeModel):
    """Its mean likelihood is that of the expected statistics."""

    @property
    def _imputations(self) -> Imputations:
        assert isinstance(self.model.combination, LabelMixture)
        return self.model.combination.imputations

    def build_predictive(self) -> ClassDistributions:
        scorer = self._imputations.build_predictive(self.model)
        stacked = GenerativeModel(replace(self.model, components=tuple(scorer.components)))
        probabilities = np.exp(scorer.log_class_probabilities)
        return replace(stacked.build_predictive(), class_probabilities=probabilities)

    def sample_likelihood(self, rng: np.random.Generator) -> ClassDistributions:
        index = int(rng.integers(len(self._imputations)))
        generator = GenerativeModel(self._imputations.build_model(self.model, index))
        return generator.sample_likelihood(rng)
