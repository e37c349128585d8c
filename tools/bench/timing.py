"""Measures the time and peak memory of commands and calls. Each result is the fastest of several runs."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

KINETAB = str(Path(sys.executable).with_name("kinetab"))
TIME_BUDGET_SECONDS = 4
MAX_RUNS = 5
MIN_CPU_RUNS = 3
MIN_CPU_SECONDS = 2.0

# A child's peak memory includes its parent's at the fork, so a small intermediate process starts the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
result = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(result.returncode)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    peak_mb: float = 0.0


def _repeat_measurement(measure_once: Callable[[], ResourceUsage]) -> ResourceUsage:
    runs = [measure_once()]
    while len(runs) < MAX_RUNS and sum(run.seconds for run in runs) < TIME_BUDGET_SECONDS:
        runs.append(measure_once())
    return min(runs)


def _measure_command(command: Sequence[object]) -> ResourceUsage:
    result = subprocess.run([sys.executable, "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command} failed: {result.stderr}")
    seconds, max_rss = map(float, result.stdout.split())
    return ResourceUsage(seconds, max_rss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def time_command(*command: object) -> ResourceUsage:
    return _repeat_measurement(lambda: _measure_command(command))


def time_alternately(*commands: Sequence[object]) -> list[ResourceUsage]:
    """Run the commands in rotation, so that a change in the machine's speed affects them equally."""
    rounds = [[_measure_command(command) for command in commands] for _ in range(MAX_RUNS)]
    return [min(runs) for runs in zip(*rounds, strict=True)]


def time_call(function: Callable[[], object]) -> float:
    """Return wall-clock seconds."""

    def measure_once() -> ResourceUsage:
        start = time.perf_counter()
        function()
        return ResourceUsage(time.perf_counter() - start)

    return _repeat_measurement(measure_once).seconds


def measure_cpu_time[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    """Return processor seconds, which other processes affect less than wall-clock time, and the function's result."""
    durations: list[float] = []
    while len(durations) < MIN_CPU_RUNS or sum(durations) < MIN_CPU_SECONDS:
        start = time.process_time()
        result = function()
        durations.append(time.process_time() - start)
    return min(durations), result
