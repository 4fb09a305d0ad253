"""The only module that uses Hydra's internals or plugin registry, or edits `sys` for its sake."""

import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.plugins.search_path_plugin import SearchPathPlugin

from hnn_lightning.errors import UserError
from hnn_lightning.jobs import console

MAX_JOB_COUNT = 100_000
SLOW_PLANNING_JOB_COUNT = 1000

# Hydra accepts plugins only from `hydra_plugins`. A real package there would be imported by every
# other Hydra program in the environment, so this module exists only in our process.
PLUGIN_MODULE = "hydra_plugins.hnn_lightning"


@contextlib.contextmanager
def replace_command_line(arguments: Sequence[str]) -> Iterator[None]:
    """Put `arguments` into `sys.argv` temporarily, since `hydra.main` reads them only there."""
    original_arguments = sys.argv[:]
    sys.argv[1:] = arguments
    try:
        yield
    finally:
        sys.argv[:] = original_arguments


def register_search_path(plugin: type[SearchPathPlugin]) -> None:
    """Register a plugin that extends Hydra's config search path."""
    Plugins.instance().register(plugin)


def _check_sweep_size(overrides: Sequence[Override]) -> None:
    job_count = 1
    for override in {override.get_key_element(): override for override in overrides}.values():
        if override.is_sweep_override() and override.is_discrete_sweep():
            values = itertools.islice(override.sweep_string_iterator(), MAX_JOB_COUNT + 1)
            job_count *= sum(1 for _ in values)
    if job_count > MAX_JOB_COUNT:
        raise UserError(
            f"a sweep may have at most {MAX_JOB_COUNT:,} jobs, and this one has at least "
            f"{job_count:,}: sweep fewer values, or use search=optuna"
        )
    if job_count > SLOW_PLANNING_JOB_COUNT:
        console.log_info(f"Checking the settings of {job_count:,} jobs")


def register_launchers(*launchers: type[Launcher]) -> None:
    """Register launchers under PLUGIN_MODULE, with a basic sweeper that leaves checks to them."""
    module = ModuleType(PLUGIN_MODULE)
    sys.modules[PLUGIN_MODULE] = module
    registry = Plugins.instance()  # before the import, since it re-executes Hydra's core plugins
    from hydra._internal.core_plugins import basic_sweeper

    class BasicSweeper(basic_sweeper.BasicSweeper):
        @staticmethod
        def split_arguments(overrides: list[Override], max_batch_size: int | None) -> Any:
            """Check the sweep's size before its jobs are listed."""
            _check_sweep_size(overrides)
            return basic_sweeper.BasicSweeper.split_arguments(overrides, max_batch_size)

        def validate_batch_is_legal(self, batch: Sequence[Sequence[str]]) -> None:
            """Skip composing each config: the launchers check all jobs before they start any."""

    plugins: list[type] = [*launchers, BasicSweeper]
    for plugin in plugins:
        subclass = type(plugin.__name__, (plugin,), {"__module__": PLUGIN_MODULE})
        setattr(module, plugin.__name__, subclass)
        registry.register(subclass)
    sweeper_config = basic_sweeper.BasicSweeperConf(_target_=f"{PLUGIN_MODULE}.BasicSweeper")
    ConfigStore.instance().store("basic", sweeper_config, group="hydra/sweeper", provider="hydra")
