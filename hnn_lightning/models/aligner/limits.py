"""The aligner's limits of size. Nothing here imports torch, so that a refusal is quick."""

from hnn_lightning.core.matcher import get_hyperedge_lists, get_hypergraph_error
from hnn_lightning.core.pairs import PointPair

MAX_NODES = 5000
MAX_HYPEREDGES = 200_000
MAX_NODE_PAIRS = 200_000_000  # the sum of the hyperedges' squared sizes


def get_limit_error(pair: PointPair) -> str | None:
    """Return why the aligner does not take the pair, as text to follow its name, or None."""
    if reason := get_hypergraph_error(pair):
        return reason
    hyperedge_lists = get_hyperedge_lists(pair)
    counts = {
        "nodes": (max(pair.sizes), MAX_NODES),
        "hyperedges": (max(map(len, hyperedge_lists)), MAX_HYPEREDGES),
        "ordered pairs of nodes within hyperedges": (
            max(int(item.sizes @ item.sizes) for item in hyperedge_lists),
            MAX_NODE_PAIRS,
        ),
    }
    for name, (count, limit) in counts.items():
        if count > limit:
            return f"takes hypergraphs of at most {limit:,} {name}, got {count:,}"
    return None
