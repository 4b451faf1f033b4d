"""Checks a page of the course against the product, so that it cannot go stale.

```sh blocks                     Run in order, in an empty folder that has a build/. Each command must succeed.
<!-- quick TEXT: FLAGS -->       Any command of the page that contains TEXT gets FLAGS too, which keep it short.
<!-- expect: TEXT -->            The block before this must print TEXT.
```cpp blocks                    Each line must be in the source file linked last before it; "// ..." is a gap.
[text](file#heading)             The file and the heading must exist.
[`Class::name`](source file)     The file must contain the name.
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
from pathlib import Path

BLOCK = r"^```(?P<language>\w*)\n(?P<code>.*?)^```$"
LINK = r"\[(?P<text>[^\[\]]*)\]\((?P<target>[^)\s]+)\)"
EXPECT = r"<!-- expect: (?P<expected>.*?) -->"
QUICK = r"<!-- quick (.+?): (.*?) -->"
SOURCE_SUFFIXES = (".cpp", ".hpp", ".cu", ".cuh")


def pieces_of(page: Path) -> Iterator[re.Match[str]]:
    return re.finditer(f"{BLOCK}|{LINK}|{EXPECT}", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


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


def make_quick_build(folder: Path, build: Path, mpirun: str, quick: list[tuple[str, str]]) -> None:
    """Stands in for each program, so that the page's loops and pipes run as they are written."""
    folder.mkdir()
    for program in [*build.glob("train_*"), build / "lockstep"]:
        additions = [
            f'case "{program.name} $*" in *{shlex.quote(text)}*) set -- "$@" {flags} ;; esac' for text, flags in quick
        ]
        write_script(folder / program.name, [*additions, f'exec {shlex.quote(str(program))} "$@"'])
    write_script(folder / "mpirun", [f'exec {mpirun} "$@"'])


def failed_commands(page: Path, build: Path, mpirun: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="lockstep-course-") as folder:
        programs = Path(folder, "build")
        make_quick_build(programs, build, mpirun, re.findall(QUICK, page.read_text(encoding="utf-8")))
        printed = ""
        for piece in pieces_of(page):
            if piece["language"] == "sh":
                done = subprocess.run(
                    ["bash", "-euo", "pipefail", "-c", piece["code"]],
                    cwd=folder,
                    env={**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                )
                printed = done.stdout
                if done.returncode != 0:
                    yield f"exit status {done.returncode} from\n{piece['code']}\n{printed}"
            elif piece["expected"] and piece["expected"] not in printed:
                yield f'"{piece["expected"]}" is not in\n{printed}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("page", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with the programs (build)")
    parser.add_argument("--mpirun", default=f"{shutil.which('mpirun')} --oversubscribe", help="with its full path")
    options = parser.parse_args()
    faults = [*stale_references(options.page), *failed_commands(options.page, options.build.resolve(), options.mpirun)]
    sys.exit("\n".join(f"{options.page}: {fault}" for fault in faults) or None)


if __name__ == "__main__":
    main()
