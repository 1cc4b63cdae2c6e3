"""Lets a long computation use a NumPy formula on small blocks, and so compile no kernel for them.

The choice depends only on the caller and the size, never on what has been compiled, so a result is
the same in every run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_FORMULA_SIZE = 2**15
"""A formula takes about a millisecond on this many values, and a kernel a second to compile."""
prefers_formulas = ContextVar("prefers_formulas", default=False)


@contextmanager
def prefer_formulas() -> Iterator[None]:
    token = prefers_formulas.set(True)
    try:
        yield
    finally:
        prefers_formulas.reset(token)


def is_formula_preferred(value_count: int) -> bool:
    return value_count <= MAX_FORMULA_SIZE and prefers_formulas.get()
