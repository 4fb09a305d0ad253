"""The detection of GPUs and their allocation to jobs, with CUDA mocked."""

import pytest

from hnn_lightning.jobs import gpus, hardware
from hnn_lightning.jobs.launch import local

OLD_DRIVER_ERROR = "The NVIDIA driver on your system is too old (found version 12020)."
CPU_PLACEMENT = ((), None)


def list_slot_gpus(job, slot_count):
    """Return (visible GPU ids, GPU index) for each rank of each slot."""
    slots = (local._create_placements(job, slot, None) for slot in range(slot_count))
    return [
        [(placement.visible_gpu_ids, placement.gpu_index) for placement in placements]
        for placements in slots
    ]


@pytest.mark.parametrize(
    ("error_type", "message"),
    [("init_error", OLD_DRIVER_ERROR), ("kernel_error", "no kernel image")],
)
def test_check_resources_falls_back_to_cpu_and_logs_reason(
    error_type, message, mock_gpus, job, capsys
):
    mock_gpus(1, **{error_type: message})
    planned = job()
    local.check_resources([planned, planned])
    (line,) = capsys.readouterr().err.splitlines()
    assert "Running on the CPU" in line
    assert message in line
    assert list_slot_gpus(planned, 1) == [[CPU_PLACEMENT]]
    with pytest.raises(ValueError, match="the GPU cannot be used with torch"):
        local.check_resources([job("trainer.accelerator=gpu")])


def test_check_resources_is_silent_without_gpu(mock_gpus, job, capsys):
    mock_gpus(0, init_error="Found no NVIDIA driver on your system.")
    local.check_resources([job()])
    assert not capsys.readouterr().err


def test_placements_assign_gpus_round_robin(mock_gpus, job):
    mock_gpus(4, "GPU-aa, GPU-bb,GPU-cc,GPU-dd")
    planned = job("parallel=3", "trainer.devices=2")
    local.check_resources([planned])
    first_group = [(("GPU-aa", "GPU-bb"), index) for index in (0, 1)]
    second_group = [(("GPU-cc", "GPU-dd"), index) for index in (0, 1)]
    assert list_slot_gpus(planned, 3) == [first_group, second_group, first_group]


def test_choose_slot_count_follows_jobs_cores_memory_and_gpus(mock_gpus, job, monkeypatch):
    choose_slot_count = local.LocalExecutor().choose_slot_count
    jobs = [job(f"seed={seed}") for seed in range(4)]
    monkeypatch.setattr(hardware, "get_main_memory_bytes", lambda: 64e9)
    monkeypatch.setattr(hardware, "count_cores", lambda: 3)
    mock_gpus(0, init_error="Found no NVIDIA driver on your system.")
    assert [choose_slot_count(jobs[:count]) for count in (1, 2, 4)] == [1, 2, 3]
    assert choose_slot_count([jobs[0], job("outliers=1")]) == 1  # they share a training run
    mock_gpus(2)
    assert choose_slot_count(jobs) == 2
    monkeypatch.setattr(hardware, "get_main_memory_bytes", lambda: 3e9)
    assert choose_slot_count(jobs) == 1


def test_check_resources_divides_gpu_memory_among_slots(mock_gpus, job):
    mock_gpus(1, gigabytes=4)
    local.check_resources([job("parallel=2", "model=factored")])
    with pytest.raises(ValueError, match="puts 6 jobs on a GPU of 4 GB"):
        local.check_resources([job("parallel=6")])
    with pytest.raises(ValueError, match="a lower parallel"):
        local.check_resources([job("parallel=4", "batch_size=64")])


def test_placements_use_one_mig_slice_per_slot(mock_gpus, job):
    mock_gpus(1, "MIG-aaaa,MIG-bbbb")
    assert list_slot_gpus(job("parallel=2"), 2) == [[(("MIG-aaaa",), 0)], [(("MIG-bbbb",), 0)]]
    with pytest.raises(ValueError, match="MIG slices cannot share a job"):
        local.check_resources([job("trainer.devices=2")])


def test_placements_give_solver_no_gpu(mock_gpus, job):
    mock_gpus(1)
    planned = job("model=rrwhm", "parallel=2", "trainer.accelerator=gpu")
    local.check_resources([planned])
    assert list_slot_gpus(planned, 2) == [[CPU_PLACEMENT]] * 2


@pytest.mark.slow
def test_local_executor_supports_spawn(job, monkeypatch):
    """Workers are spawned if CUDA was initialised in their parent."""
    monkeypatch.setattr(hardware, "detect_gpus", lambda in_process: gpus.Gpus(start_method="spawn"))
    overrides = "trainer.max_steps=2", "core_steps=1", "dataset.test_pairs=2", "workers=1"
    (result,) = local.LocalExecutor().run_jobs([job(*overrides, "wandb.mode=disabled")])
    assert result.is_finished
