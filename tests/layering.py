"""layering.py ROOT: checks which folder includes which, and that no flag is spelt out below apps/."""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

# A top-level folder may include only from itself and from those that come before it.
LAYERS = ["kernels", "capi", "comm", "engine", "models", "api", "labs", "apps"]
MAY_USE_CUDA = {"kernels", "comm", "api"}
MAY_SPELL_FLAGS = {"apps"}

SUFFIXES = {".cpp", ".hpp", ".cu", ".cuh", ".in", ".js"}
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"]+)"|<([^>]+)>)', re.MULTILINE)
CUDA_HEADER = re.compile(r"cuda|cublas|cudnn|nccl|cupti|nvtx|\.cuh$")
# Two dashes in code are a decrement, so flags are looked for in comments and strings. Numbers and characters are
# matched as well, so that the quotes in 1'000 and '"' begin nothing.
TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|`(?:\\.|[^`\\])*`|\b\d[\w']*|'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
FLAG = re.compile(r"(?:(?<=\\n)|(?<![\w-]))--(?:[a-z][a-z0-9-]*|(?=\{))")
CSS_VARIABLE_USE = re.compile(r"(var\(|Property\w*\([\"'`]?)$")


@dataclass(frozen=True)
class Source:
    path: Path  # relative to the root
    text: str

    def place(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.path}:{line}"


def read_sources(root: Path) -> list[Source]:
    paths = sorted(path for layer in LAYERS for path in (root / layer).rglob("*"))
    wanted = [path for path in paths if path.suffix in SUFFIXES]
    return [Source(path.relative_to(root), path.read_text(encoding="utf-8")) for path in wanted]


def forbidden_includes(source: Source) -> Iterator[str]:
    layer = source.path.parts[0]
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for include in INCLUDE.finditer(source.text):
        name = include[1] or include[2]
        top = name.split("/")[0]
        if include[1] and (top not in [*LAYERS, "tests"] or ".." in name):
            yield f"{source.place(include.start())}: {name} is not a path from the project's root"
        elif top in [*LAYERS, "tests"] and top not in allowed:
            yield f"{source.place(include.start())}: {layer}/ may not include {name}"
        elif layer not in MAY_USE_CUDA and CUDA_HEADER.search(name):
            yield f"{source.place(include.start())}: {layer}/ may not include CUDA's header {name}"


def spelt_flags(source: Source) -> Iterator[str]:
    if source.path.parts[0] in MAY_SPELL_FLAGS:
        return
    for token in TOKEN.finditer(source.text):
        for flag in FLAG.finditer(token[0]):
            before, after = token[0][: flag.start()], token[0][flag.end() :]
            defines_css_variable = after.startswith(":") and re.search(r"""(style=\\?["']|[{;] ?)$""", before)
            if not defines_css_variable and not CSS_VARIABLE_USE.search(source.text[: token.start()][-40:] + before):
                place = source.place(token.start() + flag.start())
                yield f"{place}: the flag {flag[0]} is spelt out; format a Setting instead"


def cycles(sources: list[Source]) -> Iterator[str]:
    """Each folder counts on its own, so a folder and its subfolder may not include each other either."""
    edges: dict[str, dict[str, str]] = {}  # for a folder and one that it includes from, the first such include
    for source in sources:
        folder = str(source.path.parent)
        for include in INCLUDE.finditer(source.text):
            if include[1] and (other := str(Path(include[1]).parent)) != folder:
                edges.setdefault(folder, {}).setdefault(other, f"{source.place(include.start())} includes {include[1]}")
    while True:
        try:
            graphlib.TopologicalSorter(edges).prepare()
            return
        except graphlib.CycleError as error:
            path = error.args[1][::-1]
        steps = "".join(f"\n  {edges[folder][other]}" for folder, other in pairwise(path))
        yield f"folders include each other: {' -> '.join(path)}{steps}"
        del edges[path[-2]][path[-1]]  # the search goes on without this cycle


def find_violations(root: Path) -> list[str]:
    sources = read_sources(root)
    present = {source.path.parts[0] for source in sources}
    violations = [f"{layer}/ has no sources" for layer in LAYERS if layer not in present]
    for source in sources:
        violations += [*forbidden_includes(source), *spelt_flags(source)]
    return violations + list(cycles(sources))


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(Path(sys.argv[1]))) or 0)
