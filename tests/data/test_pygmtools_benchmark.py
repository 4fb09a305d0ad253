import tempfile

import pytest
from PIL import Image

from hnn_lightning.data import PascalVOC, SPair71k
from tests.support import pygmtools_benchmark
from tests.support.trees import write_spair, write_voc


@pytest.mark.parametrize("protocol", ["intersection", "unfiltered"])
@pytest.mark.parametrize("data_type", [PascalVOC, SPair71k])
def test_objects_and_metrics_equal_pygmtools(data_type, protocol, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    write_voc(write_spair(tmp_path))
    (tmp_path / "PascalVOC/JPEGImages").mkdir()
    Image.new("RGB", (120, 80)).save(tmp_path / "PascalVOC/JPEGImages/one.jpg")
    # pygmtools reads the year of a person's image from its file name.
    for path in tmp_path.glob("PascalVOC/*/person.txt"):
        path.write_text(path.read_text().replace("person/", "person/2008_"))
    for path in list(tmp_path.glob("PascalVOC/annotations/person/*")):
        path.rename(path.with_name(f"2008_{path.name}"))
    data = data_type(data_dir=tmp_path, protocol=protocol, test_pairs="all")
    benchmark = pygmtools_benchmark.open_benchmark(data)
    assert pygmtools_benchmark.assert_same_objects(data, benchmark) >= 8
    assert pygmtools_benchmark.assert_same_metrics(data, benchmark) >= 8
