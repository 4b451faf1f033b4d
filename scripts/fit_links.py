"""Fits the named links to published allreduce times, and checks `lockstep forecast` against them.

The table has the columns machine, ranks, link, peer_access (yes, no or empty), nics, mib and us. The fitted constants
belong in comm/link/named_links.cpp. The status is 1 if the program's differ, or if a check fails.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Point = dict[str, Any]  # a row of a forecast

MIB = 1 << 20
LEAST_US = 20
WIDEST_RANGE = 3.99
MARGIN = 1.05  # between a row and the end of a range that holds it
NARROWEST_RANGE = (0.8, 1.6)
NOMINAL_GB_PER_S = {"nvlink2": 120, "nvlink3": 240, "nvlink4": 360, "ib100": 11, "ib200": 23, "ib400": 46} | {
    f"pcie{generation}x16": 12.8 * 2 ** (generation - 3) for generation in (3, 4, 5)
}
# What stands in for a kind of link that has no machine left. NVLink is first, as InfiniBand's fit uses it.
UNFITTED_HOP_US = {"nvlink": 3, "p2p": 10, "host": 10, "ib": 5}

# Four A40s under PyTorch DDP, from github.com/kopernik278/nccl-network-benchmark.
DDP_JOB = "--forward-ms 46.6 --backward-ms 87.4 --optimizer-ms 7.2 --ranks 4"
DDP_BYTES = 330_405_888
DDP_ALLREDUCE_MS = 48.6
DDP_STEP_MS_BY_BUCKET_MIB = {4: 151.6, 25: 152.4, 64: 157.1}


@dataclass(frozen=True)
class Row:
    machine: str
    ranks: int
    link: str
    peer_access: str
    nics: int
    mib: float
    us: float

    @property
    def kind(self) -> str:
        if self.link.startswith("pcie"):
            return "p2p" if self.peer_access == "yes" else "host"  # as a plain name assumes
        return self.link.rstrip("0123456789")

    @property
    def hops(self) -> int:
        return 2 * (self.ranks - 1)

    @property
    def flags(self) -> str:
        suffix = {"yes": "+p2p", "no": "+host", "": ""}[self.peer_access] if self.link.startswith("pcie") else ""
        return f"--link {self.link}{suffix} --nics {self.nics}"


@dataclass(frozen=True)
class Fit:
    efficiency: float
    hop_us: float
    low: float = NARROWEST_RANGE[0]
    high: float = NARROWEST_RANGE[1]

    def ring(self, row: Row, nvlink_hop_us: float) -> tuple[float, float]:
        """The rate in GB/s and the mean latency of a hop."""
        hop_us = (self.hop_us + (row.nics - 1) * nvlink_hop_us) / row.nics
        return self.efficiency * NOMINAL_GB_PER_S[row.link] * row.nics, max(hop_us, LEAST_US / row.hops)

    def ratio(self, row: Row, nvlink_hop_us: float) -> float:
        """The real time over the estimate."""
        gb_per_s, hop_us = self.ring(row, nvlink_hop_us)
        return row.us / (row.hops * (hop_us + row.mib * MIB / row.ranks / gb_per_s / 1e3))


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return [
            Row(
                cells["machine"],
                int(cells["ranks"]),
                cells["link"],
                cells["peer_access"],
                int(cells["nics"] or 1),
                float(cells["mib"]),
                float(cells["us"]),
            )
            for cells in csv.DictReader(file)
        ]


def by_machine(rows: Iterable[Row]) -> dict[str, list[Row]]:
    machines: dict[str, list[Row]] = {}
    for row in rows:
        machines.setdefault(row.machine, []).append(row)
    return machines


def fit_range(ratios: list[float]) -> tuple[float, float]:
    """The narrowest range that holds most rows. If it cannot hold all, it is widened towards the rest."""
    lows = [min(ratio / MARGIN, NARROWEST_RANGE[0]) for ratio in ratios] + [NARROWEST_RANGE[0]]
    highs = [max(ratio * MARGIN, NARROWEST_RANGE[1]) for ratio in ratios] + [NARROWEST_RANGE[1]]
    low, high = max(
        ((low, high) for low in lows for high in highs if high / low <= WIDEST_RANGE),
        key=lambda ends: (
            sum(ends[0] <= ratio / MARGIN and ratio * MARGIN <= ends[1] for ratio in ratios),
            ends[0] / ends[1],
        ),
    )
    low = math.floor(100 * low) / 100
    if max(ratios) > high:
        high = low * WIDEST_RANGE
    elif min(ratios) < low:
        low = high / WIDEST_RANGE
    return round(low, 2), math.floor(100 * high) / 100


def fit_kind(rows: list[Row], nvlink_hop_us: float) -> Fit:
    """Least squares on the logarithms, with one latency for all machines and an efficiency each; keeps the median."""

    def fit_machines(hop_us: float) -> list[tuple[float, float]]:
        return [
            min(
                (sum(math.log(Fit(efficiency, hop_us).ratio(row, nvlink_hop_us)) ** 2 for row in own), efficiency)
                for efficiency in (1.08 * 0.995**step for step in range(700))  # InfiniBand's wire allows no more
            )
            for own in by_machine(rows).values()
        ]

    hop_us = min((tenths / 10 for tenths in range(10, 150)), key=lambda us: sum(error for error, _ in fit_machines(us)))
    efficiency = round(math.exp(statistics.median(math.log(each) for _, each in fit_machines(hop_us))), 2)
    return Fit(efficiency, hop_us, *fit_range([Fit(efficiency, hop_us).ratio(row, nvlink_hop_us) for row in rows]))


def fit_kinds(rows: list[Row], kinds: Iterable[str]) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}
    for kind in dict.fromkeys(["nvlink", *kinds]):
        own = [row for row in rows if row.kind == kind]
        fits[kind] = fit_kind(own, fits["nvlink"].hop_us if fits else 0) if own else Fit(1, UNFITTED_HOP_US[kind])
    return fits


@dataclass(frozen=True)
class Program:
    path: Path

    def forecast(self, flags: str) -> Point:
        answer = json.loads(subprocess.check_output([self.path, "forecast", "--json", *flags.split()]))
        point: Point = answer["links"][0]["weak"][0]
        return point

    def allreduce(self, row: Row, link_flags: str) -> Point:
        sizes = f"--gradient-mib {row.mib} --bucket-mib {row.mib} --ranks {row.ranks}"
        return self.forecast(f"--forward-ms 0 --backward-ms 0 --optimizer-ms 0 {sizes} {link_flags}")

    def range_us(self, row: Row, fits: dict[str, Fit]) -> tuple[float, float]:
        """For a fit that the program was not built with."""
        fit = fits[row.kind]
        gb_per_s, hop_us = fit.ring(row, fits["nvlink"].hop_us)
        us = 1e3 * self.allreduce(row, f"--link {gb_per_s}GB/s,{hop_us}us")["step_ms"]
        return fit.low * us, fit.high * us


def check_named_links(program: Program, rows: list[Row]) -> bool:
    fits = fit_kinds(rows, UNFITTED_HOP_US)
    for kind, fit in fits.items():
        print(f"{kind}: {fit}")
    print("\nmachine    MiB   real us  forecast us            range  inside  left out of the fit")
    inside = inside_left_out = 0
    widest = 0.0
    same_fit = True
    for machine, own in by_machine(rows).items():
        without = fit_kinds([row for row in rows if row.machine != machine], [own[0].kind])
        for row in own:
            point = program.allreduce(row, row.flags)
            low, high = (1e3 * ms for ms in point["step_ms_range"])
            blind_low, blind_high = program.range_us(row, without)
            same_fit &= math.dist((low, high), program.range_us(row, fits)) < 1e-3 * low
            inside += (hit := low <= row.us <= high)
            inside_left_out += (blind_hit := blind_low <= row.us <= blind_high)
            widest = max(widest, high / low)
            print(
                f"{machine:7} {row.mib:6g} {row.us:9.0f} {1e3 * point['step_ms']:12.0f} {low:7.0f} to {high:5.0f}"
                f"  {hit!s:6}  {blind_hit}"
            )
    print(f"\nIn the range: {inside} of {len(rows)} rows ({inside / len(rows):.0%}). It spans at most {widest:.2f}x.")
    print(f"With each machine left out of the fit in turn: {inside_left_out} ({inside_left_out / len(rows):.0%}).")
    if not same_fit:
        print("The program was built with other constants than these.")
    return same_fit and inside >= 0.8 * len(rows) and widest <= 4


def as_all_reduce_perf(rows: list[Row]) -> str:
    lines = [f"#  Rank {rank} Group 0 Pid 1 on host device {rank}" for rank in range(rows[0].ranks)]
    for row in rows:
        size = round(row.mib * MIB)
        rate = size / row.us / 1e3
        lines.append(f"{size} {size // 4} float sum -1 {row.us} {rate:.2f} {rate * row.hops / row.ranks:.2f} 0")
    return "\n".join(lines) + "\n"


def check_measured_curves(program: Program, rows: list[Row], folder: Path) -> bool:
    print("\n32 MiB, from the machine's own 1 and 64 MiB:")
    errors = []
    for machine, own in by_machine(rows).items():
        by_mib = {row.mib: row for row in own}
        if by_mib.keys() >= {1, 32, 64}:
            (folder / "link.txt").write_text(as_all_reduce_perf([by_mib[1], by_mib[64]]))
            us = 1e3 * program.allreduce(by_mib[32], f"--link {folder / 'link.txt'}")["step_ms"]
            errors.append(us / by_mib[32].us - 1)
            print(f"{machine}: {us:.0f} us, {errors[-1]:+.1%}")
    return all(abs(error) <= 0.1 for error in errors)


def check_ddp_steps(program: Program) -> bool:
    print("\nDDP on four A40s:")
    job = f"{DDP_JOB} --gradient-mib {DDP_BYTES / MIB} --link {1.5 * DDP_BYTES / DDP_ALLREDUCE_MS / 1e6}GB/s"
    errors = []
    for mib, real_ms in DDP_STEP_MS_BY_BUCKET_MIB.items():
        point = program.forecast(f"{job} --bucket-mib {mib}")
        low, high = point["step_ms_range"]
        errors.append(point["step_ms"] / real_ms - 1)
        print(f"{mib} MiB: {point['step_ms']:.1f} ms ({low:.1f} to {high:.1f}) against {real_ms}, {errors[-1]:+.1%}")
    return all(abs(error) <= 0.08 for error in errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV file of allreduce times")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder that holds lockstep")
    arguments = parser.parse_args()
    program = Program(arguments.build.resolve() / "lockstep")
    rows = read_rows(arguments.table)
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            check_named_links(program, rows),
            check_measured_curves(program, rows, Path(folder)),
            check_ddp_steps(program),
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
