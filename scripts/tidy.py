#!/usr/bin/env python3
"""tidy.py BUILD CLANG_TIDY SOURCE...: runs clang-tidy on each C++ source, with the flags that the build gives it.

The sources that a unity build compiles together are checked together. They are pasted into one file rather than
included, because several checks look only at the main file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Unit:
    sources: list[Path]
    compiler: str
    flags: list[str]


def units_of_build(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        compiler, *arguments = shlex.split(entry["command"])
        names = re.findall(r'#include "(.*)"', path.read_text()) if path.parent.name == "Unity" else [path]
        units.append(Unit([Path(name).resolve() for name in names], compiler, arguments[: arguments.index("-o")]))
    return units


def units_for(sources: set[Path], built: list[Unit]) -> list[Unit]:
    units = []
    left = set(sources)
    for unit in built:
        if wanted := [source for source in unit.sources if source in left]:
            units.append(Unit(wanted, unit.compiler, unit.flags))
            left.difference_update(wanted)
    # What this build leaves out, such as the example, gets the include paths of all the rest.
    in_cpp = [unit for unit in built if unit.sources[0].suffix == ".cpp"]
    paths = {path for unit in in_cpp for path in re.findall(r"-I\S+|-isystem \S+", " ".join(unit.flags))}
    flags = ["-std=c++20", f"-I{ROOT}/api", *" ".join(sorted(paths)).split()]
    return units + [Unit([source], in_cpp[0].compiler, flags) for source in sorted(left)]


def system_flags(compiler: str) -> list[str]:
    """Makes clang read the compiler's standard library, and overlook what only that compiler knows."""

    def ask(question: str) -> str:
        return subprocess.run([compiler, question], check=True, capture_output=True, text=True).stdout.strip()

    return [
        f"--target={ask('-dumpmachine')}",
        f"--gcc-install-dir={Path(ask('-print-libgcc-file-name')).parent}",
        "-fno-openmp",
        "-Wno-deprecated-declarations",  # libstdc++ 12 sets it off in std::stable_sort
        "-Wno-unknown-pragmas",
        "-Wno-unknown-warning-option",
    ]


def check(unit: Unit, clang_tidy: str) -> bool:
    texts = {source: source.read_text().split("\n") for source in unit.sources}
    places = [f"{source}:{number}" for source, lines in texts.items() for number in range(1, len(lines) + 1)]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as pasted:
        pasted.write("\n".join(line for lines in texts.values() for line in lines))
        pasted.flush()
        command = [clang_tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", pasted.name, "--"]
        command += unit.flags + system_flags(unit.compiler)
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        output = re.sub(re.escape(pasted.name) + r":(\d+)", lambda found: places[int(found[1]) - 1], result.stdout)
        print(re.sub(r"(?m)^ *\d+ \|", lambda found: "|".rjust(len(found[0])), output), flush=True)
    return result.returncode == 0


def main() -> int:
    build, clang_tidy, *names = sys.argv[1:]
    units = units_for({Path(name).resolve() for name in names}, units_of_build(Path(build)))
    units.sort(key=lambda unit: -sum(source.stat().st_size for source in unit.sources))  # no core ends long before
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda unit: check(unit, clang_tidy), units))
    print(f"clang-tidy: {len(names)} files in {len(units)} units, {passed.count(False)} of those with findings")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
