"""A PyTensor formula that the Numba backend replaces with a kernel.

That backend takes tenths of a second to compile each node, so one loop in place of a dozen nodes
shortens the start of NUTS. Other backends and second derivatives use the formula.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.inner_function import link_only_mode
from pytensor.gradient import disconnected_type, grad
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from bayesnb._kernels.cache import compute_kernel_digest
from bayesnb.families.sampling_protocol import Tensor


class _FormulaOp(OpFromGraph):
    def link_mode(self, impl: str | None) -> Any:
        """Where PyMC asks for Python, as for initial points, the default would compile C."""
        return link_only_mode("py") if impl == "py" else super().link_mode(impl)

    @property
    def derivative_op_type(self) -> type[OpFromGraph]:
        return _FormulaOp


class _KernelOp(_FormulaOp):
    def __init__(self, inputs: list[Tensor], output: Tensor, kernels: Sequence[Any]) -> None:
        super().__init__(inputs, [output], name=kernels[0].__name__, on_unused_input="ignore")
        self.kernels = kernels

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> Any:
        if len(self.kernels) == 1:
            return super().pullback(inputs, outputs, output_grads)
        formula = self.fgraph.unfreeze()
        (output,), output_gradient = formula.outputs, self.output_types[0]()
        gradient = grad(None, formula.inputs[0], known_grads={output: output_gradient})
        op = _KernelOp([*formula.inputs, output_gradient], gradient, self.kernels[1:])
        return [op(*inputs, *output_grads), disconnected_type()]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        """The second input is the constant."""
        return [[index != 1] for index in range(len(node.inputs))]


@register_funcify_and_cache_key(_KernelOp)
def _get_kernel(op: _KernelOp, **_: Any) -> tuple[Any, str]:
    return op.kernels[0], compute_kernel_digest(op.kernels[0])


def apply_kernel(
    formula: Callable[[Tensor], Tensor],
    kernel: Callable[..., np.ndarray],
    gradient_kernel: Callable[..., np.ndarray],
    values: Tensor,
    constant: np.ndarray,
) -> Tensor:
    """Return ``formula(values)``, where `values`, `constant` and the result are vectors.

    ``kernel(values, constant)`` must equal it, and ``gradient_kernel(values, constant,
    output_gradient)`` its vector-Jacobian product. Both return a new float64 array.
    """
    values, constant_tensor = values.astype("float64"), pt.constant(constant)
    inputs = [values.type(), constant_tensor.type()]
    op = _KernelOp(inputs, formula(inputs[0]), (kernel, gradient_kernel))
    return op(values, constant_tensor)
