import hashlib
import shutil
from pathlib import Path

import pytest

from hnn_lightning.data import house, keypointnet, pascal_voc, pf_pascal, willow
from hnn_lightning.data.download import Download, fetch_directory
from hnn_lightning.errors import UserError
from tests.support.server import serve_http


def compute_md5(content):
    return hashlib.md5(content).hexdigest()


def list_entries(directory):
    return sorted(path.name for path in directory.iterdir() if path.suffix != ".lock")


@pytest.fixture
def pack_archive(generated_data, tmp_path_factory):
    def pack_directory(archive_format, relative_path):
        stem = tmp_path_factory.mktemp("archive") / "archive"
        source = generated_data / relative_path
        archive = shutil.make_archive(stem, archive_format, source.parent, source.name)
        return Path(archive).read_bytes()

    return pack_directory


@pytest.fixture
def fetch_house(pack_archive, monkeypatch, tmp_path):
    """A function that fetches the house into `tmp_path` from URLs with the named behaviours."""
    monkeypatch.delenv("HNN_DATA_MIRROR")
    body = pack_archive("gztar", "house")
    responses = {
        "valid": (200, body, len(body)),
        "missing": (404, b"", 0),
        "corrupt": (200, body[::-1], len(body)),
        "truncated": (200, body[:100], len(body)),
    }
    with serve_http(lambda path: responses[path.split("/")[1]]) as server_url:

        def fetch_from(*behaviours):
            base_urls = tuple(f"{server_url}/{behaviour}/" for behaviour in behaviours)
            download = Download("house.tar.gz", compute_md5(body), base_urls)
            fetch_directory(tmp_path, "house", [download], "house")

        yield fetch_from


def test_fetch_tries_each_url_and_downloads_once(fetch_house, tmp_path, capsys):
    fetch_house("missing", "corrupt", "truncated", "valid")
    assert "100%" in capsys.readouterr().err
    fetch_house("missing")
    assert list_entries(tmp_path) == ["house"]
    assert len(house.House(data_dir=tmp_path).frames) == 111


@pytest.mark.parametrize("behaviour", ["missing", "corrupt", "truncated"])
def test_fetch_failure_leaves_no_files_and_gives_advice(fetch_house, tmp_path, behaviour):
    with pytest.raises(UserError, match=f"save it as {tmp_path}/house.tar.gz"):
        fetch_house(behaviour)
    assert list_entries(tmp_path) == []


def test_fetch_discards_stale_staging_directory(fetch_house, tmp_path):
    (tmp_path / ".house.partial" / "house" / "stale").mkdir(parents=True)
    fetch_house("valid")
    assert list_entries(tmp_path) == ["house"]
    assert list_entries(tmp_path / "house") == ["houses"]


def test_fetch_verifies_and_uses_local_archive(pack_archive, tmp_path):
    body = pack_archive("gztar", "house")
    downloads = [Download("house.tar.gz", compute_md5(body), ())]
    (tmp_path / "house.tar.gz").write_bytes(body[:-1])
    with pytest.raises(UserError, match="is damaged"):
        fetch_directory(tmp_path, "house", downloads, "house")
    (tmp_path / "house.tar.gz").write_bytes(body)
    fetch_directory(tmp_path, "house", downloads, "house")
    assert list_entries(tmp_path) == ["house", "house.tar.gz"]


def test_fetch_refuses_read_only_directory(fetch_house, tmp_path):
    tmp_path.chmod(0o555)
    with pytest.raises(UserError, match="read-only"):
        fetch_house("valid")
    assert not list(tmp_path.iterdir())


def test_prepare_data_downloads_from_mirror(pack_archive, generated_data, tmp_path, monkeypatch):
    bodies = {}

    def publish_file(download, body):
        bodies[f"/{download.name}"] = body
        return download._replace(md5=compute_md5(body))

    for module, name, body in [
        (willow, "ARCHIVE", pack_archive("zip", willow.DIRECTORY_NAME)),
        (house, "ARCHIVE", pack_archive("gztar", "house")),
        (pascal_voc, "ANNOTATIONS", pack_archive("gztar", "PascalVOC/annotations")),
        (pf_pascal, "PAIR_LIST", (generated_data / "PF-PASCAL/test_pairs.csv").read_bytes()),
    ]:
        monkeypatch.setattr(module, name, publish_file(getattr(module, name), body))
    split_downloads = {
        split: [
            publish_file(download, (generated_data / "PascalVOC" / download.name).read_bytes())
            for download in pascal_voc.list_split_downloads(split)
        ]
        for split in pascal_voc.SPLITS
    }
    monkeypatch.setattr(pascal_voc, "list_split_downloads", split_downloads.get)
    chair_directory = generated_data / keypointnet.DIRECTORY_NAME
    chair_downloads = [
        publish_file(download, (chair_directory / Path(download.name).name).read_bytes())
        for download in keypointnet.DOWNLOADS
    ]
    monkeypatch.setattr(keypointnet, "DOWNLOADS", chair_downloads)

    with serve_http(lambda path: (200, bodies[path], len(bodies[path]))) as server_url:
        monkeypatch.setenv("HNN_DATA_MIRROR", server_url)
        for data_class in (
            willow.Willow,
            house.House,
            pascal_voc.PascalVOC,
            pf_pascal.PFPascal,
            keypointnet.KeypointNet,
        ):
            data_class(data_dir=tmp_path).prepare_data()
            actual = [path.read_bytes() for path in data_class(data_dir=tmp_path).files()]
            expected = [path.read_bytes() for path in data_class(data_dir=generated_data).files()]
            assert actual == expected
