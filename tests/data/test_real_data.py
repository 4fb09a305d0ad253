"""The published sizes, splits and checksums of the real data sets."""

import hashlib
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from hnn_lightning.data import House, PFPascal, Willow, keypointnet, pascal_voc
from hnn_lightning.errors import UserError


def test_willow_has_published_split(real_data):
    data = Willow(data_dir=real_data)
    assert list(map(len, data.read_objects(training=True).values())) == [20] * 5
    assert list(map(len, data.read_objects(training=False).values())) == [20, 30, 88, 20, 46]


def test_house_has_published_size(real_data):
    data = House(data_dir=real_data)
    assert np.shape(data.frames) == (111, 30, 2)
    assert len(data.test_pairs()) == 61


def test_pf_pascal_has_published_size(real_data):
    data = PFPascal(data_dir=real_data)
    pairs = data.test_pairs()
    assert len(pairs) == 299
    assert len({pair.category for pair in pairs}) == 20
    assert max(pair.sizes for pair in pairs) == data.largest_test_pair()


def test_pascal_voc_scales_keypoints_to_bounding_box(real_data):
    paths = sorted(real_data.glob("PascalVOC-samples/annotations/*/*.xml"))
    objects = [pascal_voc.read_object(path) for path in paths]
    assert len(objects) == 8
    assert any(not point_set.landmarks for point_set in objects)
    for path, point_set in zip(paths, objects, strict=True):
        assert point_set.points.shape == (path.read_text().count("<keypoint "), 2)
        annotation = ElementTree.parse(path)
        bounds = {key: float(value) for key, value in annotation.find("visible_bounds").items()}
        origin = bounds["xmin"], bounds["ymin"]
        pixel_points = point_set.points / 256 * (bounds["width"], bounds["height"]) + origin
        for name, (x, y) in zip(point_set.landmarks, pixel_points, strict=True):
            keypoint = annotation.find(f"keypoints/keypoint[@name='{name}']")
            assert (x, y) == pytest.approx((float(keypoint.get("x")), float(keypoint.get("y"))))


def test_pascal_voc_counts_missing_annotations(real_data, tmp_path):
    for split in pascal_voc.SPLITS:
        shutil.copytree(real_data / "PascalVOC" / split, tmp_path / "PascalVOC" / split)
    with pytest.raises(UserError, match="8702 of the data set's files are missing"):
        pascal_voc.PascalVOC(data_dir=tmp_path).files()


def test_keypointnet_has_official_split_and_checksums(real_data):
    data = keypointnet.KeypointNet(data_dir=real_data, test_pairs=50)
    checksums = [hashlib.md5(path.read_bytes()).hexdigest() for path in data.files()]
    assert checksums == [download.md5 for download in keypointnet.DOWNLOADS]
    training_names = {chair.name for chair in data.read_objects(training=True)["chair"]}
    test_names = {chair.name for chair in data.read_objects(training=False)["chair"]}
    validation_names = {name for pair in data.validation_pairs() for name in pair.names}
    assert len(training_names) > 600
    assert len(test_names) > 150
    assert training_names.isdisjoint(test_names)
    assert validation_names.isdisjoint(training_names | test_names)
    for pair in data.test_pairs():
        assert pair.source.shape[1] == 3
        assert pair.truth.min() == 0
