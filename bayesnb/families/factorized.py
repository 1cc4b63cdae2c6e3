"""Exact leave-one-out and cumulants for families whose numeric features are independent."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesnb._utils.records import Arrays, select_arrays
from bayesnb.data.blocks import Block, SparseBlock
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.base import ClosedFormEstimate, Posterior
from bayesnb.families.distribution import (
    Distribution,
    FactorizedDistribution,
    FeatureValues,
    WeightDelta,
    add_updated_terms,
    apply_by_feature,
    apply_to_observed,
)


@dataclass(frozen=True, eq=False)
class FactorizedPosterior(Posterior):
    """A posterior whose statistics can be updated elementwise with one weighted value."""

    @abstractmethod
    def update_statistics(self, x: np.ndarray, weight_delta: WeightDelta) -> Arrays:
        """Return the statistics once `weight_delta` of x is added, elementwise."""

    @abstractmethod
    def compute_value_cumulants(self, x: np.ndarray) -> np.ndarray:
        """Return three cumulants of log p(x | θ) on a new first axis, elementwise."""

    @abstractmethod
    def build_loo_predictive(self) -> Distribution:
        """Return a distribution whose kernel scores a row of weight 1 as if held out."""

    def _get_factorized(self, estimate: ClosedFormEstimate) -> FactorizedDistribution:
        distribution = self.get_distribution(estimate)
        assert isinstance(distribution, FactorizedDistribution)
        return distribution

    def _update_posterior(self, x: np.ndarray, weight_delta: WeightDelta) -> FactorizedPosterior:
        if not np.any(weight_delta):
            return self
        return type(self)(
            self.family, self.update_statistics(x, weight_delta), self.prior, self.info
        )

    def _select_indices(self, indices: dict[str, np.ndarray]) -> FactorizedPosterior:
        """Keep this type, which for the logarithms of `LogNormal` is not its family's."""
        statistics = select_arrays(self.statistics, self.family.statistics_specs, indices)
        prior = select_arrays(self.prior, self.family.prior_specs, indices)
        return type(self)(self.family, statistics, prior, self.info)

    def _compute_updated_log_density(
        self, x: np.ndarray, weight_delta: WeightDelta, estimate: ClosedFormEstimate
    ) -> np.ndarray:
        return (
            self._update_posterior(x, weight_delta)
            ._get_factorized(estimate)
            .compute_value_log_density(x)
        )

    def compute_feature_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> FeatureValues:
        if isinstance(block, SparseBlock):

            def compute_values(
                x: np.ndarray, feature_indices: np.ndarray, delta: WeightDelta, _: WeightDelta
            ) -> np.ndarray:
                selected = self._select_indices({"feature": feature_indices})
                compute = selected._compute_updated_log_density
                return apply_to_observed(partial(compute, weight_delta=delta, estimate=estimate), x)

            self._get_factorized(estimate).validate_values(block)
            deltas = -row_weights.weight_matrix
            return apply_by_feature(compute_values, block, deltas, memo=self, memo_key=estimate)
        # Only a row's own class changes.
        result = self.get_distribution(estimate).compute_feature_log_density(block)
        row_posterior = self.select_classes(row_weights.class_indices)
        assert isinstance(row_posterior, FactorizedPosterior)
        deltas = -row_weights.weights[:, None]
        compute = partial(
            row_posterior._compute_updated_log_density, weight_delta=deltas, estimate=estimate
        )
        own_values = apply_to_observed(compute, block)
        result.values[row_weights.class_indices, :, np.arange(len(block))] = own_values
        return result

    def add_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate, out: np.ndarray
    ) -> None:
        if isinstance(block, SparseBlock):
            return super().add_loo_log_density(block, row_weights, estimate, out)
        distribution = self.get_distribution(estimate)
        if estimate == "predictive" and (row_weights.weights == 1).all():
            held_out = self.get_or_compute("loo predictive", self.build_loo_predictive)
            return add_own_class_log_density(distribution, held_out, block, row_weights, out)

        def compute_values(updated: FactorizedPosterior, x: np.ndarray) -> np.ndarray:
            return updated._get_factorized(estimate).compute_value_log_density(x)

        return add_updated_terms(
            partial(distribution.add_log_density, block),
            partial(self._sum_updated_values, compute_values, block),
            -row_weights.weight_matrix,
            out,
        )

    def _sum_updated_values(
        self,
        compute_values: Callable[[FactorizedPosterior, np.ndarray], np.ndarray],
        block: np.ndarray,
        class_indices: np.ndarray,
        row_indices: np.ndarray,
        deltas: np.ndarray,
    ) -> np.ndarray:
        """Sum over the features, for each pair of a class and a row that is added to it."""
        selected = self._select_indices({"class": class_indices})
        return apply_to_observed(
            lambda x: compute_values(selected._update_posterior(x, deltas[:, None]), x),
            block[row_indices],
        ).sum(axis=-1)

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        if isinstance(block, SparseBlock) or not isinstance(weight_delta, np.ndarray):
            return super().add_cumulants(block, weight_delta, out)
        compute_values = type(self).compute_value_cumulants
        return add_updated_terms(
            partial(self.add_cumulants, block, 0.0),
            partial(self._sum_updated_values, compute_values, block),
            weight_delta,
            out,
        )

    def compute_feature_cumulants(self, block: Block, weight_delta: WeightDelta) -> FeatureValues:
        def compute_values(
            x: np.ndarray, feature_indices: np.ndarray, delta: WeightDelta, _: WeightDelta
        ) -> np.ndarray:
            selected = self._select_indices({"feature": feature_indices})
            return apply_to_observed(
                lambda x: selected._update_posterior(x, delta).compute_value_cumulants(x), x
            )

        self._get_factorized("predictive").validate_values(block)
        return apply_by_feature(
            compute_values, block, weight_delta, memo=self, memo_key="cumulants"
        )


def add_own_class_log_density(
    other_classes: Distribution,
    own_class: Distribution,
    block: Block,
    row_weights: RowWeights,
    out: np.ndarray,
) -> None:
    """Add `own_class`'s log density for each row's class, and `other_classes`' for the rest."""
    log_density, own_log_density = np.zeros((2, *out.shape))
    other_classes.add_log_density(block, log_density)
    own_class.add_log_density(block, own_log_density)
    index = row_weights.class_indices, np.arange(len(block))
    log_density[index] = own_log_density[index]
    out += log_density
