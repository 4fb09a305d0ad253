"""The data sets, each a LightningDataModule of point pairs."""

from typing import TYPE_CHECKING

from hnn_lightning.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from hnn_lightning.data.custom import Custom
    from hnn_lightning.data.house import House
    from hnn_lightning.data.hypergraphs import Hypergraphs
    from hnn_lightning.data.keypointnet import KeypointNet
    from hnn_lightning.data.pascal_voc import PascalVOC
    from hnn_lightning.data.pf_pascal import PFPascal
    from hnn_lightning.data.shapes import Shapes
    from hnn_lightning.data.spair71k import SPair71k
    from hnn_lightning.data.synthetic import Synthetic
    from hnn_lightning.data.willow import Willow

__all__ = [
    "Custom",
    "House",
    "Hypergraphs",
    "KeypointNet",
    "PFPascal",
    "PascalVOC",
    "SPair71k",
    "Shapes",
    "Synthetic",
    "Willow",
]
__getattr__ = make_lazy_getattr(
    __name__,
    Custom="custom",
    House="house",
    Hypergraphs="hypergraphs",
    KeypointNet="keypointnet",
    PFPascal="pf_pascal",
    PascalVOC="pascal_voc",
    SPair71k="spair71k",
    Shapes="shapes",
    Synthetic="synthetic",
    Willow="willow",
)
