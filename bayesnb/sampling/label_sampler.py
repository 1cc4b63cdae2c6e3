"""Gibbs sampling of the missing labels of rows in memory (data augmentation).

A sweep draws the parameters given the labels, and then the labels given the parameters (Diebolt
and Robert, "Estimation of finite mixture distributions through Bayesian sampling", 1994).
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesnb._utils.parallel import map_in_threads, split_rows
from bayesnb._utils.progress import track_progress
from bayesnb.data.chunks import Chunk
from bayesnb.families.priors import PriorResolver
from bayesnb.model.component import resolve_prior
from bayesnb.model.fitted_model import FittedModel
from bayesnb.sampling.fixed_parameters import FixedParameterScorer
from bayesnb.sampling.label_imputations import (
    Imputations,
    compute_responsibilities,
    sample_labels,
)

_MIN_CHAIN_COUNT, _MAX_CHAIN_COUNT = 4, 32
_FIRST_SWEEP_COUNT, _TYPICAL_SWEEP_COUNT, _MAX_SWEEP_COUNT = 8, 512, 2048
_SHORT_ROUND_COUNT, _SHORT_SWEEP_COUNT = 2, 4
_MAX_SWAP_COUNT = 6
_MAX_COST = 4e9
"""Of the last round, in evaluations of one value's log density under one class."""
_MAX_CONFIRMATION_COST = _MAX_COST / 8
_ROW_COST, _PARAMETER_COST = 10, 10
_GROWTH_FACTOR = 1.3
_MAX_PROBE_COUNT = 256
_MIN_EFFECTIVE_FRACTION = 0.85


@dataclass(frozen=True)
class LabelDraws:
    model: FittedModel
    """With the priors under which the labels were drawn."""
    labels: np.ndarray
    """Imputations × rows of class indices."""
    r_hat: float


class LabelSampler:
    """Several chains, in rounds of doubling length. Every round but the last is warm-up."""

    def __init__(
        self, model: FittedModel, labeled: Imputations, chunk: Chunk, rng: np.random.Generator
    ) -> None:
        self._model, self._chunk, self._rng = model, chunk, rng
        class_count = len(model.classes)
        self._chain_cost = _PARAMETER_COST * model.scorer.parameter_count + (
            len(chunk) * class_count * (chunk.table.values_per_row + _ROW_COST)
        )
        affordable = _MAX_COST / (self._chain_cost * _TYPICAL_SWEEP_COUNT)
        self._chain_count = 1 << int(
            np.log2(np.clip(affordable, _MIN_CHAIN_COUNT, _MAX_CHAIN_COUNT))
        )
        self._labeled = labeled
        self._repeated = labeled.select_imputations(np.zeros(self._chain_count, int))
        self._probe_rows = rng.permutation(len(chunk))[:_MAX_PROBE_COUNT]

    def sample_imputations(self, imputation_count: int) -> LabelDraws:
        """`imputation_count` is a power of two, and at least twice the minimum chain count."""
        labels = self._initialize_labels()
        draws_per_chain = max(4, imputation_count // self._chain_count)
        sweep_count = _FIRST_SWEEP_COUNT
        for _ in range(_SHORT_ROUND_COUNT):
            draws, _, log_weights = self._run_round(labels, _SHORT_SWEEP_COUNT, 1)
            labels = self._prepare_round(draws[-1], log_weights)
        was_mixed = False
        while True:
            sweep_count = max(sweep_count, draws_per_chain)
            draws, probes, log_weights = self._run_round(labels, sweep_count, draws_per_chain)
            r_hat, effective_fraction = _diagnose_chains(probes)
            next_cost = 2 * sweep_count * self._chain_count * self._chain_cost
            is_exhausted = sweep_count >= _MAX_SWEEP_COUNT or next_cost > _MAX_COST
            is_mixed = effective_fraction >= _MIN_EFFECTIVE_FRACTION
            # The diagnostic is noisy, so a cheap round confirms it.
            if is_exhausted or (is_mixed and (was_mixed or next_cost > _MAX_CONFIRMATION_COST)):
                kept = draws.reshape(-1, len(self._chunk))[-imputation_count:]
                return LabelDraws(self._model, kept, r_hat)
            labels = self._prepare_round(draws[-1], log_weights)
            sweep_count, was_mixed = 2 * sweep_count, was_mixed or is_mixed

    def _count_labels(self, chunk: Chunk, labels: np.ndarray) -> Imputations:
        return self._repeated + Imputations.from_labels(self._model, chunk, labels)

    def _initialize_labels(self) -> np.ndarray:
        """Label growing subsets of the rows, so that the labelled rows determine the mode."""
        row_order = self._rng.permutation(len(self._chunk))
        imputations, row_count = self._repeated, 0
        labeled_count = min(self._labeled.class_counts.sum(), len(row_order))
        while True:
            row_count += 1 + int((_GROWTH_FACTOR - 1) * (row_count + labeled_count))
            chunk = self._chunk.take_rows(np.sort(row_order[:row_count]))
            scorer = imputations.build_predictive(self._model)
            labels, _ = self._sample_labels(scorer, chunk)
            if row_count >= len(row_order):
                return labels
            imputations = self._count_labels(chunk, labels)

    def _sample_labels(
        self, scorer: FixedParameterScorer, chunk: Chunk
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return chains × rows of labels, and chains × classes × rows of their probabilities."""
        slices = split_rows(len(chunk), chunk.table.values_per_row * self._chain_count)

        def compute_slice(rows: slice) -> np.ndarray:
            subchunk = chunk if len(slices) == 1 else chunk.take_rows(rows)
            return compute_responsibilities(self._model, scorer, subchunk)

        probabilities = np.concatenate(list(map_in_threads(compute_slice, slices)), axis=2)
        uniforms = self._rng.random((self._chain_count, len(chunk)))
        return sample_labels(probabilities, uniforms), probabilities

    def _run_round(
        self, labels: np.ndarray, sweep_count: int, draw_count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return evenly spaced draws × chains × rows of labels, the probabilities of some rows
        at those draws, and each chain's log probability of its last labels given its parameters.
        """
        draws, probes = [], []
        sweeps_per_draw = sweep_count // draw_count
        for _ in track_progress(range(draw_count), draw_count):
            for _ in track_progress(range(sweeps_per_draw), sweeps_per_draw):
                imputations = self._count_labels(self._chunk, labels)
                scorer = imputations.sample_likelihood(self._model, self._rng)
                labels, probabilities = self._sample_labels(scorer, self._chunk)
            draws.append(labels)
            probes.append(probabilities[..., self._probe_rows])
        chosen = np.take_along_axis(probabilities, labels[:, None], axis=1)
        return np.stack(draws), np.stack(probes), np.log(chosen.clip(1e-300)).sum(axis=(1, 2))

    def _prepare_round(self, labels: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """Make the moves between modes that sweeps cannot make, and update the default priors."""
        labels, log_joints = self._swap_classes(labels)
        labels = self._replace_trapped_chains(labels, log_joints - log_weights)
        self._resolve_priors(labels)
        return labels

    def _compute_log_joints(self, unlabeled: Imputations) -> np.ndarray:
        """Return log p(data, labels) by chain, from the statistics of the unlabelled rows."""
        imputations = self._repeated + unlabeled
        models = (imputations.build_model(self._model, i) for i in range(self._chain_count))
        return np.array([model.compute_log_marginal_likelihood() for model in models])

    def _swap_classes(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Propose to exchange two classes' unlabelled rows, and accept by Barker's rule.

        Return the labels and their `_compute_log_joints`.
        """
        unlabeled = Imputations.from_labels(self._model, self._chunk, labels)
        class_count, log_joints = len(self._model.classes), self._compute_log_joints(unlabeled)
        # By chain, the original class of the rows that each class has now.
        sources = np.tile(np.arange(class_count), (self._chain_count, 1))
        pairs = np.column_stack(np.triu_indices(class_count, 1))
        for first, second in self._rng.permutation(pairs)[:_MAX_SWAP_COUNT]:
            permutation = np.arange(class_count, dtype=labels.dtype)
            permutation[[first, second]] = second, first
            proposed = self._compute_log_joints(unlabeled.permute_classes(sources[:, permutation]))
            is_accepted = proposed + self._rng.logistic(size=len(labels)) > log_joints
            labels = np.where(is_accepted[:, None], permutation[labels], labels)
            sources = np.where(is_accepted[:, None], sources[:, permutation], sources)
            log_joints = np.where(is_accepted, proposed, log_joints)
        return labels, log_joints

    def _replace_trapped_chains(self, labels: np.ndarray, log_masses: np.ndarray) -> np.ndarray:
        """Restart the chains that are in a mode of negligible posterior mass from the others.

        `log_masses`, log p(data, labels) − log p(labels | θ), have an error that grows with the
        square root of the number of parameters.
        """
        tolerance = 10 + 6 * np.sqrt(self._model.scorer.parameter_count)
        is_trapped = log_masses < log_masses.max() - tolerance
        sources = np.arange(self._chain_count)
        sources[is_trapped] = np.resize(np.flatnonzero(~is_trapped), is_trapped.sum())
        return labels[sources]

    def _resolve_priors(self, labels: np.ndarray) -> None:
        """Scale the default priors to all rows, as a fit with these labels would."""
        unlabeled = Imputations.from_labels(self._model, self._chunk, labels, is_averaged=True)
        expected, components = (self._labeled + unlabeled).build_model(self._model), []
        for component in expected.components:
            resolver = PriorResolver(expected.classes.tolist(), component.info, False)
            prior = resolve_prior(component.family, component.statistics, resolver)
            components.append(replace(component, prior=prior))
        self._model = replace(expected, components=tuple(components))


def _diagnose_chains(probes: np.ndarray) -> tuple[float, float]:
    """Return split R-hat, and the effective fraction of the draws × chains × ... of values.

    The variances are summed over the values, so those that vary most decide.
    """
    draw_count, chain_count = probes.shape[:2]
    halves = np.concatenate(np.split(probes.reshape(draw_count, chain_count, -1), 2), axis=1)
    floor = 1e-6 * halves.shape[-1]  # Probabilities that are all 0 or 1 have converged.
    total = halves.reshape(-1, halves.shape[-1]).var(axis=0, ddof=1).sum() + floor
    between = halves.mean(axis=0).var(axis=0, ddof=1).sum() + floor / len(halves)
    within = halves.var(axis=0, ddof=1).mean(axis=0).sum() + floor
    return float(np.sqrt(total / within)), float(total / between / len(halves))
