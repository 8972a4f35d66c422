"""What is known about models and what of them is in the cache."""

import shutil
from pathlib import Path

from msgspec import Struct

from cvtool.backends.hardware import Hardware
from cvtool.errors import CvtoolError
from cvtool.predict.catalogue import BUILT_IN
from cvtool.predict.checkpoint import Checkpoint, HubCheckpoint, cache_root, find_checkpoint
from cvtool.predict.classes import classes_of
from cvtool.predict.licences import is_non_commercial, licence_of
from cvtool.predict.request import Request
from cvtool.predict.specs import published_detr_spec


class Description(Struct, kw_only=True, omit_defaults=True):
    name: str
    task: str
    description: str | None = None
    source: str
    licence: str
    non_commercial: bool = False
    published_accuracy: str | None = None
    threshold: float | None = None
    state: str
    cache: str
    cache_bytes: int
    classes: dict[int, str]


def known_models() -> list[Description]:
    """The built-in models, then the others that have been downloaded."""
    downloaded = sorted(
        path.parent.name.replace("--", "/", 1) for path in cache_root().glob("models/*/weights")
    )
    others = [HubCheckpoint(hub_id, hub_id) for hub_id in downloaded]
    known = [*map(find_checkpoint, BUILT_IN), *(other for other in others if other.card is None)]
    return list(map(_listed, known))


def _listed(checkpoint: Checkpoint) -> Description:
    """A download that cvtool then had to refuse must not hide the others, nor its own size."""
    try:
        return describe(checkpoint)
    except CvtoolError as error:
        return Description(
            name=checkpoint.name,
            task="",
            description=str(error),
            source=checkpoint.source,
            licence="",
            state="unusable",
            cache=str(checkpoint.cache),
            cache_bytes=_size_of(checkpoint.cache),
            classes={},
        )


def describe(checkpoint: Checkpoint) -> Description:
    card, classes = checkpoint.card, classes_of(checkpoint)
    from_hub = isinstance(checkpoint, HubCheckpoint)
    if any(checkpoint.cache.glob("compiled/*.bin")):
        state = "compiled"
    elif from_hub:
        state = "downloaded" if (checkpoint.cache / "weights").exists() else "not downloaded"
    else:
        state = "not compiled"
    return Description(
        name=checkpoint.name,
        task=checkpoint.task,
        description=card.description if card else None,
        source=checkpoint.source,
        licence=licence_of(checkpoint),
        non_commercial=is_non_commercial(checkpoint),
        published_accuracy=card.published_accuracy if card else None,
        threshold=_threshold_of(checkpoint),
        state=state,
        cache=str(checkpoint.cache),
        cache_bytes=_size_of(checkpoint.cache),
        classes=dict(classes),
    )


def pull(checkpoint: Checkpoint, hardware: Hardware, names: str | None) -> None:
    """Does now whatever the first run would have to do."""
    from cvtool.predict.box_masks import BoxMasks
    from cvtool.predict.tasks import embedder, predictor_for

    if checkpoint.task == "masks":
        BoxMasks(checkpoint.name).load(hardware)
    elif checkpoint.task == "embed":
        embedder(Request(checkpoint.name)).load(hardware)
    else:
        predictor_for(Request(checkpoint.name, names=names)).load(hardware)


def remove(checkpoint: Checkpoint) -> int:
    """Deletes cvtool's own copies, never a user's folder, and returns the bytes freed."""
    freed = _size_of(checkpoint.cache)
    if checkpoint.cache.exists():
        shutil.rmtree(checkpoint.cache)
    return freed


def _threshold_of(checkpoint: Checkpoint) -> float | None:
    if checkpoint.card and checkpoint.card.is_adapted and not checkpoint.is_here:
        return None
    if checkpoint.task in ("detect", "panoptic"):
        return (checkpoint.spec or published_detr_spec(checkpoint)).default_threshold
    return checkpoint.spec.threshold if checkpoint.is_here and checkpoint.spec else None


def _size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
