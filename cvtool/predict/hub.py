"""Downloads weights from the Hugging Face Hub: the program's only use of the network."""

import json
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cvtool.checksums import sha256_of
from cvtool.errors import CvtoolError, reason
from cvtool.models.weight_files import WEIGHTS_FILES, weight_files
from cvtool.status import slow_step

PROCESSOR_FILE, MODEL_CARD = "preprocessor_config.json", "README.md"
PROCESSORS_FILE = "processor_config.json"
"""Where transformers 5 puts an image processor that is saved as part of a larger one."""
MANIFEST = "checksums.json"
"""The SHA-256 of each downloaded file. The folder appears together with it, or not at all."""


def download(hub_id: str, folder: Path, check_config: Callable[[Path], object]) -> None:
    """Fills `folder` unless it is already whole. `check_config` can refuse before the large file."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if is_intact(folder):
            return
        staging = folder.with_suffix(".part")
        if not _fetch(hub_id, "config.json", staging):
            raise CvtoolError(
                f"the Hub has no model {hub_id} with a config.json; if you meant a folder, check its path"
            )
        check_config(staging / "config.json")
        if not _fetch(hub_id, PROCESSOR_FILE, staging):
            _fetch(hub_id, PROCESSORS_FILE, staging)
        with suppress(CvtoolError):  # only its licence is read, and mirrors may withhold it
            _fetch(hub_id, MODEL_CARD, staging)
        if not any(_fetch(hub_id, name, staging) for name in WEIGHTS_FILES):
            raise CvtoolError(
                f"{hub_id} has no model.safetensors or pytorch_model.bin; "
                "choose another from `cvtool models list`"
            )
        for shard in weight_files(staging):
            if not shard.exists() and not _fetch(hub_id, shard.name, staging):
                raise CvtoolError(f"{hub_id} lacks {shard.name}, a part of its weights; choose another model")
        shutil.rmtree(staging / ".cache", ignore_errors=True)
        checksums = {file.name: sha256_of(file) for file in staging.iterdir() if file.name != MANIFEST}
        (staging / MANIFEST).write_text(json.dumps(checksums, sort_keys=True))
        shutil.rmtree(folder, ignore_errors=True)
        staging.rename(folder)


def is_intact(folder: Path, suffix: str = "") -> bool:
    """Whether the downloaded files, or those whose names end in `suffix`, are as they arrived."""
    with suppress(OSError, ValueError):
        checksums = json.loads((folder / MANIFEST).read_bytes())
        return all(
            sha256_of(folder / name) == value for name, value in checksums.items() if name.endswith(suffix)
        )
    return False


def _fetch(hub_id: str, name: str, folder: Path) -> bool:
    """False if the repository has no such file."""
    from huggingface_hub import errors, hf_hub_download
    from tqdm import tqdm

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with slow_step(f"Downloading {name} of {hub_id}") as report:

        class Reporter(tqdm):  # type: ignore[misc]
            def __init__(self, **options: Any) -> None:
                super().__init__(total=options.get("total"), initial=options.get("initial", 0), disable=True)

            def update(self, n: int = 1) -> None:
                self.n += n
                report(self.n, self.total)

        try:
            hf_hub_download(hub_id, name, local_dir=folder, tqdm_class=Reporter)
        except errors.RepositoryNotFoundError as error:
            raise CvtoolError(
                f"the Hub has no model {hub_id} that you may download; "
                "if you meant a folder, check its path, and for a private model set HF_TOKEN"
            ) from error
        except Exception as error:  # the client lets its HTTP library's errors through
            cause = error.__cause__ or error
            if getattr(getattr(cause, "response", None), "status_code", None) == 404:
                return False  # by status, because mirrors send none of the Hub's own error codes
            raise CvtoolError(
                f"cannot download {hub_id}: {reason(cause)} "
                "(without a network, give -m a folder that holds the model)"
            ) from error
    return True
