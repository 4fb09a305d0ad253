"""The layers of an MLP and their gradients, on a tile of rows that stays in the L1 cache.

An MLP's `weights` are one table of WIDTH columns: the second layer's matrix (one row per input),
its bias, and the LayerNorm's gain and shift. Gradients are added to a table of the same layout.
A name `d_x` is the gradient of the loss with respect to `x`.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hnn_lightning.models.fused.simd import (
    WIDTH,
    add_to_row,
    load_row,
    make_zero_row,
    select_positive,
    store_row,
    sum_lanes,
)

Floats = NDArray[np.float32]

TILE_SIZE = 64  # rows
BIAS_ROW = WIDTH  # in `weights`, as are the next two
GAIN_ROW = WIDTH + 1
SHIFT_ROW = WIDTH + 2
INVERSE_WIDTH = np.float32(1 / WIDTH)
NORM_EPSILON = np.float32(1e-5)  # the default of nn.LayerNorm

# The fastmath flags that assume finite values are omitted, so that a NaN reaches the loss.
compile_helper = njit(
    fastmath={"contract", "reassoc", "arcp"}, error_model="numpy", no_cpython_wrapper=True
)


@compile_helper
def add_product(rows: Floats, matrix: Floats, out: Floats) -> None:
    """Add rows @ matrix to `out`.

    Four independent accumulators hide the FMA latency. The last row may be computed repeatedly.
    """
    last = len(rows) - 1
    for a in range(0, len(rows), 4):
        b = min(a + 1, last)
        c = min(a + 2, last)
        d = min(a + 3, last)
        sum_a = load_row(out, a)
        sum_b = load_row(out, b)
        sum_c = load_row(out, c)
        sum_d = load_row(out, d)
        for k in range(WIDTH):
            weights = load_row(matrix, k)
            sum_a = sum_a + weights * rows[a, k]
            sum_b = sum_b + weights * rows[b, k]
            sum_c = sum_c + weights * rows[c, k]
            sum_d = sum_d + weights * rows[d, k]
        store_row(out, a, sum_a)
        store_row(out, b, sum_b)
        store_row(out, c, sum_c)
        store_row(out, d, sum_d)


@compile_helper
def add_outer_product(rows: Floats, gradients: Floats, out: Floats) -> None:
    """Add rows.T @ gradients to the first WIDTH rows of `out`."""
    for k in range(0, WIDTH, 4):
        sum_a = sum_b = sum_c = sum_d = make_zero_row()
        for t in range(len(rows)):
            gradient = load_row(gradients, t)
            sum_a = sum_a + gradient * rows[t, k]
            sum_b = sum_b + gradient * rows[t, k + 1]
            sum_c = sum_c + gradient * rows[t, k + 2]
            sum_d = sum_d + gradient * rows[t, k + 3]
        add_to_row(out, k, sum_a)
        add_to_row(out, k + 1, sum_b)
        add_to_row(out, k + 2, sum_c)
        add_to_row(out, k + 3, sum_d)


@compile_helper
def apply_exp(values: Floats) -> None:
    """Apply exp in place to values <= 0, to float32's precision. Unlike libm's, it vectorises."""
    f32 = np.float32
    for t in range(len(values)):
        # Range reduction: exp(x) = 2**exponent * exp(r), with a Taylor series for exp(r).
        x = max(values[t], f32(-60))
        exponent = np.floor(x * f32(1.442695041) + f32(0.5))
        r = x - exponent * f32(0.6931471806)
        series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
        series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
        values[t] = series * np.int32((np.int32(exponent) + 127) << 23).view(np.float32)


@compile_helper
def finish_mlp(
    hidden: Floats, weights: Floats, centred: Floats, scales: Floats, second: Floats
) -> None:
    """Apply the layers after the first linear one, whose output is in `hidden`.

    This leaves the first layer's activations in `hidden`, and the second layer's pre-activations
    in `second`. The MLP's output is centred * scales * gain + shift.
    """
    for t in range(len(hidden)):
        store_row(hidden, t, select_positive(load_row(hidden, t), load_row(hidden, t)))
        store_row(second, t, load_row(weights, BIAS_ROW))
    add_product(hidden, weights, second)
    for t in range(len(hidden)):
        activations = select_positive(load_row(second, t), load_row(second, t))
        store_row(centred, t, activations - sum_lanes(activations) * INVERSE_WIDTH)
    for t in range(len(hidden)):
        scales[t] = sum_lanes(load_row(centred, t) * load_row(centred, t))
    for t in range(len(hidden)):
        scales[t] = np.float32(1) / np.sqrt(scales[t] * INVERSE_WIDTH + NORM_EPSILON)


@compile_helper
def finish_mlp_backward(
    gradients: Floats,
    hidden: Floats,
    weights: Floats,
    centred: Floats,
    scales: Floats,
    second: Floats,
    transposed_weights: Floats,
    d_weights: Floats,
) -> None:
    """Backpropagate `gradients` in place, from the MLP's output to its first linear layer's.

    The later layers' gradients are added to `d_weights`, and `second` is overwritten.
    """
    d_bias = d_gain = d_shift = make_zero_row()
    for t in range(len(hidden)):
        gradient = load_row(gradients, t)
        normalised = load_row(centred, t) * scales[t]
        d_gain = d_gain + gradient * normalised
        d_shift = d_shift + gradient
        gradient = gradient * load_row(weights, GAIN_ROW)
        projection = normalised * sum_lanes(gradient * normalised) + sum_lanes(gradient)
        gradient = gradient - projection * INVERSE_WIDTH
        gradient = select_positive(load_row(second, t), gradient * scales[t])
        d_bias = d_bias + gradient
        store_row(second, t, gradient)
        store_row(gradients, t, make_zero_row())
    add_to_row(d_weights, BIAS_ROW, d_bias)
    add_to_row(d_weights, GAIN_ROW, d_gain)
    add_to_row(d_weights, SHIFT_ROW, d_shift)
    add_outer_product(hidden, second, d_weights)
    add_product(second[: len(hidden)], transposed_weights, gradients)
    for t in range(len(hidden)):
        store_row(gradients, t, select_positive(load_row(hidden, t), load_row(gradients, t)))
