"""Profiles a few steps of an unchanged PyTorch script. `lockstep record` has Python load this as `sitecustomize`.

After the warm-up it times some steps without the profiler, which shows what the profiler costs. In the next step it
notes what a trace lacks: the script's lines, its loader and a digest of its batch. Then it records.
"""

# ruff: noqa: ANN401 (PyTorch is imported by the script, so its types cannot be named here)
from __future__ import annotations

import atexit
import functools
import hashlib
import importlib.machinery
import importlib.util
import json
import os
import socket
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

LINES_A_CALL = 3
# The calls that advice can point to.
NOTED_CALLS = {
    **dict.fromkeys(("item", "tolist", "numpy", "cpu"), "read"),
    **dict.fromkeys(("cuda", "to"), "copy"),
    **dict.fromkeys(("rand", "randn", "randint", "normal", "from_numpy", "stack", "tensor"), "make"),
    "_cuda_synchronize": "synchronize",
    "_cuda_emptyCache": "empty_cache",
}


def tensors_in(torch: Any, value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(torch, item)


class Observer:
    """Watches the calls of one step, through sys.setprofile."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.libraries = (os.path.dirname(os.path.dirname(torch.__file__)), os.path.dirname(os.__file__), __file__, "<")
        self.lines: dict[str, list[str]] = {}
        self.loader: dict[str, object] = {}
        self.inputs: list[Any] = []
        self.in_model: FrameType | None = None
        self.in_loader: FrameType | None = None

    def __call__(self, frame: FrameType, event: str, callee: Any) -> None:
        if event == "return":
            self.in_model = None if frame is self.in_model else self.in_model
            self.in_loader = None if frame is self.in_loader else self.in_loader
        elif self.in_loader is not None:
            return
        elif event == "c_call":
            kind = NOTED_CALLS.get(getattr(callee, "__name__", ""))
            if kind and not (self.in_model and kind == "make"):
                self.note_line(kind, frame)
        elif event == "call" and frame.f_code.co_name == "__next__":
            self.note_loader(frame)
        elif event == "call" and frame.f_code.co_name == "forward" and self.in_model is None:
            self.note_model(frame)

    def note_line(self, kind: str, frame: FrameType | None) -> None:
        while frame is not None and frame.f_code.co_filename.startswith(self.libraries):
            frame = frame.f_back
        if frame is not None:
            line = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
            lines = self.lines.setdefault(kind, [])
            if line not in lines and len(lines) < LINES_A_CALL:
                lines.append(line)

    def note_loader(self, frame: FrameType) -> None:
        batches = frame.f_locals.get("self")
        if hasattr(batches, "_num_workers"):
            self.in_loader = frame
            self.note_line("loader", frame)
            self.loader = {"workers": getattr(batches, "_num_workers", 0)}

    def note_model(self, frame: FrameType) -> None:
        module = frame.f_locals.get("self")
        if isinstance(module, self.torch.nn.Module) and next(module.parameters(), None) is not None:
            self.in_model = frame
            self.note_line("model", frame)
            self.inputs += [each for each in tensors_in(self.torch, dict(frame.f_locals)) if not each.requires_grad]

    def facts(self) -> dict[str, object]:
        digest = hashlib.sha256()
        plain = [each for each in self.inputs if type(each) is self.torch.Tensor and each.layout == self.torch.strided]
        for tensor in plain:
            values = tensor.reshape(-1)
            digest.update(repr(values[:: len(values) // 65536 | 1].tolist()).encode())
        lines = {kind: ", ".join(places).replace('"', "'").replace("\\", "/") for kind, places in self.lines.items()}
        return {"lines": lines, "batch_digest": digest.hexdigest()[:16] if plain else "", **self.loader}


class Recorder:
    """Is told of the end of each step, and takes the recording through its stages."""

    def __init__(self, torch: Any, settings: dict[str, Any]) -> None:
        self.torch = torch
        self.settings = settings
        self.profiler_warmup: int = settings["profiler_warmup"]
        self.ended_steps = 0
        self.marks: list[Any] = []
        self.observer = Observer(torch)
        self.facts: dict[str, object] = {}
        self.profiler: Any = None
        self.done = False

    def restart(self) -> None:
        if self.profiler is None:
            self.ended_steps, self.marks = 0, []

    def step_ended(self) -> None:
        if self.done:
            return
        if self.ended_steps == 0:
            atexit.register(self.script_ended, os.getpid())
        self.ended_steps += 1
        steps = self.settings["steps"]
        since_timing = self.ended_steps - self.settings["warmup"] - steps
        if -steps <= since_timing <= 0:
            self.mark_time()
        if since_timing == 0:
            self.start_profiler()
            sys.setprofile(self.observer)
        elif since_timing > 0:
            if since_timing == 1:
                sys.setprofile(None)
                self.facts.update(self.observer.facts())
                self.observer.inputs.clear()
            self.profiler.step()
            if since_timing == self.profiler_warmup:
                self.profiler.add_metadata_json("lockstep", json.dumps(self.facts, ensure_ascii=False))
            if since_timing == self.profiler_warmup + steps:
                self.finish()
                if not self.settings["keep_running"]:
                    sys.exit(0)

    def on_gpu(self) -> bool:
        return bool(self.torch.cuda.is_initialized() and self.torch.cuda.max_memory_allocated() > 0)

    def mark_time(self) -> None:
        """On a GPU an event marks it, since waiting for the GPU would change the step."""
        self.marks.append(self.torch.cuda.Event(enable_timing=True) if self.on_gpu() else time.perf_counter())
        if self.on_gpu():
            self.marks[-1].record()

    def start_profiler(self) -> None:
        torch = self.torch
        if torch.autograd._profiler_enabled():
            sys.exit("lockstep record: the script runs a profiler of its own; give its traces to `lockstep explain`")
        first, last = self.marks[0], self.marks[-1]
        activities = [torch.profiler.ProfilerActivity.CPU]
        if self.on_gpu():
            activities.append(torch.profiler.ProfilerActivity.CUDA)
            last.synchronize()
            self.facts["gpu"] = str(getattr(torch.cuda.get_device_properties(torch.cuda.current_device()), "uuid", ""))
        ms = first.elapsed_time(last) if self.on_gpu() else 1000 * (last - first)
        self.facts.update(step_ms=ms / self.settings["steps"], host=socket.gethostname(), torch=str(torch.__version__))
        schedule = torch.profiler.schedule(wait=0, warmup=self.profiler_warmup, active=self.settings["steps"], repeat=1)
        self.profiler = torch.profiler.profile(
            activities=activities, schedule=schedule, record_shapes=True, on_trace_ready=self.write_trace
        )
        warnings.filterwarnings("ignore", ".*Profiler clears events")  # there is only one cycle
        self.profiler.__enter__()

    def write_trace(self, profiler: Any) -> None:
        distributed = self.torch.distributed
        joined = distributed.is_available() and distributed.is_initialized()
        name = f"rank-{distributed.get_rank() if joined else os.environ.get('RANK', '0')}.pt.trace.json.gz"
        unfinished = os.path.join(self.settings["out"], f".{os.getpid()}.{name}")
        profiler.export_chrome_trace(unfinished)
        os.replace(unfinished, os.path.join(self.settings["out"], name))

    def finish(self) -> None:
        self.done = True
        sys.setprofile(None)
        self.profiler.__exit__(None, None, None)

    def script_ended(self, process: int) -> None:
        if self.done or process != os.getpid():
            return
        before_recording = self.settings["warmup"] + self.settings["steps"] + self.profiler_warmup
        if self.ended_steps <= before_recording:
            print(f"lockstep record: the script ended after {self.ended_steps} steps", file=sys.stderr)
        if self.profiler is not None:
            self.profiler.on_trace_ready = self.write_trace if self.ended_steps > before_recording else None
            self.finish()
        self.done = True


class StepFinder:
    """A step ends with the first optimizer that steps, or with the replay of the CUDA graph that holds that.

    In a script that has no optimizer, it ends with a call of the first module that has parameters.
    """

    def __init__(self, torch: Any, recorder: Recorder) -> None:
        self.torch = torch
        self.recorder = recorder
        self.anchor: object = None
        self.has_optimizer = False
        self.depth = 0
        self.capturing: object = None
        self.module_hook = torch.nn.modules.module.register_module_forward_pre_hook(self.module_began)
        self.follow(torch.optim.Optimizer, "__init__", self.optimizer_made)
        if hasattr(torch.cuda, "CUDAGraph"):
            self.follow(torch.cuda.CUDAGraph, "capture_begin", lambda graph: setattr(self, "capturing", graph))
            self.follow(torch.cuda.CUDAGraph, "capture_end", lambda _: setattr(self, "capturing", None))
            self.follow(torch.cuda.CUDAGraph, "replay", self.ended)

    def follow(self, owner: Any, name: str, action: Callable[[Any], None]) -> None:
        """Calls `action` with the object after each call of the method, unless another such call is under way."""
        method = getattr(owner, name)
        if getattr(method, "followed", False):
            return

        @functools.wraps(method)
        def followed(instance: object, *arguments: object, **keywords: object) -> object:
            self.depth += 1
            try:
                result = method(instance, *arguments, **keywords)
            finally:
                self.depth -= 1
            if self.depth == 0:
                action(instance)
            return result

        followed.__dict__["followed"] = True
        setattr(owner, name, followed)

    def optimizer_made(self, optimizer: object) -> None:
        if not self.has_optimizer:
            self.has_optimizer, self.anchor = True, None
            self.module_hook.remove()
            self.recorder.restart()
        self.follow(type(optimizer), "step", self.optimizer_stepped)

    def optimizer_stepped(self, optimizer: object) -> None:
        if self.anchor is None:
            self.anchor = optimizer
        self.ended(optimizer)

    def module_began(self, module: Any, _inputs: object) -> None:
        if next(module.parameters(), None) is not None and self.torch.utils.data.get_worker_info() is None:
            self.anchor = module
            self.module_hook.remove()
            module.register_forward_hook(lambda called, _inputs, _output: self.ended(called))

    def ended(self, source: object) -> None:
        if source is self.anchor and self.capturing is not None:
            self.anchor = self.capturing
            self.recorder.restart()
        elif source is self.anchor:
            self.recorder.step_ended()


def watch(torch: ModuleType) -> None:
    StepFinder(torch, Recorder(torch, json.loads(os.environ["LOCKSTEP_RECORD"])))


class TorchImport:
    """Waits for the script to import PyTorch, which must see the environment that the script sets before that."""

    def find_spec(self, name: str, _path: object, _target: object = None) -> Any:
        if name != "torch":
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_watch(module: ModuleType) -> None:
                execute(module)
                watch(module)

            spec.loader.exec_module = execute_and_watch
        return spec


def run_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, TorchImport())
    run_hidden_sitecustomize()
