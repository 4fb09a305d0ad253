import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hnn_lightning.geometry.transforms import make_rotation
from hnn_lightning.models.alignment import compute_alignment_features, count_features
from hnn_lightning.models.factored import Factored, PaddedSet
from hnn_lightning.models.factors import FactorEncoder, contract_higher_order, contract_second_order
from tests.support.networks import make_seeded_network
from tests.support.pairs import get_coordinates, make_random_pair
from tests.support.program import ROOT


@given(st.integers(1, 4), st.integers(1, 4))
def test_contractions_equal_sums_over_all_hyperedges(n, m):
    torch.manual_seed(0)
    t1, t2, a1, a2, x = (
        torch.randn(2, 3, *shape, dtype=torch.double)
        for shape in ((n, n, n), (m, m, m), (n, n), (m, m), (n, m))
    )
    second = torch.zeros_like(x)
    third = torch.zeros_like(x)
    for (i, a), (j, b) in product(product(range(n), range(m)), repeat=2):
        second[..., i, a] += a1[..., i, j] * a2[..., a, b] * x[..., j, b]
        for k, c in product(range(n), range(m)):
            third[..., i, a] += t1[..., i, j, k] * t2[..., a, b, c] * x[..., j, b] * x[..., k, c]
    torch.testing.assert_close(contract_second_order(a1, a2, x), second)
    torch.testing.assert_close(contract_higher_order(t1, t2, x), third)


def test_factors_are_zero_only_for_repeated_or_padded_points():
    sets = PaddedSet.of(get_coordinates(make_random_pair(3, 4)))
    factors = make_seeded_network(FactorEncoder, width=8, pair_channels=3, triple_channels=2)(*sets)
    for order, values in (2, factors.pairs), (3, factors.triples):
        for points in product(range(4), repeat=order):
            is_valid = len(set(points)) == order and max(points) < 3
            assert values[0, :, *points].any() == is_valid


def test_factored_is_permutation_equivariant():
    network = make_seeded_network(Factored)
    pair = make_random_pair(5, 8)
    rng = np.random.default_rng(0)
    rows = rng.permutation(5)
    columns = rng.permutation(8)
    permuted = pair.with_points(source=pair.source[rows], target=pair.target[columns])
    expected = network(network.prepare([pair]))[:, :, rows][..., columns]
    torch.testing.assert_close(network(network.prepare([permuted])), expected, atol=1e-3, rtol=1e-3)


def test_alignment_recovers_similarity_and_affine_transforms():
    source = torch.randn(1, 8, 2, generator=torch.Generator().manual_seed(0))
    matching = torch.eye(8)[None]

    def compute_variances(linear):
        features = compute_alignment_features(source, source @ torch.tensor(linear) + 3, matching)
        return features[0].diagonal()[8:].mean(1).sub(1).mul(3).exp()

    assert (compute_variances([[0.0, 2], [-2, 0]]) < 0.002).all()
    similarity, affine = compute_variances([[1.5, 0.6], [0, 0.7]])
    assert affine < 0.003 and similarity > 0.1


MEMORY_SCRIPT = """
import resource, sys, torch
from hnn_lightning.models.factored import Factored
from tests.support.pairs import make_random_pair

torch.set_grad_enabled(False)
initial_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
network = Factored().eval()
network(network.prepare([make_random_pair(*map(int, sys.argv[1:]))]))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_rss)
"""


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(10, 110), (100, 100)])
def test_factored_needs_less_than_2_gb_for_large_pairs(sizes):
    command = [sys.executable, "-c", MEMORY_SCRIPT, *map(str, sizes)]
    rss_increase = int(subprocess.check_output(command, cwd=ROOT))
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    assert rss_increase * bytes_per_unit < 1e9  # the libraries take the rest


def test_triple_factors_are_independent_of_chunk_size(monkeypatch):
    network = make_seeded_network(Factored, core_steps=2)
    batch = network.prepare([make_random_pair(5, 8), make_random_pair(4, 6)])
    expected = network(batch)
    monkeypatch.setattr("hnn_lightning.models.factors.CPU_CHUNK_SIZE", 400)
    torch.testing.assert_close(network(batch), expected)


def test_alignment_3d_has_no_residual_for_exact_similarity():
    source = torch.randn(1, 9, 3, generator=torch.Generator().manual_seed(0))
    target = 2 * source @ torch.tensor(make_rotation(1, (1, 2, 3))).float() + 5
    features = compute_alignment_features(source, target, torch.eye(9)[None])[0]
    assert features.shape[-1] == count_features(3)
    assert features.diagonal()[:6].abs().max() < 0.1 < features[0, 1, :6].abs().max()
