"""The form of every update function in the paper's network."""

from torch import nn


def mlp(inputs: int, width: int) -> nn.Sequential:
    """Return two linear layers of `width` outputs, each with a ReLU, and then a LayerNorm."""
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.LayerNorm(width)
    )
