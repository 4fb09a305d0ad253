"""Landmark names, splits and auditing of a user's point files."""

import os
import re
import shutil

import numpy as np
import pytest

from hnn_lightning.data.custom import Custom
from hnn_lightning.errors import UserError
from tests.support.trees import write_custom


def collect_set_names(pairs):
    return {name for pair in pairs for name in pair.names}


@pytest.fixture
def split_directory(tmp_path):
    """Four files in train/, and train4.csv and train5.csv in test/."""
    write_custom(tmp_path / "train", files=6)
    (tmp_path / "test").mkdir()
    for name in "train4.csv", "train5.csv":
        (tmp_path / "train" / name).rename(tmp_path / "test" / name)
    return tmp_path


def test_custom_derives_truth_from_names_and_splits_disjointly(tmp_path):
    for category in "hand", "wing":
        write_custom(tmp_path / category, missing=2)
    (tmp_path / "README.txt").write_text("Not points")
    data = Custom(folder=tmp_path, test_pairs=30)
    test_pairs = data.test_pairs()
    test_names = collect_set_names(test_pairs)
    training_pairs = [*map(data.draw_training_pair, range(100)), *data.validation_pairs()]
    training_names = collect_set_names(training_pairs)
    assert (len(training_names), len(test_names)) == (12, 4)
    assert training_names.isdisjoint(test_names)
    assert {pair.category for pair in test_pairs} == {"hand", "wing"}
    assert not data.assumptions.match_all
    for pair in test_pairs:
        is_near = np.linalg.norm(pair.source[:, None] - pair.target, axis=2) < 3.5
        assert pair.sizes == (7, 7)
        np.testing.assert_array_equal(pair.truth, np.where(is_near.any(1), is_near.argmax(1), -1))
    assert any((pair.truth < 0).any() for pair in test_pairs)
    for pair in Custom(folder=tmp_path, test_pairs=30, common_only=True).test_pairs():
        assert pair.assumptions.match_all
        assert (pair.truth >= 0).all()


def test_split_directories_determine_split_and_reading_rules(split_directory):
    training_directory = split_directory / "train"
    test_directory = (split_directory / "test").rename(split_directory / "Test")
    data = Custom(data_dir=split_directory)
    assert collect_set_names(data.test_pairs()) == {"Test/train4.csv", "Test/train5.csv"}
    (training_directory / "train0.csv").rename(test_directory / "train0.csv")
    assert Custom(folder=split_directory).get_reading_rules() != data.get_reading_rules()
    shutil.copy(training_directory / "train1.csv", test_directory / "copy.csv")
    with pytest.raises(UserError, match="has the same points as"):
        Custom(folder=split_directory).files()


def test_split_directories_accept_other_spellings(split_directory):
    (split_directory / "train").rename(split_directory / "Training")
    (split_directory / "test").rename(split_directory / "testing")
    with pytest.warns(UserWarning, match="is read as the split t"):
        pairs = Custom(folder=split_directory).test_pairs()
    assert collect_set_names(pairs) == {"testing/train4.csv", "testing/train5.csv"}
    write_custom(split_directory / "val")
    with pytest.raises(UserError, match=r"val/.*dataset\.train\.holdout"):
        Custom(folder=split_directory).files()


def test_custom_errors_name_the_resolving_setting(tmp_path):
    for index in range(4):
        points = np.random.default_rng(index).random((5, 3)) * (99, 99, 1)
        np.savetxt(tmp_path / f"{index}.txt", points)
    with pytest.raises(UserError, match=r"\.txt.*dataset\.columns=\[1,2\]"):
        Custom(folder=tmp_path).files()
    with pytest.raises(UserError, match=r"dataset\.by_row=true"):
        Custom(folder=tmp_path, columns=[1, 2]).files()
    assert Custom(folder=tmp_path, columns=[1, 2], by_row=True).test_pairs()[0].sizes == (5, 5)
    np.savetxt(tmp_path / "short.txt", np.random.default_rng(9).random((4, 3)))
    with pytest.raises(UserError, match="by_row cannot name them"):
        Custom(folder=tmp_path, columns=[1, 2], by_row=True).files()


@pytest.mark.parametrize("column_name", ["", "id", "index"])
def test_custom_ignores_row_counter_column(tmp_path, column_name):
    directory = write_custom(tmp_path / "points")
    expected = Custom(folder=directory, test_pairs=5).test_pairs()
    for path in directory.iterdir():
        header, *rows = path.read_text().splitlines()
        numbered_rows = [f"{index},{row}" for index, row in enumerate(rows)]
        path.write_text("\n".join([f"{column_name},{header}", *numbered_rows]))
    np.testing.assert_equal(Custom(folder=directory, test_pairs=5).test_pairs(), expected)


def test_custom_skips_only_documents(tmp_path):
    for category in "license_plate", "readme_icons", "hand":
        write_custom(tmp_path / category)
    write_custom(tmp_path / "hand" / "jobs")
    for name in "LICENSE.txt", "Readme first.txt", "README.md":
        (tmp_path / "hand" / name).write_text("Not points")
    assert len(Custom(folder=tmp_path).files()) == 32


def test_custom_escapes_file_names_that_are_not_utf_8(tmp_path):
    latin_1_name = os.fsdecode(b"caf\xe9")
    directory = write_custom(tmp_path / "hand", files=2)
    try:
        (directory / "hand0.csv").rename(directory / f"{latin_1_name}.csv")
    except OSError:
        pytest.skip("the file system accepts only UTF-8 names")
    directory.rename(tmp_path / latin_1_name)
    data = Custom(folder=tmp_path, test_pairs=1)
    (pair,) = data.test_pairs()
    assert pair.category == r"caf\xe9"
    assert set(pair.names) == {r"caf\xe9/caf\xe9.csv", r"caf\xe9/hand1.csv"}
    assert all(path.is_file() for path in data.files())


@pytest.mark.parametrize("round_value", ["{:.1f}".format, "{:.0f}".format, "{:.3g}".format, int])
def test_audit_refuses_rounded_copy_of_training_file(split_directory, round_value):
    header, *rows = (split_directory / "train" / "train1.csv").read_text().splitlines()
    cells = [row.split(",") for row in reversed(rows)]
    rows = [f"{name},{round_value(float(x))},{round_value(float(y))}" for name, x, y in cells]
    (split_directory / "test" / "copy.csv").write_text("\n".join([header, *rows]))
    with pytest.raises(UserError, match=r"(?=.*copy\.csv)(?=.*train1\.csv).*has the same points"):
        Custom(folder=split_directory).files()


@pytest.mark.filterwarnings("error")
def test_audit_accepts_distinct_files_with_integer_coordinates(tmp_path):
    for path in write_custom(tmp_path / "hand", files=60).iterdir():
        path.write_text(re.sub(r"\.\d+", "", path.read_text()))
    assert len(Custom(folder=tmp_path).files()) == 60


@pytest.mark.parametrize("unit", [1, 100])
def test_audit_accepts_template_of_round_numbers(tmp_path, unit):
    template = unit * (1 + np.indices((3, 3)).reshape(2, -1).T)
    for index in range(8):
        noise = np.random.default_rng(index).normal(0, 0.05 * unit * bool(index), template.shape)
        np.savetxt(tmp_path / f"{index}.txt", template + noise, fmt="%.4f")
    assert len(Custom(folder=tmp_path, by_row=True).files()) == 8


def test_audit_warnings_name_the_files(split_directory):
    test_directory = split_directory / "test"
    shutil.copy(test_directory / "train4.csv", test_directory / "twin.csv")
    (test_directory / "other.csv").write_text("name,x,y\na,0,0\nb,1,5\nc,7,2")
    misspelt = split_directory / "train" / "train0.csv"
    misspelt.write_text(misspelt.read_text().replace("P3", "P33"))
    with pytest.warns(UserWarning) as caught:
        Custom(folder=split_directory).files()
    duplicates, unpaired_sets, unique_landmarks = (str(warning.message) for warning in caught)
    assert "test/twin.csv" in duplicates
    assert "test/train4.csv" in duplicates
    assert unpaired_sets.endswith(": test/other.csv")
    assert "only one file has" in unique_landmarks
    (test_directory / "other.csv").unlink()
    (test_directory / "twin.csv").unlink()
    with pytest.warns(UserWarning, match=r"p33 in train/train0\.csv$"):
        Custom(folder=split_directory).files()
