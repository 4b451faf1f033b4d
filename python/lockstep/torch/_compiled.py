"""A layer as a pair of custom operators, which torch.compile keeps in its graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lockstep.torch import _passes
from lockstep.torch._passes import Operands

OPERANDS = "Tensor x, Tensor? batch_sizes, SymInt sequences, Tensor[] weights, Tensor[] initial, bool allows_tf32"
COUNT = len(Operands._fields)


def _operands(arguments: Sequence[Any]) -> Operands:
    """A compiler is free to choose its tensors' strides."""
    x, batch_sizes, sequences, weights, initial, allows_tf32 = arguments[:COUNT]
    weights, initial = ([tensor.contiguous() for tensor in tensors] for tensors in (weights, initial))
    return Operands(x.contiguous(), batch_sizes, sequences, weights, initial, allows_tf32)


def _forward(*arguments: Any) -> list[Tensor]:
    y, last, saved = _passes.forward(_operands(arguments), compiled=True)
    return [y, *last, saved]


def _fake_forward(*arguments: Any) -> list[Tensor]:
    operands = Operands(*arguments)
    y, last = operands.empty_outputs()
    return [y, *last, y.new_empty(_passes.saved_bound(operands), dtype=torch.uint8)]


def _backward(*arguments: Any) -> list[Tensor]:
    y, saved, d_outputs, of_x, of_initial = arguments[COUNT:]
    gradients = _passes.backward(_operands(arguments), y, saved, d_outputs, of_x, of_initial, compiled=True)
    return [gradient for group in gradients for gradient in group]


def _fake_backward(*arguments: Any) -> list[Tensor]:
    return [gradient for group in Operands(*arguments[:COUNT]).empty_gradients(*arguments[-2:]) for gradient in group]


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    x, batch_sizes, sequences, weights, initial, allows_tf32 = inputs
    ctx.save_for_backward(output[0], output[-1], batch_sizes, x, *weights, *initial)
    ctx.settings = sequences, len(weights), allows_tf32, x.requires_grad, any(state.requires_grad for state in initial)


def _differentiate(ctx: Any, d_outputs: Sequence[Tensor]) -> tuple[Any, ...]:
    y, saved, batch_sizes, x, *tensors = ctx.saved_tensors
    sequences, count, allows_tf32, of_x, of_initial = ctx.settings
    operands = Operands(x, batch_sizes, sequences, tensors[:count], tensors[count:], allows_tf32)
    operator = torch.ops.lockstep.padded_backward if batch_sizes is None else torch.ops.lockstep.packed_backward
    gradients = list(operator(*operands, y, saved, d_outputs[:-1], of_x, of_initial))
    dx = gradients.pop(0) if of_x else None
    return dx, None, None, gradients[:count], gradients[count:] or [None] * len(operands.initial), None


def _define(layout: str, tags: Sequence[torch.Tag]) -> None:
    forward, backward = f"lockstep::{layout}_forward", f"lockstep::{layout}_backward"
    torch.library.define(forward, f"({OPERANDS}) -> Tensor[]", tags=tags)
    further = "Tensor y, Tensor saved, Tensor[] d_outputs, bool of_x, bool of_initial"
    torch.library.define(backward, f"({OPERANDS}, {further}) -> Tensor[]", tags=tags)
    for name, real, fake in ((forward, _forward, _fake_forward), (backward, _backward, _fake_backward)):
        torch.library.impl(name, ("cpu", "cuda"), real)
        torch.library.register_fake(name, fake)
    torch.library.register_autograd(forward, _differentiate, setup_context=_save)


_define("padded", ())
# A CUDA graph would replay the lengths that it was recorded with. Versions without this tag record no graph that has a
# tensor on the CPU.
_define("packed", [torch.Tag.cudagraph_unsafe] if hasattr(torch.Tag, "cudagraph_unsafe") else ())


def run_layer(operands: Operands) -> list[Tensor]:
    """Returns y and the last state."""
    operator = torch.ops.lockstep.padded_forward if operands.batch_sizes is None else torch.ops.lockstep.packed_forward
    outputs: list[Tensor] = operator(*operands)
    return outputs[:-1]


def _fake_sequences(batch_sizes: Tensor) -> Tensor:
    # `new_dynamic_size` would break the graph, unless fullgraph or a setting allows data-dependent sizes everywhere.
    count = batch_sizes.fake_mode.shape_env.create_unbacked_symint()  # type: ignore[attr-defined]
    torch._check(count > 0)
    return batch_sizes.new_empty(count)


torch.library.define("lockstep::sequences", "(Tensor batch_sizes) -> Tensor")
torch.library.impl("lockstep::sequences", "cpu", lambda batch_sizes: batch_sizes.new_empty(int(batch_sizes[0])))
torch.library.register_fake("lockstep::sequences", _fake_sequences)


def count_sequences(batch_sizes: Tensor) -> int:
    """`batch_sizes[0]`, as a symbolic size."""
    count: int = torch.ops.lockstep.sequences(batch_sizes).shape[0]
    return count
