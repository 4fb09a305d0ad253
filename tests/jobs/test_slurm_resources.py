"""The resources that a job requests from Slurm. These tests need no cluster."""

import os

import pytest

from hnn_lightning.jobs.launch import slurm

UNSET_PARAMETERS = dict.fromkeys(
    ("gpus_per_node", "gpus_per_task", "cpus_per_task", "gres", "partition")
)


def test_compute_resources_requests_no_gpu_for_solver(job):
    planned = job("model=rrwhm", "parallel=2", "trainer.accelerator=gpu")
    actual = slurm._compute_resources(planned, UNSET_PARAMETERS | {"gres": "gpu:a100:1,tmp:5"})
    assert actual == {"tasks_per_node": 1, "nodes": 1, "cpus_per_task": 2, "gres": "tmp:5"}


@pytest.mark.parametrize(
    ("parameters", "expected_gpu_count", "expected_variable"),
    [
        ({}, 1, "accelerated"),
        ({"partition": "main"}, None, None),
        ({"additional_parameters": {"partition": "main"}}, None, None),
    ],
)
def test_compute_resources_follows_sbatch_partition_unless_overridden(
    parameters, expected_gpu_count, expected_variable, job, tmp_path, monkeypatch
):
    sinfo = tmp_path / "sinfo"
    sinfo.write_text("#!/bin/sh\necho 'main* (null)'\necho 'accelerated gpu:4'")
    sinfo.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SBATCH_PARTITION", "accelerated")
    monkeypatch.setattr(slurm, "_has_gpus", slurm._has_gpus.__wrapped__)
    parameters = UNSET_PARAMETERS | parameters
    assert slurm._compute_resources(job(), parameters).get("gpus_per_node") == expected_gpu_count
    with slurm._use_submission_environment(parameters):
        assert os.environ.get("SBATCH_PARTITION") == expected_variable
