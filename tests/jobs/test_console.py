"""Console output is complete and does not raise, whatever the stream and the file names."""

import io
import os
import sys

from hnn_lightning.jobs import console


def test_log_info_completes_short_writes_when_unbuffered(tmp_path, monkeypatch):
    class ShortWriter(io.FileIO):
        def write(self, data):
            return super().write(data[:3])

    write = os.write
    path = tmp_path / "output"
    with (
        io.TextIOWrapper(ShortWriter(path, "w"), "utf-8", write_through=True) as stream,
        monkeypatch.context() as patch,
    ):
        patch.setattr(os, "write", lambda descriptor, data: write(descriptor, data[:3]))
        patch.setattr(sys, "stdout", stream)
        console.log_info("résultats: accuracy 50%")
    assert path.read_text(encoding="utf-8") == "résultats: accuracy 50%\n"


def test_log_info_escapes_file_name_that_is_not_utf8(capsys):
    console.log_info(os.fsdecode(b"in caf\xe9/jobs"))
    assert capsys.readouterr().out == "in caf\\xe9/jobs\n"
