"""package_test.py CMAKE BUILD MPIRUN: installs a build, moves it, and uses it as another project would."""

import array
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

CMAKE, BUILD, MPIRUN = sys.argv[1:4]
HERE = Path(__file__).resolve().parent


def rising_and_falling() -> str:
    lines = ["@problemName slopes", "@univariate true", "@classLabel true up down", "@data"]
    for length in range(3, 15):
        values = [str(step / length) for step in range(length)]
        lines += [",".join(values) + ":up", ",".join(reversed(values)) + ":down"]
    return "\n".join(lines) + "\n"


def tensors_of(run: Path) -> dict[str, list[float]]:
    data = (run / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    del header["__metadata__"]
    return {name: list(array.array("f", data[end:][slice(*each["data_offsets"])])) for name, each in header.items()}


ROWS = [(math.sin(row), math.cos(3 * row), math.sin(row) * math.cos(3 * row)) for row in range(6)]


def absolute_error(weights: dict[str, list[float]]) -> float:
    """The loss of train_with_parts.cpp's model on ROWS, worked out without the library."""

    def linear(name: str, x: list[float]) -> list[float]:
        matrix, biases = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return [bias + sum(matrix[row * len(x) + i] * x[i] for i in range(len(x))) for row, bias in enumerate(biases)]

    def branch(name: str, x: list[float]) -> float:
        return linear(f"{name}.1", [math.tanh(value) for value in linear(f"{name}.0", x)])[0]

    total = 0.0
    for *inputs, target in ROWS:
        x = linear("first", inputs)
        total += abs(weights["gain.weight"][0] * (branch("left", x) + branch("right", x)) - target)
    return total / len(ROWS)


def slope(weights: dict[str, list[float]], name: str, index: int) -> float:
    def moved(by: float) -> float:
        return absolute_error(weights | {name: [v + by * (i == index) for i, v in enumerate(weights[name])]})

    return (moved(1e-6) - moved(-1e-6)) / 2e-6


class Installed(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        temporary = tempfile.TemporaryDirectory(prefix="lockstep ")
        cls.addClassCleanup(temporary.cleanup)
        cls.folder = Path(temporary.name)
        subprocess.run([CMAKE, "--install", BUILD, "--prefix", cls.folder / "first"], check=True, capture_output=True)
        prefix = (cls.folder / "first").rename(cls.folder / "prefix")
        subprocess.run([CMAKE, "-S", HERE, "-B", cls.folder / "user", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
        subprocess.run([CMAKE, "--build", cls.folder / "user", "--parallel", "2"], check=True)

    def launch(self, command: str, ranks: int = 1, model: str = "") -> subprocess.CompletedProcess[str]:
        program, *flags = shlex.split(command)
        launcher = [*shlex.split(MPIRUN), "-np", str(ranks)] if ranks > 1 else []
        environment = os.environ | {"MODEL": model, "PARTS": model, "ASAN_OPTIONS": "detect_leaks=0"}
        line = [*launcher, str(self.folder / program), *flags]
        return subprocess.run(line, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=200)

    def train(self, command: str, ranks: int = 1, model: str = "") -> Path:
        run = Path(tempfile.mkdtemp(dir=self.folder))
        outcome = self.launch(f"{command} --out '{run}'", ranks, model)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return run

    def assert_reported(self, run: Path, ranks: int) -> None:
        summary: dict[str, Any] = json.loads((run / "summary.json").read_text())
        self.assertEqual([entry["rank"] for entry in summary["account"]], list(range(ranks)))
        for entry in summary["account"]:
            self.assertGreater(entry["parts"]["forward"], 0)
            self.assertGreater(entry["parts"]["backward"], 0)
        self.assertIn("<svg", (run / "report.html").read_text())

    def test_train_lstm_trains_and_reports_on_two_ranks(self) -> None:
        self.assert_reported(self.train("prefix/bin/train_lstm --hidden 8 --batch 8 --steps 6", ranks=2), ranks=2)

    def test_every_program_is_there(self) -> None:
        names = {path.name for path in (self.folder / "prefix/bin").iterdir()}
        self.assertEqual(names, {"lockstep", "train_attention", "train_conv", "train_lstm", "train_mlp"})

    def test_the_library_names_neither_the_source_nor_the_build(self) -> None:
        for path in (self.folder / "prefix").rglob("*.cmake"):
            for folder in (HERE.parent.parent, Path(BUILD)):
                self.assertNotIn(f"{folder}/", path.read_text(), path)

    def test_the_example_is_under_100_lines(self) -> None:
        self.assertLess((HERE / "../../examples/adapter/train_adapter.cpp").read_text().count("\n"), 100)

    def test_the_example_learns_the_same_on_two_ranks_as_on_one(self) -> None:
        (self.folder / "slopes.ts").write_text(rising_and_falling())
        command = "user/train_adapter --train slopes.ts --hidden 8 --narrow 3 --batch 6 --precision fp32"
        command += " --optimizer sgd --lr 0.3"
        start = tensors_of(self.train(f"{command} --steps 1"))
        one = self.train(f"{command} --steps 100")
        two = self.train(f"{command} --steps 100 --accumulate 2 --bucket-mib 0.0001", ranks=2)
        self.assert_reported(two, ranks=2)
        losses = [json.loads(line)["loss"] for line in (two / "metrics.jsonl").read_text().splitlines()]
        self.assertLess(sum(losses[-10:]), 0.2 * sum(losses[:10]))

        expected, actual = tensors_of(one), tensors_of(two)
        self.assertEqual(len(actual["adapter.down.weight"]), 3 * 16)
        for name in (name for name in expected if not name.startswith("data.")):
            self.assertLess(math.dist(actual[name], expected[name]), 1e-3 * math.dist(start[name], expected[name]))

    def test_a_list_of_layers_trains_to_the_bits_of_the_built_in_model(self) -> None:
        flags = "--inputs 3 --outputs 2 --batch 5 --steps 4 --optimizer adam --precision fp32"
        rows = "--lengths full --max-length 1"
        for model, own_flags, built_in in (
            ("last", "", "train_lstm --hidden 8 --layers 2 --pool last"),
            ("none", "", "train_lstm --hidden 8 --layers 2 --pool none"),
            ("mlp", rows, "train_mlp --hidden 8 --layers 2 --activation tanh --mlp-kernel launch"),
        ):
            with self.subTest(model):
                own = self.train(f"user/train_chosen {flags} {own_flags}", model=model)
                self.assertEqual(tensors_of(own), tensors_of(self.train(f"prefix/bin/{built_in} {flags}")))

    def test_a_layer_a_loss_an_optimizer_and_an_exchange_come_from_outside(self) -> None:
        (self.folder / "rows.csv").write_text("a,b,y\n" + "".join(f"{a},{b},{y}\n" for a, b, y in ROWS))
        command = "user/train_with_parts --train rows.csv --target y --window 1 --no-normalize --device cpu --batch 6"
        command += " --lr 0.1 --bucket-mib 0.0001"
        start = {k: v for k, v in tensors_of(self.train(f"{command} --steps 0")).items() if not k.startswith("data.")}

        for parts, share in (("loss optimizer", 1.0), ("loss optimizer exchange", 0.5)):
            weights, losses = start, []
            velocity = {name: [0.0] * len(values) for name, values in start.items()}
            for _ in range(3):
                losses.append(absolute_error(weights))
                velocity = {
                    name: [0.9 * v + share * slope(weights, name, i) for i, v in enumerate(values)]
                    for name, values in velocity.items()
                }
                weights = {k: [w - 0.1 * v for w, v in zip(weights[k], velocity[k], strict=True)] for k in weights}

            for ranks, flags in ((1, ""), (2, "--accumulate 2")):
                with self.subTest(parts, ranks=ranks):
                    # The third step follows a checkpoint, which must have kept the velocity.
                    run = self.train(f"{command} {flags} --steps 2", ranks, parts)
                    resumed = self.launch(f"{command} {flags} --steps 3 --resume --out '{run}'", ranks, parts)
                    self.assertEqual(resumed.returncode, 0, resumed.stderr)
                    self.assertIn("momentum", resumed.stdout)
                    logged = [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]
                    self.assertLess(math.dist(logged, losses), 1e-5)
                    for name, expected in weights.items():
                        self.assertLess(math.dist(tensors_of(run)[name], expected), 1e-5, name)

    def test_a_loop_of_ones_own_learns_the_same_on_two_ranks_as_on_one(self) -> None:
        (self.folder / "slopes.ts").write_text(rising_and_falling())
        losses = {}
        for ranks in (1, 2):
            outcome = self.launch("user/train_own_loop slopes.ts model.safetensors", ranks)
            self.assertEqual(outcome.returncode, 0, outcome.stderr)
            losses[ranks] = [float(line.split()[-1]) for line in outcome.stdout.splitlines()]
        self.assertLess(losses[1][-1], 0.2 * losses[1][0])
        self.assertAlmostEqual(losses[1][0], losses[2][0], delta=0.01 * losses[1][0])
        self.assertEqual(len(tensors_of(self.folder)["head.weight"]), 2 * 16)

    def test_a_mistake_in_a_model_is_named(self) -> None:
        for model, message in {
            "unpooled": "the y of the model's layer 5 is 15 x 2, and should be 5 x 2",
            "narrow-dx": "the dx of the model's layer 5 is 5 x 15, and should be 5 x 16",
            "taken-name": "data.weight: names that begin with data. are taken",
            "same-name": "two parameters are named layers.0.weight",
            "stray-parameter": "add() follows the parameters of its layer",
            "no-parameter": "a model has a parameter",
        }.items():
            with self.subTest(model):
                outcome = self.launch("user/train_chosen --outputs 2 --batch 5 --steps 1", model=model)
                self.assertEqual(outcome.returncode, 1)
                self.assertIn(message, outcome.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
