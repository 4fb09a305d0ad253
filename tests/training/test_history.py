import pytest
import torch
from pytorch_lightning import Callback, Trainer

from hnn_lightning import MatchingModule
from hnn_lightning.data import Synthetic
from hnn_lightning.models import Factored
from hnn_lightning.training.history import History

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

ROW_INTERVAL = 6  # steps


class NanInjector(Callback):
    """Sets the decoder's weights to NaN after the batch at `batch_index`."""

    def __init__(self, batch_index):
        self.batch_index = batch_index

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_index):
        if batch_index == self.batch_index:
            with torch.no_grad():
                module.network.decoder.weight.fill_(torch.nan)


@pytest.mark.parametrize(
    ("batch_index", "batches_per_step", "message"),
    [
        (1, 1, "the loss is NaN or infinite at step 3;"),
        (7, 1, "the loss is NaN or infinite at step 9;"),
        (3, 2, "the loss is NaN or infinite at step 3;"),
        (4, 2, "the loss is NaN or infinite at step 3;"),
        (5, 1, "a weight is NaN or infinite after step 6;"),
    ],
)
def test_history_names_first_non_finite_step(batch_index, batches_per_step, message, tmp_path):
    trainer = Trainer(
        accelerator="cpu",
        max_steps=2 * ROW_INTERVAL,
        accumulate_grad_batches=batches_per_step,
        limit_val_batches=0,
        callbacks=[NanInjector(batch_index), History(ROW_INTERVAL, on_row=lambda row: None)],
        default_root_dir=tmp_path,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module = MatchingModule(Factored(core_steps=1, width=4))
    with pytest.raises(FloatingPointError, match=message):
        trainer.fit(module, Synthetic(batch_size=2))
    # Losses are read from the device only when a row is due.
    assert trainer.global_step % ROW_INTERVAL == 0
