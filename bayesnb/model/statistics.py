"""Everything that a model knows of its data. Statistics add, which is how batches are combined."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bayesnb._utils.arrays import sort_labels
from bayesnb._utils.parallel import map_columns
from bayesnb.data.batch import Batch
from bayesnb.data.category_matching import merge_equivalent_categories
from bayesnb.data.encoders import CategoryEncoder, Encoder, NumericEncoder
from bayesnb.data.number_format import NumberFormat
from bayesnb.data.row_numbers import MIN_ROW_COUNT
from bayesnb.data.schema import Schema
from bayesnb.data.table import Columns
from bayesnb.data.targets import get_class_indices, merge_classes
from bayesnb.data.value_counts import ValueCounts
from bayesnb.model.component import ComponentStatistics, get_category_columns
from bayesnb.model.feature_groups import (
    CATEGORIES_NAME,
    MISSINGNESS_NAME,
    NUMBERS_NAME,
    FeatureGroup,
    FeaturePlan,
    build_inferred_group,
    plan_features,
    plan_inferred_features,
    plan_missing_indicators,
)
from bayesnb.model.numeric_inference import IntegerSummaries, find_identifiers, summarize_integers
from bayesnb.model.string_inference import (
    MAX_UNDECIDED_CODES,
    MAX_UNDECIDED_VALUES,
    InferredFamily,
    infer_string_family,
)


@dataclass(frozen=True, eq=False)
class ModelStatistics:
    """The sufficient statistics of all components, and the summaries that infer families."""

    schema: Schema
    classes: np.ndarray
    class_counts: np.ndarray
    components: dict[str, ComponentStatistics]
    dropped_columns: dict[Hashable, str]
    """Columns that are never read, and why. A column that is nowhere has had no values yet."""
    integer_summaries: IntegerSummaries = field(default_factory=dict)
    """The inferred numeric columns that may yet prove to be identifiers."""
    value_counts: dict[Hashable, ValueCounts] = field(default_factory=dict)
    """The inferred string columns whose family more batches could change."""
    has_declared_classes: bool = False

    @classmethod
    def from_batch(cls, batch: Batch, features: Any, indicator_columns: Columns = ()) -> Self:
        """Count a first batch under an estimator's `features` and `missing_indicators`."""
        if not batch.table.row_count:
            raise ValueError("sample_weight must contain a value above zero; all are zero.")
        schema = Schema.from_table(batch.table)
        plan = plan_features(features, batch.table)
        plan.groups.extend(plan_missing_indicators(indicator_columns, batch.table))
        return cls._from_plan(schema, batch, plan, {})._finalize_large_columns()

    @classmethod
    def _from_plan(
        cls,
        schema: Schema,
        batch: Batch,
        plan: FeaturePlan,
        encoders: dict[tuple[str, Hashable], Encoder],
    ) -> Self:
        parts = [
            g.compute_statistics(batch, encoders.get((g.name, g.columns[0]))) for g in plan.groups
        ]
        summaries: IntegerSummaries = {}
        for part in parts:
            summaries |= summarize_integers(part, batch) if part.name == NUMBERS_NAME else {}
        count_values = partial(ValueCounts.from_column, batch.table, row_weights=batch.row_weights)
        counts = map_columns(count_values, plan.string_columns, batch.table.row_count)
        value_counts = dict(zip(plan.string_columns, counts, strict=True))
        class_counts, components = batch.row_weights.class_totals, _add_by_name(parts)
        return cls(
            schema,
            batch.classes,
            class_counts,
            components,
            plan.dropped_columns,
            summaries,
            value_counts,
        )

    def compute_batch_statistics(self, batch: Batch, refits_bins: bool = False) -> Self:
        """Return the statistics of another batch alone, read the way that these were.

        With `refits_bins`, encoders that depend on the values are fitted to that batch instead.
        """
        late = plan_inferred_features(batch.table, self.get_untyped_columns())
        groups = [
            FeatureGroup(c.name, c.family, c.columns, c.is_inferred, c.reason)
            for c in self.components.values()
        ]
        plan = FeaturePlan(
            groups + late.groups, late.dropped_columns, (*self.value_counts, *late.string_columns)
        )
        encoders = {
            (c.name, c.columns[0]): c.encoder
            for c in self.components.values()
            if not (refits_bins and c.encoder.has_intervals)
        }
        schema = self.schema.merge_types(Schema.from_table(batch.table))
        return self._from_plan(schema, batch, plan, encoders)

    def add_batch(self, batch: Batch) -> Self:
        return self + self.compute_batch_statistics(batch) if batch.table.row_count else self

    def has_final_schema(self) -> bool:
        """Return whether batches can now be counted independently and then added."""
        return not self.get_untyped_columns() and all(
            c.encoder.is_final for c in self.components.values()
        )

    def get_indicator_columns(self) -> Columns:
        indicators = self.components.get(MISSINGNESS_NAME)
        return indicators.columns if indicators else ()

    def get_untyped_columns(self) -> Columns:
        """Return the inferred columns that have had no values yet."""
        groups = [c.columns for name, c in self.components.items() if name != MISSINGNESS_NAME]
        if any(columns == self.schema.column_names for columns in groups):
            return ()
        typed = set(self.dropped_columns).union(self.value_counts, *groups)
        return tuple(name for name in self.schema.column_names if name not in typed)

    def declare_classes(self, classes: np.ndarray) -> Self:
        """Return the statistics over `classes`, after which any other label is an error."""
        return replace(self._expand_classes(classes), has_declared_classes=True)

    def _expand_classes(self, classes: np.ndarray) -> Self:
        if self.has_declared_classes:
            get_class_indices(classes, self.classes)
        class_indices = get_class_indices(self.classes, classes)
        if len(classes) == len(self.classes):
            return self
        return replace(
            self,
            classes=classes,
            class_counts=np.bincount(class_indices, self.class_counts, len(classes)),
            components={
                n: c.expand_classes(class_indices, len(classes)) for n, c in self.components.items()
            },
            value_counts={
                n: c.reindex_classes(class_indices) for n, c in self.value_counts.items()
            },
        )

    def __add__(self, other: Self) -> Self:
        first, second = self._adopt_final_families(other), other._adopt_final_families(self)
        _validate_same_families(first, second)
        classes = merge_classes(self.classes, other.classes)
        first = first._expand_classes(classes)
        second = second._expand_classes(classes)
        value_counts = dict(first.value_counts)
        for name, counts in second.value_counts.items():
            value_counts[name] = value_counts[name] + counts if name in value_counts else counts
        return replace(
            first,
            schema=first.schema.merge_types(second.schema),
            class_counts=first.class_counts + second.class_counts,
            components=_add_by_name([*first.components.values(), *second.components.values()]),
            dropped_columns=second.dropped_columns | first.dropped_columns,
            integer_summaries=first._add_integer_summaries(second),
            value_counts=value_counts,
            has_declared_classes=first.has_declared_classes or second.has_declared_classes,
        )._finalize_large_columns(first, second)

    def _add_integer_summaries(self, other: Self) -> IntegerSummaries:
        """A column stays a candidate only if no part that has the column rules it out."""
        first, second = self.integer_summaries, other.integer_summaries
        summaries = {column: first[column] + second[column] for column in first if column in second}
        for summarized, another in (first, other), (second, self):
            numbers = another.components.get(NUMBERS_NAME)
            summaries |= {
                c: s for c, s in summarized.items() if not numbers or c not in numbers.columns
            }
        return summaries

    def _infer_family(self, name: Hashable) -> InferredFamily:
        if name not in self._inferred_families:
            self._inferred_families[name] = infer_string_family(name, self.value_counts[name])
        return self._inferred_families[name]

    @cached_property
    def _inferred_families(self) -> dict[Hashable, InferredFamily]:
        return {}

    @property
    def resolved(self) -> Self:
        """These statistics with a family for every string column, and no value counts."""
        return self._converted if self.value_counts else self  # Caching self would be a cycle.

    @cached_property
    def _converted(self) -> Self:
        return self._convert_columns({name: self._infer_family(name) for name in self.value_counts})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_converted"}

    def finalize_families(self) -> Self:
        """Make the inferred families final, and forget the values of dropped columns."""
        resolved = self.resolved
        components = dict(resolved.components)
        dropped_columns = dict(resolved.dropped_columns)
        numbers = components.get(NUMBERS_NAME)
        if numbers and (identifiers := find_identifiers(numbers, resolved.integer_summaries)):
            dropped_columns |= {
                numbers.columns[index]: reason for index, reason in identifiers.items()
            }
            kept = np.setdiff1d(np.arange(len(numbers.columns)), list(identifiers))
            components[NUMBERS_NAME] = numbers.select_features(kept)
            if not len(kept):
                del components[NUMBERS_NAME]
        summaries = {
            column: summary
            for column, summary in resolved.integer_summaries.items()
            if summary.observation_count < MIN_ROW_COUNT and column not in dropped_columns
        }
        return replace(
            resolved,
            schema=resolved.schema.forget_categories(get_category_columns(components.values())),
            components=components,
            dropped_columns=dropped_columns,
            integer_summaries=summaries,
        )

    def _finalize_large_columns(self, *parts: Self) -> Self:
        """Stop counting by value the columns that have just passed a limit, if they are final."""
        final = {}
        for name, counts in self.value_counts.items():
            earlier = (part.value_counts[name] for part in parts if name in part.value_counts)
            was_large = any(
                len(earlier_counts.values) > MAX_UNDECIDED_VALUES for earlier_counts in earlier
            )
            limit = MAX_UNDECIDED_CODES if was_large else MAX_UNDECIDED_VALUES
            if len(counts.values) > limit and self._infer_family(name).is_final:
                final[name] = self._infer_family(name)
        return self._convert_columns(final) if final else self

    def _adopt_final_families(self, other: Self) -> Self:
        """Give the string columns the families that are final in `other`."""
        if self.value_counts.keys() <= other.value_counts.keys():
            return self
        families = {
            name: InferredFamily(None, reason) for name, reason in other.dropped_columns.items()
        }
        for component in other.components.values():
            formats = getattr(component.encoder, "formats", {})
            for name in component.columns if component.is_inferred else ():
                families[name] = InferredFamily(
                    component.family, component.reason, formats.get(name)
                )
        return self._convert_columns({n: families[n] for n in self.value_counts if n in families})

    def _convert_columns(self, families: dict[Hashable, InferredFamily]) -> Self:
        """Replace these columns' value counts with their families' statistics."""
        parts = list(self.components.values())
        dropped_columns = dict(self.dropped_columns)
        summaries = dict(self.integer_summaries)
        for name, inferred in families.items():
            if inferred.family is None:
                dropped_columns[name] = inferred.reason
                continue
            group = build_inferred_group(inferred, (name,))
            counts = self.value_counts[name]
            # Document counts and integer summaries count rows, which a weight does not show.
            batch = counts.to_batch(name, self.classes, repeats_rows=group.name != CATEGORIES_NAME)
            if group.name == CATEGORIES_NAME:
                values = merge_equivalent_categories(name, counts.values.tolist())
                categories = CategoryEncoder((name,), [sort_labels(set(values))])
                parts.append(group.compute_encoded_statistics(categories, batch))
            elif group.name == NUMBERS_NAME:
                formats = {name: inferred.number_format or NumberFormat()}
                numbers = NumericEncoder((name,), formats=formats, time_columns=())
                parts.append(group.compute_statistics(batch, numbers))
                summaries |= summarize_integers(parts[-1], batch)
            else:
                parts.append(group.compute_statistics(batch))
        return replace(
            self,
            components=_add_by_name(parts),
            dropped_columns=dropped_columns,
            integer_summaries=summaries,
            value_counts={n: c for n, c in self.value_counts.items() if n not in families},
        )


def _add_by_name(parts: Iterable[ComponentStatistics]) -> dict[str, ComponentStatistics]:
    totals: dict[str, ComponentStatistics] = {}
    for part in parts:
        totals[part.name] = totals[part.name] + part if part.name in totals else part
    return totals


def _validate_same_families(first: ModelStatistics, second: ModelStatistics) -> None:
    if (
        first.schema is second.schema
        and first.dropped_columns.keys() == second.dropped_columns.keys()
    ):
        return  # One was counted with the other's encoders.
    if unmatched := set(first.schema.column_names) ^ set(second.schema.column_names):
        raise ValueError(
            f"The models must have the same columns; only one has {unmatched.pop()!r}."
        )
    if (indicators := first.get_indicator_columns()) != second.get_indicator_columns():
        raise ValueError(
            "The models must have the same missing_indicators, with columns in the same order; "
            f"got {list(indicators)} and {list(second.get_indicator_columns())}."
        )
    first_readings = _describe_readings(first)
    second_readings = _describe_readings(second)
    for name in first_readings.keys() & second_readings.keys():
        if first_readings[name] != second_readings[name]:
            raise ValueError(
                f"The models read column {name!r} differently ({first_readings[name][0]} and "
                f"{second_readings[name][0]}). Give both the same `features`, with columns in the "
                "same order, or use partial_fit."
            )


def _describe_readings(statistics: ModelStatistics) -> dict[Hashable, tuple[Any, ...]]:
    readings: dict[Hashable, tuple[Any, ...]] = dict.fromkeys(
        statistics.dropped_columns, ("dropped",)
    )
    readings |= dict.fromkeys(statistics.value_counts, ("inferred from strings",))
    for name, component in statistics.components.items():
        if name == MISSINGNESS_NAME:
            continue
        is_ordered = name not in (NUMBERS_NAME, CATEGORIES_NAME)
        for index, column in enumerate(component.columns):
            readings[column] = component.family, name, type(component.encoder), is_ordered and index
    return readings
