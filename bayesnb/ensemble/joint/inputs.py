"""The columns that joint models can span, read from the encoders of their views."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesnb._kernels.categorical import MISSING_CODE
from bayesnb._utils.records import require_format
from bayesnb.data.blocks import to_dense
from bayesnb.data.chunks import Chunk
from bayesnb.data.encoders import Encoder
from bayesnb.ensemble.views import View
from bayesnb.ensemble.weights import WeightPosterior

MAX_CATEGORY_COUNT = 32
"""A column with more categories keeps only its own view."""
_NUMERIC_LABELS, _CATEGORICAL_LABEL = ("linear", "ranks", "bins"), "categories"


@dataclass(frozen=True)
class JointColumns:
    """Rows × columns. The numeric columns are numbered first, and then the categorical ones."""

    numbers: np.ndarray
    normal_scores: np.ndarray
    codes: np.ndarray
    """From zero in each column, and negative for a missing value or an unseen category."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.numbers[rows], self.normal_scores[rows], self.codes[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.vstack([getattr(part, f.name) for part in parts]) for f in fields(cls)))


@dataclass(frozen=True, eq=False)
class JointInput:
    views: Sequence[View]
    """All of a model's views."""
    source_names: tuple[str, ...]
    """The conjugate components whose columns are spanned."""

    @classmethod
    def from_views(cls, views: Sequence[View]) -> Self:
        """Select the inferred numbers and categories, unless they are wide and sparse."""
        names = (
            view.info.source_name
            for view in views
            if view.info.label in (_NUMERIC_LABELS[0], _CATEGORICAL_LABEL) and view.is_dense
        )
        return cls(views, tuple(names))

    def validate_views(self) -> None:
        """Raise ModelFormatError unless a loaded model's views give the columns of its sources."""
        linear, ranks, categories = (
            [(encoder.info.kind, indices.tolist()) for encoder, indices in self._features[label]]
            for label in (*_NUMERIC_LABELS[:2], _CATEGORICAL_LABEL)
        )
        require_format(
            set(self.source_names) <= set(self.from_views(self.views).source_names)
            and linear == ranks
            and all(kind == "continuous" for kind, _ in linear)
            and all(kind == "categorical" for kind, _ in categories),
            "joint_sources must name components with dense linear and ranks, or categories, views",
        )

    def _compute_feature_mask(self, view: View) -> np.ndarray:
        """Return which features are spanned. One that a class has no values of is not."""
        component, info = view.component, view.component.info
        has_label = view.info.label in (*_NUMERIC_LABELS, _CATEGORICAL_LABEL)
        mask = np.full(info.feature_count, has_label and view.info.source_name in self.source_names)
        if mask.any() and component.unobserved_mask is not None:
            mask &= ~component.unobserved_mask.any(axis=0)
        if mask.any() and info.categories is not None:
            mask &= np.diff(info.category_offsets) <= MAX_CATEGORY_COUNT
        return mask

    @cached_property
    def _features(self) -> dict[str, list[tuple[Encoder, np.ndarray]]]:
        """By label, each view's encoder and the indices of its spanned features."""
        features = defaultdict(list)
        for view in self.views:
            if (mask := self._compute_feature_mask(view)).any():
                features[view.info.label].append((view.component.encoder, np.flatnonzero(mask)))
        return {label: features[label] for label in (*_NUMERIC_LABELS, _CATEGORICAL_LABEL)}

    @cached_property
    def numeric_count(self) -> int:
        return sum(len(indices) for _, indices in self._features[_NUMERIC_LABELS[0]])

    @cached_property
    def labels(self) -> list[Hashable]:
        """The table's name of each column."""
        features = self._features[_NUMERIC_LABELS[0]] + self._features[_CATEGORICAL_LABEL]
        return [e.info.feature_labels[i] for e, indices in features for i in indices.tolist()]

    @cached_property
    def weight_mask(self) -> np.ndarray:
        """For each weight of the views, whether the joint models repeat its evidence."""
        masks = zip(self.views, map(self._compute_feature_mask, self.views), strict=True)
        return np.concatenate(
            [mask if view.info.is_by_feature else mask.all(keepdims=True) for view, mask in masks]
        )

    def scale_spanned_weights(self, weights: WeightPosterior, factor: float) -> WeightPosterior:
        return replace(weights, mean=weights.mean * np.where(self.weight_mask, factor, 1.0))

    def read_columns(self, chunk: Chunk) -> JointColumns:
        def read_blocks(label: str) -> list[np.ndarray]:
            pairs = self._features[label]
            return [to_dense(chunk.get_block(e)).take(indices, axis=1) for e, indices in pairs]

        empty = np.empty((len(chunk), 0), np.intp)
        numbers, normal_scores, codes = (
            np.hstack([empty, *read_blocks(label)])
            for label in (*_NUMERIC_LABELS[:2], _CATEGORICAL_LABEL)
        )
        offsets = [e.info.category_offsets[i] for e, i in self._features[_CATEGORICAL_LABEL]]
        codes = np.maximum(codes - np.concatenate([np.empty(0, np.intp), *offsets]), MISSING_CODE)
        return JointColumns(np.asarray(numbers, float), np.asarray(normal_scores, float), codes)
