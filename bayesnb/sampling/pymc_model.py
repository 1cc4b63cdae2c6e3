"""The generative model in PyMC, on sufficient statistics or on rows."""

import sys
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayesnb._utils.memory import check_available_memory
from bayesnb.data.blocks import Block, SparseBlock, select_positive_counts, to_dense
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.data.row_weights import RowWeights
from bayesnb.families.pymc_distributions import add_grouped_dirichlet
from bayesnb.families.sampling_protocol import Tensor, Tensors
from bayesnb.model.component import Component
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.scorer import map_components
from bayesnb.model.unlabeled_sources import UnlabeledSource, add_unlabeled_context
from bayesnb.sampling.coordinates import build_row_coordinate
from bayesnb.sampling.fixed_parameters import CLASS_PROBABILITY
from bayesnb.sampling.labeled_rows import read_labeled_rows
from bayesnb.sampling.pymc_builder import GroupBuilder, Priors, add_variable
from bayesnb.sampling.pymc_rows import RowModel
from bayesnb.sampling.pymc_unlabeled import compute_class_log_likelihood
from bayesnb.sampling.variables import LABEL, OBSERVED_SUFFIX, VariableGroup, VariableSchema

_NO_ROWS = RowWeights(np.zeros(0, np.int32), np.zeros(0), 0)


def build_pymc_model(
    model: FittedModel,
    X: Any,
    y: Any,
    sample_weight: Any,
    /,
    *,
    priors: Priors | None = None,
    X_unlabeled: Any = None,
) -> pm.Model:
    """Validate the arguments of `bayesnb.inference.to_pymc`, and return its result."""
    schema = VariableSchema.from_model(model)
    priors = priors or {}
    rows, unlabeled = read_labeled_rows(model, X, y, sample_weight), None
    if X_unlabeled is not None:
        unlabeled = _read_unlabeled_rows(model, X_unlabeled)
    if rows is None:
        remedy = "Pass the rows: to_pymc(X, y, X_unlabeled=...)."
        model.validate_observed_labels("to_pymc without X and y", remedy)
        return build_statistics_model(schema, priors, unlabeled)
    table, row_weights = rows
    _validate_support(model, table)
    return _build_row_model(schema, priors, table, row_weights, unlabeled)


def _validate_support(model: FittedModel, table: EncodedTable) -> None:
    """Scoring rejects a value outside its family's support, and names the column."""

    def score_features(component: Component, block: Block) -> None:
        # Unlike the sum over the features, this compiles no kernel.
        component.posterior.get_distribution("mean").compute_feature_log_density(block)

    score_chunk = partial(map_components, score_features, model.components)
    table.map_chunks(score_chunk, len(model.classes) * table.values_per_row)


def _read_unlabeled_rows(model: FittedModel, X_unlabeled: Any) -> Chunk | None:
    sample = UnlabeledSource.from_input(X_unlabeled, model).sample_rows(0, sys.maxsize, np.inf)
    if sample is None:
        return None
    with add_unlabeled_context():
        table = model.encode_table(sample.table)
        _validate_support(model, table)
    return table.to_chunk()


def _add_unlabeled_likelihood(
    schema: VariableSchema, probabilities: Tensor, variables: dict[str, Tensors], chunk: Chunk
) -> None:
    """Add log Σ_class p(class) p(row | class) for each row. `variables` are by group prefix."""
    class_indices = np.flatnonzero(schema.class_prior.mean)
    logits = pt.log(probabilities[class_indices])[:, None] + np.zeros(len(chunk))
    for group in schema.groups:
        builder = GroupBuilder(schema, {}, group.prefix, _NO_ROWS)
        logits += compute_class_log_likelihood(
            builder, group.posterior, variables[group.prefix], _concatenate_blocks(group, chunk)
        )[class_indices]
    pm.modelcontext(None).add_coord("unlabeled_row", length=len(chunk))
    pm.Potential("unlabeled_likelihood", pt.logsumexp(logits, axis=0), dims="unlabeled_row")


def _sum_label_likelihood(
    schema: VariableSchema, probabilities: Tensor, counts: np.ndarray
) -> Tensor:
    # A class with a fixed probability of zero would make the density zero everywhere.
    class_indices = np.flatnonzero(counts * schema.class_prior.mean)
    return (pt.log(probabilities)[class_indices] * counts[class_indices]).sum()


def build_statistics_model(
    schema: VariableSchema, priors: Priors, unlabeled: Chunk | None = None
) -> pm.Model:
    _validate_translation(schema, priors)
    with pm.Model(coords=schema.coords) as model:
        probabilities, by_group = _add_class_probabilities(schema, priors), {}
        counts = schema.class_prior.counts
        pm.Potential(f"{LABEL}_likelihood", _sum_label_likelihood(schema, probabilities, counts))
        for group in schema.groups:
            builder = GroupBuilder(schema, priors, group.prefix, _NO_ROWS)
            variables = by_group[group.prefix] = group.posterior.add_pymc_prior(builder)
            builder.add_potential(group.posterior.compute_pymc_log_likelihood(variables))
        if unlabeled is not None:
            _add_unlabeled_likelihood(schema, probabilities, by_group, unlabeled)
    return model


def _build_row_model(
    schema: VariableSchema,
    priors: Priors,
    table: EncodedTable,
    row_weights: RowWeights,
    unlabeled: Chunk | None,
) -> pm.Model:
    _validate_translation(schema, priors)
    chunk = table.to_chunk()
    labels = row_weights.class_indices.astype(np.int64)
    coords = schema.coords | {"row": build_row_coordinate(table.table.index)}
    with RowModel(coords=coords) as model:
        probabilities, by_group = _add_class_probabilities(schema, priors), {}
        if (row_weights.weights != 1).any():
            log_likelihood = pt.log(probabilities)[labels] * row_weights.weights
            pm.Potential(f"{LABEL}_likelihood", log_likelihood, dims="row")
        else:
            pm.Categorical(LABEL + OBSERVED_SUFFIX, probabilities, observed=labels, dims="row")
        terms = [_sum_label_likelihood(schema, probabilities, row_weights.class_totals)]
        for group in schema.groups:
            builder = GroupBuilder(schema, priors, group.prefix, row_weights)
            variables = by_group[group.prefix] = group.posterior.add_pymc_prior(builder)
            block = _concatenate_blocks(group, chunk)
            group.posterior.add_pymc_observations(builder, variables, block)
            terms.append(group.posterior.sum_pymc_log_likelihood(variables, block, row_weights))
        model.summarize_likelihood(terms)
        if unlabeled is not None:
            _add_unlabeled_likelihood(schema, probabilities, by_group, unlabeled)
    return model


def _validate_translation(schema: VariableSchema, priors: Priors) -> None:
    for group in schema.groups:
        if not group.posterior.has_pymc_hooks:
            raise ValueError(
                f"The component {group.members[0].component.name} has no PyMC translation: "
                f"{type(group.posterior).__name__} must define add_pymc_prior and "
                "compute_pymc_log_likelihood. sample(method='exact') requires neither."
            )
    for name, define_variable in priors.items():
        if name not in schema.dims:
            raise ValueError(f"priors must be keyed by {list(schema.dims)}; got {name!r}.")
        if not callable(define_variable):
            raise TypeError(
                f"priors[{name!r}] must be a function of (name, dims); got {define_variable!r}."
            )


def _add_class_probabilities(schema: VariableSchema, priors: Priors) -> Tensor:
    if not schema.has_class_variable:
        return pt.as_tensor(schema.class_prior.mean)
    arguments = schema.class_prior.alpha, np.array([0, len(schema.classes)])
    return add_variable(schema, priors, CLASS_PROBABILITY, add_grouped_dirichlet, arguments)


def _concatenate_blocks(group: VariableGroup, chunk: Chunk) -> Block:
    """Return the block of `group.posterior`: sparse for token counts, and otherwise dense."""
    info = group.posterior.info
    blocks = [chunk.get_block(member.component.encoder) for member in group.members]
    if info.kind == "tokens":
        counts = sparse.hstack([select_positive_counts(b).to_csr() for b in blocks], format="csr")
        return SparseBlock(counts.indptr, counts.indices, counts.data, np.zeros(info.feature_count))
    if any(isinstance(block, SparseBlock) for block in blocks):
        check_available_memory(
            160.0 * len(chunk) * info.feature_count,
            f"A PyMC model of {len(chunk):,} rows and {info.feature_count:,} columns",
            "to_pymc() without rows has the same posterior, from sufficient statistics.",
        )
    arrays = list(map(to_dense, blocks))
    if info.kind != "categorical":
        return np.hstack(arrays, dtype=np.float64)
    offsets = np.cumsum([0, *(m.posterior.info.sizes["category"] for m in group.members[:-1])])
    shifted = (np.where(c >= 0, c + offset, c) for c, offset in zip(arrays, offsets, strict=True))
    return np.hstack(list(shifted), dtype=np.int32)
