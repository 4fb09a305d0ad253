"""Library versions are recorded, and a difference is reported when results are reused."""

import dataclasses
import importlib.metadata
import sys

import numpy as np
import pytest
import safetensors.numpy

from hnn_lightning.features.backbones import Backbone
from hnn_lightning.jobs import versions
from hnn_lightning.results.schema import JobResult, JobStatus, TrainingRecord

USER_MODEL = """
from tests.support.plugins import Nearest


class Model(Nearest):
    def load_libraries(self):
        import json as serializer, first_library.layers
        from second_library import layers
"""


@pytest.fixture
def install_library(tmp_path, monkeypatch):
    site_packages = tmp_path / "site-packages"
    site_packages.mkdir()
    monkeypatch.syspath_prepend(site_packages)

    def clear_caches():
        versions._index_distributions.cache_clear()
        versions._get_versions.cache_clear()

    def install_library(distribution, package, version):
        metadata_directory = site_packages / f"{distribution}.dist-info"
        metadata_directory.mkdir(exist_ok=True)
        (metadata_directory / "METADATA").write_text(f"Name: {distribution}\nVersion: {version}\n")
        (metadata_directory / "RECORD").write_text(f"{package}/__init__.py,,\n")
        clear_caches()

    yield install_library
    clear_caches()


@pytest.mark.parametrize(
    ("overrides", "used", "unused"),
    [
        ("model=hnn", "torch", "pygmtools"),
        ("model=ngm", "pygmtools", "transformers"),
        ("model=rrwm", "pygmtools", "transformers"),
        ("dataset=willow", "opencv-python-headless", "transformers"),
    ],
)
def test_get_library_versions_lists_only_used_libraries(job, overrides, used, unused):
    actual = versions.get_library_versions(job(overrides))
    assert actual[used] == importlib.metadata.version(used)
    assert unused not in actual


@pytest.mark.parametrize("library", ["transformers", "timm"])
def test_get_library_versions_includes_backbone_library(library, job, install_library):
    install_library(library, library, "0.9")
    planned = job()  # without a backbone, which planning would download
    settings = planned.settings.model_copy(update={"features": Backbone(library=library)})
    actual = versions.get_library_versions(dataclasses.replace(planned, settings=settings))
    assert actual[library] == "0.9"


def test_get_library_versions_includes_user_model_imports(
    job, install_library, tmp_path, monkeypatch
):
    install_library("First_Distribution", "first_library", "1.0")
    install_library("second", "second_library", "2.0")
    (tmp_path / "versioned_model.py").write_text(USER_MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    planned = job("model=nearest", "model._target_=versioned_model.Model")
    actual = versions.get_library_versions(planned)
    del sys.modules["versioned_model"]
    assert (actual["first-distribution"], actual["second"]) == ("1.0", "2.0")


def test_notices_report_upgrade_on_reuse(job, install_library, capsys):
    planned = job("model=ngm")
    recorded = versions.get_library_versions(planned) | {"wandb": "0.1"}
    planned.directory.write_result(JobResult(status=JobStatus.FINISHED, versions=recorded))
    record = TrainingRecord(steps=1, seconds=1, config=planned.training_config, versions=recorded)
    planned.training.write_record(record)
    safetensors.numpy.save_file({"weight": np.ones(1)}, planned.training.weights)
    job("model=ngm")
    assert "Reusing" not in capsys.readouterr().out

    install_library("pygmtools", "pygmtools", "99.0")
    change = f"computed with pygmtools {recorded['pygmtools']} (now 99.0)."
    job("model=ngm")
    assert f"Reusing results {change}" in capsys.readouterr().out
    job("model=ngm", "outliers=1")
    output = capsys.readouterr().out
    assert f"Reusing weights {change}" in output
    assert "Reusing results" not in output
    job("model=ngm", "fresh=true")
    assert "Reusing" not in capsys.readouterr().out
