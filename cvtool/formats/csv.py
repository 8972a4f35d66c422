"""One row per object, segment or label. A picture with none, or a failed input, still gets a row."""

from collections.abc import Iterator

from cvtool.formats.output import Output
from cvtool.formats.text import csv_lines, csv_path
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.records import ClassTable, Finding, Object, Record, Segment, track_of

COLUMNS = "path frame time width height label class_id score x1 y1 x2 y2 area error track_id carried".split()


class CsvWriter(Writer):
    def __init__(self, output: Output, classes: ClassTable) -> None:
        super().__init__(output, classes)
        output.send(csv_lines([COLUMNS]))

    def write(self, source: Source, results: Iterator[Result]) -> None:
        for result in results:
            self.output.send(csv_lines(_rows(result.record)))


def _rows(record: Record) -> list[list[object]]:
    time = record.start if record.time is None else record.time
    picture = [csv_path(record.file), record.frame, time, record.width, record.height]
    carried = "true" if record.carried else None
    findings = [(_cells(finding), track_of(finding)) for finding in record.findings] or [([None] * 8, None)]
    return [[*picture, *cells, record.error, track, carried] for cells, track in findings]


def _cells(finding: Finding) -> list[object]:
    box = finding.box if isinstance(finding, Object) else [None] * 4
    area = finding.area if isinstance(finding, Object | Segment) else None
    return [finding.label, finding.class_id, finding.score, *box, area]
