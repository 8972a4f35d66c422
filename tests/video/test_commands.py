"""`mgm-pretrain`, `finetune action`, `classify`, `embed` and `models export`, end to end."""

import os
import signal
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file
from timm.data import create_transform, resolve_data_config

from cvtool.models.trainable import Blueprint
from cvtool.predict.checkpoint import find_checkpoint
from tests.motion.scenes import ENCODINGS
from tests.support import cvtool, read_video, write_video
from tests.training import running
from tests.video import samples

PROFILED = {"PYTHONPROFILEIMPORTTIME": "1"}


def mixed_folder():
    rng = np.random.default_rng(0)
    Path("clips/more").mkdir(parents=True)
    for number, (suffix, codec, options) in enumerate(ENCODINGS.values()):
        write_video(
            f"clips/{number}.{suffix}", samples.sliding(rng, 1, 30, 64), codec, rate=25, options=options
        )
    write_video("clips/more/<one>.mp4", samples.sliding(rng, 1, 1), rotation=90)
    Path("clips/broken.mp4").write_bytes(b"not a video")
    return "clips"


def test_pretraining_takes_a_mixed_folder_resumes_exactly_and_exports(caplog):
    samples.save_videomae("start")
    listener = Mock()
    best = running.train(
        "pretrain", mixed_folder(), "unbroken", listener, model="start", epochs=16, batch_size=2, lr=0.01
    )
    first, *_, last = running.history("unbroken")
    assert last["val_loss"] < 0.95 * first["val_loss"] and last["clips_per_second"] > 0 and best["explained"]
    assert "broken.mp4: skipped" in caplog.text and "7 training videos" in str(listener.note.mock_calls)
    assert "data:image" in Path("unbroken/report.html").read_text()

    options = ("-m", "start", "--epochs", 16, "--batch-size", 2, "--lr", 0.01)
    assert running.interrupted(signal.SIGTERM, "mgm-pretrain", "clips", "-o", "run", *options) == 143
    assert running.train("pretrain", "clips", resume=True) == best
    running.assert_same_tensors("unbroken", "run")

    assert (
        "holds a run"
        in cvtool("models", "export", "run", "--to", "transformers", "-o", "run", status=2).stderr
    )
    cvtool("models", "export", "run", "--to", "transformers", "-o", "out")
    model, report = transformers.VideoMAEForPreTraining.from_pretrained("out", output_loading_info=True)
    assert not any(report.values())
    assert model.decoder.head.weight.equal(load_file("run/model.safetensors")["head.weight"])

    labelled = samples.sliding_clips("labelled", [("train", 2), ("val", 1)])
    running.train("action", labelled, "action", model="run", epochs=1, freeze="1")
    learnt, kept = (
        load_file(f"{run}/model.safetensors")["encoder.blocks.0.reduce.weight"] for run in ("run", "action")
    )
    assert kept.equal(learnt)


def test_preview_draws_masks_and_replaces_nothing():
    write_video("a.mp4", samples.wandering_object(0, (0, 0), 20), options={"preset": "ultrafast"})
    command = ["mgm-pretrain", "a.mp4", "--preview", "out", "--frames", 4, "--size", 64, "--mask-ratio", 0.5]
    assert cvtool(*command).records == [{"path": "a.mp4", "preview": "out/a.mp4", "hidden": 16, "tokens": 32}]
    plain, drawn = np.split(np.array(read_video("out/a.mp4")[1]).astype(int), 2, axis=2)
    assert len(plain) == 4 and (np.abs(plain - drawn).max(3) > 25).mean() == pytest.approx(0.5, abs=0.05)
    assert "--overwrite" in cvtool(*command, status=1).stderr
    assert sorted(os.listdir()) == [".out.cvtool", "a.mp4", "out"]


def test_actions_are_learnt_from_motion_alone_and_labelled_piece_by_piece():
    data = samples.sliding_clips("data")
    extent = ["--frames", 4, "--size", 48, "--stride", 1]
    run = running.command(
        "finetune", "action", data, "-m", "videomae-tiny", "-o", "run", "--epochs", 3, *extent
    )
    assert run.records[-1]["accuracy"] == 1 and "&lt;still&gt;" in Path("run/report.html").read_text()
    assert cvtool("eval", "-m", "run", data, "--subset", "val").records[0]["accuracy"] == 1

    rng = np.random.default_rng(1)
    long = write_video("long.ts", [frame for way in (1, 0, 1) for frame in samples.sliding(rng, way, 20)])
    warm = cvtool(
        "classify", "-m", "run", "-", "--window", 2, stdin=long.read_bytes(), env=os.environ | PROFILED
    )
    found = [(each["start"], each["end"], each["labels"][0]["label"]) for each in warm.records]
    assert (
        found == [(0, 2, "sliding"), (2, 4, "<still>"), (4, 6, "sliding")]
        and "torch" not in warm.stderr.split()
    )

    cvtool("classify", "-m", "run", long, "--window", 2, "-o", "drawn.mp4")
    assert len(read_video("drawn.mp4")[0]) == 60
    Path("cut.ts").write_bytes(long.read_bytes()[:-1000])
    samples.photo("chelsea", (40, 40)).save("cat.png")
    good, cut, image = cvtool("classify", "-m", "run", "cut.ts", "cat.png", status=3).records
    assert good["labels"] and "cut short" in cut["error"] and "takes videos" in image["error"]
    assert "--window" in cvtool("classify", "-m", "run", long, "--fps", 1, status=2).stderr

    assert (
        "trust_remote_code" in cvtool("models", "export", "run", "--to", "transformers", "-o", "out").stderr
    )
    theirs = transformers.AutoModelForVideoClassification.from_pretrained("out", trust_remote_code=True)
    clip = np.array(samples.sliding(rng, 1, 4))
    expected = theirs(
        **transformers.VideoMAEImageProcessor.from_pretrained("out")(list(clip), return_tensors="pt")
    )
    for checkpoint in map(find_checkpoint, ("run", "out")):
        (logits,) = Blueprint(**checkpoint.spec.blueprint).load(checkpoint.folder(), 48)(
            torch.tensor(clip)[None]
        )
        torch.testing.assert_close(logits, expected.logits, atol=1e-3, rtol=0)
    assert theirs.config.id2label == {0: "<still>", 1: "sliding"}


def test_actions_start_from_a_videomae_checkpoint_and_a_list(caplog):
    samples.save_videomae("start", use_mean_pooling=False)
    videos = sorted(Path(samples.sliding_clips("data", [("all", 4)])).rglob("*.mp4"))
    Path("data/empty.mp4").touch()
    Path("data/train.csv").write_text(
        "empty.mp4 sliding\n" + "".join(f"{v} {v.parent.name}\n" for v in videos)
    )
    running.train("action", "data", model="start", epochs=1, freeze="1")
    assert "empty.mp4: skipped" in caplog.text
    before, after = load_file("start/model.safetensors"), load_file("run/model.safetensors")
    for layer, is_frozen in enumerate([True, False]):
        old = before[f"videomae.encoder.layer.{layer}.output.dense.weight"]
        new = after[f"encoder.blocks.{layer}.reduce.weight"]
        assert new.equal(old) == is_frozen and torch.allclose(new, old, atol=0.01)


def test_embed_equals_dinov2_and_finds_a_duplicate(cat, astronaut):
    Path("in").mkdir()
    cat.save("in/cat.png"), cat.resize((200, 133)).save("in/copy.jpg"), astronaut.save("in/other.png")
    write_video("in/still.mp4", [np.array(cat.resize((450, 300)))] * 2)
    Path("in/broken.jpg").touch()
    cvtool("embed", "in", "-o", "vectors.npz", status=3)
    archive = np.load("vectors.npz")
    assert archive["paths"].tolist() == ["in/cat.png", "in/copy.jpg", "in/other.png", "in/still.mp4"]

    folder = find_checkpoint("dinov2-small").folder()
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(cat, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(folder)(**inputs).pooler_output
    same, copy, other, video = torch.cosine_similarity(torch.tensor(archive["embeddings"]), expected)
    assert same > 0.995 and min(copy, video) > 0.85 and other < 0.3

    warm = cvtool("embed", "in/still.mp4", "--every", 1, env=os.environ | PROFILED)
    assert [record["frame"] for record in warm.records] == [0, 1] and "torch" not in warm.stderr.split()


def test_embed_takes_timm_and_videomae_models(cat, monkeypatch):
    monkeypatch.setenv("CVTOOL_BACKEND", "torch")  # spares the compilation
    cat.save("cat.png")
    model = timm.create_model(f"local-dir:{find_checkpoint('resnet18').folder()}", True, num_classes=0).eval()
    expected = model(create_transform(**resolve_data_config(model=model))(cat)[None])[0]
    (record,) = cvtool("embed", "-m", "resnet18", "cat.png").records
    assert record["embedding"] == pytest.approx(expected.tolist(), abs=0.02)

    theirs = samples.save_videomae("saved", "VideoMAEModel", use_mean_pooling=False)
    clip = samples.sliding(np.random.default_rng(0), 1, 4, 32)
    write_video("a.mkv", clip, "ffv1", pixel_format="bgr0")
    expected = theirs(samples.normalised([clip])).last_hidden_state[0].mean(0)
    (record,) = cvtool("embed", "-m", "saved", "a.mkv").records
    assert record["embedding"] == pytest.approx(expected.tolist(), abs=1e-4)
