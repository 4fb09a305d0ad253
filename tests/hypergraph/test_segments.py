import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hnn_lightning.hypergraph import segments
from hnn_lightning.hypergraph.segments import (
    Indexed,
    Uniform,
    compute_segment_mean,
    compute_segment_softmax,
)

SIZES = st.lists(st.integers(0, 4), min_size=1, max_size=6)


def assert_reductions_match_loops(partition, ids):
    values = torch.randn(len(ids), 3, generator=torch.Generator().manual_seed(0)) * 50
    means = compute_segment_mean(values, partition)
    softmax = compute_segment_softmax(values, partition)
    for segment in range(partition.total):
        rows = values[ids == segment]
        rows_or_zeros = rows if len(rows) else torch.zeros(1, 3)
        torch.testing.assert_close(partition.sum(values)[segment], rows.sum(0))
        torch.testing.assert_close(partition.max(values)[segment], rows_or_zeros.amax(0))
        torch.testing.assert_close(means[segment], rows_or_zeros.mean(0))
        torch.testing.assert_close(softmax[ids == segment], rows.softmax(0))
    assert torch.equal(partition.broadcast(torch.arange(partition.total)), ids)


@given(SIZES)
def test_indexed_reduces_sorted_segments(sizes):
    partition = Indexed.from_sizes(torch.tensor(sizes))
    ids = [segment for segment, size in enumerate(sizes) for _ in range(size)]
    assert_reductions_match_loops(partition, torch.tensor(ids).long())


@given(st.lists(st.integers(0, 4), max_size=12))
def test_indexed_reduces_unsorted_segments(ids):
    ids = torch.tensor(ids).long()
    assert_reductions_match_loops(Indexed(ids, 5), ids)


@given(st.integers(1, 4), st.integers(1, 4))
def test_uniform_reduces_equal_segments(total, size):
    assert_reductions_match_loops(Uniform(total, size), torch.arange(total * size) // size)


def test_import_torch_scatter_warns_and_returns_none_for_broken_build(tmp_path, monkeypatch):
    (tmp_path / "torch_scatter.py").write_text("raise OSError('undefined symbol: _ZN5torch3jit')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch_scatter", raising=False)
    with pytest.warns(UserWarning, match="another torch.*undefined symbol.*pip install"):
        assert segments.import_torch_scatter.__wrapped__() is None
