"""Position the nodes of hypergraphs that have no coordinates, and outline their hyperedges."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.pairs import PointPair, invert_matching

MAX_DISTANCE_COUNT = 40_000  # nodes times pivots, which bounds the time of a layout
MIN_PIVOT_COUNT = 10
STRESS_ITERATIONS = 60
MAX_OUTLINE_VERTICES = 1000  # per hypergraph; more would hide the matches


def add_layout(pair: PointPair, matching: Indices) -> PointPair:
    """Return the pair with 2-D coordinates from a graph layout, unless it has coordinates.

    `matching` (n,) has each source node's target index, or a negative value. The two hypergraphs
    are laid out as one, so that matched nodes have the same position.
    """
    if pair.has_coordinates:
        return pair
    source_count, target_count = pair.sizes
    target_vertices = invert_matching(matching, target_count)
    unmatched = np.flatnonzero(target_vertices < 0)
    target_vertices[unmatched] = source_count + np.arange(len(unmatched))
    node_count = source_count + len(unmatched)
    # In the star expansion, each hyperedge is a further vertex that is adjacent to its nodes.
    vertex_count = node_count
    links = [np.empty((2, 0), int)]
    for point_set, vertices in zip(
        pair.sets, (np.arange(source_count), target_vertices), strict=True
    ):
        if (hyperedges := point_set.hyperedges) is not None:
            centres = vertex_count + hyperedges.hyperedge_indices
            links.append(np.stack([vertices[hyperedges.node_indices], centres]))
            vertex_count += len(hyperedges)
    rows, columns = np.hstack(links).astype(np.int32)
    graph = coo_array((np.ones(len(rows)), (rows, columns)), (vertex_count, vertex_count))
    rng = np.random.default_rng(0)
    pivots = rng.permutation(node_count)[: max(MIN_PIVOT_COUNT, MAX_DISTANCE_COUNT // node_count)]
    distances = dijkstra(graph.tocsr(), directed=False, indices=pivots)[:, :node_count].T / 2
    distances = distances.clip(max=distances[np.isfinite(distances)].max(initial=1))
    points = _minimise_stress(distances, pivots, rng)
    return pair.with_points(points[:source_count], points[target_vertices])


def compute_layout_bounds(pair: PointPair) -> Reals:
    """Return the (2, 2) corners of a box around both sets, to draw them at the same positions."""
    points = np.vstack([pair.source, pair.target])
    margin = 0.06 * np.ptp(points, axis=0).max()
    return np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])


def compute_outline_opacity(outline_count: int) -> float:
    """Return the opacity of a hyperedge's outline, which is lower where many overlap."""
    return min(0.45, 2.5 / np.sqrt(outline_count or 1))


def _minimise_stress(distances: Reals, pivots: Indices, rng: np.random.Generator) -> Points:
    """Return (n, 2) positions whose distances from the k `pivots` approximate `distances` (n, k).

    Pivot MDS gives the initial positions, and damped stress majorisation refines them.
    """
    squares = distances**2
    squares = squares - squares.mean(axis=0)
    left_vectors = np.linalg.svd(squares - squares.mean(axis=1)[:, None], full_matrices=False)[0]
    initial_points = left_vectors[:, :2] * np.sqrt(len(distances)) * distances.mean() / 2
    # The noise separates nodes that have the same neighbours.
    positions = (initial_points + rng.normal(0, 0.05, initial_points.shape)) @ np.array([1, 1j])
    weights = (distances > 0) / distances.clip(min=1) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(STRESS_ITERATIONS):
        offsets = positions[:, None] - positions[pivots]
        proposals = positions[pivots] + offsets * (distances / (np.abs(offsets) + 1e-12))
        positions += 0.9 * ((weights * proposals).sum(axis=1) - positions)
    return np.column_stack([positions.real, positions.imag])


def compute_outlines(
    points: Points, hyperedges: HyperedgeList | None, max_vertices: int = MAX_OUTLINE_VERTICES
) -> tuple[list[Points], int]:
    """Return a polygon through the `points` (n, 2) of each hyperedge of two or more nodes.

    Only the most compact hyperedges are included, up to `max_vertices` in total. The second value
    is the number of the others.
    """
    if hyperedges is None or not len(hyperedges):
        return [], 0
    sizes = hyperedges.sizes
    starts = hyperedges.offsets[:-1]
    vertices = points[hyperedges.node_indices]
    centres = np.add.reduceat(vertices, starts) / sizes[:, None]
    offsets = (vertices - centres[hyperedges.hyperedge_indices]) @ np.array([1, 1j])
    order = np.maximum.reduceat(np.abs(offsets), starts).argsort(kind="stable")
    order = order[sizes[order] > 1]
    outlines = []
    for index in order[sizes[order].cumsum() <= max_vertices]:
        rows = slice(*hyperedges.offsets[index : index + 2])
        outlines.append(vertices[rows][np.angle(offsets[rows]).argsort()])
    return outlines, len(order) - len(outlines)
