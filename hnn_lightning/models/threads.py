"""Limit the intra-op threads of small torch workloads."""

import contextlib
from collections.abc import Iterator, Sequence

import torch

from hnn_lightning.core.matcher import Matcher
from hnn_lightning.core.pairs import PointPair

# A batch below this fraction of a full one is too small to gain from several threads.
MIN_PARALLEL_FRACTION = 0.5


@contextlib.contextmanager
def use_threads(max_count: int) -> Iterator[None]:
    """Limit torch's intra-op threads within this context, and restore their count after it.

    Each parallel operation ends in a spin-wait for its slowest thread. On busy cores that wait is
    a scheduler time slice, many times the cost of an operation on a small tensor.
    """
    thread_count = torch.get_num_threads()
    torch.set_num_threads(min(thread_count, max_count))
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def limit_threads(
    matcher: Matcher, pairs: Sequence[PointPair]
) -> contextlib.AbstractContextManager[None]:
    """Return a context that uses one thread if `pairs` are a small batch for `matcher`."""
    fraction = sum(matcher.get_batch_fraction(*pair.sizes) for pair in pairs)
    return use_threads(1) if fraction < MIN_PARALLEL_FRACTION else contextlib.nullcontext()
