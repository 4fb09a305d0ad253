"""The ranks that torchrun or srun starts: their GPUs, their rendezvous, and interruptions."""

import os
import socket
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from hnn_lightning.jobs.launch import external
from hnn_lightning.jobs.launch.rendezvous import Rendezvous, find_interface
from hnn_lightning.results.discovery import INTERRUPTED


def test_select_gpu_uses_local_rank_unless_bound(mock_gpus, job, monkeypatch):
    planned = job("trainer.devices=4")
    mock_gpus(4)
    assert external.select_gpu(planned, 3) == 3
    mock_gpus(1, "3")
    with pytest.raises(ValueError, match=r"need 4 GPU\(s\), and 1 are visible"):
        external.select_gpu(planned, 3)
    monkeypatch.setenv("SLURM_GPUS_PER_TASK", "1")
    assert external.select_gpu(planned, 3) == 0


@pytest.mark.parametrize(
    ("environment", "is_bound"),
    [
        ({"SLURM_TRES_PER_TASK": "cpu=2,gres/gpu=1"}, True),
        ({"SLURM_TRES_PER_TASK": "gres:gpu:1"}, True),
        ({"SLURM_TRES_BIND": "gres/gpu:per_task:1"}, True),
        ({"SLURM_GPU_BIND": "single:1"}, True),
        ({"SLURM_TRES_PER_TASK": "cpu=2"}, False),
        ({"SLURM_TRES_BIND": "gres/gpu:none", "SLURM_TRES_PER_TASK": "gres/gpu=1"}, False),
    ],
)
def test_select_gpu_detects_slurm_binding(environment, is_bound, mock_gpus, job, monkeypatch):
    planned = job("trainer.devices=4")
    mock_gpus(1, "3")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    if is_bound:
        assert external.select_gpu(planned, 3) == 0
    else:
        with pytest.raises(ValueError, match=r"need 4 GPU\(s\)"):
            external.select_gpu(planned, 3)


def test_get_step_rendezvous_describes_step_not_job(monkeypatch):
    environment = {
        "SLURM_JOB_ID": "71",
        "SLURM_JOB_NODELIST": "gpu[01-09]",
        "SLURM_JOB_NUM_NODES": "9",
        "SLURM_STEP_ID": "0",
        "SLURM_STEP_NODELIST": "gpu[03-04,07]",
        "SLURM_STEP_NUM_NODES": "3",
        "SLURM_STEP_NUM_TASKS": "6",
        "SLURM_PROCID": "5",
        "SLURM_LOCALID": "1",
    }
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(external, "_get_node_address", lambda node: node)
    actual = external.get_step_rendezvous()
    first_port = actual.pop("MASTER_PORT")
    assert actual == {
        "MASTER_ADDR": "gpu03",
        "RANK": "5",
        "LOCAL_RANK": "1",
        "WORLD_SIZE": "6",
        "LOCAL_WORLD_SIZE": "2",
    }
    environment["SLURM_STEP_ID"] = "1"
    assert external.get_step_rendezvous()["MASTER_PORT"] != first_port
    environment["MASTER_PORT"] = "29500"
    assert external.get_step_rendezvous()["MASTER_PORT"] == "29500"


def test_find_interface_matches_address():
    assert find_interface("127.0.0.1") == "lo"
    assert find_interface("203.0.113.9") is None


def test_supervise_job_propagates_interruption_to_other_ranks(monkeypatch):
    """As when only one node's torchrun receives SIGTERM."""
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        monkeypatch.setenv("MASTER_PORT", str(probe.getsockname()[1]))
    connections = [Rendezvous(rank, 2) for rank in (0, 1)]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Rendezvous.wait_for_ranks, connections))
    causes = []

    def raise_interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(external, "wait_for_workers", raise_interrupt)
    signalled_job = types.SimpleNamespace(has_ended=False, close=causes.append)
    disconnected_job = types.SimpleNamespace(
        has_ended=True, error="Connection closed", close=causes.append
    )
    with pytest.raises(KeyboardInterrupt):
        external._supervise_job(signalled_job, connections[1])
    with pytest.raises(KeyboardInterrupt):
        external._supervise_job(disconnected_job, connections[0])
    assert causes == [INTERRUPTED, INTERRUPTED]
