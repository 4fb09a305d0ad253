"""The encoder and the core step for a range of triples, forward and backward.

Each kernel reads every triple once and keeps all intermediate values in a tile. The backward
kernels recompute the tile rather than store it. functions.py documents the arguments. Threads work
on disjoint ranges and add to per-thread accumulators, which the caller reduces.

`t` indexes a triple within its tile, and `k` a node within its triple.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numba import prange

from hnn_lightning.arrays import Indices
from hnn_lightning.jit import compile_kernel
from hnn_lightning.models.fused.simd import (
    WIDTH,
    add_to_row,
    load_row,
    make_zero_row,
    store_row,
    sum_lanes,
)
from hnn_lightning.models.fused.tiles import (
    GAIN_ROW,
    SHIFT_ROW,
    TILE_SIZE,
    Floats,
    add_outer_product,
    add_product,
    apply_exp,
    compile_helper,
    finish_mlp,
    finish_mlp_backward,
)

Arrays = tuple[Any, ...]

# The consecutive rows that each node has in the update's `nodes` table.
ROWS_PER_NODE = 4
ENCODED_PROBE = 0  # its dot product with a triple's encoding is one part of the gather logit
STATE_PROBE = 1  # its dot product with a triple's state is the other part
VALUE = 2  # the node's contribution to the MLP's first layer, before attention weighting
QUERY = 3  # its dot product with a triple's new state is the scatter logit


@compile_helper
def _allocate_scratch() -> Arrays:
    """Return four tiles, and three vectors with one entry per incidence of a tile."""
    tiles = np.empty((4, TILE_SIZE, WIDTH), np.float32)
    vectors = np.zeros((3, 3 * TILE_SIZE), np.float32)
    return tiles[0], tiles[1], tiles[2], tiles[3], vectors[0], vectors[1], vectors[2]


@compile_helper
def _sum_node_terms(
    triples: Indices, ordering: Indices, node_terms: Floats, hidden: Floats
) -> None:
    """Write the encoder's first linear layer to `hidden`, for one ordering of each triple."""
    i, j, k = ordering
    for t in range(len(triples)):
        row = load_row(node_terms, 3 * triples[t, i]) + load_row(node_terms, 3 * triples[t, j] + 1)
        store_row(hidden, t, row + load_row(node_terms, 3 * triples[t, k] + 2))


@compile_helper
def _encode_range(thread: int, begin: int, end: int, inputs: Arrays, outputs: Arrays) -> None:
    table, orderings, node_terms, weights = inputs
    (encoded,) = outputs
    tile, centred, second, _, scales, _, _ = _allocate_scratch()
    gain = load_row(weights, GAIN_ROW) * (1 / len(orderings))
    for start in range(begin, end, TILE_SIZE):
        triples = table[start : min(start + TILE_SIZE, end)]
        hidden = tile[: len(triples)]
        for t in range(len(triples)):
            store_row(encoded, start + t, load_row(weights, SHIFT_ROW))
        for ordering in orderings:
            _sum_node_terms(triples, ordering, node_terms, hidden)
            finish_mlp(hidden, weights, centred, scales, second)
            for t in range(len(triples)):
                add_to_row(encoded, start + t, load_row(centred, t) * scales[t] * gain)


@compile_helper
def _encode_range_backward(
    thread: int, begin: int, end: int, inputs: Arrays, outputs: Arrays
) -> None:
    table, orderings, node_terms, weights, transposed_weights, d_encoded = inputs
    d_node_terms = outputs[0][thread]
    d_weights = outputs[1][thread]
    tile, centred, second, gradients, scales, _, _ = _allocate_scratch()
    for start in range(begin, end, TILE_SIZE):
        triples = table[start : min(start + TILE_SIZE, end)]
        hidden = tile[: len(triples)]
        for ordering in orderings:
            _sum_node_terms(triples, ordering, node_terms, hidden)
            finish_mlp(hidden, weights, centred, scales, second)
            for t in range(len(triples)):
                store_row(gradients, t, load_row(d_encoded, start + t) * (1 / len(orderings)))
            finish_mlp_backward(
                gradients, hidden, weights, centred, scales, second, transposed_weights, d_weights
            )
            for t in range(len(triples)):
                for position in range(3):
                    node = triples[t, ordering[position]]
                    add_to_row(d_node_terms, 3 * node + position, load_row(gradients, t))


@compile_helper
def _apply_first_layer(start: int, inputs: Arrays, attention: Floats, hidden: Floats) -> None:
    """Attend to each triple's three nodes, and write the MLP's first linear layer to `hidden`.

    The weight of node k of triple t is left in `attention[k * TILE_SIZE + t]`.
    """
    tile = slice(start, start + len(hidden))
    triples = inputs[0][tile]
    graphs = inputs[1][tile]
    encoded = inputs[2][tile]
    state = inputs[3][tile]
    nodes, biases, first_weights = inputs[4:7]
    for t in range(len(triples)):
        for k in range(3):
            offset = ROWS_PER_NODE * triples[t, k]
            product = load_row(encoded, t) * load_row(nodes, offset + ENCODED_PROBE)
            product = product + load_row(state, t) * load_row(nodes, offset + STATE_PROBE)
            attention[k * TILE_SIZE + t] = sum_lanes(product)

    # The softmax over the three nodes. Whole-tile loops have a constant length and vectorise.
    for t in range(TILE_SIZE):
        max_logit = max(attention[t], attention[TILE_SIZE + t], attention[2 * TILE_SIZE + t])
        attention[t] -= max_logit
        attention[TILE_SIZE + t] -= max_logit
        attention[2 * TILE_SIZE + t] -= max_logit
    apply_exp(attention)
    for t in range(TILE_SIZE):
        exp_sum = attention[t] + attention[TILE_SIZE + t] + attention[2 * TILE_SIZE + t]
        inverse_sum = np.float32(1) / exp_sum
        attention[t] *= inverse_sum
        attention[TILE_SIZE + t] *= inverse_sum
        attention[2 * TILE_SIZE + t] *= inverse_sum

    for t in range(len(triples)):
        row = load_row(biases, graphs[t])
        for k in range(3):
            value = load_row(nodes, ROWS_PER_NODE * triples[t, k] + VALUE)
            row = row + value * attention[k * TILE_SIZE + t]
        store_row(hidden, t, row)
    add_product(encoded, first_weights[:WIDTH], hidden)
    add_product(state, first_weights[WIDTH:], hidden)


@compile_helper
def _update_range(thread: int, begin: int, end: int, inputs: Arrays, outputs: Arrays) -> None:
    table, graphs, _, _, nodes, _, _, weights = inputs
    new_state = outputs[0]
    pooled = outputs[1][thread]
    max_logits = outputs[2][thread]
    exp_sums = outputs[3][thread]
    graph_sums = outputs[4][thread]
    tile, centred, second, _, scales, attention, logits = _allocate_scratch()
    for start in range(begin, end, TILE_SIZE):
        stop = min(start + TILE_SIZE, end)
        triples = table[start:stop]
        hidden = tile[: stop - start]
        _apply_first_layer(start, inputs[:7], attention, hidden)
        finish_mlp(hidden, weights, centred, scales, second)
        for t in range(len(triples)):
            normalised = load_row(centred, t) * scales[t]
            row = normalised * load_row(weights, GAIN_ROW) + load_row(weights, SHIFT_ROW)
            store_row(new_state, start + t, row)
            add_to_row(graph_sums, graphs[start + t], row)
            for k in range(3):
                query = load_row(nodes, ROWS_PER_NODE * triples[t, k] + QUERY)
                logits[3 * t + k] = sum_lanes(row * query)

        # An online softmax over each node's triples: sums are relative to its running maximum.
        members = triples.reshape(-1)
        for i in range(len(members)):
            node = members[i]
            if logits[i] > max_logits[node]:
                decay = np.exp(max_logits[node] - logits[i])
                store_row(pooled, node, load_row(pooled, node) * decay)
                exp_sums[node] *= decay
                max_logits[node] = logits[i]
        for i in range(len(members)):
            logits[i] -= max_logits[members[i]]
        apply_exp(logits[: len(members)])
        for t in range(len(triples)):
            for k in range(3):
                exp_sums[triples[t, k]] += logits[3 * t + k]
                weighted_row = load_row(new_state, start + t) * logits[3 * t + k]
                add_to_row(pooled, triples[t, k], weighted_row)


@compile_helper
def _update_range_backward(
    thread: int, begin: int, end: int, inputs: Arrays, outputs: Arrays
) -> None:
    table, graphs, encoded, state, nodes, _, _, weights = inputs[:8]
    transposed_first_weights, transposed_weights = inputs[8:10]
    log_exp_sums, mean_d_attention, d_new_state, d_pooled, d_graph_sums = inputs[10:]
    d_encoded, d_state = outputs[:2]
    d_nodes = outputs[2][thread]
    d_biases = outputs[3][thread]
    d_first_weights = outputs[4][thread]
    d_weights = outputs[5][thread]
    tile, centred, second, gradients, scales, attention, logits = _allocate_scratch()
    new_state = np.empty((TILE_SIZE, WIDTH), np.float32)
    d_attention = np.empty(3 * TILE_SIZE, np.float32)
    for start in range(begin, end, TILE_SIZE):
        stop = min(start + TILE_SIZE, end)
        triples = table[start:stop]
        hidden = tile[: stop - start]
        _apply_first_layer(start, inputs[:7], attention, hidden)
        finish_mlp(hidden, weights, centred, scales, second)

        # Backpropagate through the scatter attention, of each node to its triples.
        for t in range(len(triples)):
            normalised = load_row(centred, t) * scales[t]
            row = normalised * load_row(weights, GAIN_ROW) + load_row(weights, SHIFT_ROW)
            store_row(new_state, t, row)
            for k in range(3):
                node = triples[t, k]
                query = load_row(nodes, ROWS_PER_NODE * node + QUERY)
                logits[3 * t + k] = sum_lanes(row * query) - log_exp_sums[node]
                d_weight = sum_lanes(row * load_row(d_pooled, node))
                d_attention[3 * t + k] = d_weight - mean_d_attention[node]
        apply_exp(logits[: 3 * len(triples)])
        for t in range(len(triples)):
            gradient = load_row(d_new_state, start + t) + load_row(d_graph_sums, graphs[start + t])
            for k in range(3):
                node = triples[t, k]
                weight = logits[3 * t + k]
                d_logit = weight * d_attention[3 * t + k]
                gradient = gradient + load_row(d_pooled, node) * weight
                gradient = gradient + load_row(nodes, ROWS_PER_NODE * node + QUERY) * d_logit
                add_to_row(d_nodes, ROWS_PER_NODE * node + QUERY, load_row(new_state, t) * d_logit)
            store_row(gradients, t, gradient)

        finish_mlp_backward(
            gradients, hidden, weights, centred, scales, second, transposed_weights, d_weights
        )

        # Backpropagate through the gather attention, of each triple to its nodes.
        for t in range(len(triples)):
            for k in range(3):
                value = load_row(nodes, ROWS_PER_NODE * triples[t, k] + VALUE)
                d_attention[k * TILE_SIZE + t] = sum_lanes(load_row(gradients, t) * value)
        for t in range(len(triples)):
            mean = np.float32(0)
            for k in range(3):
                mean += attention[k * TILE_SIZE + t] * d_attention[k * TILE_SIZE + t]
            d_encoded_row = make_zero_row()
            d_state_row = make_zero_row()
            for k in range(3):
                offset = ROWS_PER_NODE * triples[t, k]
                weight = attention[k * TILE_SIZE + t]
                d_logit = weight * (d_attention[k * TILE_SIZE + t] - mean)
                d_encoded_row = d_encoded_row + load_row(nodes, offset + ENCODED_PROBE) * d_logit
                d_state_row = d_state_row + load_row(nodes, offset + STATE_PROBE) * d_logit
                add_to_row(d_nodes, offset + ENCODED_PROBE, load_row(encoded, start + t) * d_logit)
                add_to_row(d_nodes, offset + STATE_PROBE, load_row(state, start + t) * d_logit)
                add_to_row(d_nodes, offset + VALUE, load_row(gradients, t) * weight)
            add_to_row(d_biases, graphs[start + t], load_row(gradients, t))
            store_row(d_encoded, start + t, d_encoded_row)
            store_row(d_state, start + t, d_state_row)

        _backpropagate_versions(
            start,
            gradients[: len(triples)],
            (encoded, state, transposed_first_weights),
            (d_encoded, d_state, d_first_weights),
        )


@compile_helper
def _backpropagate_versions(start: int, d_hidden: Floats, inputs: Arrays, outputs: Arrays) -> None:
    """Add the gradients of the encoding, of the state, and of their weights in the first layer."""
    tile = slice(start, start + len(d_hidden))
    for version in range(2):
        rows = slice(version * WIDTH, (version + 1) * WIDTH)
        add_outer_product(inputs[version][tile], d_hidden, outputs[2][rows])
        add_product(d_hidden, inputs[2][rows], outputs[version][tile])


@compile_helper
def _apply_directed_first_layer(start: int, inputs: Arrays, hidden: Floats) -> None:
    """Write the MLP's first linear layer to `hidden`."""
    table, encoded, state, terms, first_weights = inputs
    for t in range(len(hidden)):
        row = make_zero_row()
        for k in range(table.shape[1]):
            row = row + load_row(terms, table[start + t, k])
        store_row(hidden, t, row)
    add_product(encoded[start : start + len(hidden)], first_weights[:WIDTH], hidden)
    add_product(state[start : start + len(hidden)], first_weights[WIDTH:], hidden)


@compile_helper
def _update_directed_range(
    thread: int, begin: int, end: int, inputs: Arrays, outputs: Arrays
) -> None:
    table = inputs[0]
    weights = inputs[5]
    sums = outputs[1][thread]
    tile, centred, second, _, scales, _, _ = _allocate_scratch()
    for start in range(begin, end, TILE_SIZE):
        hidden = tile[: min(TILE_SIZE, end - start)]
        _apply_directed_first_layer(start, inputs[:5], hidden)
        finish_mlp(hidden, weights, centred, scales, second)
        for t in range(len(hidden)):
            normalised = load_row(centred, t) * scales[t]
            row = normalised * load_row(weights, GAIN_ROW) + load_row(weights, SHIFT_ROW)
            store_row(outputs[0], start + t, row)
            for k in range(table.shape[1]):
                add_to_row(sums, table[start + t, k], row)


@compile_helper
def _update_directed_range_backward(
    thread: int, begin: int, end: int, inputs: Arrays, outputs: Arrays
) -> None:
    table, encoded, state, _, _, weights = inputs[:6]
    transposed_first_weights, transposed_weights, d_new_state, d_sums = inputs[6:]
    d_encoded, d_state = outputs[:2]
    d_terms = outputs[2][thread]
    d_first_weights = outputs[3][thread]
    d_weights = outputs[4][thread]
    tile, centred, second, gradients, scales, _, _ = _allocate_scratch()
    for start in range(begin, end, TILE_SIZE):
        hidden = tile[: min(TILE_SIZE, end - start)]
        _apply_directed_first_layer(start, inputs[:5], hidden)
        finish_mlp(hidden, weights, centred, scales, second)
        for t in range(len(hidden)):
            gradient = load_row(d_new_state, start + t)
            for k in range(table.shape[1]):
                gradient = gradient + load_row(d_sums, table[start + t, k])
            store_row(gradients, t, gradient)
        finish_mlp_backward(
            gradients, hidden, weights, centred, scales, second, transposed_weights, d_weights
        )
        for t in range(len(hidden)):
            store_row(d_encoded, start + t, make_zero_row())
            store_row(d_state, start + t, make_zero_row())
            for k in range(table.shape[1]):
                add_to_row(d_terms, table[start + t, k], load_row(gradients, t))
        _backpropagate_versions(
            start,
            gradients[: len(hidden)],
            (encoded, state, transposed_first_weights),
            (d_encoded, d_state, d_first_weights),
        )


# There are six wrappers, since numba cannot cache one higher-order function.
_HELPER_FILES = [Path(__file__).with_name(name) for name in ("simd.py", "tiles.py")]
compile_parallel = compile_kernel(_HELPER_FILES, parallel=True)


@compile_parallel
def encode_triples(bounds: Indices, inputs: Arrays, outputs: Arrays) -> None:
    """Write the triples' encodings. Thread i processes the triples bounds[i]:bounds[i + 1]."""
    for thread in prange(len(bounds) - 1):
        _encode_range(np.int64(thread), bounds[thread], bounds[1:][thread], inputs, outputs)


@compile_parallel
def encode_triples_backward(bounds: Indices, inputs: Arrays, outputs: Arrays) -> None:
    """Add the gradients of `node_terms` and `weights` to the per-thread accumulators."""
    for thread in prange(len(bounds) - 1):
        end = bounds[1:][thread]
        _encode_range_backward(np.int64(thread), bounds[thread], end, inputs, outputs)


@compile_parallel
def update_triples(bounds: Indices, inputs: Arrays, outputs: Arrays) -> None:
    """Write the triples' new state, and accumulate it per thread, by node and by graph."""
    for thread in prange(len(bounds) - 1):
        _update_range(np.int64(thread), bounds[thread], bounds[1:][thread], inputs, outputs)


@compile_parallel
def update_triples_backward(bounds: Indices, inputs: Arrays, outputs: Arrays) -> None:
    """Write the gradients of the triples' encoding and state; accumulate the others per thread."""
    for thread in prange(len(bounds) - 1):
        end = bounds[1:][thread]
        _update_range_backward(np.int64(thread), bounds[thread], end, inputs, outputs)


@compile_parallel
def update_directed(bounds: Indices, inputs: Arrays, outputs: Arrays) -> None:
    """Write the directed triples' new state, and accumulate it per thread."""
    for thread in prange(len(bounds) - 1):
        end = bounds[1:][thread]
        _update_directed_range(np.int64(thread), bounds[thread], end, inputs, outputs)


@compile_parallel
def update_directed_backward(bounds: Indices, inputs: Arrays, outputs: Arrays) -> None:
    """Like `update_triples_backward`, for directed triples."""
    for thread in prange(len(bounds) - 1):
        end = bounds[1:][thread]
        _update_directed_range_backward(np.int64(thread), bounds[thread], end, inputs, outputs)
