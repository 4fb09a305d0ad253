"""Read a file into tables: delimited text, TPS, Slicer markups, .xlsx, .npy or .mat."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
from charset_normalizer import from_bytes

from hnn_lightning.errors import UserError
from hnn_lightning.io import slicer, tps
from hnn_lightning.io.columns import AmbiguityError, format_names
from hnn_lightning.io.delimited import ValueCounter, split_rows
from hnn_lightning.io.numerals import remove_digit_grouping
from hnn_lightning.io.table import Row, Table, build_table

MAX_FILE_BYTES = 100e6
MAX_LINE_COUNT = 500_000
MAX_LINE_LENGTH = 200_000  # characters
MAX_ARRAY_SIZE = 2_000_000  # elements
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Rejected by suffix, because the text reader would misread them or give a confusing error.
UNSUPPORTED_FORMATS = (
    "fits", "fit", "fts", "geojson", "shp", "kml", "gpx", "xml", "npz", "pkl", "h5", "nts",
    "pcd", "ply", "las", "laz", "e57", "ptx", "obj", "stl", "off", "vtk", "vtp", "vtu", "glb",
    "gltf", "fbx", "dae", "3mf", "wrl", "dxf",
)  # fmt: skip
UNSUPPORTED_GRAPH_FORMATS = ("graphml", "gml", "gexf", "net", "dot", "gv", "mtx", "hgr", "adjlist")
COMPOUND_SUFFIXES = (".mrk.json", ".hif.json")
FileFormat = Literal["points", "hif", "hyperedges"]
Variables = dict[str, np.ndarray | list]  # arrays, or the rows of sheets, by name
# The suffixes that imply a format other than "points".
FORMAT_BY_SUFFIX: dict[str, FileFormat] = {
    ".hif": "hif",
    ".hif.json": "hif",
    ".json": "hif",
    ".edges": "hyperedges",
    ".edgelist": "hyperedges",
}


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix that identifies the format, such as ".csv" or ".mrk.json"."""
    return next(filter(path.name.lower().endswith, COMPOUND_SUFFIXES), path.suffix.lower())


def select_format(path: Path, file_format: FileFormat | None) -> FileFormat:
    """Return the user's `file_format`, or else the one that the suffix implies."""
    suffix = get_suffix(path)
    if suffix[1:] in UNSUPPORTED_GRAPH_FORMATS:
        raise UserError(
            f"the {suffix[1:].upper()} format is not supported; save the graph as an edge list"
        )
    return file_format or FORMAT_BY_SUFFIX.get(suffix, "points")


def read_tables(path: Path, variable: str | None) -> list[Table]:
    """Return a table for each specimen of the file. `variable` selects a .mat array or a sheet."""
    file_format = get_suffix(path)[1:]
    if file_format in UNSUPPORTED_FORMATS:
        raise UserError(
            f"the {file_format.upper()} format is not supported; save the points as CSV"
        )
    if file_format in ("npy", "mat", "xlsx"):
        return [slicer.interpret_exported_table(_read_binary(path, file_format, variable))]
    text = read_text(path)
    if file_format == "mrk.json":
        return slicer.read_markups_json(text)
    lines = text.splitlines(keepends=True)
    if len(lines) > MAX_LINE_COUNT or max(map(len, lines), default=0) > MAX_LINE_LENGTH:
        raise UserError(
            f"expected at most {MAX_LINE_COUNT:,} lines of {MAX_LINE_LENGTH:,} characters, "
            f"got {len(lines):,} lines of up to {max(map(len, lines)):,}"
        )
    if file_format == "fcsv" or slicer.FCSV_SIGNATURE.match(text):
        return [slicer.read_fcsv(text)]
    if tps.is_tps(lines):
        return tps.read_tps(lines)
    return [slicer.interpret_exported_table(build_table(*split_rows(lines)))]


def read_rows(path: Path, count_values: ValueCounter) -> tuple[list[Row], str]:
    """Return the rows and the separator of a text file or a sheet that need not hold numbers."""
    if get_suffix(path) != ".xlsx":
        return split_rows(read_text(path).splitlines(keepends=True), count_values)
    sheets = _read_variables(path, "xlsx", None)
    if len(sheets) != 1:
        raise UserError(f"expected 1 sheet with two columns or more, got {len(sheets)}")
    return _convert_sheet(*sheets.values()), ","


def _check_file_size(path: Path) -> None:
    if (byte_count := path.stat().st_size) > MAX_FILE_BYTES:
        raise UserError(
            f"the file has {byte_count:,} bytes, above the limit of {MAX_FILE_BYTES / 1e6:.0f} MB"
        )


def read_text(path: Path) -> str:
    """Return the decoded content of a file, or raise a UserError if it is binary or too large."""
    _check_file_size(path)
    # charset_normalizer's statistics misjudge tables. These arguments disable them, so that it
    # takes the first encoding that decodes the whole file.
    decoded = from_bytes(
        path.read_bytes(), steps=1, chunk_size=1, threshold=99, cp_isolation=ENCODINGS
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise UserError("the file is not text in a known encoding; save it as CSV UTF-8")
    return text


def _read_variables(path: Path, file_format: str, variable: str | None) -> Variables:
    _check_file_size(path)
    try:
        return _load_variables(path, file_format, variable)
    except Exception as error:  # the libraries have no common exception type
        cause = "save it with -v7, not -v7.3" if isinstance(error, NotImplementedError) else error
        raise UserError(f"not a .{file_format} file of plain numbers ({cause})") from None


def _read_binary(path: Path, file_format: str, variable: str | None) -> Table:
    variables = _read_variables(path, file_format, variable)
    names = list(variables)
    if not names:
        raise UserError("no variable or sheet is a table of points, such as n x 2")
    if variable not in names and (variable or len(names) > 1):
        example = names[0] if names[0].isidentifier() else repr(names[0])
        message = f"the file has the tables {format_names(names)}. Choose one"
        raise AmbiguityError(message, "variable", example)
    content = variables[variable or names[0]]
    if isinstance(content, np.ndarray):
        return _convert_array(content)
    return build_table(_convert_sheet(content), ",")


def _convert_sheet(sheet: Iterable[list]) -> list[Row]:
    rows = [Row(line, list(map(_format_cell, cells))) for line, cells in enumerate(sheet, 1)]
    return [row for row in rows if any(row.cells)]


def _load_variables(path: Path, file_format: str, variable: str | None) -> Variables:
    """Return those that could hold points."""
    if file_format == "npy":
        return {variable or "": np.load(path, mmap_mode="r", allow_pickle=False).view(np.ndarray)}
    if file_format == "xlsx":
        from python_calamine import load_workbook

        with path.open("rb") as file:  # calamine rejects a path that is not valid UTF-8
            book = load_workbook(file)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
        return {
            sheet.name: sheet.to_python(skip_empty_area=False, preserve_errors=True)
            for sheet in sheets
            if sheet.width > 1
        }
    from scipy.io import loadmat, whosmat

    return {
        name: np.asarray(loadmat(path, variable_names=[name])[name])
        for name, shape, _ in whosmat(path)
        if len(shape) == 2 and min(shape) > 1 and shape[0] * shape[1] <= MAX_ARRAY_SIZE
    }


def _convert_array(array: np.ndarray) -> Table:
    if array.ndim != 2 or array.dtype.kind not in "iuf" or not 0 < array.size <= MAX_ARRAY_SIZE:
        raise UserError(
            f"expected n x 2 or n x 3 real numbers, got {array.dtype} of shape {array.shape}"
        )
    # Two rows are too few points, so they are x and y. Three rows of more than 3 are x, y and z.
    row_count, column_count = array.shape
    is_transposed = row_count == 2 or (row_count == 3 and column_count > 3)
    values_by_column = (array if is_transposed else array.T).tolist()
    columns = [tuple(map(_format_cell, values)) for values in values_by_column]
    lines = list(range(1, len(columns[0]) + 1))
    return Table([""] * len(columns), columns, lines, separator="", has_header_row=False)


def _format_cell(value: object) -> str:
    """An integral float is written without decimals, because it may be an id."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    text = getattr(value, "value", value)  # a sheet's CellError has its text there, such as #N/A
    return remove_digit_grouping(str(text).strip())
