"""Redact what W&B receives of a job that involves private data."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from hnn_lightning.jobs.config.naming import get_override_key
from hnn_lightning.jobs.job import Job

REDACTED = "<private>"
DATASET_GROUPS = ("dataset", "train_dataset", "test_dataset")
# The keys of any other dict in a data set's settings may be class names.
DATASET_SECTIONS = ("", "train", "train.augment", "test")
PUBLIC_DATASET_KEYS = ("name", "_target_", "split")
# Numbers and keywords, which cannot be the name of a class, a column or a file.
PUBLIC_WORD = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false|null|all|same", re.IGNORECASE)
PATH_KEY = re.compile(r"(dir|directory|folder|path|file|filename|root|checkpoint)s?(:|$)")


def needs_redaction(job: Job) -> bool:
    """Return whether the job's data or checkpoint is private, without `wandb.upload_own_data`."""
    is_public = job.data.is_public and job.training_data.is_public
    is_private = not is_public or bool(job.description.trained_on)
    return is_private and not job.settings.wandb.upload_own_data


def can_upload_test_data(job: Job) -> bool:
    """Return whether W&B may receive the test pairs' class names and drawings."""
    return job.data.is_public or job.settings.wandb.upload_own_data


def redact_config(config: Any, key: str = "") -> Any:
    """Return nested settings in which paths and a data set's strings are REDACTED."""
    group, _, section = key.partition(".")
    if isinstance(config, dict) and (group not in DATASET_GROUPS or section in DATASET_SECTIONS):
        return {
            name: redact_config(value, f"{key}.{name}".lstrip("."))
            for name, value in config.items()
        }
    return REDACTED if config is not None and _is_private(key, str(config)) else config


def get_run_name(job: Job) -> str:
    """Return the job's name for W&B. Its id distinguishes jobs that differ in a private value."""
    if not needs_redaction(job):
        return job.label
    overrides = []
    for override in job.varying_overrides:
        key, _, value = override.partition("=")
        overrides.append(
            f"{key}={REDACTED}" if _is_private(get_override_key(key), value) else override
        )
    job_id = job.directory.path.name.split("-", 2)[2]
    return " ".join([*overrides, f"({job_id})"])


def redact_group(jobs: Sequence[Job]) -> list[Job]:
    """Return a sweep's jobs, whose default W&B group omits the overrides if any job is private."""
    if not any(map(needs_redaction, jobs)):
        return list(jobs)
    redacted_jobs = []
    for job in jobs:
        sweep_id = job.sweep.rpartition("-")[2]
        group = job.settings.wandb.group or f"sweep-{sweep_id}"
        wandb_settings = job.settings.wandb.model_copy(update={"group": group})
        settings = job.settings.model_copy(update={"wandb": wandb_settings})
        redacted_jobs.append(dataclasses.replace(job, settings=settings))
    return redacted_jobs


def _is_private(key: str, value: str) -> bool:
    """Return whether a setting's value may name a directory, a file, a class or a column."""
    group, _, subkey = key.partition(".")
    if PATH_KEY.search(key) or subkey.endswith("classes"):
        return True
    if group in DATASET_GROUPS and subkey not in PUBLIC_DATASET_KEYS and (subkey or "{" in value):
        words = re.findall(r"[^\s,\[\]]+", value)
        return not all(map(PUBLIC_WORD.fullmatch, words))
    has_path = "/" in value or ("{" in value and bool(PATH_KEY.search(value)))
    return has_path and not key.endswith(".monitor")
