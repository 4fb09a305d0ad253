"""The advice in the messages for unknown keys and unparsable overrides works when followed."""

import shlex

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from hnn_lightning.errors import UserError
from tests.support.short_jobs import run_short_jobs


def get_error_message(output_directory, override):
    with pytest.raises(UserError) as error_info:
        run_short_jobs(output_directory, override)
    return str(error_info.value)


@pytest.mark.parametrize("key", ["optimizer.lr", "lr", "learning_rate"])
def test_unknown_key_suggests_learning_rate(tmp_path, key):
    message = get_error_message(tmp_path, f"{key}=0.1")
    assert message == f"there is no setting {key}; did you mean optimizer.learning_rate?"


@pytest.mark.parametrize("key", ["optimizer.momentum", "scheduler.gamma"])
def test_unknown_argument_names_the_required_target(tmp_path, key):
    message = get_error_message(tmp_path, f"{key}=0.9")
    assert f"{key.partition('.')[0]}._target_" in message
    assert f"+{key}=" in message


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("output_dir", "out/Résultats"),
        ("checkpoint", "epoch=3-step=40.ckpt"),
        ("+model.note", 'l\'été "1" $HOME!\\'),
        ("data_dir", "data (é), old"),
    ],
)
def test_unparsable_value_shows_a_quoted_argument(tmp_path, key, value):
    message = get_error_message(tmp_path, f"{key}={value}")
    (argument,) = shlex.split(message.partition(", as in ")[2])
    assert argument.startswith(f"{key}=")
    assert OverridesParser.create().parse_override(argument).value() == value


def test_quoted_output_directory_is_accepted(tmp_path):
    output_directory = tmp_path / "Résultats"
    run_short_jobs(output_directory, "model=hgm")
    assert len(list(output_directory.glob("jobs/*/result.json"))) == 1


def test_unparsable_list_is_not_quoted_as_one_string(tmp_path):
    assert "quote each string" in get_error_message(tmp_path, "tags=[été,a]")
