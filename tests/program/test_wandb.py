"""The real W&B client, against ports and servers of our own on loopback."""

import contextlib
import json
import re
import socket
import threading

import pytest

from hnn_lightning.jobs.config.naming import strip_directories
from tests.support.program import (
    read_results,
    read_wandb_runs,
    run_program,
    start_program,
    wait_until,
)
from tests.support.server import serve_http
from tests.support.trees import write_custom

pytestmark = pytest.mark.slow

KEY = {"WANDB_API_KEY": "0" * 40}
CUSTOM = {"dataset": "custom", "dataset.test_pairs": 3, "trainer.max_steps": 2, "core_steps": 1}


@contextlib.contextmanager
def serve_wandb(deleted=None, outage=None):
    """Serve a minimal W&B API. Yield its address and the list of request bodies."""
    bodies = []

    def handle_request(path):
        status = 200
        reply = {}
        posted = bodies[-1]
        if path == "/graphql":
            viewer = {"id": "1", "entity": "team", "username": "user", "flags": "{}"}
            reply = {"data": {"viewer": viewer}}
        if path == "/graphql" and b"upsertBucket" in posted:
            name = json.loads(posted)["variables"].get("name")
            project = {"id": "1", "name": "hnn-lightning", "entity": {"id": "1", "name": "team"}}
            bucket = {"id": "1", "name": name, "displayName": name, "project": project}
            reply = {"data": {"upsertBucket": {"bucket": bucket, "inserted": True}}}
            if name == deleted is not None:
                message = f"run {name} was previously created and deleted; try a new run id"
                status = 409
                reply = {"errors": [{"message": message}]}
        elif outage and "file_stream" in path:
            outage.wait(120)
        return status, (body := json.dumps(reply).encode()), len(body)

    with serve_http(handle_request, bodies) as address:
        yield address, bodies


def test_job_runs_offline_after_rejected_credentials(tmp_path):
    requested_paths = []
    with serve_http(lambda path: requested_paths.append(path) or (401, b"{}", 2)) as address:
        env = {"WANDB_BASE_URL": address, "WANDB_API_KEY": "0" * 40}
        run_program(tmp_path / "told", env=env | {"WANDB_MODE": "offline"})
        assert not requested_paths
        console_output = run_program(tmp_path / "refused", env=env)
    assert requested_paths and "this run is offline" in console_output
    assert [wandb_run["exit_code"] for wandb_run in read_wandb_runs(tmp_path)] == [0, 0]


@pytest.mark.parametrize("is_hanging", [False, True], ids=["refuses", "hangs"])
def test_unresponsive_server_is_probed_once(is_hanging, tmp_path):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_hanging:
            port.listen()
        env = KEY | {"WANDB_BASE_URL": f"http://127.0.0.1:{port.getsockname()[1]}"}
        console_output = run_program(tmp_path, "-m", "core_steps=1,2", "wandb.mode=online", env=env)
    assert console_output.count("W&B does not answer") == 1 and "wandb sync" in console_output
    assert [wandb_run["exit_code"] for wandb_run in read_wandb_runs(tmp_path)] == [0, 0]


def test_outage_delays_neither_result_nor_exit(tmp_path):
    with serve_wandb(outage=(outage := threading.Event())) as (address, _):
        with start_program(tmp_path, env=KEY | {"WANDB_BASE_URL": address}) as process:
            wait_until(
                lambda: [r for r in read_results(tmp_path).values() if r["accuracy"]], process
            )
            assert process.poll() is None and process.wait(60) == 0
        outage.set()
    assert [result["wandb"]["mode"] for result in read_results(tmp_path).values()] == ["online"]


def test_netrc_login_is_used_and_deleted_run_gets_new_id(tmp_path):
    run_program(tmp_path, "wandb.mode=offline")
    ((directory, before),) = read_results(tmp_path).items()
    (directory / "pairs.csv").unlink()
    with serve_wandb(deleted=before["wandb"]["id"]) as (address, _):
        login = f"machine {address.removeprefix('http://')} login user password {'0' * 40}"
        (tmp_path / "netrc").write_text(login)
        run_program(tmp_path, env={"WANDB_BASE_URL": address, "NETRC": str(tmp_path / "netrc")})
    after = read_results(tmp_path)[directory]["wandb"]
    assert after["mode"] == "online" and after["id"] != before["wandb"]["id"]


def test_private_data_is_uploaded_only_on_request(tmp_path):
    overrides = (
        "-m",
        f"dataset.folder='{write_custom(tmp_path / 'secret place' / 'landmark_study')}'",
        "seed=0,1",
    )
    with serve_wandb() as (address, bodies):
        run_program(
            tmp_path / "secret" / "out",
            *overrides,
            env=KEY | {"WANDB_BASE_URL": address},
            tiny=CUSTOM,
        )
    sent = b"".join(bodies).decode(errors="replace")
    assert "seed=1" in sent and "accuracy" in sent
    markers = "secret", "landmark_study", tmp_path.name, "per_class", "accuracy/custom"
    for private in *markers, "media/images/matches", "safetensors", "/.venv/":
        assert not re.findall(f".{{0,80}}{re.escape(private)}.{{0,40}}", sent)
    assert f'"{socket.gethostname()}"' not in sent
    assert not list(tmp_path.rglob("*/files/wandb-metadata.json"))

    run_program(tmp_path / "asked", *overrides, "wandb.upload_own_data=true", tiny=CUSTOM)
    for wandb_run in read_wandb_runs(tmp_path / "asked"):
        assert wandb_run["media"]["matches.count"] == 3
        assert "secret place" in wandb_run["config"]["dataset"]["folder"]
        assert "model" in dict(wandb_run["artifacts"])


def test_offline_run_contains_weights_and_tables(tmp_path):
    run_program(tmp_path)
    (files,) = tmp_path.glob("jobs/*/wandb/offline-run-*/files")
    (weights,) = tmp_path.glob("trainings/*/weights.safetensors")
    weights_copy = files / weights.name
    assert not weights_copy.is_symlink() and weights_copy.read_bytes() == weights.read_bytes()
    assert (files / "per_class.csv").read_text().startswith("class,accuracy\nsynthetic,")


def test_agent_run_receives_accuracy_of_single_job_only(tmp_path):
    for name in "first", "second":
        env = {"WANDB_RUN_ID": name, "WANDB_SWEEP_ID": "sweep"}
        run_program(tmp_path, "dataset.split=validation", env=env)
    (result,) = read_results(tmp_path).values()
    reported = {
        wandb_run["id"]: wandb_run["summary"]["accuracy"] for wandb_run in read_wandb_runs(tmp_path)
    }
    assert reported == dict.fromkeys(("first", "second"), result["accuracy"])

    env = {"WANDB_RUN_ID": "one", "WANDB_SWEEP_ID": "sweep"}
    run_program(output_directory := tmp_path / "many", "-m", "core_steps=1,2", env=env)
    recorded = {result["wandb"]["id"] for result in read_results(output_directory).values()}
    assert (
        recorded == {wandb_run["id"] for wandb_run in read_wandb_runs(output_directory)}
        and len(recorded - {"one"}) == 2
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/me/my points/a.csv", "a.csv"),
        (
            "dataset.folder=../x/y/ checkpoint='/a b/c/w.ckpt' seed=1",
            "dataset.folder=y/ checkpoint='w.ckpt' seed=1",
        ),
        ("checkpoint=/a/b,/c/d model=hnn", "checkpoint=b,d model=hnn"),
    ],
)
def test_strip_directories_keeps_last_path_segment(text, expected):
    assert strip_directories({"key": [text]}) == {"key": [expected]}
