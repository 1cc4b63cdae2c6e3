"""Make a value no evidence about a class that has no training values in its column.

Such a class has only a default prior for the column, which would win or lose by accident. Its
logit gets an offset under which its odds against the other classes are those of the same row
with the value missing.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayesnb._kernels.categorical import MISSING_CODE
from bayesnb._utils.arrays import select_by_mask, to_object_array
from bayesnb.data.blocks import mask_features
from bayesnb.data.chunks import Chunk
from bayesnb.data.encoders import Encoder
from bayesnb.model.component import Component
from bayesnb.model.contributions import FeatureContributions


@dataclass(frozen=True)
class UnobservedPattern:
    """Classes that lack training values in the same columns."""

    class_mask: np.ndarray
    reference_mask: np.ndarray
    """The classes that have values in all these columns or, if none has, all other classes."""
    feature_masks: dict[Encoder, np.ndarray]
    """By root encoder. A mask of length 1 applies to all of the encoder's features."""

    def get_feature_labels(self) -> list[Hashable]:
        """Return the labels that these columns have in contributions."""
        labels: list[Hashable] = []
        for encoder, mask in self.feature_masks.items():
            columns = select_by_mask(
                encoder.info.columns, np.broadcast_to(mask, len(encoder.info.columns))
            )
            labels += [*columns, tuple(columns)]
        return labels

    def mask_chunk(self, chunk: Chunk) -> Chunk:
        return chunk.with_root_blocks(
            {
                encoder: mask_features(
                    chunk.get_block(encoder),
                    mask,
                    MISSING_CODE if encoder.info.kind == "categorical" else np.nan,
                )
                for encoder, mask in self.feature_masks.items()
            }
        )


def find_unobserved_patterns(components: Sequence[Component]) -> list[UnobservedPattern]:
    masks = {c.encoder.root: c.unobserved_mask for c in components if c.unobserved_mask is not None}
    if not masks:
        return []
    is_unobserved, patterns = np.hstack(list(masks.values())), []
    for column_mask in np.unique(is_unobserved[is_unobserved.any(axis=1)], axis=0):
        class_mask = (is_unobserved == column_mask).all(axis=1)
        reference_mask = ~is_unobserved[:, column_mask].any(axis=1)
        reference_mask = reference_mask if reference_mask.any() else ~class_mask
        feature_masks = {encoder: mask[class_mask.argmax()] for encoder, mask in masks.items()}
        patterns.append(UnobservedPattern(class_mask, reference_mask, feature_masks))
    return patterns


def compute_offsets(
    patterns: Sequence[UnobservedPattern],
    chunk: Chunk,
    compute_logits: Callable[[Chunk], np.ndarray],
    logits: np.ndarray,
) -> np.ndarray:
    """Return the offsets, classes × rows, for `logits`, which is ``compute_logits(chunk)``."""
    offsets = np.zeros(logits.shape)
    for pattern in patterns:
        unobserved, others = pattern.class_mask, pattern.reference_mask
        masked = compute_logits(pattern.mask_chunk(chunk))
        with np.errstate(invalid="ignore"):
            change = logsumexp(logits[others], axis=0) - logsumexp(masked[others], axis=0)
            offsets[unobserved] = masked[unobserved] + change - logits[unobserved]
    return np.where(np.isfinite(offsets), offsets, 0.0)


def attribute_offsets(
    patterns: Sequence[UnobservedPattern],
    offsets: np.ndarray,
    log_class_probabilities: np.ndarray,
    parts: list[FeatureContributions],
) -> list[FeatureContributions]:
    """Add the offsets to the features that cause them.

    Each feature first gets the reference classes' average density. What remains is split evenly.
    """
    changes = [np.zeros(part.logits.shape) for part in parts]
    for pattern in patterns:
        unobserved, others = np.flatnonzero(pattern.class_mask), pattern.reference_mask
        labels = to_object_array(pattern.get_feature_labels())
        masks = [
            pd.Series(part.features, dtype=object).isin(labels).to_numpy() & part.logits.any(axis=0)
            for part in parts
        ]
        remainder, term_counts = offsets[unobserved], np.zeros(offsets.shape[1])
        weights = softmax(np.maximum(log_class_probabilities[others], -700))[:, None]
        for part, change, mask in zip(parts, changes, masks, strict=True):
            logits, rows = part.logits[:, mask], part.row_indices[mask]
            change[np.ix_(unobserved, mask)] = (
                logsumexp(logits[others], 0, weights) - logits[unobserved]
            )
            np.subtract.at(remainder.T, rows, change[np.ix_(unobserved, mask)].T)
            term_counts += np.bincount(rows, minlength=len(term_counts))
        for part, change, mask in zip(parts, changes, masks, strict=True):
            rows = part.row_indices[mask]
            change[np.ix_(unobserved, mask)] += remainder[:, rows] / term_counts[rows]
    return [part.shift_logits(change) for part, change in zip(parts, changes, strict=True)]
