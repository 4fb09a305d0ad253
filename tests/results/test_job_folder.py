import errno
import json
import os

import numpy as np
import pytest

from hnn_lightning.core.metrics import Prediction
from hnn_lightning.core.pairs import Assumptions
from hnn_lightning.errors import UserError
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.schema import JobResult, JobStatus
from tests.support.pairs import make_random_pair
from tests.support.program import read_csv
from tests.support.results import write_job


def test_predictions_round_trip_and_csv_escapes_formulas(tmp_path):
    pairs = [
        make_random_pair(3, 5),
        make_random_pair(6, 6, seed=1)._replace(assumptions=Assumptions(True)),
    ]
    pairs[0] = pairs[0]._replace(source_set=pairs[0].source_set._replace(name="=1+1"))
    written = [
        Prediction(pair, np.roll(pair.truth, shift), 0.5, pair.source[:, 0], shift or None)
        for shift, pair in enumerate(pairs)
    ]
    JobFolder(tmp_path).write_predictions(written)
    np.testing.assert_equal(JobFolder(tmp_path).read_predictions(), written)
    rows = read_csv(tmp_path / "pairs.csv")
    assert [row["accuracy"] for row in rows] == ["1.0", "0.0"]
    assert rows[0]["source"] == "'=1+1"


def test_write_result_keeps_old_file_on_failure(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    directory = JobFolder(tmp_path)
    directory.write_result(JobResult(status=JobStatus.RUNNING))
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*result\.json"):
        directory.write_result(JobResult(status=JobStatus.FINISHED))
    assert directory.read_result().status == "running"
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 3}', "needs a newer"),
        ("{", "damaged"),
        ('{"format": 2, "status": "finished", "accuracy": "high"}', "damaged"),
    ],
)
def test_finished_raises_on_unreadable_result(tmp_path, text, message):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(UserError, match=message):
        JobFolder(tmp_path).finished  # noqa: B018


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.npz"])
def test_finished_is_false_for_truncated_file(tmp_path, name):
    directory = write_job(tmp_path, "", 0.9)
    content = (directory.path / name).read_bytes()
    assert directory.finished
    for size in 0, content.index(b"\n") + 1, len(content) // 2, len(content) - 2:
        (directory.path / name).write_bytes(content[:size])
        assert not directory.finished and directory.find_damaged_file() == directory.path / name


def test_result_round_trip_preserves_keys_values_and_config_order(tmp_path):
    config = {
        "noise": 0.1,
        "model": {"name": "m", "p": [1, 2.0]},
        "dataset": {"name": "d"},
        "seed": 1,
    }
    fields = {"status": "failed", "error": "e", "accuracy": None, "note": 1, "config": config}
    (tmp_path / "result.json").write_text(json.dumps(fields | {"format": 2}))
    directory = JobFolder(tmp_path)
    directory.write_result(directory.read_result())
    actual = json.loads((tmp_path / "result.json").read_text())
    assert actual == fields | {"format": 2}
    assert json.dumps(actual["config"]) == json.dumps(config)
