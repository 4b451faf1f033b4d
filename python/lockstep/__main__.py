"""python -m lockstep export RUN model.onnx"""

import argparse
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

from lockstep._model_file import path_of_model


def _write_whole(path: Path, content: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        unfinished = Path(folder) / path.name
        unfinished.write_bytes(content)
        unfinished.replace(path)


def _export(run: Path, out: Path, with_lengths: bool) -> str:
    if importlib.util.find_spec("onnx") is None:
        raise ValueError("exporting needs the package onnx; run: pip install onnx")
    from lockstep.export import to_onnx

    source = path_of_model(run)
    if out.suffix == ".safetensors" or (out.exists() and os.path.samefile(out, source)):
        raise ValueError(f"{out} is the name of a trained model; give the output another, such as model.onnx")
    if out.is_dir() or not out.parent.is_dir():
        raise ValueError(f"cannot write {out}; give a file's name, in a folder that exists")
    model = to_onnx(source, with_lengths)
    _write_whole(out, model.SerializeToString())
    lines = [f"Wrote {out}."]
    for role, values in (("Input", model.graph.input), ("Output", model.graph.output)):
        for value in values:
            axes = [axis.dim_param or str(axis.dim_value) for axis in value.type.tensor_type.shape.dim]
            lines.append(f"  {role} {value.name}: [{', '.join(axes)}]")
    return "\n".join(lines)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m lockstep")
    commands = parser.add_subparsers(required=True, dest="command")
    summary = "write a run's model, with its normalisation, for ONNX Runtime"
    export = commands.add_parser("export", help=summary, description=summary)
    export.add_argument("run", type=Path, metavar="RUN", help="a run's folder, or its model.safetensors")
    export.add_argument("out", type=Path, metavar="FILE.onnx")
    export.add_argument("--lengths", action="store_true", help="add an input `lengths`, for padded batches")
    options = parser.parse_args(arguments)
    try:
        print(_export(options.run, options.out, options.lengths))
    except (ValueError, OSError) as error:
        print(f"lockstep export: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError | FileNotFoundError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
