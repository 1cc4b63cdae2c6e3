"""Encoders convert a table's columns to the numeric blocks that families read."""

from bayesnb.data.encoders.base import (
    ENCODERS,
    Decoding,
    DerivedEncoder,
    EncodedColumns,
    Encoder,
    FeatureInfo,
    IndexMap,
)
from bayesnb.data.encoders.bins import BinaryEncoder, BinEncoder, compute_quantile_edges
from bayesnb.data.encoders.categories import CategoryEncoder
from bayesnb.data.encoders.codes import CodeEncoder
from bayesnb.data.encoders.missingness import MissingnessEncoder
from bayesnb.data.encoders.ngrams import NgramEncoder
from bayesnb.data.encoders.numeric import DenseEncoder, NumericEncoder, PiecewiseLinearEncoder
from bayesnb.data.encoders.text import TextEncoder, TfidfEncoder
from bayesnb.data.encoders.tree import TreeEncoder

__all__ = [
    "ENCODERS",
    "BinEncoder",
    "BinaryEncoder",
    "CategoryEncoder",
    "CodeEncoder",
    "Decoding",
    "DenseEncoder",
    "DerivedEncoder",
    "EncodedColumns",
    "Encoder",
    "FeatureInfo",
    "IndexMap",
    "MissingnessEncoder",
    "NgramEncoder",
    "NumericEncoder",
    "PiecewiseLinearEncoder",
    "TextEncoder",
    "TfidfEncoder",
    "TreeEncoder",
    "compute_quantile_edges",
]
