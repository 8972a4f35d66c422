"""Tables with a header, as cvtool writes them and as spreadsheets save them again."""

import csv
import re
from collections.abc import Collection, Iterator


def delimiter_of_header(line: str, *columns: Collection[str]) -> str | None:
    """None unless the line has one of the names given for each column."""
    for delimiter in ",;\t":
        cells = set(map(_column_name, line.split(delimiter)))
        if all(cells.intersection(names) for names in columns):
            return delimiter
    return None


def table_rows(lines: list[str], header_at: int, delimiter: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not blank: its line's number, and its filled cells by column, such as "class_id"."""
    rows = csv.reader((line + "\n" for line in lines[header_at:]), delimiter=delimiter, skipinitialspace=True)
    header = list(map(_column_name, next(rows)))
    for row in rows:
        if cells := {name: cell.strip() for name, cell in zip(header, row, strict=False) if cell.strip()}:
            yield header_at + rows.line_num, cells


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip('" ').lower())
