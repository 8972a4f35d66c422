"""Which files of a folder hold its weights. Imports no torch."""

import json
from pathlib import Path

from cvtool.errors import CvtoolError, reason

# In the order in which transformers looks for them. An index lists the shards of a large model.
WEIGHTS_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def weight_files(folder: Path) -> list[Path]:
    """One file, or the shards that an index names, whether they are there or not."""
    first = next((folder / name for name in WEIGHTS_FILES if (folder / name).exists()), None)
    if not first:
        raise CvtoolError(
            f"{folder} holds no model.safetensors or pytorch_model.bin; "
            "name the folder of a finished run or a saved model"
        )
    if first.suffix != ".json":
        return [first]
    try:
        shards = sorted({folder / name for name in json.loads(first.read_bytes())["weight_map"].values()})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CvtoolError(f"cannot read {first}: {reason(error)}") from error
    if any(shard.parent != folder for shard in shards):
        raise CvtoolError(f"{first} names files outside its folder; save the model again")
    return shards
