"""The protocol of a family and of its posterior, with a default for every optional capability."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from bayesnb._utils.arrays import subtract_and_clip
from bayesnb._utils.parallel import split_rows
from bayesnb._utils.records import Arrays, ArraySpecs, Registry, select_arrays
from bayesnb.data.blocks import Block, count_values_per_row
from bayesnb.data.encoders import Encoder, FeatureInfo, NumericEncoder
from bayesnb.data.encoders.base import FeatureKind
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Columns, Table
from bayesnb.families.distribution import (
    Distribution,
    FeatureValues,
    Memoized,
    WeightDelta,
    WeightedEvaluator,
)
from bayesnb.families.links import Link
from bayesnb.families.priors import PriorResolver, validate_prior
from bayesnb.families.removal import subtract_sums
from bayesnb.families.sampling_protocol import (
    ModelBuilder,
    Tensor,
    Tensors,
    VariableSpec,
    get_category_indices,
)
from bayesnb.families.special import compute_tilted_cumulants

type PointEstimate = Literal["mle", "map", "mean"]
type ClosedFormEstimate = Literal["mle", "map", "mean", "predictive"]
type Estimate = Literal["mle", "map", "mean", "averaged", "predictive"]

POINT_ESTIMATES: tuple[PointEstimate, ...] = "mle", "map", "mean"
SINGLE_VALUE_REASON = "a single value"
FAMILIES: Registry[Family] = Registry("family")
_FALLBACK_DRAW_COUNT, _FALLBACK_ROW_COUNT = 1024, 32


def _to_comparable(option: Any) -> Any:
    """Replace arrays, whose ``==`` is elementwise, with tuples and dicts."""
    if isinstance(option, pd.Series | pd.DataFrame):
        return option.to_dict()
    if isinstance(option, np.ndarray | pd.Index):
        option = option.tolist()
    if isinstance(option, Mapping):
        return {key: _to_comparable(value) for key, value in option.items()}
    return tuple(map(_to_comparable, option)) if isinstance(option, list) else option


@dataclass(frozen=True, repr=False, eq=False)
class Family(ABC):
    """A likelihood with its conjugate prior, for a group of columns.

    A subclass is a frozen dataclass whose fields are its options and prior parameters. It declares
    `statistics_specs` and `prior_specs`, and implements `compute_statistics`, `resolve_prior` and
    `compute_posterior`. Everything else has a default.

    Attributes
    ----------
    format_key : str
        The family's name in a model file. Without it, a model cannot be saved.
    statistics_specs, prior_specs : mapping from str to ArraySpec
        The dimensions and ranges of the sufficient statistics and of the resolved prior.
    feature_kinds : tuple of str, default=("continuous",)
        The kinds of encoder output that the family accepts. Loading rejects any other.
    reads_text : bool, default=False
        Whether a list of equally long token lists is one column of documents, and not a table.
    is_tree_node : bool, default=False
        Whether its columns can be parents. It then has the options of `Categorical`.
    likelihood_name : {"normal", "log_normal", "poisson", "multinomial"}, optional
        A feature's distribution within a class, if `check_assumptions` can test it.
    has_zero_mass : bool, default=False
        Whether zero has a probability of its own, so that `likelihood_name` describes the rest.
    """

    format_key: ClassVar[str]
    statistics_specs: ClassVar[ArraySpecs]
    prior_specs: ClassVar[ArraySpecs]
    feature_kinds: ClassVar[tuple[FeatureKind, ...]] = ("continuous",)
    reads_text: ClassVar[bool] = False
    is_tree_node: ClassVar[bool] = False
    likelihood_name: ClassVar[Literal["normal", "log_normal", "poisson", "multinomial"] | None] = (
        None
    )
    has_zero_mass: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        FAMILIES.register_class(cls)
        # `dataclass` would replace inherited methods with ones that fail on an array.
        for name in "__eq__", "__hash__":
            setattr(cls, name, getattr(cls, name))

    def _get_comparison_key(self) -> tuple[Any, ...]:
        return type(self), *map(_to_comparable, self.get_options().values())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Family):
            return NotImplemented
        return self is other or self._get_comparison_key() == other._get_comparison_key()

    def __hash__(self) -> int:
        return hash(type(self))  # An option can be a dict.

    @abstractmethod
    def compute_statistics(self, block: Any, row_weights: RowWeights, info: FeatureInfo) -> Arrays:
        """Compute the sufficient statistics of some rows.

        Parameters
        ----------
        block : ndarray of shape (row_count, feature_count)
            NaN marks a missing value.
        row_weights : RowWeights
            Each row's class index and weight.
        info : FeatureInfo
            The features' kind and labels.

        Returns
        -------
        statistics : dict of ndarray
            As `statistics_specs` declares.
        """

    @abstractmethod
    def resolve_prior(self, statistics: Arrays, resolver: PriorResolver) -> Arrays:
        """Return the prior's arrays, which broadcast to the shapes that `prior_specs` declares."""

    @abstractmethod
    def compute_posterior(self, statistics: Arrays, prior: Arrays, info: FeatureInfo) -> Posterior:
        """Return the posterior of every class."""

    def add_statistics(self, first: Arrays, second: Arrays) -> Arrays:
        """Return the statistics of two sets of rows together."""
        return {name: values + second[name] for name, values in first.items()}

    def subtract_statistics(self, total: Arrays, part: Arrays) -> Arrays:
        """Invert `add_statistics`."""
        return {
            name: subtract_and_clip(values, part[name])
            if self.statistics_specs[name].minimum == 0
            else values - part[name]
            for name, values in total.items()
        }

    def remove_statistics(self, total: Arrays, part: Arrays) -> Arrays:
        """Invert `add_statistics` for `remove_rows`, or raise RemovalError if that is invalid."""
        if type(self).add_statistics is Family.add_statistics:
            return subtract_sums(total, part, self.statistics_specs)
        if type(self).subtract_statistics is Family.subtract_statistics:
            raise NotImplementedError(
                f"remove_rows requires {type(self).__name__} to define subtract_statistics, "
                "because it defines add_statistics."
            )
        return self.subtract_statistics(total, part)

    def split_columns(self, table: Table, columns: Columns) -> list[Columns]:
        """Return the groups of columns that each become a component."""
        return [columns]

    def fit_encoder(
        self, table: Table, columns: Columns, row_weights: RowWeights, previous: Encoder | None
    ) -> Encoder:
        """Return the encoder of a batch. `previous` is that of the earlier batches."""
        return NumericEncoder.from_table(table, columns, previous, accepts_sparse=False)

    def find_unusable_features(
        self, statistics: Arrays, info: FeatureInfo, is_inferred: bool
    ) -> dict[int, str]:
        """Return the indices of the features to drop, with the reasons."""
        return {}

    def select_vocabulary(self, statistics: Arrays) -> np.ndarray | None:
        """Return the indices of the words that the model uses, or None for all.

        The statistics keep the other words, because later batches may change the selection.
        """
        return None

    def get_min_document_weight(self, statistics: Arrays) -> float:
        """Return the weight of rows in which `select_vocabulary` requires a word to occur."""
        return 0.0

    def get_max_feature_count(self) -> int | None:
        """Return the limit on the number of words that `select_vocabulary` returns, if any."""
        return None

    def get_constant_values(self, statistics: Arrays) -> np.ndarray | None:
        """Return each numeric feature's value, for those that are dropped as constant, or None."""
        return None

    def validate_statistics(self, statistics: Arrays, info: FeatureInfo) -> None:  # noqa: B027
        """Raise ValueError if the complete training data cannot give a meaningful model."""

    def describe_statistics(self, statistics: Arrays) -> str:
        """Return a remark on the training data for `describe`, or an empty string."""
        return ""

    def get_parent(self) -> Hashable:
        """Return the column on which this family's columns are conditional, or None."""
        return None

    def describe_column(self, column: Hashable) -> str:
        """Return a remark on one column's role for `describe`, or an empty string."""
        return ""

    @property
    def display_name(self) -> str:
        return type(self).__name__

    def scale_prior(self, prior: Arrays, strength: float) -> Arrays | None:
        """Return a prior with the same center that is worth `strength` times the rows, or None."""
        return None

    def get_options(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def get_prior_names(self) -> list[str]:
        """Return the names of the options that are prior parameters."""
        return [name for name in self.prior_specs if name in self.get_options()]

    def validate_options(self) -> Self:
        """Return a copy with plain, validated options, or raise ValueError."""
        validated = {}
        for name in self.get_prior_names():
            value = getattr(self, name)
            if value is not None or getattr(type(self), name, 0) is not None:
                is_positive = name not in self.prior_specs or self.prior_specs[name].is_positive
                validated[name] = validate_prior(
                    value, f"{type(self).__name__}.{name}", is_positive
                )
        return replace(self, **validated)

    def with_default_prior(self) -> Self:
        """Return a copy whose prior parameters have their default values."""
        names = (name for name in self.get_prior_names() if hasattr(type(self), name))
        return replace(self, **{name: getattr(type(self), name) for name in names})

    def __repr__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        changed = (f"{f.name}={value!r}" for f, value in values if repr(value) != repr(f.default))
        return f"{type(self).__name__}({', '.join(changed)})"


@dataclass(frozen=True, eq=False)
class Posterior(Memoized, ABC):
    """The distribution of a family's parameters, for every class.

    A subclass implements `get_point_estimate`, `sample_parameters`, `build_distribution`,
    `build_predictive` and `compute_log_marginal_likelihood`. Leave-one-out then follows from
    `Family.subtract_statistics`, and credible intervals from posterior draws.

    Attributes
    ----------
    variable_spec : VariableSpec, optional
        Lets components share their variables in trees and PyMC models. By default each component
        has its own, whose names start with the family's class name in snake case.
    strength_name : str, default="strength"
        The name of the prior parameter that `fit_hierarchical` learns.
    """

    variable_spec: ClassVar[VariableSpec | None] = None
    strength_name: ClassVar[str] = "strength"

    family: Family
    statistics: Arrays
    prior: Arrays
    info: FeatureInfo

    @abstractmethod
    def get_point_estimate(self, estimate: PointEstimate) -> Arrays:
        """Return the "mle", "map" or "mean" parameters, each with a leading class axis."""

    @abstractmethod
    def sample_parameters(self, rng: np.random.Generator, draw_count: int) -> Arrays:
        """Return independent draws, each parameter with leading draw and class axes."""

    @abstractmethod
    def build_distribution(self, parameters: Arrays) -> Distribution:
        """Return the likelihood at known parameters, whose class axis may have any length."""

    @abstractmethod
    def build_predictive(self) -> Distribution:
        """Return the posterior predictive distribution."""

    @abstractmethod
    def compute_log_marginal_likelihood(self) -> np.ndarray:
        """Return log p(data | labels), summed over classes, for each independent feature."""

    @property
    def class_count(self) -> int:
        return len(self.count_observations())

    @property
    def is_factorized(self) -> bool:
        """Whether each feature has a log density of its own."""
        return self.get_distribution("predictive").is_factorized

    def count_observations(self) -> np.ndarray:
        """Return the weight of the training values, classes × independent features."""
        if "count" in self.statistics:
            return self.statistics["count"].reshape(len(self.statistics["count"]), -1)
        raise NotImplementedError(
            f'{type(self).__name__} must override count_observations if no statistic is "count".'
        )

    def compute_unobserved_mask(self) -> np.ndarray:
        """Return where `count_observations` is zero."""
        return self.count_observations() == 0

    def get_distribution(self, estimate: ClosedFormEstimate) -> Distribution:
        """Return the predictive, or the likelihood at a point estimate."""
        if estimate not in self._cache:
            self._cache[estimate] = (
                self.build_predictive()
                if estimate == "predictive"
                else self.build_distribution(self.get_point_estimate(estimate))
            )
        return self._cache[estimate]

    def sample_distribution(self, rng: np.random.Generator, draw_count: int) -> Distribution:
        """Return the likelihood at posterior draws, with draws × classes on its class axis."""
        draws = self.sample_parameters(rng, draw_count)
        return self.build_distribution({n: v.reshape(-1, *v.shape[2:]) for n, v in draws.items()})

    def get_marginals(self, class_index: int, position: int) -> dict[str, Any] | None:
        """Return each parameter's marginal at one feature or category as a SciPy distribution."""
        return None

    def compute_quantiles(self, level: float) -> Arrays:
        """Return each parameter's marginal posterior quantile."""
        draws = self.sample_parameters(np.random.default_rng(0), 4 * _FALLBACK_DRAW_COUNT)
        return {name: np.quantile(values, level, axis=0) for name, values in draws.items()}

    def tabulate_parameters(self, parameters: Arrays) -> Arrays:
        """Return the parameters for display, each classes × (features or categories)."""
        return parameters

    def get_prior_centers(self) -> Arrays:
        """Return the prior's central values, in the form of `tabulate_parameters`."""
        return self.tabulate_parameters(self.without_data().get_point_estimate("mean"))

    def get_prior_sample_sizes(self) -> Arrays:
        """Return the prior's worth in observations, for the parameters where it is known."""
        return {}

    def with_statistics(self, statistics: Arrays) -> Posterior:
        """Return the posterior of `statistics` under the same prior."""
        return self.family.compute_posterior(statistics, self.prior, self.info)

    def with_prior(self, prior: Arrays) -> Posterior:
        """Return the posterior of the same statistics under `prior`."""
        return self.family.compute_posterior(self.statistics, prior, self.info)

    def without_data(self) -> Posterior:
        """Return the prior, as a posterior."""
        specs = self.family.statistics_specs
        empty = {n: np.full_like(v, specs[n].fill_value) for n, v in self.statistics.items()}
        return self.with_statistics(empty)

    def select_classes(self, class_indices: np.ndarray) -> Posterior:
        """Return the posterior of the classes at `class_indices`."""
        indices = {"class": class_indices}
        statistics = select_arrays(self.statistics, self.family.statistics_specs, indices)
        prior = select_arrays(self.prior, self.family.prior_specs, indices)
        return self.family.compute_posterior(statistics, prior, self.info)

    def pool_classes(self) -> Posterior:
        """Return one class that has all the data, under the classes' average prior."""
        family, specs = self.family, self.family.statistics_specs
        by_class = (
            select_arrays(self.statistics, specs, {"class": np.array([k])})
            for k in range(self.class_count)
        )
        pooled = next(by_class)
        for statistics in by_class:
            pooled = family.add_statistics(pooled, statistics)
        pooled |= {n: v for n, v in self.statistics.items() if "class" not in specs[n].dims}
        by_class_names = (n for n, spec in family.prior_specs.items() if "class" in spec.dims)
        averages = {name: self.prior[name].mean(axis=0, keepdims=True) for name in by_class_names}
        return family.compute_posterior(pooled, self.prior | averages, self.info)

    def validate_arrays(self) -> None:
        """Raise ValueError if loaded arrays violate a constraint that no `ArraySpec` states."""

    def add_stabilizing_prior(self) -> Posterior:
        """Return the posterior whose log-density variances `CalibratedNB` uses."""
        return self

    def exclude_unseen_values(self) -> Posterior:
        """Return the posterior of a model that does not know the values which no row has."""
        return self

    def compute_feature_loo_log_density(
        self, block: Any, row_weights: RowWeights, estimate: ClosedFormEstimate
    ) -> FeatureValues:
        """Return the log density of training rows, each with its weight removed from its class."""
        result = self.get_distribution(estimate).compute_feature_log_density(block)
        for start in range(0, len(block), _FALLBACK_ROW_COUNT):
            # Each row acts as a class: its own class, less the row.
            rows = np.arange(start, min(start + _FALLBACK_ROW_COUNT, len(block)))
            own_classes = row_weights.class_indices[rows]
            diagonal = np.arange(len(rows))
            separate = RowWeights(diagonal.astype(np.int32), row_weights.weights[rows], len(rows))
            removed = self.family.compute_statistics(block[rows], separate, self.info)
            row_posterior = self.select_classes(own_classes)
            row_posterior = row_posterior.with_statistics(
                self.family.subtract_statistics(row_posterior.statistics, removed)
            )
            values = (
                row_posterior.get_distribution(estimate)
                .compute_feature_log_density(block[rows])
                .values
            )
            result.values[own_classes, :, rows] = values[diagonal, :, diagonal]
        return result

    def add_loo_log_density(
        self, block: Block, row_weights: RowWeights, estimate: ClosedFormEstimate, out: np.ndarray
    ) -> None:
        """Add the row sums of `compute_feature_loo_log_density` to classes × rows."""
        out += self.compute_feature_loo_log_density(block, row_weights, estimate).sum_by_row()

    def compute_feature_cumulants(self, block: Any, weight_delta: WeightDelta) -> FeatureValues:
        """Return three cumulants of log p(x | θ) once each class has `weight_delta` more of x.

        The default weights a fixed set of posterior draws by p(x | θ) ** weight_delta.
        """
        draws = self.get_or_compute(
            "draws",
            lambda: self.sample_distribution(np.random.default_rng(0), _FALLBACK_DRAW_COUNT),
        )
        deltas = np.broadcast_to(weight_delta, (self.class_count, len(block)))
        parts = []
        for start in range(0, max(len(block), 1), _FALLBACK_ROW_COUNT):
            rows = slice(start, start + _FALLBACK_ROW_COUNT)
            values = np.maximum(draws.compute_feature_log_density(block[rows]).values, -1e50)
            values = values.reshape(_FALLBACK_DRAW_COUNT, self.class_count, *values.shape[1:])
            parts.append(compute_tilted_cumulants(values, values * deltas[:, None, rows]))
        return FeatureValues(block, np.concatenate(parts, axis=-1))

    def add_cumulants(self, block: Block, weight_delta: WeightDelta, out: np.ndarray) -> None:
        """Add the row sums of `compute_feature_cumulants` to contiguous 3 × classes × rows."""
        for rows in split_rows(len(block), 4 * self.class_count * count_values_per_row(block)):
            delta = weight_delta[:, rows] if isinstance(weight_delta, np.ndarray) else weight_delta
            out[..., rows] += self.compute_feature_cumulants(block[rows], delta).sum_by_row()

    def build_variance_evaluator(self, factors: np.ndarray) -> WeightedEvaluator | None:
        """Return a kernel that adds the features' variances times classes × features, or None."""
        return None

    # Optional hooks for trees of draws. Their arrays may have leading draw axes.

    def to_variables(self, parameters: Arrays) -> Arrays:
        """Return the parameters in the form that trees and PyMC models contain."""
        return parameters

    def from_variables(self, variables: Arrays) -> Arrays:
        """Invert `to_variables`."""
        return variables

    def find_invalid_variables(self, variables: Arrays) -> dict[str, str]:
        """Return the requirement, such as "> 0", of each variable that violates its support."""
        return {}

    def compute_log_prior(self, variables: Arrays) -> Arrays:
        """Return each variable's log prior density, split into terms of the shape of its draws."""
        return {}

    def mask_unfitted_values(self, block: Any) -> Any:
        """Return training rows with NaN where the statistics ignore them, or `block` itself."""
        return block

    def select_marginal(self, feature_indices: np.ndarray) -> Posterior:
        """Return a posterior whose first features are these, with their marginal distribution.

        It is called only if there is a `variable_spec`.
        """
        info, selected = self.info, feature_indices.tolist()
        indices = {"feature": feature_indices}
        categories = None
        if info.categories is not None:
            indices["category"] = get_category_indices(info, feature_indices)
            categories = [info.categories[index] for index in selected]
        labels = [info.feature_labels[index] for index in selected]
        return self.family.compute_posterior(
            select_arrays(self.statistics, self.family.statistics_specs, indices),
            select_arrays(self.prior, self.family.prior_specs, indices),
            replace(info, feature_labels=labels, categories=categories, is_learned=False),
        )

    # Optional hooks for `to_pymc` and NUTS. They import PyMC themselves.

    @property
    def has_pymc_hooks(self) -> bool:
        return self._overrides_methods("add_pymc_prior", "compute_pymc_log_likelihood")

    def add_pymc_prior(self, builder: ModelBuilder) -> Tensors:
        """Call ``builder.add_variable`` for each parameter, and return the results by parameter."""
        raise NotImplementedError

    def compute_pymc_log_likelihood(self, variables: Tensors) -> Tensor:
        """Return the scalar log likelihood of the training data, from `statistics`."""
        raise NotImplementedError

    def add_pymc_observations(self, builder: ModelBuilder, variables: Tensors, block: Any) -> None:
        """Add the likelihood of some rows. The default, a potential, cannot replicate them."""
        builder.add_potential(self.sum_pymc_log_likelihood(variables, block, builder.row_weights))

    def sum_pymc_log_likelihood(
        self, variables: Tensors, block: Any, row_weights: RowWeights
    ) -> Tensor:
        """Return the scalar log likelihood of some rows, from their statistics."""
        statistics = self.family.compute_statistics(block, row_weights, self.info)
        return self.with_statistics(statistics).compute_pymc_log_likelihood(variables)

    # Optional hooks for `fit_hierarchical`. `strength_indices` has, for each position on the
    # prior's last axis, the index of its strength: one for each column, or one for a vocabulary.

    @property
    def has_hierarchical_hooks(self) -> bool:
        names = "build_hierarchical_prior", "compute_pymc_log_marginal_likelihood"
        return self._overrides_methods(*names)

    def build_hierarchical_prior(
        self, pooling: bool, strength_indices: np.ndarray
    ) -> tuple[Arrays, np.ndarray] | None:
        """Return the prior at strength 1 and each strength's prior median, or None to fix it."""
        return None

    def scale_hierarchical_prior(self, multipliers: Any) -> Arrays:
        """Return the prior with its strength multiplied, by position on its last axis."""
        prior = self.family.scale_prior(self.prior, multipliers)
        if prior is None:
            raise NotImplementedError(f"{type(self.family).__name__} must define scale_prior.")
        return prior

    def compute_pymc_log_marginal_likelihood(
        self, strengths: Tensor, strength_indices: np.ndarray
    ) -> Tensor:
        """Return log p(data | strengths) up to a constant, if `prior` has a strength of 1."""
        raise NotImplementedError

    def build_links(self, group_statistics: Arrays) -> list[Link]:
        """Return the parameters that vary by group, or none if all groups share this posterior.

        The statistics that are by class have a leading group axis.
        """
        return []

    def _overrides_methods(self, *names: str) -> bool:
        return all(getattr(type(self), name) is not getattr(Posterior, name) for name in names)
