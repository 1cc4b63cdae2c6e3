"""What the two estimators that are fitted to rows share: their parameters and input checks."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.data.dask import is_dask
from bayesnb.data.folds import COPIES
from bayesnb.data.inputs import as_table, as_token_table
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table
from bayesnb.data.targets import read_groups
from bayesnb.estimators.predictor import Predictor
from bayesnb.families import Family
from bayesnb.model.batch_sources import IterableSource
from bayesnb.model.declared_model import build_declared_model
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.missingness import validate_missing_indicators
from bayesnb.persistence.saved_model import SavedModel


class BaseNB(Predictor):
    def __init__(
        self,
        features: Family | Mapping[Any, Family | str] | None = None,
        class_alpha: float | Mapping[Any, float] = 1.0,
        class_prior: Mapping[Any, float] | pd.Series | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        missing_indicators: Sequence[Hashable] | None = None,
    ) -> None:
        self.features = features
        self.class_alpha = class_alpha
        self.class_prior = class_prior
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.missing_indicators = missing_indicators

    def to_saved_model(self) -> SavedModel:
        saved = super().to_saved_model()
        if self.missing_indicators is None:
            return saved
        indicators = {"missing_indicators": validate_missing_indicators(self.missing_indicators)}
        return replace(saved, parameters=saved.parameters | indicators)

    @classmethod
    def from_saved_model(cls, saved: SavedModel) -> Self:
        estimator = super().from_saved_model(saved)
        indicators = validate_missing_indicators(estimator.missing_indicators)
        if estimator.missing_indicators is not None and indicators != "auto":
            estimator.missing_indicators = list(indicators)
        return estimator

    def _get_prior_model(self, classes: Any) -> FittedModel:
        if not hasattr(self, "model_"):
            indicators = validate_missing_indicators(self.missing_indicators)
            columns = () if indicators in (None, "auto") else indicators
            return build_declared_model(
                self.features, classes, self.class_alpha, self.class_prior, columns
            )
        if classes is not None and set(classes) != set(self.classes_.tolist()):
            raise ValueError(
                f"classes must be those of the fit, {self.classes_.tolist()}; got {classes!r}. "
                "For one class, pass label."
            )
        return self._get_generative_estimator().model_

    def _read_training_input(self, X: Any) -> Any:
        reads_tokens = isinstance(self.features, Family) and self.features.reads_text
        return as_token_table(as_table(X)) if reads_tokens and not is_dask(X) else X

    def _build_batch_source(self, batches: Any) -> IterableSource:
        if not callable(batches):
            raise TypeError(
                "batches must be a function that returns a fresh iterator of (X, y) pairs, because "
                f"the data may be read twice; got {type(batches).__name__}."
            )
        return IterableSource(batches)

    def _read_training_rows(
        self, table: Table, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[RowWeights, np.ndarray | None]:
        """Validate the arguments of `loo_proba`."""
        row_weights = self._read_training_weights(table, y, sample_weight)
        is_copies = isinstance(groups, str) and groups == COPIES
        return row_weights, None if is_copies else read_groups(groups, table)

    def _get_families(self) -> dict[str, tuple[Any, Any]]:
        """Return, by parameter name, the key in `features` if it is a mapping, and the family."""
        if not isinstance(self.features, Mapping):
            return {"features": (None, self.features)}
        return {f"features__{key}": (key, family) for key, family in self.features.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and with `deep` the families' as ``features__Name__alpha``."""
        parameters = super().get_params(deep=False)
        for prefix, (_, family) in self._get_families().items() if deep else ():
            options = family.get_options() if isinstance(family, Family) else {}
            parameters |= {prefix: family} | {
                f"{prefix}__{name}": value for name, value in options.items()
            }
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Families are immutable, so a changed one replaces the one given."""
        nested_names = sorted((name for name in params if name.startswith("features__")), key=len)
        super().set_params(**{name: params[name] for name in params.keys() - nested_names})
        for name in nested_names:
            if name not in (known := self.get_params()):
                valid = [other for other in known if other.startswith("features")]
                raise ValueError(f"Invalid parameter {name!r}. The families have {valid}.")
            families = self._get_families()
            prefix, option = (name, "") if name in families else name.rsplit("__", 1)
            key, family = families[prefix]
            family = replace(family, **{option: params[name]}) if option else params[name]
            self.features = (
                {**self.features, key: family} if isinstance(self.features, Mapping) else family
            )
        return self
