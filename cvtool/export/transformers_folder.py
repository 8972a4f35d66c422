"""A video model as a folder that transformers opens."""

import json
import logging
from importlib.resources import files

from cvtool.errors import UsageError
from cvtool.model_spec import WEIGHTS_FILE
from cvtool.predict.checkpoint import Checkpoint
from cvtool.predict.video_models import INFLATED_MODULE, transformers_settings


def for_transformers(checkpoint: Checkpoint) -> dict[str, bytes]:
    """The content of each file, by name."""
    spec = checkpoint.spec
    if spec is None or spec.architecture != "videomae":
        raise UsageError(
            f"--to transformers takes a video model, which {checkpoint.name} is not; use --to onnx"
        )
    from cvtool.models.video.checkpoint import transformers_file

    contents = {WEIGHTS_FILE: transformers_file(checkpoint.folder(), spec.options)}
    if spec.options.get("like_image_model"):
        code = f"{INFLATED_MODULE}.py"
        contents[code] = (files("cvtool.models.video") / code).read_bytes()
        logging.getLogger("cvtool").warning(
            f"{checkpoint.name} began from image weights, and needs the class token and positions that "
            f"{code} adds to VideoMAE: open it with transformers' Auto classes and trust_remote_code=True"
        )
    settings = transformers_settings(spec)
    return contents | {name: json.dumps(each, indent=2).encode() + b"\n" for name, each in settings.items()}
