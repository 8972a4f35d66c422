"""A seeded split into parts that never has the same picture on both sides."""

import os
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from cvtool.checksums import sha256_of
from cvtool.records import Record


def assign_parts(records: Sequence[Record], shares: Mapping[str, float], seed: int = 0) -> None:
    """Sets each record's `part`, in proportions such as {"train": 80, "val": 20}.

    Identical files, and the frames of one video, stay together. Whole-picture classes are spread
    evenly, and no part stays empty if there are enough files.
    """
    groups = _identical_files(records)
    random.Random(seed).shuffle(groups)
    groups.sort(key=lambda group: group[0].labels[0].label if group[0].labels else "")
    total = sum(shares.values())
    shares = {part: share / total for part, share in shares.items() if share}
    members: dict[str, list[list[Record]]] = {part: [] for part in shares}
    sizes: Counter[str] = Counter()
    for group in groups:
        dealt = sizes.total() + len(group)
        furthest_behind = max(shares, key=lambda part: shares[part] * dealt - sizes[part])
        members[furthest_behind].append(group)
        sizes[furthest_behind] += len(group)
    for empty in (part for part in members.values() if not part):
        if len(largest := max(members.values(), key=len)) > 1:
            empty.append(largest.pop())
    for part, its_groups in members.items():
        for group in its_groups:
            for record in group:
                record.part = part


def _identical_files(records: Sequence[Record]) -> list[list[Record]]:
    files = sorted({record.file for record in records})
    sizes = {file: os.path.getsize(file) for file in files if os.path.isfile(file)}
    files_of_size = Counter(sizes.values())
    # Only files of equal size can be identical, so few need to be read.
    contents = {file: sha256_of(file) for file, size in sizes.items() if files_of_size[size] > 1}
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: record.file):
        groups[contents.get(record.file, record.file)].append(record)
    return list(groups.values())
