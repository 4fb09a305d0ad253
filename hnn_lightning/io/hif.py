"""Read the Hypergraph Interchange Format (HIF), which XGI and HyperNetX write."""

import reprlib
import sys
import warnings
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config

from hnn_lightning.arrays import Reals
from hnn_lightning.core.graph_conversion import convert_weights
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.io.columns import format_names

Attributes = dict[str, Any]
AttributesById = dict[str, Attributes]
# JSON Schema counts 7.0 as an integer, and pandas writes it for a column with missing values.
Id = str | int | Annotated[float, Field(multiple_of=1, allow_inf_nan=False), AfterValidator(int)]
SCHEMA_CONFIG = ConfigDict(extra="forbid", strict=True)


@with_config(SCHEMA_CONFIG)
class _Record(TypedDict, total=False):
    weight: float
    attrs: Attributes


class _Node(_Record):
    node: Id


class _Edge(_Record):
    edge: Id


class _Incidence(_Node, _Edge):
    direction: NotRequired[Literal["head", "tail"]]


_Document = TypedDict(
    "_Document",
    {
        "incidences": list[_Incidence],
        "network-type": NotRequired[Literal["undirected", "directed", "asc"]],
        "metadata": NotRequired[Attributes],
        "nodes": NotRequired[list[_Node]],
        "edges": NotRequired[list[_Edge]],
    },
)
DOCUMENT_ADAPTER = TypeAdapter(with_config(SCHEMA_CONFIG)(_Document))


def read_hif(text: str, features: str | None, columns: str | None) -> tuple[PointSet, list[str]]:
    """Return the hypergraph, whose `landmarks` are its node ids, and phrases that describe it.

    Args:
        text: The JSON document.
        features: Comma-separated attributes of nodes or edges, or "none". The prefix `node.` or
            `edge.` selects one of the two. By default, the edges' `weight` unless it is always 1.
        columns: The comma-separated node attributes that are coordinates.
    """
    document = _parse_document(text)
    nodes = _collect_attributes(document, "node")
    edges = _collect_attributes(document, "edge")
    members, is_directed = _group_incidences(document)
    edges = {edge_id: edges[edge_id] for edge_id in members}  # omits edges without incidences
    records = {"node": nodes, "edge": edges}
    selection = _select_attributes(records, features)
    node_features = _stack_attributes(nodes, selection["node"], "node")
    edge_features = _stack_attributes(edges, selection["edge"], "edge")
    used_names = [f"{role}.{name}" for role, names in selection.items() for name in names]
    if not features:
        weights = _stack_attributes(edges, ["weight"], "edge")
        edge_features = None if weights is None else convert_weights(weights, "edge.weight")
        used_names = [] if edge_features is None else ["edge.weight"]
    phrases = [f"features from {format_names(used_names)}"] if used_names else []
    points = _stack_attributes(nodes, columns.split(",") if columns else [], "node")
    if points is None:
        points = np.empty((len(nodes), 0))
    elif points.shape[1] in (2, 3):
        phrases.append(f"coordinates from {columns}")
    else:
        raise UserError(f"expected 2 or 3 coordinates in {columns}, got {points.shape[1]}")
    index_by_id = {node_id: index for index, node_id in enumerate(nodes)}
    hyperedges = HyperedgeList.from_sequences(
        [[index_by_id[node_id] for node_id in node_ids] for node_ids in members.values()],
        len(nodes),
        features=edge_features,
        directed=is_directed,
    )
    return PointSet(points, node_features, tuple(nodes), hyperedges=hyperedges), phrases


def _parse_document(text: str) -> Any:
    try:
        return DOCUMENT_ADAPTER.validate_json(text)
    except ValidationError as error:
        errors = error.errors(include_url=False)
    for details in errors:
        if details["loc"] in ((), ("incidences",)):
            cause = ": ".join(map(str, [*details["loc"], details["msg"]]))
            raise UserError(f"not a HIF hypergraph ({cause}); save points as CSV")
    details = errors[0]
    location = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in details["loc"][:3])
    is_id = len(details["loc"]) > 3  # the last part names a member of the union
    constraint = "Input should be a string or an integer" if is_id else details["msg"]
    value = "" if details["type"] == "missing" else f", got {reprlib.repr(details['input'])}"
    raise UserError(f"invalid HIF: {location[1:80]}: {constraint}{value}")


def _collect_attributes(document: Any, role: str) -> AttributesById:
    """Return the attributes of each "node" or "edge", with `weight`, by its id as text."""
    records = document.get(f"{role}s", [])
    ids = dict.fromkeys(record[role] for record in records + document["incidences"])
    for record_id in ids:
        if isinstance(record_id, int) and str(record_id) in ids:
            raise UserError(f'the {role} ids {record_id} and "{record_id}" differ only in type')
    attributes: AttributesById = {str(record_id): {} for record_id in ids}
    for record in records:
        weight = {"weight": record["weight"]} if "weight" in record else {}
        attributes[str(record[role])] |= record.get("attrs", {}) | weight
    return attributes


def _group_incidences(document: Any) -> tuple[dict[str, list[str]], bool]:
    """Return each edge's distinct node ids, and whether their order is from tail to head."""
    groups: dict[str, dict[tuple[str, str], None]] = {}
    for incidence in document["incidences"]:
        member = str(incidence["node"]), incidence.get("direction", "")
        groups.setdefault(str(incidence["edge"]), {})[member] = None
    is_directed = document.get("network-type") == "directed"
    members = {}
    for edge_id, group in groups.items():
        ordered = sorted(group, key=lambda member: member[1] == "head")
        directions = [direction for _, direction in ordered]
        if is_directed and len(directions) > 1 and directions != ["tail", "head"]:
            warnings.warn(
                f"directions are ignored, because the edge {edge_id[:40]!r} does not have exactly "
                "one tail and one head",
                stacklevel=1,
            )
            is_directed = False
        members[edge_id] = list(dict.fromkeys(node_id for node_id, _ in ordered))
    return members, is_directed


def _select_attributes(
    records: dict[str, AttributesById], features: str | None
) -> dict[str, list[str]]:
    """Return the attribute names that `features` selects, for each role of `records`."""
    selection: dict[str, list[str]] = {role: [] for role in records}
    if not features or features == "none":
        return selection
    available = {
        f"{role}.{name}": (role, name)
        for role, attributes_by_id in records.items()
        for name in sorted(set().union(*attributes_by_id.values()))
    }
    for feature in features.split(","):
        keys = [key for key, (_, name) in available.items() if feature in (key, name)]
        if len(keys) != 1:
            listing = format_names(keys or available) or "none"
            raise UserError(f"there is no single attribute {feature!r} among {listing}")
        role, name = available[keys[0]]
        selection[role].append(name)
    return selection


def _stack_attributes(records: AttributesById, names: list[str], role: str) -> Reals | None:
    """Return a row of numbers for each record. An attribute is a number or a list of numbers."""
    if not names:
        return None
    rows: list[list[float]] = []
    for record_id, attributes in records.items():
        row: list[Any] = []
        for name in names:
            value = attributes.get(name, 1 if name == "weight" else None)
            values = value if isinstance(value, list) and value else [value]
            if not all(isinstance(v, int | float) and abs(v) <= sys.float_info.max for v in values):
                raise UserError(
                    f"the {role} {record_id[:40]!r}: expected finite numbers in the attribute "
                    f"{name!r}, got {reprlib.repr(value)}"
                )
            row += values
        if rows and len(row) != len(rows[0]):
            raise UserError(
                f"the {role} {record_id[:40]!r}: expected {len(rows[0])} numbers in "
                f"{format_names(names)}, got {len(row)}"
            )
        rows.append(row)
    return np.array(rows, float) if rows else None
