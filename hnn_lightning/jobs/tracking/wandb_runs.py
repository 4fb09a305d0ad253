"""Open and finish W&B runs. A job keeps one run across restarts, and never fails due to W&B."""

import contextlib
import functools
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests
import wandb
from wandb.sdk.lib.wbauth import read_netrc_auth

from hnn_lightning.core.metrics import PARTIAL_METRICS
from hnn_lightning.errors import UserError
from hnn_lightning.jobs import console
from hnn_lightning.jobs.config.naming import get_override_key, strip_directories
from hnn_lightning.jobs.config.settings import WandbSettings
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.tracking import privacy
from hnn_lightning.results.schema import JobResult, WandbRun
from hnn_lightning.results.scopes import flatten_config
from hnn_lightning.results.training import HistoryRow

PROBE_TIMEOUT_SECONDS = 4
INIT_TIMEOUT_SECONDS = 20
FINISH_TIMEOUT_SECONDS = 20
AGENT_VARIABLES = ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH")
# The client would otherwise send the command line, paths, the hostname and the git remote.
PRIVACY_SETTINGS: dict[str, Any] = {
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "disable_git": True,
    "disable_code": True,
    "disable_job_creation": True,
    "save_code": False,
    "host": "hidden",
    "program": "hnn-run",
    "program_relpath": "hnn-run",
}


def choose_mode(settings: WandbSettings) -> str:
    """Return "online", "offline" or "disabled".

    Runs are offline without credentials or a server, so that no prompt or outage blocks a job.
    """
    # The client's settings from the environment and from the `wandb offline` command.
    client = wandb.Settings()
    client.update_from_system_settings()
    client.update_from_env_vars(dict(os.environ))
    mode = settings.mode
    if mode == "auto" and client.mode in ("disabled", "offline", "dryrun"):
        mode = "disabled" if client.mode == "disabled" else "offline"
    if mode in ("offline", "disabled"):
        return mode
    if client.api_key or client.identity_token_file or _has_login(client.base_url):
        return "online" if _is_reachable(client.base_url) else "offline"
    if mode == "online":
        raise UserError(
            "wandb.mode=online needs credentials: run `wandb login` or set WANDB_API_KEY"
        )
    return "offline"


def _has_login(url: str) -> bool:
    try:
        return bool(read_netrc_auth(host=url))
    except wandb.Error:  # a malformed key
        return False


@functools.cache
def _is_reachable(url: str) -> bool:
    """Probed once for all jobs, each of which would otherwise wait for the client's timeout."""
    try:
        requests.head(url, timeout=PROBE_TIMEOUT_SECONDS)
    except requests.exceptions.SSLError:  # the client may be configured to trust the certificate
        pass
    except requests.RequestException as error:
        console.log_error(
            f"W&B does not answer at {url} ({type(error).__name__}), so runs are offline"
        )
        return False
    return True


def get_agent_run_id() -> str | None:
    """Return the run id that a W&B sweep agent or the user has set for a single job."""
    return os.environ.get("WANDB_RUN_ID")


def is_agent_trial() -> bool:
    """Return whether a W&B sweep agent has started this command."""
    return bool(os.environ.get("WANDB_SWEEP_ID"))


def clear_agent_environment() -> bool:
    """Unset the agent's variables, which several jobs cannot share. Return whether any was set."""
    values = [os.environ.pop(name, None) for name in AGENT_VARIABLES]
    return any(values)


def choose_run_id(previous_run: WandbRun | None) -> str:
    """Return the agent's run id, or else that of `previous_run`, or else a new one."""
    return get_agent_run_id() or (previous_run and previous_run.id) or uuid.uuid4().hex[:12]


def strip_private_directories(value: Any, job: Job) -> Any:
    """Strip the directories from the paths in `value`, unless `wandb.upload_own_data` is set."""
    return value if job.settings.wandb.upload_own_data else strip_directories(value)


class Tracker:
    """Logs a job's curves and metrics to a W&B run. With `run=None`, `log` does nothing."""

    def __init__(self, run: Any = None) -> None:
        self.run = run
        self.last_uploaded_step = run.summary.get("step", 0) if run and run.resumed else 0

    @property
    def record(self) -> WandbRun:
        """The run's id, and whether it is online, offline or disabled."""
        if not self.run:
            return WandbRun(id=None, mode="disabled")
        return WandbRun(id=self.run.id, mode=self.run.settings.mode)

    def log(self, row: HistoryRow) -> None:
        """Log a row of the training history, unless the server has it from before a resume."""
        if self.run and row["step"] > self.last_uploaded_step:
            with suppress_wandb_errors(self.run.name):
                self.run.log(row | {"step": int(row["step"])})

    def log_summary(self, job: Job, result: JobResult) -> None:
        """Add the test metrics to the run's summary, also by class unless the data is private."""
        keys = ("accuracy", *PARTIAL_METRICS, "train_seconds")
        summary = {key: getattr(result, key) for key in keys} | result.metrics
        if privacy.can_upload_test_data(job):
            for class_name, accuracy in (result.per_class or {}).items():
                summary[f"accuracy/{class_name}"] = accuracy
        self.run.summary.update(summary)


@contextlib.contextmanager
def track_job(job: Job, identifier: str) -> Iterator[Tracker]:
    """Open the job's run, whose id is `identifier`, and yield its tracker."""
    config = privacy.redact_config(job.config) if privacy.needs_redaction(job) else job.config
    # Nested settings that were swept also get top-level keys, such as model_name and dataset_gap.
    flat_config = flatten_config(config)
    keys = ["model.name", "dataset.name", *map(get_override_key, job.overrides)]
    shortcuts = {key.replace(".", "_"): flat_config[key] for key in keys if key in flat_config}
    metadata = {
        "name": privacy.get_run_name(job),
        "job_type": "job",
        "config": shortcuts | config,
        "tags": job.directory.read_tags(),
    }
    with open_run(job, job.directory.path, identifier, metadata) as run:
        if run:
            run.define_metric("*", step_metric="step")
        yield Tracker(run)


@contextlib.contextmanager
def open_run(job: Job, directory: Path, identifier: str, metadata: dict[str, Any]) -> Iterator[Any]:
    """Yield a run in the job's project and group, or None if W&B is disabled or has failed.

    The run finishes with exit code 1 if the block raises an exception.

    Args:
        directory: The parent of the run's `wandb` directory.
        identifier: The run's id. An existing run with this id is resumed or rewritten.
        metadata: The `name`, `job_type`, `config` and `tags` for `wandb.init`.
    """
    mode = choose_mode(job.settings.wandb)
    run = None
    if mode != "disabled":
        # An offline run cannot be resumed, so it is rewritten from the start under the same id.
        for run_directory in directory.glob(f"wandb/offline-run-*-{identifier}"):
            shutil.rmtree(run_directory, ignore_errors=True)  # a killed job's client may yet write
        # Stage tables here for their upload, because the home directory may be read-only.
        os.environ.setdefault("WANDB_DATA_DIR", str(directory / "wandb"))
        run = _start_run_with_fallback(job, directory, identifier, metadata, mode)
    if not run:
        yield None
        return
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        with suppress_wandb_errors(metadata["name"]):
            run.finish(exit_code)
            wandb.teardown()


@contextlib.contextmanager
def suppress_wandb_errors(run_name: str) -> Iterator[None]:
    """Log and suppress any exception from W&B calls in the block, since the results are on disk."""
    try:
        yield
    except Exception as error:
        console.log_error(f"{run_name}: W&B may lack some of this run ({error!r})")


def _start_run_with_fallback(
    job: Job, directory: Path, identifier: str, metadata: dict[str, Any], mode: str
) -> Any:
    """Return a run in `mode`, or else an offline run, or None if that fails too."""
    can_replace_id = not get_agent_run_id()
    while True:
        try:
            return _start_run(job, directory, identifier, metadata, mode)
        except wandb.Error as error:
            wandb.teardown()
            if mode == "online" and "deleted" in str(error) and can_replace_id:
                identifier = choose_run_id(None)  # W&B never accepts the id of a deleted run again
                can_replace_id = False
                continue
            state = "offline" if mode == "online" else "not tracked"
            console.log_error(f"{metadata['name']}: W&B failed, so this run is {state} ({error})")
            if mode == "offline":
                return None
            mode = "offline"


def _start_run(
    job: Job, directory: Path, identifier: str, metadata: dict[str, Any], mode: Any
) -> Any:
    settings = job.settings.wandb
    os.environ["WANDB_MODE"] = mode  # also for the client's service process
    if mode == "offline":
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    client_settings = wandb.Settings(
        silent=True,
        console="off",
        init_timeout=INIT_TIMEOUT_SECONDS,
        finish_timeout=FINISH_TIMEOUT_SECONDS,
        **({} if settings.upload_own_data else PRIVACY_SETTINGS),
    )
    return wandb.init(
        **strip_private_directories(metadata, job),
        id=identifier,
        group=settings.group or job.sweep,
        project=settings.project,
        entity=settings.entity,
        dir=directory,
        mode=mode,
        resume="allow" if mode == "online" else None,
        settings=client_settings,
    )
