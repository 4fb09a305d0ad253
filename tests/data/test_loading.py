import functools
from itertools import chain, islice
from types import SimpleNamespace

import torch
from hypothesis import given
from hypothesis import strategies as st

from hnn_lightning.core.matcher import split_into_batches
from hnn_lightning.data.loading import create_evaluation_loader, create_training_loader
from tests.support.pairs import make_random_pair


def make_trainer_stub(rank, world_size, module=None):
    """Return the attributes of a Trainer that the loaders read. tests/training uses a real one."""
    return SimpleNamespace(
        global_rank=rank,
        world_size=world_size,
        lightning_module=module,
        limit_train_batches=5,
        fit_loop=SimpleNamespace(total_batch_idx=-1),
        strategy=SimpleNamespace(root_device=torch.device("cpu")),
    )


@given(st.integers(1, 4), st.integers(1, 3), st.integers(0, 5))
def test_training_loaders_partition_one_stream(world_size, batch_size, start_batch):
    loaders = [
        create_training_loader(int, batch_size, start_batch, make_trainer_stub(rank, world_size), 0)
        for rank in range(world_size)
    ]
    steps = islice(zip(*loaders, strict=True), 3)
    indices = [index for batch in chain(*steps) for index in batch]
    step_size = world_size * batch_size
    assert indices == list(range(start_batch * step_size, (start_batch + 3) * step_size))


@given(st.lists(st.integers(3, 12), min_size=1, max_size=15), st.integers(1, 4))
def test_evaluation_loaders_yield_each_pair_once_within_budget(sizes, world_size):
    pairs = [make_random_pair(size, size)._replace(seed=index) for index, size in enumerate(sizes)]
    matcher = SimpleNamespace(get_batch_fraction=lambda n, m: n / 16)
    module = SimpleNamespace(group=functools.partial(split_into_batches, matcher))
    loaders = [
        create_evaluation_loader(pairs, make_trainer_stub(rank, world_size, module), 0)
        for rank in range(world_size)
    ]
    batches = [batch for step in zip(*loaders, strict=True) for batch in step if batch]
    assert [pair.seed for batch in batches for pair in batch] == list(range(len(sizes)))
    for batch in batches:
        assert len(batch) * max(len(pair.source) for pair in batch) <= 16
