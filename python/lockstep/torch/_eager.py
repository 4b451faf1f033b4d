"""A layer as a node of autograd's graph. This costs the host much less than the operators in _compiled.py."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lockstep.torch import _fallback, _passes
from lockstep.torch._passes import Operands


class Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operands: Operands, warn: Callable[[str], None], *tensors: Tensor) -> tuple[Tensor, ...]:
        """Autograd looks only at `tensors`, which are x, the weights and the initial state once more."""
        y, last, saved = _passes.forward(operands, compiled=False)
        ctx.save_for_backward(y, saved, operands.batch_sizes, *tensors)
        ctx.settings = operands.sequences, len(operands.weights), operands.allows_tf32, warn
        ctx.set_materialize_grads(False)
        return y, *last

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        y, saved, batch_sizes, x, *tensors = ctx.saved_tensors
        sequences, count, allows_tf32, warn = ctx.settings
        operands = Operands(x, batch_sizes, sequences, tensors[:count], tensors[count:], allows_tf32)
        if torch.is_grad_enabled():
            warn("the kernels have no second derivative, which create_graph asks for")
            return None, None, *_fallback.differentiable_gradients(operands, d_outputs)
        of_x, of_initial = ctx.needs_input_grad[2], any(ctx.needs_input_grad[3 + count :])
        dx, d_weights, d_initial = _passes.backward(operands, y, saved, d_outputs, of_x, of_initial, compiled=False)
        d_states: Sequence[Tensor | None] = d_initial if of_initial else [None] * len(operands.initial)
        return None, None, dx[0] if dx else None, *d_weights, *d_states


def run_layer(operands: Operands, warn: Callable[[str], None]) -> tuple[Tensor, ...]:
    """Returns y and the last state."""
    outputs: tuple[Tensor, ...] = Recurrence.apply(operands, warn, operands.x, *operands.weights, *operands.initial)
    return outputs
