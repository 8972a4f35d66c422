"""Pascal VOC: an XML file of boxes for each image. Its pixels count from 1, and both corners are inside."""

import os
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cvtool.errors import InputError
from cvtool.formats.datasets.class_names import read_class_names
from cvtool.formats.datasets.dataset import Dataset, blaming, log
from cvtool.formats.datasets.tree import Tree, picture_size, stem_of
from cvtool.records import Box, Object, Record
from cvtool.wording import examples


def recognises(tree: Tree) -> bool:
    return any(map(_is_voc, tree.ending_in(".xml")))


def read(tree: Tree) -> Dataset:
    files = [
        file for file in tree.ending_in(".xml") if _is_voc(file) or "annotations" in tree.folders_of(file)
    ]
    if not files:
        raise InputError(f"{tree.path} holds no VOC files; check --from")
    pictures = tree.pictures()
    by_name = {os.path.basename(picture): picture for picture in pictures}
    pairs = tree.pair(files, pictures)
    unclaimed = set(pictures).difference(pairs.values())
    labelled = []
    for file, picture in pairs.items():
        with blaming(file):
            root = ElementTree.parse(file).getroot()
            # <filename> is often left over from before a renaming, so the XML file's own name comes first.
            stated = os.path.basename((root.findtext("filename") or "").strip().replace("\\", "/"))
            if picture is None and by_name.get(stated) in unclaimed:
                unclaimed.remove(picture := by_name[stated])
            absent = stated if stem_of(stated) == stem_of(file) else f"{stem_of(file)}.jpg"
            labelled.append((file, _record(root, picture or os.path.join(tree.images or tree.root, absent))))
    if os.path.isdir(tree.path) and not tree.about:
        for picture in sorted(unclaimed):
            width, height = picture_size(picture)
            labelled.append((picture, Record.about(picture, width=width, height=height, objects=[])))
        if unclaimed:
            log.warning(f"{tree.path}: images with no XML file count as empty: {examples(sorted(unclaimed))}")
    tree.read_part_lists(record.file for _, record in labelled)
    for file, record in labelled:
        record.part = tree.part_of(record.file, file)
    records = sorted((record for _, record in labelled), key=lambda record: record.path)
    objects = [each for record in records for each in record.objects or ()]
    names = dict.fromkeys([*read_class_names(tree).names, *sorted({each.label for each in objects})])
    ids = {name: class_id for class_id, name in enumerate(names, 1)}
    for each in objects:
        each.class_id = ids[each.label]
    return Dataset(records, dict(enumerate(names, 1)))


def _is_voc(file: str) -> bool:
    with open(file, "rb") as xml:
        start = xml.read(1000).replace(b"\0", b"")  # the parser takes UTF-16 too
    return b"<annotation" in start and b"<annotations" not in start


def _record(root: Element, picture: str) -> Record:
    width, height = (
        int(float(root.findtext(f"size/{side}", "").strip() or 0)) for side in ("width", "height")
    )
    if min(width, height) <= 0 and os.path.isfile(picture):
        width, height = picture_size(picture)
    objects = [_object(element) for element in root.findall("object")]
    return Record.about(picture, width=max(width, 0) or None, height=max(height, 0) or None, objects=objects)


def _object(element: Element) -> Object:
    """Looks at direct children only: a person's <part>s have names and boxes of their own."""
    name, corners = element.findtext("name", "").strip(), element.find("bndbox")
    if not name or corners is None:
        raise InputError("an <object> lacks its <name> or <bndbox>")
    score = element.findtext("score") or element.findtext("confidence")
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Object(label=name, score=float(score) if score else None, box=_box(corners), difficult=difficult)


def _box(corners: Element) -> Box:
    left, top, right, bottom = (
        float(corners.findtext(name, "")) for name in ("xmin", "ymin", "xmax", "ymax")
    )
    if (left, top) == (right, bottom) or right < left or bottom < top:
        return left, top, right, bottom  # a stray click or a reversed box, and left for what it is
    # Many tools count from 0 regardless, and their 0 is the edge, not a pixel outside it.
    return round(left - 1, 9) if left else 0.0, round(top - 1, 9) if top else 0.0, right, bottom
