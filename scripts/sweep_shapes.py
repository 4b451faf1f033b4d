"""Times Lockstep's training step against PyTorch's graph replay on 60 random shapes of one recurrent layer.

sweep_shapes.py sweep.json                  measure them all
sweep_shapes.py sweep.json --only 0-29 41   measure some, and add them to the file
draw_sweep.py sweep.json sweep.svg          draw the file

Further flags, such as --lstm-kernel persistent, go to the trainer.
"""

import argparse
import math
import random
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import torch
from step_timing import compare, prepare_pytorch, save_row
from workloads import DTYPES, Lstm

SHAPES = 60
MOST_STATES = 10**8  # hidden units x batch x steps


def draw_shapes(seed: int) -> list[Lstm]:
    """The layer is bidirectional, and as in the default model its inputs and the head's outputs are as wide as it."""
    generator = random.Random(seed)  # only random() is the same in every version of Python

    def log_uniform(least: int, most: int) -> int:
        return round(least * math.pow(most / least, generator.random()))

    def one_of(*choices: str) -> str:
        return choices[int(generator.random() * len(choices))]

    shapes: list[Lstm] = []
    while len(shapes) < SHAPES:
        hidden, batch, steps = log_uniform(16, 2048), log_uniform(1, 2048), log_uniform(8, 1000)
        cell, precision = one_of("lstm", "gru"), one_of(*DTYPES)
        if hidden * batch * steps <= MOST_STATES:
            sizes = {"inputs": hidden, "hidden": hidden, "outputs": hidden, "batch": batch, "max_length": steps}
            shapes.append(Lstm("full", layers=1, cell=cell, precision=precision, **sizes))  # type: ignore[arg-type]
    return shapes


def numbers_in(text: str) -> range:
    first, _, last = text.partition("-")
    numbers = range(int(first), int(last or first) + 1)
    if not numbers or numbers.stop > SHAPES:
        raise argparse.ArgumentTypeError(f"the shapes are numbered from 0 to {SHAPES - 1}")
    return numbers


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("results", type=Path, help="a JSON file that gets each shape as it is measured")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with train_lstm (build)")
    parser.add_argument("--seed", type=int, default=0, help="of the shapes (0)")
    parser.add_argument("--only", type=numbers_in, nargs="+", metavar="N|N-M", help="just these shapes")
    parser.add_argument("--list", action="store_true", help="print the shapes, and measure nothing")
    options, extra_flags = parser.parse_known_args()
    if not options.list and not (options.build / Lstm.program).exists():
        parser.error(f"{options.build / Lstm.program} does not exist; build Lockstep first, or give --build")
    if not options.list and not torch.cuda.is_available():
        parser.error("this PyTorch sees no GPU")

    setup, shapes, status = prepare_pytorch(), draw_shapes(options.seed), 0
    print(setup)
    for number in (number for part in options.only or [range(SHAPES)] for number in part):
        work = shapes[number]
        line = f"{number:2} {work.cell:4} {work.precision} hidden {work.hidden:4} batch {work.batch:4}"
        line += f" steps {work.max_length:4}"
        if not options.list:
            try:
                row = compare(options.build, work, extra_flags, eager=False)
                line += f"  {row['kernel']:10} {row['ms']:8.3f} ms, PyTorch {row['pytorch']['graph']:8.3f}"
                line += f"  {row['ratio']:5.2f}x"
            except (subprocess.CalledProcessError, torch.OutOfMemoryError) as error:
                row, status = {"error": str(error)}, 1
                line += f"  failed: {error}"
            save_row(options.results, setup, f"{options.seed}/{number}", {"shape": asdict(work), **row})
        print(line, flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
