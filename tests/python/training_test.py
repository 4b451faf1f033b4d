"""The modules inside PyTorch's training machinery."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from trials import Trial, assert_match, error, outputs_of
from two_ranks import train

import lockstep.torch


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_narrows_the_outputs_and_not_the_gradients(dtype, device):
    trial = Trial(inputs=24, hidden=40)
    module = trial.module().to(device)
    results = trial.results(module, call=torch.autocast(device, dtype)(module))
    assert {name for name, value in results.items() if value.dtype == dtype} == {"output", "h_n", "c_n"}
    assert_match(results, trial.reference(device), 4 * torch.finfo(dtype).eps)


def test_grad_scaler_sees_an_overflow_and_then_trains(device):
    module, x = lockstep.torch.LSTM(8, 16, device=device), torch.randn(10, 4, 8, device=device)
    optimizer = torch.optim.SGD(module.parameters(), 1.0)
    scaler = torch.amp.GradScaler(device, init_scale=2.0**30, backoff_factor=2.0**-20)
    start = module.weight_hh_l0.detach().clone()
    (gradient,) = torch.autograd.grad(module(x)[0].square().mean(), module.weight_hh_l0)
    moves = []
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16):
            loss = module(x)[0].float().square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        moves.append(start - module.weight_hh_l0.detach())
    assert not moves[0].any()
    assert error(moves[1], gradient) < 1e-2


def test_two_ddp_ranks_train_to_the_weights_of_one(device, tmp_path):
    command = [sys.executable, str(Path(__file__).with_name("two_ranks.py")), device, str(tmp_path)]
    ranks = [subprocess.Popen([*command, rank], env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}) for rank in "01"]
    try:
        alone = train(device, slice(None), lambda model: model)
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert min(update.norm() for update in alone.values()) > 1e-3
    for rank in "01":
        assert_match(torch.load(tmp_path / rank), alone, 1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("trial", [Trial("LSTM", hidden=64), Trial("GRU", "packed", hidden=600, has_state=False)])
def test_a_captured_step_replays_on_new_values(trial):
    module = trial.module().to("cuda", torch.float16)
    side = torch.cuda.Stream()
    with torch.no_grad():
        arguments, _ = trial.arguments("cuda", torch.float16)

    def step():
        outputs = outputs_of(module(*arguments))
        loss = sum(value.float().square().sum() for value in outputs.values())
        return [value.detach() for value in outputs.values()] + list(torch.autograd.grad(loss, module.parameters()))

    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    for _ in range(2):
        arguments[0].data.normal_()
        module.reset_parameters()
        graph.replay()
        assert_match(dict(enumerate(captured)), dict(enumerate(step())), 1e-3)


@pytest.mark.gpu
def test_a_step_follows_the_current_stream_and_does_not_wait_for_it():
    module, x = lockstep.torch.LSTM(32, 64, 2, device="cuda"), torch.randn(40, 8, 32, device="cuda")
    packed = pack_padded_sequence(x, list(range(40, 32, -1)))

    def step(data):
        loss = module(packed._replace(data=data))[0].data.square().sum()
        return torch.autograd.grad(loss, module.parameters())

    wanted = [gradient.clone() for gradient in step(packed.data * 2)]
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        step(packed.data * 3)  # fills this stream's pool of memory, with other values
        side.synchronize()
        torch.cuda._sleep(2_000_000_000)  # clock cycles, for which the stream has not yet made the input
        got = step(packed.data * 2)
        assert not side.query()
    side.synchronize()
    assert all(map(torch.equal, got, wanted))


@pytest.mark.gpu
def test_the_peak_memory_is_no_higher_than_pytorchs():
    def peak(library):
        module = library.LSTM(512, 512, 3, bidirectional=True, device="cuda", dtype=torch.float16)
        x = pack_padded_sequence(torch.randn(200, 64, 512, device="cuda").half(), list(range(200, 72, -2)))
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        module(x)[0].data.square().mean().backward()
        return torch.cuda.max_memory_allocated() - held

    assert peak(lockstep.torch) <= peak(nn)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second GPU")
def test_a_module_need_not_be_on_the_current_gpu():
    trial = Trial()
    for device in ("cuda:1", "cuda:0"):
        assert_match(trial.results(trial.module().to(device)), trial.reference(device))
        assert torch.cuda.current_device() == 0


def test_the_example_learns(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/pytorch/drop_in.py"))
    assert float(capsys.readouterr().out.split()[-1]) < 0.01  # repeating the last value gives 0.045
