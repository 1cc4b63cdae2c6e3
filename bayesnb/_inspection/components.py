"""Display names and numeric values of a fitted model's components."""

from collections.abc import Hashable
from itertools import compress

import numpy as np

from bayesnb._utils.formatting import format_count, format_label, format_list
from bayesnb.data.blocks import Block, to_dense
from bayesnb.data.chunks import EncodedTable
from bayesnb.data.columns import to_numbers
from bayesnb.data.encoders import Encoder
from bayesnb.data.encoders.missingness import is_indicator
from bayesnb.data.table import Columns, Table
from bayesnb.model.component import Component

MIN_DOCUMENT_COUNT = 5
"""Plots and reports omit words in fewer training rows, which can be names or phone numbers."""


def find_rare_words(component: Component) -> np.ndarray:
    """Return a mask of the features that are words in fewer than ``MIN_DOCUMENT_COUNT`` rows."""
    if component.document_counts is None:
        return np.zeros(component.info.feature_count, bool)
    return component.document_counts < MIN_DOCUMENT_COUNT


def find_rare_columns(component: Component) -> set[Hashable]:
    """Return the columns of a document-term matrix whose names are rare words."""
    if component.info.is_text:
        return set()
    return set(compress(component.columns, find_rare_words(component)))


def get_column_labels(component: Component) -> Columns:
    """Return the columns, or the labels of their missing indicators."""
    return component.info.feature_labels if is_indicator(component.info) else component.columns


def get_display_name(component: Component) -> Hashable:
    """Return the column name, or an abbreviated list of the columns that contains no rare word."""
    columns, rare_columns = get_column_labels(component), find_rare_columns(component)
    if len(columns) == 1 and not rare_columns:
        return columns[0]
    if len(columns) == len(rare_columns):
        return f"({format_count(len(columns), 'count column')})"
    sorted_columns = sorted(columns, key=rare_columns.__contains__)
    return f"({format_list(sorted_columns, min(2, len(columns) - len(rare_columns)))})"


def get_family_name(component: Component) -> str:
    """Return the family's name, as `describe` displays it."""
    return component.family.display_name


def format_component(component: Component) -> str:
    """Return the family and the columns, such as "MultivariateGaussian on (a and b)"."""
    return f"{get_family_name(component)} on {format_label(get_display_name(component), 80)}"


def read_block(encoder: Encoder, table: Table) -> Block:
    """Return all rows of ``table`` as one block."""
    return EncodedTable(table, [encoder]).to_chunk().get_block(encoder)


def read_numeric_column(component: Component, table: Table, column: Hashable) -> np.ndarray:
    """Return one column as floats, with strings such as "10.1kg" parsed as at fit."""
    if table.is_numeric([column]):
        return to_numbers(table.get_column(column), column).astype(float)
    block = to_dense(read_block(component.encoder.root, table))
    return block[:, component.columns.index(column)].astype(float)
