"""The networks, as plain torch modules, and their weights file."""

from typing import TYPE_CHECKING

from hnn_lightning.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from hnn_lightning.models.factored import Factored
    from hnn_lightning.models.hnn import HNN
    from hnn_lightning.models.transformer import Transformer

__all__ = ["HNN", "Factored", "Transformer"]
__getattr__ = make_lazy_getattr(__name__, HNN="hnn", Factored="factored", Transformer="transformer")
