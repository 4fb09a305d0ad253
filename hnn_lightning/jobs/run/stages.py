"""The stages that `run_job` calls: load the data, train or reuse a training run, and test."""

import itertools
import math
import os
import time
from statistics import fmean

import torch

from hnn_lightning.core.matcher import Matcher, check_input
from hnn_lightning.core.metrics import (
    PARTIAL_METRICS,
    compute_class_means,
    compute_mean_accuracy,
    compute_mean_metric,
)
from hnn_lightning.data.module import TrainableData
from hnn_lightning.errors import UserError
from hnn_lightning.jobs.job import Job, get_timestamp
from hnn_lightning.jobs.run.monitoring import JobMonitor
from hnn_lightning.models.weights import read_weights
from hnn_lightning.multiway.evaluation import MultiwayMatcher
from hnn_lightning.results.schema import (
    Hardware,
    JobConfig,
    JobResult,
    JobStatus,
    TrainingRecord,
    TrainingSummary,
)
from hnn_lightning.results.training import TrainingDirectory
from hnn_lightning.solvers.score import add_matching_scores
from hnn_lightning.solvers.third_order import ThirdOrderSolver
from hnn_lightning.training.checkpoints import find_resume_point
from hnn_lightning.training.fit import seed_generators, train_network
from hnn_lightning.training.module import METRICS, MatchingModule
from hnn_lightning.training.ranks import Ranks
from hnn_lightning.training.trainers import make_trainer


def load_data(job: Job, ranks: Ranks, matcher: Matcher) -> None:
    """Compute the image features and validate the test pairs, before time is spent on training."""
    for data in job.training_data, job.data:
        data.cache_descriptors(str(ranks.device))
    model_name = f"model={job.description.name}"
    for pair in job.data.loaded_test_pairs:
        check_input(matcher, model_name, pair)
        if matcher.feature_size == 0 and pair.source_set.features is not None:
            raise UserError(f"these weights of {model_name} take no features")


def run_training(job: Job, directory: TrainingDirectory, ranks: Ranks, monitor: JobMonitor) -> None:
    """Train the job's network, from its last checkpoint if any, and write training.json."""
    assert isinstance(job.training_data, TrainableData)
    if directory.read_record():
        monitor.log_info(f"{directory.weights} is missing or damaged, and is regenerated")
    checkpoint = job.settings.checkpoint
    initial_weights = read_weights(checkpoint) if checkpoint else None
    history = train_network(
        job.description,
        job.training_data,
        job.settings,
        directory,
        ranks,
        initial_weights,
        monitor.loggers,
        monitor.callbacks,
        monitor.log_info,
        monitor.log_history_row,
    )
    if not ranks.is_first:
        return
    accuracies = [row["validation_accuracy"] for row in history if "validation_accuracy" in row]
    record = TrainingRecord(
        steps=int(history[-1]["step"]),
        seconds=history[-1]["seconds"],
        validation_accuracy=accuracies[-1] if accuracies else None,
        config=JobConfig.model_validate(job.training_config),
        versions=job.versions,
        code=job.training_code,
        source=job.get_snapshot_path(directory.path),
        ended=get_timestamp(),
    )
    directory.write_record(record)


def reuse_training(directory: TrainingDirectory, monitor: JobMonitor) -> None:
    """Replay a finished training run's history to the loggers, repairing history.csv if needed."""
    monitor.log_info(f"reused the training {directory.path}")
    history = directory.read_history()
    record = directory.read_record()
    assert record is not None
    if not history or history[-1].get("step") != record.steps:
        _, is_finished, checkpoint_history = find_resume_point(directory, monitor.log_info)
        consequence = "is restored from last.ckpt" if is_finished else "its curves are lost"
        monitor.log_info(f"{directory.history} is missing or damaged, and {consequence}")
        if is_finished:
            history = checkpoint_history
            directory.write_history(history)
    for row in history:
        monitor.log_history_row(row, is_replayed=True)


def read_training_summary(job: Job) -> TrainingSummary | None:
    """Return the summary of the job's finished training run, or None if it trains nothing."""
    if not job.training:
        return None
    record = job.training.read_record()
    assert record is not None
    return TrainingSummary(
        folder=os.path.relpath(job.training.path, job.directory.path),
        steps=record.steps,
        seconds=record.seconds,
        validation_accuracy=record.validation_accuracy,
    )


def evaluate_matcher(job: Job, matcher: Matcher, ranks: Ranks, monitor: JobMonitor) -> JobResult:
    """Match the test pairs, write the predictions, and return a result with the test's fields."""
    thread_count = torch.get_num_threads()
    matcher.assign_resources(str(ranks.device), thread_count)
    if isinstance(matcher, ThirdOrderSolver):
        sampled_pairs = itertools.filterfalse(matcher.get_builder, job.data.loaded_test_pairs)
        pair_sizes = {tuple(sorted(pair.sizes)) for pair in sampled_pairs}
        notes = {matcher.get_size_note(*sizes) for sizes in pair_sizes}
        for note in sorted(filter(None, notes)):
            monitor.log_info(note)
    if job.data.sets > 2:
        matcher = MultiwayMatcher(matcher, job.description.name, job.data.sets)
    module = MatchingModule(matcher)
    seed_generators(0, ranks.device)  # the same state whether or not this process has trained
    module(job.data.loaded_test_pairs[:1])  # an untimed warm-up, which loads the kernels
    trainer = make_trainer(
        job.settings,
        ranks.device,
        job.directory.path,
        monitor.loggers,
        monitor.callbacks,
        testing=True,
    )
    start_time = time.monotonic()
    logged_metrics = trainer.test(module, datamodule=job.data, verbose=False)
    test_seconds = time.monotonic() - start_time
    predictions = module.predictions
    if not predictions:
        raise UserError("there are no test pairs")
    if ranks.is_first:
        if job.settings.matching_scores and predictions[0].pair.has_coordinates:
            predictions = add_matching_scores(predictions, thread_count)
        job.directory.write_predictions(predictions)

    standard_names = {f"test/{name}" for name in METRICS}
    custom_metrics = {
        name: value if math.isfinite(value) else None
        for name, value in logged_metrics[0].items()
        if name not in standard_names
    }
    on_gpu = ranks.device.type == "cuda"
    return job.build_result(
        JobStatus.FINISHED,
        accuracy=compute_mean_accuracy(predictions),
        **{metric: compute_mean_metric(predictions, metric) for metric in PARTIAL_METRICS},
        per_class=compute_class_means(predictions),
        metrics=custom_metrics,
        test_seconds=round(test_seconds, 3),
        pair_seconds=fmean(prediction.seconds for prediction in predictions),
        hardware=Hardware(
            device=torch.cuda.get_device_name(ranks.device) if on_gpu else "cpu",
            visible_gpus=os.environ.get("CUDA_VISIBLE_DEVICES"),
            processes=ranks.size,
            threads=thread_count,
        ),
    )
