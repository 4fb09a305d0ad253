import numpy as np
import pytest
from pytorch_lightning import Trainer

from hnn_lightning import MatchingModule, match
from hnn_lightning.data import Synthetic
from hnn_lightning.models import Factored
from hnn_lightning.models.weights import save_weights

POINTS = np.random.default_rng(0).normal(size=(10, 2))


def train_weights(path, frame):
    network = Factored(core_steps=1, width=4, frame=frame)
    trainer = Trainer(max_steps=1, limit_val_batches=0, accelerator="cpu", barebones=True)
    trainer.fit(MatchingModule(network), Synthetic(batch_size=2))
    save_weights(path, network)
    return path


@pytest.fixture(scope="module")
def raw_weights(tmp_path_factory):
    return train_weights(tmp_path_factory.mktemp("raw") / "weights.safetensors", "raw")


@pytest.mark.parametrize(("scale", "offset"), [(100, 300), (100, 0), (1, 300), (0.01, 0)])
def test_match_rejects_coordinates_outside_training_range(raw_weights, scale, offset):
    with pytest.raises(ValueError, match=r"frame=raw on point sets of RMS radius .* got radius"):
        match(POINTS, scale * POINTS + offset, raw_weights)


def test_match_accepts_coordinates_scaled_to_training_range(raw_weights):
    expected = match(POINTS, POINTS[::-1], raw_weights)
    actual = match(128 * POINTS, 128 * POINTS[::-1], raw_weights, coordinate_scale=1 / 128)
    np.testing.assert_array_equal(actual.soft, expected.soft)


def test_normalising_network_accepts_any_coordinates(tmp_path):
    weights = train_weights(tmp_path / "weights.safetensors", "separate")
    expected = match(POINTS, POINTS[::-1], weights)
    actual = match(100 * POINTS + 300, 100 * POINTS[::-1] + 300, weights)
    np.testing.assert_allclose(actual.soft, expected.soft, atol=1e-5)
