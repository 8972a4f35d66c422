"""The licence of a model's weights, as far as cvtool can tell."""

import re
from contextlib import suppress

from cvtool.predict.checkpoint import Checkpoint, HubCheckpoint

# Their model cards say only "other", or nothing.
_NON_COMMERCIAL_IDS = ("nvidia/segformer-", "nvidia/mit-", "mcg-nju/videomae-")
_NON_COMMERCIAL = re.compile(r"\bnc\b|non-?commercial|research", re.IGNORECASE)
_FIELD = re.compile(r"""^license(?:_name)?:[ \t]*(?:\n\s*-\s*)?["']?([\w .+-]+)""", re.MULTILINE)


def licence_of(checkpoint: Checkpoint) -> str:
    """Of a built-in model, or what the header of a model card states."""
    if checkpoint.card:
        return checkpoint.card.licence
    with suppress(OSError, ValueError):
        before, header, _ = checkpoint.model_card.read_text(errors="replace").split("---", 2)
        stated = [name.strip() for name in _FIELD.findall(header) if name.strip() != "other"]
        if stated and not before.strip():
            return str(stated[0])
    return "see its source"


def is_non_commercial(checkpoint: Checkpoint) -> bool:
    is_known = isinstance(checkpoint, HubCheckpoint) and checkpoint.hub_id.lower().startswith(
        _NON_COMMERCIAL_IDS
    )
    return is_known or bool(_NON_COMMERCIAL.search(licence_of(checkpoint)))
