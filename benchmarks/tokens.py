"""Feed the transformer's tokens to `factored` or `hnn`. docs/transformer.md has the command."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from hnn_lightning.core.appearance import METRIC_COUNT
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.models import HNN, Factored, Transformer
from hnn_lightning.models.network import Network
from hnn_lightning.models.unary import PairFeatures


class RefinedTransformer(Network):
    """A transformer whose logits are the unary terms of `refiner`, which adds its own to them."""

    def __init__(self, refiner: Literal["factored", "hnn"], label_count: int = 0) -> None:
        super().__init__()
        self.transformer = Transformer(core_steps=4, width=64, label_count=label_count)
        self.to_unary = nn.Linear(2, 2 * METRIC_COUNT)
        options: Any = {
            "coordinate_scale": 3.0,
            "feature_size": 1,
            "feature_width": 0,
            "feature_hiding": 0.0,
        }
        if refiner == "hnn":
            options |= {"triangles_per_point": 3, "neighbours_per_point": 3}
        self.refiner = HNN(**options) if refiner == "hnn" else Factored(**options)

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Any:
        """Return both networks' inputs. The refiner's features are placeholders."""
        placeholders = []
        for pair in pairs:
            source, target = (item._replace(features=item.points[:, :1] * 0) for item in pair.sets)
            placeholders.append(pair._replace(source_set=source, target_set=target))
        return self.transformer.prepare(pairs, training), self.refiner.prepare(
            placeholders, training
        )

    def forward(self, batch: Any) -> Tensor:
        """Return the refined logits of each step."""
        tokens, graph = batch
        logits = self.transformer(tokens)
        log_soft = logits[0].log_softmax(-1).clamp(min=-10)
        unary_terms = self.to_unary(torch.stack([log_soft / 4, 2 * log_soft.exp()], dim=-1))
        features = PairFeatures(unary_terms, unary_terms, unary_terms)
        is_hnn = isinstance(self.refiner, HNN)
        graph = graph._replace(features=features) if is_hnn else (*graph[:2], features)
        return logits + self.refiner(graph)

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes in the refiner."""
        return self.refiner.memory(n, m, training, on_cpu)
