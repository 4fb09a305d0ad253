"""Hypergraph matching: which points of one set correspond to which of another."""

from typing import TYPE_CHECKING

from hnn_lightning.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from hnn_lightning.api.matching import match, match_batch, match_many
    from hnn_lightning.core.attributed_hypergraph import AttributedHypergraph
    from hnn_lightning.core.match import Match, MatchStatus
    from hnn_lightning.core.matcher import Matcher
    from hnn_lightning.core.pairs import PointPair, PointSet
    from hnn_lightning.jobs.api import run
    from hnn_lightning.multiway.result import ManyMatch
    from hnn_lightning.results.rows import load_results
    from hnn_lightning.training.module import MatchingModule

__version__ = "0.2.0"
__all__ = [
    "AttributedHypergraph",
    "ManyMatch",
    "Match",
    "MatchStatus",
    "Matcher",
    "MatchingModule",
    "PointPair",
    "PointSet",
    "load_results",
    "match",
    "match_batch",
    "match_many",
    "run",
]
__getattr__ = make_lazy_getattr(
    __name__,
    AttributedHypergraph="core.attributed_hypergraph",
    ManyMatch="multiway.result",
    Match="core.match",
    MatchStatus="core.match",
    Matcher="core.matcher",
    MatchingModule="training.module",
    PointPair="core.pairs",
    PointSet="core.pairs",
    load_results="results.rows",
    match="api.matching",
    match_batch="api.matching",
    match_many="api.matching",
    run="jobs.api",
)
