"""Labelled rows from the prior or posterior predictive distribution."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from bayesnb._kernels.variates import sample_positions
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.parallel import map_in_threads, split_rows
from bayesnb._utils.progress import track_progress
from bayesnb.data.blocks import to_dense
from bayesnb.data.encoders.base import IndexedValues
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.outputs import DecodedPart, build_decoding, build_table, concatenate_outputs
from bayesnb.families.base import SINGLE_VALUE_REASON
from bayesnb.model.component import Component
from bayesnb.model.generative_model import GenerativeModel, decode_component
from bayesnb.model.statistics import ModelStatistics


def simulate_rows(
    generative: GenerativeModel,
    row_count: int,
    rng: np.random.Generator,
    *,
    class_index: int | None,
    is_joint: bool,
    token_count: int | None,
    statistics: ModelStatistics | None,
) -> tuple[Any, np.ndarray]:
    """Return rows in the form of the training data, and their labels.

    `statistics` has the values of constant columns. See `GenerationMixin` for the rest.
    """
    model, class_count = generative.model, len(generative.model.classes)
    values_per_row = 1 + sum(_count_values(generative, c, token_count) for c in model.components)
    check_available_memory(
        16.0 * row_count * values_per_row, f"{row_count:,} rows", "Pass a smaller row_count."
    )
    source = generative.sample_likelihood(rng) if is_joint else generative.build_predictive()
    probabilities = source.class_probabilities
    if class_index is not None:
        probabilities = np.tile(np.arange(class_count) == class_index, (len(probabilities), 1))
    constants = _find_constants(statistics, model.dropped_columns) if statistics else []

    def simulate_slice(task: tuple[slice, np.random.Generator]) -> tuple[Any, np.ndarray]:
        size, own_rng = task[0].stop - task[0].start, task[1]
        weights = probabilities.astype(float).reshape(1, -1)
        indices = sample_positions(weights, np.zeros(size, np.intp), own_rng).astype(np.intp)
        decoding, missing_masks = build_decoding(model.schema, own_rng), {}
        parts = [_repeat_row(part, size) for part in constants]
        for component in model.components:
            block = generative.sample_block(component, source, indices, own_rng, None, token_count)
            if is_indicator(component.info):
                missing_masks = dict(
                    zip(component.columns, to_dense(block).T % 2 == 1, strict=True)
                )
            else:
                parts.append(decode_component(component, block, decoding))
        return build_table(model.schema, size, parts, missing_masks), indices % class_count

    # Each slice has its own generator, so the result does not depend on the number of threads.
    slices = split_rows(row_count, values_per_row)
    tasks = zip(slices, rng.spawn(len(slices)), strict=True)
    results = track_progress(map_in_threads(simulate_slice, tasks), len(slices))
    tables, class_indices = zip(*results, strict=True)
    return concatenate_outputs(list(tables)), model.classes[np.concatenate(class_indices)]


def _count_values(
    generative: GenerativeModel, component: Component, token_count: int | None
) -> float:
    """Return about how many values a simulated row of the component stores."""
    info = component.info
    if not (info.is_text or generative.model.schema.is_sparse):
        return info.feature_count
    if info.kind == "tokens":
        total = token_count or generative.compute_mean_totals(component).max()
        return total if info.is_text else min(total, info.feature_count)
    is_thresholded = component.encoder.root.info.kind == "continuous"
    is_binary = info.sizes["category"] == 2 * info.feature_count
    if not (info.is_text or (is_binary and is_thresholded and not component.encoder.has_intervals)):
        return info.feature_count
    probabilities = generative.posteriors[component.name].get_point_estimate("mean")["probability"]
    return probabilities[:, 1::2].sum(axis=1).max()


def _find_constants(
    statistics: ModelStatistics, dropped_columns: Mapping[Hashable, str]
) -> list[DecodedPart]:
    """Return one row of the columns that were dropped for having a single value."""
    if SINGLE_VALUE_REASON not in dropped_columns.values():
        return []
    parts = []
    for source in statistics.resolved.components.values():
        columns, categories = source.columns, source.info.categories
        indices = [
            i for i, c in enumerate(columns) if dropped_columns.get(c) == SINGLE_VALUE_REASON
        ]
        if not indices or is_indicator(source.info):
            continue
        values: Any
        if categories is not None:
            values = [IndexedValues(categories[i], np.zeros(1, np.intp)) for i in indices]
        elif (numbers := source.family.get_constant_values(source.statistics)) is not None:
            values = numbers[None, indices]
        else:
            continue
        formats = getattr(source.encoder, "formats", {})
        parts.append(DecodedPart([columns[i] for i in indices], values, formats))
    return parts


def _repeat_row(part: DecodedPart, row_count: int) -> DecodedPart:
    rows, values = np.zeros(row_count, np.intp), part.values
    if isinstance(values, list):
        return DecodedPart(part.columns, [IndexedValues(v.values, rows) for v in values], {})
    return DecodedPart(part.columns, to_dense(values)[rows], part.formats)
