"""Fit the mixture model to labelled and unlabelled rows."""

import operator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from scipy.special import bdtr
from sklearn.exceptions import ConvergenceWarning

from bayesnb._utils.caller_warning import warn_caller
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.parallel import map_in_threads, split_rows
from bayesnb._utils.progress import track_progress
from bayesnb.data.batch import Batch
from bayesnb.data.chunks import Chunk
from bayesnb.data.dask import add_optional_values
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.table import Table
from bayesnb.model.batch_sources import BatchSource
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.fitting import build_model
from bayesnb.model.held_out import compute_loo_probabilities
from bayesnb.model.prediction import compute_probabilities
from bayesnb.model.product_scorer import ProductScorer
from bayesnb.model.scorer import mask_unfitted_values
from bayesnb.model.statistics import ModelStatistics
from bayesnb.model.unlabeled_sources import UnlabeledSource
from bayesnb.sampling.fixed_parameters import FixedParameterScorer
from bayesnb.sampling.label_imputations import (
    Imputations,
    compute_responsibilities,
    sample_labels,
)
from bayesnb.sampling.label_mixture import LabelMixture
from bayesnb.sampling.label_sampler import LabelSampler

MAX_R_HAT = 1.2
_CONTRADICTION_LEVEL = 0.05
_MAX_SAMPLE_ROW_COUNT, _MAX_SAMPLE_VALUE_COUNT = 20_000, 5e6
_MIN_IMPUTATION_COUNT, _MAX_IMPUTATION_COUNT = 8, 256
_MAX_STORED_PARAMETER_COUNT = 2**21
_STREAMED_IMPUTATION_COUNT, _STREAMED_SWEEP_COUNT = 32, 8


def fit_label_mixture(
    labeled_source: BatchSource,
    statistics: ModelStatistics,
    X_unlabeled: Any,
    class_alpha: Any,
    class_prior: Any,
    seed: int,
) -> FittedModel | None:
    """Return the model, or None if there are no unlabelled rows.

    `statistics` are those of `labeled_source`.
    """
    statistics = _fix_columns(statistics)
    source = UnlabeledSource.from_components(
        X_unlabeled, statistics.schema, list(statistics.components.values())
    )
    if (unlabeled := source.map_reduce(partial(_count_unlabeled_batch, statistics))) is None:
        return None
    # Its encoders have the categories and words of all rows. Its labels are arbitrary.
    model = build_model(statistics + unlabeled, class_alpha, class_prior, is_complete=True)
    row_count = round(unlabeled.class_counts.sum())
    imputation_count = _select_imputation_count(model)
    labeled = labeled_source.map_reduce(partial(_count_labeled_batch, model), model.schema)
    sample = source.sample_rows(seed, _MAX_SAMPLE_ROW_COUNT, _MAX_SAMPLE_VALUE_COUNT)
    if sample is None or sample.total_row_count != row_count:
        raise _build_unstable_input_error(row_count, sample.total_row_count if sample else 0)
    chunk, rng = model.encode_table(sample.table).to_chunk(), np.random.default_rng(seed)
    # A value that the statistics ignore must not affect the label either.
    chunk = mask_unfitted_values(model.components, chunk)
    if is_streamed := len(chunk) < row_count:
        imputation_count = min(imputation_count, _STREAMED_IMPUTATION_COUNT)
    draws = LabelSampler(model, labeled, chunk, rng).sample_imputations(imputation_count)
    model = draws.model
    repeated = labeled.select_imputations(np.zeros(imputation_count, int))
    counts = _Counts.from_labels(model, chunk, draws.labels, not is_streamed)
    # Each imputation continues as a chain over all rows. Slowly mixing parameters keep some of
    # their wider spread under the sample, so too few sweeps do not make the intervals too narrow.
    sweep_count = _STREAMED_SWEEP_COUNT if is_streamed else 0
    for remaining_count in track_progress(reversed(range(sweep_count)), sweep_count):
        scorer = (repeated + counts.imputations).sample_likelihood(model, rng)
        arguments = model, scorer, int(rng.integers(2**63)), not remaining_count
        counts = source.map_reduce(partial(_impute_batch, *arguments))
        swept_count = round(counts.imputations.class_counts[0].sum()) if counts else 0
        if swept_count != row_count:
            raise _build_unstable_input_error(row_count, swept_count)
    imputations = repeated + counts.imputations
    model = (labeled + counts.expected).build_model(model)
    count_errors = partial(_count_new_errors, labeled.build_model(model), model)
    _warn_if_contradicted(*labeled_source.map_reduce(count_errors, model.schema).counts)
    return replace(
        model,
        components=_mark_unobserved(model, imputations),
        combination=LabelMixture(imputations, labeled.class_counts[0], draws.r_hat),
    )


@dataclass(frozen=True)
class _ErrorCounts:
    counts: np.ndarray
    """The labelled rows that only the mixture misclassifies, and that only the other model does."""

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)


def _count_new_errors(
    supervised: FittedModel, mixture: FittedModel, batch: Batch, _: int
) -> _ErrorCounts:
    """Leave-one-out scores the supervised model, so that it has no advantage."""
    assert isinstance(supervised.scorer, ProductScorer)
    table = mixture.encode_table(mixture.schema.align_table(batch.table))
    row_weights = batch.get_row_weights(mixture.classes)
    was_correct, is_correct = (
        probabilities.argmax(axis=1) == row_weights.class_indices
        for probabilities in (
            compute_loo_probabilities(supervised.scorer, table, row_weights, "predictive", 0),
            compute_probabilities(mixture.scorer, table, "predictive", 0),
        )
    )
    return _ErrorCounts(np.sum([was_correct > is_correct, was_correct < is_correct], axis=1))


def _warn_if_contradicted(added_count: int, removed_count: int) -> None:
    """A one-sided sign test. The posterior is still right, but of a model that does not fit."""
    if bdtr(removed_count, added_count + removed_count, 0.5) < _CONTRADICTION_LEVEL:
        warn_caller(
            f"With X_unlabeled, the model misclassifies {added_count - removed_count:,} more of "
            "the labelled rows than without it, so the clusters of these families do not follow "
            "the labels. Omit X_unlabeled, or use CalibratedNB, which checks that it helps."
        )


def _mark_unobserved(model: FittedModel, imputations: Imputations) -> tuple[Component, ...]:
    """A class lacks a column if it has no values of it in most imputations."""
    components, shape = [], imputations.class_counts.shape
    for component, stacked in zip(
        model.components, imputations.build_components(model), strict=True
    ):
        masks = stacked.posterior.compute_unobserved_mask().reshape(*shape, -1)
        components.append(component.mark_unobserved(masks.mean(axis=0) > 0.5))
    return tuple(components)


def warn_unless_converged(model: FittedModel) -> None:
    assert isinstance(model.combination, LabelMixture)
    if (r_hat := model.combination.r_hat) > MAX_R_HAT:
        warn_caller(
            f"The Gibbs chains for the labels of X_unlabeled disagree: R-hat is {r_hat:.2f}, above "
            f"{MAX_R_HAT}. The model averages over them, which may not be the posterior. Check it "
            "on held-out labels, label more rows, or use CalibratedNB.",
            ConvergenceWarning,
        )


def _build_unstable_input_error(expected_count: int, row_count: int) -> ValueError:
    return ValueError(
        f"X_unlabeled must give the same rows at every call; got {expected_count:,} rows and then "
        f"{row_count:,}. Create the iterator inside the function."
    )


def _fix_columns(statistics: ModelStatistics) -> ModelStatistics:
    """The labelled rows decide the families, so a column without values in them is dropped."""
    statistics = statistics.finalize_families()
    empty_columns = dict.fromkeys(statistics.get_untyped_columns(), "no values")
    return replace(statistics, dropped_columns=statistics.dropped_columns | empty_columns)


def _select_imputation_count(model: FittedModel) -> int:
    parameter_count = model.scorer.parameter_count
    affordable = _MAX_STORED_PARAMETER_COUNT / parameter_count
    count = 1 << int(np.log2(np.clip(affordable, _MIN_IMPUTATION_COUNT, _MAX_IMPUTATION_COUNT)))
    check_available_memory(
        32.0 * count * parameter_count,
        f"{count} imputations of {parameter_count:,} parameters for X_unlabeled",
        "Declare a smaller vocabulary, or use CalibratedNB.",
    )
    return count


def _count_unlabeled_batch(
    statistics: ModelStatistics, table: Table, row_offset: int
) -> ModelStatistics:
    """Assign the rows to the classes in turn."""
    class_count = len(statistics.classes)
    labels = (np.arange(table.row_count) + row_offset % class_count) % class_count
    row_weights = RowWeights(labels.astype(np.int32), np.ones(table.row_count), class_count)
    counted = statistics.compute_batch_statistics(Batch(table, statistics.classes, row_weights))
    return replace(counted, dropped_columns=statistics.dropped_columns)


def _count_labeled_batch(model: FittedModel, batch: Batch, _: int) -> Imputations:
    chunk = model.encode_table(model.schema.align_table(batch.table)).to_chunk()
    return Imputations.from_weights(model, chunk, batch.get_row_weights(model.classes))


@dataclass(frozen=True)
class _Counts:
    imputations: Imputations
    expected: Imputations | None
    """Their average, which only the last sweep needs."""

    @classmethod
    def from_labels(
        cls, model: FittedModel, chunk: Chunk, labels: np.ndarray, is_last: bool
    ) -> Self:
        count_labels = partial(Imputations.from_labels, model, chunk, labels)
        return cls(count_labels(), count_labels(is_averaged=True) if is_last else None)

    def __add__(self, other: Self) -> Self:
        expected = add_optional_values(self.expected, other.expected)
        return type(self)(self.imputations + other.imputations, expected)


def _impute_batch(
    model: FittedModel,
    scorer: FixedParameterScorer,
    seed: int,
    is_last: bool,
    table: Table,
    row_offset: int,
) -> _Counts:
    """Draw labels from variates that depend only on a row's position."""
    encoded, imputation_count = model.encode_table(table), len(scorer.log_class_probabilities)

    def impute_slice(rows: slice) -> _Counts:
        chunk = mask_unfitted_values(model.components, Chunk(encoded, rows))
        generator = np.random.PCG64(seed).advance((row_offset + rows.start) * imputation_count)
        uniforms = np.random.Generator(generator).random((len(chunk), imputation_count)).T
        labels = sample_labels(compute_responsibilities(model, scorer, chunk), uniforms)
        return _Counts.from_labels(model, chunk, labels, is_last)

    # A slice must be worth the statistics that it allocates.
    min_row_count = int(model.scorer.parameter_count / max(encoded.values_per_row, 1))
    values_per_row = encoded.values_per_row + scorer.log_class_probabilities.size
    slices = split_rows(len(encoded), values_per_row, max(min_row_count, 1))
    return reduce(operator.add, map_in_threads(impute_slice, slices))
