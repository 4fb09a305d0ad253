"""Read a text file of one hyperedge a line, such as an edge list, with any feature columns."""

import re
from collections import Counter
from itertools import chain

import numpy as np

from hnn_lightning.arrays import Reals
from hnn_lightning.core.graph_conversion import convert_weights, pack_edges
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.io.columns import AmbiguityError, find_column_ranges, format_labels
from hnn_lightning.io.hyperedge_rows import (
    HEAD_NAME,
    NODE_NAME,
    SPREADSHEET_ERROR,
    WEIGHT_NAME,
    split_hyperedge_rows,
)
from hnn_lightning.io.names import normalise_name
from hnn_lightning.io.numerals import (
    MISSING_VALUE,
    detect_decimal_mark,
    is_numeral,
    parse_number,
    remove_digit_grouping,
)
from hnn_lightning.io.table import Row, Table

FRACTION = re.compile(r"[-+]?(\d*[.,]\d+(e[-+]?\d+)?|\d+e[-+]\d+)", re.IGNORECASE)
NUMBER_LIST = re.compile(r"[-\d.]+([\s,;|]+[-\d.]+)+")
INCIDENCE_NAMES = re.compile(r"(hyper)?edge(id)? (node|vertex)(id)?")  # sorted, and joined


def read_hyperedge_list(
    text: str, features: str | None, columns: str | None, decimal: str | None, *, directed: bool
) -> tuple[PointSet, list[str]]:
    """Return the hypergraph, whose `landmarks` are its node ids, and phrases that describe it.

    Args:
        text: The file's content.
        features: The columns of hyperedge features, "last" for each line's last cell, or "none".
            By default a column named weight, unless it is always 1.
        columns: The columns of node ids. By default, all but the features, or else those that the
            header names like nodes.
        decimal: The decimal mark of the features. None detects it.
        directed: Whether the order of the nodes on a line is significant.
    """
    selected_names = set(re.split("[,:]", f"{features or ''},{columns or ''}"))
    header, rows = split_hyperedge_rows(text, selected_names - {"", "none", "last"})
    if not rows:
        raise UserError("the file has a header and no hyperedges")
    width = max(len(row.cells) for row in rows)
    if features == "last":  # moved to the front, since lines differ in length
        rows = [row._replace(cells=_move_last_cell(row.cells)) for row in rows]
        table = Table(["the last cell"] + [""] * (width - 1), [], [])
        node_columns = find_column_ranges(Table([""] * width, [], []), columns or f"1:{width - 1}")
        node_columns = [column + 1 for column in node_columns]
        feature_columns = [0]
    else:
        _check_row_widths(header, rows)
        table = Table(header or [""] * width, [], [], has_header_row=bool(header))
        node_columns, feature_columns = _select_columns(table, features, columns)
    edge_features = _parse_features(table, rows, feature_columns, decimal)
    if edge_features is not None and not features:
        edge_features = convert_weights(edge_features, "the weights")
    is_edge_list = bool(header or columns) and len(node_columns) == 2
    id_rows = _extract_ids(rows, node_columns, min_count=2 if is_edge_list else 1)
    if not (features or columns or header):
        _check_no_weights(id_rows, rows)
    node_ids = list(dict.fromkeys(chain.from_iterable(id_rows)))
    _check_ids(node_ids, id_rows, rows)
    index_by_id = {node_id: index for index, node_id in enumerate(node_ids)}
    sequences = [[index_by_id[node_id] for node_id in ids] for ids in id_rows]
    hyperedges = _pack_sequences(sequences, len(node_ids), edge_features, directed=directed)

    phrases = [f"from line {rows[0].line}"]
    if header or columns:
        phrases.append(f"nodes from {format_labels(table, node_columns)}")
    if edge_features is not None:
        phrases.append(f"features from {format_labels(table, feature_columns)}")
    used_columns = {*node_columns, *feature_columns}
    if unused_columns := [c for c in range(len(table.header)) if c not in used_columns]:
        phrases.append(f"not used: {format_labels(table, unused_columns)}")
    fields = {"landmarks": tuple(node_ids), "hyperedges": hyperedges}
    return PointSet.from_node_count(len(node_ids), **fields), phrases


def _move_last_cell(cells: list[str]) -> list[str]:
    last = max(index for index, cell in enumerate(cells) if cell)
    return [cells[last], *cells[:last]]


def _check_row_widths(header: list[str], rows: list[Row]) -> None:
    for line, cells, _ in rows if header else ():
        if any(cells[len(header) :]):
            raise UserError(
                f"line {line} has {len(cells)} cells, but the header has only {len(header)}"
            )


def _select_columns(
    table: Table, features: str | None, columns: str | None
) -> tuple[list[int], list[int]]:
    """Return the columns of the node ids, from tail to head, and the columns of the features."""
    names = list(map(normalise_name, table.header))
    if features:
        feature_columns = [] if features == "none" else find_column_ranges(table, features)
    else:
        feature_columns = [c for c, name in enumerate(names) if WEIGHT_NAME.fullmatch(name)]
    if columns:
        return find_column_ranges(table, columns), feature_columns
    node_columns = [column for column in range(len(names)) if column not in feature_columns]
    if not table.has_header_row:
        return node_columns, feature_columns
    node_columns = [c for c in node_columns if names[c] and not WEIGHT_NAME.fullmatch(names[c])]
    if INCIDENCE_NAMES.fullmatch(" ".join(sorted(names[column] for column in node_columns))):
        raise UserError("the header names incidences; expected all nodes of a hyperedge on a line")
    named_columns = [column for column in node_columns if NODE_NAME.fullmatch(names[column])]
    if len(named_columns) >= 2:
        heads = [column for column in named_columns if re.match(HEAD_NAME, names[column])]
        return sorted(named_columns, key=heads.count), feature_columns
    if len(node_columns) < 2 and not features:
        raise UserError(f"the header names {len(node_columns)} columns of node ids, expected 2")
    if len(node_columns) > 2 and not features:
        message = f"any of {format_labels(table, node_columns)} may be node ids. Choose them"
        raise AmbiguityError(message, "columns", "1,2")
    return node_columns, feature_columns


def _parse_features(
    table: Table, rows: list[Row], columns: list[int], decimal: str | None
) -> Reals | None:
    if not columns:
        return None
    cells = [row.cells[c] if c < len(row.cells) else "" for row in rows for c in columns]
    cells = [remove_digit_grouping(cell, ";") for cell in cells]  # no space here separates cells
    # The separator is not passed, so that 1,234 among other numbers is always ambiguous.
    decimal = decimal or detect_decimal_mark(list(filter(is_numeral, set(cells))), "")
    if not decimal:
        raise AmbiguityError("features may have thousands or decimals. Give the mark", "decimal")
    numbers = {cell: parse_number(cell, decimal) for cell in set(cells)}
    values = np.array([numbers[cell] for cell in cells]).reshape(len(rows), len(columns))
    if not np.isfinite(values).all():
        row, index = np.argwhere(~np.isfinite(values))[0]
        label = format_labels(table, [columns[index]])
        raise UserError(
            f"line {rows[row].line}: expected a finite number in the column {label}, "
            f"got {cells[row * len(columns) + index][:40]!r}"
        )
    return values


def _extract_ids(rows: list[Row], columns: list[int], min_count: int) -> list[list[str]]:
    """Return each row's node ids, without empty cells and, among numbers, without NA or NaN."""
    is_ascending = columns == sorted(columns)  # then a row's cost is independent of the widest one
    id_rows = [
        [cells[c] for c in (columns[: len(cells)] if is_ascending else columns) if c < len(cells)]
        for _, cells, _ in rows
    ]
    non_numerals = {cell for cell in set(chain.from_iterable(id_rows)) if not is_numeral(cell)}
    missing = non_numerals if all(map(MISSING_VALUE.fullmatch, non_numerals)) else {""}
    id_rows = [[cell for cell in cells if cell not in missing] for cells in id_rows]
    for row, ids in zip(rows, id_rows, strict=True):
        if len(ids) < min_count:
            raise UserError(
                f"line {row.line} has {len(ids)} node ids, expected at least {min_count}"
            )
    return id_rows


def _check_no_weights(id_rows: list[list[str]], rows: list[Row]) -> None:
    """Raise an AmbiguityError if some cells of a file without a header may be weights."""
    sizes = set(map(len, id_rows))
    last_ids = {ids[-1] for ids in id_rows}
    other_ids = {node_id for ids in id_rows for node_id in ids[:-1]}
    fractions = set(filter(FRACTION.fullmatch, last_ids | other_ids))
    has_mixed_types = 0 < len(fractions) < len(last_ids | other_ids)
    cause = ""
    for ids, row in zip(id_rows, rows, strict=True):
        if has_mixed_types and not fractions.isdisjoint(ids):
            cause = f"line {row.line} has the number {min(fractions.intersection(ids))[:40]}"
        elif len(ids) > 2 and len(set(ids)) < len(ids):
            cause = f"line {row.line} repeats {Counter(ids).most_common(1)[0][0][:40]!r}"
        if cause:
            break
    if not cause and len(sizes) == 1 and min(sizes) > 2 and all(map(is_numeral, last_ids)):
        # Sorted node ids make the first and the last column about equally diverse.
        has_few_values = 2 * len(last_ids) < len({ids[0] for ids in id_rows})
        if has_few_values or 2 * len(last_ids & other_ids) < len(last_ids):
            cause = f"column {min(sizes)} has other numbers than the columns before it"
    if cause:
        message = f"{cause}, which may be a weight. Give the feature column, or none"
        raise AmbiguityError(message, "features", str(min(sizes)) if len(sizes) == 1 else "last")


def _check_ids(node_ids: list[str], id_rows: list[list[str]], rows: list[Row]) -> None:
    """Raise a UserError for an id that shows that its line was split or formatted wrongly."""
    id_set = set(node_ids)
    for node_id in node_ids:
        cause = ""
        if node_id[0] in "([{" and set(node_id).isdisjoint(")]}"):
            cause = (
                "has an unbalanced bracket: remove the brackets, or put the id in quotation marks"
            )
        elif NUMBER_LIST.fullmatch(node_id) or node_id[-1] in ",;|":
            cause = "has another separator than the rest of the file"
        elif SPREADSHEET_ERROR.fullmatch(node_id):
            cause = "is a spreadsheet's error value"
        elif node_id.endswith(".0") and node_id[:-2] in id_set:
            cause = f"is also written {node_id[:-2][:40]!r}"
        if cause:
            line = next(row.line for row, ids in zip(rows, id_rows, strict=True) if node_id in ids)
            raise UserError(f"line {line}: the node id {node_id[:40]!r} {cause}")


def _pack_sequences(
    sequences: list[list[int]], node_count: int, features: Reals | None, *, directed: bool
) -> HyperedgeList:
    """An undirected edge list that has both directions of every edge keeps one of them."""
    if not directed and all(len(nodes) == 2 for nodes in sequences):
        packed = pack_edges(np.array(sequences), features, directed=None)
        return HyperedgeList(packed.node_indices, packed.offsets, packed.features)
    sequences = [list(dict.fromkeys(nodes)) for nodes in sequences]
    return HyperedgeList.from_sequences(sequences, node_count, features=features, directed=directed)
