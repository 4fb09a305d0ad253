"""Points without a name reach the matcher, and count in no loss or score."""

import numpy as np
import pytest
import torch

from hnn_lightning.core.metrics import Prediction
from hnn_lightning.core.pairs import UNKNOWN, PointPair
from hnn_lightning.data import Custom
from hnn_lightning.errors import UserError
from hnn_lightning.matchers.pretrained.matcher import Pretrained
from hnn_lightning.models.factored import Factored
from hnn_lightning.training.batch import TrainingBatch
from hnn_lightning.training.losses import LOSSES
from tests.support.networks import make_seeded_network
from tests.support.trees import write_specimens


@pytest.fixture
def specimen_directory(tmp_path):
    return write_specimens(tmp_path)


def test_truth_is_known_only_for_points_named_in_both_files(specimen_directory):
    data = Custom(folder=specimen_directory, test_pairs="all")
    objects = {
        point_set.name: point_set for point_set in data.read_objects(training=False)["custom"]
    }

    def get_landmark_names(point_set):
        original = objects[point_set.name]
        rows = map(original.points.tolist().index, point_set.points.tolist())
        return [original.landmarks[row] for row in rows]

    pairs = data.test_pairs()
    assert data.dimensions == 3
    assert len({pair.names for pair in pairs}) == len(pairs) == 12
    for pair in pairs:
        assert pair.sizes == (12, 12)
        assert not pair.assumptions.match_all
        source_names, target_names = map(get_landmark_names, pair.sets)
        target_rows = {name: row for row, name in enumerate(target_names) if name}
        expected = [target_rows.get(name, UNKNOWN) for name in source_names]
        assert pair.truth.tolist() == expected
        assert UNKNOWN in expected


def test_metrics_ignore_unknown_points():
    pair = PointPair.of(np.eye(4, 2), np.eye(4, 2), np.array([0, UNKNOWN, UNKNOWN, -1]))
    for matching, precision in ([0, 1, 2, -1], 1), ([0, -1, -1, -1], 1), ([0, 1, 2, 3], 0.5):
        prediction = Prediction(pair, np.array(matching), 0, np.ones(4))
        assert (prediction.recall, prediction.precision) == (1, precision)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("sizes", [(6, 8), (8, 6)])
def test_losses_ignore_unknown_points(loss, sizes):
    rng = np.random.default_rng(0)
    truth = np.full(sizes[0], UNKNOWN)
    truth[:3] = 0, 1, 2
    pair = PointPair.of(*(rng.normal(size=(n, 3)) for n in sizes), truth)
    batch = TrainingBatch.from_pairs(make_seeded_network(Factored, dimensions=3), [pair])
    logits = torch.randn(1, 1, 6, 8, requires_grad=True)
    LOSSES[loss](logits, batch.truth, batch.mask).backward()
    assert logits.grad[0, 0].any(dim=1).tolist() == [True] * 3 + [False] * 3
    network = make_seeded_network(Pretrained, dimensions=3, width=8, pair_channels=4)
    assert network.loss(*TrainingBatch.from_pairs(network, [pair]), LOSSES[loss]).isfinite()


def test_group_pairs_reuse_sets_and_are_cycle_consistent(specimen_directory):
    data = Custom(folder=specimen_directory, sets=3, test_pairs=4, outliers=1, rotation=180)
    pairs = data.test_pairs()
    assert len(pairs) == 6
    assert not pairs[0].assumptions.upright
    pair_ab, pair_ac, pair_bc = pairs[:3]
    assert pair_ab.source is pair_ac.source
    assert pair_ab.target is pair_bc.source
    assert pair_ab.sizes == (13, 13)
    is_in_all = (pair_ab.truth >= 0) & (pair_ac.truth >= 0)
    assert is_in_all.sum() > 3
    np.testing.assert_array_equal(pair_bc.truth[pair_ab.truth[is_in_all]], pair_ac.truth[is_in_all])
    assert (pair_ab.truth == -1).sum() == 1
    with pytest.raises(UserError, match="has only 4 objects"):
        Custom(folder=specimen_directory, sets=5).test_pairs()


def test_custom_accepts_planar_3d_file_and_refuses_2d_file(specimen_directory):
    path = specimen_directory / "test" / "flat.csv"
    path.write_text("name,x,y,z\np0,0,0,5\np1,1,0,5\np2,0,2,5\np3,3,1,5")
    objects = Custom(folder=specimen_directory).read_objects(training=False)["custom"]
    assert {point_set.points.shape[1] for point_set in objects} == {3}
    path.write_text("name,x,y\np0,0,0\np1,1,0\np2,0,2\np3,3,1")
    with pytest.raises(UserError, match=r"has 3-D points and .*flat\.csv has 2-D"):
        Custom(folder=specimen_directory).files()
