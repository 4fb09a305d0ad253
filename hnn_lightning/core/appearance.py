"""Distances between the features of two point sets, and the evidence they give for a matching.

Features may be of any type, so three metrics compare them: by direction, which suits descriptors;
standardised per set, which suits colours under different lighting; and standardised jointly, which
suits classes and measurements.
"""

import functools
import math

import numpy as np
from scipy.special import logsumexp

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.pairs import PointPair

METRIC_COUNT = 3
PER_SET_METRIC = 1  # index of the metric that standardises each set separately
# Hubness correction: this fraction of each target point's mean distance is subtracted, because
# some points are close to all others in feature space.
HUBNESS_WEIGHT = 0.5
KERNEL_PRECISIONS = np.array([1.5, 3, 6, 12, 24, 96, 1000])  # per unit of mean squared distance
UNINFORMATIVE_FRACTION = 0.02  # of the points, whose features are independent of their match's
BACKGROUND_SAMPLE_SIZE = 400  # target points from which the background density is estimated
PACKED_DESCRIPTOR_SIZES = range(16, 65)  # in bytes: those of BRIEF, ORB, AKAZE, BRISK and FREAK
CHUNK_SIZE = 2**20  # distances computed at a time


class Appearance:
    """The features of n source and m target points, (n, f) and (m, f), under each metric."""

    def __init__(self, source: Reals, target: Reals) -> None:
        n = len(source)
        # One metric at a time, in place, because the features may take hundreds of megabytes.
        shape = METRIC_COUNT, n + len(target), source.shape[1]
        embeddings = np.empty(shape, np.result_type(source, target, 1.0))
        directions, per_set, joint = embeddings
        features = np.concatenate([source, target], out=joint)
        directions[:] = normalise_rows(features)
        self.direction_variance = directions[:n].var(axis=0).sum()  # 1 - mean cosine similarity
        directions -= directions.mean(axis=0)
        features /= _replace_zeros(np.abs(features).max(axis=0))
        per_set[:n] = _standardise_columns(features[:n])
        per_set[n:] = _standardise_columns(features[n:])
        joint[:] = _standardise_columns(features)
        # Scale the mean squared distance to about 1, unless it is only rounding error.
        mean_squares = 2 * _sum_squares(embeddings).mean(axis=1)
        scales = np.where(mean_squares > 1e-18, _replace_zeros(mean_squares) ** -0.5, 0)
        embeddings *= scales[:, None, None]
        self.source = embeddings[:, :n]  # (METRIC_COUNT, n, f)
        self.target = embeddings[:, n:]  # (METRIC_COUNT, m, f)
        self.is_constant = not embeddings.any()
        # A squared distance is source term + target term - 2 * dot product.
        self._source_terms = _sum_squares(self.source)
        self._target_terms = _sum_squares(self.target)
        mean_products = (self.target @ self.source.mean(axis=1)[..., None])[..., 0]
        hubness = self._target_terms - 2 * mean_products
        self._target_terms -= HUBNESS_WEIGHT * (hubness - hubness.mean(axis=1, keepdims=True))

    @classmethod
    def of(
        cls,
        pair: PointPair,
        rows: Indices | slice = slice(None),
        columns: Indices | slice = slice(None),
    ) -> "Appearance | None":
        """Compare source `rows` with target `columns`; None if features are absent or constant."""
        source_features = pair.source_set.features
        target_features = pair.target_set.features
        if source_features is None or target_features is None:
            return None
        appearance = cls(source_features[rows], target_features[columns])
        return None if appearance.is_constant else appearance

    def compute_distances(
        self, rows: Indices | slice = slice(None), columns: Indices | slice = slice(None)
    ) -> Reals:
        """Return squared distances, (METRIC_COUNT, rows, columns), whose mean is about 1."""
        products = self.source[:, rows] @ self.target[:, columns].transpose(0, 2, 1)
        terms = self._source_terms[:, rows, None] + self._target_terms[:, None, columns]
        return terms - 2 * products

    def compute_ratios(self, candidates: Indices | None = None) -> Reals:
        """Return the likelihood ratio of each candidate match against the background density.

        `candidates` holds (n, c) target indices; by default all. The result is (h, n, c), with one
        of h models for each metric and kernel precision. A source point's ratios average 1 over
        the target, so features that are independent of the matching give no evidence on average.
        """
        m = self.target.shape[1]
        min_distances, mean_kernels = self._background
        if candidates is None:
            distances = self.compute_distances()
        else:
            products = [
                np.einsum("wnf,wnf->wn", self.source, self.target[:, columns])
                for columns in candidates.T
            ]
            distances = self._source_terms[..., None] + self._target_terms[:, candidates]
            distances -= 2 * np.stack(products, axis=2)
        ratios = np.minimum(_evaluate_kernels(distances - min_distances) / mean_kernels, m)
        return UNINFORMATIVE_FRACTION + (1 - UNINFORMATIVE_FRACTION) * ratios

    @functools.cached_property
    def _background(self) -> tuple[Reals, Reals]:
        """Each source point's minimum distance and mean kernel values, over a target sample."""
        n = self.source.shape[1]
        m = self.target.shape[1]
        sample = slice(None, None, math.ceil(m / BACKGROUND_SAMPLE_SIZE))
        chunk_count = 1 + 20 * n * min(m, BACKGROUND_SAMPLE_SIZE) // CHUNK_SIZE  # about 20 models
        minima = []
        means = []
        for rows in np.array_split(np.arange(n), chunk_count):
            distances = self.compute_distances(rows, sample)
            minima.append(distances.min(axis=2, keepdims=True))
            means.append(_evaluate_kernels(distances - minima[-1]).mean(axis=2, keepdims=True))
        return np.concatenate(minima, axis=1), np.concatenate(means, axis=1)

    def find_mutual_neighbours(self, rows: Indices) -> tuple[Indices, Indices]:
        """Return the source and target indices of the mutual nearest neighbours among `rows`.

        As in Lowe's ratio test, they are sorted by their margin over the second nearest neighbour.
        """
        m = self.target.shape[1]
        nearest_columns = []
        two_smallest = []
        column_minima = np.full(m, np.inf)
        for chunk in np.array_split(rows, min(len(rows), 1 + len(rows) * m // CHUNK_SIZE)):
            distances = self.compute_distances(chunk).mean(axis=0)
            nearest_columns.append(distances.argmin(axis=1))
            two_smallest.append(np.partition(distances, 1, axis=1)[:, :2].copy())
            column_minima = np.minimum(column_minima, distances.min(axis=0))
        columns = np.concatenate(nearest_columns)
        nearest, second_nearest = np.concatenate(two_smallest).T
        is_mutual = nearest == column_minima[columns]
        is_mutual &= np.bincount(columns, is_mutual)[columns] == 1  # ties are uninformative
        order = np.argsort((nearest - second_nearest)[is_mutual])
        return rows[is_mutual][order], columns[is_mutual][order]


def unpack_binary_descriptors(pair: PointPair) -> PointPair:
    """Replace features that are bytes by their bits, if those give more distinctive matches."""
    source = pair.source_set.features
    target = pair.target_set.features
    if source is None or target is None or source.shape[1] not in PACKED_DESCRIPTOR_SIZES:
        return pair
    if not all(np.isin(features, np.arange(256)).all() for features in (source, target)):
        return pair
    source_bits = np.unpackbits(source.astype(np.uint8), axis=1).astype(float)
    target_bits = np.unpackbits(target.astype(np.uint8), axis=1).astype(float)
    if _measure_distinctiveness(source_bits, target_bits) <= _measure_distinctiveness(
        source, target
    ):
        return pair
    return pair._replace(
        source_set=pair.source_set._replace(features=source_bits),
        target_set=pair.target_set._replace(features=target_bits),
    )


def _measure_distinctiveness(source: Reals, target: Reals) -> float:
    """Return the 95th percentile of the z-scores of the source rows' best correlations."""
    sample = source[:: math.ceil(len(source) / BACKGROUND_SAMPLE_SIZE)]
    similarities = _standardise_columns(sample) @ _standardise_columns(target).T
    return float(np.quantile(_standardise_columns(similarities.T).max(axis=0), 0.95))


def score_appearance(soft: Reals, ratios: Reals) -> tuple[Reals, Reals]:
    """Score k soft matchings, (k, n, c), by the (h, n, c) likelihood ratios of the features.

    Each matching has a separate posterior over the h models and the hypothesis that the features
    are uninformative.

    Returns:
        The log odds that each matching gains, (k,), and the factors of its entries, (k, n, c).
    """
    agreement = (soft.transpose(1, 0, 2) @ ratios.transpose(1, 2, 0)).transpose(1, 0, 2)
    unmatched = (1 - soft.sum(axis=2, keepdims=True)).clip(min=0)
    log_likelihoods = np.log(agreement + unmatched).sum(axis=1) - np.log(len(ratios))
    gains = np.logaddexp(logsumexp(log_likelihoods, axis=1), 0)
    factors = np.tensordot(np.exp(log_likelihoods - gains[:, None]), ratios, 1)
    return gains, factors + np.exp(-gains)[:, None, None]


def normalise_rows(features: Reals) -> Reals:
    """Scale each row of (n, f) features to unit length. Zero rows stay zero."""
    scaled = features / _replace_zeros(np.abs(features).max())
    scaled /= _replace_zeros(np.linalg.norm(scaled, axis=1, keepdims=True))
    return scaled


def _replace_zeros(divisors: Reals) -> Reals:
    return np.where(divisors == 0, 1, divisors)


def _sum_squares(embeddings: Reals) -> Reals:
    return np.array([np.square(embedding).sum(axis=1) for embedding in embeddings])


def _evaluate_kernels(distances: Reals) -> Reals:
    exponents = -KERNEL_PRECISIONS[:, None, None, None] * distances
    return np.exp(exponents.clip(-50, 50)).reshape(-1, *distances.shape[1:])


def _standardise_columns(features: Reals) -> Reals:
    """Return zero-mean, unit-variance columns. Constant columns become 0."""
    centred = features - features.mean(axis=0)
    deviations = np.sqrt(np.square(centred).mean(axis=0))
    centred *= np.where(deviations > 1e-12, 1 / _replace_zeros(deviations), 0)
    return centred
