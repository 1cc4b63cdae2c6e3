"""The convergence checks that posterior draws must pass before they are used."""

import numpy as np
import scipy  # It imports scipy.stats on first use.
import xarray as xr

from bayesnb.sampling.draws import select_thinned_indices

MAX_DIVERGENT_FRACTION = 0.1
"""Of any one chain."""
MIN_DRAW_COUNT = 8
"""Per chain. A single chain is split in two, and R-hat needs 4 draws in each half."""
_MIN_RHAT_LIMIT, _MAX_MCMC_RHAT_LIMIT = 1.05, 1.5
_FALSE_ALARM_RATE, _AUTOCORRELATION_TIME = 1e-3, 4.0
_MAX_INDEPENDENT_ELEMENT_COUNT = 50  # Per variable; ranking costs far more than exact sampling.


def validate_convergence(tree: xr.DataTree, remedy: str) -> None:
    """Raise ValueError, ending with ``remedy``, if the draws in ``tree`` have not converged."""
    posterior = tree["posterior"].to_dataset()
    failure = None
    if "sample_stats" in tree.children:
        failure = _find_sampler_failure(posterior, tree["sample_stats"].to_dataset())
    is_independent = posterior.attrs.get("method") == "exact"
    if failure := failure or _find_rhat_failure(posterior, is_independent, "sample_stats" in tree):
        raise ValueError(f"The posterior draws have not converged: {failure}. {remedy}")


def _find_sampler_failure(posterior: xr.Dataset, sample_stats: xr.Dataset) -> str | None:
    """Describe an MCMC chain that is too short to check, is divergent, or never moves."""
    draw_count = posterior.sizes["draw"]
    if draw_count < MIN_DRAW_COUNT:
        return f"R-hat requires at least {MIN_DRAW_COUNT} draws per chain; got {draw_count}"
    if "diverging" in sample_stats:
        fractions = sample_stats["diverging"].mean("draw").to_series()
        if fractions.max() > MAX_DIVERGENT_FRACTION:
            return (
                f"{fractions.max():.0%} of the draws of chain {fractions.idxmax()} "
                f"diverged, and the limit is {MAX_DIVERGENT_FRACTION:.0%}"
            )
    for index, chain in enumerate(posterior["chain"].to_numpy()):
        chain_draws = (_flatten_elements(draws)[index] for draws in _get_variables(posterior))
        if all((draws == draws[0]).all() for draws in chain_draws):
            return f"all {draw_count:,} draws of chain {chain} are identical"
    return None


def _find_rhat_failure(posterior: xr.Dataset, is_independent: bool, is_mcmc: bool) -> str | None:
    """Describe the first variable whose rank-normalized split R-hat exceeds the limit."""
    import arviz as az

    chain_count = posterior.sizes["chain"]
    draw_count = posterior.sizes["draw"]
    if draw_count < MIN_DRAW_COUNT:
        return None
    if chain_count == 1:  # ArviZ returns NaN for a single chain.
        chain_count = 2
        draw_count = draw_count // 2
    variables = _get_variables(posterior)
    element_count = sum(draws.size for draws in variables) // (chain_count * draw_count)
    limit = _compute_rhat_limit(chain_count, draw_count, element_count)
    limit = min(limit, _MAX_MCMC_RHAT_LIMIT) if is_mcmc else limit
    for draws in variables:
        values = _flatten_elements(draws)[:, : chain_count * draw_count]
        if is_independent:
            values = values[
                ..., select_thinned_indices(values.shape[2], _MAX_INDEPENDENT_ELEMENT_COUNT)
            ]
        values = values.reshape(chain_count, draw_count, values.shape[2])
        with np.errstate(all="ignore"):  # A constant element gives NaN, which passes.
            rhat = az.rhat(values, chain_axis=0, draw_axis=1)
        if (rhat > limit).any():
            return f"R-hat of {draws.name!r} is {np.nanmax(rhat):.3g}, and the limit is {limit:.3g}"
    return None


def _compute_rhat_limit(chain_count: int, draw_count: int, element_count: int) -> float:
    """Return an upper quantile of the largest R-hat of converged chains, or at least 1.05.

    For m half-chains of n draws with autocorrelation time τ, n · (R-hat² − 1) + 1 is about
    τ · χ²(m − 1) / (m − 1). The quantile has a Bonferroni correction for ``element_count``.
    """
    degrees_of_freedom = 2 * chain_count - 1
    quantile = scipy.stats.chi2.isf(_FALSE_ALARM_RATE / element_count, degrees_of_freedom)
    variance_ratio = _AUTOCORRELATION_TIME * quantile / degrees_of_freedom
    return max(_MIN_RHAT_LIMIT, np.sqrt(1 + (variance_ratio - 1) / (draw_count // 2)))


def _get_variables(posterior: xr.Dataset) -> list[xr.DataArray]:
    """Return the nonempty numeric variables that have a chain and a draw dimension."""
    return [
        draws
        for draws in posterior.data_vars.values()
        if draws.size and draws.dtype.kind in "fiub" and {"chain", "draw"} <= set(draws.dims)
    ]


def _flatten_elements(draws: xr.DataArray) -> np.ndarray:
    """Return an array of shape (chain_count, draw_count, element_count)."""
    values = draws.transpose("chain", "draw", ...).to_numpy()
    return values.reshape(*values.shape[:2], -1)
