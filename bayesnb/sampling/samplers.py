"""Exact and NUTS draws of the conjugate posterior, as an ArviZ tree."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import xarray as xr

from bayesnb._utils.parallel import map_in_threads
from bayesnb._utils.progress import hide_progress, show_progress
from bayesnb._utils.records import Arrays
from bayesnb._utils.validation import validate_integer
from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.datatree import DataTreeBuilder, DrawSource
from bayesnb.sampling.draws import (
    DEFAULT_MAX_GIGABYTES,
    DrawPart,
    check_draw_memory,
    check_draw_size,
    select_draws,
)
from bayesnb.sampling.labeled_rows import Likelihood, TrainingRows
from bayesnb.sampling.replication import FeatureReplicator
from bayesnb.sampling.selection import ColumnSelector, Selection, WordSelector
from bayesnb.sampling.variables import VariableSchema

type Method = Literal["exact", "nuts"]
_VALUES_PER_STREAM = 2**17
_NUTS_COPY_COUNT = 8  # nutpie also stores tuning and transformed draws, in Arrow and in NumPy.
_NUTS_SIZE_REMEDY = (
    "Use method='exact', which samples the same posterior, or omit X and y and request fewer "
    "words (words=20) or columns."
)
_CONVERGENCE_REMEDY = (
    "Use method='exact', which samples the same posterior, or increase draws, tune and "
    "target_accept. compare_samplers gives the diagnostics of each parameter."
)


def sample_posterior(
    model: FittedModel,
    seed: int,
    X: Any,
    y: Any,
    sample_weight: Any,
    /,
    *,
    method: Method = "exact",
    draws: int = 1000,
    chains: int = 4,
    columns: ColumnSelector = None,
    words: WordSelector = None,
    likelihood: Likelihood = "label",
    elementwise_log_prior: bool = False,
    predictive_columns: Any = None,
    max_gigabytes: float = DEFAULT_MAX_GIGABYTES,
    **nuts_options: Any,
) -> xr.DataTree:
    """Validate the arguments of `bayesnb.inference.sample`, and return its result."""
    draws = validate_integer(draws, "draws")
    chains = validate_integer(chains, "chains")
    if method not in ("exact", "nuts"):
        raise ValueError(f"method must be 'exact' or 'nuts'; got {method!r}.")
    if method == "exact" and (unexpected := sorted(nuts_options.keys() - {"progressbar"})):
        raise TypeError(f"sample() does not accept {unexpected[0]!r} with method='exact'.")
    selection = Selection.from_arguments(VariableSchema.from_model(model), columns, words)
    rows = TrainingRows.from_arguments(model, X, y, sample_weight, likelihood)
    replicator = None
    if predictive_columns is not None and predictive_columns is not False:
        if rows is None:
            raise ValueError("predictive_columns requires X and y; got neither.")
        replicator = FeatureReplicator.from_arguments(
            model, rows.table, rows.row_weights, predictive_columns
        )
    builder = DataTreeBuilder(
        selection, rows, chains, draws, elementwise_log_prior, replicator, max_gigabytes
    )
    with show_sampling_progress(method, nuts_options):
        return sample_tree(builder, seed, method, nuts_options)


def show_sampling_progress(method: str, options: dict[str, Any]) -> AbstractContextManager[None]:
    """``progressbar=False`` hides the bar. With NUTS, any other value selects PyMC's display."""
    is_shown = "progressbar" not in options or (options["progressbar"] and method != "nuts")
    return show_progress("sampling") if is_shown else hide_progress()


def sample_tree(
    builder: DataTreeBuilder,
    seed: int,
    method: Method,
    nuts_options: dict[str, Any],
    checks_convergence: bool = True,
) -> xr.DataTree:
    """Return the tree that `builder` describes, from draws by `method`."""
    rng = np.random.Generator(np.random.SFC64(seed))
    start_time = time.perf_counter()
    if method == "exact":
        groups = builder.build_groups(_build_exact_source(builder.schema, rng), rng)
        sampling_time = time.perf_counter() - start_time
    else:
        check_nuts_size(builder)
        from bayesnb.sampling.nuts import run_nuts
        from bayesnb.sampling.pymc_model import build_statistics_model

        result = run_nuts(
            build_statistics_model(builder.schema, {}),
            builder,
            seed,
            nuts_options,
            _CONVERGENCE_REMEDY if checks_convergence else None,
        )
        groups = builder.build_groups(partial(select_draws, result.variables), rng)
        groups["sample_stats"], sampling_time = result.sample_stats, result.sampling_time
    groups["posterior"].attrs |= {"method": method, "sampling_time": sampling_time}
    if builder.training_rows:
        builder = replace(builder, training_rows=None)
        prior_source = _build_exact_source(builder.schema.without_data(), rng)
        prior_groups = builder.build_groups(prior_source, rng)
        groups["prior"] = prior_groups["posterior"]
        if builder.replicator:
            groups["prior_predictive"] = prior_groups["posterior_predictive"]
    return xr.DataTree.from_dict(groups)


def check_nuts_size(builder: DataTreeBuilder) -> None:
    """Raise MemoryError if NUTS has too many parameters to sample."""
    count = builder.schema.parameter_count
    part = DrawPart(
        8.0 * _NUTS_COPY_COUNT * count, f"of {count:,} parameters by NUTS", _NUTS_SIZE_REMEDY
    )
    check_draw_size([part], builder.draw_count, builder.max_gigabytes)
    check_draw_memory(builder.draw_count, count, _NUTS_COPY_COUNT, _NUTS_SIZE_REMEDY)


def _build_exact_source(schema: VariableSchema, rng: np.random.Generator) -> DrawSource:
    def sample_batch(draw_slice: slice) -> Arrays:
        # The random streams do not depend on the thread count, so neither do the draws.
        draw_count = draw_slice.stop - draw_slice.start
        stream_count = max(2, draw_count * schema.parameter_count // _VALUES_PER_STREAM)
        stream_count = min(stream_count, draw_count)
        sizes = np.diff(np.arange(stream_count + 1) * draw_count // stream_count).tolist()
        streams = zip(rng.spawn(stream_count), sizes, strict=True)
        parts = list(map_in_threads(lambda stream: schema.sample_variables(*stream), streams))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    return sample_batch
