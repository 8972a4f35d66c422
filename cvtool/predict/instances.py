"""One mask per object, from boxes that a detector finds or that a record already holds."""

from cvtool.backends.hardware import Hardware
from cvtool.errors import InputError
from cvtool.media.frame import Frame
from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.detector import Detector
from cvtool.records import ClassTable, Record


class GivenBoxes:
    """Stands in for the detector where the records come with their boxes."""

    def __init__(self, classes: ClassTable) -> None:
        self.classes = classes

    def load(self, hardware: Hardware) -> None:
        pass

    def predict(self, record: Record, frame: Frame) -> None:
        if record.objects is None and record.findings:
            raise InputError("its labels hold no boxes; give --boxes the output of `cvtool detect`")


class PromptedInstances:
    def __init__(self, boxes: Detector | GivenBoxes, mask_model: str) -> None:
        self.boxes = boxes
        self.masks = BoxMasks(mask_model)
        self.classes = boxes.classes

    def load(self, hardware: Hardware) -> None:
        self.boxes.load(hardware)
        self.masks.load(hardware)

    def predict(self, record: Record, frame: Frame) -> None:
        self.boxes.predict(record, frame)
        # A crowd is not one object, so the region that it was given stays.
        self.masks.add_masks(
            [found for found in record.objects or () if not (found.crowd and found.mask)], frame
        )
