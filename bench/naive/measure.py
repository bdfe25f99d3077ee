"""Times the programs and their compilers, and prints ratios to stock."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryFile

from workspace import CPU, HERE, LLVM, Command, Failure, call

# What clock.c writes for each timed region.
CLOCK = re.compile(r"@(\d+)\n")
# A quick program gets more rounds than were asked for, until this has passed.
PATIENCE_SECONDS = 3
MOST_ROUNDS_FACTOR = 5

Times = dict[str, float]


@dataclass
class Setup:
    compiler: str
    flags: list[str]
    rounds: int
    together: bool = False

    def command(self, folder: Path, backend: str) -> Command:
        """Compiles the program into BACKEND.o."""
        settings = ["--cpu", CPU, "--set", "enable_verifier=false", "--backend", backend]
        flags = self.flags if backend == "gantry" else []
        output = folder / f"{backend}.o"
        return [self.compiler, "compile", folder / "program.clif", *settings, *flags, "-o", output]

    def compare(self, ways: dict[str, Command], timer: Callable[[Command], float]) -> Times:
        """Times each way, and stock once more as the control."""
        method = side_by_side if self.together else best
        return method(ways | {"control": ways["stock"]}, timer, self.rounds)


def best(ways: dict[str, Command], timer: Callable[[Command], float], rounds: int) -> Times:
    """The least time of each way, over rounds in which they take turns to go first."""
    times: dict[str, list[float]] = {way: [] for way in ways}
    order, began = list(ways), time.monotonic()
    for done in range(MOST_ROUNDS_FACTOR * rounds):
        if done >= rounds and time.monotonic() - began > PATIENCE_SECONDS:
            break
        for way in order:
            times[way].append(timer(ways[way]))
        order.append(order.pop(0))
    return {way: min(taken) for way, taken in times.items()}


def side_by_side(
    ways: dict[str, Command], timer: Callable[[Command], float], rounds: int
) -> Times:
    """The median ratio of each way to stock, over rounds in which all share one core.

    Whatever slows the machine then slows them alike.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with ThreadPoolExecutor(len(ways)) as pool:
            taken = [dict(zip(ways, pool.map(timer, ways.values()))) for _ in range(rounds)]
    finally:
        os.sched_setaffinity(0, cores)
    return {way: median(times[way] / times["stock"] for times in taken) for way in ways}


def run_times(folder: Path, setup: Setup) -> Times:
    for backend in ("stock", "gantry"):
        call(setup.command(folder, backend))
    ways: dict[str, Command] = {}
    for way in ("stock", "gantry", "scalar", "llvm"):
        call(["cc", f"{way}.o", "rest.o", HERE / "clock.c", "-lm", "-lstdc++", "-o", way], folder)
        ways[way] = [folder / way]
    expected: list[str] = []

    def timer(command: Command) -> float:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
        regions = CLOCK.findall(done.stderr)
        if done.returncode < 0 or not regions:
            problem = (
                f"signal {-done.returncode}" if done.returncode < 0 else "no call of bench_end"
            )
            raise Failure(f"{command[0]}: {problem}\n{done.stderr[-2000:]}")
        outcome = f"status {done.returncode}\n{done.stdout}{CLOCK.sub('', done.stderr)}"
        if not expected:
            expected.append(outcome)
        if outcome != expected[0]:
            raise Failure(f"{command[0]} gave {outcome[:500]}but stock gave {expected[0][:500]}")
        return sum(map(int, regions))

    # Stock goes first, to give the output that the others must match.
    timer(ways["stock"])
    return setup.compare(ways, timer)


def cpu_time(command: Command) -> float:
    """Of this command alone, while others run beside it."""
    with TemporaryFile() as errors:
        try:
            child = subprocess.Popen(command, stderr=errors)
        except OSError as error:
            raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            message = errors.read().decode(errors="replace")[-2000:]
            raise Failure(f"{command[0]}: status {child.returncode}\n{message}")
    return usage.ru_utime + usage.ru_stime


def compile_times(folder: Path, setup: Setup) -> Times:
    ways = {way: [*setup.command(folder, way), "--jobs", "1"] for way in ("stock", "gantry")}
    ways["llvm"] = [*LLVM, folder / "program.bc", "-o", folder / "llvm.o"]
    return setup.compare(ways, cpu_time)


def report(
    title: str, folders: list[Path], timer: Callable[[Path, Setup], Times], setup: Setup
) -> None:
    ratios: dict[str, list[float]] = {}
    for folder in folders:
        times = timer(folder, setup)
        stock = times.pop("stock")
        if not ratios:
            print(f"{title + ', as a ratio to stock':32}" + "".join(f"{way:>9}" for way in times))
        for way, taken in times.items():
            ratios.setdefault(way, []).append(taken / stock)
        row = "".join(f"{column[-1]:9.2f}" for column in ratios.values())
        print(f"{folder.name:32}{row}", flush=True)
    means = " ".join(f"{way} {geometric_mean(column):.3f}" for way, column in ratios.items())
    print(f"{len(folders)} programs: {means} worst {max(ratios['gantry']):.3f}")
