"""Point files as the custom data set lists and reads them."""

import numpy as np
import pytest

from hnn_lightning.data.custom import Custom
from hnn_lightning.data.directories import is_listable_point_file, list_point_files
from hnn_lightning.errors import UserError
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.files import write_atomically
from tests.support.trees import write_custom


def test_custom_repeats_a_limited_number_of_warnings_for_each_instance(tmp_path):
    for path in write_custom(tmp_path / "hand", files=8).iterdir():
        path.write_text(path.read_text().rstrip() + "\nthumb,NA,NA\n")
    for _ in range(2):
        with pytest.warns(UserWarning) as records:
            Custom(folder=tmp_path).files()
        *messages, summary = (str(warning.message) for warning in records)
        assert len(messages) == 5 and "skipped" in messages[0]
        assert summary.startswith("3 more files")


def test_custom_rejects_skipped_rows_without_point_ids(tmp_path):
    for index in range(4):
        points = np.random.default_rng(index).random((6, 2))
        points[index] = np.nan
        np.savetxt(tmp_path / f"{index}.txt", points)
    with pytest.raises(UserError, match=r"skipped.*dataset\.by_row"):
        Custom(folder=tmp_path, by_row=True).files()
    with pytest.raises(UserError, match="no column of distinct point names"):
        Custom(folder=tmp_path).files()


def test_custom_uses_pts_files_only_without_csv_files(tmp_path):
    for index in range(4):
        points = np.random.default_rng(index).random((6, 2))
        np.savetxt(tmp_path / f"{index}.pts", points, header="{", footer="}", comments="")
    assert len(Custom(folder=tmp_path, by_row=True).files()) == 4
    write_custom(tmp_path / "hand")
    with pytest.warns(UserWarning, match=r"\.pts files are not used"):
        assert {path.suffix for path in Custom(folder=tmp_path).files()} == {".csv"}


def test_custom_names_the_setting_for_ambiguous_columns(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,2,3\n4,5,6\n7,8,9")
    with pytest.raises(UserError, match=r"with dataset\.columns$"):
        Custom(folder=tmp_path).files()


def test_list_point_files_uses_markups_json_only_without_other_formats(tmp_path):
    (tmp_path / "a.mrk.json").touch()
    (tmp_path / "transform.json").touch()
    assert list_point_files(tmp_path) == [tmp_path / "a.mrk.json"]
    (tmp_path / "a.fcsv").touch()
    with pytest.warns(UserWarning, match=r"\.mrk\.json files are not used"):
        assert list_point_files(tmp_path) == [tmp_path / "a.fcsv"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("inputs/mean.csv", True),
        ("inputs/new/labels.TXT", True),
        ("alias/mean.csv", True),
        ("external/mean.csv", True),
        ("inputs/.hidden/mean.csv", False),
        ("inputs/transform.json", False),
        ("inputs/../mean.csv", False),
    ],
)
def test_is_listable_point_file_predicts_list_point_files(tmp_path, name, expected):
    directory = tmp_path / "inputs"
    directory.mkdir()
    (directory / "a.csv").touch()
    (tmp_path / "external").mkdir()
    (directory / "link").symlink_to(tmp_path / "external")
    (tmp_path / "alias").symlink_to(directory)
    assert is_listable_point_file(tmp_path / name, directory) == expected
    write_atomically(tmp_path / name, "")
    assert len(list_point_files(directory)) == 1 + expected


@pytest.mark.parametrize(("name", "group_by"), [("all.tps", None), ("all.csv", "specimen")])
def test_custom_splits_the_sets_of_one_file(tmp_path, name, group_by):
    specimens = np.random.default_rng(0).random((8, 5, 2))
    lines = ["specimen,landmark,x,y"] if group_by else []
    for index, points in enumerate(specimens):
        if group_by:
            lines += [f"{index},p{row},{x},{y}" for row, (x, y) in enumerate(points)]
        else:
            lines += ["LM=5", *(f"{x} {y}" for x, y in points)]
    (tmp_path / name).write_text("\n".join(lines))
    data = Custom(folder=tmp_path, group_by=group_by)
    training_sets = data.read_objects(training=True)["custom"]
    test_sets = data.read_objects(training=False)["custom"]
    assert data.files() == [tmp_path / name] and (len(training_sets), len(test_sets)) == (6, 2)
    for point_set in training_sets + test_sets:
        index = int(point_set.name.removeprefix(f"{name}#"))
        np.testing.assert_array_equal(point_set.points, specimens[index])


def test_custom_rejects_a_backbone_for_tps(tmp_path):
    (tmp_path / "a.tps").write_text("LM=3\n1 2\n3 4\n5 7\n")
    data = Custom(folder=tmp_path)
    data.backbone = Backbone()
    with pytest.raises(UserError, match=r"a\.tps cannot be used with an image"):
        data.files()
