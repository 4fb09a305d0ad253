"""The paper's matching score (Eq. 5), for matchers that do not use its affinities."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from hnn_lightning.core.metrics import Prediction
from hnn_lightning.core.pairs import invert_matching
from hnn_lightning.solvers.triangle_affinity import build_triangle_affinity, compute_matching_score

# Above these sizes, the affinities cost far more than the matching.
MAX_CANDIDATES = 1200  # n * m
MAX_POINTS = 120  # in the larger set
MAX_THREADS = 16  # each may use 100 MB


def add_matching_scores(predictions: Sequence[Prediction], threads: int) -> list[Prediction]:
    """Apply `add_matching_score` to each prediction, in order, on up to `threads` threads."""
    with ThreadPoolExecutor(min(threads, MAX_THREADS)) as pool:
        return list(pool.map(add_matching_score, predictions))


def add_matching_score(prediction: Prediction) -> Prediction:
    """Return the prediction with its matching score, under the paper's sampling of triples.

    It is returned unchanged if it already has a score, or if its sets are too large.
    """
    pair = prediction.pair.order_by_size()
    n, m = pair.sizes
    if prediction.score is not None or n * m > MAX_CANDIDATES or m > MAX_POINTS:
        return prediction
    matching = prediction.matching
    if len(matching) > n:
        matching = invert_matching(matching, n)
    affinity = build_triangle_affinity(pair, n * m, n * m)
    return prediction._replace(score=compute_matching_score(affinity, matching))
