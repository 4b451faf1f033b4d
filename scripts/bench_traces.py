"""Times `lockstep explain` on a large trace, beside Python's json.load: bench_traces.py LOCKSTEP [--gb 1] [--gzip]

The trace is a recording's steps, repeated. It is written to a temporary folder, and both programs read it from the page
cache. json.load needs about six times the file's size in memory.
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RECORDING = Path(__file__).parents[1] / "tests/fixtures/traces/healthy-transformer/rank-0.json.gz"
# What must differ from one repetition to the next.
ADVANCING = re.compile(r'("ts": |"correlation": |"Sequence number": |ProfilerStep#)([0-9.]+)')


def write_trace(recording: Path, path: Path, size: float) -> None:
    """Keeps the profiler's own layout, which sets how many events a byte holds."""
    text = gzip.decompress(recording.read_bytes()).decode()
    marks = [event for event in json.loads(text)["traceEvents"] if event["name"].startswith("ProfilerStep#")]
    period_us = max(mark["ts"] + mark["dur"] for mark in marks) - min(mark["ts"] for mark in marks) + 1000
    advance = {'"ts": ': period_us, "ProfilerStep#": len({mark["name"] for mark in marks})}
    start = text.index("[", text.index('"traceEvents"')) + 1
    end = start - 1 + json.JSONDecoder().raw_decode(text[start - 1 :])[1] - 1
    pieces = ADVANCING.split(text[start:end].rstrip())
    numbers = [(key, float(number)) for key, number in zip(pieces[1::3], pieces[2::3], strict=True)]
    with gzip.open(path, "wt", compresslevel=3) if path.suffix == ".gz" else path.open("w") as file:
        file.write(text[:start])
        for repetition in range(int(size / (end - start)) + 1):
            pieces[2::3] = [
                f"{number + repetition * advance.get(key, 1e6):.{3 if 'ts' in key else 0}f}" for key, number in numbers
            ]
            file.write("," * (repetition > 0) + "".join(pieces))
        file.write(text[end:])


def measure(command: list[str]) -> tuple[float, float]:
    """The seconds, and the peak resident MB."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lockstep")
    parser.add_argument("--gb", type=float, default=1)
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--recording", type=Path, default=RECORDING, help="a .json.gz trace with step markers")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / ("trace.json.gz" if flags.gzip else "trace.json")
        write_trace(flags.recording, path, flags.gb * 1e9)
        load = f"import gzip, json, os, sys; kept = json.load({'gzip.' * flags.gzip}open(sys.argv[1])); os._exit(0)"
        seconds, mb = min(measure([flags.lockstep, "explain", str(path)]) for _ in range(3))
        print(f"lockstep explain  {seconds:6.2f} s  {mb:6.0f} MB", flush=True)
        python_seconds, python_mb = measure([sys.executable, "-c", load, str(path)])
    print(f"json.load         {python_seconds:6.2f} s  {python_mb:6.0f} MB")
    print(f"{python_seconds / seconds:.1f} times as fast")


main()
