"""One layer's forward and backward pass by Lockstep's kernels, on PyTorch's memory and its current stream."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lockstep._library import Batch, Cell, Gradients, Kernels, Layer, LayerOptions, Pass, Type, UnsupportedError

TYPES = {torch.float32: Type.FP32, torch.bfloat16: Type.BF16, torch.float16: Type.FP16}


class Operands(NamedTuple):
    """Contiguous tensors whose shapes, types and devices have been checked."""

    x: Tensor  # [steps, sequences, inputs], or packed [tokens, inputs]
    batch_sizes: Tensor | None  # if x is packed
    sequences: int
    weights: Sequence[Tensor]  # in the order of nn.LSTM's parameters
    initial: Sequence[Tensor]  # h and c, only h, or nothing; each is [directions, sequences, hidden]
    allows_tf32: bool

    @property
    def hidden(self) -> int:
        return self.weights[1].shape[1]

    @property
    def is_lstm(self) -> bool:
        rows, hidden = self.weights[1].shape
        return bool(rows == 4 * hidden)

    @property
    def has_biases(self) -> bool:
        return bool(self.weights[-1].dim() == 1)

    @property
    def directions(self) -> int:
        return len(self.weights) // (4 if self.has_biases else 2)

    @property
    def tokens(self) -> int:
        return self.x.shape[0] * (self.sequences if self.batch_sizes is None else 1)

    def empty_outputs(self) -> tuple[Tensor, list[Tensor]]:
        """y, and the last state."""
        x, directions, hidden = self.x, self.directions, self.hidden
        y = x.new_empty((*x.shape[:-1], directions * hidden))
        return y, [x.new_empty((directions, self.sequences, hidden)) for _ in range(2 if self.is_lstm else 1)]

    def empty_gradients(self, of_x: bool, of_initial: bool) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Of x, the weights and the initial state. The list of one that is not wanted is empty."""
        return (
            [self.x.new_empty(self.x.shape)] if of_x else [],
            [weight.new_empty(weight.shape) for weight in self.weights],
            [state.new_empty(state.shape) for state in self.initial] if of_initial else [],
        )


@functools.cache
def _layer_with(*options: int) -> Layer:
    return Layer(LayerOptions(*options))


def _place(device: torch.device) -> tuple[int, int]:
    """The options `gpu` and `threads`."""
    return (-1, torch.get_num_threads()) if device.type == "cpu" else (device.index, 0)


def _layer_for(operands: Operands, compiled: bool) -> Layer:
    x = operands.x
    if operands.batch_sizes is None and x.shape[0] == 1:
        kernels = Kernels.STEPWISE  # one step has nothing to fuse, and a decoder's many calls would each save W_hh
    else:
        kernels = Kernels.FUSED if compiled else Kernels.ANY  # a compiler reserves what the greediest kernel saves
    return _layer_with(
        Cell.LSTM if operands.is_lstm else Cell.GRU,
        int(operands.weights[0].shape[1]),
        int(operands.hidden),
        operands.directions,
        operands.has_biases,
        bool(operands.initial),
        TYPES[operands.weights[0].dtype],
        TYPES[x.dtype],
        operands.allows_tf32,
        kernels,
        *_place(x.device),
    )


def _current(device: torch.device) -> torch.cuda.device:
    """The library changes the thread's GPU, and this puts it back. For the CPU it does nothing."""
    return torch.cuda.device(device.index if device.type == "cuda" else -1)


@functools.cache
def why_unsupported(hidden: int, directions: int, dtype: torch.dtype, allows_tf32: bool, device: torch.device) -> str:
    """It is empty if the kernels serve such a layer. Its cell, inputs, biases and state make no difference."""
    try:
        with _current(device):
            value_type = TYPES[dtype]
            options = (Cell.LSTM, hidden, hidden, directions, True, False, value_type, value_type, allows_tf32)
            _layer_with(*options, Kernels.ANY, *_place(device))
    except UnsupportedError as error:
        return str(error)
    return ""


def saved_bound(operands: Operands) -> int:
    """The bytes that a compiled forward pass saves. The operands may be fake, with symbolic sizes."""
    with _current(operands.x.device):
        bound = _layer_for(operands, compiled=True).saved_bound(operands.batch_sizes is None)
    return int(bound.per_token) * operands.tokens + int(bound.fixed)


def _batch_of(operands: Operands) -> Batch:
    if operands.batch_sizes is None:
        return Batch(operands.sequences, operands.x.shape[0], operands.tokens)
    return Batch(operands.sequences, operands.batch_sizes.shape[0], operands.tokens, operands.batch_sizes.data_ptr())


def _bytes(count: int, like: Tensor) -> Tensor:
    return like.new_empty(count, dtype=torch.uint8)


def _addresses(tensors: Sequence[Tensor | None]) -> tuple[int, ...]:
    return tuple([0 if tensor is None else tensor.data_ptr() for tensor in tensors])


def _pass_of(
    operands: Operands, batch: Batch, y: Tensor, last: Sequence[Tensor], saved: Tensor, scratch: Tensor
) -> Pass:
    x = operands.x
    return Pass(
        batch,
        torch.cuda.current_stream().cuda_stream if x.is_cuda else 0,
        saved.data_ptr(),
        saved.numel(),
        scratch.data_ptr(),
        scratch.numel(),
        x.data_ptr(),
        y.data_ptr(),
        _addresses(operands.weights),
        _addresses(operands.initial),
        _addresses(last),
    )


def forward(operands: Operands, compiled: bool) -> tuple[Tensor, list[Tensor], Tensor]:
    """Returns y, the last state, and the bytes that backward needs."""
    x = operands.x
    with _current(x.device):
        layer, batch = _layer_for(operands, compiled), _batch_of(operands)
        memory = layer.memory(batch)
        y, last = operands.empty_outputs()
        saved = _bytes(saved_bound(operands) if compiled else memory.saved, x)
        scratch = _bytes(memory.forward_scratch, x)
        layer.forward(_pass_of(operands, batch, y, last, saved, scratch))
    return y, last, saved


def _aligned(tensor: Tensor) -> Tensor:
    tensor = tensor.contiguous()
    return tensor if tensor.data_ptr() % 16 == 0 else tensor.clone()


def backward(
    operands: Operands,
    y: Tensor,
    saved: Tensor,
    d_outputs: Sequence[Tensor | None],
    of_x: bool,
    of_initial: bool,
    compiled: bool,
) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """From the gradients of y and of the last state, to those that `Operands.empty_gradients` lists."""
    x = operands.x
    dy = y.new_zeros(y.shape) if d_outputs[0] is None else _aligned(d_outputs[0])
    d_last = [None if gradient is None else gradient.contiguous() for gradient in d_outputs[1:]]
    # The kernels write the gates' gradients over the gates, which with retain_graph must serve again.
    if torch._C._autograd._get_current_graph_task_keep_graph():
        saved = saved.clone()
    with _current(x.device):
        layer, batch = _layer_for(operands, compiled), _batch_of(operands)
        dx, d_weights, d_initial = operands.empty_gradients(of_x, of_initial)
        scratch = _bytes(layer.memory(batch).backward_scratch, x)
        gradients = Gradients(
            dx[0].data_ptr() if dx else 0,
            dy.data_ptr(),
            _addresses(d_weights),
            _addresses(d_initial),
            _addresses(d_last),
        )
        layer.backward(_pass_of(operands, batch, y, (), saved, scratch), gradients)
    return dx, d_weights, d_initial
