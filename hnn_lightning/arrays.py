"""Type aliases for NumPy arrays, and the conversion of a caller's values to one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hnn_lightning.errors import UserError

Reals = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Points = Reals  # (n, d), one point per row


def as_reals(values: Any, name: str) -> Reals:
    """Copy a list, array or tensor of any shape to float64. Masked entries become NaN.

    Raises a UserError that names the parameter `name` if the values are ragged or not real.
    """
    try:
        if hasattr(values, "is_complex"):  # detects a tensor without importing torch
            values = values.detach().cpu()
            values = values.numpy() if values.is_complex() else values.double().numpy()
        if np.iscomplexobj(values):
            raise TypeError("got complex values")
        return np.ma.filled(np.ma.array(values, dtype=float, order="C", copy=True), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(
            f"{name} must be an array of real numbers of a regular shape: {error}"
        ) from None
