"""The table type, and its export to CSV, Markdown and LaTeX."""

import dataclasses
import functools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple, Self

from hnn_lightning.files import format_csv
from hnn_lightning.report.settings import DisplayNames
from hnn_lightning.report.visibility import Visibility

LATEX_ESCAPES = str.maketrans({
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}",
    "±": r"$\pm$", **{character: "\\" + character for character in "&%$#_{}"},
})  # fmt: skip
PLUS_MINUS = " ± "


class TableCell(NamedTuple):
    """A table cell: text, or a formatted number with an optional standard deviation."""

    text: str = ""
    number: float | None = None  # rounded like `text`, so that equal texts tie for the best
    deviation_text: str = ""

    def __str__(self) -> str:
        return self.text + PLUS_MINUS + self.deviation_text if self.deviation_text else self.text


class TableRow(NamedTuple):
    """A table row."""

    cells: list[TableCell]
    visibility: Visibility = Visibility()
    ranking_id: Hashable = None  # rows with the same one are ranked together; None for unranked
    job_id: str | None = None  # of the job that the row links to
    css_class: str = ""


class ExportTemplate(NamedTuple):
    """A table in one file format, in parts, so that the page can select rows and columns."""

    header: list[tuple[str, list[str], str, str]]  # each line's prefix, cells, separator and suffix
    rows: list[list[str]]  # escaped cells
    separator: str  # between cells
    row_delimiters: tuple[str, str]
    bold_delimiters: tuple[str, str]
    footer: str = ""


@dataclasses.dataclass(frozen=True)
class Table:
    """A table with a title and a note."""

    title: str
    note: str
    header: list[str]
    rows: list[TableRow]
    label_count: int  # the leading columns, which name a row and are never ranked
    directions: Mapping[str, int] = dataclasses.field(default_factory=dict)  # as in Metric, by name
    column_visibilities: Mapping[str, Visibility] = dataclasses.field(default_factory=dict)
    setting_keys: Collection[str] = ()  # in a Markdown or LaTeX header, these are written as words

    @property
    def alignments(self) -> list[str]:
        """For each column, "r" if it has numbers and is not a label, and otherwise "l"."""
        return [
            "lr"[i >= self.label_count and any(r.cells[i].number is not None for r in self.rows)]
            for i in range(len(self.header))
        ]

    @property
    def default_rows(self) -> list[TableRow]:
        """The rows that are visible under the default selection."""
        return [row for row in self.rows if row.visibility.is_default]

    @property
    def cells(self) -> list[list[str]]:
        """The text of `default_rows`."""
        return [list(map(str, row.cells)) for row in self.default_rows]

    @property
    def typed_cells(self) -> list[list[str | float | None]]:
        """Like `cells`, but a column of finite numbers holds floats, and None where it is blank."""
        columns: list[list[str | float | None]] = []
        for cells in zip(*(row.cells for row in self.default_rows), strict=True):
            numbers = [cell.number for cell in cells if cell.text]
            is_numeric = all(number is not None and math.isfinite(number) for number in numbers)
            columns.append([cell.number if is_numeric else str(cell) for cell in cells])
        return [list(row) for row in zip(*columns, strict=True)]

    def drop_empty_columns(self) -> Self:
        """Return a copy without the columns that are blank in every row."""
        columns = [i for i in range(len(self.header)) if any(r.cells[i].text for r in self.rows)]
        return dataclasses.replace(
            self,
            header=[self.header[i] for i in columns],
            rows=[row._replace(cells=[row.cells[i] for i in columns]) for row in self.rows],
            label_count=sum(i < self.label_count for i in columns),
        )

    def apply_names(self, names: DisplayNames, keys: Collection[str]) -> Self:
        """Return a copy with the display names of the columns of the settings `keys`."""

        def rename_cell(key: str, cell: TableCell) -> TableCell:
            text = names.format_value(key, cell.text)
            return cell if text == cell.text else TableCell(text)

        rows = [r._replace(cells=list(map(rename_cell, self.header, r.cells))) for r in self.rows]
        header = list(map(names.format_key, self.header))
        return dataclasses.replace(self, header=header, rows=rows, setting_keys=keys)

    def compute_ranking_scores(self, row: TableRow) -> list[float | None]:
        """Return a score for each cell of `row`: higher is better, and None is unranked."""
        scores: list[float | None] = [None] * len(self.header)
        if row.ranking_id is not None:
            for column in range(self.label_count, len(self.header)):
                direction = self.directions.get(self.header[column])
                if direction and (number := row.cells[column].number) is not None:
                    scores[column] = direction * number
        return scores

    def build_export_templates(self) -> dict[str, ExportTemplate]:
        """Return the CSV, Markdown and LaTeX templates of all rows, by file suffix."""
        return {"csv": _build_csv(self), "md": _build_markdown(self), "tex": _build_latex(self)}

    def render_exports(self) -> dict[str, str]:
        """Return the files of `default_rows` by suffix, with each ranking's best cells in bold."""
        table = dataclasses.replace(self, rows=self.default_rows)
        best_cells = table._find_best_cells()
        exports = {}
        for suffix, template in table.build_export_templates().items():
            lines = [start + sep.join(cells) + end for start, cells, sep, end in template.header]
            for row_index, texts in enumerate(template.rows):
                line = template.separator.join(
                    text.join(template.bold_delimiters) if (row_index, i) in best_cells else text
                    for i, text in enumerate(texts)
                )
                lines.append(line.join(template.row_delimiters))
            exports[suffix] = "".join(lines) + template.footer
        return exports

    def _find_best_cells(self) -> set[tuple[int, int]]:
        """Return (row, column) of the best cells of each ranking that has several rows."""
        rankings: dict[tuple[Hashable, int], dict[int, float]] = defaultdict(dict)
        for row_index, row in enumerate(self.rows):
            for column, score in enumerate(self.compute_ranking_scores(row)):
                if score is not None:
                    rankings[row.ranking_id, column][row_index] = score
        best_cells = set()
        for (_, column), scores in rankings.items():
            if len(scores) > 1:
                best_score = max(scores.values())
                best_cells |= {(i, column) for i, score in scores.items() if score == best_score}
        return best_cells


def _build_csv(table: Table) -> ExportTemplate:
    """Standard deviations get a separate column, so that all fields stay numeric."""
    has_deviation = [
        any(row.cells[column].deviation_text for row in table.rows)
        for column in range(len(table.header))
    ]

    def format_row(cells: list[TableCell]) -> list[str]:
        return [
            _escape_csv(cell.text) + (f",{_escape_csv(cell.deviation_text)}" if is_split else "")
            for cell, is_split in zip(cells, has_deviation, strict=True)
        ]

    names = [TableCell(name, deviation_text=f"{name}: deviation") for name in table.header]
    rows = [format_row(row.cells) for row in table.rows]
    return ExportTemplate([("", format_row(names), ",", "\n")], rows, ",", ("", "\n"), ("", ""))


def _build_markdown(table: Table) -> ExportTemplate:
    alignments = [{"l": "---", "r": "--:"}[alignment] for alignment in table.alignments]
    headings = [_escape_markdown(", ".join(_split_heading(table, name))) for name in table.header]
    header = [("| ", headings, " | ", " |\n"), ("|", alignments, "|", "|\n")]
    rows = [[_escape_markdown(str(cell)) for cell in row.cells] for row in table.rows]
    return ExportTemplate(header, rows, " | ", ("| ", " |\n"), ("**", "**"))


def _build_latex(table: Table) -> ExportTemplate:
    headings = []
    for name, alignment in zip(table.header, table.alignments, strict=True):
        lines = list(map(_escape_latex, _split_heading(table, name)))
        start = r"\begin{tabular}[b]{@{}" + alignment + "@{}}"
        headings.append(start + r"\\".join(lines) + r"\end{tabular}" if lines[1:] else lines[0])
    comment = f"% {_escape_latex(table.title)}. Needs \\usepackage{{booktabs}}\n"
    header = [
        (comment + r"\begin{tabular}{@{}", table.alignments, "", "@{}}\n\\toprule\n"),
        ("", headings, " & ", " \\\\\n\\midrule\n"),
    ]
    rows = [list(map(_format_latex_cell, row.cells)) for row in table.rows]
    footer = "\\bottomrule\n\\end{tabular}\n"
    return ExportTemplate(header, rows, " & ", ("", " \\\\\n"), ("\\textbf{", "}"), footer)


def _split_heading(table: Table, name: str) -> list[str]:
    """Split a column's name at commas. A key such as core_steps becomes "Core steps"."""
    lines = []
    for key, separator, value in (part.partition("=") for part in name.split(", ")):
        if key in table.setting_keys:
            key = re.sub(r"[._]+", " ", key.removeprefix("model.")).capitalize()
        lines.append(f"{key} = {value}" if separator else key)
    return lines


def _format_latex_cell(cell: TableCell) -> str:
    """Negative numbers get a minus sign, and long integers and ± thin spaces."""
    if re.fullmatch(r"\d{5,}", text := str(cell)):
        return re.sub(r"(?<=\d)(?=(\d{3})+$)", r"\\,", text)
    text = _escape_latex(text).replace(r" $\pm$ ", r"\,$\pm$\,")
    return re.sub(r"(?<![\w.])-(?=\d)", "$-$", text)


@functools.lru_cache(10_000)
def _escape_csv(text: str) -> str:
    return format_csv([text], [])[:-1] if text else ""


@functools.lru_cache(10_000)
def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\|*`<>\[\]&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


@functools.lru_cache(10_000)
def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)
