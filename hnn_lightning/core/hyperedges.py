"""The hyperedges of an input hypergraph."""

import reprlib
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hnn_lightning.arrays import Indices, Reals, as_reals
from hnn_lightning.errors import UserError

MAX_HYPEREDGES = 1_000_000  # per hypergraph, for any matcher


# Not a frozen dataclass, which Lightning rejects when it moves a batch of pairs to a device.
class HyperedgeList:
    """An immutable list of e hyperedges of any sizes, in compressed sparse row (CSR) form.

    Hyperedge k has the nodes `node_indices[offsets[k] : offsets[k + 1]]`. The constructor stores
    read-only copies and does not validate them: build a caller's input with `from_sequences`.
    """

    node_indices: Indices  # (sum of the sizes,)
    offsets: Indices  # (e + 1,), increasing from 0
    features: Reals | None  # (e, f)
    directed: bool  # whether the order of the nodes within a hyperedge is significant

    def __init__(
        self,
        node_indices: ArrayLike,
        offsets: ArrayLike,
        features: ArrayLike | None = None,
        *,
        directed: bool = False,
    ) -> None:
        self.__setstate__(
            {
                "node_indices": np.array(node_indices, np.int64),
                "offsets": np.array(offsets, np.int64),
                "features": None if features is None else np.array(features, float),
                "directed": bool(directed),
            }
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Store the attributes as read-only. Pickle and `deepcopy` call this too."""
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"cannot set {name}: HyperedgeList is immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HyperedgeList) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(self.node_indices.tobytes())

    def __repr__(self) -> str:
        return f"<HyperedgeList of {len(self)} hyperedges, directed={self.directed}>"

    @classmethod
    def from_sequences(
        cls,
        hyperedges: Iterable[Iterable[int]],
        node_count: int,
        *,
        features: Any = None,
        directed: bool = False,
        name: str = "hyperedges",
    ) -> "HyperedgeList":
        """Validate and pack hyperedges, keeping their order and the order of their nodes.

        Args:
            hyperedges: e sequences, each of one or more distinct node indices.
            node_count: The number of nodes, n. Indices must be from 0 to n - 1.
            features: (e, f) or (e,) finite numbers that describe the hyperedges.
            directed: Whether the order of the nodes within a hyperedge is significant.
            name: The parameter's name in error messages.
        """
        if shape := getattr(hyperedges, "shape", ()):  # before the array is copied
            check_hyperedge_count(shape[0], name)
        sequences = _as_list(hyperedges, name)
        check_hyperedge_count(len(sequences), name)
        sequence_types = set(map(type, sequences))
        if directed and sequence_types & {set, frozenset}:
            raise UserError(f"{name}: directed=True requires ordered sequences, got sets")
        if not sequence_types <= {list, tuple, set, frozenset}:
            sequences = [_as_list(nodes, f"{name}[{i}]") for i, nodes in enumerate(sequences)]
        sizes = np.fromiter(map(len, sequences), np.int64, len(sequences))
        node_indices = list(chain.from_iterable(sequences))
        if not _are_nodes_valid(node_indices, sizes, node_count):
            for index, nodes in enumerate(sequences):  # the slow path, which locates the error
                _check_nodes(list(nodes), node_count, f"{name}[{index}]")
        if features is not None:
            features = as_hyperedge_features(features, len(sizes), f"features of {name}")
        return cls(node_indices, np.append(0, sizes.cumsum()), features, directed=directed)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Indices]:
        """Yield each hyperedge's node indices."""
        return (self.node_indices[start:end] for start, end in pairwise(self.offsets))

    @property
    def sizes(self) -> Indices:
        """The number of nodes in each hyperedge, (e,)."""
        return np.diff(self.offsets)

    @property
    def hyperedge_indices(self) -> Indices:
        """The hyperedge of each entry of `node_indices`."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def check_node_indices(self, node_count: int, name: str) -> None:
        """Raise a UserError that names the parameter `name` if a node index is out of range."""
        invalid = self.node_indices[(self.node_indices < 0) | (self.node_indices >= node_count)]
        if len(invalid):
            raise _make_index_error(invalid[0], node_count, name)

    def select_nodes(self, nodes: Indices, node_count: int) -> "HyperedgeList":
        """Return the induced sub-hypergraph: the hyperedges whose nodes are all selected.

        Args:
            nodes: (k,) distinct node indices. Node `nodes[i]` gets the index i.
            node_count: The number of nodes before the selection.
        """
        new_indices = np.full(node_count, -1)
        new_indices[nodes] = np.arange(len(nodes))
        distinct_count = np.count_nonzero(new_indices >= 0)
        if distinct_count < len(nodes):
            raise UserError(
                f"a selection from a hypergraph must not repeat a node, got {len(nodes)} indices "
                f"of {distinct_count} distinct nodes"
            )
        node_indices = new_indices[self.node_indices]
        hyperedge_indices = self.hyperedge_indices
        keep_mask = np.ones(len(self), bool)
        keep_mask[hyperedge_indices[node_indices < 0]] = False
        offsets = np.append(0, self.sizes[keep_mask].cumsum())
        features = None if self.features is None else self.features[keep_mask]
        node_indices = node_indices[keep_mask[hyperedge_indices]]
        return HyperedgeList(node_indices, offsets, features, directed=self.directed)


def check_hyperedge_count(hyperedge_count: int, name: str) -> None:
    """Raise a UserError that names the parameter `name` if there are too many hyperedges."""
    if hyperedge_count > MAX_HYPEREDGES:
        raise UserError(
            f"{name}: expected at most {MAX_HYPEREDGES:,} hyperedges, got {hyperedge_count:,}"
        )


def as_hyperedge_features(features: Any, hyperedge_count: int, name: str) -> Reals:
    """Return a finite (e, f) array. An input of shape (e,) is one feature per hyperedge."""
    array = as_reals(features, name)
    if array.ndim not in (1, 2) or len(array) != hyperedge_count or array.shape[1:] == (0,):
        raise UserError(f"{name}: expected shape ({hyperedge_count}, f), got {array.shape}")
    if not np.isfinite(array).all():
        raise UserError(f"{name}: expected finite numbers, got {array[~np.isfinite(array)][0]}")
    return array[:, None] if array.ndim == 1 else array


def _are_nodes_valid(nodes: list[Any], sizes: Indices, node_count: int) -> bool:
    """Return whether all hyperedges, whose `nodes` are concatenated, pass `_check_nodes`."""
    node_types = set(map(type, nodes))
    if bool in node_types or not all(issubclass(node_type, Integral) for node_type in node_types):
        return False
    if not sizes.all() or (nodes and not 0 <= min(nodes) <= max(nodes) < node_count):
        return False
    incidences = np.repeat(np.arange(len(sizes)), sizes) * node_count + np.array(nodes, np.int64)
    return bool(np.diff(np.sort(incidences)).all())


def _as_list(values: Any, name: str) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values  # an array or a tensor
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise UserError(f"{name}: expected a sequence, got {reprlib.repr(values)}")
    return list(values)


def _check_nodes(nodes: list[Any], node_count: int, name: str) -> None:
    for node in nodes:
        if isinstance(node, bool) or not isinstance(node, Integral):
            raise UserError(f"{name}: expected integer node indices, got {node!r}")
        if not 0 <= int(node) < node_count:
            raise _make_index_error(node, node_count, name)
    if not nodes or len(set(nodes)) < len(nodes):
        raise UserError(f"{name}: expected one or more distinct nodes, got {reprlib.repr(nodes)}")


def _make_index_error(node: Any, node_count: int, name: str) -> UserError:
    return UserError(f"{name}: expected node indices from 0 to {node_count - 1}, got {node}")
