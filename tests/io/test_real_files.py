"""Files exported by real programs. The tests are skipped without the external data."""

import re

import numpy as np
import pytest

from hnn_lightning.errors import UserError
from hnn_lightning.io.frames import convert_to_common_frame
from hnn_lightning.io.reading import read_point_sets
from hnn_lightning.io.records import ReaderOptions
from tests.support.point_files import read_points


@pytest.fixture
def cases(real_data):
    directory = real_data.parent / "cases" / "files"
    if not directory.is_dir():
        pytest.skip("needs ../shared/cases/files")
    return directory


@pytest.fixture
def exports(real_data):
    directory = real_data.parent / "cases" / "open" / "files"
    if not directory.is_dir():
        pytest.skip("needs ../shared/cases/open/files")
    return directory


def assert_reads_expected_points(path, options):
    offset = [600_000, 5_000_000] if path.name == "survey_NE.csv" else 0
    expected = np.loadtxt(path.parents[1] / "points.txt") + offset
    actual = read_points(path, options).points
    np.testing.assert_allclose(actual, expected, rtol=1e-12, err_msg=path.name)


@pytest.mark.filterwarnings("ignore:.*skipped the lines")
def test_read_points_reads_exports_without_options(cases):
    for path in (cases / "read").iterdir():
        assert_reads_expected_points(path, ReaderOptions())


def test_read_points_suggests_the_correct_columns_for_ambiguous_files(cases):
    for path in (cases / "ask").iterdir():
        with pytest.raises(UserError, match=path.name) as error_info:
            read_points(path, ReaderOptions())
        if example := re.search(r"--columns (\S+)", str(error_info.value)):
            assert_reads_expected_points(path, ReaderOptions(example[1]))


def test_read_points_reads_star_lists_with_ids(real_data):
    for path in (real_data / "stars").glob("*.lis"):
        point_set = read_points(path, ReaderOptions())
        assert point_set.ids == [line.split()[0] for line in path.read_text().splitlines()[1:]]
        assert (point_set.points == np.loadtxt(path, usecols=(3, 4))).all()


@pytest.mark.filterwarnings("ignore:.*skipped the lines")
def test_read_points_gives_the_same_landmarks_for_slicer_and_tps_exports(exports):
    expected = np.loadtxt(exports / "slicer411.fcsv", delimiter=",", usecols=(1, 2, 3))
    paths = sorted(exports.glob("slicer*"))
    point_sets = [read_points(path, ReaderOptions()) for path in paths]
    for point_set in convert_to_common_frame(paths, point_sets):
        np.testing.assert_array_equal(point_set.points, expected)
    for name in "missing.tps", "curves.tps", "name.tps":
        point_set = read_points(exports / name, ReaderOptions())
        np.testing.assert_array_equal(point_set.points, expected[:, :2])


@pytest.mark.parametrize(
    ("name", "group_by", "shapes", "first_point"),
    [
        ("4074_S_lm1.fcsv", None, [(55, 3)], [10.2321648, 3.71826, 6.6954888]),
        ("A_J.mrk.json", None, [(51, 3)], [-9.21016, -25.0792, 9.31477]),
        ("landmarks_triangle.tps", None, [(3, 2)] * 50, [-0.53104609, -0.28026468]),
        ("imaris_head.csv", "Time", [(131, 3), (125, 3)], [585.267, 492.403, 7.88571]),
        ("cloudcompare_count_line.txt", None, [(30, 3)], [25.4785, 8.0936, 0.8195]),
    ],
)
def test_read_point_sets_reads_exports(exports, name, group_by, shapes, first_point):
    point_sets = read_point_sets(exports / name, ReaderOptions(), group_by=group_by)
    assert [point_set.points.shape for point_set in point_sets] == shapes
    np.testing.assert_allclose(point_sets[0].points[0], first_point)


def test_read_points_keeps_the_numbering_after_a_workbook_na_row(exports):
    with pytest.warns(UserWarning, match="skipped.*: 3$"):
        assert read_points(exports / "na.xlsx", ReaderOptions()).ids == ["0", "2", "3", "4"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("imaris_head.csv", "--group-by Time$"), ("bunny.pcd", "PCD format is not supported")],
)
def test_read_points_names_the_cause_for_rejected_exports(exports, name, message):
    with pytest.raises(UserError, match=message):
        read_points(exports / name, ReaderOptions())
