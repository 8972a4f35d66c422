"""timm's published classifiers: their names, settings and classes, without importing timm if possible."""

import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from cvtool.atomic import atomic_file
from cvtool.errors import CvtoolError
from cvtool.model_spec import ModelSpec

_NAME = re.compile(r"[a-z][a-z0-9_]*(\.\w+)?", re.ASCII)
_SYNSET_FILES = {
    1000: "imagenet_synsets.txt",
    11821: "imagenet12k_synsets.txt",
    21841: "imagenet22k_synsets.txt",
}


def timm_hub_id(name: str, cache: Path, ask_timm: bool) -> str | None:
    """For a name such as resnet18.a1_in1k, or efficientnet_b5 for timm's default weights.

    Only timm knows the default. Its answer is kept, so the name goes on meaning the same weights.
    """
    if not _NAME.fullmatch(name):
        return None
    if "." in name:
        return f"timm/{name}"
    note = cache / "names" / name
    with suppress(OSError):
        return note.read_text()
    if not ask_timm:
        return None
    from cvtool.models.encoders import hub_id_of

    if hub_id := hub_id_of(name):
        with atomic_file(note) as file:
            file.write(hub_id.encode())
    return hub_id


def timm_spec(config: Mapping[str, Any], name: str) -> ModelSpec:
    """From a timm checkpoint's config.json."""
    try:
        settings = config["pretrained_cfg"]
        side = settings["input_size"][-1]
        options = dict(config.get("model_args", {}))
        if settings.get("fixed_input_size"):
            options["img_size"] = side
        fields = {
            "task": "classify",
            "architecture": "timm",
            "encoder": config["architecture"],
            "encoder_options": options,
        }
        fields |= {
            "mean": settings["mean"],
            "std": settings["std"],
            "size": side,
            "crop_share": settings.get("crop_pct", 1),
        }
        return msgspec.convert(fields | {"classes": _classes(config)}, ModelSpec)
    except (KeyError, TypeError, ValueError) as error:
        raise CvtoolError(
            f"the config.json of {name} does not describe an RGB timm model ({error!r})"
        ) from error


def imagenet_classes(count: int) -> dict[int, str]:
    """The first name of each synset, from the tables that timm ships."""
    package = find_spec("timm")
    assert package and package.origin
    tables = Path(package.origin).parent / "data" / "_info"
    lemmas = dict(
        line.split("\t") for line in (tables / "imagenet_synset_to_lemma.txt").read_text().splitlines()
    )
    synsets = (tables / _SYNSET_FILES[count]).read_text().split()
    return {index: lemmas[synset].split(",")[0] for index, synset in enumerate(synsets)}


def _classes(config: Mapping[str, Any]) -> dict[int, str]:
    count = config["num_classes"]
    if isinstance(names := config.get("label_names"), list):
        described = config.get("label_descriptions") or {}
        return {index: described.get(name, name) for index, name in enumerate(names)}
    return (
        imagenet_classes(count) if count in _SYNSET_FILES else {index: str(index) for index in range(count)}
    )
