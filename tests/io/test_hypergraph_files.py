"""HIF files, and text files of one hyperedge a line."""

import json
from collections import Counter

import networkx as nx
import numpy as np
import pytest

from hnn_lightning.errors import UserError
from hnn_lightning.io.records import ReaderOptions
from tests.support.hypergraph_files import HYPEREDGES, count_hyperedges, format_hif
from tests.support.point_files import read_points

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PATH = [("1", "2"), ("2", "3"), ("3", "4")]
WEIGHTED_PATH = [("1", "2", 0.5), ("2", "3", 2), ("3", "4", 1)]
MIXED = [("1", "2", "3"), ("2", "4"), ("4",)]


@pytest.fixture
def read_file(tmp_path):
    def read_content(text, name="graph.edges", **options):
        (tmp_path / name).write_text(text)
        return read_points(tmp_path / name, ReaderOptions(**options))

    return read_content


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("# Nodes: 4\n# FromNodeId\tToNodeId\n1\t2\r\n\n2\t3\n% note\n3\t4", {}, PATH),
        ("1  2 # first\n2\t3\n 3 4\n", {}, PATH),
        ("1 2\n2 1\n2 3\n3 2\n4 3\n3 4\n", {}, PATH),
        ("1 2\n1 2\n2 3\n3 3\n", {}, [*PATH[:2], PATH[0], ("3",)]),
        ("My graph\n\nSource;Target;Type\n1;2;a\n2;3;a\n;;\n3;4;b\n", {}, PATH),
        ("author,coauthor\n1,2\n2,3\n3,4\n", {}, PATH),
        (",source,target,weight\n0,1,2,1\n1,2,3,1\n2,3,4,1\n", {}, PATH),
        ("source,target\n1,2\n2,3\nsource,target\n3,4\n", {}, PATH),
        ("a,b,year\n1,2,2001\n2,3,2001\n3,4,2002\n", {"columns": "a,b"}, PATH),
        ("from;to;weight\n1;2;0,5\n2;3;2\n3;4;1\n", {}, WEIGHTED_PATH),
        ("# source target weight\n1 2 .5\n2 3 2\n3 4 1\n", {}, WEIGHTED_PATH),
        ("1 2 0.5\n2 3 2\n3 4 1\n", {"features": "3"}, WEIGHTED_PATH),
        ("1 2 3 0.5\n3 4 2\n", {"features": "last"}, [("1", "2", "3", 0.5), ("3", "4", 2)]),
        ("from;to;weight\n1;2;1\xa0250,5\n2;3;2\n", {}, [("1", "2", 1250.5), ("2", "3", 2)]),
        ("1,2,3\n#N/A,2,4\n4\n", {}, MIXED),
        ("3 2 1\n2 4\n4\n", {}, MIXED),
        ("V1,V2,V3\n1,2,3\n2,4,NA\n4,,\n", {"features": "none"}, MIXED),
        ("1 2 3 1\n2 4\n4\n", {"features": "none"}, MIXED),
        ("1 2 3\n1 3 4\n2 4 5\n", {}, [("1", "2", "3"), ("1", "3", "4"), ("2", "4", "5")]),
        ('"#a, b",New York\nNew\xa0York,NA\n', {}, [("#a, b", "New York"), ("NA", "New York")]),
        ("node1 node2\nnode2 node3\n", {}, [("node1", "node2"), ("node2", "node3")]),
        ("to,from\n2,1\n1,2\n1,3\n", {"directed": True}, [("1", "2"), ("2", "1"), ("3", "1")]),
    ],
)
def test_read_hyperedge_list_accepts_common_layouts(read_file, text, options, expected):
    hypergraph = read_file(text, **options)
    assert count_hyperedges(hypergraph.hyperedges, hypergraph.ids) == Counter(expected)
    assert hypergraph.points.shape == (len(hypergraph.ids), 0)


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_read_hyperedge_list_accepts_networkx_output(read_file, delimiter):
    graph = nx.Graph(PATH)
    for expected in PATH, WEIGHTED_PATH:
        hypergraph = read_file("\n".join(nx.generate_edgelist(graph, delimiter)))
        assert count_hyperedges(hypergraph.hyperedges, hypergraph.ids) == Counter(expected)
        graph.add_edge("1", "2", colour="red", weight=np.float64(0.5))
        graph.add_edge("2", "3", weight=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 0.5\n2 3 2\n", "line 1 has the number 0.5, which may be a weight.* --features 3"),
        ("1 2 3 0.5\n2 3 2\n", "--features last"),
        ("1 2 3\n2 3 2\n", "line 2 repeats '2'"),
        ("a b 7\nb c 9\n", "column 3 has other numbers"),
        ("a,b,year\n1,2,2001\n2,3,2001\n", "any of a, b, year may be node ids.*--columns"),
        ("source,target,weight\na,b,1\nb,c,2\nTotal,,3\n", "line 4 has 1 node ids"),
        ("edge,node\n1,2\n1,3\n2,3\n", "names incidences"),
        ("source,target\n1,2\n2,3,4\n", "line 3 has 3 cells"),
        ("source,target,weight\n1,2,1\n2,3\n", "line 3: expected a finite number .* weight"),
        ("1,2\n2,3\n3 4\n", "line 3: the node id '3 4' has another separator"),
        ("[1, 2]\n[2, 3]\n", "line 1: .* unbalanced bracket"),
        ("1,2\n#REF!,3\n2,3\n", "line 2: the node id '#REF!' is a spreadsheet's error value"),
        ("target,weight\na,1\nb,2\n", "names 1 columns of node ids, expected 2"),
        ("#a b\nc #a\n", "line 1 may be a comment"),
        ('a,b\nb,"c\n', "line 2: invalid quotation marks"),
        ("# empty\n", "no line has a hyperedge"),
        ("source,target\n", "a header and no hyperedges"),
        ("1 2\n", "expected 3 to 100,000 nodes, got 2"),
    ],
)
def test_read_hyperedge_list_names_the_cause(read_file, text, message):
    with pytest.raises(UserError, match=rf"graph\.edges.*{message}"):
        read_file(text)


def test_read_hyperedge_list_warns_of_a_possible_header(read_file):
    with pytest.warns(UserWarning, match=r"graph\.edges: line 1 is read as a hyperedge"):
        read_file("person,friend\nann,bob\nbob,eve\n")


def test_read_points_rejects_graph_files(read_file):
    with pytest.raises(UserError, match=r"suggest an edge list.*--format hyperedges"):
        read_file("source,target\n1,2\n2,3\n3,4\n", "graph.csv")
    with pytest.raises(UserError, match="MTX format is not supported"):
        read_file("3 3 2\n1 2\n2 3\n", "graph.mtx", format="hyperedges")


def test_read_hif_keeps_ids_isolated_nodes_and_weights(read_file):
    edges = [{"edge": 0, "weight": 2}, {"edge": 1, "attrs": {"weight": 3}}, {"edge": "empty"}]
    text = format_hif([["007", 1, 1], [1.0, "c"], ["c"]], nodes=[{"node": 5}], edges=edges)
    hypergraph = read_file(text, "graph.json")
    assert hypergraph.ids == ["5", "007", "1", "c"]
    expected = [("007", "1", 2), ("1", "c", 3), ("c", 1)]
    assert count_hyperedges(hypergraph.hyperedges, hypergraph.ids) == Counter(expected)
    assert read_file(text, "graph.hif", features="none").hyperedges.features is None


def test_read_hif_selects_attributes(read_file):
    nodes = [{"node": i, "weight": i, "attrs": {"xy": [i, 1], "name": "a"}} for i in range(3)]
    text = format_hif([[0, 1, 2]], nodes=nodes, edges=[{"edge": 0, "weight": 9}])
    hypergraph = read_file(text, "a.hif", features="xy,node.weight,edge.weight", columns="xy")
    assert hypergraph.features.tolist() == [[0, 1, 0], [1, 1, 1], [2, 1, 2]]
    assert hypergraph.points.tolist() == [[0, 1], [1, 1], [2, 1]]
    assert hypergraph.hyperedges.features.tolist() == [[9]]
    for features, message in (
        ("weight", "no single attribute 'weight' among node.weight, edge.weight"),
        ("name", "the node '0': expected finite numbers in the attribute 'name', got 'a'"),
    ):
        with pytest.raises(UserError, match=message):
            read_file(text, "a.hif", features=features)


def test_read_hif_orders_tail_before_head(read_file):
    members = [(0, "a", "head"), (0, "b", "tail"), (1, "c", "tail"), (1, "c", "head")]

    def read_members():
        incidences = [dict(zip(("edge", "node", "direction"), m, strict=True)) for m in members]
        text = json.dumps({"network-type": "directed", "incidences": incidences})
        hypergraph = read_file(text, "a.hif")
        return set(count_hyperedges(hypergraph.hyperedges, hypergraph.ids))

    assert read_members() == {("b", "a"), ("c",)}
    members.append((0, "c", "head"))
    with pytest.warns(UserWarning, match="directions are ignored, because the edge '0'"):
        assert read_members() == {("a", "b", "c"), ("c",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[1, 2]]", "not a HIF hypergraph"),
        ('{"incidences": [', "not a HIF hypergraph .Invalid JSON"),
        ('{"points": []}', "not a HIF hypergraph .incidences: Field required"),
        (format_hif([[1, 1.5]]), r"incidences\[1\].node: .* a string or an integer, got 1.5"),
        (format_hif([[1, "1", 2]]), "differ only in type"),
        (format_hif(HYPEREDGES, nodes=[{"node": 1, "size": 2}]), r"nodes\[0\].size: Extra"),
    ],
)
def test_read_hif_names_the_cause(read_file, text, message):
    with pytest.raises(UserError, match=rf"a\.json: .*{message}"):
        read_file(text, "a.json")


def test_read_hif_agrees_with_the_reference_cases(real_data):
    directory = real_data.parent / "cases/open/hif"
    for name, message in ("compliant", "3 to 100,000 nodes"), ("non-compliant", "HIF[: ]"):
        paths = list(directory.glob(f"HIF-{name}/*.json"))
        assert paths
        for path in paths:
            with pytest.raises(UserError, match=message):
                read_points(path, ReaderOptions())
    hypergraph = read_points(directory / "lesmis.hif.json", ReaderOptions())
    assert (len(hypergraph.ids), len(hypergraph.hyperedges)) == (80, 402)
