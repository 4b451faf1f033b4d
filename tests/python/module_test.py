"""What the classes share with PyTorch's, apart from their numbers; and what they leave to PyTorch or refuse."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence
from torch.utils.checkpoint import checkpoint
from trials import Trial, assert_match, outputs_of

import lockstep.torch
from lockstep.torch import FallbackWarning

both_cells = pytest.mark.parametrize("trial", [Trial("LSTM"), Trial("GRU", "unsorted", bias=False)])


def only_warning(work, text):
    """Runs `work` twice, and returns its result."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
        result = work()
    assert [text in str(each.message) for each in caught if each.category is FallbackWarning] == [True]
    return result


@both_cells
def test_a_seed_gives_pytorchs_parameters_and_state_dicts_load_both_ways(trial):
    ours, theirs = trial.module(), trial.module(nn)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))
    assert repr(ours) == repr(theirs)
    for source, target in ((ours, theirs), (theirs, ours)):
        source.reset_parameters()
        target.load_state_dict(source.state_dict())
        assert_match(trial.results(ours), trial.results(theirs))


@both_cells
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copy_of_a_used_module_has_its_own_weights(trial, duplicate, device):
    module = trial.module().to(device)
    before = trial.results(module)
    twin = duplicate(module)
    module.reset_parameters()
    assert type(twin) is type(module)
    assert_match(trial.results(twin), before, 0)


def test_convert_keeps_the_parameters_and_the_hooks():
    trial, calls = Trial(), []
    model = nn.ModuleDict({"a": trial.module(nn), "b": nn.Sequential(nn.GRU(3, 4), nn.RNN(4, 4))})
    model["a"].register_forward_hook(lambda *_: calls.append(1))
    parameters = list(model.parameters())
    assert lockstep.torch.convert(model) is model
    assert [type(each) for each in (model["a"], *model["b"])] == [lockstep.torch.LSTM, lockstep.torch.GRU, nn.RNN]
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert_match(trial.results(model["a"]), trial.reference("cpu"))
    assert calls == [1]
    assert type(lockstep.torch.convert(nn.GRU(3, 4))) is lockstep.torch.GRU


def test_convert_leaves_a_subclass_alone():
    class Special(nn.LSTM):
        pass

    with pytest.warns(FallbackWarning, match="0 stays as it is, because Special is a subclass"):
        assert type(lockstep.torch.convert(nn.Sequential(Special(3, 4)))[0]) is Special


@pytest.mark.parametrize("change", [parametrizations.weight_norm, lambda m, name: prune.l1_unstructured(m, name, 0.5)])
def test_a_weight_may_be_computed(change, device):
    trial = Trial()
    ours, theirs = (change(trial.module(library).to(device), "weight_hh_l0") for library in (lockstep.torch, nn))
    assert_match(trial.results(ours), trial.results(theirs))


@both_cells
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_runs_without_autograd(trial, mode, device):
    module, reference = trial.module().to(device), trial.reference(device)
    with mode():
        outputs = outputs_of(module(*trial.arguments(device, torch.float32)[0]))
    assert_match(outputs, {name: reference[name] for name in outputs})


@both_cells
def test_saved_tensors_may_be_recomputed_or_moved(trial, device):
    module = trial.module().to(device)
    reference = trial.results(module)
    recomputed = trial.results(module, call=lambda *each: checkpoint(lambda: module(*each), use_reentrant=False))
    assert_match(recomputed, reference, 0)
    with torch.autograd.graph.save_on_cpu():
        assert_match(trial.results(module), reference, 0)


def test_threads_may_share_a_module(device):
    module = Trial().module().to(device)
    trials = [Trial(batch=batch) for batch in range(1, 17)]
    with ThreadPoolExecutor(4) as pool:
        for trial, results in zip(trials, pool.map(lambda trial: trial.results(module), trials), strict=True):
            assert_match(results, trial.results(module), 1e-6)


def test_a_batch_may_be_empty():
    output, (h, _) = lockstep.torch.LSTM(3, 4)(torch.zeros(5, 0, 3))
    assert (output.shape, h.shape) == ((5, 0, 4), (1, 0, 4))


@both_cells
def test_float64_goes_to_pytorch(trial, device):
    module = trial.module().to(device, torch.float64)
    assert_match(only_warning(lambda: trial.results(module), "float64"), trial.reference(device), 1e-12)


@pytest.mark.parametrize("form", ["batch_first", "unbatched", "unsorted"])
def test_proj_size_goes_to_pytorch(form, device):
    trial = Trial(form=form, has_state=False)
    ours, theirs = (trial.module(library, proj_size=5).to(device) for library in (lockstep.torch, nn))
    assert_match(only_warning(lambda: trial.results(ours), "proj_size"), trial.results(theirs))


@pytest.mark.parametrize("trial", [Trial("LSTM"), Trial("GRU", "unsorted", has_state=False)])
def test_a_second_derivative_goes_to_pytorch(trial, device):
    def penalty_gradients(module):
        (x, *state), leaves = trial.arguments(device, module.weight_hh_l0.dtype)
        last = module(x, *state)[1]
        loss = trial.loss(outputs_of(module(x, last)))  # the second call's state depends on the weights
        slopes = torch.autograd.grad(loss, [leaves["x"], module.weight_hh_l0], create_graph=True)
        penalty = loss + sum(slope.square().sum() for slope in slopes)
        return dict(enumerate(torch.autograd.grad(penalty, list(module.parameters()))))

    with torch.backends.cudnn.flags(enabled=False):
        reference = penalty_gradients(trial.module(nn).to(device, torch.float64))
    module = trial.module().to(device)
    assert_match(only_warning(lambda: penalty_gradients(module), "second derivative"), reference)


def test_function_transforms_go_to_pytorch():
    trial, x = Trial("GRU"), torch.randn(3, 2, 5)
    ours, theirs = trial.module(), trial.module(nn)
    tangent = only_warning(lambda: torch.func.jvp(lambda x: ours(x)[0], (x,), (x,))[1], "torch.func")
    torch.testing.assert_close(tangent, torch.func.jvp(lambda x: theirs(x)[0], (x,), (x,))[1])


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_an_exported_program_needs_only_pytorch():
    module, x = nn.Sequential(Trial().module()), torch.randn(3, 2, 5)
    wanted = module(x)
    traced, exported = torch.jit.trace(module, x), torch.export.export(module, (x,))
    assert "aten::lstm" in str(traced.inlined_graph)
    assert "lockstep" not in exported.graph_module.code
    with pytest.warns(FallbackWarning, match="TorchScript"):
        scripted = torch.jit.script(module)
    for program in (traced, exported.module(), scripted):
        torch.testing.assert_close(program(x), wanted)


def packed(rows, batch_sizes):
    return PackedSequence(torch.zeros(rows, 3), torch.tensor(batch_sizes))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(5, 2, 7),), "Expected 3, got 7"),
        ((torch.zeros(5, 2, 1, 3),), "2 or 3 dimensions, not 4"),
        ((torch.zeros(0, 2, 3),), "sequence length to be larger than 0"),
        ((torch.zeros(5, 2, 3).double(),), "but the input or the state has torch.float64"),
        ((torch.zeros(5, 2, 3, device="meta"),), "is on meta"),
        ((torch.zeros(5, 2, 3), torch.zeros(1, 3, 4)), r"h_0 of size \[1, 2, 4\], got \[1, 3, 4\]"),
        ((torch.zeros(5, 3), torch.zeros(1, 1, 4)), r"h_0 of size \[1, 4\]"),
        ((packed(3, [2, 1]), torch.zeros(1, 1, 4)), r"h_0 of size \[1, 2, 4\]"),
        ((packed(4, [2, 1]),), "add up to 3 rows, but the data has 4"),
        ((packed(6, [3, 1, 2]),), "must not grow"),
        ((packed(3, [3, 0]),), "must be positive"),
        ((packed(9, [2, 1]),), "2 sequences and 2 steps cannot have 9 rows"),
    ],
)
def test_bad_input_is_an_error(arguments, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        lockstep.torch.GRU(3, 4)(*arguments)


def test_a_weight_of_the_wrong_size_is_an_error():
    module = lockstep.torch.LSTM(3, 4)
    module.weight_hh_l0 = nn.Parameter(torch.zeros(16, 3))
    with pytest.raises(RuntimeError, match=r"weight_hh_l0 must be a torch.float32 tensor of size \[16, 4\]"):
        module(torch.zeros(5, 3))
