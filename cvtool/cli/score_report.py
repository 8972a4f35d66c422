"""The page that `cvtool eval --report` writes."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from cvtool.errors import InputError
from cvtool.formats import html
from cvtool.formats.pictures.drawing import draw_record
from cvtool.media.reading import frame_at
from cvtool.metrics.average_precision import RECALLS
from cvtool.metrics.scoring import Evaluation, Scores
from cvtool.records import Record

_MOST_CURVES, _MOST_CONFUSED, _MOST_PICTURES = 10, 15, 8


def report_page(scores: Scores, evaluation: Evaluation) -> bytes:
    per_class = evaluation.scores["per_class"]
    columns = list(dict.fromkeys(name for row in per_class.values() for name in row))
    overall = [
        (name, ", ".join(value) if isinstance(value, list) else value) for name, value in scores.items()
    ]
    by_class = ([label, *map(row.get, columns)] for label, row in per_class.items())
    threshold = scores.get("best_threshold", 0) if evaluation.threshold else scores.get("threshold", 0)
    caveat = (
        f"The predictions were cut at {threshold:g}, so AP is understated." if "threshold" in scores else ""
    )
    curves = list(_curves(evaluation))
    return html.page(
        "Evaluation",
        html.section("Scores", html.paragraph(caveat), html.table(["score", "value"], overall)),
        html.section("Precision and recall", *curves) if curves else "",
        html.section("Confusion matrix", *_confusion(evaluation, threshold)),
        html.section("Worst images", *_worst_images(evaluation)),
        html.section("By class", html.table(["class", *columns], by_class)),
    )


def _curves(evaluation: Evaluation) -> Iterator[str]:
    per_class = evaluation.scores["per_class"]
    for shape, curves in evaluation.curves.items():
        if curves:
            named = {evaluation.labels[index]: curve[0] for index, curve in curves.items()}
            commonest = sorted(named, key=lambda label: -per_class[label]["count"])[:_MOST_CURVES]
            shown = {"(all classes)": np.mean(list(named.values()), axis=0)} | {
                name: named[name] for name in commonest
            }
            lines = {name: list(zip(RECALLS, curve, strict=True)) for name, curve in shown.items()}
            yield html.line_chart(
                f"By {shape}, at IoU 0.5; the commonest classes", lines, "recall", "precision"
            )


def _confusion(evaluation: Evaluation, threshold: float) -> Iterator[str]:
    table, labels = evaluation.confusion, [*evaluation.labels, "(none)"]
    if table is None and evaluation.matching:
        table = evaluation.matching.confusion(threshold, len(evaluation.labels))
        yield html.paragraph(f"Objects with scores from {threshold:.3g}, matched at IoU 0.5.")
    if table is None:
        return
    errors = table.sum(axis=0) + table.sum(axis=1) - 2 * table.diagonal()
    shown = [*sorted(np.argsort(-errors[:-1], kind="stable")[:_MOST_CONFUSED].tolist()), -1]
    if len(shown) < len(labels):
        yield html.paragraph(f"The {_MOST_CONFUSED} classes with the most errors.")
    rows = ([labels[row], *table[row, shown].tolist()] for row in shown)
    yield html.table(["true \\ predicted", *(labels[column] for column in shown)], rows, shaded=True)


def _worst_images(evaluation: Evaluation) -> Iterator[str]:
    for place in np.argsort(-evaluation.badness, kind="stable")[:_MOST_PICTURES]:
        truth, guess = evaluation.true[place], evaluation.predicted[place]
        if not evaluation.badness[place]:
            return
        confident = [
            each for each in guess.objects or () if each.score is None or each.score >= evaluation.threshold
        ]
        try:
            picture = frame_at(truth.file, truth.frame).picture()
        except InputError:
            yield html.paragraph(f"{truth.path} (the image cannot be read)")
            continue
        for side, record in (("True", truth), ("Predicted", replace(guess, objects=confident))):
            yield html.picture(
                f"{side}: {_caption(record)}", draw_record(picture.copy(), replace(record, labels=None))
            )
        yield "<br>"


def _caption(record: Record) -> str:
    return f"{record.labels[0].label}, {record.path}" if record.labels else record.path
