"""Weighted means of dependent observations, with cluster-robust standard errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy.special import stdtrit

type Direction = Literal["lower", "higher", "similar"]
_MIN_LOG_LOSS_DIFFERENCE = 0.001


def classify_difference(difference: float, margin: float) -> Direction:
    """Return the direction of a log loss difference, or "similar" if it is within ``margin``."""
    if not (abs(difference) > margin and abs(difference) > _MIN_LOG_LOSS_DIFFERENCE):
        return "similar"
    return "lower" if difference < 0 else "higher"


def compute_critical_value(sample_size: float) -> float:
    """Return the multiple of a standard error that gives a 95% interval, by Student's t."""
    return float(stdtrit(max(sample_size - 1, 1), 0.975))


@dataclass(frozen=True)
class SamplingDesign:
    """The weight and the cluster of each observation. Clusters are independent of each other."""

    weights: np.ndarray
    cluster_indices: np.ndarray
    """Consecutive integers from 0."""

    @classmethod
    def from_labels(cls, weights: np.ndarray, groups: np.ndarray, row_indices: np.ndarray) -> Self:
        """Cluster by ``groups``; by row if there is one group, whose variance is unidentified."""
        labels = groups if np.ptp(groups) else row_indices
        return cls(weights, np.unique(labels, return_inverse=True)[1])

    @cached_property
    def cluster_shares(self) -> np.ndarray:
        return np.bincount(self.cluster_indices, self.weights) / self.weights.sum()

    @property
    def effective_cluster_count(self) -> float:
        """Kish's effective number of clusters, which is their number if their weights are equal."""
        return float(1 / (self.cluster_shares @ self.cluster_shares))

    @cached_property
    def critical_value(self) -> float:
        """The multiple of a standard error that gives a 95% confidence interval."""
        # The sandwich estimator is too small if a few clusters have most of the weight.
        return compute_critical_value(self.effective_cluster_count)

    def compute_mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def compute_standard_error(self, values: np.ndarray) -> float:
        """Return the sandwich (CR1) standard error of the mean; NaN for a single cluster."""
        cluster_count = len(self.cluster_shares)
        if cluster_count < 2:
            return np.nan
        residuals = self.weights * (values - self.compute_mean(values)) / self.weights.sum()
        totals = np.bincount(self.cluster_indices, residuals)
        return float(np.sqrt(totals @ totals * cluster_count / (cluster_count - 1)))
