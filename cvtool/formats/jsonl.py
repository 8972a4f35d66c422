"""One JSON record per line."""

import codecs
import os
import re
import sys
from collections.abc import Iterator

import msgspec

from cvtool.errors import InputError
from cvtool.formats.datasets.dataset import ClassIds, Dataset, blaming
from cvtool.formats.datasets.tree import Tree, endings
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import STANDARD_STREAM, Source
from cvtool.records import Record

_RECORD_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{[ ]*"(path|error|frame|height|labels|model|objects)"')


class JsonlWriter(Writer):
    def write(self, source: Source, results: Iterator[Result]) -> None:
        for result in results:
            self.output.send(msgspec.json.encode(result.record) + b"\n")


def recognises(tree: Tree) -> bool:
    if os.path.isdir(tree.path):
        return False
    with open(tree.path, "rb") as file:
        start = file.read(64)
    return tree.path.lower().endswith((".jsonl", ".ndjson")) or bool(_RECORD_START.match(start))


def read(tree: Tree) -> Dataset:
    ids = ClassIds()
    return Dataset(_records(tree, ids), ids.classes)


def _records(tree: Tree, ids: ClassIds) -> Iterator[Record]:
    decoder = msgspec.json.Decoder(Record, strict=False)
    is_piped = tree.path == STANDARD_STREAM
    # Not sys.stdin itself: the interpreter cannot exit while a thread waits on that.
    with open(os.dup(sys.stdin.fileno()) if is_piped else tree.path, "rb") as lines:
        for number, line in enumerate(lines, 1):
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                with blaming(f"{'standard input' if is_piped else tree.path}, line {number}"):
                    record = decoder.decode(line)
                    _check_masks(record)
                    if tree.images:
                        _move_into(tree.images, record)
                for finding in record.findings:
                    ids.of(finding.label, finding.class_id)
                yield record


def _check_masks(record: Record) -> None:
    for mask in [each.mask for some in (record.objects, record.segments) for each in some or () if each.mask]:
        from cvtool.masks import to_runs

        record.height, record.width = record.height or mask.size[0], record.width or mask.size[1]
        if mask.size != (record.height, record.width):
            raise InputError(f"a mask is {mask.size[1]}×{mask.size[0]}, unlike its image")
        to_runs(mask)


def _move_into(folder: str, record: Record) -> None:
    places = (os.path.join(folder, ending) for ending in endings(record.file))
    moved = Record.about(next(filter(os.path.isfile, places), record.file))
    record.path, record.path_base64 = moved.path, moved.path_base64
