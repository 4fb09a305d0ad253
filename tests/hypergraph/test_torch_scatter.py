from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hnn_lightning.hypergraph import segments
from hnn_lightning.models.hnn import HNN
from tests.support.networks import to_double
from tests.support.pairs import make_random_pair

pytestmark = pytest.mark.scatter


def assert_extension_matches_fallback(compute_output, inputs):
    """Compare the output and its gradients with and without torch-scatter."""
    extension = segments.import_torch_scatter()
    assert extension, "run `make test-scatter`"
    spy = mock.Mock(wraps=extension)
    results = []
    for backend in spy, None:
        with mock.patch.object(segments, "import_torch_scatter", return_value=backend):
            output = compute_output()
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
        gradients = torch.autograd.grad((output * weights).sum(), inputs)
        results.append((output, *gradients))
    assert spy.segment_sum_csr.called
    torch.testing.assert_close(*results)


@given(st.lists(st.integers(0, 5), max_size=8))
def test_segment_sum_matches_fallback(sizes):
    partition = segments.Indexed.from_sizes(torch.tensor([*sizes, 5000]))
    values = torch.randn(len(partition.ids), 8, dtype=torch.double, requires_grad=True)
    assert_extension_matches_fallback(lambda: partition.sum(values), [values])


@pytest.mark.parametrize("directed", [False, True])
def test_hnn_matches_fallback(directed):
    network = HNN(core_steps=3, width=4, directed=directed).double()
    batch = network.prepare([make_random_pair(10, 12), make_random_pair(4, 4)])
    assert_extension_matches_fallback(lambda: network(to_double(batch)), list(network.parameters()))
