"""`run_job`, which takes one job from its config to its result."""

import contextlib
from collections.abc import Iterator, Sequence

from pytorch_lightning import Callback

from hnn_lightning.errors import UserError
from hnn_lightning.files import hash_files
from hnn_lightning.jobs import console
from hnn_lightning.jobs.job import Job, get_timestamp
from hnn_lightning.jobs.planning import list_input_files
from hnn_lightning.jobs.run import stages
from hnn_lightning.jobs.run.monitoring import JobMonitor
from hnn_lightning.jobs.tracking import wandb_runs
from hnn_lightning.jobs.tracking.media import upload_job_media
from hnn_lightning.models.weights import read_weights
from hnn_lightning.results.directory import ResultDirectory
from hnn_lightning.results.schema import JobResult, JobStatus, WandbRun
from hnn_lightning.training.ranks import Ranks
from hnn_lightning.training.trainers import suppress_lightning_messages


def run_job(job: Job, ranks: Ranks, callbacks: Sequence[Callback] = ()) -> None:
    """Train and test a job, reusing whatever is finished, and write and publish its result.

    Every rank of the job calls this. Only rank 0 takes locks, writes files and reports to W&B.
    An exception propagates to the executor, which records the failure.
    """
    message = f"{job.label}: waiting for another run of the same job"
    with _lock_directory(job.directory, ranks, message):
        if ranks.is_first:
            job.directory.add_tags(job.settings.tags)
        if ranks.broadcast_decision(ranks.is_first and job.directory.finished):
            if ranks.is_first:
                _reuse_job(job)
            return

        started = get_timestamp()
        with _start_job(job, ranks, started) as tracker:
            monitor = JobMonitor(job, ranks, tracker, callbacks)
            matcher = job.description.build()
            stages.load_data(job, ranks, matcher)

            with suppress_lightning_messages():
                has_trained = _train_or_reuse(job, ranks, monitor)
                training = stages.read_training_summary(job)

                weights_path = job.training.weights if job.training else job.settings.checkpoint
                if weights_path:
                    weights = read_weights(weights_path)
                    matcher = weights._replace(description=job.description).build()
                result = stages.evaluate_matcher(job, matcher, ranks, monitor)

            if ranks.is_first:
                result = result.replace_fields(
                    started=started,
                    ended=get_timestamp(),
                    training=training,
                    train_seconds=training.seconds if training and has_trained else 0,
                    wandb=tracker.record,
                )
                job.directory.write_result(result)  # first, since W&B may be slow or fail
                _publish_result(job, result, tracker)


def _train_or_reuse(job: Job, ranks: Ranks, monitor: JobMonitor) -> bool:
    """Ensure that the job's training run, if any, is finished. Return whether it ran here."""
    if not job.training:
        return False
    with _lock_directory(job.training, ranks, f"{job.label}: waiting for another job's training"):
        is_finished = ranks.broadcast_decision(ranks.is_first and job.training.finished)
        if not is_finished:
            stages.run_training(job, job.training, ranks, monitor)
        elif ranks.is_first:
            stages.reuse_training(job.training, monitor)
    return not is_finished


def update_wandb_run(job: Job) -> None:
    """Publish a finished job again if its W&B run was interrupted, or lacks a new tag.

    The result is written before the run is closed, so a finished job may have an incomplete run.
    This waits for a process that is still closing the run, such as a Slurm task.
    """
    marker = job.directory.wandb_marker
    if not (marker.exists() and job.directory.finished) or wandb_runs.get_agent_run_id():
        return
    with job.directory.hold_lock():
        wandb_run = job.directory.read_result().wandb
        wandb_id = wandb_run.id if wandb_run and marker.exists() else None
        if not wandb_id or _publish_stored_job(job, wandb_id):
            marker.unlink(missing_ok=True)


def _publish_stored_job(job: Job, wandb_id: str) -> bool:
    """Send a finished job's history, result and tags to this run. Return False if W&B is off."""
    with wandb_runs.track_job(job, wandb_id) as tracker:
        if job.training:
            for row in job.training.read_history():
                tracker.log(row)
        _publish_result(job, job.directory.read_result(), tracker)
    return tracker.run is not None


@contextlib.contextmanager
def _lock_directory(directory: ResultDirectory, ranks: Ranks, wait_message: str) -> Iterator[None]:
    """Hold the directory's lock on rank 0. The other ranks block in their next collective call.

    A barrier follows the release, so that every rank sees the files that rank 0 has written, and
    none exits early: its closed connection would look like a failure.
    """
    with contextlib.ExitStack() as stack:
        if ranks.is_first:
            stack.enter_context(directory.hold_lock(on_wait=lambda: console.log_info(wait_message)))
        yield
    ranks.gather(None)


def _reuse_job(job: Job) -> None:
    console.log_info(f"{job.label}: reused the finished job {job.directory.path}")
    if wandb_id := wandb_runs.get_agent_run_id():  # the sweep agent waits for the accuracy
        _publish_stored_job(job, wandb_id)


@contextlib.contextmanager
def _start_job(job: Job, ranks: Ranks, started: str) -> Iterator[wandb_runs.Tracker]:
    """Mark the job as running and open its W&B run. Other ranks than 0 get a disabled tracker."""
    if not ranks.is_first:
        yield wandb_runs.Tracker()
        return
    stored_result = job.directory.read_result()
    if stored_result.is_finished:
        damaged_file = job.directory.find_damaged_file()
        console.log_info(f"{job.label}: testing again, as {damaged_file} is damaged")
    wandb_id = wandb_runs.choose_run_id(stored_result.wandb)
    result = job.build_result(JobStatus.RUNNING, started=started, wandb=WandbRun(id=wandb_id))
    job.directory.write_result(result)
    _check_inputs_unchanged(job)
    job.directory.wandb_marker.touch()
    with wandb_runs.track_job(job, wandb_id) as tracker:
        if tracker.run and tracker.run.id != wandb_id:  # the stored run was deleted on the server
            job.directory.write_result(result.replace_fields(wandb=tracker.record))
        yield tracker
    job.directory.wandb_marker.unlink(missing_ok=True)


def _check_inputs_unchanged(job: Job) -> None:
    # A dict, so that a data module with both roles is hashed once.
    digests = dict(zip((job.data, job.training_data), job.input_digests, strict=True))
    for data, planned_digest in digests.items():
        if hash_files(list_input_files(data.files(), job.settings)) != planned_digest:
            raise UserError(
                "the data or the checkpoint changed since the sweep began; run it again"
            )


def _publish_result(job: Job, result: JobResult, tracker: wandb_runs.Tracker) -> None:
    if tracker.run:
        with wandb_runs.suppress_wandb_errors(job.label):
            tracker.log_summary(job, result)
            upload_job_media(tracker.run, job, result)
