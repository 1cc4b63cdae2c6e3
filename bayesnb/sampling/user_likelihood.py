"""The likelihood of features that a user has added to the PyMC model."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from bayesnb._utils.formatting import format_list
from bayesnb._utils.records import Record
from bayesnb.data.chunks import Chunk
from bayesnb.families.base import PointEstimate
from bayesnb.model.contributions import FeatureContributions
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.scorer import LogitFunction
from bayesnb.sampling.coordinates import find_label_indices
from bayesnb.sampling.draws import summarize_draws
from bayesnb.sampling.fixed_parameters import build_constant_contributions
from bayesnb.sampling.model_input import select_input_rows
from bayesnb.sampling.parameter_mixture import ParameterMixture, ParameterMixtureScorer

type LogLikelihood = Callable[[Any, xr.Dataset], Any]
ADDED_FEATURES_LABEL = "(added features)"
_RESULT_DIMS = ("draw", "row", "class")
_CALL_LOCK = threading.RLock()  # Compiled PyTensor functions are not thread-safe.


@dataclass(frozen=True)
class UserLikelihood:
    """A user's ``log_likelihood`` function, and the draws at which it is evaluated."""

    function: LogLikelihood
    posterior: xr.Dataset
    """Chains are concatenated along "draw", and "class" is in the order of ``classes_``."""

    @classmethod
    def from_posterior(
        cls, function: LogLikelihood, posterior: xr.Dataset, classes: np.ndarray
    ) -> Self:
        stacked = posterior.stack(_sample=("chain", "draw"), create_index=False)
        stacked = stacked.drop_vars(["chain", "draw"], errors="ignore").rename(_sample="draw")
        if "class" not in stacked.coords:
            stacked = stacked.assign_coords({"class": classes})
        return cls(function, _select_classes(stacked.transpose("draw", ...), classes))

    def select_draws(self, draw_indices: np.ndarray) -> Self:
        return replace(self, posterior=self.posterior.isel(draw=draw_indices))

    def summarize_draws(self, estimate: PointEstimate) -> Self:
        """Return the likelihood at one point. Draws do not determine the MLE, so it is the mode."""
        variables = {
            name: (draws.dims, summarize_draws(draws.to_numpy(), estimate))
            for name, draws in self.posterior.data_vars.items()
            if "draw" in draws.dims
        }
        return replace(self, posterior=self.posterior.drop_dims("draw").assign(variables))

    def compute_log_density(self, chunk: Chunk) -> np.ndarray:
        """Return an array of shape (draw_count, class_count, row_count)."""
        shape = self.posterior.sizes["draw"], len(chunk), self.posterior.sizes["class"]
        if not len(chunk):
            return np.zeros(shape).transpose(0, 2, 1)
        X = select_input_rows(chunk)
        try:
            with _CALL_LOCK:
                result = self.function(X, self.posterior)
        except Exception as error:
            columns = (
                f" with the columns {format_list(list(X), 10)}" if hasattr(X, "columns") else ""
            )
            error.add_note(
                f"log_likelihood raised this for X of type {type(X).__name__}{columns}, and a "
                f"posterior with the sizes {dict(self.posterior.sizes)}."
            )
            raise
        if isinstance(result, xr.DataArray):
            if set(result.dims) != set(_RESULT_DIMS):
                raise ValueError(
                    f"log_likelihood must return the dims {_RESULT_DIMS}; got {result.dims}."
                )
            result = result.transpose(*_RESULT_DIMS)
            if "class" in result.coords:
                result = _select_classes(result, self.posterior["class"].to_numpy())
        log_density = np.asarray(result, dtype=np.float64)
        if log_density.shape != shape:
            raise ValueError(
                f"log_likelihood must return the shape (draw_count, row_count, class_count), "
                f"here {shape}; got {log_density.shape}."
            )
        maxima = log_density.max(axis=(0, 2))
        if not np.isfinite(maxima).all():
            index = np.isfinite(maxima).argmin()
            location = f"row {chunk.row_indices[index]} of X"
            if maxima[index] < 0:
                raise ValueError(
                    f"log_likelihood returned -inf for every draw and class at {location}. "
                    "Check that the row's values are in the distribution's support."
                )
            raise ValueError(
                f"log_likelihood must not return NaN or +inf; got {maxima[index]} at {location}. "
                "For a missing value, return 0."
            )
        return log_density.transpose(0, 2, 1)


def _select_classes[Data: (xr.Dataset, xr.DataArray)](data: Data, classes: np.ndarray) -> Data:
    """Order the "class" dimension as ``classes``."""
    labels = data["class"].to_numpy()
    indices = find_label_indices(labels, classes)
    if (indices < 0).any():
        raise ValueError(
            f"The 'class' coordinate must contain {classes.tolist()}; got {labels.tolist()}."
        )
    return (
        data if np.array_equal(indices, np.arange(len(labels))) else data.isel({"class": indices})
    )


@dataclass(frozen=True, eq=False)
class ExtendedMixture(ParameterMixture):
    """Multiplies each draw's likelihood by the user's."""

    likelihood: UserLikelihood

    def build_scorer(self, model: FittedModel) -> ExtendedMixtureScorer:
        return ExtendedMixtureScorer(
            model.class_prior, model.components, self.draws, self.likelihood
        )

    def to_record(self) -> Record:
        raise ValueError(
            "A model with a log_likelihood function cannot be saved, because a model file contains "
            "no code. Save the BayesianNB and the tree (tree_.to_netcdf), and call from_draws "
            "again after loading them."
        )


@dataclass(frozen=True, eq=False)
class ExtendedMixtureScorer(ParameterMixtureScorer):
    likelihood: UserLikelihood

    def compute_raw_draw_logits(self, chunk: Chunk) -> np.ndarray:
        return super().compute_raw_draw_logits(chunk) + self.likelihood.compute_log_density(chunk)

    def compute_point_logits(self, chunk: Chunk, estimate: PointEstimate) -> np.ndarray:
        likelihood = self.get_or_compute(
            ("likelihood", estimate), lambda: self.likelihood.summarize_draws(estimate)
        )
        logits = super().compute_point_logits(chunk, estimate)
        logits += likelihood.compute_log_density(chunk)[0]
        return logits

    def build_logit_function(self, draw_indices: np.ndarray) -> LogitFunction:
        compute_logits = super().build_logit_function(draw_indices)
        likelihood = self.likelihood.select_draws(draw_indices)
        return lambda chunk: compute_logits(chunk) + likelihood.compute_log_density(chunk)

    def compute_marginal_contributions(self, chunk: Chunk) -> list[FeatureContributions]:
        def average_draws(subchunk: Chunk) -> np.ndarray:
            """Stack the logits, and the cumulants without and with the row; rows come first."""
            shape = self.draw_count * self.class_count, len(subchunk)
            logits = self.likelihood.compute_log_density(subchunk).reshape(shape)
            (part,) = self.average_contributions([[build_constant_contributions("", logits)]])
            arrays = part.logits[None], part.cumulants_without_row, part.cumulants_with_row
            return np.concatenate(arrays).T

        stacked = self.map_subchunks(average_draws, chunk).T
        added = FeatureContributions.from_label(
            ADDED_FEATURES_LABEL, stacked[0], stacked[1:4], stacked[4:]
        )
        return [*super().compute_marginal_contributions(chunk), added]
