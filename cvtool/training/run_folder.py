"""A run's claim on its folder. Nothing heavy is imported, so that a refusal comes at once."""

import json
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from cvtool.atomic import atomic_file
from cvtool.errors import CvtoolError, UsageError, reason
from cvtool.locks import try_lock
from cvtool.model_spec import RANGES_FILE, SPEC_FILE, WEIGHTS_FILE

STATE_FILE, HISTORY_FILE, REPORT_FILE = "state.safetensors", "history.jsonl", "report.html"
# In the order of removal: whatever a kill leaves is known for a run's, and is not resumed from.
_FILES = (STATE_FILE, WEIGHTS_FILE, RANGES_FILE, HISTORY_FILE, REPORT_FILE, SPEC_FILE)


class RunFolder(ExitStack):
    """Locked against a second run until the `with` block ends."""

    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        super().__init__()
        self.path = path
        if resume and overwrite:
            raise UsageError("give either --resume or --overwrite, not both")
        if path.exists() and not path.is_dir():
            raise CvtoolError(f"{path} is a file, but a run is a folder; choose another output")
        with ExitStack() as claim:
            self._lock(claim)
            self.is_resuming = resume and (path / STATE_FILE).exists()
            if not self.is_resuming:
                self._check_replacing(overwrite)
            self.push(claim.pop_all())

    def clear(self) -> None:
        """Once the data has passed its checks. A run that is resumed loses only its half-written files."""
        for file in [
            *self.path.glob(".cvtool-*.part"),
            *(self.path / name for name in _FILES if not self.is_resuming),
        ]:
            file.unlink(missing_ok=True)

    def write(self, name: str, content: bytes) -> None:
        try:
            with atomic_file(self.path / name) as file:
                file.write(content)
        except OSError as error:
            way_on = "; --resume continues from the last save" * (self.path / STATE_FILE).exists()
            raise CvtoolError(f"cannot write {self.path / name}: {reason(error)}{way_on}") from error

    def _lock(self, claim: ExitStack) -> None:
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        handle, holding = os.open(self.path, os.O_RDONLY), claim.enter_context(ExitStack())
        holding.callback(os.close, handle)
        # A loader outlives `kill -9` by some seconds, and must not keep the next run out.
        os.register_at_fork(after_in_child=holding.close)
        if not try_lock(handle):
            raise CvtoolError(f"another run is writing to {self.path}; wait for it, or choose another folder")
        for folder in reversed(made):
            claim.callback(_remove_if_empty, folder)

    def _check_replacing(self, overwrite: bool) -> None:
        if not (present := [name for name in _FILES if os.path.lexists(self.path / name)]):
            return
        if not self._holds_run():
            raise CvtoolError(f"{self.path / present[0]} is not from a run of cvtool; choose another folder")
        if not overwrite:
            way_on = "--resume to continue it or " if STATE_FILE in present else ""
            raise CvtoolError(f"{self.path} holds a run; add {way_on}--overwrite to replace it")

    def _holds_run(self) -> bool:
        with suppress(OSError, ValueError, TypeError):
            if {"format_version", "task", "architecture"} <= set(
                json.loads((self.path / SPEC_FILE).read_bytes())
            ):
                return True
        with suppress(OSError, SafetensorError), safe_open(self.path / STATE_FILE, "np") as file:
            return "data_fingerprint" in (file.metadata() or {}).get("state", "")
        return False


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
