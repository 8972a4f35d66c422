"""The docs' examples parse and run, their links lead somewhere, and the command reference is current."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import click
import numpy as np
import pytest

from cvtool.cli.main import cvtool
from tests import ROOT
from tests.support import write_video

README, REFERENCE = ROOT / "README.md", ROOT / "docs/commands.md"
PAGES = [README, *sorted(set(ROOT.glob("docs/*.md")) - {REFERENCE})]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)

ONLY_PARSED = re.compile(r"\b(jq|ffmpeg|make|pip|git)\b")
"""Lines that need another program or a camera, or that install. The pages for look-up are only parsed too:
their examples need GPUs, clusters and more weights. tests/export runs the Python in export.md."""
LEFT_TO_THE_GUIDES = re.compile(r"\bruns/")
"""In the README: training again would double the time."""
SHIM = """#!/bin/sh
case "$*" in
    *runs/mgm*|mgm-pretrain*) cheap="--size 32 --frames 2 --epochs 1" ;;
    "finetune detect"*) cheap="-m yolov3 --size 64 --epochs 1" ;;
    *runs/*|*--help*) ;;
    detect*|instances*|segment*|redact*) cheap="--size 128" ;;
esac
[ "$1" = mgm-pretrain ] && cheap="$cheap -m videomae-tiny"
case "$*" in *"--classes dog"*) cheap="$cheap --classes cat" ;; esac  # no sample picture has a dog
exec python -m cvtool "$@" $cheap
"""


def name_of(page):
    return page.name


def blocks(page, *languages):
    return [(language, code) for language, code in BLOCK.findall(page.read_text()) if language in languages]


def invocations(script):
    """The arguments of each cvtool command, with 0 for what a shell or `parallel` would fill in."""
    for line in re.sub(r"\$\w+|\{\}", "0", script.replace("\\\n", " ")).splitlines():
        for start in re.finditer(r"(?:^|[\s/(])cvtool (?=[a-z-])", line.partition(" # ")[0]):
            words = shlex.shlex(line[start.end() :], posix=True, punctuation_chars=True)
            words.whitespace_split = True
            yield list(takewhile(lambda word: not re.fullmatch(r"[|&;<>()]+|:::", word), words))


def parse(arguments):
    command, arguments, top = cvtool, list(arguments), click.Context(cvtool, **cvtool.context_settings)
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        _, command, arguments = command.resolve_command(top, arguments)
    with suppress(click.exceptions.Exit):  # after --help
        command.make_context("cvtool", arguments, top)


def commands(command=cvtool):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from commands(each)


def test_the_check_of_examples_finds_each_command_and_refuses_a_wrong_one():
    found = list(invocations('0 3 * * * /bin/cvtool detect "a b" | cvtool convert - --too csv  # cvtool x'))
    assert found == [["detect", "a b"], ["convert", "-", "--too", "csv"]]
    for wrong in (found[1], ["detekt"], ["models", "shw"], ["detect", "a", "--to", "masks"]):
        with pytest.raises(click.UsageError):
            parse(wrong)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_commands_parse(page):
    for _, script in blocks(page, "sh", "crontab", "ini"):
        for arguments in invocations(script):
            parse(arguments)
    for mention in re.findall(r"`([^`]+)`", BLOCK.sub("", page.read_text())):
        for arguments in invocations(mention.replace("TASK", "detect")):
            with suppress(click.MissingParameter, click.BadOptionUsage):  # a sentence may name only a part
                parse(arguments)


@pytest.mark.parametrize("command", [each for each in commands() if "Examples:" in each.help], ids=name_of)
def test_the_examples_in_help_parse(command):
    examples = list(invocations(command.help.partition("Examples:")[2]))
    assert examples
    for arguments in examples:
        parse(arguments)


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert REFERENCE.read_text() == reference, "run `make reference`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.fixture
def shell(cat, astronaut):
    """Runs a script in a folder with the files that the examples name, and gives its standard output."""
    pictures = {"astronaut": astronaut.resize((128, 128)), "cat": cat.resize((150, 100))}
    pictures["copy"] = cat.resize((300, 200))
    for folder in ("Pictures", "photos", "products", "new"):
        Path(folder).mkdir()
        for name, picture in pictures.items():
            picture.save(f"{folder}/{name}.jpg")
    pictures["astronaut"].save("photo.jpg")

    Path("raw").mkdir()
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 128, "height": 128} for n in range(8)]
    for image in images:
        pictures["astronaut"].rotate(image["id"]).save(f"raw/{image['file_name']}")
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [5, 4, 86, 120]} for n in range(8)]
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "person"}]}
    Path("corrected.json").write_text(json.dumps(labels))

    def film(path, count, speed=3):
        frames = np.full((count, 128, 192, 3), 128, np.uint8)
        for number, frame in enumerate(frames):
            frame[16:112, speed * number :][:, :96] = astronaut.resize((96, 96))
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_video(path, frames)

    film("cctv/door.mp4", 12), film("street.mp4", 2), film("Pictures/clip.mp4", 2)
    for speed, part in enumerate(("train", "val")):
        film(f"clips/{part}.mp4", 6, speed)
        film(f"actions/{part}/calm/1.mp4", 6, speed), film(f"actions/{part}/fight/1.mp4", 6, 5 + speed)

    Path("dogs").mkdir(), Path("bin").mkdir()
    for name, script in (("cvtool", SHIM), ("python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"')):
        Path("bin", name).write_text(script)
        Path("bin", name).chmod(0o755)
    environment = os.environ | {"HOME": os.getcwd(), "PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}

    def run(language, script):
        program = ["python"] if language == "python" else ["bash", "-eo", "pipefail"]
        done = subprocess.run([*program, "-c", script], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{script}\n{done.stderr}"
        for output in re.findall(r" (?:-o|--report|--preview) (\w\S*)", script):
            assert any(Path(output).iterdir()) if Path(output).is_dir() else Path(output).stat().st_size
        return done.stdout

    return run


def follow(page, shell):
    """Runs a page's examples in order, and gives what the last one printed."""
    printed = None
    for language, code in blocks(page, "sh", "python"):
        for script in [code] if language == "python" else code.replace("\\\n", " ").splitlines():
            command = script.partition(" # ")[0]
            if not ONLY_PARSED.search(command) and not (
                page == README and LEFT_TO_THE_GUIDES.search(command)
            ):
                printed = shell(language, script)
    return printed


def records_in(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def test_the_readme_runs(shell):
    assert follow(README, shell) is not None


def test_the_photo_guide_finds_the_cat_and_its_copy(shell):
    (pair,) = follow(ROOT / "docs/guide-photos.md", shell).splitlines()
    assert [Path(path).stem for path in shlex.split(pair)] == ["cat", "copy"]
    assert sorted(path.name for path in Path("dogs").rglob("*.jpg")) == ["cat.jpg", "copy.jpg"]


def test_the_labelling_guide_ends_with_the_new_models_records(shell):
    follow(ROOT / "docs/guide-labelling.md", shell)
    assert [record["model"] for record in records_in("found.jsonl")] == ["runs/cells"] * 3


def test_the_video_guide_follows_the_person_and_labels_the_action(shell):
    follow(ROOT / "docs/guide-video.md", shell)
    assert {each["track_id"] for record in records_in("people.jsonl") for each in record["objects"]} == {1}
    assert records_in("actions.jsonl")[0]["labels"][0]["label"] in ("calm", "fight")


def test_the_python_examples_run(shell):
    assert follow(ROOT / "docs/python.md", shell).startswith("0.0 I 0")
