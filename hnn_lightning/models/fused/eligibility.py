"""Decide whether the CPU kernels compute what the general PyTorch code would.

The kernels reimplement that code. So they run only if its source, the module tree and the inputs
are those that they were written for. Any edit, subclass, patch or hook disables them.
"""

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Sequence
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from hnn_lightning.hypergraph import segments
from hnn_lightning.hypergraph.records import Hyperedges, Members
from hnn_lightning.models import block, encoder, reductions
from hnn_lightning.models.fused.simd import WIDTH
from hnn_lightning.models.fused.tiles import NORM_EPSILON

# The digest of the functions that the kernels reimplement. After an edit that the kernels follow,
# or that changes no result, tests/models/test_fused.py fails with the new value.
REFERENCE_DIGEST = "fd69099227de74fe"

# The expected types of a module's descendants, in the order of `Module.modules()`.
MLP_TYPES = (nn.Sequential, nn.Linear, nn.ReLU, nn.Linear, nn.ReLU, nn.LayerNorm)
ATTENTION_TYPES = (nn.ModuleList, reductions.Attention, nn.Linear, nn.Linear)
UPDATE_TYPES = (*MLP_TYPES, *ATTENTION_TYPES, *ATTENTION_TYPES, reductions.Sum)
DIRECTED_UPDATE_TYPES = (*MLP_TYPES, *(nn.ModuleList, *[reductions.Sum] * 3) * 2, reductions.Sum)


def compute_source_digest() -> str:
    """Return the digest of the reimplemented functions, as they are bound now."""
    partition_methods = [
        getattr(partition_type, method_name)
        for partition_type in (segments.Indexed, segments.Uniform)
        for method_name in ("sum", "max", "broadcast")
    ]
    functions = (
        encoder.TripleEncoder.forward,
        block.HyperedgeUpdate.forward,
        reductions.Attention.forward,
        reductions.Sum.forward,
        reductions.compute_segment_softmax,
        *partition_methods,
    )
    return _hash_source(tuple(getattr(function, "__code__", None) for function in functions))


@functools.cache
def _hash_source(codes: tuple[CodeType, ...]) -> str:
    """Hash the source text, excluding comments and layout. Return "" if it is not available."""
    try:
        trees = [ast.parse(textwrap.dedent(inspect.getsource(code))) for code in codes]
    except (OSError, SyntaxError, TypeError):
        return ""
    return hashlib.sha256("".join(map(ast.unparse, trees)).encode()).hexdigest()[:16]


def supports_encoder(module: encoder.TripleEncoder) -> bool:
    """Return whether the kernels implement this TripleEncoder."""
    return _is_unmodified(module, MLP_TYPES) and _supports_mlp(module.update)


def supports_update(module: Any) -> bool:
    """Return whether the kernels implement this HyperedgeUpdate."""
    is_directed = len(module.gather) > 1
    expected_types = DIRECTED_UPDATE_TYPES if is_directed else UPDATE_TYPES
    if not (_is_unmodified(module, expected_types) and _supports_mlp(module.update)):
        return False
    return is_directed or all(
        attention.heads == 1 and attention.query.bias is None and attention.key.bias is None
        for attention in (*module.gather, *module.scatter)
    )


def supports_inputs(triples: Hyperedges, nodes: Tensor) -> bool:
    """Return whether the inputs are triples, directed or not, in float32 on the CPU.

    The compiler, dispatch modes such as FlopCounterMode, and global hooks must see every
    operation, so they disable the kernels too.
    """
    return (
        nodes.is_cpu
        and not torch.compiler.is_compiling()
        and nodes.dtype == torch.float32
        and [_get_set_size(members) for members in triples.members] in ([3], [1, 1, 1])
        and not torch.is_autocast_enabled("cpu")
        and not is_in_torch_dispatch_mode()
        and not _has_global_hooks()
    )


def _get_set_size(members: Members) -> int | None:
    """Return the size of the node sets if they are the rows of a table, and otherwise None."""
    if isinstance(members.nodes, segments.Indexed):
        return getattr(members.hyperedges, "size", None)
    return None


def _is_unmodified(module: nn.Module, expected_types: Sequence[type]) -> bool:
    """Check the source, and the exact type of each descendant, which must have no hook or patch."""
    descendants = list(module.modules())[1:]
    return (
        [type(descendant) for descendant in descendants] == list(expected_types)
        and not any(map(_is_intercepted, descendants))
        and compute_source_digest() == REFERENCE_DIGEST
    )


def _is_intercepted(module: nn.Module) -> bool:
    return bool(
        "forward" in vars(module)
        or module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def _has_global_hooks() -> bool:
    return bool(
        torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def _supports_mlp(layers: Any) -> bool:
    first, _, second, _, norm = layers
    return (
        second.weight.shape == (WIDTH, WIDTH)
        and all(layer.bias is not None for layer in (first, second, norm))
        and np.float32(norm.eps) == NORM_EPSILON
    )
