import math

from hnn_lightning.report.formats import Table, TableCell, TableRow


def test_exports_escape_special_characters():
    row = TableRow([TableCell("<b>|\\input{x}\n&"), TableCell("-1.5", -1.5)])
    exports = Table("", "", ["core_steps", "%"], [row], 1).render_exports()
    assert exports["md"].splitlines()[2] == r"| \<b\>\|\\input{x} \& | -1.5 |"
    assert r"core\_steps & \% \\" in exports["tex"]
    assert r"\textbar{}\textbackslash{}input\{x\} \& & $-$1.5" in exports["tex"]
    assert exports["csv"].endswith(",-1.5\n")


def test_exports_bold_best_of_each_ranking_and_split_deviations():
    rows = [
        TableRow([TableCell("a"), TableCell("9.0", 9.0, "0.5")], ranking_id=0),
        TableRow([TableCell("b"), TableCell("10.0", 10.0)], ranking_id=0),
        TableRow([TableCell("c"), TableCell("1", 1.0)], ranking_id=1),
    ]
    exports = Table("", "", ["model", "x"], rows, 1, {"x": 1}).render_exports()
    assert "a & 9.0\\,$\\pm$\\,0.5 \\\\\nb & \\textbf{10.0} \\\\\nc & 1 \\\\" in exports["tex"]
    assert exports["csv"] == "model,x,x: deviation\na,9.0,0.5\nb,10.0,\nc,1,\n"


def test_typed_cells_have_floats_only_in_columns_of_finite_numbers():
    rows = [
        TableRow([TableCell("9.0", 9.0, "0.5"), TableCell("5", 5.0), TableCell("inf", math.inf)]),
        TableRow([TableCell(), TableCell("null"), TableCell("1", 1.0)]),
    ]
    table = Table("", "", ["a", "b", "c"], rows, 0)
    assert table.typed_cells == [[9.0, "5", "inf"], [None, "null", "1"]]
