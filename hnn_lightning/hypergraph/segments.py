"""Segment reductions. A partition assigns each row of a tensor to one segment.

`sum` and `max` map (elements, ...) to (segments, ...), and `broadcast` maps the other way.
"""

import functools
import importlib.util
import warnings
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

from hnn_lightning.hypergraph.exporting import register_for_export

# On a CPU, torch-scatter is only faster for rows with fewer features than this.
CPU_SCATTER_FEATURE_LIMIT = 16


@functools.cache
def import_torch_scatter() -> ModuleType | None:
    """Return the optional torch-scatter module, or None if it is missing or does not load."""
    if importlib.util.find_spec("torch_scatter") is None:
        return None
    try:
        return importlib.import_module("torch_scatter")
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(
            f"torch-scatter was built for another torch than {torch.__version__} ({error}). "
            "PyTorch's own operations are used. To rebuild it: pip install --force-reinstall"
            " --no-deps --no-cache-dir --no-build-isolation torch-scatter",
            stacklevel=1,
        )
        return None


def _select_extension(values: Tensor) -> ModuleType | None:
    """Return torch-scatter if it should reduce `values`, or None for PyTorch's operations."""
    if torch.compiler.is_compiling():
        return None
    if values.is_cuda:
        extension = import_torch_scatter()
        # A build from a login node without a GPU has no CUDA kernels.
        has_cuda_kernels = getattr(extension, "cuda_version", -1) > 0
        return extension if has_cuda_kernels else None
    if values.is_cpu and values.shape[1:].numel() < CPU_SCATTER_FEATURE_LIMIT:
        return import_torch_scatter()
    return None


@register_for_export
class Indexed(NamedTuple):
    """A partition with an explicit segment index for each element.

    Attributes:
        ids: (elements,) the segment of each element.
        total: The number of segments.
        offsets: (total + 1,) optional CSR offsets, if `ids` is sorted.
    """

    ids: Tensor
    total: int
    offsets: Tensor | None = None

    @classmethod
    def from_sizes(cls, sizes: Tensor) -> "Indexed":
        """Return a partition into consecutive segments, where segment s has length `sizes[s]`."""
        offsets = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        return cls(torch.repeat_interleave(sizes), len(sizes), offsets)

    def sum(self, values: Tensor) -> Tensor:
        """Return each segment's sum, in at least 32 bits. An empty segment gives 0."""
        values = values.to(torch.promote_types(values.dtype, torch.float32))  # 16 bits overflow
        if self.offsets is not None and (extension := _select_extension(values)):
            return extension.segment_sum_csr(values, self.offsets)
        return values.new_zeros(self.total, *values.shape[1:]).index_add_(0, self.ids, values)

    def max(self, values: Tensor) -> Tensor:
        """Return each segment's maximum. An empty segment gives 0."""
        ids = self.ids.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
        zeros = values.new_zeros(self.total, *values.shape[1:])
        return zeros.scatter_reduce(0, ids, values, "amax", include_self=False)

    def broadcast(self, values: Tensor) -> Tensor:
        """Return each element's row of `values`, which has shape (segments, ...)."""
        return values.index_select(0, self.ids)


@register_for_export
class Uniform(NamedTuple):
    """A partition into `total` segments of `size` consecutive elements, which needs no index."""

    total: int
    size: int = 1

    def sum(self, values: Tensor) -> Tensor:
        """Return each segment's sum."""
        return values if self.size == 1 else values.unflatten(0, self).sum(1)

    def max(self, values: Tensor) -> Tensor:
        """Return each segment's maximum."""
        return values.unflatten(0, self).amax(1)

    def broadcast(self, values: Tensor) -> Tensor:
        """Return each element's row of `values`, which has shape (segments, ...)."""
        return values.unsqueeze(1).expand(*self, *values.shape[1:]).flatten(0, 1)


Partition = Indexed | Uniform


def compute_segment_mean(values: Tensor, partition: Partition) -> Tensor:
    """Return the (segments, ...) means of `values`, (elements, ...). An empty segment gives 0."""
    sizes = partition.sum(values.new_ones(len(values), *[1] * (values.dim() - 1)))
    return partition.sum(values) / sizes.clamp(min=1)


def compute_segment_softmax(logits: Tensor, partition: Partition) -> Tensor:
    """Return the softmax over the elements of each segment, in the shape of `logits`."""
    max_logits = partition.broadcast(partition.max(logits.detach()))
    weights = (logits - max_logits).exp()
    return weights / partition.broadcast(partition.sum(weights))
