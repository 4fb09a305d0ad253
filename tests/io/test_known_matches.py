"""The reader of `hnn-match --known-matches`."""

import pytest

from hnn_lightning.io.known_matches import read_known_matches

SOURCE_IDS = ["left eye", "=chin", "007", "#tip"]
TARGET_IDS = ["0", "1", "2", "3"]


def read_text(tmp_path, text, target_ids=TARGET_IDS):
    (tmp_path / "known.csv").write_text(text)
    return read_known_matches(tmp_path / "known.csv", SOURCE_IDS, target_ids)


@pytest.mark.parametrize(
    "text",
    [
        "source,target,score\nleft eye,3,0.9\n'=chin,,0\n007,1,1\n",
        "Checked\n\nTarget;Source;score\n3;left eye;0,9\nNA;=chin;0\n1;7;1\n",
        ",source,target\n0,left eye,3.0\n1,7,1.0\n",
        "# certain\nleft eye\t3\n007\t1\nleft eye\t3\n",
        '"left eye" 3\n007 1\n',
    ],
)
def test_read_known_matches_accepts_edited_output(text, tmp_path):
    assert read_text(tmp_path, text) == [(0, 3), (2, 1)]


def test_read_known_matches_accepts_names_without_numbers(tmp_path):
    assert read_text(tmp_path, "#tip;NA\n'=chin;a\n", ["a", "b", "NA"]) == [(3, 2), (1, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("007,1\n0,2\n", "known.csv, line 2: the source has no point '0'; its points are left eye"),
        ("007,4\n", "line 1: the target has no point '4'"),
        ("007,1.000\n", "line 1: the target has no point '1.000'"),
        ("007,1\n=chin,1\n", "line 2: the target point '1' has another match on line 1"),
        ("007,1\n007,2\n", "line 2: the source point '007' has another match on line 1"),
        ("0,007,1\n", "line 1 has 3 cells, expected 2"),
        ("source target score\n007  0\n", "line 2 has 2 cells, expected 3"),
        ("source,target\n007,\n", "no line has both"),
    ],
)
def test_read_known_matches_error_names_line_and_value(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text)
