import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from hnn_lightning import match
from hnn_lightning.models import Factored
from tests.support.networks import make_seeded_network


class ThreadCountRecorder(TorchFunctionMode):
    """Records torch's thread count at each matrix product."""

    def __init__(self):
        super().__init__()
        self.thread_counts = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.nn.functional.linear, torch.bmm):
            self.thread_counts.add(torch.get_num_threads())
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("method", "point_count", "expected"),
    [("pretrained", 27, 1), ("rrwm", 12, 1), ("factored", 27, 1), ("factored", 40, 2)],
)
def test_match_thread_count_follows_size(method, point_count, expected):
    source, target = np.random.default_rng(0).normal(size=(2, point_count, 2))
    method = make_seeded_network(Factored, core_steps=1) if method == "factored" else method
    original_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with ThreadCountRecorder() as recorder:
            match(source, target, method)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(original_count)
    assert recorder.thread_counts == {expected}
