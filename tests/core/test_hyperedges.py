"""HyperedgeList, and point sets that have hyperedges or no coordinates."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytorch_lightning.utilities import move_data_to_device

from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.inputs import as_point_set
from hnn_lightning.core.pairs import PointPair, PointSet
from hnn_lightning.errors import UserError

HYPEREDGES = [[2, 0, 1], [3], [1, 3]]


def to_lists(hyperedges):
    return [nodes.tolist() for nodes in hyperedges]


def test_from_sequences_builds_csr_arrays():
    hyperedges = HyperedgeList.from_sequences(HYPEREDGES, 4, features=[5, 6, 7], directed=True)
    assert hyperedges.node_indices.tolist() == [2, 0, 1, 3, 1, 3]
    assert hyperedges.offsets.tolist() == [0, 3, 4, 6]
    assert hyperedges.sizes.tolist() == [3, 1, 2]
    assert hyperedges.features.tolist() == [[5], [6], [7]]
    assert hyperedges.directed
    assert len(hyperedges) == 3
    assert to_lists(hyperedges) == HYPEREDGES


@pytest.mark.parametrize("convert", [np.array, torch.tensor, lambda edges: map(tuple, edges)])
def test_from_sequences_accepts_arrays_and_iterators(convert):
    edges = [[0, 1], [2, 1]]
    assert to_lists(HyperedgeList.from_sequences(convert(edges), 3)) == edges


@pytest.mark.parametrize(
    ("hyperedges", "features", "message"),
    [
        ([[0, 1], [1, 4]], None, r"hyperedges\[1\]: expected node indices from 0 to 3, got 4"),
        ([[-1, 1]], None, "from 0 to 3, got -1"),
        ([[0, 2**70]], None, "from 0 to 3"),
        ([[0, 1.5]], None, "expected integer node indices, got 1.5"),
        ([[True, False]], None, "expected integer node indices, got True"),
        ([[1, 2, 1]], None, r"distinct nodes, got \[1, 2, 1\]"),
        ([[]], None, "one or more"),
        ([0, 1], None, r"hyperedges\[0\]: expected a sequence, got 0"),
        ("01", None, "expected a sequence, got '01'"),
        ([[0, 1]], np.ones((2, 3)), r"expected shape \(1, f\), got \(2, 3\)"),
        ([[0, 1]], [np.nan], "expected finite numbers, got nan"),
    ],
)
def test_from_sequences_rejects_invalid_input(hyperedges, features, message):
    with pytest.raises(UserError, match=message):
        HyperedgeList.from_sequences(hyperedges, 4, features=features)


def test_hyperedge_list_is_immutable_after_copying():
    features = np.ones((3, 2))
    original = HyperedgeList.from_sequences(HYPEREDGES, 4, features=features)
    features[0] = 0
    for hyperedges in original, copy.deepcopy(original), pickle.loads(pickle.dumps(original, 4)):
        assert to_lists(hyperedges) == HYPEREDGES
        assert hyperedges.features.all()
        with pytest.raises(AttributeError, match="immutable"):
            hyperedges.directed = True
        for array in hyperedges.node_indices, hyperedges.offsets, hyperedges.features:
            assert not array.flags.writeable


def test_hyperedge_list_survives_lightning_batch_transfer():
    nodes = PointSet.from_node_count(4, hyperedges=HyperedgeList.from_sequences(HYPEREDGES, 4))
    (pair,) = move_data_to_device([PointPair.of(nodes, nodes)], "cpu")
    assert to_lists(pair.source_set.hyperedges) == HYPEREDGES


@settings(max_examples=200)
@given(data=st.data(), node_count=st.integers(1, 7), directed=st.booleans())
def test_select_matches_brute_force(data, node_count, directed):
    nodes = st.integers(0, node_count - 1)
    sequences = data.draw(st.lists(st.lists(nodes, min_size=1, unique=True), max_size=8))
    rows = data.draw(st.permutations(range(node_count)))[data.draw(st.integers(0, node_count)) :]
    hyperedges = HyperedgeList.from_sequences(
        sequences, node_count, features=np.arange(len(sequences)), directed=directed
    )
    point_set = PointSet.from_node_count(node_count, hyperedges=hyperedges).select(rows)

    induced = [index for index, sequence in enumerate(sequences) if set(sequence) <= set(rows)]
    expected = [[rows.index(node) for node in sequences[index]] for index in induced]
    assert point_set.points.shape == (len(rows), 0)
    assert to_lists(point_set.hyperedges) == expected
    assert point_set.hyperedges.features.tolist() == [[index] for index in induced]
    assert point_set.hyperedges.directed == directed


def test_select_nodes_rejects_repeated_nodes():
    with pytest.raises(UserError, match="3 indices of 2 distinct nodes"):
        HyperedgeList.from_sequences(HYPEREDGES, 4).select_nodes([0, 3, -1], 4)


@pytest.mark.parametrize("node_count", [-1, 2.5])
def test_from_node_count_rejects_invalid_count(node_count):
    with pytest.raises(UserError, match=f"node_count must be .* got {node_count}"):
        PointSet.from_node_count(node_count)


@pytest.mark.parametrize("hyperedges", [HYPEREDGES, HyperedgeList.from_sequences(HYPEREDGES, 4)])
def test_as_point_set_validates_hyperedges(hyperedges):
    point_set = as_point_set(PointSet.from_node_count(4, hyperedges=hyperedges), "source")
    assert to_lists(point_set.hyperedges) == HYPEREDGES
    assert not point_set.has_coordinates
    with pytest.raises(UserError, match=r"source\.hyperedges.*from 0 to 2, got 3"):
        as_point_set(PointSet(np.eye(3), hyperedges=hyperedges), "source")
