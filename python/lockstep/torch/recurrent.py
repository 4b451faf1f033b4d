"""`LSTM` and `GRU`: PyTorch's modules with Lockstep's kernels."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeVar, overload

import torch
import torch.backends.cudnn.rnn
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from lockstep.torch import _compiled, _eager, _fallback, _passes

Model = TypeVar("Model", bound=nn.Module)


class FallbackWarning(UserWarning):
    """A module uses PyTorch's own code. Its results are right, but come no sooner than before."""


@torch.compiler.assume_constant_result
def _allows_tf32() -> bool:
    """By the switch that PyTorch's own recurrence follows. From 2.9 on, `allow_tf32` sets a finer one."""
    precision = getattr(torch.backends.cudnn.rnn, "fp32_precision", None)
    return bool(torch.backends.cudnn.allow_tf32 if precision is None else precision == "tf32")


@torch.compiler.assume_constant_result
def _why_unsupported(hidden: int, directions: int, dtype: torch.dtype, allows_tf32: bool, device: torch.device) -> str:
    return _passes.why_unsupported(hidden, directions, dtype, allows_tf32, device)


@torch.compiler.assume_constant_result  # in some versions torch.compile would take itself for an export
def _is_exporting() -> bool:
    """An exported program must run without this package."""
    return torch.jit.is_tracing() or (hasattr(torch.compiler, "is_exporting") and torch.compiler.is_exporting())


# torch.compile refuses every instance of nn.LSTM and nn.GRU, so these classes share only their base.
class _Recurrent(nn.RNNBase):
    _warned: frozenset[str] = frozenset()

    def flatten_parameters(self) -> None:
        """The kernels take the weights wherever they are. This serves only cuDNN, if the module falls back to it."""
        if not torch.compiler.is_compiling():
            super().flatten_parameters()

    def __prepare_scriptable__(self) -> nn.Module:
        self._warn_once("TorchScript cannot call the kernels")
        original = object.__new__(nn.LSTM if self.mode == "LSTM" else nn.GRU)
        original.__dict__.update(self.__dict__)
        del original.__dict__["_warned"]
        return original

    def _warn_once(self, reason: str) -> None:
        if reason not in self._warned:
            self._warned |= {reason}
            warnings.warn(
                f"lockstep.torch.{self.mode} uses PyTorch's own code: {reason}", FallbackWarning, stacklevel=2
            )

    def _run(
        self, input: Tensor | PackedSequence, initial: Sequence[Tensor]
    ) -> tuple[Tensor | PackedSequence, list[Tensor]]:
        """Takes every form of input that PyTorch does, and returns the output and the last state in that form."""
        if isinstance(input, PackedSequence):
            return self._run_packed(input, initial)
        if input.dim() not in (2, 3):
            raise ValueError(f"{self.mode} takes an input of 2 or 3 dimensions, not {input.dim()}")
        if input.dim() == 2:
            self._check_state(initial, ())
            y, *last = self._run_layers(input.unsqueeze(1), None, 1, [state.unsqueeze(1) for state in initial])
            return y.squeeze(1), [state.squeeze(1) for state in last]
        x = input.transpose(0, 1) if self.batch_first else input
        self._check_state(initial, (x.shape[1],))
        y, *last = self._run_layers(x, None, x.shape[1], initial)
        return y.transpose(0, 1) if self.batch_first else y, last

    def _run_packed(self, input: PackedSequence, initial: Sequence[Tensor]) -> tuple[PackedSequence, list[Tensor]]:
        x, batch_sizes, order, inverse = input
        if x.dim() != 2:
            raise RuntimeError(f"packed data must have 2 dimensions, not {x.dim()}")
        if batch_sizes.dtype != torch.int64 or not batch_sizes.is_cpu or batch_sizes.dim() != 1:
            raise ValueError("batch_sizes must be a vector of int64 on the CPU")
        if not torch.compiler.is_compiling():
            sequences = int(batch_sizes[0])
        elif order is not None or initial:  # a compiler knows sizes, but no values
            sequences = initial[0].shape[1] if order is None else order.shape[0]
        else:
            sequences = _compiled.count_sequences(batch_sizes)
        self._check_state(initial, (sequences,))
        if order is not None:
            initial = [state.index_select(1, order) for state in initial]
        y, *last = self._run_layers(x, batch_sizes.contiguous(), sequences, initial)
        if inverse is not None:
            last = [state.index_select(1, inverse) for state in last]
        return PackedSequence(y, batch_sizes, order, inverse), last

    def _check_state(self, initial: Sequence[Tensor], batch: tuple[int, ...]) -> None:
        rows = self.num_layers * (2 if self.bidirectional else 1)
        for name, state, width in zip("hc", initial, (self.proj_size or self.hidden_size, self.hidden_size)):  # noqa: B905
            if state.shape != (rows, *batch, width):
                raise RuntimeError(f"Expected {name}_0 of size {[rows, *batch, width]}, got {list(state.shape)}")

    def _check_tensors(self, x: Tensor, weights: Sequence[Tensor], initial: Sequence[Tensor], casts: bool) -> None:
        """The kernels see only addresses, so nothing may be left for them to find."""
        if x.shape[-1] != self.input_size:
            raise RuntimeError(
                f"input.size(-1) must be equal to input_size. Expected {self.input_size}, got {x.shape[-1]}"
            )
        device, dtype = weights[0].device, weights[0].dtype
        for tensor in (x, *initial):
            if tensor.device != device:
                raise RuntimeError(f"the weights are on {device}, but the input or the state is on {tensor.device}")
            if tensor.dtype != dtype and not (casts and tensor.dtype in _passes.TYPES):
                raise ValueError(f"the weights have the type {dtype}, but the input or the state has {tensor.dtype}")
        directions = 2 if self.bidirectional else 1
        hidden, rows = self.hidden_size, (4 if self.mode == "LSTM" else 3) * self.hidden_size
        shapes: list[tuple[int, ...]] = []
        for inputs in [self.input_size] + [directions * hidden] * (self.num_layers - 1):
            shapes += [(rows, inputs), (rows, hidden), (rows,), (rows,)][: 4 if self.bias else 2] * directions
        for name, weight, shape in zip(self._flat_weights_names, weights, shapes, strict=True):
            if weight.shape != shape or weight.dtype != dtype or weight.device != device:
                raise RuntimeError(f"{name} must be a {dtype} tensor of size {list(shape)} on {device}")

    def _obstacle(self, x: Tensor, weight: Tensor, dtype: torch.dtype, allows_tf32: bool) -> str:
        """Why the kernels cannot serve this call. It is empty if they can."""
        if self.proj_size > 0:
            return "the kernels have no proj_size"
        if weight.dtype not in _passes.TYPES:
            return f"the kernels have no {weight.dtype}"
        if not (weight.is_cpu or weight.is_cuda):
            return f"the kernels do not run on {weight.device.type}"
        if not torch.compiler.is_compiling():
            if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
                return "the kernels serve neither torch.func's transforms nor forward-mode derivatives"
            if x._python_dispatch or weight._python_dispatch:
                return "the kernels take no subclass of Tensor that has operators of its own"
        return _why_unsupported(self.hidden_size, 2 if self.bidirectional else 1, dtype, allows_tf32, weight.device)

    def _run_layers(
        self, x: Tensor, batch_sizes: Tensor | None, sequences: int, initial: Sequence[Tensor]
    ) -> list[Tensor]:
        """From time-major or packed input, to the output and the last state."""
        # Pruning, parametrizations and functional_call all replace these attributes.
        weights = [getattr(self, name) for name in self._flat_weights_names]
        if _is_exporting() or x.numel() == 0:
            return _fallback.run_module(self, x, batch_sizes, weights, initial)
        kind = "cuda" if weights[0].is_cuda else "cpu"
        casts = torch.is_autocast_enabled(kind)
        dtype = torch.get_autocast_dtype(kind) if casts else weights[0].dtype
        computed = dtype if weights[0].is_cuda else torch.float32
        allows_tf32 = computed == torch.float32 and _allows_tf32()
        if obstacle := self._obstacle(x, weights[0], computed, allows_tf32):
            return self._fall_back(obstacle, x, batch_sizes, weights, initial)
        self._check_tensors(x, weights, initial, casts)

        x = x.to(computed).contiguous()
        weights = [weight.contiguous() for weight in weights]
        states = [state.to(computed).contiguous().chunk(self.num_layers) for state in initial]
        count = len(weights) // self.num_layers
        last = []
        for depth in range(self.num_layers):
            if depth > 0 and self.dropout > 0 and self.training:
                x = nn.functional.dropout(x, self.dropout)
            own_weights, own_state = weights[depth * count : (depth + 1) * count], [each[depth] for each in states]
            operands = _passes.Operands(x, batch_sizes, sequences, own_weights, own_state, allows_tf32)
            if torch.compiler.is_compiling():
                x, *state = _compiled.run_layer(operands)
            else:
                x, *state = _eager.run_layer(operands, self._warn_once)
            last.append(state)
        outputs = [x, *(last[0] if len(last) == 1 else [torch.cat(each) for each in zip(*last, strict=True)])]
        return outputs if dtype == computed else [output.to(dtype) for output in outputs]

    @torch.compiler.disable  # as PyTorch's own modules are
    def _fall_back(
        self, reason: str, x: Tensor, batch_sizes: Tensor | None, weights: Sequence[Tensor], initial: Sequence[Tensor]
    ) -> list[Tensor]:
        self._warn_once(reason)
        self.check_input(x, batch_sizes)
        return _fallback.run_module(self, x, batch_sizes, weights, initial)


class LSTM(_Recurrent):
    """`torch.nn.LSTM`, with the same arguments, parameters and results."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        sizes = input_size, hidden_size, num_layers
        super().__init__("LSTM", *sizes, bias, batch_first, dropout, bidirectional, proj_size, device, dtype)

    @overload
    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]: ...

    @overload
    def forward(
        self, input: PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[PackedSequence, tuple[Tensor, Tensor]]: ...

    def forward(self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Any, Any]:
        if hx is not None and len(hx) != 2:
            raise RuntimeError("an LSTM's state is a pair, (h_0, c_0)")
        output, (h, c) = self._run(input, [] if hx is None else [hx[0], hx[1]])
        return output, (h, c)


class GRU(_Recurrent):
    """`torch.nn.GRU`, with the same arguments, parameters and results."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        sizes = input_size, hidden_size, num_layers
        super().__init__("GRU", *sizes, bias, batch_first, dropout, bidirectional, 0, device, dtype)

    @overload
    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]: ...

    @overload
    def forward(self, input: PackedSequence, hx: Tensor | None = None) -> tuple[PackedSequence, Tensor]: ...

    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> tuple[Any, Any]:
        output, (h,) = self._run(input, [] if hx is None else [hx])
        return output, h


def convert(model: Model) -> Model:
    """Turns each `nn.LSTM` and `nn.GRU` in `model` into Lockstep's, in place, and returns `model`.

    The modules stay the same objects, so their parameters, their hooks and an optimizer that has them stay valid.
    """
    for name, module in model.named_modules():
        if type(module) in (nn.LSTM, nn.GRU):
            module.__class__ = LSTM if type(module) is nn.LSTM else GRU
        elif isinstance(module, nn.LSTM | nn.GRU):
            warnings.warn(
                f"{name or 'the model'} stays as it is, because {type(module).__name__} is a subclass of PyTorch's "
                f"{module.mode}; derive it from lockstep.torch.{module.mode}, or convert before parametrizing",
                FallbackWarning,
                stacklevel=2,
            )
    return model
