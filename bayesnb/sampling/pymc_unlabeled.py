"""The likelihood of unlabelled rows in PyMC, with their labels summed out."""

from dataclasses import dataclass, field

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from bayesnb.data.blocks import Block, take_rows
from bayesnb.data.row_weights import RowWeights
from bayesnb.families import Posterior
from bayesnb.families.sampling_protocol import Tensor, Tensors
from bayesnb.sampling.pymc_builder import GroupBuilder


def compute_class_log_likelihood(
    builder: GroupBuilder, posterior: Posterior, variables: Tensors, block: Block
) -> Tensor:
    """Return classes × rows of log p(row | class, variables)."""
    if type(posterior).add_pymc_observations is Posterior.add_pymc_observations:
        return _vectorize_log_likelihood(posterior, variables, block)
    # Each row is observed once in every class.
    shape = posterior.class_count, len(block)
    class_indices, row_indices = np.indices(shape, np.int32).reshape(2, -1)
    row_weights = RowWeights(class_indices, np.ones(len(row_indices)), shape[0])
    collector = _RowCollector(builder.schema, builder.priors, builder.prefix, row_weights)
    posterior.add_pymc_observations(collector, variables, take_rows(block, row_indices))
    return sum(collector.terms, pt.zeros(len(row_indices))).reshape(shape)


@dataclass(frozen=True)
class _RowCollector(GroupBuilder):
    """Sums the observations' log densities by row, and adds nothing to the model."""

    terms: list[Tensor] = field(default_factory=list)

    @property
    def is_weighted(self) -> bool:
        return True

    def add_potential(self, log_density: Tensor, row_indices: np.ndarray | None = None) -> None:
        if row_indices is None:
            raise ValueError(
                f"X_unlabeled requires a log density for each row, but add_pymc_observations of "
                f"{self.prefix!r} called add_potential without row_indices. Pass them."
            )
        zeros = pt.zeros(len(self.row_weights))
        self.terms.append(pt.inc_subtensor(zeros[row_indices], log_density))


def _vectorize_log_likelihood(posterior: Posterior, variables: Tensors, block: Block) -> Tensor:
    """Evaluate `compute_pymc_log_likelihood` for each class at each row's statistics."""
    family, row_count = posterior.family, len(block)
    separate = RowWeights(np.arange(row_count, dtype=np.int32), np.ones(row_count), row_count)
    by_row = family.compute_statistics(block, separate, posterior.info)
    single = posterior.select_classes(np.zeros(1, int))
    statistics: Tensors = dict(single.statistics)
    class_variables: Tensors = {}
    replacements: dict[Tensor, Tensor] = {}
    for name, spec in family.statistics_specs.items():
        if "class" in spec.dims:
            axis = spec.dims.index("class")
            statistics[name] = pt.tensor(shape=statistics[name].shape)
            values = np.expand_dims(np.moveaxis(by_row[name], axis, 0), axis + 1)
            replacements[statistics[name]] = pt.as_tensor(values[None])
    for name, variable in variables.items():
        class_variables[name] = pt.tensor(shape=(1, *variable.type.shape[1:]))
        replacements[class_variables[name]] = variable[:, None, None]
    try:
        total = single.with_statistics(statistics).compute_pymc_log_likelihood(class_variables)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"X_unlabeled requires {type(posterior).__name__} to define add_pymc_observations, or "
            f"a compute_pymc_log_likelihood that accepts statistics as tensors; got: {error}"
        ) from error
    return vectorize_graph(total, replacements)
