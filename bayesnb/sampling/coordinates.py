"""Users' labels as coordinates that netCDF can store and that matplotlib displays literally."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayesnb._utils.records import Arrays

_MAX_LABEL_LENGTH = 60


def format_coordinate(label: Hashable) -> str:
    """Return one printable line. Dollar signs are escaped, because a pair would start mathtext."""
    text = str(label)
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[: _MAX_LABEL_LENGTH - 1] + "…"
    return text.replace("$", r"\$")


def make_unique(texts: Iterable[str]) -> np.ndarray:
    """Number the duplicates. The dtype is object, because a string array pads every element."""
    counts: dict[str, int] = {}
    for text in texts:
        unique_text = text
        while unique_text in counts:
            counts[text] += 1
            unique_text = f"{text} ({counts[text]})"
        counts[unique_text] = 1
    return np.array(list(counts), dtype=object)


def build_coordinate(labels: np.ndarray) -> np.ndarray:
    """Return numbers and booleans unchanged, and other labels as unique strings."""
    return labels if labels.dtype.kind in "iufb" else make_unique(map(format_coordinate, labels))


def build_row_coordinate(index: pd.Index) -> np.ndarray:
    """Return the table's index, or row positions if the index has duplicates."""
    return build_coordinate(index.to_numpy()) if index.is_unique else np.arange(len(index))


def find_label_indices(coordinate: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the index of each label, or -1. Unlike ``sel``, this accepts boolean labels."""
    return pd.Index(coordinate, object).get_indexer(pd.Index(labels, object))


def build_dataset(
    variables: Arrays,
    dims: Mapping[str, tuple[str, ...]],
    coords: Mapping[str, np.ndarray],
    chain_count: int,
) -> xr.Dataset:
    """Split each variable's first axis into "chain" and "draw", and label its other axes."""
    data = {
        name: (("chain", "draw", *dims.get(name, ())), v.reshape(chain_count, -1, *v.shape[1:]))
        for name, v in variables.items()
    }
    draw_count = len(next(iter(variables.values()))) // chain_count
    return xr.Dataset(
        data, {"chain": np.arange(chain_count), "draw": np.arange(draw_count), **coords}
    )
