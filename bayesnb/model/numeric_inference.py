"""Split the inferred numeric columns into identifiers, constants, binary and Gaussian features."""

from collections.abc import Hashable, Mapping

import numpy as np

from bayesnb._utils.arrays import divide_or_default, subtract_and_clip
from bayesnb.data.batch import Batch
from bayesnb.data.encoders import BinaryEncoder, NumericEncoder
from bayesnb.data.number_format import parse_formatted_columns
from bayesnb.data.row_numbers import IntegerSummary, summarize_integer_columns
from bayesnb.families import Bernoulli
from bayesnb.model.component import ComponentStatistics

type IntegerSummaries = dict[Hashable, IntegerSummary]
_IDENTIFIER_REASON = "an identifier: distinct integers that number the rows"


def summarize_integers(numbers: ComponentStatistics, batch: Batch) -> IntegerSummaries:
    """Summarize the batch's columns that may yet prove to be identifiers."""
    assert isinstance(numbers.encoder, NumericEncoder)
    statistics = numbers.statistics
    if (statistics["minimum"] != statistics["minimum"].round()).all():
        return {}
    table = parse_formatted_columns(batch.table, numbers.encoder.formats)
    observed_fractions = statistics["count"].sum(axis=0) / batch.row_weights.class_totals.sum()
    return summarize_integer_columns(
        table, numbers.columns, statistics["minimum"], statistics["maximum"], observed_fractions
    )


def find_identifiers(
    numbers: ComponentStatistics, summaries: Mapping[Hashable, IntegerSummary]
) -> dict[int, str]:
    """Return the feature indices of the identifiers, with the reason."""
    return {
        index: _IDENTIFIER_REASON
        for index, column in enumerate(numbers.columns if summaries else ())
        if column in summaries
        and summaries[column].is_identifier(column, numbers.statistics["maximum"][index])
    }


def find_binary_features(numbers: ComponentStatistics) -> np.ndarray:
    """Return a mask of the features that have at most two values."""
    return numbers.statistics["has_interior_value"] == 0


def convert_to_binary(numbers: ComponentStatistics) -> ComponentStatistics:
    """Derive the counts of each feature's two values from its mean."""
    low, high = numbers.statistics["minimum"], numbers.statistics["maximum"]
    count, mean = numbers.statistics["count"], numbers.statistics["mean"]
    other_fractions = divide_or_default(
        np.stack([mean - low, high - mean], axis=-1), (high - low)[:, None]
    )
    counts = subtract_and_clip(count[..., None], count[..., None] * other_fractions)
    # An offset leaves rounding error in the mean, which must not hide that counts are integers.
    counts = np.where(np.abs(counts - counts.round()) < 1e-6 * counts, counts.round(), counts)
    encoder = BinaryEncoder(numbers.encoder, low, high)
    statistics = {"count": counts.reshape(len(count), -1)}
    return ComponentStatistics("binary", Bernoulli(), encoder, statistics, True, "two values")
