from itertools import combinations

import pytest
from scipy.spatial.distance import cdist

from hnn_lightning.hypergraph.nearby import find_nearby_hyperedges
from tests.support.pairs import make_random_pair


@pytest.mark.parametrize("order", [2, 3, 4])
@pytest.mark.parametrize("count_per_point", [1, 4, 15, None])
def test_find_nearby_hyperedges_equals_exhaustive_search(order, count_per_point):
    points = make_random_pair(11, 11).source
    expected = set()
    for index, distances in enumerate(cdist(points, points)):
        incident = [members for members in combinations(range(11), order) if index in members]
        incident.sort(key=lambda members: distances[list(members)].sum())
        expected.update(incident[:count_per_point])
    assert set(map(tuple, find_nearby_hyperedges(points, order, count_per_point))) == expected
