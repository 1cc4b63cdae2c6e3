"""The statistics of a model without some of its training rows."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from bayesnb._utils.arrays import to_python_scalar
from bayesnb._utils.records import Arrays, select_arrays
from bayesnb.data.batch import Batch
from bayesnb.data.column_types import CATEGORY
from bayesnb.data.encoders import CategoryEncoder, Encoder, TextEncoder, TreeEncoder
from bayesnb.data.encoders.missingness import compute_missing_mask
from bayesnb.data.row_weights import RowWeights
from bayesnb.data.schema import Schema
from bayesnb.data.table import Table
from bayesnb.families.removal import COUNT_TOLERANCE, RemovalError, reject_entries, subtract_counts
from bayesnb.model.component import ComponentStatistics, compute_statistics
from bayesnb.model.statistics import ModelStatistics


def remove_batch(statistics: ModelStatistics, batch: Batch) -> ModelStatistics:
    """Invert `ModelStatistics.add_batch`, with the inferred families made final.

    Classes, categories and words that no remaining row has are removed, unless they were declared.

    Parameters
    ----------
    statistics : ModelStatistics
    batch : Batch
        Rows that were counted in `statistics`.

    Returns
    -------
    remaining : ModelStatistics
    """
    if not batch.table.row_count:
        return statistics
    statistics, labels = statistics.finalize_families(), statistics.classes.tolist()
    if unknown := [label for label in batch.classes.tolist() if label not in labels]:
        raise _build_error(f"the class {unknown[0]!r}, which the model does not have")
    for column in statistics.get_untyped_columns():
        if not compute_missing_mask(batch.table, column).all():
            raise _build_error(f"a value in column {column!r}, which had none at fit")
    row_weights = batch.get_row_weights(statistics.classes)
    class_counts = subtract_counts(statistics.class_counts, row_weights.class_totals)
    if (class_counts < 0).any():
        index = class_counts.argmin()
        raise _build_error(
            f"a weight of {row_weights.class_totals[index]:g} in the class {labels[index]!r}, "
            f"which has {statistics.class_counts[index]:g}"
        )
    kept = np.flatnonzero((class_counts > 0) | statistics.has_declared_classes)
    components = {}
    for name, component in statistics.components.items():
        try:
            remaining = _subtract_rows(component, batch.table, row_weights)
            _validate_class_totals(remaining, class_counts)
        except RemovalError as error:
            raise _explain_error(error, component, labels) from None
        arrays = select_arrays(
            remaining.statistics, component.family.statistics_specs, {"class": kept}
        )
        components[name] = _remove_unused_values(replace(remaining, statistics=arrays))
    if not len(kept):
        raise ValueError(
            "remove_rows must leave at least one training row; got all of them. Discard the model."
        )
    return replace(
        statistics,
        schema=_remove_unused_dtype_categories(statistics.schema, components.values()),
        classes=statistics.classes[kept],
        class_counts=class_counts[kept],
        components=components,
        integer_summaries={},  # They contain values of single rows.
    )


def _subtract_rows(
    component: ComponentStatistics, table: Table, row_weights: RowWeights
) -> ComponentStatistics:
    family, encoder, info = component.family, component.encoder, component.info
    extended = encoder.merge(family.fit_encoder(table, info.columns, row_weights, encoder))[0]
    if extended.info.sizes != info.sizes:
        known = set(zip(*encoder.root.info.get_parameter_labels(), strict=True))
        pairs = zip(*extended.root.info.get_parameter_labels(), strict=True)
        new_pairs = (f"{v!r} in column {c!r}" for c, v in pairs if (c, v) not in known)
        raise _build_error(f"{next(new_pairs, 'a value')}, which no training row has")
    part = compute_statistics(family, encoder, table, row_weights)
    return replace(component, statistics=family.remove_statistics(component.statistics, part))


def _validate_class_totals(component: ComponentStatistics, class_counts: np.ndarray) -> None:
    """Reject more values than rows, which removing a row with other missing values leaves."""
    statistics, specs, info = (
        component.statistics,
        component.family.statistics_specs,
        component.info,
    )
    for name, values in statistics.items():
        if (dims := specs[name].dims)[:1] != ("class",) or specs[name].minimum != 0:
            continue
        limits = np.where(class_counts > 0, np.inf, 0.0)
        if name == "count" and info.kind != "tokens":
            # Under `presence`, a word occurs at most once in each document.
            limits = statistics.get("document_weight", class_counts) * (1 + COUNT_TOLERANCE)
            if dims == ("class", "category"):
                offsets = info.category_offsets
                totals = np.pad(values.cumsum(axis=1), [(0, 0), (1, 0)])[:, offsets]
                values, dims = np.diff(totals), ("class", "feature")
                limits += COUNT_TOLERANCE * totals[:, -1]
        reject_entries((limits < values.T).T, dims)


def _remove_unused_values(component: ComponentStatistics) -> ComponentStatistics:
    encoder = component.encoder
    reduced = _build_reduced_encoder(encoder, component.statistics)
    if reduced.info.sizes == encoder.info.sizes:
        return component
    indices = encoder.merge(reduced)[2]
    statistics = select_arrays(component.statistics, component.family.statistics_specs, indices)
    return replace(component, encoder=reduced, statistics=statistics)


def _build_reduced_encoder(encoder: Encoder, statistics: Arrays) -> Encoder:
    """Return the encoder without the learned categories or words that have a count of 0."""
    match encoder:
        case TextEncoder(is_learned=True):
            is_used = statistics["count"].any(axis=0)
            return replace(encoder, vocabulary=tuple(compress(encoder.vocabulary, is_used)))
        case CategoryEncoder(is_learned=True):
            return _select_categories(encoder, statistics["count"].any(axis=0))
        case TreeEncoder(source=CategoryEncoder() as source):
            is_declared = np.repeat(encoder.is_declared, np.diff(source.info.category_offsets))
            is_kept = is_declared | (statistics["value_weight"] > 0)
            return replace(encoder, source=_select_categories(source, is_kept))
    return encoder


def _select_categories(encoder: CategoryEncoder, is_kept: np.ndarray) -> CategoryEncoder:
    masks = np.split(is_kept, encoder.info.category_offsets[1:-1])
    pairs = zip(encoder.categories, masks, strict=True)
    return replace(encoder, categories=[tuple(compress(values, mask)) for values, mask in pairs])


def _remove_unused_dtype_categories(
    schema: Schema, components: Iterable[ComponentStatistics]
) -> Schema:
    """The type of a pandas categorical column lists its categories too."""
    if not any(isinstance(column_type, tuple) for column_type in schema.column_types):
        return schema
    used: dict[Hashable, set[Hashable]] = {}
    for component in components:
        if isinstance(root := component.encoder.root, CategoryEncoder):
            used |= dict(zip(root.columns, map(set, root.categories), strict=True))
    types = list(schema.column_types)
    for index, name in enumerate(schema.column_names):
        if isinstance(column_type := types[index], tuple):
            kept = tuple(value for value in column_type[0] if value in used.get(name, ()))
            types[index] = (kept, column_type[1]) if set(kept) == used.get(name) else CATEGORY
    return replace(schema, column_types=tuple(types))


def _explain_error(
    error: RemovalError, component: ComponentStatistics, labels: list[Hashable]
) -> ValueError:
    info, indices = component.info, error.indices
    column, value = info.columns[0], None
    if "category" in indices:
        column, value = (names[indices["category"]] for names in info.get_parameter_labels())
    elif "feature" in indices and info.is_text:
        value = info.feature_labels[indices["feature"]]
    elif "feature" in indices:
        column = info.columns[indices["feature"]]
    location = f"column {column!r}"
    if "class" in indices:
        location += f" of the class {labels[indices['class']]!r}"
    if error.is_imprecise:
        return ValueError(
            f"remove_rows must leave a variance that float64 resolves; got values in {location} "
            "so far from the others that they hid it. Call fit on the remaining rows."
        )
    if value is None:
        return _build_error(f"values in {location} that its training rows cannot have had")
    return _build_error(f"more of {to_python_scalar(value)!r} in {location} than was fitted")


def _build_error(problem: str) -> ValueError:
    return ValueError(
        f"X and y must be rows that were fitted; got {problem}. Pass the values, labels and "
        "weights as they were at fit."
    )
