"""What every predicting command runs."""

from typing import Protocol

from cvtool.backends.hardware import Hardware
from cvtool.media.frame import Frame
from cvtool.records import ClassTable, Record


class Predictor(Protocol):
    """Made in two steps, so that a mistaken option is refused before any network is loaded."""

    @property
    def classes(self) -> ClassTable: ...

    def load(self, hardware: Hardware) -> None: ...

    def predict(self, record: Record, frame: Frame) -> None:
        """Adds what it finds in `frame` to `record`. Safe to call from several threads."""
