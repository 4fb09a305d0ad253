"""Reading one point set from text, workbooks and arrays."""

import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from hnn_lightning.errors import UserError
from hnn_lightning.io.records import ReaderOptions
from tests.support.point_files import read_points

POINTS = [[1.5, 20.25], [-3.0, 4.0], [1005.5, 0.125]]
POINTS_3D = [[1.5, 20.25, 3.0], [-3.0, 4.0, 9.5], [15.5, 0.125, -7.0], [2.0, 2.0, 2.0]]
IDS = ["007", "left eye", "Zoë"]
COLUMN_NAMES = ["x", "X", "y", "a b", "mag_x", "Größe (mm)", "N", "axis-0", "col", "V1", "id", "u"]


@pytest.fixture
def read_file(tmp_path):
    """A function that writes a file and reads its points."""

    def write_and_read(content, name="points.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_points(tmp_path / name, ReaderOptions(**options))

    return write_and_read


def format_relationships(targets, target_type):
    url = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{target_type}"
    elements = "".join(
        f'<Relationship Id="{name}" Type="{url}" Target="{target}.xml"/>'
        for name, target in targets.items()
    )
    return f"<Relationships>{elements}</Relationships>"


def get_cell_type(value):
    if isinstance(value, str):
        return "e" if value.startswith("#") else "str"
    return "n"


def build_workbook(sheets):
    """Return a minimal .xlsx file. `sheets` maps each sheet's name to its rows."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as book:
        for name, rows in sheets.items():
            cells = (
                f'<c r="{"ABCD"[column]}{line}" t="{get_cell_type(value)}"><v>{value}</v></c>'
                for line, row in enumerate(rows, 1)
                for column, value in enumerate(row)
                if value != ""
            )
            data = f"<sheetData><row>{''.join(cells)}</row></sheetData>"
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet>{data}</worksheet>")
        names = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f"<workbook><sheets>{names}</sheets></workbook>")
        sheet_paths = {name: f"worksheets/{name}" for name in sheets}
        book.writestr("xl/_rels/workbook.xml.rels", format_relationships(sheet_paths, "worksheet"))
        book.writestr(
            "_rels/.rels", format_relationships({"book": "xl/workbook"}, "officeDocument")
        )
    return content.getvalue()


@given(
    separator=st.sampled_from([",", ";", "\t", "|", " ", "   ", ", ", " ; "]),
    header=st.sampled_from([None, ("x", "y"), ("X", "Y"), ("pos_x", "pos_y"), ("u", "v")]),
    preamble=st.sampled_from(["", "\n\n", "Landmarks\n\n", "# made by hand\n", "3\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    has_ids=st.booleans(),
    decimal_mark=st.sampled_from(".,"),
)
@pytest.mark.parametrize("quoted", [False, True])
def test_read_points_accepts_common_text_dialects(
    tmp_path_factory, quoted, separator, header, preamble, newline, encoding, has_ids, decimal_mark
):
    def quote_cell(cell):
        return f'"{cell}"' if quoted or (separator.strip() or " ") in cell else cell

    rows = [["ID", *header]] if header else []
    for point_id, point in zip(IDS, POINTS, strict=True):
        rows.append([point_id, *(str(value).replace(".", decimal_mark) for value in point)])
    lines = [separator.join(map(quote_cell, row if has_ids else row[1:])) for row in rows]
    path = tmp_path_factory.mktemp("points") / "points.txt"
    path.write_bytes((preamble + newline.join(lines)).encode(encoding))
    point_set = read_points(path, ReaderOptions())
    assert point_set.points.tolist() == POINTS and point_set.ids == (IDS if has_ids else None)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("y,score,x\n20.25,1,1.5\n4,2,-3\n.125,3,1005.5", None),
        ("x,x_error,y,note\n1.5,9,20.25,\n-3,9,4,ok\n1005.5,9,0.125", None),
        (
            "Scan 3;2024;\n;;\nName;X (m);Y (m)\na;1,5;20,25\n;;\nb;\u22123;4\nc;1.005,5;0,125",
            "abc",
        ),
        ("x and y, in mm\nx,y\n1.5,20.25,\n-3,4,\n1005.5,0.125,", None),
        ('x,y\n1.5,20.25\n-3,4\n"1,005.5",0.125', None),
        ("# x y\n1.5e+00 2.025E1\n# between\n -3\t4 \n1005.5 0.125", None),
        ("sep=;\n1,5;20,25\n-3;4\n1005,5;0,125", None),
        (",0,1\n0,1.5,20.25\n1,-3,4\n2,1005.5,0.125", "012"),
        ("2 1.5 20.25\n1 -3 4\n3 1005.5 0.125", "213"),
        ("row,col\n20.25,1.5\n4,-3\n.125,1005.5", None),
        ("class,point_id,x,y\ncat,7,1.5,20.25\ncat,8,-3,4\ncat,9,1005.5,0.125", "789"),
        ("#,x,y,note\n1,1.5,20.25,\n2,-3,4,\n3,1005.5,0.125,", "123"),
        ("% x (mm) y (mm) score\n1.5 20.25 1\n-3 4 1\n1005.5 0.125 1", None),
        ('"x" "y"\n"1" 1.5 20.25\n"2" -3 4\n"3" 1005.5 0.125', "123"),
        ("CellID,x,y,width,height\n7,1.5,20.25,1,1\n9,-3,4,1,1\n8,1005.5,0.125,1,1", "798"),
        (",part,x,y\n0,a,1.5,20.25\n1,b,-3,4\n2,c,1005.5,0.125", "abc"),
        ("Point,N,E\na,20.25,1.5\nb,4,-3\nc,.125,1005.5", "abc"),
        ("Lat_DD,Longitude_DD\n20.25,1.5\n4,-3\n.125,1005.5", None),
        ("ycentroid,xcentroid,flux\n20.25,1.5,1\n4,-3,2\n.125,1005.5,3", None),
        ("spot_y,spot_x\n20.25,1.5\n4,-3\n.125,1005.5", None),
        ("axis-0,axis-1,axis-2\n7,20.25,1.5\n7,4,-3\n7,.125,1005.5", None),
        ("Centroid_1,Centroid_2\n1.5,20.25\n-3,4\n1005.5,.125", None),
        ("x,y,z\n1.5,20.25,0\n-3,4,0.0\n1005.5,.125,-0", None),
        ("1.5 20.25 0\n-3 4 0\n1005.5 .125 0", None),
        ("x,y,2019,2020\n1.5,20.25,1,1\n-3,4,2,2\n1005.5,.125,3,3", None),
        (",x,y\n,1.5,20.25\n,-3,4\n,1005.5,.125", None),
        ("My points\n# y x\n20.25 1.5\n4 -3\n.125 1005.5", None),
        ("version: 1\nn_points: 3\n{\n1.5 20.25\n-3 4\n1005.5 .125\n}", None),
        ("LM=3\n1.5 20.25\n-3 4\n1005.5 .125\nIMAGE=a b.jpg\nID=0", "012"),
        ("# 1 FLUX f\n# 3 Y_IMAGE y\n# 4 X_IMAGE\n1 1 20.25 1.5\n5 1 4 -3\n3 1 .125 1005.5", None),
        ("# v = 4\n# columns = id,x,y,z\na,1.5,20.25,0\nb,-3,4,0\nc,1005.5,.125,0", "abc"),
        ('"x" "y"\n"1" 1.5 20.25\n"5" -3 4\n"3" 1005.5 0.125', "153"),
        ('note,x,y\n"a\nb",1.5,20.25\n,-3,4\n,1005.5,.125', None),
        (",,x,y,\n,7,1.5,20.25,\n,8,-3,4,note\n,9,1005.5,.125,", "789"),
        ("# 1 Y_IMAGE  y\n# 2 X_IMAGE  x\n20.25,1.5\n4,-3\n.125,1005.5", None),
        ("//X Y Z R G B\n3\n1.5 20.25 0 1 2 3\n-3 4 0 1 2 3\n1005.5 .125 0 1 2 3", None),
        ("x;y\n1,5;20,25\n-3;4\n1 005,5;0,125", None),
        ("x\ty\n1,5\t20,25\n-3\t4\n1\u00a0005,5\t0,125", None),
        ("1,5 20,25\n-3 4\n1\u202f005,5 0,125", None),
        ('x,y\n"1,5","20,25"\n-3,4\n"1\u00a0005,5","0,125"', None),
        ("x,y\n1.5,20.25\n-3,4\n1'005.5,0.125", None),
        ("#1,1.5,20.25\n#2,-3,4\n#3,1005.5,0.125", ["#1", "#2", "#3"]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_read_points_detects_columns_and_ids(read_file, text, ids):
    point_set = read_file(text)
    assert point_set.points.tolist() == POINTS and point_set.ids == (ids and list(ids))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n1,2,3 um\n4,5,6 um\n7,8,9 um", "line 2: z is '3 um'"),
        ("X,Y,Slice\n1,2,3\n4,5,6\n7,8,9", "z column, 'Slice'. Select it with X,Y,Slice"),
        ("107.0 2.5 3.5\n4.0 50.5 6.5\n73.0 8.5 90.5", "Choose x and y, and any z"),
        ("x,y,Z\n1,2,3\n4,5,\n7,8,9", "line 3: z is missing"),
        ("1.5,2,13\n400,500,16\n700,80,19", "1,2,3 would take it as z.*--columns 1,2$"),
        ("1,2,3\n4,5,6\n7,8,9", "columns 1, 2, 3 hold numbers.*with --columns$"),
        ("x1,y1,x2,y2\n1,2,3,4\n4,5,6,7\n7,8,9,0", "x1,y1 or x2,y2.*with --columns$"),
        ("x,y\n1,2\n\n3,oops\n5,6", "line 4: y is 'oops'"),
        ("x,y\n1,2\n,4\n5,6\n7,8", "line 3: x is missing"),
        ("x,y\nn/a,7\n1,2\n3,4\n5,6", "line 2: x is 'n/a'"),
        ("1,nan\n1,2\n3,4\n5,6", "line 1: y is 'nan'"),
        ("inf inf\n1 2\n3 4\n5 6", "line 1: x is 'inf'"),
        ("1,\n1,2\n3,4\n5,6", "line 1"),
        ("a,?,?\nb,1,2\nc,3,4\nd,5,6", "line 1"),
        ("1,2\n3,1e999\n5,6", "line 2: y is '1e999'"),
        ("x,y\n1,5,2,5\n3,5,4,5\n5,5,6,5", "line 2 has 4 cells, expected 2 as in the header"),
        ("1,2\n3,4,5\n5,6", "line 1 has 2 cells, expected 3 as in the first points"),
        ("x;y\n1,5;2.5\n3;4\n5;6", "line 2: y is '2.5'.*decimal mark"),
        ("x\ty\n1,234\t2\n3\t4\n5\t6", "1,234 on line 2.*--decimal"),
        ("x\ty\n1.234\t2\n3\t4\n5\t6", "1.234 on line 2.*--decimal"),
        ("id,x,y\na,1,2\nb,3,4\na,5,6", "line 4: the id 'a' is on line 2 too"),
        ("id,x,y\na,1,2\nb,3,4\nc,5,6\nTotal,9,12", "line 5: 'Total' looks like a summary"),
        ('x,y,note\n1,2,a\n3,4,b\n5,6,"c\n7,8,d', "quotation mark"),
        ("0,1\n1.5,2\n3,4\n5,6", "line 1: 0, 1 may be"),
        ("lon,lat,velocity_x,velocity_y\n1,2,3,4\n4,5,6,7\n7,8,9,0", "Choose x and y"),
        ("xpos,ypos,x_err,y_err\n1,2,3,4\n4,5,6,7\n7,8,9,0", "Choose x and y"),
        ("x_min,y_min,cx,cy\n1,2,3,4\n4,5,6,7\n7,8,9,0", "Choose x and y"),
        ("# x y coordinates\n1 5 6\n2 7 8\n3 9 0", "Choose x and y"),
        ("id x y conf\na 1 2 3\n4 5 6\nc 7 8 9", "line 3 has 3 cells"),
        ("Easting,Northing,Height\n1,2,3\n4,5,6\n7,8,9", "z column, 'Height'"),
        ("x,y,elevation_m\n1,2,3\n4,5,\n7,8,", "z column"),
        ("id,x,y\n7,1,2\n,3,4\n9,5,6", "line 3: the id is missing"),
        ("1,2\nx,y\n3,4\n5,6\n7,8", "line 1 looks like a point"),
        ("x,y\n1,2\n3,4", "2 points"),
        ("", "no line has two numbers"),
        (b"\x89PNG\0\0\x81", "not text"),
        ("x,y\n1,2\n3,4\n5,6".encode("utf-16-le"), "save it as CSV UTF-8"),
        ('x,y,note\n1,2,"\n3,4,b\n5,6,"\n7,8,d\n9,0,e', "line 2: a quotation mark"),
        ("//X Y\n4\n1 2\n3 4\n5 6", "line 2 has 1 cells"),
        ("x;y\n1\u00a082,5;2\n3;4\n5;6", "line 2: x is"),
        ("x y\n1 2 9\n3 4 9\n5 6 9", "line 2 has 3 cells"),
        ("x,y,note\n1,2,\n3,4,\n5,6,\n9,12,Total", "line 5: 'Total' looks like a summary"),
        ("YPos,XCoord\n1,2\n3,4\n5,6", "with --columns$"),
        ("pos_y,x\n1,2\n3,4\n5,6", "with --columns$"),
        ("x,y,x,y\n1,2,3,4\n4,5,6,7\n7,8,9,0", "1,2 or 3,4.*with --columns$"),
        ("flux,mag_x,mag_y\n1,2,3\n4,5,6\n7,8,9", "flux, mag_x, mag_y.*with --columns$"),
        ("row,col,xpos,ypos\n1,2,3,4\n4,5,6,7\n7,8,9,0", "--columns xpos,ypos$"),
        ("spot_x,spot_y,spot_z\n1,2,3\n4,5,6\n7,8,9", "with --columns$"),
        ("N,E,H\n1,2,3\n4,5,6\n7,8,9", "z column, 'H'.*--columns E,N$"),
        pytest.param("1,2\n" * 100_001, "more than 100,000 points", id="long"),
    ],
)
def test_read_points_error_names_the_file_and_the_cause(read_file, text, message):
    with pytest.raises(UserError, match=rf"points\.csv.*{message}"):
        read_file(text)


@pytest.mark.parametrize(
    ("text", "lines", "ids"),
    [
        ("x,y\n1.5,20.25\nNA,NA\n-3,4\n1005.5,.125", "3", "023"),
        ("x,y\n#N/A,#N/A\n1.5,20.25\n-3,4\n1005.5,.125", "2", "123"),
        ("nan nan\n1.5 20.25\n-3 4\n1005.5 .125", "1", "123"),
        ("nose,,\na,1.5,20.25\nb,-3,4\nc,1005.5,.125", "1", "abc"),
        ("POS_X,POS_Y\nX,Y\n(mm),(mm)\n1.5,20.25\n-3,4\n1005.5,.125", "2, 3", None),
        (
            " ,Label,X,Y\n1,,1.5,20.25\n2,,-3,4\n3,,1005.5,.125\n"
            "4,Mean,1,1\n5,SD,2,2\n6,Min,3,3\n7,Max,4,4",
            "5, 6, 7, 8",
            "123",
        ),
    ],
)
def test_read_points_warns_of_skipped_rows_and_keeps_the_indices(read_file, text, lines, ids):
    with pytest.warns(UserWarning, match=rf"points\.csv: skipped.*: {lines}$"):
        point_set = read_file(text)
    assert point_set.points.tolist() == POINTS and point_set.ids == (ids and list(ids))


@given(
    names=st.lists(st.text("aZéëößÅµ°²€œ", min_size=1, max_size=6), min_size=3, unique=True),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
)
@settings(max_examples=100)
def test_read_points_detects_the_encoding_of_short_files(tmp_path_factory, names, encoding):
    path = tmp_path_factory.mktemp("points") / "points.csv"
    path.write_text("".join(f"é{name};{i};7\n" for i, name in enumerate(names)), encoding)
    assert read_points(path, ReaderOptions("2,3", "1")).ids == [f"é{name}" for name in names]


@given(
    header=st.lists(st.sampled_from(COLUMN_NAMES), min_size=2, max_size=6, unique=True),
    data=st.data(),
)
@pytest.mark.parametrize("mark", ["", "# "])
def test_columns_option_selects_any_named_column(tmp_path_factory, mark, header, data):
    x, y = data.draw(st.permutations(range(len(header))))[:2]
    values = np.random.default_rng(0).random((4, len(header)))
    path = tmp_path_factory.mktemp("points") / "points.csv"
    np.savetxt(path, values, delimiter=",", header=",".join(header), comments=mark, encoding="utf8")
    point_set = read_points(path, ReaderOptions(f"{header[x]},{header[y]}"))
    assert (point_set.points == values[:, [x, y]]).all()


def test_columns_option_prefers_names_to_numbers_and_ignores_units(read_file):
    text = ",0,1,2\n0,1,2,3\n1,4,5,6\n2,7,8,9"
    assert read_file(text, columns="0,1").points[0].tolist() == [1, 2]
    assert read_file(text, columns="3,4").points[0].tolist() == [2, 3]
    assert read_file("A (m),B (m)\n1,2\n3,4\n5,6", columns="b,a").points[0].tolist() == [2, 1]


@pytest.mark.parametrize("width", [5_000, 500_000])
def test_read_points_error_is_short_for_wide_lines(read_file, width):
    with pytest.raises(UserError) as error_info:
        read_file(("1.5," * width + "\n") * 2)
    assert len(str(error_info.value)) < 400


def test_read_points_names_unsupported_formats(read_file):
    for name in "fits", "geojson", "pcd", "ply", "las", "obj", "stl":
        with pytest.raises(UserError, match=f"the {name.upper()} format is not supported"):
            read_file("1,2\n3,4\n5,6", f"points.{name}")


def test_read_points_selects_the_workbook_sheet(tmp_path, read_file):
    rows = [
        ["Survey"],
        [],
        ["", "id", "y", "x"],
        *(["", index, y, x] for index, (x, y) in enumerate(POINTS)),
    ]
    point_set = read_file(build_workbook({"points": rows, "empty": []}), "a.xlsx")
    assert point_set.points.tolist() == POINTS and point_set.ids == ["0", "1", "2"]
    two_sheets = build_workbook({"day 1": [[1, 2]], "day 2": rows})
    with pytest.raises(UserError, match=r"day 1, day 2.*--variable 'day 1'"):
        read_file(two_sheets, "a.xlsx")
    assert read_file(two_sheets, "a.xlsx", variable="day 2").points.tolist() == POINTS
    with pytest.raises(UserError, match=r"not a \.xlsx file"):
        read_file("1,2", "a.xlsx")


def test_read_points_treats_workbook_error_cells_as_in_csv(read_file):
    rows = [["x", "y"], POINTS[0], ["#N/A", "#N/A"], *POINTS[1:]]
    with pytest.warns(UserWarning, match="skipped.*: 3$"):
        assert read_file(build_workbook({"points": rows}), "a.xlsx").ids == ["0", "2", "3"]
    rows[2] = ["#DIV/0!", "#DIV/0!"]
    with pytest.raises(UserError, match="line 3: x is '#DIV/0!'"):
        read_file(build_workbook({"points": rows}), "a.xlsx")


@pytest.mark.parametrize("space", [" ", "\u00a0"])
def test_read_points_accepts_a_space_as_the_only_separator(read_file, space):
    points = [[100, 200], [300, 400], [500, 700]]
    assert read_file("\n".join(f"{x}{space}{y}" for x, y in points)).points.tolist() == points


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".npy", ".mat"])
def test_read_points_accepts_a_file_name_that_is_not_utf8(tmp_path, suffix):
    np.savetxt(tmp_path / "a.csv", POINTS, delimiter=",")
    (tmp_path / "a.xlsx").write_bytes(build_workbook({"points": POINTS}))
    np.save(tmp_path / "a.npy", POINTS)
    scipy.io.savemat(tmp_path / "a.mat", {"points": POINTS})
    path = (tmp_path / f"a{suffix}").rename(tmp_path / f"caf\udce9{suffix}")
    assert read_points(path, ReaderOptions()).points.tolist() == POINTS


def test_read_points_rejects_duplicate_ids_in_arrays(tmp_path):
    array = np.column_stack([[7, 8, 7], POINTS])
    np.save(tmp_path / "a.npy", array)
    scipy.io.savemat(tmp_path / "a.mat", {"a": array})
    for name in "a.npy", "a.mat":
        with pytest.raises(UserError, match="line 3: the id '7' is on line 1 too"):
            read_points(tmp_path / name, ReaderOptions(id_column="1"))


def test_read_points_imports_no_slow_library_for_text(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n3,4\n5,6")
    code = (
        "import pathlib, sys;"
        "from hnn_lightning.io.reading import ReaderOptions, read_point_sets;"
        "read_point_sets(pathlib.Path(sys.argv[1]), ReaderOptions());"
        "assert not {'torch', 'pydantic', 'scipy.io', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"], check=True)


def test_reader_options_resolve_ambiguities(read_file):
    assert read_file("X,Y,z\n1,2,3\n4,5,6\n7,8,9", columns="x,y").points[1].tolist() == [4, 5]
    point_set = read_file("10,2,3\n40,5,6\n70,8,9", id_column="1")
    assert point_set.points[0].tolist() == [2, 3] and point_set.ids == ["10", "40", "70"]
    assert read_file("1,234\t2\n3\t4\n5\t6", decimal=".").points[0, 0] == 1234


def test_read_points_accepts_transposed_arrays(tmp_path):
    for points in np.array(POINTS), np.transpose(POINTS):
        np.save(tmp_path / "a.npy", points)
        scipy.io.savemat(tmp_path / "a.MAT", {"points": points, "count": 3})
        for name in "a.npy", "a.MAT":
            assert read_points(tmp_path / name, ReaderOptions()).points.tolist() == POINTS


def test_read_points_rejects_ambiguous_and_pickled_arrays(tmp_path, read_file):
    np.save(tmp_path / "wide.npy", np.arange(20).reshape(5, 4) / 2)
    np.save(tmp_path / "pickle.npy", np.array([{}, {}]))
    scipy.io.savemat(tmp_path / "two.mat", {"a": np.ones((3, 2)), "b": POINTS})
    messages = {
        "wide.npy": "hold numbers",
        "pickle.npy": "plain numbers",
        "two.mat": "--variable a",
    }
    for name, message in (messages | {"missing.csv": "No such file"}).items():
        with pytest.raises(UserError, match=f"{name}.*{message}"):
            read_points(tmp_path / name, ReaderOptions())
    assert read_points(tmp_path / "two.mat", ReaderOptions(variable="b")).points.tolist() == POINTS
    with pytest.raises(UserError, match=r"not a \.mat file"):
        read_file("1,2", "text.mat")


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("x,y,z", (0, 1, 2)),
        ("Z (µm),X (µm),Y (µm)", (2, 0, 1)),
        ("POSITION_X,POSITION_Y,POSITION_Z", (0, 1, 2)),
        ("axis-0,axis-1,axis-2", (2, 1, 0)),
        ("centroid-0,centroid-1,centroid-2", (2, 1, 0)),
        ("l,p,s", (0, 1, 2)),
        ("", (0, 1, 2)),
    ],
)
def test_read_points_detects_the_z_column(read_file, header, order):
    rows = [",".join(str(point[axis]) for axis in order) for point in POINTS_3D]
    assert read_file("\n".join([header, *rows])).points.tolist() == POINTS_3D


def test_read_points_reads_3d_arrays_and_selected_columns(tmp_path, read_file):
    for points in POINTS_3D, np.transpose(POINTS_3D):
        np.save(tmp_path / "a.npy", points)
        assert read_points(tmp_path / "a.npy", ReaderOptions()).points.tolist() == POINTS_3D
    text = "\n".join(["E,N,depth", *(",".join(map(str, point)) for point in POINTS_3D)])
    assert read_file(text, columns="E,N,depth").points.tolist() == POINTS_3D
    assert read_file(text, columns="E,N").points.shape == (4, 2)


def test_read_points_uses_the_row_index_for_a_blank_id(read_file):
    assert read_file("name,x,y\na,1,2\n,3,4\nc,5,6").ids == ["a", "1", "c"]


def test_read_points_prefers_a_complete_landmark_column_to_a_sparse_one(tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("name,label,x,y\na,,1,2\nb,odd,3,4\nc,,5,6")
    assert read_points(path, ReaderOptions(), as_landmarks=True).ids == ["a", "b", "c"]
    path.write_text("id,label,x,y\n1,,1,2\n2,nose,3,4\n3,,5,6")
    assert read_points(path, ReaderOptions(), as_landmarks=True).ids == ["", "nose", ""]
