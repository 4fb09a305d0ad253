"""The pairs that each data module yields, on generated files."""

import shutil

import numpy as np
import pytest
import scipy.io

from hnn_lightning.data import House, PascalVOC, PFPascal, Synthetic, Willow
from hnn_lightning.data.willow import detect_sift_points
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.scale import compute_rms_radius
from tests.support.pairs import get_coordinates

TEST_PAIR_COUNTS = {Synthetic: 30, Willow: 6, PascalVOC: 3}
TRAINABLE_CLASSES = [Synthetic, House, Willow, PascalVOC]
ALL_CLASSES = [*TRAINABLE_CLASSES, PFPascal]


@pytest.fixture
def make_data(generated_data):
    def make_data(data_class, **settings):
        defaults = {"data_dir": generated_data}
        if data_class in TEST_PAIR_COUNTS:
            defaults["test_pairs"] = TEST_PAIR_COUNTS[data_class]
        return data_class(**defaults | settings)

    return make_data


def collect_object_keys(pairs):
    return {(pair.category, name) for pair in pairs for name in pair.names}


def are_equal(first, second):
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True


def sort_target_inliers(pair):
    """Return the target's inliers in an order that does not depend on the shuffling."""
    return pair.target[pair.truth[np.lexsort(pair.source.T)]]


@pytest.mark.parametrize("data_class", ALL_CLASSES)
def test_truth_indexes_shuffled_target(make_data, data_class):
    data = make_data(data_class, outliers=2)
    pairs = data.test_pairs()
    for pair in pairs:
        assert len(pair.target) == len(pair.source) + 2
        assert np.less_equal(pair.sizes, data.largest_test_pair()).all()
        assert np.corrcoef(pair.source.ravel(), pair.target[pair.truth].ravel())[0, 1] > 0.95
    assert np.mean([(pair.truth == np.arange(len(pair.truth))).mean() for pair in pairs]) < 0.3


@pytest.mark.parametrize("data_class", ALL_CLASSES)
def test_test_pairs_depend_only_on_test_seed(make_data, data_class):
    pairs = make_data(data_class, seed=0).test_pairs()
    assert are_equal(pairs, make_data(data_class, seed=1).test_pairs())
    assert not are_equal(pairs, make_data(data_class, test_seed=1).test_pairs())


@pytest.mark.parametrize("data_class", ALL_CLASSES)
def test_noise_has_documented_unit(make_data, data_class):
    clean_pairs = make_data(data_class, noise=0).test_pairs()
    noisy_pairs = make_data(data_class, noise=0.02).test_pairs()
    errors = []
    for clean_pair, noisy_pair in zip(clean_pairs, noisy_pairs, strict=True):
        clean_points = sort_target_inliers(clean_pair)
        unit = 1 if data_class is Synthetic else compute_rms_radius(clean_points)
        errors.extend((sort_target_inliers(noisy_pair) - clean_points) / unit)
    assert np.std(errors) == pytest.approx(0.02, rel=0.25)


@pytest.mark.parametrize("data_class", [Willow, PascalVOC, House, PFPascal])
def test_source_outliers_apply_to_both_sets(generated_data, data_class):
    settings = {"test_pairs": 1} if data_class in TEST_PAIR_COUNTS else {}
    data = data_class(data_dir=generated_data, outliers=3, source_outliers="same", **settings)
    for pair in data.test_pairs():
        is_inlier = pair.truth >= 0
        assert pair.sizes == (is_inlier.sum() + 3,) * 2
        assert not pair.assumptions.match_all
        assert np.less_equal(pair.sizes, data.largest_test_pair()).all()
        offsets = pair.target[pair.truth[is_inlier]] - pair.source[is_inlier]
        assert offsets.std(axis=0).max() < 0.2 * pair.source.std(axis=0).max()


@pytest.mark.parametrize("data_class", TRAINABLE_CLASSES)
def test_training_pair_depends_only_on_seed_and_index(make_data, data_class):
    data = make_data(data_class)
    other_condition = make_data(data_class, outliers=3, noise=0.3, test_seed=5)
    stream = [data.draw_training_pair(index) for index in range(5)]
    reversed_stream = [other_condition.draw_training_pair(index) for index in reversed(range(5))]
    assert are_equal(stream[::-1], reversed_stream)
    assert are_equal(data.validation_pairs(), other_condition.validation_pairs())
    assert not are_equal(stream[0], make_data(data_class, seed=1).draw_training_pair(0))
    assert all(np.less_equal(pair.sizes, data.largest_training_pair()).all() for pair in stream)


@pytest.mark.parametrize("data_class", [Willow, PascalVOC])
def test_splits_are_disjoint(make_data, data_class):
    tuning_data = make_data(data_class, split="validation")
    training_keys = collect_object_keys(map(tuning_data.draw_training_pair, range(300)))
    held_out_keys = collect_object_keys(tuning_data.validation_pairs() + tuning_data.test_pairs())
    assert training_keys.isdisjoint(held_out_keys)
    data = make_data(data_class)
    validation_keys = collect_object_keys(data.validation_pairs())
    test_keys = collect_object_keys(data.test_pairs())
    assert test_keys.isdisjoint(training_keys | held_out_keys | validation_keys)


def test_class_selection_does_not_change_pairs(make_data):
    settings = {"test_pairs": 3, "outliers": 2}
    all_pairs = make_data(Willow, **settings).test_pairs()
    expected_pairs = [pair for pair in all_pairs if pair.category == "Face"]
    data = make_data(Willow, classes="face", train={"classes": ["Duck", "Car"]}, **settings)
    for actual, expected in zip(data.test_pairs(), expected_pairs, strict=True):
        np.testing.assert_array_equal(actual.target, expected.target)
    training_pairs = [*map(data.draw_training_pair, range(20)), *data.validation_pairs()]
    assert {pair.category for pair in training_pairs} == {"Car", "Duck"}
    message = r"train\.classes names the unknown class Ducks; did you mean Duck"
    with pytest.raises(ValueError, match=message):
        make_data(Willow, train={"classes": "Ducks"}, **settings).check_settings()


def test_loaders_yield_lists_of_pairs_by_default(make_data):
    data = make_data(Synthetic, batch_size=1)
    assert are_equal(next(iter(data.train_dataloader())), [data.draw_training_pair(0)])
    assert are_equal([pair for (pair,) in data.val_dataloader()], data.validation_pairs())
    assert are_equal([pair for (pair,) in data.test_dataloader()], data.test_pairs())


@pytest.mark.parametrize("self_pairs", [False, True])
def test_self_pairs_occur_only_if_enabled(make_data, self_pairs):
    pairs = make_data(Willow, self_pairs=self_pairs).test_pairs()
    assert any(pair.names[0] == pair.names[1] for pair in pairs) == self_pairs


def test_willow_outliers_are_sift_detections_of_target(make_data, generated_data):
    for pair in make_data(Willow, outliers=4).test_pairs():
        image = generated_data / "WILLOW-ObjectClass" / pair.category / f"{pair.names[1]}.png"
        outliers = np.delete(pair.target, pair.truth, axis=0)
        assert set(map(tuple, outliers)) <= set(map(tuple, detect_sift_points(image)))
    with pytest.raises(UserError, match="9999 outliers are too many"):
        make_data(Willow, outliers=9999).test_pairs()


def test_house_tests_at_gap_and_trains_on_every_fifth_frame(make_data):
    def list_frame_indices(pairs):
        return [[int(name.removeprefix("house.seq")) for name in pair.names] for pair in pairs]

    data = make_data(House, gap=100, outliers=10)
    assert list_frame_indices(data.test_pairs()) == [[index, index + 100] for index in range(11)]
    assert set(map(tuple, data.test_pairs()[0].source)) == set(map(tuple, data.frames[0][:20]))
    pairs = [data.draw_training_pair(index) for index in range(200)]
    pairs += make_data(House, split="validation").test_pairs()
    assert set(np.ravel(list_frame_indices(pairs))) == set(range(0, 111, 5))


def test_inlier_limit_subsamples_training_pairs(make_data):
    data = make_data(PascalVOC, train={"most_inliers": (3, 5)})
    assert {len(data.draw_training_pair(index).source) for index in range(50)} == {3, 4, 5}


def test_augmentation_preserves_correspondence(make_data):
    augment = {"rotation": 5, "stretch": 0.02, "jitter": 0.01, "mirror": 1}
    original = make_data(Willow, train={"augment": {}}).draw_training_pair(0)
    augmented = make_data(Willow, train={"augment": augment}).draw_training_pair(0)
    np.testing.assert_array_equal(augmented.truth, original.truth)
    for before, after in zip(get_coordinates(original), get_coordinates(augmented), strict=True):
        assert 0 < np.abs(after - before * [-1, 1]).max() < 0.4 * compute_rms_radius(before)


@pytest.mark.parametrize(
    ("data_class", "relative_path"),
    [
        (Willow, "WILLOW-ObjectClass/Duck/022.mat"),
        (House, "house/houses/house7"),
        (PascalVOC, "PascalVOC/annotations/cat/test_3.xml"),
        (PFPascal, "PF-PASCAL/test_pairs.csv"),
    ],
)
def test_error_names_corrupt_or_missing_file(
    make_data, generated_data, tmp_path, data_class, relative_path
):
    directory_name = relative_path.partition("/")[0]
    shutil.copytree(generated_data / directory_name, tmp_path / directory_name)
    path = tmp_path / relative_path
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(UserError, match=f"cannot read .*{relative_path}"):
        make_data(data_class, data_dir=tmp_path).test_pairs()
    path.unlink()
    with pytest.raises(UserError, match=f"missing, such as .*{relative_path}"):
        make_data(data_class, data_dir=tmp_path).files()


def test_willow_refuses_wrong_landmark_count(make_data, generated_data, tmp_path):
    shutil.copytree(generated_data / "WILLOW-ObjectClass", tmp_path / "WILLOW-ObjectClass")
    scipy.io.savemat(tmp_path / "WILLOW-ObjectClass/Car/021.mat", {"pts_coord": np.ones((2, 8))})
    with pytest.raises(UserError, match=r"shape \(2, 10\), got shape \(2, 8\)"):
        make_data(Willow, data_dir=tmp_path).test_pairs()


def test_voc_groups_exclude_objects_with_too_few_keypoints(generated_data):
    pairs = PascalVOC(data_dir=generated_data, sets=3, test_pairs=6).test_pairs()
    assert len(pairs) == 20 * 6 and min(min(pair.sizes) for pair in pairs) >= 3
