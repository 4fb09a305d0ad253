"""The reductions of Eq. 14 to 16, from a multiset of senders to one vector for each receiver.

All have one signature: incidence t runs from sender `sender_of[t]` to receiver `receiver_of[t]`.
A receiver with no sender gets zeros.
"""

from torch import Tensor, nn

from hnn_lightning.hypergraph.segments import (
    Partition,
    compute_segment_mean,
    compute_segment_softmax,
)


class Sum(nn.Module):
    """The sum over each receiver's senders."""

    def forward(
        self, receivers: Tensor, senders: Tensor, receiver_of: Partition, sender_of: Partition
    ) -> Tensor:
        """Return (receivers, f) sums of the (senders, f) values. `receivers` is not read."""
        return receiver_of.sum(sender_of.broadcast(senders))


class Mean(nn.Module):
    """The mean over each receiver's senders."""

    def forward(
        self, receivers: Tensor, senders: Tensor, receiver_of: Partition, sender_of: Partition
    ) -> Tensor:
        """Return (receivers, f) means of the (senders, f) values. `receivers` is not read."""
        return compute_segment_mean(sender_of.broadcast(senders), receiver_of)


class Attention(nn.Module):
    """Attention of a receiver y to its senders x: for each head, the sum of softmax(Qy . Kx) Kx.

    As in the authors' experiments, values equal keys and the logits are not scaled.
    """

    def __init__(self, receiver_width: int, sender_width: int, heads: int, key_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(receiver_width, heads * key_width, bias=False)
        self.key = nn.Linear(sender_width, heads * key_width, bias=False)

    def forward(
        self, receivers: Tensor, senders: Tensor, receiver_of: Partition, sender_of: Partition
    ) -> Tensor:
        """Return the attended keys of all heads, as (receivers, heads * key_width)."""
        queries = receiver_of.broadcast(self.query(receivers)).unflatten(1, (self.heads, -1))
        keys = sender_of.broadcast(self.key(senders)).unflatten(1, (self.heads, -1))
        weights = compute_segment_softmax((queries * keys).sum(-1), receiver_of)
        return receiver_of.sum((weights.unsqueeze(-1) * keys).flatten(1))
