"""Follows the course as a student would on two CPU cores, and checks that each command shows what its page says.

    whole_course.py                                  every lesson and lab, five times in a row
    whole_course.py --rounds 1 streams labs          only these
    whole_course.py --rounds 1 --keep runs/course    and keep the runs, for scripts/course_pictures.py

The commands run as they are written. Most claims are about times, so run nothing else meanwhile. A command that needs
a GPU is left out, as is one that needs PyTorch if `python3` lacks it. Both are counted at the end.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from lesson import ROOT, exercise_faults, exercises_of, prepare_folder, run_commands

PAGES = ROOT / "docs" / "course"
LABS = "labs"
LONGEST_LAB_CHECK_SECONDS = 30


def lesson_faults(name: str, folder: Path, has_pytorch: bool, left_out: Counter[str]) -> Iterator[str]:
    for exercise in exercises_of(PAGES / f"{name}.md"):
        if exercise.needs_gpu:
            left_out["a GPU"] += 1
        elif "PyTorch" in exercise.needs.partition(".")[0] and not has_pytorch:
            left_out["PyTorch"] += 1
        else:
            yield from exercise_faults(exercise, folder, judge_claims=True)


def lab_faults(folder: Path) -> Iterator[str]:
    """Each starter must fail its check, and then pass it with the solution in its place."""
    solutions = sorted((ROOT / "labs" / "solutions").glob("*.cpp"))
    if not solutions:
        yield "labs/solutions has no solutions"
    for solution in solutions:
        check = f"build/lockstep lab check {solution.name}"
        for commands, status in (
            (f"build/lockstep lab start {solution.stem}", 0),
            (check, 1),
            (f"cp {shlex.quote(str(solution))} . && {check}", 0),
        ):
            start = time.monotonic()
            done = run_commands(commands, folder)
            if done.returncode != status:
                yield f"exit status {done.returncode}, not {status}, from {commands}\n{done.stdout}"
            if (seconds := time.monotonic() - start) > LONGEST_LAB_CHECK_SECONDS:
                yield f"{commands} took {seconds:.0f} s"


def use_two_cores() -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("The course needs two CPU cores.")
    os.sched_setaffinity(0, cores)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")


def parse_options() -> argparse.Namespace:
    known = [*(page.stem for page in sorted(PAGES.glob("*.md")) if exercises_of(page)), LABS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=known, metavar="NAME", help="a page's name, or labs (all)")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder with the programs (build)")
    parser.add_argument("--rounds", type=int, default=5, help="how often to run each (5)")
    parser.add_argument("--keep", type=Path, help="a new folder, for the runs of the last round")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (options.build / "lockstep").is_file():
        parser.error(f"there is no {options.build / 'lockstep'}; build first, or give --build")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists; choose another --keep")
    return options


def main() -> None:
    options = parse_options()
    use_two_cores()
    has_pytorch = subprocess.run(["python3", "-c", "import torch"], capture_output=True).returncode == 0
    failures: Counter[str] = Counter()
    for number in range(1, options.rounds + 1):
        left_out: Counter[str] = Counter()
        # One folder serves all pages, as a student's does, so that two of them cannot use one name for a run.
        with tempfile.TemporaryDirectory(prefix="lockstep-course-") as temporary:
            folder = Path(temporary)
            prepare_folder(folder, options.build.resolve(), shutil.which("mpirun") or "false", quick=[])
            (folder / "runs").mkdir()
            for name in options.names:
                start = time.monotonic()
                faults = list(
                    lab_faults(folder) if name == LABS else lesson_faults(name, folder, has_pytorch, left_out)
                )
                result = "FAILED" if faults else "passed"
                print(f"Round {number}  {name:<28} {result} {time.monotonic() - start:5.0f} s", flush=True)
                for fault in faults:
                    print(f"    {fault}", flush=True)
                if faults:
                    failures[name] += 1
            if options.keep and number == options.rounds:
                shutil.copytree(folder / "runs", options.keep)
    for need, count in left_out.items():
        print(f"Blocks of commands that were left out, as they need {need}: {count}")
    sys.exit(
        "\n".join(f"{name} failed in {count} of {options.rounds} rounds" for name, count in failures.items()) or None
    )


if __name__ == "__main__":
    main()
