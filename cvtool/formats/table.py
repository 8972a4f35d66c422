"""Results for people to read, printed as they come."""

from collections.abc import Callable, Iterator
from functools import cache

from cvtool.formats.output import Output
from cvtool.formats.palette import class_colour
from cvtool.formats.text import printable
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.records import ClassTable, Finding, Object, Record, Segment


class TableWriter(Writer):
    def __init__(self, output: Output, classes: ClassTable) -> None:
        super().__init__(output, classes)
        self._styled = _terminal_styles() if output.stream.isatty() else lambda text, style: text
        self._label_width = max(map(len, classes.values()), default=0)

    def write(self, source: Source, results: Iterator[Result]) -> None:
        for result in results:
            record = result.record
            rows = [self._row(finding) for finding in record.findings]
            if not rows:
                rows = [self._styled(*(("  failed", "red") if record.error else ("  nothing found", "dim")))]
            heading = self._styled(printable(record.path), "bold") + self._styled(_details(record), "dim")
            self.output.send("\n".join([heading, *rows, ""]).encode())

    def _row(self, finding: Finding) -> str:
        label = printable(finding.label).ljust(self._label_width)
        colour = "rgb({},{},{})".format(*class_colour(finding.label))
        score = "    " if finding.score is None else f"{finding.score:.2f}"
        place = ""
        if isinstance(finding, Object):
            place = "box {:5.0f} {:5.0f} {:5.0f} {:5.0f}".format(*finding.box)
            place += "" if finding.track_id is None else f"  track {finding.track_id}"
        elif isinstance(finding, Segment):
            place = f"{finding.area / (finding.mask.size[0] * finding.mask.size[1]):6.1%} of the picture"
        return f"  {self._styled('■ ', colour)}{label}  {score}  {self._styled(place, 'dim')}"


def _terminal_styles() -> Callable[[str, str], str]:
    """rich knows what the terminal can show. Its own printing is ten times too slow for a long run."""
    from rich.console import Console

    console = Console(force_terminal=True)

    @cache
    def codes(style: str) -> list[str]:
        with console.capture() as captured:
            console.print("|", style=style, end="")
        return captured.get().split("|")

    return lambda text, style: text and text.join(codes(style))


def _details(record: Record) -> str:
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
    return "".join(f"  {each}" for each in details)
