"""The files that name a data set's classes."""

import csv
import os
import re
from collections import Counter
from dataclasses import dataclass, field

from cvtool.errors import InputError
from cvtool.formats.datasets.tree import Tree, read_lines

NAME_FILES = ("classes.txt", "labelmap.txt", "class_dict.csv", "obj.names", "classes.names", "labels.txt")
_WITH_COLOUR = re.compile(r"(.+?)[:,\s]\s*(\d{1,3})[,\s]\s*(\d{1,3})[,\s]\s*(\d{1,3})(?::.*)?")


@dataclass
class ClassNames:
    names: list[str] = field(default_factory=list)
    colours: dict[int, int] = field(default_factory=dict)
    """The place in `names` of each colour, 0xRRGGBB, if the file gives colours."""
    file: str | None = None


def read_class_names(tree: Tree) -> ClassNames:
    """One name to a line, with or without its colour in masks: "sky 70 130 180"."""
    found = ClassNames(file=tree.nearby(*NAME_FILES))
    if found.file is None:
        return found
    lines = [line.strip() for line in read_lines(found.file)]
    for other in (file for file in tree.files if os.path.basename(file) == os.path.basename(found.file)):
        # labelImg keeps a list in each folder, in the order in which its classes were first used.
        ours, theirs = (list(filter(None, map(str.strip, some))) for some in (lines, read_lines(other)))
        if ours != theirs:
            raise InputError(
                f"{found.file} and {other} list different classes; convert each folder on its own"
            )
    if found.file.endswith(".csv"):
        lines = [",".join(row) for row in csv.reader(lines[1:])]
    for line in lines:
        if not line or line.startswith("# "):
            continue
        if coloured := _WITH_COLOUR.fullmatch(line):
            line, red, green, blue = coloured.groups()
            found.colours[int(red) << 16 | int(green) << 8 | int(blue)] = len(found.names)
        found.names.append(line.strip())
    if twice := [name for name, count in Counter(found.names).items() if count > 1]:
        raise InputError(f"{found.file} lists {twice[0]} twice; give each class a name of its own")
    return found
