"""Data sets and models as a user would write them."""

import os
from pathlib import Path

import torch
from pytorch_lightning import Callback

from hnn_lightning.data.module import DataSettings, PairData
from hnn_lightning.data.synthetic import make_synthetic_pair
from hnn_lightning.models.factored import PaddedSet
from hnn_lightning.models.network import PADDING_LOGIT, Network


class SubsetSettings(DataSettings):
    subset: str = ""


class RotatedData(PairData):
    """Declares no assumptions. Its one input file, if any, depends on a setting."""

    Settings = SubsetSettings

    def files(self):
        return [Path(self.settings.data_dir, self.settings.subset)] if self.settings.subset else []

    def test_pairs(self):
        return [
            make_synthetic_pair(9, 0, 0, 1, self.test_rng(i), str(i), rotation=180)
            for i in range(8)
        ]

    def largest_test_pair(self):
        return 9, 9


class Nearest(Network):
    """Matches by distance, and prefers the dustbin to any point beyond the radius `reach`."""

    def __init__(self, columns=1):
        super().__init__()
        self.columns = columns
        self.reach = torch.nn.Parameter(torch.tensor(1.0))

    def prepare(self, pairs, training=False):
        return PaddedSet.of([p.source for p in pairs]), PaddedSet.of([p.target for p in pairs])

    def forward(self, batch):
        source, target = batch
        present = source.present[:, :, None] & target.present[:, None]
        logits = (-torch.cdist(source.points, target.points)).masked_fill(~present, PADDING_LOGIT)
        dustbin = -self.reach.expand(*logits.shape[:2], self.columns)
        return torch.cat([logits, dustbin], dim=-1)[None]

    def memory(self, n, m, training, on_cpu):
        return 100 * n * m


class Encoded(Nearest):
    """Has a nested encoder, dropout, a loss and a metric of its own."""

    def __init__(self, encoder, penalty=0.01):
        super().__init__()
        self.encoder = encoder
        self.penalty = penalty
        self.dropout = torch.nn.Dropout(0.1)

    def forward(self, batch):
        source, target = (s._replace(points=self.dropout(self.encoder(s.points))) for s in batch)
        self.add_loss("penalty", self.penalty * source.points.square().mean())
        self.log("points", source.present.sum(1).float().mean())
        return super().forward((source, target))


class Tied(Encoded):
    def __init__(self, encoder):
        super().__init__(encoder)
        self.decoder = torch.nn.Linear(2, 4)
        self.decoder.weight = encoder.weight


class Debugged(Nearest):
    def forward(self, batch):
        if self.training and not hasattr(self, "answer"):
            self.answer = 6 * 7
            breakpoint()
        return super().forward(batch)


class Crash(Callback):
    """Ends the job before the batch that CRASH_AT counts, or with "end" after the last."""

    def on_train_batch_start(self, trainer, *_):
        if os.environ.get("CRASH_AT") == str(trainer.fit_loop.total_batch_idx):
            raise RuntimeError("a planted crash")

    def on_train_end(self, *_):
        if os.environ.get("CRASH_AT") == "end":
            raise RuntimeError("a planted crash")


class CountPairs(Callback):
    def on_test_batch_end(self, trainer, module, outputs, *_):
        module.log("test/pairs", float(len(outputs)), reduce_fx="sum", batch_size=1)


class AnyKeywords(torch.optim.SGD):
    def __init__(self, parameters, **keywords):
        super().__init__(parameters, **keywords)
