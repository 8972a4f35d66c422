"""Lists that fit in a one-line message, and how names are compared."""

from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

_COCO_SPELLINGS = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def listed(counts: Counter[str]) -> str:
    """Such as "crowd regions (3), masks (20)"."""
    return ", ".join(f"{what} ({count:,})" for what, count in counts.items() if count)


def examples(names: Iterable[str], most: int = 3) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shown(value: object) -> str:
    """A score, or anything else, as a table shows it."""
    return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)


def plain_name(name: str) -> str:
    """The same for spellings of a class that differ in case, in Unicode form, by an underscore for a
    space, or as Darknet's and VOC's do from COCO's."""
    plain = normalize("NFKC", name).casefold().replace("_", " ")
    return _COCO_SPELLINGS.get(plain, plain)
