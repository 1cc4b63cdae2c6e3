"""Read and validate a model file. Kinds are looked up in registries, and never imported."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from bayesnb._utils.atomic_write import PathLike
from bayesnb._utils.records import (
    ArraySpec,
    ModelFormatError,
    Record,
    require_format,
    validate_arrays,
)
from bayesnb.data.column_types import is_column_type
from bayesnb.data.encoders import ENCODERS, Encoder
from bayesnb.data.encoders.base import validate_labels
from bayesnb.data.row_numbers import IntegerSummary
from bayesnb.data.schema import Layout, Schema
from bayesnb.data.table import Columns
from bayesnb.data.targets import encode_labels
from bayesnb.families.base import FAMILIES, Family
from bayesnb.model.class_prior import ClassPrior
from bayesnb.model.component import Component, ComponentStatistics
from bayesnb.model.fitted_model import COMBINATIONS, FittedModel, Product
from bayesnb.model.statistics import ModelStatistics
from bayesnb.persistence import schema, version1
from bayesnb.persistence.archive import read_archive
from bayesnb.persistence.saved_model import SavedModel
from bayesnb.persistence.tokenizers import TokenizerRecord, assign_tokenizers, verify_tokenizers
from bayesnb.persistence.values import FamilyValue, ValueDecoder

_MAX_DENSE_COLUMN_COUNT = 1000
_CLASS_PRIOR_SPECS = {
    "count": ArraySpec(("class",), minimum=0),
    "alpha": ArraySpec(("class",), is_positive=True),
    "fixed_probability": ArraySpec(("class",), minimum=0),
}


def read_model(path: PathLike, tokenizer: Any = None) -> SavedModel:
    """Return the file's content, or raise ModelFormatError. `tokenizer` is as for `load`."""
    content, members = read_archive(path)
    is_model = isinstance(content, dict) and content.get("format") == schema.FORMAT_NAME
    require_format(is_model, f"format must be {schema.FORMAT_NAME!r}")
    if (version := content.get("version")) not in (1, schema.FORMAT_VERSION):
        raise ValueError(
            f"{path} has format version {version!r}, but this bayesnb reads up to "
            f"{schema.FORMAT_VERSION}. A newer file needs a newer bayesnb."
        )
    if version == 1:
        with add_format_context("version 1 content"):
            content, members = version1.migrate_content(content, members)
    try:
        header = msgspec.convert(content, schema.Header)
    except msgspec.ValidationError as error:
        raise ModelFormatError(str(error)) from None
    values = ValueDecoder(members)
    with add_format_context("tokenizers"):
        records = {
            (column := values.decode_value(e.column)): TokenizerRecord(column, e.name, e.digest)
            for e in header.tokenizers
        }
    functions = assign_tokenizers(records, tokenizer)

    def decode_tokenizer(column: Any) -> Any:
        with add_format_context("tokenizer"):
            return functions[values.decode_value(column)]

    saved = _Reader(header, ValueDecoder(members, {"tokenizer": decode_tokenizer})).read_all()
    verify_tokenizers(records, saved)
    return saved


@contextmanager
def add_format_context(path: str) -> Iterator[None]:
    """Report a missing option, or one of the wrong type or value, as a violation at `path`."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        problem = error if isinstance(error, ValueError) else repr(error)
        raise ModelFormatError(f"{path}: {problem!s:.200}") from None


def _build_family(value: FamilyValue) -> Family:
    return FAMILIES.get_class(value.kind)(**_restore_families(value.options)).validate_options()


def _restore_families(value: Any) -> Any:
    if isinstance(value, FamilyValue):
        return _build_family(value)
    if isinstance(value, Mapping):
        return {key: _restore_families(item) for key, item in value.items()}
    return value


def _read_layout(header: schema.Header, names: Columns) -> Layout:
    """A version 1 file has no layout, so its encoders decide."""
    if header.layout is not None:
        is_valid = (header.layout == "frame") == header.has_column_names
        is_valid &= header.layout == "frame" or list(names[:1]) + list(names[-1:]) == [
            0,
            len(names) - 1,
        ]
        require_format(is_valid, "layout must match the columns")
        return header.layout
    if header.has_column_names:
        return "frame"
    if any(entry.kind in ("text", "categories") for entry in header.encoders):
        return "documents" if len(names) == 1 else "objects"
    return "sparse_array" if len(names) > _MAX_DENSE_COLUMN_COUNT else "array"


class _Reader:
    def __init__(self, header: schema.Header, values: ValueDecoder) -> None:
        self._header, self._values = header, values
        with add_format_context("classes"):
            self._classes = values.decode_value(header.classes)
            is_array = (
                isinstance(self._classes, np.ndarray)
                and self._classes.ndim == 1
                and len(self._classes)
            )
            is_sorted = is_array and np.array_equal(encode_labels(self._classes)[0], self._classes)
            require_format(is_sorted, "they must be a sorted array of distinct labels")
        with add_format_context("columns"):
            names = validate_labels(values.decode_value(header.columns), "columns")
        with add_format_context("column_types"):
            types = values.decode_value(header.column_types)
            has_types = isinstance(types, tuple) and len(types) in (0, 1, len(names))
            require_format(has_types and all(map(is_column_type, types)), "they must match columns")
        self._schema = Schema(names, header.has_column_names, _read_layout(header, names), types)
        self._known_columns = names if isinstance(names, range) else set(names)
        self._encoders: list[Encoder] = []
        for index, entry in enumerate(header.encoders):
            with add_format_context(f"encoders[{index}]"):
                self._encoders.append(self._read_encoder(entry))

    def read_all(self) -> SavedModel:
        header, model = self._header, self._read_model(self._header.model, "model")
        with add_format_context("parameters"):
            parameters = _restore_families(self._values.decode_options(header.parameters))
        entry = header.conjugate_model
        conjugate = self._read_model(entry, "conjugate_model") if entry else None
        statistics = self._read_statistics(header.statistics, model) if header.statistics else None
        attributes = self._values.decode_options(header.attributes)
        entry = header.imputation_model
        imputation = self._read_model(entry, "imputation_model") if entry else None
        is_product = imputation is None or isinstance(imputation.combination, Product)
        require_format(is_product, "imputation_model must have a product combination")
        return SavedModel(
            header.estimator, parameters, model, attributes, statistics, conjugate, imputation
        )

    def _get_encoder(self, index: int) -> Encoder:
        require_format(0 <= index < len(self._encoders), f"there is no encoder {index}")
        return self._encoders[index]

    def _read_encoder(self, entry: schema.Entry) -> Encoder:
        encoder_class = ENCODERS.get_class(entry.kind)
        source = None if entry.source is None else self._get_encoder(entry.source)
        sizes = {"feature": source.info.feature_count} if source else {}
        arrays = validate_arrays(
            self._values.get_arrays(entry.arrays), encoder_class.array_specs, sizes, "arrays"
        )
        encoder = encoder_class.from_record(
            Record(self._values.decode_options(entry.options), arrays), source
        )
        columns = encoder.info.columns
        is_known = columns == self._schema.column_names or all(
            c in self._known_columns for c in columns
        )
        require_format(len(columns) and is_known, "columns must be among the model's")
        return encoder

    def _read_component_statistics(self, entry: schema.ComponentEntry) -> ComponentStatistics:
        family = _build_family(
            FamilyValue(entry.family.kind, self._values.decode_options(entry.family.options))
        )
        encoder = self._get_encoder(entry.encoder)
        require_format(
            encoder.info.kind in family.feature_kinds,
            f"the encoder must give one of {family.feature_kinds}",
        )
        sizes = {"class": len(self._classes), **encoder.info.sizes}
        statistics = validate_arrays(
            self._values.get_arrays(entry.statistics), family.statistics_specs, sizes, "statistics"
        )
        return ComponentStatistics(
            entry.name, family, encoder, statistics, entry.is_inferred, entry.reason
        )

    def _read_component(self, entry: schema.ComponentEntry) -> Component:
        source = self._read_component_statistics(entry)
        info, sizes = source.info, {"class": len(self._classes), **source.info.sizes}
        has_features = info.feature_count and all(info.categories or ())
        require_format(
            has_features, "it must have features, each with a category if it is categorical"
        )
        prior = validate_arrays(
            self._values.get_arrays(entry.prior), source.family.prior_specs, sizes, "prior", True
        )
        component = Component.from_statistics(source, prior)
        component.posterior.validate_arrays()
        if entry.unobserved_mask is None:
            return component
        mask = self._values.get_array(entry.unobserved_mask)
        shapes = (len(self._classes), 1), (len(self._classes), info.feature_count)
        require_format(
            mask.dtype == bool and mask.shape in shapes,
            f"unobserved_mask must have a shape in {shapes}",
        )
        return replace(component, unobserved_mask=mask)

    def _read_reasons(self, pairs: list[tuple[Any, str]]) -> dict[Hashable, str]:
        with add_format_context("dropped_columns"):
            reasons = {self._values.decode_value(column): reason for column, reason in pairs}
            require_format(
                all(column in self._known_columns for column in reasons), "they must be the model's"
            )
        return reasons

    def _read_model(self, entry: schema.ModelEntry, path: str) -> FittedModel:
        arrays = self._values.get_arrays(entry.class_prior)
        specs = {
            n: spec
            for n, spec in _CLASS_PRIOR_SPECS.items()
            if n != "fixed_probability" or n in arrays
        }
        arrays = validate_arrays(
            arrays, specs, {"class": len(self._classes)}, f"{path}.class_prior"
        )
        fixed = arrays.get("fixed_probability")
        require_format(
            fixed is None or fixed.any(),
            f"{path}.class_prior.fixed_probability must not be all zero",
        )
        components = []
        for index, component_entry in enumerate(entry.components):
            with add_format_context(f"{path}.components[{index}]"):
                components.append(self._read_component(component_entry))
        require_format(
            len({c.name for c in components}) == len(components),
            f"{path}.components must have unique names",
        )
        class_prior = ClassPrior(arrays["count"], arrays["alpha"], fixed)
        model = FittedModel(
            self._schema,
            self._classes,
            class_prior,
            tuple(components),
            self._read_reasons(entry.dropped_columns),
        )
        with add_format_context(f"{path}.combination"):
            record = Record(
                self._values.decode_options(entry.combination.options),
                self._values.get_arrays(entry.combination.arrays),
            )
            combination_class = COMBINATIONS.get_class(entry.combination.kind)
            return replace(model, combination=combination_class.from_record(record, model))

    def _read_statistics(
        self, entry: schema.StatisticsEntry, model: FittedModel
    ) -> ModelStatistics:
        with add_format_context("statistics"):
            components = {c.name: self._read_component_statistics(c) for c in entry.components}
            summaries = {}
            for column, observation_count, name in entry.integer_summaries:
                specs = {"lowest_values": ArraySpec(("value",))}
                arrays = validate_arrays(
                    {"lowest_values": self._values.get_array(name)}, specs, {}, "integer_summaries"
                )
                summaries[self._values.decode_value(column)] = IntegerSummary(
                    observation_count, arrays["lowest_values"]
                )
        return ModelStatistics(
            self._schema,
            self._classes,
            model.class_prior.counts,
            components,
            self._read_reasons(entry.dropped_columns),
            summaries,
            has_declared_classes=entry.has_declared_classes,
        )
