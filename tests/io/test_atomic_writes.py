"""How output files replace existing ones."""

import os
import stat

import pytest

from hnn_lightning.files import write_atomically


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o444], ids=oct)
def test_write_atomically_keeps_the_mode(tmp_path, mode):
    path = tmp_path / "matches.csv"
    path.write_text("old")
    path.chmod(mode)
    write_atomically(path, "new")
    assert path.read_text() == "new" and stat.S_IMODE(path.stat().st_mode) == mode


def test_write_atomically_applies_the_umask_to_a_new_file(tmp_path):
    (tmp_path / "expected").touch()
    write_atomically(tmp_path / "actual", "new")
    assert (tmp_path / "actual").stat().st_mode == (tmp_path / "expected").stat().st_mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_write_atomically_keeps_the_ownership(tmp_path):
    path = tmp_path / "matches.csv"
    path.touch()
    os.chown(path, 1234, 5678)
    write_atomically(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_write_atomically_follows_a_symbolic_link(tmp_path):
    link = tmp_path / "link.csv"
    link.symlink_to("results/target.csv")
    for content in "created", "replaced":
        write_atomically(link, content)
        assert link.is_symlink() and (tmp_path / "results" / "target.csv").read_text() == content


def test_write_atomically_rejects_special_files_and_link_loops(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    for name, message in ("pipe", "Not a regular file"), ("loop", "symbolic links"):
        with pytest.raises(OSError, match=f"{message}.*{name}"):
            write_atomically(tmp_path / name, "new")
    assert (tmp_path / "pipe").is_fifo() and len(list(tmp_path.iterdir())) == 2
