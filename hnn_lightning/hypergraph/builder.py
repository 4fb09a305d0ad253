"""The hyperedges of the association hypergraph (Eq. 20 and 22), for any order.

Each side's hyperedges are given, or a rule makes them from its points. They are reduced to faces of
at most `order` nodes. A source face (i, j, ...) and an ordered target face (a, b, ...) of the same
size form the hyperedge ((i, a), (j, b), ...), in which the match (i, a) is node i * m + a.
"""

import dataclasses
import math
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.matcher import (
    describe_hyperedges,
    get_hyperedge_lists,
    get_hypergraph_error,
)
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.geometry.scale import standardise_points
from hnn_lightning.hypergraph import faces, nearby
from hnn_lightning.hypergraph.descriptors import compute_descriptors
from hnn_lightning.hypergraph.faces import Faces
from hnn_lightning.hypergraph.triples import compute_max_triples, sample_triples
from hnn_lightning.validation import SettingError

PointRule = Literal["sampled", "knn", "delaunay"]
Rule = Literal["given", PointRule]
Order = Literal[2, 3, 4]

KNN_NEIGHBOUR_COUNT = 6  # a point gets as many hyperedges as this many neighbours could form
MAX_FACES = 3_000_000  # per set
MAX_COMPARISONS = 2e9  # of the descriptors of given faces, for one pair
QUERY_CHUNK_SIZE = 2**20  # neighbours retrieved at a time
MIN_SCALE = 1e-9  # a smaller deviation or mean distance of descriptors is rounding error


class Structure(NamedTuple):
    """One set's faces and node signatures. Those of a rule have no attributes or channels."""

    faces: dict[int, Faces]  # by size
    signatures: Reals  # (nodes, channels), from `compute_signatures`
    directed: bool


class AssociationHyperedges(NamedTuple):
    """The hyperedges among a pair's n * m candidate matches."""

    # (hyperedges, order) node indices. A smaller hyperedge is listed once for each of its members,
    # which is repeated to fill the row.
    members: Indices
    # (hyperedges, 1 + 2 * a): the affinity exp(-d / mean d) of the two faces' descriptors, shared
    # among those copies; then the a attributes of the source's face, and those of the target's.
    attributes: Reals


@dataclasses.dataclass(frozen=True)
class AssociationBuilder:
    """How a matcher gets its hyperedges, and which it accepts.

    Attributes:
        rule: "given" takes `PointSet.hyperedges`. For points, "sampled" takes all tuples, "knn"
            each point's smallest tuples, and "delaunay" those of the triangulation.
        order: The maximum number of nodes in a face.
        feature_size: The required number of features of a given hyperedge.
        directed: Whether given hyperedges must be directed, or must be undirected.
    """

    rule: Rule = "sampled"
    order: int = 3
    feature_size: int = 0
    directed: bool = False

    @classmethod
    def from_pair(cls, pair: PointPair, order: int) -> "AssociationBuilder":
        """Return the builder that takes hyperedges of the type that the pair has."""
        hyperedges = pair.source_set.hyperedges
        if hyperedges is None:
            return cls("given", order)
        feature_size = 0 if hyperedges.features is None else hyperedges.features.shape[1]
        return cls("given", order, feature_size, hyperedges.directed)

    @property
    def attribute_size(self) -> int:
        """The number of attributes of a face."""
        return faces.SIZE_CLASS_COUNT + self.feature_size if self.rule == "given" else 0

    @property
    def signature_size(self) -> int:
        """The number of channels of a node's signature."""
        channels = faces.count_signature_channels(self.feature_size, directed=self.directed)
        return channels if self.rule == "given" else 0

    @property
    def samples_triangles(self) -> bool:
        """Whether this is the paper's construction, which has a compiled search of its own."""
        return self.rule == "sampled" and self.order == 3

    def get_input_error(self, pair: PointPair) -> str | None:
        """Return why the pair is unsupported, as text to follow the method's name, or None."""
        if self.samples_triangles:
            return None
        if self.rule == "given":
            features = np.empty((0, self.feature_size))
            expected = describe_hyperedges(HyperedgeList([], [0], features, directed=self.directed))
            actual = describe_hyperedges(pair.source_set.hyperedges)
            if error := get_hypergraph_error(pair):
                return error
            if actual != expected:
                return f"takes {expected}, got {actual}"
        face_count = max(map(sum, self.count_faces(pair)))
        if face_count <= MAX_FACES:
            return None
        return (
            f"of order {self.order} needs {face_count:,} faces in a set, "
            f"but the limit is {MAX_FACES:,}"
        )

    def get_search_error(self, pair: PointPair, draws: int) -> str | None:
        """Like `get_input_error`, and also if `build_hyperedges` would take too long."""
        error = self.get_input_error(pair)
        if error or self.rule != "given":
            return error
        counts = self._count_candidates(pair, draws)
        comparisons = sum(sources * targets for _, sources, targets in counts)
        if comparisons <= MAX_COMPARISONS:
            return None
        return f"needs up to {comparisons:.0e} comparisons, but the limit is {MAX_COMPARISONS:.0e}"

    def count_faces(self, pair: PointPair) -> list[list[int]]:
        """Return an upper bound on each set's faces of each size from 0 to `order`."""
        if self.rule == "given":
            return [faces.count_faces(item, self.order) for item in get_hyperedge_lists(pair)]
        return [[0] * self.order + [self.count_rule_faces(size)] for size in pair.sizes]

    def count_rule_faces(self, point_count: int) -> int:
        """Return about how many faces the rule makes at most, of `point_count` points."""
        total = math.comb(point_count, self.order)
        per_point = math.comb(KNN_NEIGHBOUR_COUNT, self.order - 1)
        return total if self.rule == "sampled" else min(total, per_point * point_count)

    def count_hyperedges(self, pair: PointPair, draws: int, neighbours: int) -> int:
        """Return an upper bound on the length of `build_hyperedges`."""
        if self.samples_triangles:
            return compute_max_triples(min(pair.sizes), max(pair.sizes), draws, neighbours)
        return sum(
            sources * min(targets, neighbours) * (size if size < self.order else 1)
            for size, sources, targets in self._count_candidates(pair, draws)
        )

    def build_structures(self, pair: PointPair) -> list[Structure]:
        """Return the faces and signatures of the source and the target."""
        if self.rule != "given":
            order = min(self.order, *pair.sizes)
            return [self._apply_rule(item.points, order) for item in pair.sets]
        hyperedge_lists = _standardise_features(get_hyperedge_lists(pair))
        return [
            Structure(
                faces.list_faces(hyperedges, self.order),
                faces.compute_signatures(hyperedges, node_count),
                hyperedges.directed,
            )
            for hyperedges, node_count in zip(hyperedge_lists, pair.sizes, strict=True)
        ]

    def build_hyperedges(
        self, pair: PointPair, draws: int, neighbours: int
    ) -> tuple[AssociationHyperedges, list[Structure]]:
        """Return the association hyperedges of a pair with n <= m, and `build_structures`.

        Faces are compared by their attributes, their nodes' signatures and their shape. If neither
        limit applies, every source face is paired with every target face, as in Eq. 20. The paper's
        sampled triangles get no attributes, and their faces are not listed.

        Args:
            pair: The two sets, and the seed of the sampling.
            draws: The maximum number of source faces of each size.
            neighbours: The number of most similar ordered target faces for each of those.
        """
        rng = np.random.default_rng(pair.seed)
        if self.samples_triangles:
            triples = sample_triples(pair.source, pair.target, draws, neighbours, rng)
            unlisted = [Structure({}, np.empty((size, 0)), False) for size in pair.sizes]
            return AssociationHyperedges(triples, np.empty((len(triples), 0))), unlisted
        source, target = self.build_structures(pair)
        tables = [np.empty((0, self.order), int)]
        attributes: list[NDArray[np.floating]] = [
            np.empty((0, 1 + 2 * self.attribute_size), np.float32)
        ]
        for size in sorted(source.faces.keys() & target.faces.keys()):
            source_faces = source.faces[size]
            if len(source_faces.nodes) > draws:
                rows = rng.choice(len(source_faces.nodes), draws, replace=False)
                source_faces = Faces(source_faces.nodes[rows], source_faces.attributes[rows])
            members, values = _associate_faces(
                pair, source, source_faces, target, target.faces[size], neighbours
            )
            copy_count = size if size < self.order else 1
            values[:, 0] /= copy_count
            for repeated in range(copy_count):
                columns = sorted([*range(size)] + [repeated] * (self.order - size))
                tables.append(members[:, columns])
                attributes.append(values)
        return AssociationHyperedges(np.vstack(tables), np.vstack(attributes)), [source, target]

    def _count_candidates(self, pair: PointPair, draws: int) -> list[tuple[int, int, int]]:
        """Return each face size with its numbers of source faces and of ordered target faces."""
        counts = self.count_faces(pair)
        sources, targets = counts if len(pair.source) <= len(pair.target) else counts[::-1]
        if not self.directed:
            targets = [count * math.factorial(size) for size, count in enumerate(targets)]
        return [(size, min(count, draws), targets[size]) for size, count in enumerate(sources)]

    def _apply_rule(self, points: Points, order: int) -> Structure:
        points = standardise_points(points)
        if self.rule == "delaunay":
            table = nearby.find_delaunay_hyperedges(points, order)
        else:
            count = math.comb(KNN_NEIGHBOUR_COUNT, order - 1) if self.rule == "knn" else None
            table = nearby.find_nearby_hyperedges(points, order, count)
        no_attributes = np.empty((len(table), 0))
        return Structure({order: Faces(table, no_attributes)}, np.empty((len(points), 0)), False)


def select_rule(rule: Rule | None, dimensions: int) -> Rule:
    """Return a network's rule. None is "given" without coordinates, and otherwise "sampled"."""
    if not dimensions and rule not in (None, "given"):
        raise SettingError("hyperedges", f"={rule}: needs coordinates, so it must be given or null")
    return rule or ("sampled" if dimensions else "given")


def list_orderings(size: int, *, directed: bool) -> Indices:
    """Return the (orderings, size) permutations under which a face is the same face."""
    return np.array([range(size)] if directed else list(permutations(range(size))))


def _standardise_features(hyperedge_lists: list[HyperedgeList]) -> list[HyperedgeList]:
    """Standardise the features of both sets together, so that they stay comparable."""
    features = [item.features for item in hyperedge_lists if item.features is not None]
    if not sum(map(len, features)):
        return hyperedge_lists
    values = np.vstack(features)
    values = faces.standardise_columns(values / (np.abs(values).max(axis=0) + 1e-300))
    return [
        HyperedgeList(item.node_indices, item.offsets, part, directed=item.directed)
        for item, part in zip(hyperedge_lists, np.split(values, [len(features[0])]), strict=True)
    ]


def _associate_faces(
    pair: PointPair,
    source: Structure,
    source_faces: Faces,
    target: Structure,
    target_faces: Faces,
    neighbours: int,
) -> tuple[Indices, Reals]:
    """Return the members and attributes of each source face's nearest ordered target faces.

    Permuting two faces equally preserves their distance. So the target's faces are indexed in one
    ordering, and each source face is queried in all.
    """
    orderings = list_orderings(source_faces.nodes.shape[1], directed=source.directed)
    tuples = source_faces.nodes[:, orderings].reshape(-1, orderings.shape[1])
    tuple_attributes = source_faces.attributes.repeat(len(orderings), axis=0)
    source_blocks = _describe_faces(pair.source, source, Faces(tuples, tuple_attributes))
    target_blocks = _describe_faces(pair.target, target, target_faces)
    # Each block has the same weight, whatever its width and its units.
    deviations = np.sqrt([block.var(axis=0).sum() for block in source_blocks])
    widths = [block.shape[1] for block in source_blocks]
    scales = np.where(deviations > MIN_SCALE, deviations, 1).repeat(widths)
    distances, rows, columns = _find_neighbours(
        (np.hstack(source_blocks) / scales).reshape(len(source_faces.nodes), len(orderings), -1),
        np.hstack(target_blocks) / scales,
        neighbours,
    )
    members = tuples[rows] * len(pair.target) + target_faces.nodes[columns]
    affinities = np.exp(-distances / max(distances.mean(), MIN_SCALE))[:, None]
    parts = [affinities, tuple_attributes[rows], target_faces.attributes[columns]]
    return members, np.hstack(parts, dtype=np.float32)


def _describe_faces(points: Points, structure: Structure, table: Faces) -> list[Reals]:
    """Return blocks of descriptors, (faces, any): attributes, signatures and, if any, shapes."""
    blocks = [table.attributes, structure.signatures[table.nodes].reshape(len(table.nodes), -1)]
    if points.shape[1] and table.nodes.shape[1] > 1:
        blocks.append(compute_descriptors(standardise_points(points), table.nodes))
    return blocks


def _find_neighbours(queries: Reals, targets: Reals, count: int) -> tuple[Reals, Indices, Indices]:
    """Return the `count` nearest (query, target) pairs of each group of queries.

    `queries` is (groups, group size, channels), and `targets` (targets, channels). The result is
    their distances, flat query indices and target indices.
    """
    group_count, group_size, _ = queries.shape
    tree = cKDTree(targets)
    k = min(count, len(targets))
    count = min(count, group_size * k)
    chunk_size = max(1, QUERY_CHUNK_SIZE // (group_size * k))
    parts = []
    for start in range(0, group_count, chunk_size):
        chunk = queries[start : start + chunk_size]
        distances, columns = (item.reshape(len(chunk), -1) for item in tree.query(chunk, k))
        groups = np.arange(len(chunk))[:, None]
        best = distances.argpartition(count - 1, axis=1)[:, :count]
        rows = (start + groups) * group_size + best // k
        parts.append((distances[groups, best], rows, columns[groups, best]))
    distances, rows, columns = (np.vstack(items).ravel() for items in zip(*parts, strict=True))
    return distances, rows, columns
