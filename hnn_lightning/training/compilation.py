"""Compile the training step, on batches that are padded to a few static shapes.

Static shapes let a GPU replay the step as CUDA graphs, instead of launching each small kernel.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hnn_lightning.hypergraph.padding import Sizes, pad_tensor
from hnn_lightning.models.learned import Criterion, LearnedMatcher
from hnn_lightning.training.batch import TrainingBatch

SIZE_MARGIN = 4.0  # in standard deviations above the mean size of the sampled batches
SIZE_GROWTH = 1.5  # the ratio of each static shape to the next smaller one


class StepCompiler:
    """Pads a network's training batches, and computes their loss with `torch.compile`.

    A network whose `measure_inputs` returns None is compiled for dynamic shapes instead.

    Args:
        network: The network to train.
        backend: The name of a `torch.compile` backend.
    """

    def __init__(self, network: LearnedMatcher, backend: str) -> None:
        self.network = network
        self.backend = backend
        self.base_sizes: Sizes = {}  # of the smallest static shape

    def fit_sizes(self, batches: Iterable[TrainingBatch]) -> None:
        """Choose the smallest static shape, so that it holds nearly all batches like these."""
        samples = list(map(self._measure_batch, batches))
        sizes = np.array([list(sample.values()) for sample in samples])
        bounds = np.maximum(sizes.max(0), sizes.mean(0) + SIZE_MARGIN * sizes.std(0))
        self.base_sizes = dict(zip(samples[0], map(math.ceil, bounds), strict=True))

    def _measure_batch(self, batch: TrainingBatch) -> Sizes:
        sizes = self.network.measure_inputs(batch.inputs)
        _, n, m = batch.mask.shape
        return {} if sizes is None else {"n": n, "m": m, **sizes}

    def pad_batch(self, batch: TrainingBatch) -> TrainingBatch:
        """Pad to the smallest static shape that fits. Without `fit_sizes`, the first batch's."""
        if not (needed := self._measure_batch(batch)):
            return batch
        sizes = self.base_sizes = self.base_sizes or needed
        while any(needed[name] > size for name, size in sizes.items()):
            sizes = {name: math.ceil(SIZE_GROWTH * size) for name, size in sizes.items()}
        shape = len(batch.truth), sizes["n"], sizes["m"]
        return TrainingBatch(
            self.network.pad_inputs(batch.inputs, sizes),
            pad_tensor(batch.truth, shape[:2], -1),
            pad_tensor(batch.mask, shape),
        )

    def compile_function(self, function: Callable[..., Any], *, is_static: bool = True) -> Any:
        """Return the compiled function. With static shapes on a GPU, it uses CUDA graphs."""
        uses_graphs = (
            is_static and self.backend == "inductor" and self.network.device.type == "cuda"
        )
        mode = "reduce-overhead" if uses_graphs else None
        return torch.compile(function, backend=self.backend, mode=mode, dynamic=not is_static)

    @functools.cached_property
    def _compiled_loss(self) -> Any:
        return self.compile_function(self.network.loss, is_static=bool(self.base_sizes))

    def compute_loss(self, batch: TrainingBatch, criterion: Criterion, *, accumulates: bool) -> Any:
        """Return the network's loss. With `accumulates`, earlier gradients stay valid."""
        if self.network.device.type == "cuda":
            # A CUDA graph's outputs, gradients included, are overwritten in the next step.
            for parameter in self.network.parameters() if accumulates else ():
                if parameter.grad is not None:
                    parameter.grad = parameter.grad.clone()
            torch.compiler.cudagraph_mark_step_begin()
        loss: Tensor = self._compiled_loss(*batch, criterion)
        return loss.clone()
