"""dataset=custom on hypergraph files."""

import pytest

from hnn_lightning.data.custom import Custom
from hnn_lightning.errors import UserError
from tests.support.hypergraph_files import count_hyperedges, format_lines, write_noisy_copies


def read_lines(path):
    return [line.split() for line in path.read_text().splitlines()]


@pytest.mark.parametrize(("suffix", "file_format"), [(".txt", "hyperedges"), (".hif.json", None)])
def test_custom_derives_truth_from_node_ids(tmp_path, suffix, file_format):
    data = Custom(folder=write_noisy_copies(tmp_path, 8, suffix), format=file_format, test_pairs=4)
    assert (data.dimensions, data.feature_size) == (0, 0)
    test_pairs = data.test_pairs()
    training_pairs = list(map(data.draw_training_pair, range(10)))
    for pair in test_pairs + training_pairs:
        source = count_hyperedges(pair.source_set.hyperedges, pair.truth.tolist())
        target = count_hyperedges(pair.target_set.hyperedges)
        assert source.total() == target.total() == 30
        assert (source & target).total() >= 20  # each lacks 10 of 40 hyperedges
        assert pair.source_set.landmarks is None and pair.truth.tolist() != list(range(12))
    test_names = {name for pair in test_pairs for name in pair.names}
    assert test_names.isdisjoint(name for pair in training_pairs for name in pair.names)


def test_custom_equates_float_and_decomposed_forms_of_node_ids(tmp_path):
    (tmp_path / "a.edges").write_text("source,target\n1,2\n2,3\n3,\xe9\n")
    (tmp_path / "b.edges").write_text("source,target\n1.0,2.0\n2.0,3.0\n2.0,e\u0301\n")
    (pair,) = Custom(folder=tmp_path, test_pairs=1).test_pairs()
    assert sorted(pair.truth) == [0, 1, 2, 3]


def test_custom_rejects_a_reordered_copy_of_a_training_hypergraph(tmp_path):
    write_noisy_copies(tmp_path / "train", 3)
    (tmp_path / "test").mkdir()
    hyperedges = [nodes[::-1] for nodes in read_lines(tmp_path / "train/copy0.txt")[::-1]]
    (tmp_path / "test/a.txt").write_text(format_lines(hyperedges[1:]))
    (tmp_path / "test/b.txt").write_text(format_lines(hyperedges[2:]))
    data = Custom(folder=tmp_path, format="hyperedges")
    assert len(data.compute_fingerprints(True) | data.compute_fingerprints(False)) == 5
    (tmp_path / "test/c.txt").write_text(format_lines(hyperedges))
    with pytest.raises(UserError, match=r"has the same hyperedges as .* remove the copy"):
        Custom(folder=tmp_path, format="hyperedges").files()


@pytest.mark.parametrize(
    "setting", [{"noise": 0.1}, {"outliers": 2}, {"by_row": True}, {"sets": 3}]
)
def test_custom_rejects_settings_for_points(tmp_path, setting):
    with pytest.raises(UserError, match=f"{min(setting)} applies only to point files"):
        Custom(folder=write_noisy_copies(tmp_path), format="hyperedges", **setting).files()
