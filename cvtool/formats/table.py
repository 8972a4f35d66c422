"""Results for people to read, printed as they come."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from cvtool.formats.output import Output
from cvtool.formats.palette import class_colour
from cvtool.formats.text import printable
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.records import ClassTable, Finding, Object, Record, Segment


class TableWriter(Writer):
    def __init__(self, output: Output, classes: ClassTable) -> None:
        super().__init__(output, classes)
        self._console = Console(force_terminal=output.stream.isatty(), soft_wrap=True, highlight=False)
        self._label_width = max(map(len, classes.values()), default=0)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        for result in results:
            record = result.record
            rows = [self._row(finding) for finding in record.findings]
            if not rows:
                rows = [Text("  failed", "red") if record.error else Text("  nothing found", "dim")]
            with self._console.capture() as captured:
                self._console.print(_heading(record), *rows, sep="\n")
            self.output.send(captured.get().encode())

    def _row(self, finding: Finding) -> Text:
        label = printable(finding.label).ljust(self._label_width)
        colour = "rgb({},{},{})".format(*class_colour(finding.label))
        score = "    " if finding.score is None else f"{finding.score:.2f}"
        place = ""
        if isinstance(finding, Object):
            place = "box {:5.0f} {:5.0f} {:5.0f} {:5.0f}".format(*finding.box)
            place += "" if finding.track_id is None else f"  track {finding.track_id}"
        elif isinstance(finding, Segment):
            place = f"{finding.area / (finding.mask.size[0] * finding.mask.size[1]):6.1%} of the picture"
        return Text.assemble("  ", ("■ ", colour), f"{label}  {score}  ", (place, "dim"))


def _heading(record: Record) -> Text:
    details = []
    if record.frame is not None:
        details.append(f"frame {record.frame}")
    if record.time is not None:
        details.append(f"{record.time:.2f} s")
    if record.start is not None and record.end is not None:
        details.append(f"{record.start:.2f} to {record.end:.2f} s")
    if record.width:
        details.append(f"{record.width}×{record.height}")
    if record.carried:
        details.append("carried")
    return Text.assemble((printable(record.path), "bold"), ("".join(f"  {d}" for d in details), "dim"))
