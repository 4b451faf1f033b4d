"""Checks a page of the course against the product, so that it cannot go stale.

*Needs ...*                      Stands before each block of commands, in its section. A GPU's names a substitute.
```sh blocks                     Run in order, in a folder with only build/, examples/ and tests/. Each must succeed.
<!-- expect: TEXT -->            The block before this must print TEXT.
<!-- claim: EXPRESSION -->       What the page says of the runs so far, in the terms of claims.py.
<!-- quick TEXT: FLAGS -->       Any command of the page that contains TEXT gets FLAGS too, which keep it short.
<!-- quick TEXT: skip -->        Such a command is left out.
```cpp blocks                    Each line must be in the source file linked last before it; "// ..." is a gap.
[text](file#heading)             The file and the heading must exist.
[`Class::name`](source file)     The file must contain the name.

This is the quick check, which runs a GPU's commands on the CPU and judges no claim, as most depend on speed.
whole_course.py runs the commands as they are written, and judges the claims.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from claims import claim_fault

ROOT = Path(__file__).resolve().parents[2]
BLOCK = r"^```(?P<language>\w*)\n(?P<code>.*?)^```$"
LINK = r"\[(?P<text>[^\[\]]*)\]\((?P<target>[^)\s]+)\)"
EXPECT = r"<!-- expect: (?P<expected>.*?) -->"
CLAIM = r"<!-- claim: (?P<claim>.*?) -->"
NEEDS = r"^\*Needs (?=(?P<needs>.*?)\*$)"
HEADING = r"^(?P<heading>#+) "
QUICK = r"<!-- quick (.+?): (.*?) -->"
SOURCE_SUFFIXES = (".cpp", ".hpp", ".cu", ".cuh")


def pieces_of(page: Path) -> Iterator[re.Match[str]]:
    pattern = "|".join((BLOCK, LINK, EXPECT, CLAIM, NEEDS, HEADING))
    return re.finditer(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@dataclass
class Exercise:
    needs: str
    commands: str
    expected: list[str] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)

    @property
    def needs_gpu(self) -> bool:
        return self.needs.startswith("a GPU")


def exercises_of(page: Path) -> list[Exercise]:
    exercises: list[Exercise] = []
    needs = ""
    for piece in pieces_of(page):
        if piece["heading"] or piece["needs"]:
            needs = " ".join((piece["needs"] or "").split())
        elif piece["language"] == "sh":
            exercises.append(Exercise(needs, piece["code"]))
        elif piece["expected"]:
            exercises[-1].expected.append(piece["expected"])
        elif piece["claim"]:
            exercises[-1].claims.append(piece["claim"])
    return exercises


def incomplete_exercises(page: Path) -> Iterator[str]:
    for exercise in exercises_of(page):
        if not exercise.needs:
            yield f"nothing says what this needs:\n{exercise.commands}"
        elif exercise.needs_gpu and "Without one" not in exercise.needs:
            yield f"nothing says what to study without a GPU:\n{exercise.commands}"
        elif not (exercise.needs_gpu or exercise.expected or exercise.claims):
            yield f"nothing checks what this shows:\n{exercise.commands}"


def anchors_in(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def link_fault(file: Path, anchor: str, text: str) -> str | None:
    if not file.exists():
        return "does not exist"
    if anchor and (file.suffix != ".md" or anchor not in anchors_in(file)):
        return "has no such heading"
    name = re.fullmatch(r"`(?:\w+::)*(\w+)`", text)
    if name and file.suffix in SOURCE_SUFFIXES and not re.search(rf"\b{name[1]}\b", file.read_text(encoding="utf-8")):
        return f"does not contain {name[1]}"
    return None


def stale_references(page: Path) -> Iterator[str]:
    source = ""
    for piece in pieces_of(page):
        if piece["target"] and "://" not in piece["target"]:
            path, _, anchor = piece["target"].partition("#")
            file = page.parent / path if path else page
            if fault := link_fault(file, anchor, piece["text"]):
                yield f"{piece['target']} {fault}"
            elif file.suffix in SOURCE_SUFFIXES:
                source = " ".join(file.read_text(encoding="utf-8").split())
        elif piece["language"] == "cpp":
            for line in piece["code"].splitlines():
                if line.strip() != "// ..." and " ".join(line.split()) not in source:
                    yield f"the source no longer has: {line.strip()}"


def write_script(path: Path, lines: list[str]) -> None:
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]), encoding="utf-8")
    path.chmod(0o755)


def prepare_folder(folder: Path, build: Path, mpirun: str, quick: list[tuple[str, str]]) -> None:
    """A script stands in for each program, so that the page's loops and pipes run as they are written."""
    programs = folder / "build"
    programs.mkdir()
    actions = [(text, "exit" if flags == "skip" else f'set -- "$@" {flags}') for text, flags in quick]
    for program in [*build.glob("train_*"), build / "lockstep"]:
        additions = [f'case "{program.name} $*" in *{shlex.quote(text)}*) {action} ;; esac' for text, action in actions]
        write_script(programs / program.name, [*additions, f'exec {shlex.quote(str(program))} "$@"'])
    write_script(programs / "mpirun", [f'exec {mpirun} "$@"'])
    for name in ("examples", "tests"):
        (folder / name).symlink_to(ROOT / name)


def run_commands(commands: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        # Without the exit, bash would become its last command, whose start-up would then seem to include the others.
        ["bash", "-euo", "pipefail", "-c", f"{commands}\nexit"],
        cwd=folder,
        env={**os.environ, "PATH": f"{folder / 'build'}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def exercise_faults(exercise: Exercise, folder: Path, *, judge_claims: bool) -> Iterator[str]:
    done = run_commands(exercise.commands, folder)
    if done.returncode != 0:
        yield f"exit status {done.returncode} from\n{exercise.commands}\n{done.stdout}"
        return
    for expected in exercise.expected:
        if expected not in " ".join(done.stdout.split()):  # the programs wrap their lines
            yield f'"{expected}" is not in\n{done.stdout}'
    if judge_claims:
        yield from filter(None, (claim_fault(claim, folder, done.stdout) for claim in exercise.claims))


def failed_commands(page: Path, build: Path, mpirun: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="lockstep-course-") as folder:
        prepare_folder(Path(folder), build, mpirun, re.findall(QUICK, page.read_text(encoding="utf-8")))
        for exercise in exercises_of(page):
            yield from exercise_faults(exercise, Path(folder), judge_claims=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("page", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with the programs (build)")
    parser.add_argument("--mpirun", default=f"{shutil.which('mpirun')} --oversubscribe", help="with its full path")
    options = parser.parse_args()
    faults = [*stale_references(options.page), *incomplete_exercises(options.page)]
    faults += failed_commands(options.page, options.build.resolve(), options.mpirun)
    sys.exit("\n".join(f"{options.page}: {fault}" for fault in faults) or None)


if __name__ == "__main__":
    main()
