"""The C interface of capi/lockstep.h, which describes every field."""

import ctypes
import functools
from ctypes import POINTER, Structure, c_char, c_int, c_int32, c_int64, c_size_t, c_void_p
from enum import IntEnum
from importlib import resources
from typing import Any


class Cell(IntEnum):
    LSTM = 0
    GRU = 1


class Type(IntEnum):
    FP32 = 0
    BF16 = 1
    FP16 = 2


class Kernels(IntEnum):
    ANY = 0
    FUSED = 1
    STEPWISE = 2


class UnsupportedError(RuntimeError):
    """This build or this device cannot run the layer."""


class Error(Structure):
    _fields_ = [("message", c_char * 1024)]


class LayerOptions(Structure):
    _fields_ = [
        ("cell", c_int32),
        ("inputs", c_int32),
        ("hidden", c_int32),
        ("directions", c_int32),
        ("has_biases", c_int32),
        ("has_initial_state", c_int32),
        ("weight_type", c_int32),
        ("value_type", c_int32),
        ("allows_tf32", c_int32),
        ("kernels", c_int32),
        ("gpu", c_int32),
        ("threads", c_int32),
    ]


class Batch(Structure):
    _fields_ = [("sequences", c_int64), ("steps", c_int64), ("tokens", c_int64), ("batch_sizes", c_void_p)]


class Memory(Structure):
    _fields_ = [("saved", c_size_t), ("forward_scratch", c_size_t), ("backward_scratch", c_size_t)]


class SavedBound(Structure):
    _fields_ = [("per_token", c_size_t), ("fixed", c_size_t)]


class Pass(Structure):
    _fields_ = [
        ("batch", Batch),
        ("stream", c_void_p),
        ("saved", c_void_p),
        ("saved_bytes", c_size_t),
        ("scratch", c_void_p),
        ("scratch_bytes", c_size_t),
        ("x", c_void_p),
        ("y", c_void_p),
        ("weights", c_void_p * 8),
        ("initial", c_void_p * 2),
        ("last", c_void_p * 2),
    ]


class Gradients(Structure):
    _fields_ = [
        ("x", c_void_p),
        ("y", c_void_p),
        ("weights", c_void_p * 8),
        ("initial", c_void_p * 2),
        ("last", c_void_p * 2),
    ]


_ERRORS = {1: RuntimeError, 2: ValueError, 3: UnsupportedError}


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(resources.files("lockstep") / "liblockstep_c.so"))
    library.lockstep_create_layer.argtypes = [POINTER(LayerOptions), POINTER(c_void_p), POINTER(Error)]
    library.lockstep_memory.argtypes = [c_void_p, POINTER(Batch), POINTER(Memory), POINTER(Error)]
    library.lockstep_saved_bound.argtypes = [c_void_p, c_int, POINTER(SavedBound), POINTER(Error)]
    library.lockstep_forward.argtypes = [c_void_p, POINTER(Pass), POINTER(Error)]
    library.lockstep_backward.argtypes = [c_void_p, POINTER(Pass), POINTER(Gradients), POINTER(Error)]
    return library


def _call(function: Any, *arguments: object) -> None:
    error = Error()
    if status := function(*arguments, error):
        raise _ERRORS[status](error.message.decode(errors="replace"))


class Layer:
    """It holds no tensors, so modules of one shape share it. It lasts as long as the process."""

    def __init__(self, options: LayerOptions) -> None:
        self._library = _library()
        self._handle = c_void_p()
        _call(self._library.lockstep_create_layer, options, self._handle)

    def memory(self, batch: Batch) -> Memory:
        memory = Memory()
        _call(self._library.lockstep_memory, self._handle, batch, memory)
        return memory

    def saved_bound(self, equal_lengths: bool) -> SavedBound:
        bound = SavedBound()
        _call(self._library.lockstep_saved_bound, self._handle, equal_lengths, bound)
        return bound

    def forward(self, arguments: Pass) -> None:
        _call(self._library.lockstep_forward, self._handle, arguments)

    def backward(self, arguments: Pass, gradients: Gradients) -> None:
        _call(self._library.lockstep_backward, self._handle, arguments, gradients)
