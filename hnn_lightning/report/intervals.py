"""Confidence intervals from a bootstrap over images, because test pairs share images.

A replicate samples each class's images with replacement, and weights a pair by the product of its
two images' counts. Jobs with the same test pairs get the same samples, so differences are paired.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.results.job import PairOutcomes

REPLICATE_COUNT = 1000
MIN_IMAGE_COUNT = 5  # median over classes; with fewer, the interval would be too narrow
CACHE_SIZE = 8  # test sets whose weights stay in memory


class _ClassWeights(NamedTuple):
    """The bootstrap weights of one class's k test pairs."""

    pair_indices: Indices  # (k,)
    weights: NDArray[np.float32]  # (k, REPLICATE_COUNT)
    weight_sums: NDArray[np.float32]  # (REPLICATE_COUNT,)


class Bootstrap:
    """A bootstrap over test objects, which caches its samples by test set."""

    def __init__(self) -> None:
        self._cache: dict[str, list[_ClassWeights]] = {}

    def compute_replicates(self, outcomes: PairOutcomes, values: Reals) -> Reals:
        """Return REPLICATE_COUNT resampled means of the class means; NaN with too few images.

        `values` has one entry for each pair of `outcomes`, which is NaN to exclude that pair.
        """
        if outcomes.identity not in self._cache:
            if len(self._cache) == CACHE_SIZE:
                del self._cache[next(iter(self._cache))]
            self._cache[outcomes.identity] = _sample_weights(outcomes.names)
        class_means = []
        for pair_indices, weights, weight_sums in self._cache[outcomes.identity]:
            class_values = values[pair_indices]
            is_valid = ~np.isnan(class_values)
            if not is_valid.any():
                continue
            totals = np.nan_to_num(class_values).astype(np.float32) @ weights
            counts = weight_sums if is_valid.all() else is_valid.astype(np.float32) @ weights
            # A replicate that samples no pair gets the plain mean.
            means = np.full(REPLICATE_COUNT, class_values[is_valid].mean())
            class_means.append(np.divide(totals, counts, out=means, where=counts > 0))
        return np.mean(class_means, axis=0) if class_means else np.full(REPLICATE_COUNT, np.nan)


def compute_interval(replicates: Reals) -> tuple[float, float]:
    """Return the 95% percentile interval of `replicates`, which is NaN if they are."""
    ordered = np.sort(replicates)
    tail_count = len(replicates) // 40
    return float(ordered[tail_count]), float(ordered[-1 - tail_count])


def _sample_weights(names: NDArray[np.str_]) -> list[_ClassWeights]:
    """Return each class's weights, or [] with too few images. `names` is `PairOutcomes.names`."""
    rng = np.random.default_rng(0)
    class_weights = []
    unit_counts = []
    for category in np.unique(names[:, 0]):
        pair_indices = np.flatnonzero(names[:, 0] == category)
        image_names = names[pair_indices, 1:]
        _, images, use_counts = np.unique(image_names, return_inverse=True, return_counts=True)
        # Two images that occur only with each other are one sampling unit.
        is_isolated = (use_counts[images] == 1).all(axis=1)
        images[is_isolated, 1] = images[is_isolated, 0]
        unique_units, units = np.unique(images, return_inverse=True)
        unit_count = len(unique_units)
        unit_counts.append(unit_count)
        counts = rng.multinomial(unit_count, np.full(unit_count, 1 / unit_count), REPLICATE_COUNT)
        source_counts, target_counts = np.ascontiguousarray(counts.T, np.float32)[units.T]
        weights = source_counts * np.where(units[:, :1] == units[:, 1:], 1, target_counts)
        class_weights.append(_ClassWeights(pair_indices, weights, weights.sum(axis=0)))
    return class_weights if np.median(unit_counts) >= MIN_IMAGE_COUNT else []
