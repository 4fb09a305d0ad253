"""Hydra's entry points: the task function, and the launchers to which its sweepers pass jobs.

The modules that import torch are imported only after the settings have been validated, so that
--help and most usage errors return immediately.
"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig, OmegaConf

from hnn_lightning.credentials import check_no_credentials, iterate_assignments
from hnn_lightning.errors import UserError
from hnn_lightning.jobs.config.naming import select_significant_overrides
from hnn_lightning.jobs.config.settings import JobRequest, Settings
from hnn_lightning.jobs.launch.search import check_search_split, check_storage
from hnn_lightning.validation import translate_setting_errors

if TYPE_CHECKING:
    from hnn_lightning.jobs.launch.executor import Executor
    from hnn_lightning.jobs.sweep import Sweep

# The current command's sweep, once it exists. Global, since `hydra.main` returns nothing.
started_sweeps: list["Sweep"] = []


def read_settings(config: DictConfig) -> Settings:
    """Validate a job's composed config, and return its settings."""
    job_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    with translate_setting_errors():
        return Settings.model_validate(OmegaConf.to_container(job_config, resolve=True))


def run_single_job(config: DictConfig) -> None:
    """Hydra's task function, which is called for a command without -m."""
    hydra_config = HydraConfig.get()
    settings = read_settings(config)
    if hydra_config.mode == RunMode.MULTIRUN:
        raise UserError("hydra/launcher cannot be replaced: use parallel=N or cluster=slurm")
    if (settings.parallel or 1) > 1:
        raise UserError(f"parallel={settings.parallel} is for sweeps: add -m")
    sweep = _get_sweep(hydra_config, is_multirun=False)
    sweep.run_batch([JobRequest(settings, hydra_config.overrides.task)])


def _get_sweep(hydra_config: Any, *, is_multirun: bool) -> "Sweep":
    from hnn_lightning.jobs.sweep import Sweep

    if not started_sweeps:
        directory = Path(hydra_config.sweep.dir) if is_multirun else None
        started_sweeps.append(Sweep(hydra_config.overrides.task, directory))
    return started_sweeps[0]


class LocalLauncher(Launcher):
    """Runs a sweep's jobs on this machine."""

    def __init__(self, **parameters: Any) -> None:
        self.parameters: Any = OmegaConf.to_container(OmegaConf.create(parameters), resolve=True)

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        """Store what is needed to compose each job's config."""
        # The sweeper is about to write the unresolved config, in a directory that is named after
        # the resolved overrides.
        check_no_credentials(iterate_assignments(OmegaConf.to_container(config)))
        check_no_credentials(select_significant_overrides(config.hydra.overrides.task))
        self.config = config
        self._loader = hydra_context.config_loader
        self._is_group = functools.cache(lambda key: bool(self._loader.get_group_options(key)))
        self._parse_override = functools.cache(OverridesParser.create().parse_override)
        self._config_cache: dict[tuple[str, ...], DictConfig] = {}

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        """Run a batch of jobs, and return their accuracies to Hydra's sweeper."""
        requests = [
            JobRequest(self._compose_settings(overrides), overrides) for overrides in job_overrides
        ]
        is_search = not self.config.hydra.sweeper._target_.endswith(".BasicSweeper")
        if is_search:
            check_search_split((request.settings for request in requests), "a search")
            check_storage(self.config.hydra.sweeper)
        sweep = _get_sweep(self.config.hydra, is_multirun=True)
        results = sweep.run_batch(requests, self.create_cluster_executor())
        # A failed job's accuracy is None. Optuna counts that as a failed trial, and continues.
        return [
            JobReturn(status=JobStatus.COMPLETED, _return_value=result.accuracy)
            for result in results
        ]

    def create_cluster_executor(self) -> "Executor | None":
        """Return the executor that submits jobs to a cluster, or None to run them here."""
        return None

    def _compose_settings(self, overrides: Sequence[str]) -> Settings:
        """Composition is slow, so jobs that differ only in leaf values reuse one config."""
        parsed_overrides = list(map(self._parse_override, overrides))
        leaf_overrides = {
            override.input_line: override
            for override in parsed_overrides
            if self._is_leaf_override(override, parsed_overrides)
        }
        cache_key = tuple(
            leaf_overrides[text].key_or_group if text in leaf_overrides else text
            for text in overrides
        )
        if cache_key not in self._config_cache:
            config = self._loader.load_sweep_config(self.config, list(overrides))
            self._config_cache[cache_key] = config
        config = self._config_cache[cache_key]
        if config.hydra.launcher._target_ != self.config.hydra.launcher._target_:
            raise UserError("cluster cannot be swept: all jobs of a command use one launcher")
        for override in leaf_overrides.values():
            OmegaConf.update(config, override.key_or_group, override.value())
        return read_settings(config)

    def _is_leaf_override(self, override: Override, job_overrides: list[Override]) -> bool:
        """Return whether it changes an existing value, not a dict, that no other override sets."""
        if override.type != OverrideType.CHANGE or override.package or override.is_hydra_override():
            return False
        key = override.key_or_group
        overlap_count = sum(
            f"{key}.".startswith(f"{other_key}.") or other_key.startswith(f"{key}.")
            for other_key in (other.key_or_group for other in job_overrides)
            if not self._is_group(other_key)
        )
        default = OmegaConf.select(self.config, key, default={}, throw_on_resolution_failure=False)
        is_mapping = isinstance(default, Mapping) or isinstance(override.value(), Mapping)
        return overlap_count == 1 and not is_mapping


class SlurmLauncher(LocalLauncher):
    """Submits a sweep's jobs to Slurm."""

    def create_cluster_executor(self) -> "Executor":
        """Return a SlurmExecutor with this launcher's parameters."""
        from hnn_lightning.jobs.launch.slurm import SlurmExecutor

        log_directory = Path(self.config.hydra.sweep.dir).absolute() / "slurm"
        return SlurmExecutor(self.parameters, log_directory)
