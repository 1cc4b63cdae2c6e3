"""A fitted model: one immutable value from which every prediction follows."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from bayesnb._utils.records import Arrays, Record, Registry
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.schema import Schema
from bayesnb.data.table import Table
from bayesnb.families.base import PointEstimate
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component
from bayesnb.model.product_scorer import ProductScorer
from bayesnb.model.scorer import Scorer

COMBINATIONS: Registry[Combination] = Registry("combination")


class Marginals(Protocol):
    """The part of `Posterior` that summarizes each parameter separately."""

    def get_point_estimate(self, estimate: PointEstimate) -> Arrays: ...

    def compute_quantiles(self, level: float) -> Arrays: ...

    def tabulate_parameters(self, parameters: Arrays) -> Arrays: ...


class Combination(ABC):
    """How a model's components are combined into logits."""

    format_key: ClassVar[str]
    has_imputed_labels: ClassVar[bool] = False
    """Whether the components' statistics are expectations over unknown labels."""

    def __init_subclass__(cls) -> None:
        COMBINATIONS.register_class(cls)

    @abstractmethod
    def build_scorer(self, model: FittedModel) -> Scorer: ...

    def get_marginals(self, model: FittedModel, component: Component | None) -> Marginals:
        """Return the posterior of a component's parameters, or of the class probabilities."""
        return component.posterior if component else model.class_prior.build_posterior()

    @abstractmethod
    def to_record(self) -> Record: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, model: FittedModel) -> Self:
        """Validate a record against the classes and components of `model`."""


@dataclass(frozen=True)
class Product(Combination):
    """The components are independent given the class, so their densities multiply."""

    format_key = "product"

    def build_scorer(self, model: FittedModel) -> ProductScorer:
        return ProductScorer(model.class_prior, model.components)

    def to_record(self) -> Record:
        return Record({})

    @classmethod
    def from_record(cls, record: Record, model: FittedModel) -> Self:
        return cls()


@dataclass(frozen=True, eq=False)
class FittedModel:
    schema: Schema
    classes: np.ndarray
    class_prior: ClassPrior
    components: tuple[Component, ...]
    """Their names are unique. Their columns may overlap."""
    dropped_columns: dict[Hashable, str]
    """Why a column is in no component. A column that is absent here too has had no values."""
    combination: Combination = Product()

    @cached_property
    def scorer(self) -> Scorer:
        return self.combination.build_scorer(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "scorer"}

    def encode_table(self, table: Table) -> EncodedTable:
        """Prepare an aligned table for this model's components."""
        return EncodedTable(table, [component.encoder for component in self.components])

    def get_component(self, column: Hashable) -> Component:
        """Return the first component that reads the column, or has an indicator of that label."""
        for component in self.components:
            info = component.info
            if column in info.columns or (is_indicator(info) and column in info.feature_labels):
                return component
        raise ValueError(f"column must be one that the model uses; got {column!r}. See describe().")

    def fix_class_probabilities(self, weights: np.ndarray) -> Self:
        """Return the same likelihoods, with class probabilities in proportion to `weights`."""
        return replace(self, class_prior=replace(self.class_prior, fixed_probabilities=weights))

    def validate_observed_labels(self, operation: str, remedy: str = "") -> None:
        """Raise ValueError if `operation` would treat imputed labels as observed."""
        if self.combination.has_imputed_labels:
            raise ValueError(
                f"{operation} requires a model that was fitted without X_unlabeled, because it "
                "would treat the inferred labels as observed. "
                + (remedy or "Fit the labelled rows alone.")
            )

    def compute_log_marginal_likelihood(self) -> float:
        """Return log p(labels, rows) under the product of the components."""
        terms = (
            float(c.posterior.compute_log_marginal_likelihood().sum()) for c in self.components
        )
        return self.class_prior.compute_log_marginal_likelihood() + sum(terms)
