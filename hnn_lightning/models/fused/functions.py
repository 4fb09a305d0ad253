"""The kernels as differentiable torch functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from hnn_lightning.models.fused import kernels
from hnn_lightning.models.fused.simd import WIDTH


def _run_kernel(
    kernel: Callable[..., None], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    """Run `kernel` with the triples, which are `inputs[0]`, split evenly among torch's threads."""
    thread_count = torch.get_num_threads()
    numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != thread_count:  # numba's start resets the shared OpenMP runtime
        torch.set_num_threads(thread_count)
    kernel(
        np.arange(thread_count + 1) * len(inputs[0]) // thread_count,
        tuple(tensor.detach().contiguous().numpy() for tensor in inputs),
        tuple(tensor.numpy() for tensor in outputs),
    )


def _make_accumulators(*shape: int) -> Tensor:
    """Return zeros of shape (threads, *shape)."""
    return torch.zeros(torch.get_num_threads(), *shape, dtype=torch.float32)


def _transpose_weights(first_weights: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    return first_weights.unflatten(0, (2, WIDTH)).mT.flatten(0, 1), weights[:WIDTH].T


class EncodeTriples(torch.autograd.Function):
    """The triple encoder's MLP, averaged over some orderings of each triple."""

    @staticmethod
    def forward(
        context: Any, table: Tensor, orderings: Tensor, node_terms: Tensor, weights: Tensor
    ) -> Tensor:
        """Return (triples, WIDTH) attributes for the (triples, 3) node indices in `table`.

        Row 3 * v + p of `node_terms` is node v's contribution to the first layer at position p.
        `weights` are the later layers', in the layout that tiles.py describes.
        """
        inputs = table, orderings, node_terms, weights
        context.save_for_backward(*inputs)
        encoded = node_terms.new_empty(len(table), WIDTH)
        _run_kernel(kernels.encode_triples, inputs, (encoded,))
        return encoded

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_encoded: Tensor) -> tuple[Tensor | None, ...]:
        """Return None for the indices, and the gradients of `node_terms` and `weights`."""
        table, orderings, node_terms, weights = context.saved_tensors
        inputs = table, orderings, node_terms, weights, weights[:WIDTH].T, d_encoded
        accumulators = [_make_accumulators(*tensor.shape) for tensor in (node_terms, weights)]
        _run_kernel(kernels.encode_triples_backward, inputs, accumulators)
        return None, None, *(accumulator.sum(0) for accumulator in accumulators)


class UpdateTriples(torch.autograd.Function):
    """One core step of the undirected triples, with the attention in both directions."""

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the triples' new state, its attention-weighted mean by node, and its sum by graph.

        The inputs are, in order:
            table: (triples, 3) node indices.
            graphs: (triples,) graph indices.
            encoded, state: (triples, WIDTH) each.
            nodes: (nodes * ROWS_PER_NODE, WIDTH), in the layout that kernels.py describes.
            biases: (graphs, WIDTH), the first layer's bias plus the global attribute's term.
            first_weights: (2 * WIDTH, WIDTH), the first layer's matrix for `encoded` and `state`.
            weights: The later layers', in the layout that tiles.py describes.
        """
        _, _, _, state, nodes, biases, _, _ = inputs
        node_count = len(nodes) // kernels.ROWS_PER_NODE
        new_state = state.new_empty(state.shape)
        pooled = _make_accumulators(node_count, WIDTH)
        max_logits = _make_accumulators(node_count) - 1e30
        exp_sums = _make_accumulators(node_count)
        graph_sums = _make_accumulators(*biases.shape)
        outputs = new_state, pooled, max_logits, exp_sums, graph_sums
        _run_kernel(kernels.update_triples, inputs, outputs)

        # Merge the threads' partial softmaxes.
        max_logit = max_logits.amax(0)
        rescale = (max_logits - max_logit).exp()
        exp_sum = (exp_sums * rescale).sum(0).clamp(min=1e-30)  # a node may be in no triple
        pooled = (pooled * (rescale / exp_sum).unsqueeze(-1)).sum(0)
        context.save_for_backward(*inputs, max_logit + exp_sum.log(), pooled)
        return new_state, pooled, graph_sums.sum(0)

    @staticmethod
    @once_differentiable
    def backward(
        context: Any, d_new_state: Tensor, d_pooled: Tensor, d_graph_sums: Tensor
    ) -> tuple[Tensor | None, ...]:
        """Return the gradient of each input of `forward`, with None for the two index tensors."""
        *inputs, log_exp_sums, pooled = context.saved_tensors
        _, _, _, state, nodes, biases, first_weights, weights = inputs
        transposed = _transpose_weights(first_weights, weights)
        softmax_terms = log_exp_sums, (pooled * d_pooled).sum(1)
        d_encoded = state.new_empty(state.shape)
        d_state = state.new_empty(state.shape)
        accumulators = [
            _make_accumulators(*tensor.shape) for tensor in (nodes, biases, first_weights, weights)
        ]
        _run_kernel(
            kernels.update_triples_backward,
            (*inputs, *transposed, *softmax_terms, d_new_state, d_pooled, d_graph_sums),
            (d_encoded, d_state, *accumulators),
        )
        gradients = [accumulator.sum(0) for accumulator in accumulators]
        return None, None, d_encoded, d_state, *gradients


class UpdateDirected(torch.autograd.Function):
    """One core step of the directed triples, with sums in both directions."""

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the triples' new state, and for each row of `terms` the sum over its triples.

        The inputs are, in order:
            table: (triples, k) rows of `terms`: one for each node position, and one for the graph.
            encoded, state: (triples, WIDTH) each.
            terms: (rows, WIDTH) contributions to the first layer.
            first_weights, weights: As in `UpdateTriples`.
        """
        context.save_for_backward(*inputs)
        _, _, state, terms, _, _ = inputs
        new_state = state.new_empty(state.shape)
        sums = _make_accumulators(*terms.shape)
        _run_kernel(kernels.update_directed, inputs, (new_state, sums))
        return new_state, sums.sum(0)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_new_state: Tensor, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient of each input of `forward`, with None for `table`."""
        inputs = context.saved_tensors
        d_versions = [version.new_empty(version.shape) for version in inputs[1:3]]
        accumulators = [_make_accumulators(*tensor.shape) for tensor in inputs[3:]]
        _run_kernel(
            kernels.update_directed_backward,
            (*inputs, *_transpose_weights(*inputs[4:]), d_new_state, d_sums),
            (*d_versions, *accumulators),
        )
        return None, *d_versions, *(accumulator.sum(0) for accumulator in accumulators)
