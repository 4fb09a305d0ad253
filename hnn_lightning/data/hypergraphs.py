"""Pairs of noisy copies of a generated or a real hypergraph, without coordinates."""

import functools
import itertools
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from hnn_lightning.arrays import Indices
from hnn_lightning.core.pairs import Assumptions, PointPair
from hnn_lightning.data import hypergraph_generators as generators
from hnn_lightning.data.download import Download, fetch_directory, require_files
from hnn_lightning.data.hypergraph_pairs import (
    make_hypergraph_pair,
    reveal_matches,
    sample_log_uniform,
)
from hnn_lightning.data.module import (
    DataSettings,
    SourceOutliers,
    Split,
    TrainableData,
    TrainingDraws,
)
from hnn_lightning.errors import UserError, translate_read_errors
from hnn_lightning.validation import Fraction, PointCount, Range

DIRECTORY_NAME = "hypergraphs"
DOWNLOAD = Download(
    "Datasets.zip",
    "db3bfcc2e36cf9240b1334e002619709",
    (
        "https://raw.githubusercontent.com/manhtuando97/HyperAlign/"
        "26ae732de9d9f70830a9be43a847bcb05502c87e/",
    ),
)
DEFAULT_NODE_COUNT = 30  # of a generated test hypergraph

TrainingFamily = Literal[generators.GeneratedFamily, "email-Eu", "contact-primary-school"]
Family = Literal[TrainingFamily, "email-Enron"]  # which is for testing only
GENERATED_FAMILIES = get_args(generators.GeneratedFamily)
ClippedFraction = Annotated[float, Field(ge=-10, le=10)]  # a negative draw counts as 0
HyperedgeSize = Annotated[int, Field(ge=2, le=50)]


class HypergraphDraws(TrainingDraws):
    """The ranges from which each training pair's conditions are drawn.

    Args:
        families: The families, which are equally likely. A real one gives connected parts.
        nodes, hyperedges_per_node: Both are log-uniform. Real parts are thinned to that density.
        sizes: The smallest and the largest size of a generated hyperedge.
        graphs: The probability that a generated hypergraph has only hyperedges of size 2 instead.
        noise, replaced: As in the test condition.
        outliers: The number of further nodes in the target, as a fraction of `nodes`.
        source_outliers: The same for the source.
        unrelated: The probability that the two hypergraphs are drawn independently.
        attributes: The probability, for each, of node features, hyperedge features, direction,
            hyperedges that lose nodes, known matches and `match_all`.
    """

    families: Annotated[tuple[TrainingFamily, ...], Field(min_length=1)] = GENERATED_FAMILIES[:3]
    nodes: Range[PointCount] = (15, 30)
    hyperedges_per_node: Range[PositiveFloat] = (2.0, 4.0)
    sizes: Range[HyperedgeSize] = (2, 4)
    graphs: Fraction = 0.0
    noise: Range[ClippedFraction] = (0.0, 0.35)
    replaced: Range[ClippedFraction] = (1.0, 1.0)
    outliers: Range[ClippedFraction] = (-0.2, 0.2)
    source_outliers: Range[ClippedFraction] = (0.0, 0.0)
    unrelated: Fraction = 0.0
    attributes: Fraction = 0.0


class HypergraphSettings(DataSettings):
    """The keyword arguments of `Hypergraphs`."""

    family: Family = "uniform"
    nodes: PointCount | None = None
    hyperedges_per_node: PositiveFloat = 3.0
    sizes: Range[HyperedgeSize] = (2, 4)
    noise: Fraction = 0.1
    replaced: Fraction = 1.0
    source_outliers: SourceOutliers = 0
    known_matches: NonNegativeInt = 0
    test_pairs: PositiveInt = 100
    split: Split = "test"
    train: HypergraphDraws = HypergraphDraws()


class Hypergraphs(TrainableData[HypergraphSettings]):
    """Two noisy, shuffled copies of each hypergraph.

    Args:
        family: A generator of `hypergraph_generators`, or the name of a real hypergraph.
        nodes: The number of common nodes. By default 30, or all those of a real hypergraph that
            are not outliers. Fewer give a connected part of it.
        hyperedges_per_node, sizes: The density of a generated hypergraph, and its range of sizes.
        noise: The probability that a copy drops a hyperedge.
        replaced: The fraction of dropped hyperedges that a random one replaces.
        outliers, source_outliers: The number of nodes that only the target or the source has.
        known_matches: The number of true matches that the matcher is given.
        test_pairs: The number of test pairs.
        split: "test", or "validation" for other pairs to tune on.
        train: The fields of `HypergraphDraws`.
    """

    Settings = HypergraphSettings
    dimensions = 0

    def prepare_data(self) -> None:
        """Download the real hypergraphs if any is used, unless they are in `data_dir` already."""
        if self._real_families:
            fetch_directory(self.settings.data_dir, DIRECTORY_NAME, [DOWNLOAD], "Datasets")

    def files(self) -> list[Path]:
        """Return the files of the real hypergraphs in use."""
        return require_files([self._get_path(family) for family in self._real_families])

    def check_settings(self) -> None:
        """Raise a UserError if a real hypergraph has fewer nodes than a pair needs."""
        settings = self.settings
        training_count = sum(self.largest_training_pair()) - settings.train.nodes[1]
        counts: dict[str, int] = dict.fromkeys(settings.train.families, training_count)
        counts[settings.family] = max(counts.get(settings.family, 0), sum(self._test_counts))
        for family in self._real_families:
            available = _read_members(self._get_path(family)).max() + 1
            if counts[family] > available:
                raise UserError(
                    f"{family} has {available} nodes, but nodes and outliers need {counts[family]}"
                )

    def draw(self, rng: Generator, validation: bool) -> PointPair:
        """Draw a pair under random conditions."""
        train = self.settings.train
        family = str(rng.choice(train.families))
        node_count = round(sample_log_uniform(train.nodes, rng))
        fractions = rng.uniform(*train.source_outliers), rng.uniform(*train.outliers)
        counts = node_count, *(round(node_count * max(fraction, 0)) for fraction in fractions)
        density = sample_log_uniform(train.hyperedges_per_node, rng)
        sizes = (2, 2) if rng.random() < train.graphs else train.sizes
        parents = [self._sample_parent(family, sum(counts), density, sizes, rng)] * 2
        is_unrelated = rng.random() < train.unrelated
        if is_unrelated:
            family = family if family in GENERATED_FAMILIES else "communities"
            parents[1] = self._sample_parent(family, sum(counts), density, sizes, rng)
        parents = [parent[: round(density * sum(counts)) + 1] for parent in parents]
        noise = rng.uniform(*train.noise)
        replaced = rng.uniform(*train.replaced)
        pair = make_hypergraph_pair(
            parents, counts, noise, replaced, rng, train.attributes, unrelated=is_unrelated
        )
        if rng.random() < train.attributes:
            pair = reveal_matches(pair, round(sample_log_uniform((1, 10), rng)), rng)
        return pair

    def test_pairs(self) -> list[PointPair]:
        """Return the pairs, which assume `match_all` unless both sides have outliers."""
        settings = self.settings
        counts = self._test_counts
        assumptions = settings.filter_assumptions(Assumptions(match_all=True))
        pairs = []
        for index in range(settings.test_pairs):
            rng = self.test_rng(index)
            parent = self._sample_parent(
                settings.family, sum(counts), settings.hyperedges_per_node, settings.sizes, rng
            )
            pair = make_hypergraph_pair(
                [parent, parent], counts, settings.noise, settings.replaced, rng, name=str(index)
            )
            pair = pair._replace(category=settings.family, assumptions=assumptions)
            pairs.append(reveal_matches(pair, settings.known_matches, rng))
        return pairs

    def largest_training_pair(self) -> tuple[int, int]:
        """Return upper bounds on the source and target sizes of a training pair."""
        train = self.settings.train
        source_size, target_size = (
            round(train.nodes[1] * (1 + max(fractions[1], 0)))
            for fractions in (train.source_outliers, train.outliers)
        )
        return source_size, target_size

    def largest_test_pair(self) -> tuple[int, int]:
        """Return the source and target sizes of a test pair."""
        common_count, source_outlier_count, outlier_count = self._test_counts
        return common_count + source_outlier_count, common_count + outlier_count

    @property
    def _test_counts(self) -> tuple[int, int, int]:
        """The numbers of common nodes, of the source's outliers and of the target's."""
        settings = self.settings
        outlier_counts = settings.source_outlier_count, settings.outliers
        common_count = settings.nodes or DEFAULT_NODE_COUNT
        if not (settings.nodes or settings.family in GENERATED_FAMILIES):
            node_count = int(_read_members(self._get_path(settings.family)).max()) + 1
            common_count = max(node_count - sum(outlier_counts), 3)
        return common_count, *outlier_counts

    @property
    def _real_families(self) -> list[str]:
        families = {self.settings.family, *self.settings.train.families}
        return sorted(families.difference(GENERATED_FAMILIES))

    def _get_path(self, family: str) -> Path:
        return self.settings.data_dir / DIRECTORY_NAME / f"{family}.txt"

    def _sample_parent(
        self, family: str, node_count: int, density: float, sizes: tuple[int, int], rng: Generator
    ) -> Indices:
        """Return the members of a hypergraph whose hyperedges are in random order."""
        if family in GENERATED_FAMILIES:
            count = round(density * node_count)
            members = generators.generate_hypergraph(family, node_count, count, sizes, rng)  # type: ignore[arg-type]
            return generators.select_nodes(members, rng.permutation(node_count), node_count)[0]
        members = _read_members(self._get_path(family))
        return rng.permutation(generators.sample_part(members, node_count, rng))


@functools.cache
def _read_members(path: Path) -> Indices:
    """Read one hyperedge a line, as integer node ids, and number the nodes from 0."""
    with translate_read_errors(path):
        lines = [list(map(int, line.split())) for line in path.read_text().splitlines()]
        ids = np.array(list(itertools.zip_longest(*filter(None, lines), fillvalue=-1))).T
    return np.where(ids >= 0, np.searchsorted(np.unique(ids[ids >= 0]), ids), -1)
