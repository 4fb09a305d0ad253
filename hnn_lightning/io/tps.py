"""The TPS format of tpsDig: one block of landmarks for each specimen."""

import re
from dataclasses import dataclass, field

from hnn_lightning.errors import UserError
from hnn_lightning.io.delimited import split_rows
from hnn_lightning.io.numerals import count_numerals, parse_isolated_number
from hnn_lightning.io.table import Row, Table, is_comment

SPECIMEN_START = re.compile(r'^[ \t"]*LM3?[ \t]*=', re.IGNORECASE)
KEYWORD_LINE = re.compile(r'[ \t"]*([A-Za-z][A-Za-z\d]*)[ \t]*=(.*)')
# The rows after these keywords are not landmarks.
OTHER_DATA_KEYWORDS = {"CURVES", "OUTLINES", "POINTS", "CHAIN", "RADII", "RADIIXY", "VARIABLES"}
# A landmark is missing if all its coordinates equal one of these. tpsDig writes -1.
MISSING_SENTINELS = (-1, -999, 9999)


@dataclass
class Specimen:
    """The keyword values and the landmark rows from one LM= line to the next."""

    line: int
    keywords: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)


def is_tps(lines: list[str]) -> bool:
    """Return whether any line starts a specimen."""
    return any(map(SPECIMEN_START.match, lines))


def read_tps(lines: list[str]) -> list[Table]:
    """Return a table for each specimen, named by ID=, else by IMAGE=, else by its index."""
    specimens = _parse_specimens(lines)
    names = [str(index) for index in range(len(specimens))]
    for keyword in "IMAGE", "ID":
        values = [specimen.keywords.get(keyword, "") for specimen in specimens]
        if len(set(values) - {""}) == len(specimens):
            names = values
    return list(map(_convert_specimen, specimens, names))


def _parse_specimens(lines: list[str]) -> list[Specimen]:
    matches = [KEYWORD_LINE.match(line) for line in lines]
    data_lines = ["\n" if match else line for line, match in zip(lines, matches, strict=True)]
    rows, _ = split_rows(data_lines)
    rows_by_line = {row.line: row for row in rows if not is_comment(row)}
    specimens: list[Specimen] = []
    for line, match in enumerate(matches, 1):
        if match and SPECIMEN_START.match(match[0]):
            specimens.append(Specimen(line))
        row = rows_by_line.get(line)
        if not specimens:
            if row and count_numerals(row.cells) >= 2:
                raise UserError(f"line {line} has coordinates before the first LM= line")
        elif match:
            specimens[-1].keywords[match[1].upper()] = match[2].strip(' \t\r",;')
        elif row and OTHER_DATA_KEYWORDS.isdisjoint(specimens[-1].keywords):
            specimens[-1].rows.append(row)
    return specimens


def _convert_specimen(specimen: Specimen, name: str) -> Table:
    count_keyword = "LM3" if "LM3" in specimen.keywords else "LM"
    declared_count = specimen.keywords[count_keyword]
    row_count = len(specimen.rows)
    if declared_count.lstrip("0") != str(row_count).lstrip("0") or not row_count:
        raise UserError(
            f"line {specimen.line}: {count_keyword}={declared_count[:40]} is followed by "
            f"{row_count} landmark rows"
        )
    # Some programs write 3-D landmarks under LM=.
    is_3d = count_keyword == "LM3" or all(count_numerals(row.cells) == 3 for row in specimen.rows)
    axis_names = "xyz" if is_3d else "xy"
    coordinates = [_get_coordinates(row, len(axis_names)) for row in specimen.rows]
    landmark_ids = tuple(map(str, range(row_count)))
    return Table(
        header=[*axis_names, "landmark"],
        columns=[*zip(*coordinates, strict=True), landmark_ids],
        lines=[row.line for row in specimen.rows],
        name=name,
        coordinate_system="TPS",
        scale=_parse_scale(specimen),
    )


def _get_coordinates(row: Row, dimension: int) -> list[str]:
    """Return the row's cells with decimal points, or empty cells for a missing landmark."""
    cells = [cell.replace(",", ".") for cell in row.cells if cell]
    if len(cells) != dimension:
        raise UserError(f"line {row.line}: expected {dimension} coordinates, got {len(cells)}")
    values = set(map(parse_isolated_number, cells))
    is_missing = len(values) == 1 and values.pop() in MISSING_SENTINELS
    return [""] * dimension if is_missing else cells


def _parse_scale(specimen: Specimen) -> float | None:
    text = specimen.keywords.get("SCALE")
    if not text:
        return None
    scale = parse_isolated_number(text)
    if not 0 < scale < float("inf"):
        raise UserError(
            f"line {specimen.line}: the specimen has SCALE={text[:40]}, expected a positive number"
        )
    return scale
