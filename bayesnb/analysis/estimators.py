"""Validation and copies of the estimator that an analysis receives as ``model``."""

from collections.abc import Hashable, Mapping
from typing import Any

from sklearn.base import clone

from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.table import Table
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.sampled import SampledNB
from bayesnb.families import Family
from bayesnb.sampling.user_likelihood import ExtendedMixture

type Estimator = BayesianNB | CalibratedNB
_MODEL_METHODS = "fit", "fit_statistics", "predict", "predict_proba", "loo_proba", "log_evidence"


def clone_estimator(model: Any, features: Any) -> Estimator:
    """Return an unfitted copy of ``model``, or ``BayesianNB(features)`` if it is None."""
    if model is None:
        return BayesianNB(features)
    if features is not None:
        raise ValueError("features must be None if model is given. Set features on the model.")
    if isinstance(model, SampledNB):
        raise TypeError(
            "model must be a BayesianNB or a CalibratedNB; got a SampledNB, which cannot be "
            "refitted. To score it, pass it to compare with X_test and y_test."
        )
    if not isinstance(model, BayesianNB | CalibratedNB):
        raise TypeError(
            f"model must be a BayesianNB or a CalibratedNB; got {type(model).__name__}. To score "
            "another classifier, pass it to compare in baselines."
        )
    if getattr(model, "unlabeled_", None):
        raise ValueError(
            "model must not have been fitted with X_unlabeled, because this analysis refits it "
            "without those rows. To analyze its settings, pass sklearn.clone(model)."
        )
    return clone(model)


def build_conjugate_template(model: SampledNB, table: Table) -> BayesianNB:
    """Return an unfitted model of the columns and stated families of `model`, without its draws.

    The group column is categorical. Only a user's log_likelihood can read the other columns of
    `table`, so without one they are dropped.
    """
    fitted = model.get_model()
    indicator_columns: list[Hashable] = []
    features: dict[Any, Any] = {}
    for component in fitted.components:
        if is_indicator(component.info):
            indicator_columns += component.columns
        elif not component.is_inferred and (
            component.info.kind != "categorical" or component.posterior.is_factorized
        ):
            features[tuple(component.columns)] = component.family
    used = {name for c in fitted.components if not is_indicator(c.info) for name in c.columns}
    unused = tuple(name for name in table.column_names if name not in used)
    if unused and not isinstance(fitted.combination, ExtendedMixture):
        features[unused] = "drop"
    return BayesianNB(
        features or None,
        random_state=model.random_state,
        n_jobs=model.n_jobs,
        missing_indicators=indicator_columns or None,
    )


def find_overridden_methods(estimator: Estimator) -> list[str]:
    """Return the fitting and prediction methods that a subclass overrides."""
    base = BayesianNB if isinstance(estimator, BayesianNB) else CalibratedNB
    names = (name for name in _MODEL_METHODS if hasattr(base, name))
    return [name for name in names if getattr(type(estimator), name) is not getattr(base, name)]


def reject_overridden_methods(estimator: Estimator, function_name: str) -> None:
    """Raise TypeError if ``estimator`` overrides a method that ``function_name`` bypasses."""
    if names := find_overridden_methods(estimator):
        raise TypeError(
            f"{function_name} works on sufficient statistics, so model must not override "
            f"{', '.join(names)}; got {type(estimator).__name__}. Score it with learning_curves, "
            "or pass it to compare in baselines."
        )


def validate_conjugate_estimator(estimator: Estimator, function_name: str) -> BayesianNB:
    """Return ``estimator``, or raise TypeError unless it is an unmodified `BayesianNB`."""
    if not isinstance(estimator, BayesianNB):
        raise TypeError(
            f"model must be a BayesianNB for {function_name}; got {type(estimator).__name__}, "
            "which selects its own smoothing, families and column weights. Pass a BayesianNB "
            "with the same parameters, such as its conjugate_."
        )
    reject_overridden_methods(estimator, function_name)
    return estimator


def convert_estimator[Target: Estimator](estimator: Estimator, target: type[Target]) -> Target:
    """Return an unfitted ``target`` with the constructor parameters of ``estimator``."""
    defaults = target().get_params(deep=False)
    parameters = {name: getattr(estimator, name, value) for name, value in defaults.items()}
    indicators = parameters["missing_indicators"]
    if not isinstance(estimator, target) and (indicators is None or isinstance(indicators, str)):
        del parameters["missing_indicators"]  # Each estimator has a default of its own.
    return target(**parameters)


def pin_families(features: Any, expected: BayesianNB, actual: BayesianNB) -> Any:
    """Return ``features`` plus each column that ``actual`` infers differently from ``expected``.

    Other columns stay inferred, because `CalibratedNB` gives a specified column fewer views.
    """
    if features is not None and not isinstance(features, Mapping):
        return features
    pinned = dict(features or {})
    actual_families, expected_families = map(_get_inferred_families, (actual, expected))
    for component in expected.model_.components:
        columns = tuple(
            c for c in component.columns if actual_families.get(c) != expected_families.get(c)
        )
        if columns and component.is_inferred:
            pinned[columns] = component.family
    if dropped_columns := tuple(c for c in actual_families if c not in expected_families):
        pinned[dropped_columns] = "drop"
    return pinned or None


def _get_inferred_families(model: BayesianNB) -> dict[Hashable, Family]:
    components = (component for component in model.model_.components if component.is_inferred)
    return {c: component.family for component in components for c in component.columns}
