"""Upload tables, images and weights to a job's W&B run, and a sweep's report to a summary run."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import wandb
from PIL import Image

from hnn_lightning.files import format_csv, write_atomically
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.tracking import wandb_runs
from hnn_lightning.jobs.tracking.privacy import can_upload_test_data
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.report.content import Report
from hnn_lightning.report.example_pairs import read_examples
from hnn_lightning.report.page import render_charts_page
from hnn_lightning.report.style import render_figure
from hnn_lightning.results.schema import JobResult, SweepSummary, WandbRun
from hnn_lightning.results.sweep import SweepDirectory

BUNDLED_WEIGHTS_DIRECTORY = BUNDLED_WEIGHTS[2].resolve().parent


def upload_job_media(run: Any, job: Job, result: JobResult) -> None:
    """Log a job's per-class table, example images and weights, except those of private data."""
    if can_upload_test_data(job):
        rows = list(map(list, (result.per_class or {}).items()))
        table = _create_table(run, "per_class", ["class", "accuracy"], rows)
        examples = read_examples(job.directory, job.directory.read_outcomes(), result.y_down)
        images = [_convert_figure(example.draw_figure(), example.caption) for example in examples]
        run.log({"per_class": table, "matches": images})
    # A checkpoint that is not bundled may have been trained on private data.
    checkpoint = job.settings.checkpoint
    has_public_origin = not checkpoint or checkpoint.parent == BUNDLED_WEIGHTS_DIRECTORY
    is_public = job.training_data.is_public and has_public_origin
    if job.training and (is_public or job.settings.wandb.upload_own_data):
        # Named after the training run, so that all jobs which use it log the same artifact.
        artifact_name = job.training.path.name.encode("ascii", "ignore").decode()
        artifact = wandb.Artifact(artifact_name, "model")
        artifact.add_file(str(job.training.weights), policy="immutable", skip_cache=True)
        run.log_artifact(artifact)
        _save_with_offline_run(run, job.training.weights.name, job.training.weights.read_bytes())


def _save_with_offline_run(run: Any, name: str, content: bytes | str) -> None:
    """Copy an artifact to the run's files: its absolute path breaks if an offline run is moved."""
    if run.offline:
        path = Path(run.dir, name)
        write_atomically(path, content)
        run.save(path, base_path=run.dir, policy="end")


def upload_sweep_summary(report: Report, directory: SweepDirectory, job: Job) -> str | None:
    """Upload `report` to the sweep's summary run if it has changed, and return the run's mode.

    `job` is any job of the sweep, for its W&B settings. The mode is None if there is no run.
    """
    digest = hashlib.sha256(str(report.job_table.cells).encode()).hexdigest()
    previous = directory.read_summary()
    if previous.digest == digest or not report.sections:
        return previous.wandb.mode if previous.wandb else None
    metadata = {
        "name": f"summary of {report.title}",
        "job_type": "summary",
        "config": {},
        "tags": sorted({tag for stored_job in report.jobs for tag in stored_job.tags}),
    }
    # Stored without a digest, so that after an interruption the same run is written again.
    wandb_id = wandb_runs.choose_run_id(previous.wandb)
    directory.write_summary(SweepSummary(wandb=WandbRun(id=wandb_id)))
    with wandb_runs.open_run(job, directory.path, wandb_id, metadata) as run:
        if not run:
            return None
        media = {}
        for name, table in report.tables.items():
            # Numbers are logged as numbers, so that W&B can sort and plot them.
            rows = wandb_runs.strip_private_directories(table.typed_cells, job)
            media[f"tables/{name}"] = _create_table(run, name, table.header, rows)
        # The reader's browser draws the charts: images need V8, which aborts under ulimit -v.
        charts_page = render_charts_page(report)
        media["charts"] = wandb.Html(charts_page, inject=False, data_is_not_path=True)
        run.log(media)
        record = SweepSummary(digest=digest, wandb=WandbRun(id=run.id, mode=run.settings.mode))
    directory.write_summary(record)
    return run.settings.mode


def _convert_figure(figure: Any, caption: str) -> wandb.Image:
    image = Image.open(io.BytesIO(render_figure(figure, "jpeg")))
    return wandb.Image(image, caption=caption, file_type="jpg")


def _create_table(run: Any, name: str, header: Sequence[str], rows: list[list[Any]]) -> Any:
    _save_with_offline_run(run, f"{name}.csv", format_csv(header, rows))
    return wandb.Table(list(header), rows)
