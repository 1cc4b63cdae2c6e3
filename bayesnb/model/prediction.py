"""Class probabilities of a table's rows and their uncertainty, as plain arrays."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import entr

from bayesnb._kernels.categorical import UNSEEN_CODE
from bayesnb._kernels.softmax import normalize_logit_draws, normalize_logits
from bayesnb._utils.progress import track_progress
from bayesnb._utils.validation import validate_probability
from bayesnb.data.blocks import SparseBlock
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.families.base import Estimate
from bayesnb.model.logit_distribution import IndependentLogits
from bayesnb.model.scorer import LogitFunction, Scorer
from bayesnb.model.variates import QuasiRandomVariates

ESTIMATES: tuple[Estimate, ...] = ("mle", "map", "mean", "averaged", "predictive")
_MAX_PARAMETERS_IN_MEMORY = 2**22


def validate_estimate(estimate: Any) -> Estimate:
    if estimate not in ESTIMATES:
        raise ValueError(f"estimate must be one of {ESTIMATES}; got {estimate!r}.")
    return estimate


def get_tail_levels(prob: Any) -> tuple[float, float]:
    """Return the quantile levels of a central interval of probability `prob`."""
    prob = validate_probability(prob, "prob")
    return (1 - prob) / 2, (1 + prob) / 2


def compute_probabilities(
    scorer: Scorer, table: EncodedTable, estimate: Estimate, seed: int, is_log: bool = False
) -> np.ndarray:
    """Return rows × classes."""
    validate_estimate(estimate)
    if estimate != "averaged":
        compute_logits = partial(scorer.compute_logits, estimate=estimate)
        return normalize_chunks(scorer, table, compute_logits, is_log)

    def average_chunk(chunk: Chunk) -> np.ndarray:
        logits = scorer.compute_logit_distribution(chunk).drop_conditioning()
        return logits.summarize_probabilities(seed, None, True).mean.T

    means = np.concatenate(_map_distribution_chunks(average_chunk, scorer, table))
    return np.log(means) if is_log else means


def normalize_chunks(
    scorer: Scorer,
    table: EncodedTable,
    compute_logits: LogitFunction,
    is_log: bool,
    values_per_row: float = 0,
) -> np.ndarray:
    """Return the softmax of each chunk's logits. An impossible row gets the class prior."""
    out = np.empty((len(table), scorer.class_count))
    fallback_logits = scorer.class_prior.log_mean

    def normalize_chunk(chunk: Chunk) -> None:
        normalize_logits(compute_logits(chunk), fallback_logits, out[chunk.rows], is_log)

    table.map_chunks(normalize_chunk, values_per_row + 4 * scorer.class_count)
    return out


def _map_distribution_chunks[Result](
    function: Callable[[Chunk], Result], scorer: Scorer, table: EncodedTable, prob: float = 0.9
) -> list[Result]:
    return table.map_chunks(function, scorer.count_distribution_values(table, prob))


def compute_intervals(
    scorer: Scorer, table: EncodedTable, prob: float, seed: int, has_predictive: bool = False
) -> np.ndarray:
    """Return rows × classes of lower bounds, of upper bounds and, optionally, of the predictive."""
    prob = validate_probability(prob, "prob")
    out = np.empty((2 + has_predictive, len(table), scorer.class_count))

    def compute_chunk(chunk: Chunk) -> None:
        logits = scorer.compute_logit_distribution(chunk)
        out[:2, chunk.rows] = logits.summarize_probabilities(seed, prob, False).bounds.mT
        if has_predictive and isinstance(logits, IndependentLogits):
            out[2, chunk.rows] = logits.probabilities.T
        elif has_predictive:
            out[2, chunk.rows] = scorer.normalize_logits(scorer.compute_logits(chunk))

    _map_distribution_chunks(compute_chunk, scorer, table, prob)
    return out


def compute_mutual_information(scorer: Scorer, table: EncodedTable, seed: int) -> np.ndarray:
    """Return, by row and in nats, the information that its label has about the parameters."""

    def compute_chunk(chunk: Chunk) -> np.ndarray:
        logits = scorer.compute_logit_distribution(chunk)
        return logits.summarize_probabilities(seed, None, True).mutual_information

    return np.concatenate(_map_distribution_chunks(compute_chunk, scorer, table))


def summarize_predictions(
    scorer: Scorer, table: EncodedTable, prob: float, seed: int, class_index: int | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return each row's class index, by default the predicted one, and the summary's columns."""
    prob = validate_probability(prob, "prob")

    def summarize_chunk(chunk: Chunk) -> dict[str, np.ndarray]:
        by_estimate = {
            estimate: scorer.normalize_logits(scorer.compute_logits(chunk, estimate))
            for estimate in ("predictive", "mle", "map", "mean")
        }
        logits = scorer.compute_logit_distribution(chunk)
        summary = averaged = logits.summarize_probabilities(seed, prob, True)
        if (unconditional := logits.drop_conditioning()) is not logits:
            averaged = unconditional.summarize_probabilities(seed, None, True)
        predictive, rows = by_estimate.pop("predictive"), np.arange(len(chunk))
        indices = (
            predictive.argmax(axis=1) if class_index is None else np.full(len(chunk), class_index)
        )
        lower, upper = summary.bounds.mT
        by_class = {"predictive": predictive, "lower": lower, "upper": upper, **by_estimate}
        by_class["averaged"] = averaged.mean.T
        entropy = compute_entropy(predictive)
        information = np.minimum(summary.mutual_information, entropy)
        return {
            "class_index": indices,
            **{name: values[rows, indices] for name, values in by_class.items()},
            "entropy": entropy,
            "expected_entropy": entropy - information,
            "mutual_information": information,
            "unseen_categories": _count_unseen_categories(scorer, chunk),
        }

    parts = _map_distribution_chunks(summarize_chunk, scorer, table, prob)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return columns.pop("class_index"), columns | {"unknown_words": table.count_unknown_words()}


def compute_entropy(probabilities: np.ndarray) -> np.ndarray:
    """Return the entropy in nats, over the last axis."""
    return np.abs(entr(probabilities).sum(axis=-1))


def sample_marginal_probabilities(
    scorer: Scorer, table: EncodedTable, draw_count: int, seed: int
) -> np.ndarray:
    """Return draws × rows × classes, each row under its own p(θ | data, row)."""
    variates = QuasiRandomVariates(seed, scorer.class_count, draw_count)
    out = np.empty((draw_count, len(table), scorer.class_count))

    def sample_chunk(chunk: Chunk) -> None:
        draws = scorer.sample_logits(chunk, variates, True)
        normalize_logit_draws(draws, scorer.class_prior.log_mean)
        out[:, chunk.rows] = draws.transpose(2, 0, 1)

    table.map_chunks(sample_chunk, scorer.count_draw_values(table, draw_count))
    return out


def sample_joint_probabilities(
    scorer: Scorer, table: EncodedTable, draw_count: int, seed: int
) -> Iterator[np.ndarray]:
    """Yield a few draws × rows × classes at a time, each draw with one θ for all rows."""
    rng = np.random.default_rng(seed)
    batch_size = max(
        1, min(_MAX_PARAMETERS_IN_MEMORY // scorer.parameter_count, 256 // scorer.class_count)
    )
    starts = range(0, draw_count, batch_size)
    for start in track_progress(starts, len(starts)):
        size = min(batch_size, draw_count - start)
        compute_logits = scorer.sample_logit_function(rng, size)
        draws = np.concatenate(table.map_chunks(compute_logits, size * scorer.class_count), axis=2)
        normalize_logit_draws(draws, scorer.class_prior.log_mean)
        yield draws.transpose(0, 2, 1)


def _count_unseen_categories(scorer: Scorer, chunk: Chunk) -> np.ndarray:
    """Return, by row, the number of values that are none of their column's categories."""
    by_root = {c.encoder.root: c.encoder for c in scorer.components if c.info.kind == "categorical"}
    counts = np.zeros(len(chunk), int)
    for block in map(chunk.get_block, by_root.values()):
        if not isinstance(block, SparseBlock):
            if (is_unseen := block == UNSEEN_CODE).any():
                counts += is_unseen.sum(axis=1)
            continue
        is_fill_unseen = (block.fill_values == UNSEEN_CODE).astype(int)
        stored = block.sum_by_row((block.values == UNSEEN_CODE) - is_fill_unseen[block.indices])
        counts += stored.astype(int) + is_fill_unseen.sum()
    return counts
