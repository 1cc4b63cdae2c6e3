"""The columns that a model uses, encoded as one numeric matrix for scikit-learn classifiers."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from bayesnb._inspection.components import read_block
from bayesnb.analysis.cross_validation import Split
from bayesnb.data.blocks import Block, SparseBlock
from bayesnb.data.encoders import FeatureInfo
from bayesnb.data.table import Table
from bayesnb.model.component import ComponentStatistics

type BlockKind = Literal["numeric", "one_hot", "counts", "text"]
type Encoding = Literal["imputed", "standardized", "non_negative", "tree"]
"""How numbers are prepared: only imputed, also scaled, or left with their missing values."""
MAX_TREE_COLUMN_COUNT = 300
"""Limit on the columns of a sparse block under the "tree" encoding."""
_MAX_DENSE_COLUMN_COUNT = 200


@dataclass(frozen=True)
class DesignBlock:
    """One component's features for the stacked rows of several tables, before imputation."""

    kind: BlockKind
    values: Any

    @classmethod
    def from_component(cls, component: ComponentStatistics, tables: list[Table]) -> Self:
        # The root encoder gives numbers before any binning.
        encoder = component.encoder.root
        kind, blocks = _select_kind(encoder.info), (read_block(encoder, table) for table in tables)
        if encoder.info.kind == "categorical":
            matrices = [_encode_one_hot(block, encoder.info.sizes["category"]) for block in blocks]
        else:
            matrices = list(map(_convert_numbers, blocks))
        if any(map(sparse.issparse, matrices)):
            return cls(kind, sparse.vstack(list(map(sparse.csr_array, matrices)), format="csr"))
        return cls(kind, np.vstack(matrices))

    def transform_split(self, split: Split, encoding: Encoding) -> Any:
        """Return the training rows above the test rows, by a transformation of the former alone."""
        values, train_count = self.values[np.concatenate(split)], len(split.train_indices)
        if self.kind == "numeric":
            return _transform_numbers(values, train_count, encoding)
        values = sparse.csr_array(values)
        values.data[np.isnan(values.data)] = 0
        if self.kind == "counts" and encoding != "standardized":
            return values
        values = values[:, np.flatnonzero(values[:train_count].sum(axis=0) > 0)]
        if self.kind == "one_hot" or not values.shape[1]:
            return values
        from sklearn.feature_extraction.text import TfidfTransformer

        return TfidfTransformer().fit(values[:train_count]).transform(values)


def build_design_matrices(
    blocks: list[DesignBlock], split: Split, encoding: Encoding, train_classes: np.ndarray
) -> tuple[Any, Any]:
    """Return the training and test matrices, sparse only if they are wide and a block is sparse."""
    matrices = [block.transform_split(split, encoding) for block in blocks]
    if encoding == "tree":
        matrices = [
            _select_columns(m, train_classes) if sparse.issparse(m) else m for m in matrices
        ]
    is_wide = sum(matrix.shape[1] for matrix in matrices) > _MAX_DENSE_COLUMN_COUNT
    if encoding != "tree" and is_wide and any(map(sparse.issparse, matrices)):
        design = sparse.hstack(list(map(sparse.csr_array, matrices)), format="csr")
        if design.nnz < 2**31:  # Trees and liblinear reject 64-bit indices.
            design.indices, design.indptr = sparse.safely_cast_index_arrays(design)
    else:
        design = np.hstack([m.toarray() if sparse.issparse(m) else m for m in matrices])
    return design[: len(train_classes)], design[len(train_classes) :]


def _select_columns(matrix: Any, train_classes: np.ndarray) -> Any:
    """Keep the columns of highest χ² in the training rows, because boosting needs dense input."""
    from sklearn.feature_selection import chi2

    if matrix.shape[1] <= MAX_TREE_COLUMN_COUNT:
        return matrix
    magnitudes = abs(matrix[: len(train_classes)])
    magnitudes.data[np.isnan(magnitudes.data)] = 0
    statistics = np.nan_to_num(chi2(magnitudes, train_classes)[0])
    return matrix[:, np.sort(np.argsort(-statistics, kind="stable")[:MAX_TREE_COLUMN_COUNT])]


def _select_kind(info: FeatureInfo) -> BlockKind:
    if info.is_vocabulary:
        return "text" if info.is_text else "counts"
    return "one_hot" if info.kind == "categorical" else "numeric"


def _convert_numbers(block: Block) -> Any:
    return (block.to_csr() if isinstance(block, SparseBlock) else block).astype(float)


def _encode_one_hot(block: Block, category_count: int) -> sparse.csr_array:
    """Return an indicator column per category code. A missing or unseen value has none."""
    if isinstance(block, SparseBlock):  # The fill value is the reference category.
        row_indices, codes = block.row_indices, block.values
    else:
        row_indices, codes = np.repeat(np.arange(len(block)), block.shape[1]), block.ravel()
    is_known = codes >= 0
    coordinates = row_indices[is_known], codes[is_known].astype(np.intp)
    return sparse.csr_array((np.ones(is_known.sum()), coordinates), (len(block), category_count))


def _transform_numbers(values: Any, train_count: int, encoding: Encoding) -> Any:
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

    is_sparse = sparse.issparse(values)
    if encoding == "tree":
        return values
    if np.isnan(values.data if is_sparse else values).any():
        values = SimpleImputer(keep_empty_features=True).fit(values[:train_count]).transform(values)
    if encoding == "imputed":
        return values
    if is_sparse:
        values = MaxAbsScaler().fit(values[:train_count]).transform(values)
        if encoding == "non_negative":  # A shift would make the matrix dense.
            return sparse.hstack([values.maximum(0), (-values).maximum(0)], format="csr")
        return values
    scaler = StandardScaler() if encoding == "standardized" else MinMaxScaler(clip=True)
    return scaler.fit(values[:train_count]).transform(values)
