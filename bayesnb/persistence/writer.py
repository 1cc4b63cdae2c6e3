"""Write a model file."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from bayesnb._utils.atomic_write import PathLike
from bayesnb.data.encoders import ENCODERS, DerivedEncoder, Encoder
from bayesnb.families.base import FAMILIES, Family
from bayesnb.model.component import Component, ComponentStatistics
from bayesnb.model.fitted_model import COMBINATIONS, FittedModel
from bayesnb.model.statistics import ModelStatistics
from bayesnb.persistence import schema
from bayesnb.persistence.archive import write_archive
from bayesnb.persistence.saved_model import SavedModel
from bayesnb.persistence.tokenizers import (
    TokenizerRecord,
    find_custom_encoders,
    find_tokenizer_column,
)
from bayesnb.persistence.values import FamilyValue, ValueEncoder


def write_model(path: PathLike, saved: SavedModel) -> None:
    """Write the file atomically. Of a dropped column, it has only the name."""
    custom_encoders, model = find_custom_encoders(saved), saved.model
    find_column = partial(find_tokenizer_column, custom_encoders) if custom_encoders else None
    writer = _Writer(ValueEncoder(find_tokenizer_column=find_column))
    conjugate, statistics = saved.conjugate_model, saved.statistics
    imputation = saved.imputation_model
    header = schema.Header(
        format=schema.FORMAT_NAME,
        version=schema.FORMAT_VERSION,
        estimator=saved.estimator_name,
        parameters=writer.values.encode_options(_replace_families(saved.parameters)),
        attributes=writer.values.encode_options(saved.attributes),
        classes=writer.values.encode_value(model.classes),
        columns=writer.values.encode_value(model.schema.column_names),
        has_column_names=model.schema.has_column_names,
        encoders=writer.encoder_entries,
        model=writer.build_model_entry(model),
        conjugate_model=writer.build_model_entry(conjugate) if conjugate else None,
        statistics=writer.build_statistics_entry(statistics.finalize_families())
        if statistics
        else None,
        layout=model.schema.layout,
        column_types=writer.values.encode_value(model.schema.column_types),
        imputation_model=writer.build_model_entry(imputation) if imputation else None,
        tokenizers=[
            schema.TokenizerEntry(
                writer.values.encode_value(record.column), record.name, record.digest
            )
            for record in map(TokenizerRecord.from_encoder, custom_encoders.values())
        ],
    )
    write_archive(path, msgspec.to_builtins(header), writer.values.members)


def _replace_families(value: Any) -> Any:
    if isinstance(value, Family):
        return FamilyValue(
            FAMILIES.get_key(value), _replace_families(value.validate_options().get_options())
        )
    if isinstance(value, Mapping):
        return {key: _replace_families(item) for key, item in value.items()}
    return value


@dataclass(frozen=True)
class _Writer:
    values: ValueEncoder
    encoder_entries: list[schema.Entry] = field(default_factory=list)
    _encoder_indices: dict[Encoder, int] = field(default_factory=dict)

    def _add_encoder(self, encoder: Encoder) -> int:
        """Return the encoder's index. Components that share an encoder do so after loading too."""
        if encoder not in self._encoder_indices:
            source = (
                self._add_encoder(encoder.source) if isinstance(encoder, DerivedEncoder) else None
            )
            record = encoder.to_record()
            options = self.values.encode_options(record.options)
            arrays = self.values.add_arrays(record.arrays)
            self._encoder_indices[encoder] = len(self.encoder_entries)
            self.encoder_entries.append(
                schema.Entry(ENCODERS.get_key(encoder), options, arrays, source)
            )
        return self._encoder_indices[encoder]

    def _build_component_entry(self, component: ComponentStatistics) -> schema.ComponentEntry:
        family = component.family
        entry = schema.ComponentEntry(
            name=component.name,
            family=schema.Entry(
                FAMILIES.get_key(family),
                self.values.encode_options(_replace_families(family.get_options())),
            ),
            encoder=self._add_encoder(component.encoder),
            statistics=self.values.add_arrays(component.statistics),
            is_inferred=component.is_inferred,
            reason=component.reason,
        )
        if isinstance(component, Component):
            entry.prior = self.values.add_arrays(component.prior, compresses_broadcast=True)
            if component.unobserved_mask is not None:
                entry.unobserved_mask = self.values.add_array(component.unobserved_mask)
        return entry

    def _encode_reasons(self, reasons: Mapping[Hashable, str]) -> list[tuple[Any, str]]:
        return [(self.values.encode_value(column), reason) for column, reason in reasons.items()]

    def build_model_entry(self, model: FittedModel) -> schema.ModelEntry:
        prior, record = model.class_prior, model.combination.to_record()
        class_prior = {"count": prior.counts, "alpha": prior.alpha}
        if prior.fixed_probabilities is not None:
            class_prior["fixed_probability"] = prior.fixed_probabilities
        return schema.ModelEntry(
            class_prior=self.values.add_arrays(class_prior),
            components=list(map(self._build_component_entry, model.components)),
            dropped_columns=self._encode_reasons(model.dropped_columns),
            combination=schema.Entry(
                COMBINATIONS.get_key(model.combination),
                self.values.encode_options(record.options),
                self.values.add_arrays(record.arrays),
            ),
        )

    def build_statistics_entry(self, statistics: ModelStatistics) -> schema.StatisticsEntry:
        return schema.StatisticsEntry(
            components=list(map(self._build_component_entry, statistics.components.values())),
            dropped_columns=self._encode_reasons(statistics.dropped_columns),
            integer_summaries=[
                (
                    self.values.encode_value(column),
                    summary.observation_count,
                    self.values.add_array(summary.lowest_values),
                )
                for column, summary in statistics.integer_summaries.items()
            ],
            has_declared_classes=statistics.has_declared_classes,
        )
