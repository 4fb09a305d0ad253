"""The Hydra application behind `python run.py` and `hnn-run`."""

import contextlib
import enum
import functools
import gc
import os
import signal
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hnn_lightning.credentials import check_no_credentials
from hnn_lightning.errors import UserError
from hnn_lightning.jobs import console, hydra_adapter
from hnn_lightning.jobs.config.errors import format_hydra_error
from hnn_lightning.jobs.config.naming import make_sweep_name
from hnn_lightning.jobs.launch import launchers
from hnn_lightning.jobs.launch.search import get_sampler_seed
from hnn_lightning.jobs.usage_errors import check_utf8

# conf/ and experiments/ are inside the package in a wheel, and beside it in a checkout.
PACKAGE = Path(__file__).absolute().parents[1]
ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parent
CONF = ROOT / "conf"
EXPERIMENTS = ROOT / "experiments"
GC_THRESHOLD = 100_000  # new objects between garbage collections


class ExperimentsPath(SearchPathPlugin):
    """Adds the presets in experiments/ to Hydra's config search path."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        """Append the presets' directory."""
        search_path.append("hnn-lightning", f"file://{EXPERIMENTS}")


class ExitCode(enum.IntEnum):
    """The exit codes of `hnn-run`."""

    SUCCESS = 0
    JOB_FAILED = 1
    USAGE_ERROR = 2
    INTERRUPTED = 130


class Outcome(NamedTuple):
    """How a command ended."""

    code: int  # an ExitCode
    error: str = ""  # the message of a usage error
    results: Sequence[dict[str, Any]] = ()  # each job's result.json, with its `folder`


class _UsageExit(SystemExit):
    """A usage error. Hydra prints an extra line for any `Exception` that passes through it."""


def run_as_program(arguments: Sequence[str]) -> Outcome:
    """Call `run_application` after installing process-wide handlers for signals and warnings."""
    # Like the workers, handle these signals even if the shell ignores them.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.default_int_handler)
    # Importing torch and Lightning creates a million objects, and hardly any garbage.
    gc.set_threshold(GC_THRESHOLD)
    # `formatwarning` cannot be used, since Lightning replaces it on import.
    log_once = functools.cache(console.log_error)
    warnings.showwarning = lambda message, *_, **__: log_once(f"warning: {message}")
    return run_application(arguments)


def run_application(arguments: Sequence[str]) -> Outcome:
    """Run a command line in this process. A usage error is returned, and not printed."""
    show_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # otherwise Hydra prints the error and exits
    with hydra_adapter.replace_command_line(arguments):
        _register_extensions()
        launchers.started_sweeps.clear()
        translate_errors = functools.partial(_translate_errors, show_traceback=show_traceback)
        task_function = translate_errors()(launchers.run_single_job)
        try:
            with translate_errors():
                check_no_credentials(arguments)  # before Hydra names a directory after them
                for argument in arguments:
                    check_utf8(argument)
                hydra.main(str(CONF), "config", version_base="1.3")(task_function)()
        except _UsageExit as error:
            return Outcome(ExitCode.USAGE_ERROR, " ".join(str(error).split()))
        except KeyboardInterrupt:
            console.log_error(
                "Interrupted. The same command, without fresh=true, continues from here."
            )
            return Outcome(ExitCode.INTERRUPTED)
        except ValueError:
            # Optuna raises this when it looks for the best trial and all trials have failed.
            if not _have_all_jobs_failed():
                raise
        return _summarise_command()


def _register_extensions() -> None:
    hydra_adapter.register_search_path(ExperimentsPath)
    resolvers: dict[str, Any] = {
        "sweep_name": make_sweep_name,
        "sampler_seed": get_sampler_seed,
        "expand_home": lambda path: str(Path(str(path)).expanduser()),
        # A search's trials depend on how many run at once, which must not follow the machine.
        "concurrent_trials": lambda parallel: 1 if parallel == "auto" else parallel,
    }
    for name, resolver in resolvers.items():
        OmegaConf.register_new_resolver(name, resolver, replace=True)
    hydra_adapter.register_launchers(launchers.LocalLauncher, launchers.SlurmLauncher)


@contextlib.contextmanager
def _translate_errors(*, show_traceback: bool) -> Iterator[None]:
    """Replace an error in the settings or files with a `_UsageExit`, unless `show_traceback`."""
    try:
        yield
    except (UserError, OSError, HydraException, OmegaConfBaseException) as error:
        if show_traceback:
            raise
        if isinstance(error, HydraException | OmegaConfBaseException):
            raise _UsageExit(format_hydra_error(error, [CONF, EXPERIMENTS])) from None
        raise _UsageExit(str(error)) from None


def _have_all_jobs_failed() -> bool:
    results = [result for sweep in launchers.started_sweeps for result in sweep.results]
    return bool(results) and not any(result.is_finished for result in results)


def _summarise_command() -> Outcome:
    if not launchers.started_sweeps:  # as after --cfg or --info
        return Outcome(ExitCode.SUCCESS)
    (sweep,) = launchers.started_sweeps
    has_succeeded = sweep.print_summary()
    results = [
        result.to_dict() | {"folder": str(job.directory.path)}
        for job, result in zip(sweep.jobs, sweep.results, strict=False)
    ]
    return Outcome(ExitCode.SUCCESS if has_succeeded else ExitCode.JOB_FAILED, results=results)
