"""What the real W&B client writes offline, which is all that `wandb sync` uploads."""

import pytest

from hnn_lightning.jobs.api import JobsFailed
from hnn_lightning.jobs.tracking.privacy import get_run_name, needs_redaction, redact_config
from tests.support.program import read_wandb_runs
from tests.support.short_jobs import run_short_jobs
from tests.support.trees import write_custom

MARKER = "zqmarker"
PLUGINS = "tests.support.private_plugins"


def read_offline_runs(output_directory):
    """Return the names and contents of the offline runs' files, except the local debug logs."""
    paths = [
        path
        for run_directory in output_directory.rglob("offline-run-*")
        for path in [*run_directory.glob("*.wandb"), *run_directory.glob("files/**/*.*")]
    ]
    content = b"".join(path.name.encode() + path.read_bytes() for path in paths)
    return content.decode(errors="replace").lower()


@pytest.mark.slow
def test_private_sweep_uploads_no_names(tmp_path):
    points_directory = tmp_path / f"{MARKER}_study"
    # The last class has no test pair, so its job fails with an error that names it.
    for suffix, file_count in ("a", 8), ("b", 8), ("c", 1):
        class_directory = write_custom(points_directory / f"{MARKER}_{suffix}", file_count)
        for path in class_directory.iterdir():
            path.write_text(path.read_text().replace("name,", f"{MARKER}_id,"))
    output_directory = tmp_path / f"{MARKER}_output"
    overrides = [
        "dataset=custom",
        f"dataset.folder='{points_directory}'",
        f"dataset.id_column={MARKER}_id",
        f"dataset.classes={MARKER}_a,{MARKER}_c",
        f"dataset.train.classes=[{MARKER}_a,{MARKER}_b]",
        "wandb.mode=offline",
        "tags=baseline",
        "debug=false",
    ]
    with pytest.raises(JobsFailed, match=f"the class {MARKER}_c"):
        run_short_jobs(output_directory, *overrides)
    runs = read_wandb_runs(output_directory)
    assert not read_wandb_runs(output_directory, "summary")
    assert sorted(run["exit_code"] for run in runs) == [0, 1]
    assert len({run["name"] for run in runs}) == 2
    assert len({run["group"] for run in runs}) == 1
    assert any("accuracy" in run["summary"] and run["history"] for run in runs)
    assert all(run["tags"] == ["baseline"] for run in runs)
    content = read_offline_runs(output_directory)
    assert "dataset.classes=<private>" in content
    assert MARKER not in content


def test_user_data_module_is_private_unless_declared_public(job):
    assert not needs_redaction(job())
    assert needs_redaction(job(f"dataset._target_={PLUGINS}.UserSynthetic"))
    assert not needs_redaction(job(f"dataset._target_={PLUGINS}.PublishedSynthetic"))


def test_run_name_redacts_private_values(job, tmp_path):
    write_custom(tmp_path / MARKER / "2027")
    overrides = f"dataset={{folder:'{tmp_path / MARKER}'}}", "dataset.classes=2027", "outliers=1"
    planned = job("dataset=custom", *overrides, "dataset.train.outliers=[0,2]", "model=nearest")
    assert get_run_name(planned).startswith(
        "dataset=custom dataset=<private> dataset.classes=<private> outliers=1 "
        "dataset.train.outliers=[0,2] model=nearest ("
    )


def test_redact_config_hides_paths_and_dataset_strings():
    public = {"name": "mine", "split": "test", "sets": 2, "train": {"noise": [0, 1e-05]}}
    config = {
        "checkpoint": f"{MARKER}.ckpt",
        "data_dir": MARKER,
        "callbacks": {"save": {"dirpath": MARKER, "monitor": "val/accuracy"}},
        "model": {"prior": f"/{MARKER}/prior.npy", "pooling": "max"},
        "train_dataset": {"site": MARKER, "class_weights": {MARKER: 1}},
        "dataset": public,
    }
    actual = redact_config(config)
    assert MARKER not in str(actual)
    assert actual["dataset"] == public
    assert actual["model"]["pooling"] == "max"
    assert actual["callbacks"]["save"]["monitor"] == "val/accuracy"
