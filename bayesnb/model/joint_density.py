"""The normalized joint density of a class and a row."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, logsumexp

from bayesnb.data.blocks import select_positive_counts
from bayesnb.data.chunks import Chunk, EncodedTable
from bayesnb.families.base import POINT_ESTIMATES, ClosedFormEstimate
from bayesnb.model.fitted_model import FittedModel


def compute_joint_log_density(
    model: FittedModel, table: EncodedTable, estimate: ClosedFormEstimate
) -> np.ndarray:
    """Return rows × classes of log p(class, row), for a product or a mixture of products."""
    if estimate not in (estimates := ("predictive", *POINT_ESTIMATES)):
        raise ValueError(f"estimate must be one of {estimates}; got {estimate!r}.")
    counts = [c for c in model.components if c.info.kind == "tokens" and not c.info.is_text]
    log_normalizer = 0.0
    if estimate != "predictive":  # A point estimate's class logits are not normalized.
        class_scorer, first_row = replace(model.scorer, components=()), Chunk(table, slice(0, 1))
        log_normalizer = logsumexp(class_scorer.compute_raw_logits(first_row, estimate))

    def compute_chunk(chunk: Chunk) -> np.ndarray:
        log_density = model.scorer.compute_logits(chunk, estimate) - log_normalizer
        # Logits are for one order of the tokens, but a row of counts stands for all orders.
        for component in counts:
            block = select_positive_counts(chunk.get_block(component.encoder))
            log_density += gammaln(block.sum_by_row(block.values) + 1)
            log_density -= block.sum_by_row(gammaln(block.values + 1))
        return log_density.T

    return np.concatenate(table.map_chunks(compute_chunk, len(model.classes)))
