"""A credential in any setting is rejected before it is written or printed."""

import pytest

import hnn_lightning
from hnn_lightning.credentials import check_no_credentials, is_credential
from hnn_lightning.errors import UserError
from hnn_lightning.jobs import api

MARKER = "s3cr3tMarker"


def run_application(*arguments):
    with api._restore_process_state():
        return api.run_application(arguments)


@pytest.mark.parametrize(
    "template",
    [
        "+features.arguments={token:%s}",
        "+features.arguments={token:%s",
        "+features.arguments={revision: main, use_auth_token: '%s'}",
        "+features.arguments.token=true,%s",
        "+logger.comet.api_key=%s",
        "+logger.neptune.apiToken=%s",
        "+logger.mlflow.tracking_uri='https://user:%s@127.0.0.1'",
        "+callbacks.upload.aws_secret_access_key=%s",
        "+dataset.password=%s",
        "hydra.launcher.setup=['export MY_SERVICE_TOKEN=%s']",
        "+model.anything=hf_%saaaaaaaaaaaaaaaaaaaaaa",
    ],
)
def test_check_no_credentials_rejects_without_quoting_value(template):
    with pytest.raises(UserError, match="HF_TOKEN") as error:
        check_no_credentials([template % MARKER])
    assert str(error.value).startswith(template.partition("=")[0].lstrip("+"))
    assert MARKER not in str(error.value)


def test_check_no_credentials_accepts_ordinary_settings():
    accepted = [
        "+features.arguments={token:true}",
        "+features.arguments={token:false,revision:main}",
        "logger.comet.api_key=None",
        "logger.comet.api_key=",
        "model.cls_token=learned",
        "model.pooling=token",
        "model.max_tokens=12",
        "dataset.folder=/data/secret/token",
        "hydra.sweeper.storage=sqlite:///study.db",
        "hydra.sweeper.storage=mysql://user:${oc.env:DB_PASSWORD}@127.0.0.1/study",
        "hydra.launcher.setup=['export HF_TOKEN=$(cat token.txt)']",
    ]
    assert check_no_credentials(accepted) is None


def test_is_credential_searches_nested_arguments():
    assert is_credential("headers", {"Authorization": f"Bearer {MARKER}"})
    assert is_credential("proxies", {"https": f"https://user:{MARKER}@127.0.0.1"})
    assert not is_credential("headers", {"Accept": "text/plain"})


@pytest.mark.parametrize("flags", [(), ("-m",)])
@pytest.mark.parametrize("source", ["argument", "environment", "other_key", "yaml"])
def test_application_rejects_credential_before_writing(flags, source, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("SERVICE_TOKEN", MARKER * 2)
    (tmp_path / "conf/logger").mkdir(parents=True)
    (tmp_path / "conf/logger/comet.yaml").write_text(
        f"comet:\n  _target_: a.B\n  api_key: {MARKER}"
    )
    override = {
        "argument": f"+features.arguments={{token:{MARKER}}}",
        "environment": "+features.arguments.token=${oc.env:SERVICE_TOKEN}",
        "other_key": "+model.anything=${oc.env:SERVICE_TOKEN}",
        "yaml": "logger=comet",
    }[source]
    output_directory = tmp_path / "output"
    outcome = run_application(
        *flags,
        f"--config-dir={tmp_path}/conf",
        "features=dinov2",
        override,
        f"output_dir='{output_directory}'",
    )
    assert outcome.code == 2
    assert "HF_TOKEN" in outcome.error
    assert MARKER not in outcome.error + "".join(capfd.readouterr())
    for path in output_directory.rglob("*"):
        assert MARKER not in path.name
        assert path.is_dir() or MARKER not in path.read_text()


def test_run_rejects_credential(tmp_path):
    with pytest.raises(ValueError, match="HF_TOKEN") as error:
        hnn_lightning.run(f"+features.arguments={{token:{MARKER}}}", f"output_dir='{tmp_path}'")
    assert MARKER not in str(error.value)
    assert not list(tmp_path.iterdir())
