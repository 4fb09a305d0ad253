"""TPS, Slicer's formats, grouped tables and coordinate frames."""

import json

import numpy as np
import pytest

from hnn_lightning.errors import UserError
from hnn_lightning.io.frames import check_pixel_coordinates, convert_to_common_frame
from hnn_lightning.io.reading import read_point_sets
from hnn_lightning.io.records import ReaderOptions

POINTS = np.array([[1.5, 20.25, 3], [-3, 4, 9.5], [15.5, 0.125, -7], [2, 2, 2]])
RAS_POINTS = POINTS * (-1, -1, 1)
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"


@pytest.fixture
def read_sets(tmp_path):
    def read_text(text, name="points.csv", group_by=None, **options):
        (tmp_path / name).write_bytes(text.encode())
        return read_point_sets(tmp_path / name, ReaderOptions(**options), group_by=group_by)

    return read_text


def format_rows(points, separator=",", template="{cells}"):
    cells = (separator.join(map(str, point)) for point in np.asarray(points).tolist())
    return "".join(template.format(index=i, cells=row) + "\n" for i, row in enumerate(cells))


def format_tps(points, keywords=""):
    keyword = "LM3" if len(points[0]) == 3 else "LM"
    return f"{keyword}={len(points)}\n{format_rows(points, ' ')}{keywords}\n"


def format_fcsv(points, system, row_end=""):
    header = f"# Markups fiducial file version = 5.8\n# CoordinateSystem = {system}\n"
    rows = format_rows(points, template="n{index},{cells},0,0,0,1,1,1,0,F-{index},," + row_end)
    return f"{header}# columns = {FCSV_COLUMNS}\n{rows}"


def build_markup(points, **fields):
    control_points = [{"id": f"n{i}", "position": p} for i, p in enumerate(points.tolist())]
    return {"type": "Fiducial", "controlPoints": control_points} | fields


def convert_sets(point_sets):
    return [
        point_set.points
        for point_set in convert_to_common_frame([""] * len(point_sets), point_sets)
    ]


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_tps_reads_landmarks_without_curves(read_sets, dimension, newline, decimal):
    points = POINTS[:, :dimension]
    keywords = 'CURVES=1\nPOINTS=2\n1 2\n3 4\nIMAGE=site 3 fish 12\nCOMMENT=5 " long\nSCALE=0.5'
    text = format_tps(points, keywords) + format_tps(points + 1, "image=b\nscale=0.5").lower()
    point_sets = read_sets(text.replace("\n", newline).replace(".", decimal), "a.tps")
    assert [point_set.set_name for point_set in point_sets] == ["site 3 fish 12", "b"]
    np.testing.assert_array_equal(convert_sets(point_sets), [points, points + 1])


@pytest.mark.parametrize(("ids", "expected"), [("ab", ["a", "b"]), ("aa", ["0", "1"])])
def test_tps_names_specimens_by_unique_ids(read_sets, ids, expected):
    text = "".join(format_tps(POINTS, f"ID={name}") for name in ids)
    assert [point_set.set_name for point_set in read_sets(text, "a.tps")] == expected


@pytest.mark.parametrize("sentinel", [-1, -999, 9999])
def test_tps_skips_missing_landmarks(read_sets, sentinel):
    with pytest.warns(UserWarning, match="skipped.*: 3$"):
        (point_set,) = read_sets(format_tps([[-1, 5], [sentinel] * 2, [2, 2], [7, 1]]), "a.tps")
    assert point_set.points.tolist() == [[-1, 5], [2, 2], [7, 1]] and point_set.ids == [
        "0",
        "2",
        "3",
    ]


def test_tps_applies_differing_scales(read_sets):
    text = format_tps(POINTS * 2, "SCALE=0.5") + format_tps(POINTS * 4, "SCALE=0.25")
    np.testing.assert_array_equal(convert_sets(read_sets(text, "a.tps")), [POINTS, POINTS])
    with pytest.warns(UserWarning, match="no scale is applied"):
        actual = convert_sets(read_sets(text + format_tps(POINTS), "a.tps"))
    np.testing.assert_array_equal(actual, [POINTS * 2, POINTS * 4, POINTS])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("LM=4\n1 2\n3 4\n5 6\nID=0", "line 1: LM=4 is followed by 3 landmark rows"),
        ("LM=0\nIMAGE=a.jpg", "line 1: LM=0 is followed by 0"),
        ("LM=3\n1 2\n3 4 5\n5 6", "line 3: expected 2 coordinates, got 3"),
        ("LM=3\n1 2\n3 oops\n5 6", "line 3: y is 'oops'"),
        ("LM=3\n1 2\n3 4\n5 6\nSCALE=big", "SCALE=big, expected a positive number"),
        ("7 8\nLM=3\n1 2\n3 4\n5 6", "line 1 has coordinates before"),
        ("LM=3\n1 2\n3 4\n5 6\nID=a\nLM=2\n1 2\n3 4\nID=b", "the set 'b' has 2 points"),
    ],
)
def test_tps_rejects_invalid_specimens(read_sets, text, message):
    with pytest.raises(UserError, match=message):
        read_sets(text, "a.tps")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("row_end", ["", "volume,2,0", "\r,2,0"])
def test_fcsv_reads_rows_of_each_version(read_sets, row_end, newline):
    (point_set,) = read_sets(format_fcsv(POINTS, "LPS", row_end).replace("\n", newline), "a.fcsv")
    assert point_set.points.tolist() == POINTS.tolist() and point_set.ids == [
        "n0",
        "n1",
        "n2",
        "n3",
    ]


def test_slicer_formats_convert_ras_only_if_mixed_with_lps(read_sets):
    ras_markup = build_markup(RAS_POINTS, coordinateSystem="RAS")
    ras_sets = [
        *read_sets(format_fcsv(RAS_POINTS, "0"), "a.fcsv"),
        *read_sets(format_fcsv(RAS_POINTS, "RAS"), "renamed.csv"),
        *read_sets("r,a,s\n" + format_rows(RAS_POINTS)),
        *read_sets(json.dumps({"markups": [ras_markup]}), "a.mrk.json"),
    ]
    markups = [build_markup(POINTS), build_markup(POINTS * 1000, coordinateUnits="um")]
    lps_sets = [
        *read_sets(format_fcsv(POINTS, "1"), "a.fcsv"),
        *read_sets("l,p,s\n" + format_rows(POINTS)),
        *read_sets(json.dumps({"markups": markups}), "a.mrk.json"),
    ]
    np.testing.assert_array_equal(convert_sets(ras_sets), [RAS_POINTS] * 4)
    np.testing.assert_allclose(convert_sets(ras_sets + lps_sets), [POINTS] * 8)


def test_slicer_formats_skip_undefined_points(read_sets):
    markup = build_markup(POINTS)
    markup["controlPoints"] += [{"position": [0, 0, 0], "positionStatus": "missing"}, {"id": "u"}]
    texts = {
        "a.mrk.json": json.dumps({"markups": [markup, build_markup(POINTS[:2], type="Line")]}),
        "a.fcsv": format_fcsv(POINTS, "LPS", ",2,0") + "u,0,0,0,0,0,0,1,1,1,0,u,,,0,0\n",
        "a.csv": "l,p,s,defined\n" + format_rows(POINTS, template="{cells},1") + "0,0,0,0\n",
    }
    for name, text in texts.items():
        with pytest.warns(UserWarning, match="skipped"):
            (point_set,) = read_sets(text, name)
        np.testing.assert_array_equal(point_set.points, POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"markups": [', "invalid Slicer markups JSON"),
        ("[1]", "invalid Slicer markups JSON"),
        ('{"markups": []}', "no control points"),
        ('{"markups": [{"controlPoints": [{"position": [1, 2]}]}]}', "point 1: expected 3 coord"),
        (json.dumps({"markups": [build_markup(POINTS, coordinateSystem="IJK")]}), "RAS or LPS"),
    ],
)
def test_markups_json_rejects_invalid_files(read_sets, text, message):
    with pytest.raises(UserError, match=rf"a\.mrk\.json: .*{message}"):
        read_sets(text, "a.mrk.json")


@pytest.mark.parametrize("column", ["Time", "FRAME", "ImageNumber", "specimen"])
def test_group_by_splits_interleaved_rows(read_sets, column):
    rows = [[i, *POINTS[i] + time, time, i * time] for i in range(4) for time in (10, 9)]
    text = f"id,x,y,z,{column},area\n" + format_rows(rows)
    with pytest.raises(UserError, match=f"2 values.*--group-by {column}$"):
        read_sets(text)
    point_sets = read_sets(text, group_by=column, features="area")
    for point_set, time in zip(point_sets, (9, 10), strict=True):
        assert float(point_set.set_name) == time and len(set(point_set.ids)) == 4
        np.testing.assert_array_equal(point_set.points, POINTS + time)
        np.testing.assert_array_equal(point_set.features[:, 0], np.arange(4) * time)


def test_group_by_none_and_per_point_times_give_one_set(read_sets):
    rows = [[i, i * i, i // 3] for i in range(6)]
    (point_set,) = read_sets("x,y,frame\n" + format_rows(rows), group_by="none")
    assert len(point_set.points) == 6
    (point_set,) = read_sets("x,y,time\n" + format_rows(POINTS))
    assert len(point_set.points) == 4


@pytest.mark.parametrize(
    ("last_row", "message"),
    [("7,8,", "line 5: the group column g has no value"), ("7,8,b", "the set 'b' has 1 points")],
)
def test_group_by_rejects_invalid_groups(read_sets, last_row, message):
    with pytest.raises(UserError, match=message):
        read_sets(f"x,y,g\n1,2,a\n3,4,a\n5,7,a\n{last_row}", group_by="g")


@pytest.mark.parametrize(
    ("header", "factors", "columns"),
    [
        ("ra,dec", (1, 1), None),
        ("RAJ2000,DEJ2000", (1, 1), None),
        ("ALPHA_J2000,DELTA_J2000", (1, 1), None),
        ("decimalLongitude,decimalLatitude", (1, 1), "1,2"),
        ("ra (h),dec (deg)", (1 / 15, 1), None),
        ("lon_rad,lat_rad", (np.pi / 180, np.pi / 180), None),
    ],
)
def test_projection_preserves_distances_across_zero_longitude(read_sets, header, factors, columns):
    angles = np.array([[359.99, 60], [0.01, 60], [0, 60.01], [0, 59.99]])
    (points,) = convert_sets(
        read_sets(f"{header}\n{format_rows(angles * factors)}", columns=columns)
    )
    np.testing.assert_allclose(points, [[-0.005, 0], [0.005, 0], [0, 0.01], [0, -0.01]], atol=1e-5)


def test_projection_uses_one_tangent_point_for_all_sets(read_sets):
    angles = POINTS[:, :2] + 60
    point_sets = [read_sets("lon,lat\n" + format_rows(a))[0] for a in (angles[:3], angles[1:])]
    first, second = convert_sets(point_sets)
    np.testing.assert_allclose(first[1:], second[:2])


@pytest.mark.parametrize(("header", "offset"), [("ra (arcsec),dec (arcsec)", 0), ("lon,lat", 500)])
def test_projection_leaves_planar_coordinates_unchanged(read_sets, header, offset):
    expected = POINTS[:, :2] + offset
    (actual,) = convert_sets(read_sets(f"{header}\n{format_rows(expected)}"))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.filterwarnings("ignore:.*skipped the lines")
@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ("Centroid X µm,Centroid Y µm,note", "unit 'μm'"),
        ("x [nm],y [nm],note", "unit 'nm'"),
        ("POSITION_X,POSITION_Y,note\n(micron),(micron),", "unit 'micron'"),
        ("Position X,Position Y,Unit", "unit 'um'"),
        ("lon,lat,note", "spherical"),
        ("XM,YM,note", None),
        ("x (px),y (px),note", None),
    ],
)
def test_check_pixel_coordinates_rejects_declared_units(read_sets, header, reason):
    (point_set,) = read_sets(f"{header}\n" + format_rows(POINTS[:, :2], template="{cells},um"))
    if reason:
        with pytest.raises(UserError, match=f"a.csv cannot be used with an image.*{reason}"):
            check_pixel_coordinates("a.csv", point_set)
    else:
        assert check_pixel_coordinates("a.csv", point_set) is None
