"""Downloading, compiling and caching models, and `cvtool models`."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support import cvtool, save_random_detr


@pytest.fixture(autouse=True)
def _own_cache(cat, tmp_path, monkeypatch):
    monkeypatch.setenv("CVTOOL_CACHE", str(tmp_path / "cache"))
    cat.resize((60, 40)).save("a.png")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the Hub on loopback that serves some/detr. Gives the list of paths asked for."""
    folder, asked = save_random_detr(tmp_path / "published"), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            file = folder / self.path.rpartition("/")[2]
            known = self.path.startswith("/some/detr/")
            body = file.read_bytes() if known and file.exists() else b""
            self.send_response(200 if body else 404)
            self.send_header("X-Error-Code", "" if body else "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        yield asked
        server.shutdown()


def detect(model, **options):
    return cvtool("detect", "a.png", "-m", model, "--threshold", 0, "--size", 64, "-v", **options)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def test_a_model_is_fetched_once_and_mended_when_damaged(hub):
    first = detect("some/detr")
    assert "Downloading model.safetensors" in first.stderr and "Compiling" in first.stderr
    assert {found["label"] for found in first.records[0]["objects"]} <= {"ant", "bee"}
    assert all("/resolve/" in path for path in hub)

    hub.clear()
    warm = detect("some/detr")
    assert (warm.stdout, hub) == (first.stdout, []) and "Compiling" not in warm.stderr

    for damaged in (*Path("cache").rglob("*.bin"), *Path("cache").rglob("*.safetensors")):
        flip_a_bit(damaged)
    mended = detect("some/detr")
    assert mended.stdout == first.stdout and "Downloading" in mended.stderr

    listed = {model["name"]: model for model in cvtool("models", "list").records}
    assert (listed["some/detr"]["state"], listed["detr-resnet-50"]["state"]) == ("compiled", "not downloaded")
    cvtool("models", "remove", "some/detr")
    assert not os.listdir("cache/models")


def test_a_model_that_needs_a_prompt_is_refused_before_its_weights_are_fetched(hub):
    config = {"model_type": "owlv2", "architectures": ["Owlv2ForObjectDetection"]}
    Path("published/config.json").write_text(json.dumps(config))
    assert "by itself" in cvtool("detect", "a.png", "-m", "some/detr", status=1).stderr
    assert all(path.endswith("config.json") for path in hub)


def test_a_download_that_is_then_refused_is_listed(hub):
    Path("published/preprocessor_config.json").unlink(missing_ok=True)
    Path("published/config.json").write_text(json.dumps({"architectures": ["ViTForImageClassification"]}))
    cvtool("models", "pull", "some/detr", status=1)
    assert cvtool("models", "list").records[-1]["state"] == "unusable"


def test_an_unknown_model_is_one_line(hub):
    (line,) = cvtool("models", "pull", "no/such", status=1).stderr.splitlines()
    assert line.startswith("cvtool: the Hub has no model no/such that you may download")


def test_changed_weights_are_compiled_again_and_remove_spares_the_folder():
    before = detect(save_random_detr("model")).records
    after = detect(save_random_detr("model", "resnet34")).records
    assert before != after
    cvtool("models", "remove", "model")
    assert not list(Path("cache").rglob("*.bin")) and Path("model/model.safetensors").exists()


def test_a_built_in_model_is_described_without_a_download():
    (model,) = cvtool("models", "show", "detr-resnet-101").records
    assert (model["licence"], model["classes"]["18"], len(model["classes"])) == ("Apache-2.0", "dog", 80)
    assert b"toothbrush" in cvtool("models", "show", "detr-resnet-101", "--to", "table").stdout
    assert b"sam2.1-hiera-tiny" in cvtool("models", "list", "--to", "table").stdout
    assert not Path("cache").exists()
