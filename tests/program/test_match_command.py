"""The hnn-match command, mostly run in this process."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from hnn_lightning.cli.match import main
from hnn_lightning.geometry.transforms import make_rotation
from hnn_lightning.models.weights import save_weights
from tests.support import plugins
from tests.support.program import read_csv

IDS = ["007", "=SUM(A1)", "left, eye", "-3", "é", "$x$", "6", "7", "8", "outlier"]
EXECUTABLE = Path(sys.executable).with_name("hnn-match")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """right.npy has the first 9 points of left.csv, reversed, rotated and scaled."""
    points = np.random.default_rng(0).random((10, 2))
    rows = [f"{name};{x};{y}".replace(".", ",") for name, (x, y) in zip(IDS, points, strict=True)]
    monkeypatch.chdir(tmp_path)
    Path("left.csv").write_text("\n".join(["Survey", "", "ID;X;Y", *rows]))
    np.save("right.npy", 50 * points[8::-1] @ make_rotation(2))
    np.savetxt("xyz.txt", np.column_stack([points, points[:, 0]]))


@pytest.fixture
def run_main(monkeypatch, capsys):
    """A function that runs the command with a string of arguments, and returns its output."""

    def run_command(arguments):
        monkeypatch.setattr(sys, "argv", ["", *arguments.split()])
        main()
        return capsys.readouterr()

    return run_command


def read_directory():
    return {path: path.read_bytes() for path in Path().iterdir()}


def apply_matrix(matrix, points):
    """Apply a homogeneous affine matrix (d + 1, d + 1) to points (n, d)."""
    return (np.column_stack([points, np.ones(len(points))]) @ np.transpose(matrix))[:, :-1]


def test_executable_writes_matches_and_a_plot():
    command = [EXECUTABLE, "left.csv", "right.npy", "-o", "m.csv", "--plot", "m.png"]
    subprocess.run(command, check=True)
    rows = read_csv(Path("m.csv"))
    assert [row["source"] for row in rows] == ["007", "'=SUM(A1)", *IDS[2:]]
    assert [row["target"] for row in rows] == [*"876543210", ""]
    assert all(float(row["score"]) > 0.9 for row in rows[:-1])
    with Image.open("m.png") as image:
        assert len(image.getcolors(10**6)) > 100


def test_main_accepts_options_per_file_and_prints_the_matches(run_main):
    output = run_main("left.csv xyz.txt --columns x,y --columns 1,2 --method bcagm")
    assert output.out.splitlines()[-1] == "outlier,9,1.0000"


def test_main_reads_its_output_as_known_matches(run_main):
    run_main("left.csv right.npy -o m.csv --save-transform t.json")
    assert json.loads(Path("t.json").read_text())["status"] == "unique"
    edited = Path("m.csv").read_text().replace("007,8,", "007,7,").replace("A1),7,", "A1),8,")
    Path("m.csv").write_text(edited)
    run_main("left.csv right.npy --method sm --known-matches m.csv -o new.csv")
    rows = read_csv(Path("new.csv"))
    assert [row["target"] for row in rows] == [*"786543210", ""]
    assert {row["score"] for row in rows[:-1]} == {"1.0000"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("left.csv right.npy --known-matches xyz.txt -o xyz.txt", "xyz.txt would be overwritten"),
        ("left.csv right.npy --known-matches no.csv -o m.csv", "no.csv: No such file"),
        ("left.csv xyz.txt -o m.csv", "xyz.txt has 3-D points and left.csv has 2-D"),
        ("left.csv missing.csv -o m.csv", "missing.csv: No such file"),
        ("left.csv right.npy -o ./left.csv", "would be overwritten"),
        ("left.csv right.npy -o m.csv --plot m.gif", "must end in .png"),
        (". --save-mean mean.csv", "mean.csv would be read as a point file of ."),
        (". -o new/labels.csv", "labels.csv would be read as a point file of ."),
        ("left.csv right.npy left.csv", "left.csv is given twice"),
        ("left.csv right.npy --decimal . --decimal . --decimal .", "of the 2 files, got 3"),
        ("left.csv", "there is nothing to match left.csv with"),
        ("left.csv right.npy -o m.xlsx", "written as CSV"),
        ("left.csv right.npy --transform affin", "must be one of translation,"),
        ("left.csv right.npy --save-transform right.npy", "would be overwritten"),
        ("left.csv right.npy -o m.csv --method best", "unknown method 'best'"),
    ],
)
def test_main_reports_a_usage_error_in_one_line_and_writes_nothing(
    run_main, capsys, arguments, message
):
    contents_before = read_directory()
    with pytest.raises(SystemExit, match="2"):
        run_main(arguments)
    (error_line,) = capsys.readouterr().err.splitlines()
    assert message in error_line
    assert read_directory() == contents_before


def test_main_passes_upright_and_match_all_to_the_matcher(run_main):
    def read_targets(arguments):
        return [row.split(",")[1] for row in run_main(arguments).out.splitlines()[1:]]

    np.save("grid.npy", np.indices((3, 4)).reshape(2, -1).T)
    np.save("other.npy", np.random.default_rng(5).random((10, 2)))
    identity = list(map(str, range(12)))
    assert read_targets("grid.npy grid.npy --upright") == identity
    assert read_targets("grid.npy grid.npy") != identity
    assert not all(read_targets("other.npy grid.npy"))
    assert all(read_targets("other.npy grid.npy --match-all"))


def test_main_reports_the_transform_and_names_flags_in_notes(run_main):
    points = np.load("right.npy")
    np.save("target.npy", 2 * (points * (-1, 1)) @ make_rotation(np.radians(30)) + 7)
    arguments = "right.npy target.npy --save-transform t.json"
    report = run_main(f"{arguments} --transform similarity").err
    assert "9 matches, mirrored in x, rotated by 30 degrees, scale 2, RMS residual" in report
    saved = json.loads(Path("t.json").read_text())
    assert saved["mirrored"] is True
    assert np.allclose(apply_matrix(saved["matrix"], points), np.load("target.npy"))
    assert saved["matrix_rms_residual"] == saved["rms_residual"] < 1e-6

    report = run_main(f"{arguments} --no-mirror --transform rigid").err
    assert "0 matches" in report and "--upright if" in report and "--known-matches for" in report
    assert "--match-all" not in report
    assert json.loads(Path("t.json").read_text())["matrix"] is None


def test_main_does_not_import_torch_if_geometry_suffices():
    script = "import sys; from hnn_lightning.cli.match import main; main(); "
    script += "print({'torch', 'pydantic'} & set(sys.modules))"
    command = [sys.executable, "-c", script, "left.csv", "right.npy", "-o", "m.csv"]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_main_imports_user_model_only_on_request(run_main, capsys, monkeypatch):
    save_weights("weights.safetensors", plugins.Nearest())
    monkeypatch.delitem(sys.modules, plugins.__name__)
    monkeypatch.delattr("tests.support.plugins")  # both are restored after the second import
    arguments = "left.csv left.csv --method weights.safetensors -o m.csv"
    for flags, message in ("", "import tests.support.plugins"), ("--import no.such", "cannot load"):
        with pytest.raises(SystemExit, match="2"):
            run_main(f"{arguments} {flags}")
        assert message in capsys.readouterr().err
    run_main(f"{arguments} --import tests.support.plugins")
    assert [row["target"] == row["source"] for row in read_csv(Path("m.csv"))] == [True] * len(IDS)


def test_main_restores_a_constant_z_against_a_3d_file(run_main, capsys):
    planar_points = np.column_stack([np.random.default_rng(0).random((12, 2)), np.full(12, 4)])
    np.savetxt("flat.csv", planar_points, delimiter=",", header="x,y,z", comments="")
    np.save("rotated.npy", 2 * planar_points @ make_rotation(np.pi / 2, (1, 0, 0)))
    report = run_main("flat.csv --plot m.png rotated.npy --save-transform t.json").err
    assert "12 matches, rotated by 90 degrees about (1, 0, 0), scale 2," in report
    matrix = np.array(json.loads(Path("t.json").read_text())["matrix"])
    np.testing.assert_allclose(matrix @ [1, 1, 4, 1], [2, -8, 2, 1], atol=1e-6)
    with pytest.raises(SystemExit):
        run_main("left.csv rotated.npy")
    assert "rotated.npy has 3-D points and left.csv has 2-D points" in capsys.readouterr().err


@pytest.mark.parametrize("inputs", ["s", "s/f2.npy s/f9.npy s/f10.npy"])
def test_main_writes_labels_mean_shape_and_transforms(run_main, capsys, inputs):
    Path("s").mkdir()
    points = np.random.default_rng(0).random((10, 3))
    for number in 2, 9, 10:
        rotation = make_rotation(number, (1, 2, 0))
        np.save(f"s/f{number}.npy", np.roll(points, number, axis=0) @ rotation)
    outputs = "-o l.csv --save-mean mean.csv --save-transform t.json --plot p.png"
    report = run_main(f"{inputs} {outputs}").err
    assert "10 landmarks in 3 sets, 30 of 30 points labelled" in report and Path("p.png").is_file()
    mean = np.loadtxt("mean.csv", delimiter=",", skiprows=1)[:, 1:]
    records = json.loads(Path("t.json").read_text())["sets"]
    rows = read_csv(Path("l.csv"))
    assert [record["file"] for record in records] == ["s/f2.npy", "s/f9.npy", "s/f10.npy"]
    for record in records:
        labels = [int(row["label"]) for row in rows if row["file"] == record["file"]]
        aligned_points = apply_matrix(record["matrix"], np.load(record["file"]))
        np.testing.assert_allclose(aligned_points, mean[labels], atol=1e-6)
    with pytest.raises(SystemExit):
        run_main(f"{inputs} --plot p.png --save-mean p.png")
    assert "would be overwritten" in capsys.readouterr().err


def test_main_plots_a_pair_whose_file_name_is_not_utf8(run_main):
    Path("right.npy").rename("caf\udce9.npy")
    output = run_main("left.csv caf\udce9.npy --plot m.svg")
    assert r"caf\xe9.npy: 9 points" in output.err and "9 matches" in output.err
    assert Path("m.svg").is_file()


def test_main_escapes_file_names_that_are_not_utf8(run_main):
    Path("s").mkdir()
    for name in "a", "caf\udce9", "thé":
        np.save(f"s/{name}.npy", np.load("right.npy"))
    run_main("s -o labels.csv --save-transform t.json")
    expected = ["s/a.npy", r"s/caf\xe9.npy", "s/thé.npy"]
    assert [row["file"] for row in read_csv(Path("labels.csv"))[::9]] == expected
    assert [record["file"] for record in json.loads(Path("t.json").read_text())["sets"]] == expected


def test_main_reports_a_short_write_to_unbuffered_stdout():
    size_limit = 2**30  # like a full disk, the limit truncates one write and fails the next
    with Path("matches.out").open("wb") as output:
        output.seek(size_limit - 50)
        result = subprocess.run(
            [EXECUTABLE, "left.csv", "right.npy"],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit)),
        )
    (message,) = result.stderr.splitlines()
    assert result.returncode == 2 and message.endswith("File too large")


@pytest.mark.parametrize("arguments", ["series.tps", "series.csv --group-by Time"])
def test_main_labels_the_sets_of_one_file(run_main, arguments):
    points = np.random.default_rng(0).random((10, 2))
    tps_lines = []
    csv_lines = ["x,y,Time"]
    for index in range(3):
        rotated = np.roll(points, index, axis=0) @ make_rotation(index)
        tps_lines += ["LM=10", *(f"{x} {y}" for x, y in rotated), f"ID={index + 7}"]
        csv_lines += [f"{x},{y},{index + 7}" for x, y in rotated]
    Path("series.tps").write_text("\n".join(tps_lines))
    Path("series.csv").write_text("\n".join(csv_lines))
    run_main(f"{arguments} -o labels.csv --save-mean mean.csv")
    rows = read_csv(Path("labels.csv"))
    file_name = arguments.split()[0]
    assert [row["file"] for row in rows[::10]] == [f"{file_name}#{name}" for name in (7, 8, 9)]
    labels = np.reshape([int(row["label"]) for row in rows], (3, 10))
    assert sorted(labels[0]) == list(range(10))
    assert all((labels[index] == np.roll(labels[0], index)).all() for index in (1, 2))


@pytest.mark.parametrize(("ra", "dec"), [(0, 10), (150, 60), (30, 90)])
def test_main_matches_sky_coordinates_to_pixels(run_main, ra, dec):
    offsets = np.random.default_rng(0).uniform(-0.005, 0.005, (40, 2))
    orientation = Rotation.from_euler("yz", [-dec, ra], degrees=True)
    x, y, z = orientation.apply(np.column_stack([np.ones(40), offsets])).T
    angles = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).T
    angles[:, 0] %= 360
    np.savetxt("sky.csv", angles, delimiter=",", header="ra,dec", comments="")
    np.save("pixels.npy", 1e5 * offsets @ make_rotation(1) + 500)
    options = "--transform similarity -o m.csv --save-transform t.json"
    assert "tangent plane" in run_main(f"sky.csv pixels.npy {options}").err
    assert [row["target"] for row in read_csv(Path("m.csv"))] == list(map(str, range(40)))
    saved = json.loads(Path("t.json").read_text())
    assert saved["rms_residual"] < 0.1 and not saved["mirrored"]
    assert saved["tangent_point"][1] == pytest.approx(dec, abs=0.1)


def test_main_keeps_angles_with_no_projection(run_main):
    angles = np.random.default_rng(0).random((12, 2)) + 60
    np.savetxt("sites.csv", angles, delimiter=",", header="lon,lat", comments="")
    np.save("copy.npy", angles)
    run_main("sites.csv copy.npy --no-projection --save-transform t.json")
    saved = json.loads(Path("t.json").read_text())
    np.testing.assert_allclose(saved["matrix"], np.eye(3), atol=1e-6)
    assert "tangent_point" not in saved


def test_main_rejects_images_for_non_pixel_coordinates(run_main, capsys):
    Path("a.tps").write_text("LM=3\n1 2\n3 4\n5 7\n")
    Image.new("L", (10, 10)).save("a.png")
    with pytest.raises(SystemExit, match="2"):
        run_main("a.tps a.tps --images a.png a.png")
    assert "a.tps cannot be used with an image" in capsys.readouterr().err
