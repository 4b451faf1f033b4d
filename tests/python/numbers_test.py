"""Outputs and gradients, against PyTorch's modules in float64."""

import pytest
import torch
from torch import nn
from trials import Trial, assert_match, error

from lockstep.torch import _passes

SMALL = [Trial.drawn(seed, [1, 3, 8, 17, 32, 50], [1, 2, 5, 19], [1, 2, 3, 11, 40]) for seed in range(120)]
# A 16-bit error is compared with another, so each tensor needs enough elements for neither to be luck.
MEDIUM = [Trial.drawn(seed, [33, 48, 64], [9, 20], [1, 12, 25]) for seed in range(200, 220)]
# On Hopper these reach the cluster, persistent, tiled and stepwise kernels, and batches that take several launches.
LARGE = [
    Trial("LSTM", "packed", inputs=512, hidden=512, batch=64, steps=60, has_state=False, loss_on="output"),
    Trial("LSTM", "padded", inputs=32, hidden=256, layers=1, bidirectional=False, batch=256, steps=90, has_state=False),
    Trial("GRU", "unsorted", inputs=100, hidden=770, batch=24, steps=20),
    Trial("LSTM", "unsorted", inputs=64, hidden=1536, layers=1, batch=70, steps=10),
    Trial("GRU", "batch_first", inputs=24, hidden=512, layers=1, batch=1100, steps=6, loss_on="h"),
    Trial("LSTM", "padded", inputs=64, hidden=2048, layers=1, bidirectional=False, batch=2048, steps=3),
]
NARROW = [torch.bfloat16, torch.float16]


def check_fp32(trial, device):
    assert_match(trial.results(trial.module().to(device)), trial.reference(device))


def check_16_bits(trial, device, dtype):
    reference = trial.reference(device, dtype)
    ours = trial.results(trial.module().to(device, dtype), dtype)
    theirs = trial.results(trial.module(nn).to(device, dtype), dtype)
    assert {value.dtype for value in ours.values()} == {dtype}
    errors = {name: (error(ours[name], wanted), error(theirs[name], wanted)) for name, wanted in reference.items()}
    assert {name: pair for name, pair in errors.items() if not pair[0] <= 2 * pair[1]} == {}


@pytest.mark.parametrize("trial", SMALL)
def test_fp32_matches(trial, device):
    check_fp32(trial, device)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("trial", MEDIUM)
def test_16_bits_are_within_twice_pytorchs_error(trial, device, dtype):
    check_16_bits(trial, device, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, *NARROW])
@pytest.mark.parametrize("trial", LARGE)
def test_large_layers_match(trial, dtype):
    if trial.hidden > 256 and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("only Hopper has a fused kernel for every size")
    if dtype == torch.float32:
        check_fp32(trial, "cuda")
    else:
        check_16_bits(trial, "cuda", dtype)


@pytest.mark.parametrize("cell", ["LSTM", "GRU"])
def test_the_index_may_be_longer_than_one_launch_carries(cell, device):
    check_fp32(Trial(cell, "unsorted", inputs=2, hidden=3, layers=1, batch=1050, steps=4), device)
    check_fp32(Trial(cell, "unsorted", inputs=2, hidden=3, layers=1, batch=6, steps=1300), device)


def test_allow_tf32_reaches_the_kernels(monkeypatch):
    seen, forward = [], _passes.forward
    monkeypatch.setattr(_passes, "forward", lambda it, **rest: seen.append(it.allows_tf32) or forward(it, **rest))
    for allowed in (True, False):
        torch.backends.cudnn.allow_tf32 = allowed
        Trial(layers=1).module()(torch.zeros(2, 5))
    assert seen == [True, False]


@pytest.mark.gpu
def test_allow_tf32_chooses_the_precision():
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no tf32")
    trial = Trial(inputs=64, hidden=128, batch=16, steps=20)
    module, reference = trial.module().cuda(), trial.reference("cuda")
    assert_match(trial.results(module), reference, 1e-5)
    torch.backends.cudnn.allow_tf32 = True
    results = trial.results(module)
    assert_match(results, reference, 3e-3)
    assert error(results["output"], reference["output"]) > 2e-5


def test_tensors_may_have_any_strides_and_offsets(device):
    trial = Trial(inputs=8, hidden=16, bidirectional=False)

    def results(module, dtype):
        def shifted(tensor):
            return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)

        (x, (h, c)), leaves = trial.arguments(device, dtype)
        weights = {name: shifted(value) for name, value in module.named_parameters()}
        weights["weight_hh_l1"] = weights["weight_hh_l1"].t().contiguous().t()
        state = shifted(h), c.mT.contiguous().mT
        y, (_, last) = torch.func.functional_call(module, weights, (shifted(x), state))
        # Concatenating shifts y's gradient too, and that of a sum has no strides at all.
        (torch.cat([y.new_zeros(1), y.flatten()]).square().sum() + last.sum()).backward()
        return {"y": y} | {name: value.grad for name, value in (leaves | dict(module.named_parameters())).items()}

    with torch.backends.cudnn.flags(enabled=False):  # cuDNN cannot take such weights
        reference = results(trial.module(nn).to(device, torch.float64), torch.float64)
    assert_match(results(trial.module().to(device), torch.float32), reference)


def test_backward_can_run_twice_with_retain_graph(device):
    trial = Trial()
    module = trial.module().to(device)
    loss = module(*trial.arguments(device, torch.float32)[0])[0].square().sum()
    first = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)
    second = torch.autograd.grad(loss, list(module.parameters()))
    assert all(map(torch.equal, first, second))


def test_dropout_falls_between_layers_and_only_in_training(device):
    trial = Trial(layers=2, has_state=False)
    module = trial.module(dropout=0.4).to(device)
    assert_match(trial.results(module.eval()), trial.reference(device))

    below = nn.LSTM(trial.inputs, trial.hidden, bidirectional=True).to(device)
    above = nn.LSTM(2 * trial.hidden, trial.hidden, bidirectional=True).to(device)
    for depth, layer in enumerate([below, above]):
        layer.load_state_dict({name: getattr(module, name.replace("l0", f"l{depth}")) for name in layer.state_dict()})
    x = torch.randn(trial.steps, trial.batch, trial.inputs, device=device, requires_grad=True)

    def results(function):
        torch.manual_seed(1)
        y = function(x)[0]
        return {"y": y, "dx": torch.autograd.grad(y.square().sum(), x)[0]}

    assert_match(
        results(module.train()), results(lambda x: above(nn.functional.dropout(below(x)[0].contiguous(), 0.4)))
    )
