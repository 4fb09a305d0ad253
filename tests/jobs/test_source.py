"""Import tracing, snapshots and the code part of a job's identity."""

import importlib
import subprocess
import sys

import pytest

from hnn_lightning.jobs.config import identity
from hnn_lightning.jobs.config.source import create_snapshot, find_imported_files
from hnn_lightning.results.scopes import Scope


@pytest.mark.slow
def test_imported_files_equals_the_modules_that_python_loads():
    entries = ["hnn_lightning.training.fit", "hnn_lightning.models.hnn", "hnn_lightning.data.house"]
    script = f"import sys, {', '.join(entries)}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    loaded = [module for module in modules if module.startswith("hnn_lightning")]
    assert set(find_imported_files(entries)) == set(loaded)
    for excluded in "report", "jobs", "willow", "factor":
        assert not any(excluded in module for module in loaded)


def test_snapshot_copies_the_imported_user_modules(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    files = {
        "project/__init__.py": "",
        "project/net.py": "import torch\nfrom . import layers\ndef f():\n    import my_helpers",
        "project/layers.py": "",
        "project/unused.py": "",
        "my_helpers.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    directory = create_snapshot(["project.net.Net"], [], tmp_path / "code")
    assert [name for name in files if not (directory / name).is_file()] == ["project/unused.py"]
    assert (directory / "hnn_lightning/data/pascal_voc_lists.md5").is_file()
    (tmp_path / "project/layers.py").write_text("edited = 'between two rounds of a search'")
    assert create_snapshot(["project.net.Net"], [], tmp_path / "code") == directory


def test_snapshot_copies_compiled_kernels_without_changing_its_name(tmp_path, monkeypatch):
    package = tmp_path / "package"
    (package / "__pycache__").mkdir(parents=True)
    (package / "kernel.py").touch()
    monkeypatch.setattr("hnn_lightning.jobs.config.source.PACKAGE_DIRECTORY", package)
    expected_name = create_snapshot([], [], tmp_path / "before").name
    (package / "__pycache__/kernel.nbi").write_bytes(b"index")
    directory = create_snapshot([], [], tmp_path / "after")
    assert directory.name == expected_name
    assert (directory / "package/__pycache__/kernel.nbi").read_bytes() == b"index"


def test_imported_files_follows_namespace_packages(tmp_path, monkeypatch):
    imports = "from kit.deep.layers import f; from . import sibling; import_module('kit.named')"
    helpers = ["kit/deep/layers.py", "kit/named.py", "loose/sibling.py"]
    for name in "loose/net.py", "kit/unused.py", *helpers:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"def forward(): {imports}" if "net" in name else "")
    monkeypatch.syspath_prepend(tmp_path)
    files = find_imported_files(["loose.net"]).values()
    assert set(files) == {tmp_path / name for name in ("loose/net.py", *helpers)}


def test_imported_files_resolves_lazy_attributes(tmp_path, monkeypatch):
    (tmp_path / "derived.py").write_text("from hnn_lightning.data import Willow")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("hnn_lightning.data")
    files = find_imported_files(["derived.Mine"], ["torch.nn.Linear"])
    assert "hnn_lightning.data.willow" in files and "hnn_lightning.data.house" not in files
    assert not any(module.startswith("torch") for module in files)


def test_code_identity_rejects_stale_module_name(monkeypatch):
    monkeypatch.setattr(identity, "TEST_MODULES", ("training.renamed",))
    config = {
        "model": {"_target_": "hnn_lightning.solvers.tm.TM"},
        "dataset": {"_target_": "hnn_lightning.data.synthetic.Synthetic"},
        "features": {"name": "none"},
        "callbacks": {},
    }
    with pytest.raises(ModuleNotFoundError, match=r"hnn_lightning\.training\.renamed"):
        identity.hash_source_code(config, Scope.TEST)
