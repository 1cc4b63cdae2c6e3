"""Distributions over rows, one for each class, and formulas that are applied by feature."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayesnb._kernels.variates import sample_positions
from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import Arrays
from bayesnb.data.blocks import Block, InvalidValueError, SparseBlock, to_dense

type WeightDelta = np.ndarray | float
"""Weight of each row to add to each class first, classes × rows. A negative one holds it out."""
type ValueFormula = Callable[[np.ndarray, np.ndarray, WeightDelta, WeightDelta], np.ndarray]
"""From values, their feature indices, the weight added to each class and the weight removed from
all classes, to an array with a leading class axis that is zero for a missing value."""
type WeightedEvaluator = Callable[[np.ndarray, np.ndarray], bool]
"""Adds weighted terms of a dense block to its second argument, and returns whether it could."""
_MEAN_DRAW_COUNT = 256


@dataclass(frozen=True)
class FeatureValues:
    """Log densities, or their three cumulants on a leading axis, for each value of a block.

    Attributes
    ----------
    block : ndarray or SparseBlock
    values : ndarray
        ([3,] classes, features, rows) for a dense block, ([3,] classes, stored values) otherwise.
    implicit_total : ndarray or None
        ([3,] classes, rows): the sum over the values that a sparse block does not store.
    """

    block: Block
    values: np.ndarray
    implicit_total: np.ndarray | None = None

    def sum_by_row(self) -> np.ndarray:
        """Return each row's sum over its features, including those that are not stored."""
        if not isinstance(self.block, SparseBlock):
            return self.values.sum(axis=-2)
        total = self.block.sum_by_row(self.values)
        return total if self.implicit_total is None else total + self.implicit_total

    def select_cumulant(self, index: int) -> FeatureValues:
        """Return the values of the cumulant at `index` on the leading axis."""
        implicit_total = None if self.implicit_total is None else self.implicit_total[index]
        return FeatureValues(self.block, self.values[index], implicit_total)


class Memoized:
    """A cache of derived values, which is left out of pickles."""

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]


class Distribution(Memoized, ABC):
    """p(row | class) for each class. Missing values are marginalized out."""

    is_factorized: ClassVar[bool] = False
    """Whether the features are independent, so that each has a log density of its own."""

    @abstractmethod
    def compute_log_density(self, block: Any) -> np.ndarray:
        """Return the log density of each row under each class.

        Parameters
        ----------
        block : ndarray of shape (row_count, feature_count)
            NaN marks a missing value.

        Returns
        -------
        log_density : ndarray of shape (class_count, row_count)
        """

    def add_log_density(self, block: Any, out: np.ndarray) -> None:
        """Add `compute_log_density` to `out`. A family overrides this to call a kernel."""
        out += self.compute_log_density(block)

    def compute_feature_log_density(self, block: Any) -> FeatureValues:
        """Return the terms of the log density: by default one for the whole block."""
        return FeatureValues(block, self.compute_log_density(block)[:, None])

    def compute_entropy(self, block: Any) -> np.ndarray | None:
        """Return classes × rows: the entropy of the features that each row has, if it is known."""
        return None

    def build_weighted_evaluator(
        self, weights: np.ndarray, estimated: Any
    ) -> WeightedEvaluator | None:
        """Return a kernel for weighted log densities of `estimated`, centered by self's, or None.

        `estimated` is self or a point estimate's distribution, and `weights` is classes × features.
        The kernel's output is classes × features × rows, or classes × 1 × rows for their sum.
        """
        return None

    # Optional hooks for simulation and imputation. Only a likelihood needs them: without them, the
    # predictive is drawn through its parameters.

    def sample_rows(
        self, class_indices: np.ndarray, rng: np.random.Generator, observed: Any = None
    ) -> Block:
        """Draw one row from each of the given classes.

        Parameters
        ----------
        class_indices : ndarray of shape (row_count,)
        rng : Generator
        observed : ndarray of shape (row_count, feature_count), optional
            Values to condition on, with NaN or a negative code for those to draw.

        Returns
        -------
        block : Block of shape (row_count, feature_count)
            Dense if `observed` is given. Its entries at observed values are then ignored.
        """
        raise NotImplementedError(f"{type(self).__name__} must define sample_rows")

    def sample_counts(
        self, class_indices: np.ndarray, totals: np.ndarray, rng: np.random.Generator
    ) -> Block:
        """Draw rows of counts with given totals. It replaces `sample_rows` for "tokens"."""
        raise NotImplementedError(f"{type(self).__name__} must define sample_counts")

    def get_token_probabilities(self, class_indices: np.ndarray) -> np.ndarray:
        """Return the given classes × features of probabilities, to impute counts of "tokens"."""
        raise NotImplementedError(f"{type(self).__name__} must define get_token_probabilities")

    def estimate_rows(self, class_probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Return the conditional mean of each missing number, or the mode of each missing code.

        The default summarizes a fixed set of draws.

        Parameters
        ----------
        class_probabilities : ndarray of shape (row_count, class_count)
        observed : ndarray of shape (row_count, feature_count)
            As for `sample_rows`.

        Returns
        -------
        block : ndarray of shape (row_count, feature_count)
            Its entries at observed values are ignored.
        """
        from scipy.stats import mode

        rng, estimates = np.random.default_rng(0), np.empty_like(observed)
        for rows in split_rows(len(observed), _MEAN_DRAW_COUNT * observed.shape[1]):
            copies = np.repeat(np.arange(rows.stop - rows.start), _MEAN_DRAW_COUNT)
            class_indices = sample_positions(class_probabilities[rows], copies, rng)
            draws = to_dense(self.sample_rows(class_indices, rng, observed[rows][copies]))
            draws = draws.reshape(-1, _MEAN_DRAW_COUNT, observed.shape[1])
            estimates[rows] = draws.mean(1) if observed.dtype.kind == "f" else mode(draws, 1).mode
        return estimates


@dataclass(frozen=True, eq=False)
class FactorizedDistribution(Distribution):
    """A distribution with independent numeric features.

    Parameters
    ----------
    parameters : dict of ndarray
        Each of shape (class_count, feature_count).
    """

    is_factorized = True

    parameters: Arrays

    @abstractmethod
    def compute_value_log_density(self, x: np.ndarray) -> np.ndarray:
        """Return the elementwise log density of `x`, which broadcasts against the parameters."""

    def validate_values(self, block: Block) -> None:
        """Raise InvalidValueError for a value outside the support."""

    def sample_values(self, rng: np.random.Generator) -> np.ndarray:
        """Return one draw for each element of the parameters, which may have any shape."""
        raise NotImplementedError(f"{type(self).__name__} must define sample_values")

    def compute_means(self) -> np.ndarray:
        """Return classes × features of means. The default averages a fixed set of draws."""
        repeated = {
            name: np.broadcast_to(values, (16 * _MEAN_DRAW_COUNT, *values.shape))
            for name, values in self.parameters.items()
        }
        return type(self)(repeated).sample_values(np.random.default_rng(0)).mean(axis=0)

    def sample_rows(
        self, class_indices: np.ndarray, rng: np.random.Generator, observed: Any = None
    ) -> Block:
        # Features × rows, so that each column of the result is contiguous.
        by_row = {name: v.T.take(class_indices, axis=1) for name, v in self.parameters.items()}
        return np.asarray(type(self)(by_row).sample_values(rng), float).T

    def estimate_rows(self, class_probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray:
        return class_probabilities @ self.get_or_compute("means", self.compute_means)

    def select_features(self, feature_indices: np.ndarray) -> FactorizedDistribution:
        """Return the marginal distribution of the features at `feature_indices`."""
        return type(self)({n: v.take(feature_indices, axis=1) for n, v in self.parameters.items()})

    def compute_log_density(self, block: Block) -> np.ndarray:
        return self.compute_feature_log_density(block).sum_by_row()

    def compute_feature_log_density(self, block: Block) -> FeatureValues:
        def compute_values(x: np.ndarray, feature_indices: np.ndarray, *_: Any) -> np.ndarray:
            selected = self.select_features(feature_indices)
            log_density = apply_to_observed(selected.compute_value_log_density, x)
            if (is_undefined := np.isnan(log_density).any(axis=0)).any():
                index = np.broadcast_to(feature_indices, x.shape)[is_undefined][0]
                problem = f"must be in its family's support; got {x[is_undefined][0]}"
                raise InvalidValueError(int(index), problem)
            return log_density

        self.validate_values(block)
        return apply_by_feature(compute_values, block, memo=self, memo_key="log density")


def apply_to_observed(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """Return ``function(x)`` in float64, with zero where x is NaN."""
    is_missing = np.isnan(x)
    values = function(np.where(is_missing, 1.0, x).astype(np.float64, copy=False))
    np.copyto(values, 0.0, where=is_missing)
    return values


def apply_by_feature(
    formula: ValueFormula,
    block: Block,
    weight_delta: WeightDelta = 0.0,
    *,
    memo: Memoized,
    memo_key: Hashable,
) -> FeatureValues:
    """Apply an elementwise formula to a block, without converting a sparse one to dense."""
    if not isinstance(block, SparseBlock):
        deltas = _select_deltas(weight_delta, np.arange(len(block))[None, :])
        feature_indices = np.arange(block.shape[1])[:, None]
        return FeatureValues(
            block, formula(np.ascontiguousarray(block.T), feature_indices, *deltas)
        )

    def get_fill_terms(delta: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the values by feature, and their sum in the form of `_split_infinite`."""

        def compute_terms() -> tuple[np.ndarray, np.ndarray]:
            values = formula(block.fill_values, np.arange(block.shape[1]), delta, 0.0)
            return values, _split_infinite(values).sum(axis=-1)

        key = memo_key, delta, hash(block.fill_values.tobytes())
        return memo.get_or_compute(key, compute_terms) if delta in (-1, 0, 1) else compute_terms()

    added, removed = _select_deltas(weight_delta, block.row_indices)
    if isinstance(weight_delta, np.ndarray):
        distinct_deltas, delta_indices = np.unique(weight_delta, return_inverse=True)
        totals = np.stack([get_fill_terms(delta)[1] for delta in distinct_deltas.tolist()], axis=-1)
        fill_totals = totals[..., np.arange(len(weight_delta))[:, None], delta_indices]
        replaced = formula(block.fill_values[block.indices], block.indices, added, 0.0)
    else:
        fill_terms, totals = get_fill_terms(weight_delta)
        fill_totals, replaced = totals[..., None], fill_terms.take(block.indices, axis=-1)
    if fill_totals[1].any():
        finite_total, infinite_count = fill_totals - block.sum_by_row(_split_infinite(replaced))
        implicit_total = np.where(infinite_count > 0.5, -np.inf, finite_total)
    else:
        implicit_total = fill_totals[0] - block.sum_by_row(replaced)
    stored = formula(block.values, block.indices, added, removed)
    return FeatureValues(block, stored, block.zero_missing_rows(implicit_total))


def add_updated_terms(
    add_terms: Callable[[np.ndarray], None],
    compute_updated: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    weight_delta: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to ([3,] classes, rows), with a formula only where `weight_delta` is not zero.

    A held-out row changes only its own class, so the kernel in `add_terms` serves the others.
    `compute_updated` maps class indices, row indices and their deltas to ([3,] pairs).
    """
    add_terms(terms := np.zeros(out.shape))
    rows, classes = np.nonzero(weight_delta.T)
    if len(rows):
        terms[..., classes, rows] = compute_updated(classes, rows, weight_delta[classes, rows])
    out += terms


def get_held_out_weights(weight_delta: np.ndarray) -> np.ndarray:
    """Return the weight of each row that is removed from all classes together."""
    return np.maximum(-weight_delta.sum(axis=0), 0.0)


def _select_deltas(weight_delta: WeightDelta, rows: np.ndarray) -> tuple[WeightDelta, WeightDelta]:
    if isinstance(weight_delta, np.ndarray):
        return weight_delta[:, rows], get_held_out_weights(weight_delta)[rows]
    return weight_delta, 0.0


def _split_infinite(values: np.ndarray) -> np.ndarray:
    """Separate finite terms from counts of −inf, so that terms can be subtracted."""
    is_infinite = np.isneginf(values)
    return np.stack([np.where(is_infinite, 0.0, values), is_infinite])
