"""Timing, memory measurement and table formatting for the suites."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hnn_lightning.matchers.parallel import SINGLE_THREAD_ENVIRONMENT

ROOT = Path(__file__).parents[1]
BIN_DIRECTORY = Path(sys.executable).parent
USAGE_ERROR_STATUS = 2
# The result of `time_reference_workload` on the machine where the authors' code was timed.
REFERENCE_WORKLOAD_MS = 197


def describe_machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{name[1] if name else 'Unknown processor'}, {len(os.sched_getaffinity(0))} cores"


def measure_ms(function: Callable[[], object]) -> float:
    """Return the wall-clock milliseconds of one call."""
    start = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start)


def measure_median_ms(
    function: Callable[[int], object], min_seconds: float = 0.7, min_calls: int = 3
) -> float:
    """Return the median milliseconds of a call. `function` gets the call's index, to vary input."""
    times_ms = []
    while len(times_ms) < min_calls or sum(times_ms) < 1000 * min_seconds:
        times_ms.append(measure_ms(lambda: function(len(times_ms))))
    return statistics.median(times_ms)


def time_command(*command: object) -> str:
    """Return a command's seconds as a table cell, or "rejected" after a usage error."""
    arguments = list(map(str, command))
    run_command = partial(subprocess.run, arguments, cwd=ROOT, check=True, capture_output=True)
    try:
        return format_number(measure_ms(run_command) / 1000)
    except subprocess.CalledProcessError as error:
        if error.returncode != USAGE_ERROR_STATUS:
            raise
        return "rejected"


def time_reference_workload() -> float:
    """Return the milliseconds of a fixed matrix product, which compares the speed of machines."""
    import numpy as np

    matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
    return min(measure_ms(lambda: matrix @ matrix) for _ in range(5))


def read_peak_memory_gb() -> float:
    """Return this process's peak resident memory. Unlike ru_maxrss, VmHWM is not inherited."""
    kibibytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return kibibytes * 1024 / 1e9


def run_in_subprocess(
    function: Callable[..., Any], *arguments: Any, single_thread: bool = True
) -> Any:
    """Call a module-level function in a new interpreter. It takes literals, and returns JSON."""
    module_name = sys.modules[function.__module__].__spec__.name  # not "__main__"
    script = (
        f"import json; from {module_name} import {function.__name__} as function; "
        f"print(json.dumps(function(*{arguments!r})))"
    )
    environment = os.environ | (SINGLE_THREAD_ENVIRONMENT if single_thread else {})
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    return json.loads(output.splitlines()[-1])


def measure_baseline_scale() -> float:
    """Print and return the factor that converts the authors' times to this machine."""
    workload_ms = run_in_subprocess(time_reference_workload)
    scale = workload_ms / REFERENCE_WORKLOAD_MS
    print(
        f"\nThe reference workload took {workload_ms:.0f} ms, "
        f"so the authors' times are scaled by {scale:.2f}."
    )
    return scale


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def format_percentage(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.1f}"


def format_speedup(measured: float | None, baseline: float | None) -> str:
    """Return both costs and their ratio, or "" if either is missing."""
    if not (measured and baseline):
        return ""
    return f"{format_number(measured)} / {format_number(baseline)} = **{baseline / measured:.1f}x**"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table, for the docs."""
    print(f"\n{title}\n")
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
