"""SPair-71k and Pascal VOC: splits, protocols, labels, mirror images and cached descriptors."""

import shutil

import numpy as np
import pytest

from hnn_lightning.data import Custom, PascalVOC, SPair71k, spair71k
from hnn_lightning.errors import UserError
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.descriptors import extract_descriptors
from hnn_lightning.features.images import read_image
from tests.support.server import serve_http
from tests.support.trees import write_custom, write_spair


@pytest.mark.parametrize(("split", "list_name"), [("test", "test"), ("validation", "val")])
def test_spair_tests_on_listed_pairs_in_order(generated_data, split, list_name):
    lines = (generated_data / f"SPair-71k/Layout/large/{list_name}.txt").read_text().split()
    pairs = SPair71k(data_dir=generated_data, split=split, protocol="unfiltered").test_pairs()
    assert ["000001-{}-{}:{}".format(*pair.names, pair.category) for pair in pairs] == lines
    assert not any(pair.assumptions.match_all for pair in pairs)
    # Objects 2 and 3 have only one keypoint in common.
    common_pairs = SPair71k(data_dir=generated_data, split=split).test_pairs()
    assert len(common_pairs) == len(lines) - 4
    assert all(pair.assumptions.match_all and (pair.truth >= 0).all() for pair in common_pairs)


def test_only_training_pairs_have_labels_which_agree_with_truth(generated_data):
    train = {"unfiltered": 0.5, "source_outliers": (0, 1), "mirror_up_to": 8}
    data = SPair71k(data_dir=generated_data, train=train | {"validation_pairs": 9})
    pairs = [data.draw_training_pair(index) for index in range(30)]
    assert {pair.assumptions.match_all for pair in pairs} == {True, False}
    for pair in pairs:
        is_match = pair.source_set.labels[:, None] == pair.target_set.labels
        assert (pair.truth == np.where(is_match.any(1), is_match.argmax(1), -1)).all()
        assert pair.source_set.labels.max() < data.label_count == 16
        assert all(name.startswith("trn") for name in pair.names)
    assert all(pair.names[0].startswith("val") for pair in data.validation_pairs())
    for pair in data.validation_pairs() + data.test_pairs():
        assert all(item.labels is None and item.landmarks is None for item in pair.sets)


def test_mirror_image_has_flipped_pixels_and_exchanged_names(generated_data):
    data = SPair71k(data_dir=generated_data, train={"mirror_up_to": 5})
    original, *_, mirrored = objects = data._training_pools[0].objects
    assert len(objects) == 5
    assert mirrored.landmarks == tuple("10325476")
    colours = []
    for point_set in original, mirrored:
        x, y = (point_set.points + 1e-3 * np.sign(point_set.points - 127.5)).round().astype(int).T
        colours.append(np.asarray(read_image(point_set.image))[y.clip(0, 255), x.clip(0, 255)])
    np.testing.assert_array_equal(*colours)
    assert PascalVOC().get_mirrored_name("sofa", "Handle_Left_Junction") == "Handle_Right_Junction"
    assert PascalVOC().get_mirrored_name("dog", "R_B_Paw") == "L_B_Paw"


def test_augmented_pair_keeps_image_and_pixel_coordinates(generated_data):
    train = {"rotation": 90, "augment": {"rotation": 20, "mirror": 1}}
    data = SPair71k(data_dir=generated_data, train=train)
    pair = data.draw_training_pair(0)
    objects = {item.name: item for item in data.read_objects(training=True)[pair.category]}
    for point_set in pair.sets:
        original = objects[point_set.name]
        rows = [original.landmarks.index(str(label % 8)) for label in point_set.labels]
        assert point_set.image == original.image
        np.testing.assert_array_equal(point_set.pixel_coordinates, original.points[rows])
        assert not np.allclose(point_set.points, original.points[rows])


def test_cache_holds_landmarks_descriptors_unless_there_are_outliers(
    generated_data, tiny_backbone, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    backbone = Backbone(**tiny_backbone, layer=[0, -1], class_token=True)

    def count_cached_grids(data):
        data.cache_descriptors("cpu")
        assert data.feature_size == data.loaded_test_pairs[0].source_set.features.shape[1] == 144
        return sum("grid" in np.load(path).dtype.names for path in tmp_path.rglob("*.npy"))

    data = SPair71k(data_dir=generated_data, backbone=backbone)
    assert count_cached_grids(data) == 0
    assert count_cached_grids(SPair71k(data_dir=generated_data, backbone=backbone, outliers=1)) == 8
    source = data.loaded_test_pairs[0].source_set
    expected = extract_descriptors(source, backbone).features
    np.testing.assert_allclose(source.features, expected, atol=2e-3)
    np.testing.assert_allclose(expected[:, 96:], expected[[0] * len(expected), 96:])
    last_layer = extract_descriptors(source, Backbone(**tiny_backbone)).features
    np.testing.assert_allclose(expected[:, 48:96], last_layer)


def test_custom_protocol_selects_points_and_partial_default(tmp_path):
    directory = write_custom(tmp_path / "points", missing=2)
    for protocol, is_partial in ("intersection", False), ("unfiltered", True), (None, False):
        data = Custom(folder=directory, protocol=protocol, test_pairs=20)
        sizes = {pair.sizes for pair in [*data.test_pairs(), data.draw_training_pair(0)]}
        assert (sizes == {(7, 7)}) == (protocol != "intersection")
        assert data.is_partial == is_partial


def test_spair_download_verifies_annotations(generated_data, tmp_path, monkeypatch):
    archive = tmp_path / "archive.tar.gz"
    shutil.make_archive(tmp_path / "archive", "gztar", generated_data, "SPair-71k")
    bodies = [archive.read_bytes(), archive.read_bytes(), b"<html>"]
    data = SPair71k(data_dir=tmp_path / "data")
    with serve_http(lambda _: (200, bodies[-1], len(bodies.pop()))) as server_url:
        monkeypatch.setenv("HNN_DATA_MIRROR", server_url)
        for message in "cannot read SPair-71k.tar.gz", "have the digest":
            with pytest.raises(UserError, match=message):
                data.prepare_data()
            assert not (tmp_path / "data/SPair-71k").exists()
        digest = spair71k.hash_annotations(generated_data / "SPair-71k")
        monkeypatch.setattr(spair71k, "ANNOTATION_DIGEST", digest)
        data.prepare_data()
    assert len(data.test_pairs()) == 18


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("Layout/large/val.txt", "1-a-b", "expected NUMBER-SOURCE-TARGET:CLASS, got '1-a-b'"),
        ("Layout/large/val.txt", "", "val.txt: it lists no pairs"),
        ("Layout/large/test.txt", "1-a-b:cat", "cannot read .*a.json"),
        ("ImageAnnotation/cat/trn_0.json", '{"kps": {}}', "trn_0.json: 'bndbox' is missing"),
        (
            "ImageAnnotation/cat/trn_0.json",
            '{"kps": {"0": [1, 1]}, "bndbox": [0, 0, 0, 5]}',
            "not empty",
        ),
    ],
)
def test_spair_names_a_damaged_file(tmp_path, path, content, message):
    (write_spair(tmp_path) / "SPair-71k" / path).write_text(content)
    with pytest.raises(UserError, match=message):
        SPair71k(data_dir=tmp_path).files()


def test_spair_has_published_sizes_and_digest(real_data):
    spair71k.verify_annotations(real_data / "SPair-71k")
    for split, pair_count in ("training", 53_340), ("held-out", 5_384), ("test", 12_234):
        pair_names = spair71k.read_pair_names(real_data / "SPair-71k", split)
        assert sum(map(len, pair_names.values())) == pair_count
