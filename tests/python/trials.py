"""Runs PyTorch's module and Lockstep's on the same problem, and compares all that comes out."""

import random
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import lockstep.torch

FORMS = ["padded", "batch_first", "unbatched", "packed", "unsorted"]


@dataclass(frozen=True)
class Trial:
    cell: str = "LSTM"
    form: str = "padded"
    inputs: int = 5
    hidden: int = 12
    layers: int = 2
    bias: bool = True
    bidirectional: bool = True
    batch: int = 4
    steps: int = 7
    has_state: bool = True
    loss_on: str = "all"  # or "output", "h", "last"
    seed: int = 0

    @staticmethod
    def drawn(seed, sizes, batches, steps):
        draw = random.Random(seed)
        return Trial(
            cell=["LSTM", "GRU"][seed % 2],
            form=FORMS[seed // 2 % len(FORMS)],
            inputs=draw.choice(sizes),
            hidden=draw.choice(sizes),
            layers=draw.choice([1, 1, 2, 3]),
            bias=draw.random() < 0.7,
            bidirectional=draw.random() < 0.5,
            batch=draw.choice(batches),
            steps=draw.choice(steps),
            has_state=draw.random() < 0.5,
            loss_on=draw.choice(["all", "all", "output", "h", "last"]),
            seed=seed,
        )

    def module(self, library=lockstep.torch, **options):
        """Its weights depend only on the seed."""
        torch.manual_seed(self.seed)
        return getattr(library, self.cell)(
            self.inputs,
            self.hidden,
            self.layers,
            bias=self.bias,
            batch_first=self.form == "batch_first",
            bidirectional=self.bidirectional,
            **options,
        )

    def arguments(self, device, dtype, rounded_to=torch.float32):
        """The module's arguments, and by name the tensors among them that get a gradient."""
        generator = torch.Generator().manual_seed(self.seed)

        def leaf(*shape):
            return torch.randn(shape, generator=generator).to(rounded_to).to(device, dtype).requires_grad_()

        batch = () if self.form == "unbatched" else (self.batch,)
        shape = (self.batch, self.steps) if self.form == "batch_first" else (self.steps, *batch)
        leaves = {"x": (x := leaf(*shape, self.inputs))}
        if self.form in ("packed", "unsorted"):
            lengths = torch.randint(1, self.steps + 1, batch, generator=generator)
            lengths = lengths.sort(descending=True).values if self.form == "packed" else lengths
            x = pack_padded_sequence(x, lengths, enforce_sorted=self.form == "packed")
        if not self.has_state:
            return (x,), leaves
        names = ["h_0", "c_0"] if self.cell == "LSTM" else ["h_0"]
        state = [leaf(self.layers * (1 + self.bidirectional), *batch, self.hidden) for _ in names]
        return (x, tuple(state) if self.cell == "LSTM" else state[0]), leaves | dict(zip(names, state, strict=True))

    def loss(self, outputs, rounded_to=torch.float32):
        generator = torch.Generator().manual_seed(self.seed + 1)
        wanted = {"all": ["output", "h_n", "c_n"], "output": ["output"], "h": ["h_n"], "last": [list(outputs)[-1]]}
        return sum(
            (value * torch.randn(value.shape, generator=generator).to(rounded_to).to(value)).sum()
            for name, value in outputs.items()
            if name in wanted[self.loss_on]
        )

    def results(self, module, rounded_to=torch.float32, call=None):
        """The outputs and all gradients, by name. `call` stands in for the module, as a compiled one does."""
        weight = next(module.parameters())
        arguments, leaves = self.arguments(weight.device, weight.dtype, rounded_to)
        outputs = outputs_of((module if call is None else call)(*arguments))
        leaves |= dict(module.named_parameters())
        gradients = torch.autograd.grad(self.loss(outputs, rounded_to), list(leaves.values()))
        return outputs | {f"gradient of {name}": value for name, value in zip(leaves, gradients, strict=True)}

    def reference(self, device, rounded_to=torch.float32):
        return self.results(self.module(nn).to(rounded_to).to(device, torch.float64), rounded_to)


def outputs_of(returned):
    output, state = returned
    outputs = {"output": output.data if isinstance(output, PackedSequence) else output}
    return outputs | ({"h_n": state[0], "c_n": state[1]} if isinstance(state, tuple) else {"h_n": state})


def error(value, reference):
    """The norm of the difference over the norm of the reference. That of a gradient of zeros is absolute."""
    assert value.shape == reference.shape
    return ((value.double() - reference.double()).norm() / (reference.double().norm() or 1)).item()


def assert_match(results, reference, tolerance=1e-4):
    assert results.keys() == reference.keys()
    errors = {name: error(results[name], reference[name]) for name in reference}
    assert {name: value for name, value in errors.items() if not value <= tolerance} == {}
