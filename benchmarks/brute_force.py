"""Credible intervals by drawing every parameter in NumPy: the baseline of `predict_interval`.

Each draw first assigns the row to a class, and adds it to that class's posterior. Gaussian draws
from p(θ | data) serve all rows, and only the assigned class is drawn again. For text, only the
probabilities of a row's words are drawn.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax, stdtrit

from benchmarks.workloads import Workload


class GaussianSampler:
    """The Normal-Inverse-Gamma posterior, recovered from the fitted model's `parameters`."""

    def __init__(self, workload: Workload) -> None:
        table = workload.model.parameters(prob=0.9)

        def get_values(parameter: str, column: str) -> np.ndarray:
            records = table[table["parameter"] == parameter]
            return records.pivot(index="class", columns="feature", values=column).to_numpy()

        # The variance has the mean scale / (shape − 1) and the joint mode scale / (shape + 1.5).
        mean_variance, mode_variance = get_values("variance", "mean"), get_values("variance", "map")
        self.shape = (mean_variance + 1.5 * mode_variance) / (mean_variance - mode_variance)
        self.scale = mean_variance * (self.shape - 1)
        self.mean = get_values("mean", "mean")
        student_scale = (get_values("mean", "upper") - self.mean) / stdtrit(2 * self.shape, 0.95)
        self.kappa = self.scale / (self.shape * student_scale**2)

    def sample_logits(
        self, X: np.ndarray, assigned_classes: np.ndarray, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield draws × classes for each row. `assigned_classes` is rows × draws."""
        draw_count = assigned_classes.shape[1]
        precision = rng.standard_gamma(self.shape, (draw_count, *self.mean.shape)) / self.scale
        mean = self.mean + rng.standard_normal(precision.shape) / np.sqrt(precision * self.kappa)
        coefficients = np.concatenate([-precision / 2, precision * mean], axis=2)
        intercepts = (np.log(precision) - precision * mean**2).sum(axis=2) / 2
        for x, classes in zip(X, assigned_classes, strict=True):
            logits = coefficients @ np.concatenate([x * x, x]) + intercepts
            kappa, deviation = self.kappa + 1, x - self.mean
            scale = self.scale + self.kappa * deviation**2 / kappa / 2
            updated_precision = rng.standard_gamma(self.shape[classes] + 0.5) / scale[classes]
            z = (deviation * self.kappa / kappa)[classes] * np.sqrt(updated_precision)
            z -= rng.standard_normal(z.shape) / np.sqrt(kappa)[classes]
            log_density = (np.log(updated_precision) - z * z).sum(axis=1) / 2
            logits[np.arange(draw_count), classes] = log_density
            yield logits


class MultinomialSampler:
    """The Dirichlet posterior under the default alpha of 1."""

    def __init__(self, workload: Workload) -> None:
        is_member = workload.model.classes_[:, None] == workload.y
        self.concentration = is_member.astype(float) @ workload.X + 1
        self.totals = self.concentration.sum(axis=1)

    def sample_logits(
        self, X: Any, assigned_classes: np.ndarray, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield draws × classes for each row. `assigned_classes` is rows × draws."""
        for row, classes in zip(X, assigned_classes, strict=True):
            concentration = self.concentration[:, row.indices]
            is_assigned = classes[:, None] == np.arange(len(concentration))
            gammas = rng.standard_gamma(concentration + is_assigned[..., None] * row.data)
            remainder = self.totals - concentration.sum(axis=1)
            total = gammas.sum(axis=2) + rng.standard_gamma(remainder, is_assigned.shape)
            yield np.log(gammas) @ row.data - np.log(total) * row.data.sum()


def compute_intervals(sampler: Any, model: Any, X: Any, draw_count: int, seed: int) -> np.ndarray:
    """Return the bounds of 90% intervals, 2 × rows × classes."""
    rng, bounds = np.random.default_rng(seed), []
    assigned = np.array([rng.choice(len(p), draw_count, p=p) for p in model.predict_proba(X)])
    for logits, classes in zip(sampler.sample_logits(X, assigned, rng), assigned, strict=True):
        is_assigned = classes[:, None] == np.arange(logits.shape[1])
        logits += np.log(rng.standard_gamma(model.class_count_ + 1 + is_assigned))
        bounds.append(np.quantile(softmax(logits, axis=1), [0.05, 0.95], axis=0))
    return np.stack(bounds, axis=1)
