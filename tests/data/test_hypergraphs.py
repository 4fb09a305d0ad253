"""`dataset=hypergraphs`: its generators, its noise and its real hypergraphs."""

import hashlib
import io
import zipfile

import numpy as np
import pytest
from pydantic import ValidationError

from hnn_lightning.core.inputs import as_point_set
from hnn_lightning.data import Hypergraphs, hypergraphs
from hnn_lightning.errors import UserError
from tests.support.server import serve_http


def list_hyperedges(pair):
    """Return the source's hyperedges in the target's numbering, and the target's."""
    source = [frozenset(pair.truth[nodes]) for nodes in pair.source_set.hyperedges]
    return source, list(map(frozenset, pair.target_set.hyperedges))


@pytest.mark.parametrize("family", hypergraphs.GENERATED_FAMILIES)
def test_noiseless_pair_is_isomorphic(family):
    (pair,) = Hypergraphs(family=family, noise=0, test_pairs=1).test_pairs()
    source, target = list_hyperedges(pair)
    assert set(source) == set(target)
    assert len(set(source)) == len(source) > 20
    assert source != target
    assert {len(nodes) for nodes in source} <= {2, 3, 4}
    assert (pair.truth != np.arange(30)).mean() > 0.8


@pytest.mark.parametrize(("replaced", "expected_count"), [(0, 1400), (1, 2000)])
def test_noise_drops_and_replaces_hyperedges(replaced, expected_count):
    data = Hypergraphs(nodes=500, hyperedges_per_node=4, noise=0.3, replaced=replaced, test_pairs=1)
    source, target = list_hyperedges(data.test_pairs()[0])
    assert len(target) == pytest.approx(expected_count, rel=0.05)
    assert len(set(source) & set(target)) == pytest.approx(2000 * 0.7**2, rel=0.07)


def test_outliers_add_connected_nodes():
    data = Hypergraphs(outliers=5, source_outliers=2, known_matches=3, test_pairs=1)
    (pair,) = data.test_pairs()
    assert pair.sizes == data.largest_test_pair() == (32, 35)
    assert (pair.truth >= 0).sum() == 30
    assert len(set(pair.target_set.hyperedges.node_indices)) > 32
    assert not pair.assumptions.match_all
    assert pair.truth[pair.known_matches[:, 0]].tolist() == pair.known_matches[:, 1].tolist() != []


def test_training_pairs_are_valid_and_within_bounds():
    train = {"families": hypergraphs.GENERATED_FAMILIES, "nodes": (3, 12), "sizes": (2, 6)}
    train |= {"attributes": 0.5, "unrelated": 0.2, "graphs": 0.3, "source_outliers": (0, 0.5)}
    data = Hypergraphs(train=train)
    for index in range(200):
        pair = data.draw_training_pair(index)
        assert np.less_equal(pair.sizes, data.largest_training_pair()).all()
        for point_set in pair.sets:
            as_point_set(point_set, "set")
            assert all(len(set(nodes)) == len(nodes) > 1 for nodes in point_set.hyperedges)


def test_test_hypergraph_is_refused_for_training():
    with pytest.raises(ValidationError, match="families"):
        Hypergraphs(train={"families": ["email-Enron"]})


def test_real_hypergraph_is_downloaded_and_sampled(tmp_path, monkeypatch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        lines = [f"{10 * node} {10 * node + 10} {10 * node + 20}\r\n" for node in range(38)]
        file.writestr("Datasets/email-Enron.txt", "".join(lines) + "\n")
    body = archive.getvalue()
    download = hypergraphs.DOWNLOAD._replace(md5=hashlib.md5(body).hexdigest())
    monkeypatch.setattr(hypergraphs, "DOWNLOAD", download)
    settings = {"data_dir": tmp_path, "family": "email-Enron", "noise": 0, "test_pairs": 1}
    with serve_http(lambda path: (200, body, len(body))) as server_url:
        monkeypatch.setenv("HNN_DATA_MIRROR", server_url)
        Hypergraphs(**settings).prepare_data()
    (whole,) = Hypergraphs(**settings).test_pairs()
    assert (whole.sizes, len(whole.source_set.hyperedges)) == ((40, 40), 38)
    (part,) = Hypergraphs(nodes=12, **settings).test_pairs()
    assert part.sizes == (12, 12)
    assert len(part.source_set.hyperedges) > 4
    with pytest.raises(UserError, match="email-Enron has 40 nodes"):
        Hypergraphs(nodes=38, outliers=3, **settings).check_settings()
