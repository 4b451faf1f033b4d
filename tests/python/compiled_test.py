"""The modules under torch.compile."""

from dataclasses import replace

import pytest
import torch
import torch._inductor.config
from torch.nn.utils.rnn import pack_padded_sequence
from trials import Trial, assert_match, error, outputs_of

import lockstep.torch


def counting_backend(graphs):
    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    return backend


@pytest.mark.parametrize("fullgraph", [False, True])
@pytest.mark.parametrize(
    "trial",
    [
        Trial("LSTM", "batch_first", has_state=False),
        Trial("GRU", "unbatched", bias=False, steps=1),
        Trial("LSTM", "unsorted"),
        Trial("GRU", "packed", has_state=False),
    ],
)
def test_a_compiled_model_is_one_graph(trial, fullgraph, device):
    module, graphs = trial.module().to(device), []

    def model(*arguments):
        module.flatten_parameters()
        output, state = module(*arguments)
        outputs_of((output, state))["h_n"][-1].relu()  # a break in the module would put this in a second graph
        return output, state

    compiled = torch.compile(model, backend=counting_backend(graphs), fullgraph=fullgraph)
    assert_match(trial.results(module, call=compiled), trial.reference(device))
    assert len(graphs) == 1
    assert "lockstep" in graphs[0].code


@pytest.mark.parametrize("form", ["padded", "packed"])
def test_one_compiled_graph_serves_every_batch(form, device):
    trial, graphs = Trial(form=form, has_state=False), []
    module = trial.module().to(device)
    compiled = torch.compile(module, backend=counting_backend(graphs), dynamic=True, fullgraph=True)
    counts = []  # the first call may start again, having found a constant
    for batch, steps in ((3, 9), (70, 2), (11, 30)):
        sized = replace(trial, batch=batch, steps=steps)
        assert_match(sized.results(module, call=compiled), sized.reference(device))
        counts.append(len(graphs))
    assert 0 < counts[0] == counts[-1]


@torch._inductor.config.patch({"cpp.vec_isa_ok": False})  # probing for vector instructions takes most of a minute
@pytest.mark.parametrize(
    "trial", [Trial(form="batch_first", layers=1), Trial("GRU", "packed", layers=1, has_state=False)]
)
def test_inductor_compiles_it(trial, device):
    module = trial.module().to(device)
    torch._dynamo.reset()
    assert_match(trial.results(module, call=torch.compile(module, fullgraph=True)), trial.reference(device))


@pytest.mark.gpu
def test_inductors_cuda_graphs_do_not_keep_old_lengths():
    module, x = lockstep.torch.GRU(8, 16, device="cuda"), torch.randn(6, 3, 8, device="cuda")
    torch._dynamo.reset()
    compiled = torch.compile(lambda packed, h: module(packed, h)[0].data * 2, mode="reduce-overhead")
    h = torch.randn(1, 3, 16, device="cuda")
    with torch.no_grad():
        for lengths in [[6, 3, 3]] * 3 + [[6, 5, 1]]:
            packed = pack_padded_sequence(x, lengths)
            assert error(compiled(packed, h), module(packed, h)[0].data * 2) < 1e-5
