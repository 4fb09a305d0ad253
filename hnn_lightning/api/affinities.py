"""Run a solver on a caller's affinity, after converting it to weighted hyperedges.

The nodes of those hyperedges are candidate matches: source i with target j has the index i * m + j.
"""

import dataclasses
from collections.abc import Sized
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hnn_lightning.arrays import Reals, as_reals
from hnn_lightning.core.inputs import as_known_matches
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import Matcher, check_known_matches
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.matchers.registry import SOLVERS
from hnn_lightning.solvers.solver import Affinity, Solver


def solve_affinity(
    solver: Matcher, name: str, source: Any, target: Any, affinity: Any, known_matches: Any
) -> Match:
    """Run the solver called `name` on `affinity`, which is one term or a list of terms.

    Only the sizes of `source` and `target` are used. Each is points, a PointSet or a point count.
    """
    if not isinstance(solver, Solver):
        raise UserError(f"affinity is for the solvers ({', '.join(SOLVERS)}), not for {name}")
    n = _count_points(source, "source")
    m = _count_points(target, "target")
    known_matches = as_known_matches(known_matches, (n, m), "known_matches")
    check_known_matches(solver, name, known_matches)
    if reason := solver.get_affinity_size_error(*sorted((n, m))):
        raise UserError(f"{n} x {m} points: {name} {reason}")
    shifted_terms = [_shift_to_nonnegative(term, n, m) for term in _split_terms(affinity)]
    terms = [_as_hyperedges(term, n, m) for term, _ in shifted_terms]
    max_order = max(members.shape[1] for members, _ in terms)
    if max_order > max(solver.orders):
        raise UserError(
            f"{name} takes an affinity of order up to {max(solver.orders)}, got order {max_order}"
        )
    order = min(order for order in solver.orders if order >= max_order)
    lifted_terms = [_raise_order(members, weights, order) for members, weights in terms]
    members, weights = map(np.concatenate, zip(*lifted_terms, strict=True))
    problem = Affinity(members, weights, min(n, m), max(n, m))
    if len(known_matches):
        result = solver.solve(problem, known_matches[:, ::-1] if n > m else known_matches)
    else:  # a user's solver need not have the second parameter
        result = solver.solve(problem)
    if result.objective is not None:
        total_offset = sum(offset for _, offset in shifted_terms)
        result = dataclasses.replace(result, objective=result.objective + total_offset)
    return result.swap_sets() if n > m else result


def _count_points(value: Any, name: str) -> int:
    if isinstance(value, PointSet):
        value = value.points
    if not isinstance(value, Integral | Sized):
        raise UserError(f"with affinity, {name} must be points or a point count, got {value!r}")
    count = int(value) if isinstance(value, Integral) else len(value)
    if count < 1:
        raise UserError(f"{name} must have at least 1 point, got {count}")
    return count


def _split_terms(affinity: Any) -> list[Any]:
    """Return a list of terms. One (indices, weights) term is recognised by its 1-D last entry."""
    if not isinstance(affinity, list | tuple) or not affinity:
        return [affinity]
    last = affinity[-1]
    if hasattr(last, "shape"):
        return list(affinity) if len(last.shape) > 1 else [affinity]
    is_nested = isinstance(last, list | tuple) and last and not np.isscalar(last[0])
    return list(affinity) if is_nested else [affinity]


def _raise_order(members: Any, weights: Reals, order: int) -> tuple[Any, Reals]:
    """Pad hyperedges to `order` by repeating each member. Scores are unchanged, as x is binary."""
    term_order = members.shape[1]
    if term_order == order:
        return members, weights
    if term_order == 2:  # x'Kx counts each off-diagonal pair twice
        weights = weights * np.where(members[:, 0] == members[:, 1], 1, 2)
    copies = []
    for repeated_column in range(term_order):
        columns = [*range(term_order)] + [repeated_column] * (order - term_order)
        copies.append(members[:, sorted(columns)])
    return np.ascontiguousarray(np.vstack(copies)), np.tile(weights / term_order, term_order)


def _as_hyperedges(term: Any, n: int, m: int) -> tuple[Any, Reals]:
    """Validate one sparse term, and return its (e, order) members and (e,) weights.

    Hyperedges are unique and sorted, and indexed with the smaller set as the source. Entries of
    weight 0 are dropped, and the weights of a hyperedge's permutations are averaged.
    """
    members, weights = _extract_entries(term, n, m)
    if members.ndim != 2 or not members.shape[1] or weights.shape != members.shape[:1]:
        raise UserError(
            "affinity: expected indices of shape (e, order) and weights of shape (e,), "
            f"got {members.shape} and {weights.shape}"
        )
    is_valid = (members >= 0) & (members < n * m) & (members == members.round())
    if not is_valid.all():
        raise UserError(
            f"affinity's indices must be integers from 0 to {n * m - 1}, "
            f"got {members[~is_valid][0]:g}"
        )
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        raise UserError(
            f"affinity's weights must be finite and non-negative, got {weights[~is_valid][0]:g}"
        )
    members = members[weights > 0].astype(np.uint32)
    weights = weights[weights > 0]
    if len(weights) and not 1e-100 < weights.max() < 1e100:
        raise UserError(f"affinity's largest weight is {weights.max():g}; scale it to near 1")
    if n > m:
        members = members % m * n + members // m
    members.sort(axis=1)
    sort_order = np.lexsort(members.T[::-1])
    members = members[sort_order]
    is_first = np.ones(len(members), bool)
    is_first[1:] = (members[1:] != members[:-1]).any(axis=1)
    groups = is_first.cumsum() - 1
    mean_weights = np.bincount(groups, weights[sort_order]) / np.bincount(groups)
    return np.ascontiguousarray(members[is_first]), mean_weights


def _extract_entries(term: Any, n: int, m: int) -> tuple[Reals, Reals]:
    if isinstance(term, tuple | list) and len(term) == 2:
        members, weights = term
    elif not hasattr(term, "shape"):
        raise UserError(
            "affinity must be (indices, weights), an array, a tensor or a list of those, "
            f"got {type(term).__name__}"
        )
    elif set(term.shape) != {n * m}:
        raise UserError(
            f"each axis of affinity must have n * m = {n * m} entries, got {tuple(term.shape)}"
        )
    elif issparse(term):
        entries = term.tocoo(copy=True)
        entries.sum_duplicates()
        members = np.transpose(entries.coords)
        weights = entries.data
    else:
        entries = term.coalesce()
        members = entries.indices().T
        weights = entries.values()
    return as_reals(members, "affinity's indices"), as_reals(weights, "affinity's weights")


def _shift_to_nonnegative(term: Any, n: int, m: int) -> tuple[Any, float]:
    """Return a dense term as non-negative (indices, weights), and any other term unchanged.

    A dense term is (n, m), or pygmtools' (nm, nm) matrix, in which (i, j) is j * n + i. Every
    matching selects equally many entries, so a constant shift favours none. The second value is the
    offset to add to the shifted term's objective to recover the original's.
    """
    if not hasattr(term, "shape") or issparse(term) or getattr(term, "is_sparse", False):
        return term, 0.0
    has_batch_axis = term.ndim == 3 and len(term) == 1
    shape = tuple(term.shape[1:] if has_batch_axis else term.shape)
    if shape not in ((n, m), (n * m, n * m)):
        raise UserError(
            f"a dense affinity must be {n} x {m} for unary terms, or {n * m} x {n * m} for "
            f"pairwise ones, got {tuple(term.shape)}"
        )
    values = as_reals(term, "affinity").reshape(shape)
    minimum = float(min(values.min(), 0))
    values -= minimum
    if shape == (n, m):
        return (np.arange(n * m)[:, None], values.ravel()), minimum * min(n, m)
    values = np.triu(values + values.T) / 2
    entries = np.argwhere(values)
    return (entries % n * m + entries // n, values[tuple(entries.T)]), minimum * min(n, m) ** 2
