"""Text with surrogate escapes, as from a file name that is not UTF-8."""

import json
import os

from hnn_lightning.files import format_csv, write_atomically

LATIN_1_NAME = b"caf\xe9.csv".decode(errors="surrogateescape")


def test_write_atomically_escapes_surrogates_in_csv(tmp_path):
    path = tmp_path / "matches.csv"
    write_atomically(path, format_csv(["file", "id"], [[LATIN_1_NAME, "é\ud800"]]))
    assert path.read_text("utf-8") == "file,id\ncaf\\udce9.csv,é\\ud800\n"


def test_write_atomically_round_trips_surrogates_in_json(tmp_path):
    path = tmp_path / LATIN_1_NAME
    write_atomically(path, json.dumps(LATIN_1_NAME, ensure_ascii=False))
    assert json.loads(path.read_text("utf-8")) == LATIN_1_NAME
    assert [os.fsencode(entry.name) for entry in tmp_path.iterdir()] == [b"caf\xe9.csv"]
