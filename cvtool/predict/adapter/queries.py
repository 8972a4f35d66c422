"""Objects and scenes from networks that give each query a class and a mask, but no box.

EoMT's processor and Mask2Former's differ in small ways, and each is followed.
"""

import numpy as np

from cvtool.backends.network import Array
from cvtool.masks import Patch
from cvtool.media.frame import Frame, Size
from cvtool.predict.adapter.maps import drawn, row_bands, sigmoid, unpadded
from cvtool.predict.adapter.pictures import View, interpolated, view_of
from cvtool.predict.adapter.predictors import BoxFinder
from cvtool.predict.object_segments import segments_of_ids
from cvtool.records import Mask, Object, Record
from cvtool.regions import box_of

# A query that keeps no more than this share of its mask against the others is left out of a scene.
LEAST_KEPT = 0.8


class MaskFinder(BoxFinder):
    """An object's score is its class's, times how sure its mask is. Its box is that of the mask."""

    @property
    def _stage_options(self) -> dict[str, object]:
        return {}

    @property
    def is_eomt(self) -> bool:
        return self.spec.encoder.startswith("eomt")

    def find(self, frame: Frame, shrink: int = 1) -> list[Object]:
        view = view_of(frame, self.preparation, shrink)
        chances, logits = self.network(view.windows[0])
        chances = chances[:, :-1]
        if self.is_eomt:  # one class for each query
            chances = np.where(chances == chances.max(1, keepdims=True), chances, -1)
        objects = []
        for query, place, chance in zip(*self._best(chances), strict=True):
            mask, sureness = (drawn if self.is_eomt else _nearest)(
                self._fitted(logits[query], view), frame.size
            )
            score = round(float(chance * sureness), 5)
            if mask and score >= self.threshold:
                class_id, label = self._table[place]
                kept = mask if self.gives_masks else None
                objects.append(
                    Object(label=label, class_id=class_id, score=score, box=box_of(mask), mask=kept)
                )
        return sorted(objects, key=lambda found: -(found.score or 0))

    def _fitted(self, logits: Array, view: View) -> Array:
        if view.size != view.canvas or not self.via:
            return unpadded(logits, view)
        return interpolated(logits, self.via)


class SceneParser(MaskFinder):
    """Each pixel goes to the query with the highest product of its score and its mask there."""

    panoptic = True
    _reports_stuff = True

    def _fill(self, record: Record, frame: Frame) -> None:
        view = view_of(frame, self.preparation)
        chances, logits = self.network(view.windows[0])
        scores, places = chances.max(1), chances.argmax(1)
        queries = self._sure(np.where(places < len(self.classes), scores, -1))
        record.segments = []
        if not len(queries):
            return
        scores, places = scores[queries], places[queries]
        winners, survives = self._contest(self._fitted(logits[queries], view), scores, frame.size)
        first_of_class: dict[int, int] = {}
        owners = np.zeros(len(queries) + 1, winners.dtype)
        for query in np.flatnonzero(survives).tolist():
            is_apart = self.panoptic and self.is_thing[places[query]]
            owners[query + 1] = 1 + (query if is_apart else first_of_class.setdefault(places[query], query))
        found = self._objects(np.zeros((len(queries), 4)), scores, places, frame.size)
        segments = segments_of_ids(owners[winners], found, self.panoptic, self.spec.stuff)
        record.segments = [segment for segment in segments if segment.label in self._labels]

    def _contest(self, logits: Array, scores: Array, size: Size) -> tuple[Array, Array]:
        """Each pixel's query, counting from 1, and whether each query keeps enough of its mask."""
        planes, count = logits if self.is_eomt else sigmoid(logits), len(logits)
        winners = np.zeros(size[::-1], np.min_scalar_type(count))
        won, claimed = np.zeros((2, count), int)
        for band in row_bands(range(size[1]), count * size[0]):
            masks = interpolated(planes, size, band)
            masks = sigmoid(masks) if self.is_eomt else masks
            weighted = masks * scores[:, None, None]
            best, claims = weighted.argmax(0), (masks if self.is_eomt else weighted) >= 0.5
            won += np.bincount(best.ravel(), minlength=count)
            claimed += np.count_nonzero(claims, (1, 2))
            winners[band] = (best + 1) * (np.take_along_axis(claims, best[None], 0)[0] if self.is_eomt else 1)
        return winners, (claimed > 0) & (won > LEAST_KEPT * claimed)


def _nearest(logits: Array, size: Size) -> tuple[Mask | None, float]:
    """As `drawn`, but decided before it is enlarged."""
    inside = logits > 0
    rows, columns = (
        (np.arange(new, dtype=np.float32) * np.float32(old / new)).astype(int).clip(max=old - 1)
        for new, old in zip(size[::-1], inside.shape, strict=True)
    )
    enlarged = inside.take(rows, 0).take(columns, 1)
    if not enlarged.any():
        return None, 0
    return Patch(enlarged).encode(size[::-1]), float(sigmoid(logits[inside]).mean())
