"""Choose the executor for a command's jobs."""

from collections.abc import Sequence

from hnn_lightning.errors import UserError
from hnn_lightning.jobs.config.settings import Settings
from hnn_lightning.jobs.launch.executor import Executor
from hnn_lightning.jobs.launch.external import ExternalExecutor, is_launched_externally
from hnn_lightning.jobs.launch.local import InProcessExecutor, LocalExecutor


def choose_executor(
    job_settings: Sequence[Settings], cluster_executor: Executor | None = None
) -> Executor:
    """Return the jobs' executor. `cluster=slurm` has configured the `cluster_executor`."""
    if any(settings.debug for settings in job_settings):
        is_debuggable = all(
            settings.debug and (settings.parallel or 1) * settings.trainer.world_size == 1
            for settings in job_settings
        )
        if cluster_executor or is_launched_externally() or not is_debuggable:
            raise UserError(
                "debug=true runs all jobs in this process: it needs cluster=local, parallel=1 and "
                "trainer.devices=1, and cannot be swept"
            )
        return InProcessExecutor()
    if cluster_executor:
        return cluster_executor
    return ExternalExecutor() if is_launched_externally() else LocalExecutor()
