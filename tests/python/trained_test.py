"""Models from Lockstep's trainers, in PyTorch and in ONNX Runtime, against `lockstep predict`."""

import csv
import json
import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from torch.nn.utils.rnn import pad_sequence

import lockstep.torch
from lockstep.__main__ import main

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.skipif("LOCKSTEP_PROGRAMS" not in os.environ, reason="LOCKSTEP_PROGRAMS names no build folder")

LENGTHS = [60, 47, 55]
TABLE = "--train log.csv --id unit --time time --drop"
PLAIN = f"{TABLE} shift --drop state"
LSTM = "train_lstm --hidden 6"
FORECAST = f"{TABLE} state --target load --target heat --known price --known shift --categorical shift --calendar"
CLASSIFIER = f"{LSTM} {TABLE} shift --target state --layers 2"


def run(folder, command):
    program, *arguments = command.split()
    outcome = subprocess.run(
        [Path(os.environ["LOCKSTEP_PROGRAMS"], program), *arguments], cwd=folder, capture_output=True
    )
    assert outcome.returncode == 0, outcome.stderr.decode()


def sequences(seed):
    """A dict of columns for each unit. `fixed` is constant, but has another value for each seed."""
    draw, start = np.random.default_rng(seed), datetime(2023, 12, 27)
    return [
        {
            "unit": [f"u{unit}"] * rows,
            "time": [start + timedelta(days=5 * unit, hours=6 * row) for row in range(rows)],
            "load": (500 + 40 * np.sin(np.arange(rows) + unit) + draw.normal(size=rows)).round(2),
            "heat": draw.normal(-3, 0.2, rows).round(3),
            "price": draw.uniform(1, 9, rows).round(2),
            "fixed": [7 + seed] * rows,
            "shift": draw.choice(["day", "night", "off"], rows),
            "state": [["good", "worn", "broken"][unit]] * rows,
        }
        for unit, rows in enumerate(LENGTHS)
    ]


def write_table(path, units):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([units[0], *(row for unit in units for row in zip(*unit.values(), strict=True))])


def train(folder, command):
    write_table(folder / "log.csv", sequences(0))
    run(folder, f"{command} --steps 4 --lr 0.05 --device cpu --threads 1 --out run")
    return lockstep.torch.load(folder / "run")


def predicted(folder, columns, flags=""):
    write_table(folder / "new.csv", sequences(1))
    run(folder, f"lockstep predict --model run --data new.csv --out out.csv --device cpu {flags}")
    with open(folder / "out.csv") as file:
        return np.array([[float(row[column]) for column in columns] for row in csv.DictReader(file)])


def each_way(folder, model, **inputs):
    """The results of the module, and of the exported file."""
    flags = ["--lengths"] if "lengths" in inputs else []
    assert main(["export", str(folder / "run"), str(folder / "model.onnx"), *flags]) == 0
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    with torch.no_grad():
        return model(**inputs).numpy(), session.run(None, {name: each.numpy() for name, each in inputs.items()})[0]


def assert_same(values, wanted):
    """To a small part of how much the predictions vary, or else to the digits of fp32."""
    values, spread = values.reshape(wanted.shape), wanted.std(0)
    assert spread.min() > 0
    assert (abs(values - wanted) / (1e-3 * spread + 1e-6 * abs(wanted))).max() < 1


def padded(model):
    x = [model.inputs_of(unit) for unit in sequences(1)]
    return {"x": pad_sequence(x, batch_first=True, padding_value=np.nan), "lengths": torch.tensor(LENGTHS)}


def windows(model):
    x, future = [], []
    for unit in sequences(1):
        rows = model.inputs_of(unit, unit["time"])
        ends = range(max(model.window, 1), len(rows) - model.horizon + 1)
        x += [rows[end - max(model.window, 1) : end] for end in ends]
        future += [model.future_of(unit)[end : end + model.horizon] for end in ends if model.known]
    return {"x": torch.stack(x)} | ({"future": torch.stack(future)} if future else {})


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    return folder, train(folder, CLASSIFIER)


def test_a_classifier_takes_any_batch_and_length(classifier):
    folder, model = classifier
    assert (model.inputs, sorted(model.classes)) == (["load", "heat", "price", "fixed"], ["broken", "good", "worn"])
    wanted = predicted(folder, [f"probability_{name}" for name in model.classes])
    for values in each_way(folder, model, **padded(model)):
        assert_same(values, wanted)
    singly = [each_way(folder, model, x=model.inputs_of(unit)[None]) for unit in sequences(1)]
    for values in zip(*singly, strict=True):
        assert_same(np.array(values), wanted)
    assert_same(np.array([model(model.inputs_of(unit)).tolist() for unit in sequences(1)]), wanted)


def test_a_target_at_each_step(tmp_path):
    model = train(tmp_path, f"{LSTM} {PLAIN} --target load --target heat --pool none --cell gru --layers 2")
    wanted = predicted(tmp_path, [f"prediction_{name}" for name in model.targets])
    for values in each_way(tmp_path, model, **padded(model)):
        assert_same(np.concatenate([own[:length] for own, length in zip(values, LENGTHS, strict=True)]), wanted)


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (f"{LSTM} {PLAIN} --target load --window 5 --pool last", ""),
        (f"{LSTM} {PLAIN} --target load --window 5 --pool none --unidirectional", ""),
        (f"{LSTM} {PLAIN} --target load --window 6 --horizon 3", "--backtest"),
    ],
)
def test_windows(command, flags, tmp_path):
    model = train(tmp_path, command)
    wanted = predicted(tmp_path, ["prediction"], flags)
    for values in each_way(tmp_path, model, **windows(model)):
        assert_same(values, wanted)


def test_a_forecast_with_quantiles_a_calendar_and_known_inputs(tmp_path):
    model = train(tmp_path, f"{LSTM} {FORECAST} --window 8 --horizon 3 --quantiles 0.1,0.5,0.9")
    assert model.known == ["price", "shift=day", "shift=night", "shift=off"]
    assert {"Monday", "sin(time of day)"} < set(model.inputs)
    columns = [f"quantile_{level}_{target}" for target in model.targets for level in model.quantiles]
    wanted, inputs = predicted(tmp_path, columns, "--backtest"), windows(model)
    for values in each_way(tmp_path, model, **inputs):
        assert values.shape[1:] == (3, 2, 3)
        assert_same(values, wanted)
    with pytest.raises(ValueError, match="needs `future`, with .'price'"):
        model(inputs["x"])


def test_the_time_of_year(tmp_path):
    days = [datetime(2023, 1, 1) + timedelta(days=9 * row) for row in range(70)]
    table = {"date": days, "load": np.sin(np.arange(70) / 5).round(3)}
    write_table(tmp_path / "days.csv", [table])
    model = train(tmp_path, f"{LSTM} --train days.csv --time date --target load --window 4 --horizon 1 --calendar")
    assert model.inputs == ["load", "sin(time of year)", "cos(time of year)"]
    run(tmp_path, "lockstep predict --model run --data days.csv --out out.csv --device cpu --backtest")
    wanted = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, usecols=1)
    assert_same(model(model.inputs_of(table, days)[:-1].unfold(0, 4, 1).mT).detach().numpy(), wanted)


def test_static_columns_are_inputs_too(tmp_path):
    sizes = {"u0": 3, "u1": 50, "u2": 20}
    write_table(tmp_path / "sizes.csv", [{"unit": sizes, "size": sizes.values()}])
    model = train(tmp_path, f"{LSTM} {TABLE} shift --target state --static sizes.csv")
    wanted = predicted(tmp_path, [f"probability_{name}" for name in model.classes])
    x = [model.inputs_of(unit | {"size": [sizes[name] for name in unit["unit"]]}) for unit in sequences(1)]
    assert_same(np.array([model(each).tolist() for each in x]), wanted)


def test_a_table_with_a_sequence_in_each_row(tmp_path):
    x = torch.randn(8, 20, 1)
    np.savetxt(tmp_path / "wide.tsv", np.c_[np.arange(8) % 2, x[..., 0]], "%.9g", "\t")
    model = train(tmp_path, f"{LSTM} --train wide.tsv --target 1 --task classify")
    run(tmp_path, "lockstep predict --model run --data wide.tsv --out out.csv --device cpu")
    with open(tmp_path / "out.csv") as file:
        wanted = np.array(
            [[float(row[f"probability_{name}"]) for name in model.classes] for row in csv.DictReader(file)]
        )
    for values in each_way(tmp_path, model, x=x):
        assert_same(values, wanted)


def test_a_model_of_the_first_release(tmp_path):
    (tmp_path / "run").symlink_to(Path(__file__).parents[1] / "fixtures/format-1")
    model, x = lockstep.torch.load(tmp_path / "run"), torch.randn(6, 9, 3)
    np.save(tmp_path / "new.npy", x)
    run(tmp_path, "lockstep predict --model run --data new.npy --out out.csv --device cpu")
    for values in each_way(tmp_path, model, x=x):
        assert_same(values, np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, usecols=1))


def test_a_new_category_counts_as_none_and_an_empty_cell_as_missing(tmp_path):
    model = train(tmp_path, f"{LSTM} {TABLE} state --drop heat --drop fixed --target load --categorical shift")
    assert model.inputs == ["price", "shift=day", "shift=night", "shift=off"]
    x = model.inputs_of({"Shift": ["night", "dawn", "", None], "price": [1, 2, 3, 4]})
    np.testing.assert_array_equal(x, [[1, 0, 1, 0], [2, 0, 0, 0], [3, *[np.nan] * 3], [4, *[np.nan] * 3]])
    with pytest.raises(ValueError, match="needs one column 'shift', and the table has 0"):
        model.inputs_of({"price": [1]})


def test_an_mlp(tmp_path):
    model = train(tmp_path, f"train_mlp {PLAIN} --target load --hidden 5 --activation tanh")
    wanted = predicted(tmp_path, ["prediction"])
    for values in each_way(tmp_path, model, x=torch.cat([model.inputs_of(unit) for unit in sequences(1)])):
        assert_same(values, wanted)


def test_an_autoencoder(tmp_path):
    model = train(tmp_path, f"train_attention {PLAIN} --hidden 4")
    wanted = predicted(tmp_path, ["prediction"])
    for values in each_way(tmp_path, model, **padded(model)):
        assert_same(values, wanted)


def test_convolutions(tmp_path):
    draw = np.random.default_rng(0)
    for name, shape in {"images": (4, 2, 8, 8), "targets": (4, 3, 8, 8), "new": (5, 2, 9, 12)}.items():
        np.save(tmp_path / name, draw.normal(10, 3, shape).astype(np.float32))
    model = train(tmp_path, "train_conv --train images.npy --train-targets targets.npy --channels 2,8,3 --layout nchw")
    run(tmp_path, "lockstep predict --model run --data new.npy --out out.npy --layout nchw --device cpu")
    for values in each_way(tmp_path, model, x=torch.from_numpy(np.load(tmp_path / "new.npy"))):
        np.testing.assert_allclose(values, np.load(tmp_path / "out.npy"), rtol=1e-5, strict=True)


def test_a_loaded_model_can_be_trained_on(classifier):
    state = torch.get_rng_state()
    model = lockstep.torch.load(classifier[0] / "run/model.safetensors")
    assert torch.equal(state, torch.get_rng_state())
    model(**padded(model))[:, 0].sum().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": torch.zeros(2, 5, 3)}, r"x must be \[batch, steps, 4\], not \[2, 5, 3\]"),
        ({"x": torch.zeros(2, 5, 4), "lengths": [5, 6]}, "2 numbers from 1 to 5"),
        ({"x": torch.zeros(2, 5, 4), "future": torch.zeros(2, 1, 1)}, "takes no `future`"),
    ],
)
def test_bad_input_is_an_error(classifier, arguments, message):
    with pytest.raises(ValueError, match=message):
        classifier[1](**arguments)


@pytest.mark.parametrize(
    ("metadata", "tensors", "message"),
    [
        ({"lockstep_format": "2"}, {}, "upgrade"),
        ({"data": json.dumps({"version": 99})}, {}, "from a later Lockstep"),
        ({"model": "forest"}, {}, "its model is 'forest'"),
        ({"model": None}, {}, "no record of its model"),
        ({"hidden": "2000000000"}, {}, "its tensor head.weight is missing, extra, or of another size"),
        ({"layers": "2000000000"}, {}, "does not have 2000000000 layers"),
        ({"classes": "["}, {}, "damaged"),
        ({}, {"data.input_mean": None}, "built-in workload"),
        ({}, {"data.input_std": np.zeros(4, np.float32)}, "data.input_std is wrong"),
        ({}, {"head.bias": np.full(3, np.nan, np.float32)}, "head.bias must hold finite"),
    ],
)
def test_a_damaged_file_is_an_error(classifier, metadata, tensors, message, tmp_path, capsys):
    def without_none(entries):
        return {name: value for name, value in entries.items() if value is not None}

    source, path = classifier[0] / "run/model.safetensors", tmp_path / "model.safetensors"
    with safe_open(source, "np") as file:
        save_file(without_none(load_file(source) | tensors), path, without_none(file.metadata() | metadata))
    with pytest.raises(ValueError, match=message):
        lockstep.torch.load(tmp_path)
    assert main(["export", str(path), str(tmp_path / "model.onnx")]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


def test_export_does_not_overwrite_the_model(classifier):
    path = classifier[0] / "run/model.safetensors"
    before = path.read_bytes()
    outcome = subprocess.run([sys.executable, "-m", "lockstep", "export", path.parent, path], capture_output=True)
    assert (outcome.returncode, path.read_bytes()) == (2, before)
    assert b"is the name of a trained model" in outcome.stderr
