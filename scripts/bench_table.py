"""Measures how fast train_lstm reads a table, and in how much memory: bench_table.py build/train_lstm [--mb 1000]

A time is that of a whole run with --steps 0, less that of the same run on a tiny table, so it includes
putting the rows in order and measuring the normalisation. Memory is the whole process's peak, its libraries included.
If pandas is installed, its read_csv is measured alike.
"""

import argparse
import importlib.util
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

SENSORS, STEPS = 22, 500
MOST_REPEATS, SECONDS_A_FIGURE = 7, 10
COLUMNS = SENSORS + 3
FLAGS = "--device cpu --threads 1 --id unit --time time --target wear --window 30 --pool last --steps 0 --overwrite"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def write_table(path: Path, size: float, exported: bool) -> int:
    """Returns the rows. An exported table has semicolons, decimal commas, CRLF, dates, and its units interleaved."""
    draw = random.Random(0)
    comma, point, end = (";", ",", "\r\n") if exported else (",", ".", "\n")
    values = [
        comma.join(
            f"{draw.gauss(0, 10 ** (col % 4)):.{4 - col % 4}f}".replace(".", point) for col in range(SENSORS + 1)
        )
        for _ in range(10007)
    ]
    times = [str(datetime(2024, 1, 1) + timedelta(minutes=step) if exported else step) for step in range(STEPS)]
    units = max(1, round(size / STEPS / (sum(map(len, values)) / len(values) + len(times[-1]) + 6 + len(end))))
    with path.open("w", newline="") as file:
        file.write(comma.join(["unit", "time", *(f"s{col}" for col in range(SENSORS)), "wear"]) + end)
        for row in range(units * STEPS):
            unit, step = (row % units, row // units) if exported else (row // STEPS, row % STEPS)
            file.write(f"{unit}{comma}{times[step]}{comma}{values[row % len(values)]}{end}")
        file.flush()
        os.fsync(file.fileno())  # or the disk is written while the readers are timed
    return units * STEPS


def run_once(command: list[str]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def measure(command: list[str]) -> Cost:
    """The median run."""
    costs: list[Cost] = []
    while len(costs) < MOST_REPEATS and sum(cost.seconds for cost in costs) < SECONDS_A_FIGURE:
        costs.append(run_once(command))
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def commands(program: str, table: Path, exported: bool) -> dict[str, list[str]]:
    readers = {"lockstep": [program, *FLAGS.split(), "--train", str(table), "--out", str(table.parent / "run")]}
    if importlib.util.find_spec("pandas"):
        options = "sep=';', decimal=',', parse_dates=['time']" if exported else ""
        readers["pandas"] = [sys.executable, "-c", f"import pandas; pandas.read_csv({str(table)!r}, {options})"]
    return readers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--mb", type=float, default=1000, help="the larger table's size; the smaller is a tenth of it")
    parser.add_argument("--exported", action="store_true", help="as a spreadsheet or a database exports it")
    arguments = parser.parse_args()
    print(f"{'reader':10}{'MB':>7}{'wall s':>9}{'CPU s':>8}{'MB/s':>7}{'peak MB':>9}{'x fp32':>8}")
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.csv"
        readers = commands(arguments.program, table, arguments.exported)
        write_table(table, 0, arguments.exported)
        idle = {name: measure(command) for name, command in readers.items()}
        for size in (arguments.mb * 1e5, arguments.mb * 1e6):
            fp32_bytes = 4 * COLUMNS * write_table(table, size, arguments.exported)
            megabytes = table.stat().st_size / 1e6
            for name, command in readers.items():
                cost = measure(command)
                seconds, peak = cost.seconds - idle[name].seconds, cost.peak_bytes
                print(
                    f"{name:10}{megabytes:7.0f}{seconds:9.2f}{cost.cpu_seconds - idle[name].cpu_seconds:8.2f}"
                    f"{megabytes / seconds:7.0f}{peak / 1e6:9.0f}{peak / fp32_bytes:8.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
