"""Detect the usable GPUs, without initialising CUDA in the process that starts the jobs."""

import functools
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

import torch

# In order of preference: a fork has the libraries loaded, which saves several seconds per job.
START_METHODS = ("fork", "spawn") if sys.platform == "linux" else ("spawn",)
# Fragments of torch's errors on a machine that has no GPU at all.
NO_GPU_MESSAGES = ("no NVIDIA driver", "No CUDA GPUs", "No HIP")


class Gpus(NamedTuple):
    """The usable GPUs, of which there may be none."""

    ids: tuple[str, ...] = ()  # entries for CUDA_VISIBLE_DEVICES
    memory_bytes: int = 0  # of the smallest GPU
    error: str = ""  # why an installed GPU cannot be used
    start_method: str = START_METHODS[0]  # for the processes that use them

    @property
    def are_mig(self) -> bool:
        """Whether they are MIG slices, of which a job can use only one."""
        return any(gpu_id.startswith("MIG-") for gpu_id in self.ids)


@functools.cache
def detect_gpus(*, in_process: bool = False) -> Gpus:
    """Probe the GPUs in a child process or, with `in_process`, in this one.

    Counting them is not enough, since the driver or the GPU may be too old for this torch. Also,
    once any library has initialised CUDA in this process, only a spawned child can use it.
    """
    if not torch.backends.cuda.is_built() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Gpus()
    if in_process:
        return _probe_gpus()
    for start_method in START_METHODS:
        with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as pool:
            try:
                gpus = pool.submit(_probe_gpus).result()
            except BrokenProcessPool:
                gpus = Gpus(error="the process that probed it crashed")
        if not gpus.error:
            return gpus._replace(start_method=start_method)
    return gpus


def _probe_gpus() -> Gpus:
    try:
        torch.cuda.init()
        properties = list(map(torch.cuda.get_device_properties, range(torch.cuda.device_count())))
        usable_indices = _find_usable_indices(properties)
    except (RuntimeError, AssertionError) as error:  # torch raises either
        message = str(error).strip().splitlines()[0]
        is_absent = any(fragment in message for fragment in NO_GPU_MESSAGES)
        return Gpus(error="" if is_absent else message)
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    visible_ids = tuple(entry.strip() for entry in entries if entry)
    memory_bytes = min((properties[index].total_memory for index in usable_indices), default=0)
    # CUDA exposes only the first MIG slice of the list, and no device after an invalid id.
    if Gpus(visible_ids).are_mig:
        return Gpus(visible_ids, memory_bytes)
    ids = tuple(visible_ids[index] if visible_ids else str(index) for index in usable_indices)
    return Gpus(ids, memory_bytes)


def _find_usable_indices(device_properties: Sequence[Any]) -> list[int]:
    """Omit GPUs that are out of memory or too old. A model that has worked is not probed again."""
    usable_indices = []
    verified_models = set()
    last_error = None
    for index, properties in enumerate(device_properties):
        try:
            if properties.name not in verified_models:
                _run_test_kernel(index)
        except RuntimeError as error:
            last_error = error
        else:
            verified_models.add(properties.name)
            usable_indices.append(index)
    if last_error and not usable_indices:
        raise last_error
    return usable_indices


def _run_test_kernel(device_index: int) -> None:
    torch.ones(2, device=torch.device("cuda", device_index)).sum().item()
