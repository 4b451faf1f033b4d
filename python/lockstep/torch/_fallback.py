"""PyTorch's own recurrence, for what the kernels cannot serve."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lockstep.torch._passes import Operands


def _recur(
    x: Tensor, batch_sizes: Tensor | None, state: Sequence[Tensor], weights: Sequence[Tensor], *options: object
) -> list[Tensor]:
    """Returns y and the last state. The options are biases, layers, dropout, training and bidirectional."""
    function: Callable[..., Sequence[Tensor]] = torch.lstm if len(state) == 2 else torch.gru
    hx = state if len(state) == 2 else state[0]
    if batch_sizes is None:
        return list(function(x, hx, weights, *options, False))
    return list(function(x, batch_sizes, hx, weights, *options))


def run_module(
    module: nn.RNNBase,
    x: Tensor,
    batch_sizes: Tensor | None,
    weights: Sequence[Tensor],
    initial: Sequence[Tensor],
) -> list[Tensor]:
    """All layers at once, so that cuDNN finds their weights in one piece."""
    if not initial:
        sequences = x.size(1) if batch_sizes is None else int(batch_sizes[0])
        rows = module.num_layers * (2 if module.bidirectional else 1)
        widths = [module.proj_size or module.hidden_size, module.hidden_size][: 2 if module.mode == "LSTM" else 1]
        initial = [torch.zeros(rows, sequences, width, dtype=x.dtype, device=x.device) for width in widths]
    options = (module.bias, module.num_layers, module.dropout, module.training, module.bidirectional)
    return _recur(x, batch_sizes, initial, weights, *options)


def differentiable_gradients(operands: Operands, d_outputs: Sequence[Tensor | None]) -> list[Tensor | None]:
    """The gradients of x, the weights and the initial state, with a graph of their own. It runs the layer again."""
    # One operand may stem from another, as when a decoder feeds itself. Views keep those paths out of the result.
    inputs = [tensor.view_as(tensor) for tensor in (operands.x, *operands.weights, *operands.initial)]
    x, weights, initial = inputs[0], inputs[1 : 1 + len(operands.weights)], inputs[1 + len(operands.weights) :]
    state = initial or [zeros.zero_() for zeros in operands.empty_outputs()[1]]
    options = (operands.has_biases, 1, 0.0, True, operands.directions == 2)
    used_cudnn = torch.backends.cudnn.enabled
    torch._C._set_cudnn_enabled(False)  # cuDNN has no second derivative either
    try:
        with torch.autocast(x.device.type, enabled=False):
            outputs = _recur(x, operands.batch_sizes, state, [weight.to(x.dtype) for weight in weights], *options)
    finally:
        torch._C._set_cudnn_enabled(used_cudnn)
    seeds = [torch.zeros_like(output) if d is None else d for output, d in zip(outputs, d_outputs, strict=True)]
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    gradients = iter(torch.autograd.grad(outputs, wanted, seeds, create_graph=True))
    return [next(gradients) if tensor.requires_grad else None for tensor in inputs]
