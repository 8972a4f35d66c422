"""Unix-style computer-vision commands. docs/python.md describes what programs can import from here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cvtool.api.model import Model, load
    from cvtool.api.motion import FrameMotion, read_motion
    from cvtool.errors import CvtoolError
    from cvtool.records import Record

__all__ = ["CvtoolError", "FrameMotion", "Model", "Record", "load", "read_motion"]
__version__ = "0.1.0"

# These libraries report usage by default, some at import, so this comes before any of them loads.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# By default torch's threads spin while they wait for each other, which makes training ten times slower
# as soon as another program wants a core.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def __getattr__(name: str) -> object:
    """Imports on first use, so that `cvtool --help` stays quick."""
    modules = (import_module(f"cvtool.{home}") for home in ("errors", "records", "api.model", "api.motion"))
    if name not in __all__:
        raise AttributeError(f"module 'cvtool' has no attribute {name!r}")
    return next(getattr(module, name) for module in modules if hasattr(module, name))
