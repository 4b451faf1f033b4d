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
        environment = os.environ | {"MODEL": model, "ASAN_OPTIONS": "detect_leaks=0"}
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
