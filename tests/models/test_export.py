"""`torch.export` of the built-in networks."""

import pytest
import torch

from hnn_lightning.matchers.pretrained.matcher import Pretrained
from tests.support.devices import make_network_and_pairs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    [
        "hnn in 3-D with features",
        "hnn directed",
        "factored in 3-D with features",
        "factored partial",
        "factored on hypergraphs",
        "transformer partial in 3-D with features",
        "pretrained",
    ],
)
def test_saved_program_equals_network(name, tmp_path):
    network, pairs = make_network_and_pairs(name)
    network.eval().core_steps = 1
    is_pretrained = isinstance(network, Pretrained)
    batch = network.prepare(pairs, True).posed_pairs if is_pretrained else network.prepare(pairs)
    torch.export.save(torch.export.export(network, (batch,)), tmp_path / "network.pt2")
    program = torch.export.load(tmp_path / "network.pt2").module()
    torch.testing.assert_close(program(batch), network(batch), rtol=1e-4, atol=1e-4)
