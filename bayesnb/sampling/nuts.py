"""The No-U-Turn sampler, by nutpie."""

import sys
from dataclasses import dataclass
from typing import Any

import pymc as pm
import xarray as xr

from bayesnb._utils.caller_warning import warn_caller
from bayesnb._utils.records import Arrays
from bayesnb.sampling.convergence import validate_convergence
from bayesnb.sampling.datatree import DataTreeBuilder


@dataclass(frozen=True)
class NutsResult:
    variables: Arrays
    """The chains are concatenated along the first axis."""
    sample_stats: xr.Dataset
    sampling_time: float
    """Seconds of tuning and sampling, without compilation."""


def run_nuts(
    model: pm.Model,
    builder: DataTreeBuilder,
    seed: int,
    options: dict[str, Any],
    remedy: str | None,
) -> NutsResult:
    """Pass `options` to ``pm.sample``, and raise ValueError if the draws have not converged.

    `remedy` ends that error's message. If it is None, convergence is not checked.
    """
    # PyMC's display omits compilation and writes to pipes, so only a notebook gets it by default.
    has_pymc_display = options.get("progressbar", "ipykernel" in sys.modules)
    defaults = {
        "nuts_sampler": "nutpie",
        "random_seed": seed,
        "compute_convergence_checks": False,
        "quiet": not has_pymc_display,
    }
    tree = pm.sample(
        builder.draws_per_chain, chains=builder.chain_count, model=model, **defaults | options
    )
    if remedy is not None:
        validate_convergence(tree, remedy)
    if divergence_count := int(tree.sample_stats["diverging"].sum()):
        warn_caller(
            f"NUTS diverged {divergence_count:,} times, so its draws may be biased. "
            "Try target_accept=0.95.",
            RuntimeWarning,
        )
    variables = {
        str(name): values.to_numpy().reshape(builder.draw_count, *values.shape[2:])
        for name, values in tree.posterior.data_vars.items()
    }
    return NutsResult(
        variables, tree.sample_stats.to_dataset(), tree.posterior.attrs["sampling_time"]
    )
