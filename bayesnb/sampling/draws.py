"""Operations on arrays whose first axis runs over posterior draws."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.progress import track_progress
from bayesnb._utils.records import Arrays

MAX_VALUES_PER_BATCH = 2**21
DEFAULT_MAX_GIGABYTES = 1.5
"""Exact draws of this size take seconds."""
FEWER_PARAMETERS_REMEDY = (
    'Request fewer words (words=20 for the most informative, or words=["free", "call"]), '
    "fewer columns (columns=[...]) or fewer draws."
)


def compute_in_batches[Key](
    compute_batch: Callable[[slice], dict[Key, np.ndarray]], draw_count: int, values_per_draw: float
) -> dict[Key, np.ndarray]:
    """Concatenate the results for slices of the draws, so that temporary arrays stay small."""
    batch_size = max(1, int(MAX_VALUES_PER_BATCH / max(values_per_draw, 1)))
    if batch_size >= draw_count:
        return compute_batch(slice(0, draw_count))
    results: dict[Key, np.ndarray] = {}
    starts = range(0, draw_count, batch_size)
    for start in track_progress(starts, len(starts)):
        draw_slice = slice(start, min(start + batch_size, draw_count))
        for key, values in compute_batch(draw_slice).items():
            if key not in results:
                results[key] = np.empty((draw_count, *values.shape[1:]), values.dtype)
            results[key][draw_slice] = values
    return results


def select_draws(variables: Arrays, draw_indices: int | slice | np.ndarray) -> Arrays:
    return {name: values[draw_indices] for name, values in variables.items()}


def select_thinned_indices(count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` equally spaced indices in ``range(count)``."""
    selected_count = min(count, max_count)
    return np.arange(selected_count) * count // selected_count


def compute_marginal_mode(draws: np.ndarray) -> np.ndarray:
    """Return the middle draw of the narrowest window that contains a quarter of the draws."""
    ordered = np.sort(draws, axis=0)
    width = len(draws) // 4
    ranges = np.subtract(ordered[width:], ordered[: len(draws) - width], dtype=np.float64)
    return np.take_along_axis(ordered, ranges.argmin(axis=0, keepdims=True) + width // 2, axis=0)


def summarize_draws(draws: np.ndarray, estimate: str) -> np.ndarray:
    """Return the mean for "mean", and else the mode, as one draw. Integers always get the mode."""
    if estimate == "mean" and draws.dtype.kind == "f":
        return draws.mean(axis=0, keepdims=True)
    return compute_marginal_mode(draws)


class DrawPart(NamedTuple):
    """Some of the values that are generated for each draw, whether or not the tree keeps them."""

    byte_count: float
    description: str
    """Continues "1,000 draws"."""
    remedy: str

    @classmethod
    def from_parameters(cls, count: int, copy_count: int = 1) -> DrawPart:
        return cls(8.0 * copy_count * count, f"of {count:,} parameters", FEWER_PARAMETERS_REMEDY)


def check_draw_size(parts: Sequence[DrawPart], draw_count: int, max_gigabytes: object) -> None:
    """Raise MemoryError, with the largest part's remedy, if the total exceeds `max_gigabytes`.

    Available memory alone would admit draws that take many minutes.
    """
    if not (isinstance(max_gigabytes, Real) and float(max_gigabytes) > 0):
        raise ValueError(f"max_gigabytes must be a number > 0; got {max_gigabytes!r}.")
    gigabytes = draw_count * sum(part.byte_count for part in parts) / 1e9
    if gigabytes > (limit := float(max_gigabytes)):
        _, description, remedy = max(parts)
        max_draw_count = int(draw_count * limit / gigabytes)
        raise MemoryError(
            f"{draw_count:,} draws {description} would need {gigabytes:,.2f} GB, but max_gigabytes "
            f"is {limit:g}, which allows draws × chains up to {max_draw_count:,}. "
            f"{remedy} Or pass max_gigabytes={math.ceil(gigabytes)}."
        )


def check_draw_memory(
    draw_count: int, parameter_count: int, copy_count: int, remedy: str = FEWER_PARAMETERS_REMEDY
) -> None:
    """Raise MemoryError unless `copy_count` copies of the draws fit in memory."""
    check_available_memory(
        8.0 * copy_count * draw_count * parameter_count,
        f"{draw_count:,} draws of {parameter_count:,} parameters",
        remedy,
    )
