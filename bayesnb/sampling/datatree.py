"""The groups of an ArviZ tree, from any source of posterior draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.records import Arrays
from bayesnb.sampling.coordinates import build_dataset
from bayesnb.sampling.draws import (
    DEFAULT_MAX_GIGABYTES,
    DrawPart,
    check_draw_size,
    compute_in_batches,
)
from bayesnb.sampling.labeled_rows import TrainingRows
from bayesnb.sampling.replication import FeatureReplicator
from bayesnb.sampling.selection import Selection
from bayesnb.sampling.variables import VariableSchema

type DrawSource = Callable[[slice], Arrays]
"""Returns a slice of the posterior draws, with the chains concatenated."""
_PEAK_MEMORY_FACTOR = 1.5  # For the temporary arrays of a batch.
_ROW_REMEDY = "Request fewer draws, or omit X and y. loo_proba requires no draws."
_REPLICATE_REMEDY = "Request fewer draws or predictive_columns, or use plots.plot_predictive_check."


@dataclass(frozen=True)
class DataTreeBuilder:
    """The contents of a requested tree. Construction raises MemoryError if they are too large."""

    selection: Selection
    training_rows: TrainingRows | None
    chain_count: int
    draws_per_chain: int
    has_elementwise_log_prior: bool = False
    replicator: FeatureReplicator | None = None
    max_gigabytes: float = DEFAULT_MAX_GIGABYTES

    def __post_init__(self) -> None:
        stored, discarded = self._list_parts()
        check_draw_size(stored + discarded, self.draw_count, self.max_gigabytes)
        _, description, remedy = max(stored)
        byte_count = _PEAK_MEMORY_FACTOR * self.draw_count * sum(part.byte_count for part in stored)
        check_available_memory(byte_count, f"{self.draw_count:,} draws {description}", remedy)

    def _list_parts(self) -> tuple[list[DrawPart], list[DrawPart]]:
        """Return what the tree stores for each draw, and what is generated and then discarded."""
        selected_count = self.selection.parameter_count
        copy_count = 2 + self.has_elementwise_log_prior if self.training_rows else 1
        stored, discarded = [DrawPart.from_parameters(selected_count, copy_count)], []
        if self.training_rows:
            row_count, total_count = len(self.training_rows.table), self.schema.parameter_count
            stored.append(
                DrawPart(12.0 * row_count, f"for each of {row_count:,} rows", _ROW_REMEDY)
            )
            # The prior's replicates require all parameters a second time.
            byte_count = 8.0 * (total_count - selected_count) * (2 if self.replicator else 1)
            description = f"of all {total_count:,} parameters, on which a row's likelihood depends,"
            discarded.append(DrawPart(byte_count, description, _ROW_REMEDY))
        if self.replicator:
            count = self.replicator.value_count
            stored.append(
                DrawPart(16.0 * count, f"of {count:,} replicated values", _REPLICATE_REMEDY)
            )
        return stored, discarded

    @property
    def draw_count(self) -> int:
        return self.chain_count * self.draws_per_chain

    @cached_property
    def _source_selection(self) -> Selection:
        """A row's likelihood depends on every parameter, including those that are not selected."""
        has_rows = self.training_rows or self.replicator
        return self.selection if has_rows else self.selection.select_marginal()

    @property
    def schema(self) -> VariableSchema:
        """The variables that a `DrawSource` must return."""
        return self._source_selection.schema

    def build_groups(self, source: DrawSource, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        schema, selection, rows = self.schema, self._source_selection, self.training_rows
        replicator = self.replicator

        def compute_batch(draw_slice: slice) -> dict[tuple[str, str], np.ndarray]:
            variables = source(draw_slice)
            parts = {"posterior": selection.select_values(variables)}
            if rows or replicator:
                draws = schema.to_parameter_sets(variables, draw_slice.stop - draw_slice.start)
            if replicator:
                parts["features"] = replicator.replicate_variables(draws, rng)
            if rows:
                log_likelihood, labels = rows.evaluate_draws(draws, rng)
                parts["rows"] = {"log_likelihood": log_likelihood, "labels": labels}
                densities = schema.compute_log_prior(variables)
                parts["log_prior"] = (
                    selection.select_log_densities(densities)
                    if self.has_elementwise_log_prior
                    else {name: v.reshape(len(v), -1).sum(axis=1) for name, v in densities.items()}
                )
            return {(part, name): v for part, arrays in parts.items() for name, v in arrays.items()}

        size = schema.parameter_count + (len(rows.table) * len(schema.classes) if rows else 0)
        size += replicator.value_count if replicator else 0
        parts: dict[str, Arrays] = {}
        for (part, name), values in compute_in_batches(
            compute_batch, self.draw_count, size
        ).items():
            parts.setdefault(part, {})[name] = values
        axes = self.selection.dims, self.selection.coords
        groups = {"posterior": build_dataset(parts["posterior"], *axes, self.chain_count)}
        if "log_prior" in parts:
            axes = axes if self.has_elementwise_log_prior else ({}, {})
            groups["log_prior"] = build_dataset(parts["log_prior"], *axes, self.chain_count)
        if rows:
            by_row = parts["rows"]
            groups |= rows.build_groups(
                by_row["log_likelihood"], by_row["labels"], self.chain_count
            )
        if replicator:
            added = {
                "posterior_predictive": replicator.build_replicates(
                    parts["features"], self.chain_count
                ),
                "observed_data": replicator.build_observations(),
            }
            groups |= {n: groups[n].assign(d) if n in groups else d for n, d in added.items()}
        return groups
