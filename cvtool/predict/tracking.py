"""`--track`: tells which objects in consecutive frames are the same, by where the vectors take them."""

import math
from dataclasses import dataclass
from itertools import count

import numpy as np

from cvtool.masks import whole_pixels
from cvtool.media.frame import Frame, with_short_side
from cvtool.motion.field import Field
from cvtool.motion.passage import Passage
from cvtool.motion.shifts import Numbers, box_shift
from cvtool.predict.overlaps import Boxes, areas, as_box, at_edge, best_pairs, boxes_of, intersections, ious
from cvtool.records import Object

# Seconds for which an unseen object keeps its number: twice as long as it was known, within these bounds.
_PATIENCE = 1.0, 2.0
# Seconds in which a track mostly forgets its earlier speed, size and colours.
_SPEED_MEMORY, _SIZE_MEMORY, _COLOUR_MEMORY = 0.3, 1.5, 1.0
# An object that shows less than this share of itself is partly hidden, and its vectors may be another's.
_PLAIN_VIEW = 0.7
# Where an unseen object may be grows by this share of its size each second.
_SPREAD = 0.3
_TOUCH = 0.1
_LEAST_FIT = 0.1
# Models waver between classes, such as car and truck, so a box that fits well outweighs its label.
_OTHER_CLASS_IOU, _OTHER_CLASS_FIT = 0.5, 0.6
# What has just come over the picture's edge grows too fast for any overlap. A box that holds it will do.
_ENTERING_TIME, _ENTERING_FIT = 0.5, 0.4
_THUMBNAIL_SIDE = 180
_SHADES = 4


@dataclass
class _Track:
    number: int
    label: str
    box: Boxes
    """What was last seen of it, moved on to now."""
    body: Boxes
    """The same with the parts that have lately been hidden."""
    colours: Numbers
    first_seen: float
    last_seen: float
    velocity: Numbers | None = None
    """In pixels per second."""
    is_unseen: bool = False
    is_proven: bool = False
    """Whether it has ever stood clear of others. Until then it may be a second box on one of them."""

    def __post_init__(self) -> None:
        self._moved = np.zeros(2)

    @property
    def claim(self) -> float:
        """Decides between tracks that fit an object about equally."""
        return (0.9 if self.is_unseen else 1) * (1 if self.is_proven else 0.5)

    @property
    def exposure(self) -> float:
        return float(ious(self.box, self.body))

    def advance(self, field: Field | None, seconds: float, is_clear: bool) -> None:
        """By the vectors if it is in plain view; if not, by those that continue its course, or blindly."""
        expected = None if self.velocity is None else self.velocity * seconds
        is_plain = is_clear and not self.is_unseen and self.exposure >= _PLAIN_VIEW
        shift = box_shift(field, self.box, None if is_plain else expected) if field else None
        if (shift := expected if shift is None else shift) is not None:
            self._moved += shift
            self.box, self.body = self.box + np.tile(shift, 2), self.body + np.tile(shift, 2)

    def see(self, found: Object, colours: Numbers, time: float, is_clear: bool) -> None:
        box, seconds = np.array(found.box), max(time - self.last_seen, 1e-3)
        # Only what opposite edges agree on is movement. One edge alone is something hidden or revealed.
        errors = box - self.box
        missed = np.median([errors[:2], errors[2:], np.zeros(2)], axis=0)
        body = self.body + np.tile(missed, 2)
        body += _uptake(seconds, _SIZE_MEMORY) * (box - body)
        self.box, self.body = box, np.concatenate([np.minimum(body, box)[:2], np.maximum(body, box)[2:]])
        trust = self.exposure**2 * (1 if is_clear else 0.2)
        velocity = (self._moved + missed) / seconds
        known = velocity if self.velocity is None else self.velocity
        self.velocity = known + trust * _uptake(seconds, _SPEED_MEMORY) * (velocity - known)
        self.colours += trust * _uptake(seconds, _COLOUR_MEMORY) * (colours - self.colours)
        self.label, self.last_seen, self._moved = found.label, time, np.zeros(2)

    def is_expected(self, time: float) -> bool:
        patience = np.clip(2 * (self.last_seen - self.first_seen), *_PATIENCE)
        return not self.is_unseen or time - self.last_seen <= patience


class Tracker:
    """Takes the frames of one video in order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._numbers = count(1)
        self._time = 0.0

    def add(self, objects: list[Object], frame: Frame, passage: Passage) -> None:
        """Sets the `track_id` of each of `objects`."""
        time = frame.time or 0
        self._tracks = [track for track in self._tracks if track.is_expected(time) and not passage.is_cut]
        self._advance(passage, time - self._time)
        self._time = time
        boxes = boxes_of(objects)
        colours = _colours(frame, boxes)
        fits = self._fits(objects, boxes, colours, frame).T
        owners = best_pairs(fits * (fits >= _LEAST_FIT) * [track.claim for track in self._tracks], 1e-9)
        for track in self._tracks:
            track.is_unseen = True
        for index, (found, is_clear) in enumerate(zip(objects, _are_clear(boxes), strict=True)):
            if index in owners:
                track = self._tracks[owners[index]]
                track.see(found, colours[index], time, is_clear)
            else:
                box = boxes[index]
                track = _Track(next(self._numbers), found.label, box, box, colours[index], time, time)
                self._tracks.append(track)
            found.track_id, track.is_unseen = track.number, False
            track.is_proven |= is_clear

    def _advance(self, passage: Passage, seconds: float) -> None:
        fields = passage.fields or (None,)
        for field in fields:
            are_clear = _are_clear(np.array([track.box for track in self._tracks]).reshape(-1, 4))
            for track, is_clear in zip(self._tracks, are_clear, strict=True):
                track.advance(field, seconds / len(fields), is_clear)

    def _fits(self, objects: list[Object], boxes: Boxes, colours: Numbers, frame: Frame) -> Numbers:
        """(tracks, objects), from 0 to 1."""
        fits = np.zeros((len(self._tracks), len(objects)))
        labels, picture = np.array([found.label for found in objects], str), np.array((0.0, 0, *frame.size))
        for row, track in zip(fits, self._tracks, strict=True):
            unseen = self._time - track.last_seen
            box, body = intersections(track.box, picture), intersections(track.body, picture)
            close = np.maximum(ious(box, boxes), ious(body, boxes))
            margin = (
                _SPREAD * min(unseen, _PATIENCE[1]) * math.sqrt(areas(track.body)) * np.array([-1, -1, 1, 1])
            )
            loose = ious(body + margin, boxes + margin) * (areas(body) > 0)
            place = np.where(labels == track.label, np.maximum(close, loose), 0)
            place = np.maximum(place, _OTHER_CLASS_FIT * close * (close >= _OTHER_CLASS_IOU))
            if track.last_seen - track.first_seen < _ENTERING_TIME and at_edge(box, frame.size).any():
                held = areas(intersections(box, boxes)) / (areas(box) + 1)
                place = np.maximum(place, _ENTERING_FIT * held * at_edge(boxes, frame.size).any(1))
            likeness = np.sqrt(track.colours * colours).sum(1)
            row[:] = place * (0.25 + 0.75 * likeness**2)
        return fits


def _are_clear(boxes: Boxes) -> list[bool]:
    """Whether each box is hardly touched by any other."""
    touching = areas(intersections(boxes[:, None], boxes)) > _TOUCH * areas(boxes)[:, None]
    return [bool(count <= 1) for count in touching.sum(1)]


def _uptake(seconds: float, memory: float) -> float:
    return 1 - math.exp(-seconds / memory)


def _colours(frame: Frame, boxes: Boxes) -> Numbers:
    """(N, bins): a histogram of the middle of each box."""
    histograms = np.zeros((len(boxes), _SHADES**3))
    if len(boxes):
        size = with_short_side(frame.size, min(_THUMBNAIL_SIDE, *frame.size))
        bins = (frame.pixels(size) // (256 // _SHADES)) @ np.array([_SHADES**2, _SHADES, 1], np.uint8)
        middles = (0.85 * boxes + 0.15 * np.roll(boxes, 2, axis=1)) * np.tile(np.divide(size, frame.size), 2)
        for histogram, middle in zip(histograms, middles, strict=True):
            left, top, right, bottom = whole_pixels(as_box(middle), size)
            histogram += np.bincount(bins[top:bottom, left:right].ravel(), minlength=len(histogram))
    histograms /= np.maximum(histograms.sum(1, keepdims=True), 1)
    return histograms
