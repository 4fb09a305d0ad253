import types

import hydra
import pytest
import torch

from hnn_lightning.jobs import gpus, hardware
from hnn_lightning.jobs.application import CONF, ExperimentsPath
from hnn_lightning.jobs.config.settings import JobRequest
from hnn_lightning.jobs.hydra_adapter import register_search_path
from hnn_lightning.jobs.launch.launchers import read_settings
from hnn_lightning.jobs.notices import iter_notices
from hnn_lightning.jobs.planning import plan_jobs
from tests.support.program import ROOT


@pytest.fixture
def job(generated_data, tmp_path):
    """A function that plans the job with the given overrides, and prints its notices."""
    register_search_path(ExperimentsPath)
    path_overrides = [
        f"data_dir={generated_data}",
        f"output_dir='{tmp_path}'",
        f"hydra.searchpath=[file://{ROOT}/tests/support/conf]",
    ]

    def plan_job(*overrides):
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose("config", [*path_overrides, *overrides])
        (planned,) = plan_jobs([JobRequest(read_settings(config), overrides)], "sweep")
        print(*iter_notices([planned], [overrides]))
        return planned

    return plan_job


@pytest.fixture
def mock_gpus(monkeypatch):
    """A function that makes CUDA report a number of GPUs, optionally with errors."""

    def create_stub(error_message):
        def raise_if_configured(*_):
            if error_message:
                raise RuntimeError(error_message + "\nCompile with TORCH_USE_CUDA_DSA")

        return raise_if_configured

    def patch_cuda(count, visible_devices=None, gigabytes=16, init_error=None, kernel_error=None):
        properties = types.SimpleNamespace(name="GPU", total_memory=int(gigabytes * 1e9))
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "init", create_stub(init_error))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: properties)
        monkeypatch.setattr(gpus, "_run_test_kernel", create_stub(kernel_error))
        monkeypatch.setattr(gpus, "START_METHODS", ("fork",))  # only a fork inherits the mocks
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible_devices:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
        gpus.detect_gpus.cache_clear()

    yield patch_cuda
    gpus.detect_gpus.cache_clear()
    hardware._log_error_once.cache_clear()
