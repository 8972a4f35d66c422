"""images/ with masks/: masks in which each class has a number or a colour."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from cvtool.errors import InputError
from cvtool.formats.datasets.class_names import ClassNames, read_class_names
from cvtool.formats.datasets.dataset import Dataset, log
from cvtool.formats.datasets.mask_files import (
    GREY,
    MaskFile,
    blank_records,
    load_masks,
    mask_paths,
    read_legend,
    take_size,
)
from cvtool.formats.datasets.tree import CLASS_MASK_FOLDERS, Tree
from cvtool.records import BACKGROUND, Segment

Meaning = tuple[dict[int, str], dict[int, int | None]]
"""The classes, and the class id of each code that masks may hold, or None for void."""

_VOID_NAMES = ("void", "ignore", "unlabelled", "unlabeled", "__ignore__")
_VOID_VALUES = (255, 65535, -1)
_VISIBLE_STEP = 16
"""Grey levels this far apart were chosen to be seen, and are not indices."""
_MOST_COLOURS = 256


def recognises(tree: Tree) -> bool:
    legend = read_legend(tree)
    return bool(mask_paths(tree, CLASS_MASK_FOLDERS)) if legend is None else "" in legend


def read(tree: Tree) -> Dataset:
    records = blank_records(tree, mask_paths(tree, CLASS_MASK_FOLDERS, or_any=True))
    masks = load_masks(records)  # of all parts, so that a value means the same in each
    code_of, (classes, class_of) = _interpret(masks, tree)
    for mask in masks:
        values = defaultdict(list)
        for value in mask.areas:
            if (code := code_of(mask, value)) not in class_of:
                shown = code if code_of is _number else f"#{code:06x}"
                raise InputError(
                    f"{mask.path} holds the value {shown}, which is out of range for the {len(classes)} "
                    'classes; add its name to the list, or "void" if it marks unlabelled pixels'
                )
            if (class_id := class_of[code]) is not None:
                values[class_id].append(value)
        if tree.wants((record := records[mask.path]).part):
            take_size(record, mask)
            record.segments = [
                Segment(
                    label=classes[class_id],
                    class_id=class_id,
                    area=sum(mask.areas[value] for value in its_values),
                    mask=mask.runs.mask(its_values),
                )
                for class_id, its_values in sorted(values.items())
            ]
    return Dataset(list(records.values()), classes)


def _interpret(masks: Sequence[MaskFile], tree: Tree) -> tuple[Callable[[MaskFile, int], int], Meaning]:
    """Whether masks are told by number or by colour, and what those mean."""
    if legend := read_legend(tree):
        rows = legend[""].values()
        ids = {row.value: row.value if row.class_id is None else row.class_id for row in rows if row.label}
        classes = {ids[row.value]: row.label for row in rows if row.label}
        return _number, (classes, {row.value: ids.get(row.value) for row in rows})
    known = read_class_names(tree)
    shown = {pair for mask in masks if mask.colours for pair in mask.colours.items()}
    colours = {colour for _, colour in shown}
    has_true_colour = any(not mask.is_indexed for mask in masks)
    # Programs that shrink PNG files give each its own palette, and then only the colours agree.
    if has_true_colour or len(dict(shown)) < len(shown):
        if any(colour % GREY for colour in colours) or (known.colours and colours <= known.colours.keys()):
            return _colour, _by_colour(sorted(colours), known, tree.path)
        for mask in masks:
            mask.is_indexed = mask.colours is None
    elif colours and known.colours and colours <= known.colours.keys():
        return _colour, _by_colour(sorted(colours), known, tree.path)
    return _number, _by_number(masks, known.names, tree.path)


def _number(mask: MaskFile, value: int) -> int:
    return value if mask.is_indexed or not mask.colours else mask.colours[value] // GREY


def _colour(mask: MaskFile, value: int) -> int:
    return mask.colours[value] if mask.colours else value * GREY


def _by_colour(colours: list[int], known: ClassNames, path: str) -> Meaning:
    if known.colours:
        return _named(known.names, known.colours)
    if len(colours) > _MOST_COLOURS:
        raise InputError(
            f"the masks in {path} have {len(colours):,} colours: they were saved as JPEG or resized with "
            "blending. Export them again as PNG"
        )
    colours = sorted({0, *colours})
    places = {colour: place for place, colour in enumerate(colours)}
    if len(colours) == 2 and len(known.names) in (1, 2):
        return _named([BACKGROUND, *known.names][-2:], places)
    voc = {_voc_colour(index): index for index in range(len(known.names))}
    if voc.keys() | {_voc_colour(255)} >= set(colours) and voc:
        classes, class_of = _named(known.names, voc)
        return classes, {**class_of, _voc_colour(255): None}
    if known.names:
        log.warning(
            f"{known.file} does not say which colour is which class, so the classes of {path} are named "
            'by colour; write its lines as "name red green blue"'
        )
    return _named([BACKGROUND, *(f"#{colour:06x}" for colour in colours[1:])], places)


def _by_number(masks: Sequence[MaskFile], names: list[str], path: str) -> Meaning:
    pixels: Counter[int] = Counter()
    files: Counter[int] = Counter()
    for mask in masks:
        pixels.update({_number(mask, value): area for value, area in mask.areas.items()})
        files.update(_number(mask, value) for value in mask.areas)
    values = sorted(pixels)
    two_names = [BACKGROUND, *(names or ["foreground"])][-2:]
    if len(names) <= 2 and _is_blurred_black_and_white(pixels):
        log.warning(f"the masks in {path} have soft edges; grey levels from 128 up count as {two_names[1]}")
        return _named(two_names, {value: int(value >= 128) for value in values})
    levels = sorted({0, *values})
    if len(levels) == 2 and (len(names) < 2 or (len(names) == 2 and levels[1] >= _VISIBLE_STEP)):
        return _named(two_names, {0: 0, levels[1]: 1})
    are_shades = len(levels) > 2 and min(b - a for a, b in pairwise(levels)) >= _VISIBLE_STEP
    if not names:
        kept = [value for value in values if are_shades or value not in _VOID_VALUES]
        classes = {value: str(value) if value else BACKGROUND for value in kept}
        return classes, {value: value if value in classes else None for value in values}
    if are_shades and len(levels) == len(names):
        return _named(names, {value: place for place, value in enumerate(levels)})
    void = dict.fromkeys(_VOID_VALUES)
    past_end = len(names)
    if files[past_end] > len(masks) / 4 or (files[past_end] and not files[0]):
        if BACKGROUND not in names[0].lower() and not 0 < pixels[0] < pixels.total() / 2:
            log.warning(f"{path}: taking 0 for background, and the class names to count from 1")
            names = [BACKGROUND, *names]
        else:
            log.warning(f"{path}: taking {past_end}, one past the last class, for unlabelled pixels")
            void[past_end] = None
    classes, class_of = _named(names, {index: index for index in range(len(names))})
    return classes, void | class_of


def _named(names: list[str], places: dict[int, int]) -> Meaning:
    classes = {place: name for place, name in enumerate(names) if name.lower() not in _VOID_NAMES}
    return classes, {code: place if place in classes else None for code, place in places.items()}


def _is_blurred_black_and_white(pixels: Counter[int]) -> bool:
    between = [value for value in pixels if 32 <= value < 224]
    has_ringing = len(pixels) > 8 and any(224 <= value < 255 for value in pixels)
    is_thin = sum(pixels[value] for value in between) < pixels.total() / 5
    return has_ringing and is_thin and max(pixels) <= 255


def _voc_colour(index: int) -> int:
    """VOC's palette deals an index's bits to red, green and blue in turn, from their highest bit down."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))
