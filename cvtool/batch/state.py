"""The state file: what an output was made with, and so whether a run may add to it."""

from typing import Self

import msgspec

from cvtool.atomic import atomic_file
from cvtool.errors import CvtoolError, UsageError, reason
from cvtool.formats import manifest, sidecar
from cvtool.formats.output import Output

FILE = "state.json"
VERSION = 1

Settings = dict[str, str]
"""All that results depend on, under the names that a user knows. Options at their default are left out."""


class State(msgspec.Struct):
    version: int
    settings: Settings = {}
    is_resumed: bool = False
    """Whether --resume has been used on it."""
    has_appeared: bool = False
    """Whether a run has got as far as giving the output its name."""

    @classmethod
    def read(cls, output: Output) -> Self | None:
        """None if there is none, or if the output has been taken away since, which asks for a new start."""
        assert output.sidecar
        path = output.sidecar.path / FILE
        try:
            state = msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise CvtoolError(f"{path} is damaged ({reason(error)}); --overwrite starts afresh") from error
        if state.version > VERSION:
            raise CvtoolError(f"{path} is from a later cvtool; upgrade, or start afresh with --overwrite")
        if output.folder:
            had_files = (output.sidecar.path / manifest.FILE).exists()
            is_there = any(not each.name.endswith(sidecar.SUFFIX) for each in output.folder.glob("*"))
            return None if had_files and not is_there else state
        assert output.file
        return None if state.has_appeared and not output.file.exists() else state

    def write(self, output: Output) -> None:
        assert output.sidecar
        with atomic_file(output.sidecar.path / FILE) as file:
            file.write(msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    def require(self, settings: Settings, output: Output) -> None:
        differences = [
            f"{name} was {self.settings.get(name, 'not given')} and is now {settings.get(name, 'not given')}"
            for name in self.settings | settings
            if self.settings.get(name) != settings.get(name)
        ]
        if differences:
            raise UsageError(
                f"cannot resume {output.file or output.folder}: {'; '.join(differences[:3])}. "
                "Run it as before, choose another output, or start afresh with --overwrite"
            )
