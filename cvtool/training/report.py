"""report.html: a run's curves, its scores for each class, and some of its predictions."""

from typing import TYPE_CHECKING

from cvtool.formats import html
from cvtool.formats.pictures.drawing import draw_record
from cvtool.training.colouring_report import colouring_sections

if TYPE_CHECKING:
    from cvtool.training.state import State
    from cvtool.training.validation import Validation

_SAMPLES = 6


def report_page(title: str, state: "State", headline: str, validation: "Validation") -> bytes:
    """`validation`'s model has the best weights."""
    assert state.best
    per_class = state.best["per_class"]
    columns = list(dict.fromkeys(name for scores in per_class.values() for name in scores))
    curves = [
        html.line_chart(
            caption,
            {name: [(line["epoch"], line[name]) for line in state.history if name in line]},
            "epoch",
            name,
        )
        for caption, name in (("Training loss", "loss"), ("Validation score", headline))
    ]
    samples = []
    for truth, predicted, frame in validation.predictions(validation.truths[:_SAMPLES]):
        pair = [
            html.picture(
                f"{side}: {truth.path}",
                draw_record(frame.picture_to_change(), record, captioned=len(record.findings) <= 20),
            )
            for side, record in (("truth", truth), ("predicted", predicted))
        ]
        samples.append(f"<div>{''.join(pair)}</div>")
    return html.page(
        f"{title}: {state.spec.task}, {state.spec.architecture} on {state.spec.encoder}",
        best_scores(state),
        html.section("Curves", *curves),
        html.section(
            "Classes",
            html.table(
                ["class", *columns],
                ([label, *map(scores.get, columns)] for label, scores in per_class.items()),
            ),
        ),
        html.section("Validation images, picked at random", *samples),
        *colouring_sections(validation.predictor(), validation.readable_truths),
    )


def best_scores(state: "State") -> str:
    overall = {name: value for name, value in (state.best or {}).items() if name != "per_class"}
    table = html.table(list(overall), [list(overall.values())])
    return html.section("Best validation scores", table, html.paragraph(state.freezing.reason))
