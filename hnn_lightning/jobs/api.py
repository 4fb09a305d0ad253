"""Run a job or a sweep from a script or a notebook."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from hnn_lightning.credentials import check_no_credentials
from hnn_lightning.errors import UserError
from hnn_lightning.jobs.application import ExitCode, Outcome, run_application, run_as_program
from hnn_lightning.jobs.config.source import reset_source_cache
from hnn_lightning.results.schema import JobResult

# Run with `python -c`, since multiprocessing would import the caller's main module again.
CHILD_SCRIPT = (
    "import sys; from hnn_lightning.jobs.api import _run_and_write_outcome; "
    "_run_and_write_outcome(sys.argv[1], sys.argv[2:])"
)


class JobsFailed(RuntimeError):
    """At least one job failed. `results` is what `run` would have returned, for all jobs."""

    def __init__(self, results: list[dict[str, Any]]) -> None:
        records = map(JobResult.model_validate, results)
        errors = [f"{record.name}: {record.error}" for record in records if not record.is_finished]
        super().__init__(f"{len(errors)} of {len(results)} jobs failed. {'; '.join(errors)}")
        self.results = results


def run(*arguments: str) -> list[dict[str, Any]]:
    """Run `hnn-run` with these arguments, such as "dataset=willow", "core_steps=5,10".

    Several values make a sweep, even without "-m". The command runs in a new Python process, which
    is independent of torch's state in this one. With "debug=true" it runs in this process.

    Returns:
        For each job, the content of its result.json, and its directory as `folder`.

    Raises:
        ValueError: A setting is invalid, and no job was started.
        JobsFailed: A job failed. With "debug=true", the job's exception is raised instead.
    """
    command_line = _normalise_arguments([str(argument) for argument in arguments])
    check_no_credentials(command_line)  # other users can read a child's command line
    if _is_debug_enabled(command_line):
        reset_source_cache()
        with _restore_process_state():
            outcome = run_application(command_line)
    else:
        outcome = _run_in_subprocess(command_line)
    if outcome.error:
        raise UserError(outcome.error)
    if outcome.code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if outcome.code != ExitCode.SUCCESS:
        raise JobsFailed(list(outcome.results))
    return list(outcome.results)


def _normalise_arguments(arguments: list[str]) -> list[str]:
    """Put the flags before the overrides, as Hydra requires, and add -m for a sweep."""
    overrides = [text for text in arguments if "=" in text and not text.startswith("-")]
    overrides += [text for text in arguments if text.startswith("~") and "=" not in text]
    flags = [text for text in arguments if text not in overrides]
    with contextlib.suppress(HydraException):  # the command reports syntax errors
        parsed_overrides = OverridesParser.create().parse_overrides(overrides)
        if any(override.is_sweep_override() for override in parsed_overrides):
            flags.append("-m")
    return [*flags, *overrides]


def _is_debug_enabled(arguments: list[str]) -> bool:
    overrides = [text for text in arguments if text.lstrip("+").startswith("debug=")]
    return bool(overrides) and overrides[-1].lower().endswith("=true")


def _run_in_subprocess(arguments: list[str]) -> Outcome:
    if any("=__main__." in argument for argument in arguments):
        raise UserError("a job's process cannot import this script: move that class to a module")
    python_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    options: dict[str, Any] = {"env": os.environ | {"PYTHONPATH": python_path}}
    if not sys.stdout.isatty():
        # A notebook shows what is written to sys.stdout, but not a child's output.
        options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    with tempfile.TemporaryDirectory() as directory:
        outcome_path = Path(directory, "outcome.json")
        command = [sys.executable, "-c", CHILD_SCRIPT, str(outcome_path), *arguments]
        with subprocess.Popen(command, **options) as child:
            try:
                for line in child.stdout or ():
                    print(line, end="", flush=True)
                child.wait()
            except BaseException:
                child.terminate()  # it stops its jobs as on Ctrl-C
                child.communicate()
                raise
        if outcome_path.is_file():
            return Outcome(*json.loads(outcome_path.read_text()))
    if child.returncode:
        raise RuntimeError(f"hnn-run exited with code {child.returncode}: see its output")
    return Outcome(ExitCode.SUCCESS)  # as after --help


def _run_and_write_outcome(outcome_path: str, arguments: Sequence[str]) -> None:
    """The entry point of CHILD_SCRIPT."""
    Path(outcome_path).write_text(json.dumps(run_as_program(arguments)))


@contextlib.contextmanager
def _restore_process_state() -> Iterator[None]:
    """Restore the process-wide state that an in-process command changes."""
    import random

    import numpy as np
    import torch

    environment = dict(os.environ)
    thread_count = torch.get_num_threads()
    default_dtype = torch.get_default_dtype()
    python_rng_state = random.getstate()
    numpy_rng_state = np.random.get_state()
    sigint_handler = signal.getsignal(signal.SIGINT)
    torch.set_default_dtype(torch.float32)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        os.environ.clear()
        os.environ.update(environment)
        torch.set_num_threads(thread_count)
        torch.set_default_dtype(default_dtype)
        random.setstate(python_rng_state)
        np.random.set_state(numpy_rng_state)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, sigint_handler)
