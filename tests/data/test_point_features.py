"""The features that data modules attach to points, from images or from files."""

import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.stats import ks_2samp

from hnn_lightning.data import Custom, PascalVOC, Willow
from hnn_lightning.data.willow import read_object
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.descriptors import extract_descriptors
from hnn_lightning.features.images import read_image
from tests.support.trees import write_photos, write_voc


def test_descriptors_depend_only_on_position(generated_data, tiny_backbone):
    """A crop around the landmarks, for example, would reveal which points are outliers."""
    settings = {"data_dir": generated_data, "test_pairs": 2, "outliers": 4, "source_outliers": 3}
    backbone = Backbone(**tiny_backbone)
    pairs = Willow(backbone=backbone, **settings).loaded_test_pairs
    for pair, geometric_pair in zip(pairs, Willow(**settings).loaded_test_pairs, strict=True):
        assert pair.sizes == (13, 14)
        np.testing.assert_array_equal(pair.truth, geometric_pair.truth)
        for point_set in pair.sets:
            for row, actual in enumerate(point_set.features):
                (expected,) = extract_descriptors(point_set.select([row]), backbone).features
                np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_descriptors_survive_rotation_and_augmentation(generated_data, tiny_backbone):
    backbone = Backbone(**tiny_backbone)
    train = {"rotation": 180, "outliers": (0, 0), "classes": "Car", "augment": {"rotation": 9}}
    data = Willow(data_dir=generated_data, backbone=backbone, train=train)
    assert data.feature_size == 48
    pair = data.draw_training_pair(0)
    paths = [generated_data / f"WILLOW-ObjectClass/Car/{name}.mat" for name in pair.names]
    source, target = (extract_descriptors(read_object(path), backbone) for path in paths)
    rows = [np.abs(source.features - row).sum(axis=1).argmin() for row in pair.source_set.features]
    np.testing.assert_allclose(pair.target_set.features[pair.truth], target.features[rows])


def test_outlier_features_have_the_inlier_distribution(tmp_path):
    rng = np.random.default_rng(0)
    header = "x,y,light,kind"
    for index in range(6):
        points = rng.normal(size=(40, 2))
        intensities = rng.gamma(3, 10**index, 40)  # each file has another scale
        table = np.column_stack([points, intensities, rng.integers(0, 3, 40)])
        np.savetxt(tmp_path / f"{index}.csv", table, delimiter=",", header=header, comments="")
    settings = {"by_row": True, "features": "light,kind", "test_share": 1}
    inlier_ranks = []
    outlier_ranks = []
    for pair in Custom(folder=tmp_path, outliers=10, test_pairs=40, **settings).test_pairs():
        intensities, class_ids = pair.target_set.features.T
        assert len(np.unique(intensities)) == 50
        assert set(class_ids) <= {0, 1, 2}
        ranks = intensities.argsort().argsort()
        inlier_ranks.extend(ranks[pair.truth])
        outlier_ranks.extend(np.delete(ranks, pair.truth))
    assert ks_2samp(inlier_ranks, outlier_ranks).statistic < 0.08


def test_custom_finds_exactly_one_image_per_file(tmp_path, tiny_backbone):
    directory = write_photos(tmp_path / "photos")

    def make_data(**settings):
        return Custom(folder=directory, backbone=Backbone(**tiny_backbone), **settings)

    (directory / "photo0.png").rename(directory / "PHOTO0.PNG")
    assert len(make_data().images()) == 8
    assert set(make_data().images()) < set(make_data().files())
    with pytest.raises(ValueError, match="would replace the data set's own"):
        make_data(features="red:blue").check_settings()
    shutil.copy(directory / "photo1.png", directory / "photo1.jpg")
    with pytest.raises(ValueError, match=r"photo1\.csv has two images"):
        make_data().files()
    (directory / "photo1.png").unlink()
    (directory / "photo2.png").unlink()
    with pytest.raises(ValueError, match=r"photo2\.csv has no image"):
        make_data().files()


def test_pascal_voc_crops_images_to_bounding_box(tmp_path, tiny_backbone):
    data = PascalVOC(data_dir=write_voc(tmp_path), backbone=Backbone(**tiny_backbone), test_pairs=1)
    (tmp_path / "PascalVOC/JPEGImages").mkdir()
    with pytest.raises(ValueError, match=r"missing, such as .*one\.jpg"):
        data.files()
    # The red and green channels are twice each pixel's x and y.
    ramp = np.dstack([*2 * np.indices((128, 128))[::-1], np.zeros((128, 128))]).astype(np.uint8)
    Image.fromarray(ramp).save(tmp_path / "PascalVOC/JPEGImages/one.jpg", quality=100)
    assert data.files()[-1].name == "one.jpg"
    source = data.loaded_test_pairs[0].source_set
    x, y = source.points.clip(0, 255).round().astype(int).T
    expected = 2 * (np.c_[x, y] / 256 * (100, 50) + (10, 20))
    np.testing.assert_allclose(np.asarray(read_image(source.image))[y, x, :2], expected, atol=4)
    assert source.features.shape == (len(x), 48)
