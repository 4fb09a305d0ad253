"""Split a text file of one hyperedge a line into its header and its rows of cells."""

import csv
import re
import warnings
from collections.abc import Collection
from itertools import chain, filterfalse

from hnn_lightning.core.hyperedges import MAX_HYPEREDGES
from hnn_lightning.errors import UserError
from hnn_lightning.io.names import normalise_name
from hnn_lightning.io.numerals import MISSING_VALUE, count_numerals, is_numeral
from hnn_lightning.io.table import SAMPLE_ROWS, Row

SEPARATORS = "\t;|,"  # the first wins a tie; without any, whitespace separates the cells
MAX_LINE_COUNT = 2 * MAX_HYPEREDGES  # allows for blank lines and comments
MAX_PREAMBLE_ROWS = 20  # of the title and the header
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)")
COMMENT = re.compile(rf'(?!{SPREADSHEET_ERROR.pattern})[#%]|//|"?sep=."?$')
TRAILING_COMMENT = re.compile(r"\s+#(\s.*)?$")
# The edge attributes that networkx's `write_edgelist` appends, and the weight among them.
ATTRIBUTE_DICT = re.compile(r"[\s,;|]\{('[^']*': .*)?\}$")
DICT_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,)}]+)")
# Patterns of normalised column names.
TAIL_NAME = "source|src|from|tail"
HEAD_NAME = "target|tgt|dst|dest|destination|to|head"
NODE_NAME = re.compile(rf"({TAIL_NAME}|{HEAD_NAME})(node)?(id)?|(node|vertex|member)(s|id)?\d*")
WEIGHT_NAME = re.compile("(edge)?weights?")


def split_hyperedge_rows(text: str, column_names: Collection[str]) -> tuple[list[str], list[Row]]:
    """Return the header, which is empty if there is none, and the rows below it.

    `column_names` are the names that the user has selected, which identify a header too.
    """
    if (line_count := text.count("\n")) > MAX_LINE_COUNT:
        raise UserError(f"expected at most {MAX_LINE_COUNT:,} lines, got {line_count:,}")
    lines = {
        number: line
        for number, line in enumerate(re.split(r"\r\n?|\n", text.replace("\xa0", " ")), 1)
        if line.strip(SEPARATORS + ' "')
    }
    comments = {
        number: lines.pop(number).strip()
        for number in list(lines)
        if COMMENT.match(lines[number].lstrip())
    }
    has_dict_weights = _replace_attribute_dicts(lines)
    separator = _detect_separator(list(lines.values())[:SAMPLE_ROWS])
    rows = [Row(number, _split_cells(line, separator, number)) for number, line in lines.items()]
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise UserError("no line has a hyperedge; expected node ids on each line, such as a,b,c")
    cells = set(chain.from_iterable(row.cells for row in rows))
    for number, comment in comments.items():
        if (first_cell := comment.split(separator)[0]) in cells:
            raise UserError(
                f"line {number} may be a comment, or start with the node {first_cell[:40]!r}: "
                "put such ids in quotation marks"
            )
    if has_dict_weights:
        return ["source", "target", "weight"], rows
    header, rows = _split_header(rows, column_names)
    if header:
        return header, rows
    for number, comment in comments.items():
        names = [name.strip() for name in comment.lstrip("#%/ ").split(separator)]
        is_header = len(names) == len(rows[0].cells) and _has_known_names(names, column_names)
        if is_header and number < rows[0].line:
            return names, rows
    texts = set(filterfalse(is_numeral, filterfalse(MISSING_VALUE.fullmatch, rows[0].cells)))
    if texts and all(texts.isdisjoint(row.cells) for row in rows[1:]):
        warnings.warn(
            f"line {rows[0].line} is read as a hyperedge, but no other line has its nodes; "
            "if it is a header or a title, start it with #",
            stacklevel=1,
        )
    return [], rows


def _replace_attribute_dicts(lines: dict[int, str]) -> bool:
    """Replace networkx's dicts in `lines` by their weights, and return whether there are any."""
    matches = {number: ATTRIBUTE_DICT.search(line.rstrip()) for number, line in lines.items()}
    has_weights = any(match and DICT_WEIGHT.search(match[0]) for match in matches.values())
    for number, match in matches.items():
        if match:
            weight = DICT_WEIGHT.search(match[0])
            suffix = match[0][0] + (weight[1] if weight else "1") if has_weights else ""
            lines[number] = lines[number][: match.start()] + suffix
    return has_weights


def _detect_separator(lines: list[str]) -> str | None:
    """Return the separator of most lines that have any, or None for whitespace."""
    lines = [re.sub(r'"[^"]*"', "_", TRAILING_COMMENT.sub("", line)).strip() for line in lines]
    lines = [line for line in lines if re.search(rf"[\s{SEPARATORS}]", line)]
    counts = {mark: sum(mark in line for line in lines) for mark in SEPARATORS}
    separator = max(counts, key=counts.__getitem__)
    return separator if 2 * counts[separator] > len(lines) else None


def _split_cells(line: str, separator: str | None, number: int) -> list[str]:
    if "#" in line and '"' not in line and (not separator or line[0].isdigit()):
        line = TRAILING_COMMENT.sub("", line)
    if '"' not in line:
        return list(map(str.strip, line.split(separator)))
    line = line.rstrip() if separator else " ".join(line.split())
    try:
        reader = csv.reader([line], delimiter=separator or " ", skipinitialspace=True, strict=True)
        return list(map(str.strip, next(reader)))
    except csv.Error as error:
        raise UserError(f"line {number}: invalid quotation marks ({error})") from None


def _split_header(rows: list[Row], column_names: Collection[str]) -> tuple[list[str], list[Row]]:
    """The header is a row of known names, or the last row of text above rows that end in numbers.

    Rows above it are a title. Rows that share cells with the rest of the file are neither.
    """
    named_rows = [row for row in rows[:SAMPLE_ROWS] if _has_known_names(row.cells, column_names)]
    if named_rows and any(row.cells != named_rows[0].cells for row in named_rows):
        named_rows = []  # node ids such as node1 and node2
    candidates = named_rows[:1] or [row for row in rows if not _has_trailing_number(row)][-1:]
    if not candidates or candidates[0] not in rows[:MAX_PREAMBLE_ROWS]:
        return [], rows
    header = candidates[0].cells
    preamble = rows[: rows.index(candidates[0]) + 1]
    body = [row for row in rows[len(preamble) :] if row.cells != header]
    texts = {cell for row in preamble for cell in row.cells if cell and not is_numeral(cell)}
    is_data = any(count_numerals(row.cells) == sum(map(bool, row.cells)) for row in preamble)
    if is_data or not all(texts.isdisjoint(row.cells) for row in body):
        return [], rows
    if named_rows:
        return header, body
    if len(body) <= len(preamble) or count_numerals(header) > 1:
        return [], rows
    is_title = sum(map(bool, header)) < 2 or len(header) != max(len(row.cells) for row in body)
    return [] if is_title else header, body


def _has_trailing_number(row: Row) -> bool:
    return is_numeral(next(filterfalse(MISSING_VALUE.fullmatch, reversed(row.cells)), "0"))


def _has_known_names(cells: list[str], column_names: Collection[str]) -> bool:
    known_count = sum(
        bool(NODE_NAME.fullmatch(name) or WEIGHT_NAME.fullmatch(name))
        for name in map(normalise_name, cells)
    )
    return known_count >= 2 or any(cell in column_names and not is_numeral(cell) for cell in cells)
