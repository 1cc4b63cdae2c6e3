"""Estimates and draws of the missing values in a table, given its other values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesnb._kernels.categorical import MISSING_CODE
from bayesnb._kernels.variates import sample_positions
from bayesnb._utils.parallel import single_threaded_blas, split_rows
from bayesnb._utils.progress import track_progress
from bayesnb.data.blocks import Block, SparseBlock, take_rows, to_dense
from bayesnb.data.column_values import select_values, split_columns
from bayesnb.data.encoders import Decoding
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.outputs import Replacement, build_decoding, replace_values
from bayesnb.data.schema import Schema
from bayesnb.data.table import Table
from bayesnb.families.token_sampling import compute_missing_rates
from bayesnb.model.component import Component
from bayesnb.model.generative_model import (
    ClassDistributions,
    GenerativeModel,
    add_family_context,
    decode_component,
)

type _Completion = Callable[[Component, np.ndarray, Any], Block]
"""From a component, positions among the incomplete rows, and their dense block or None for a text,
to the block's missing values."""


@dataclass(frozen=True)
class Imputer:
    """A table's incomplete rows, encoded once for any number of imputations."""

    generative: GenerativeModel
    table: Table
    schema: Schema
    """Of `table`, whose data types may differ from those at fit."""
    row_indices: np.ndarray
    """The rows that have a missing value in a column that the model uses."""
    class_probabilities: np.ndarray
    """Incomplete rows × classes."""
    blocks: list[tuple[Component, np.ndarray, Block]]
    """For each component, positions in `row_indices`, and the block of those rows."""

    @classmethod
    def from_table(
        cls, generative: GenerativeModel, table: Table, class_indices: np.ndarray | None
    ) -> Self:
        """`table` is aligned with the model. Without `class_indices`, the classes are predicted."""
        model, class_count = generative.model, len(generative.model.classes)
        chunk = model.encode_table(table).to_chunk()
        components = [c for c in model.components if not is_indicator(c.info)]
        masks = [_find_incomplete_rows(chunk.get_block(c.encoder)) for c in components]
        rows = np.flatnonzero(np.any([np.zeros(len(chunk), bool), *masks], axis=0))
        chunk = chunk.take_rows(rows)
        probabilities = np.zeros((len(rows), class_count))
        if class_indices is not None:
            probabilities[np.arange(len(rows)), class_indices[rows]] = 1.0
        elif len(rows):
            parts = split_rows(len(rows), chunk.table.values_per_row + 4 * class_count)
            for part in track_progress(parts, len(parts)):
                logits = model.scorer.compute_logits(chunk.take_rows(part))
                probabilities[part] = model.scorer.normalize_logits(logits)
        blocks = []
        for component, mask in zip(components, masks, strict=True):
            if len(positions := np.flatnonzero(mask[rows])):
                block = take_rows(chunk.get_block(component.encoder), positions)
                blocks.append((component, positions, block))
        return cls(generative, table, Schema.from_table(table), rows, probabilities, blocks)

    def estimate_values(self) -> Any:
        """Return the table with the means of numbers and the modes of categories."""
        source = self.generative.build_mean_likelihood()

        def estimate_block(component: Component, positions: np.ndarray, observed: Any) -> Block:
            estimates = observed
            for feature_mask, substitutes in self.generative.iterate_substitutes(component):
                probabilities = self.class_probabilities[positions]
                if substitutes is not None:
                    probabilities = probabilities @ substitutes
                estimated = self._estimate_rows(component, source, probabilities, observed)
                estimates = np.where(feature_mask, estimated, estimates)
            if columns := self.generative.non_negative_columns:
                is_clipped = [column in columns for column in component.columns]
                estimates = np.where(is_clipped & (estimates < 0), 0, estimates)
            return estimates.round() if component.info.kind in ("count", "tokens") else estimates

        # A text has no mean, so it stays missing.
        imputer = replace(self, blocks=[pair for pair in self.blocks if not pair[0].info.is_text])
        return imputer._fill_table(estimate_block, build_decoding(self.schema, None))

    def _estimate_rows(
        self,
        component: Component,
        source: ClassDistributions,
        probabilities: np.ndarray,
        observed: np.ndarray,
    ) -> np.ndarray:
        if component.info.kind != "tokens":
            return source.distributions[component.name].estimate_rows(probabilities, observed)
        estimates = np.zeros(observed.shape)
        for class_index, weights in enumerate(probabilities.T):
            rows = np.flatnonzero(weights)
            classes = np.full(len(rows), class_index)
            shapes, scales = self._compute_rates(component, source, classes, observed[rows])
            estimates[rows] += weights[rows, None] * shapes * scales
        return estimates

    def _compute_rates(
        self,
        component: Component,
        source: ClassDistributions,
        class_indices: np.ndarray,
        observed: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        probabilities = source.distributions[component.name].get_token_probabilities(class_indices)
        mean_totals = self.generative.compute_mean_totals(component)[class_indices]
        return compute_missing_rates(probabilities, observed, mean_totals)

    def sample_values(self, rng: np.random.Generator, parameter_rng: np.random.Generator) -> Any:
        """Return the table with draws. They share one draw of the parameters."""
        source = self.generative.sample_likelihood(parameter_rng)
        probabilities = self.class_probabilities
        class_indices = sample_positions(probabilities, np.arange(len(probabilities)), rng)

        def sample_block(component: Component, positions: np.ndarray, observed: Any) -> Block:
            row_classes = class_indices[positions].astype(np.intp)
            if component.info.kind != "tokens" or observed is None:
                return self.generative.sample_block(component, source, row_classes, rng, observed)
            shapes, scales = self._compute_rates(component, source, row_classes, observed)
            return rng.poisson(rng.standard_gamma(shapes) * scales).astype(float)

        return self._fill_table(sample_block, build_decoding(self.schema, rng))

    def _fill_table(self, complete_block: _Completion, decoding: Decoding) -> Any:
        replacements: list[Replacement] = []
        for component, positions, block in track_progress(self.blocks, len(self.blocks)):
            with add_family_context(component), single_threaded_blas:
                replacements += self._iterate_replacements(
                    component, positions, block, complete_block, decoding
                )
        return replace_values(self.table, self.schema, replacements)

    def _iterate_replacements(
        self,
        component: Component,
        positions: np.ndarray,
        block: Block,
        complete_block: _Completion,
        decoding: Decoding,
    ) -> Iterator[Replacement]:
        info, class_count = component.info, self.class_probabilities.shape[1]
        width = 1 if info.is_text else info.sizes.get("value", info.feature_count) * class_count
        parts = split_rows(len(positions), width)
        for part in track_progress(parts, len(parts)):
            observed, is_missing = None, np.ones((part.stop - part.start, 1), bool)
            if not info.is_text:
                observed = to_dense(block[part])
                observed = observed if info.categories else observed.astype(float)
                is_missing = _find_missing_values(observed)
            completed = complete_block(component, positions[part], observed)
            decoded = decode_component(component, completed, decoding)
            columns, rows = split_columns(decoded.values), self.row_indices[positions[part]]
            for index in np.flatnonzero(is_missing.any(axis=0)).tolist():
                mask, name = is_missing[:, index], info.columns[index]
                values = select_values(columns[index], mask)
                yield Replacement(name, rows[mask], values, decoded.formats.get(name))


def _find_missing_values(values: np.ndarray) -> np.ndarray:
    """An unseen category is an observed value."""
    return values == MISSING_CODE if values.dtype == np.int32 else np.isnan(values)


def _find_incomplete_rows(block: Block) -> np.ndarray:
    if not isinstance(block, SparseBlock):
        return _find_missing_values(block).any(axis=1)
    is_incomplete = block.sum_by_row(_find_missing_values(block.values)) > 0
    is_empty = block.missing_row_mask
    return is_incomplete if is_empty is None else is_incomplete | is_empty
