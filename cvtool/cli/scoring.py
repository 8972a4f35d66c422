"""What `cvtool eval` does once it has read its inputs."""

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace

import msgspec

from cvtool.batch.inputs import DescribedInputs
from cvtool.cli.labelled import edit_labels
from cvtool.cli.options import Options
from cvtool.errors import CvtoolError
from cvtool.formats.datasets.dataset import UNNAMED_OBJECT, Dataset, log
from cvtool.formats.output import Output
from cvtool.metrics.pairing import align_classes, pair_images
from cvtool.metrics.scoring import Evaluation, Scores, is_masked
from cvtool.predict.classes import choose_labels
from cvtool.records import Record
from cvtool.wording import shown

_SUSPECT_SCORE = 0.2


def report_output(path: str, options: Options) -> Output:
    files = [name for name in options.inputs if os.path.isfile(name)]
    output = Output(path, False, options.overwrite, DescribedInputs(files).includes)
    output.check(())
    return output


def run_model(options: Options, model: str, truth: Dataset) -> tuple[Dataset, int]:
    """Everything that `model` sees in the truth's images, and the exit status."""
    from cvtool.cli.predicting import loaded, request_of
    from cvtool.cli.progress import Tally, watch_slow_steps
    from cvtool.predict.tasks import predictor_for

    watch_slow_steps(options)
    inputs = DescribedInputs(pictures=list(dict.fromkeys(record.file for record in truth.records)))
    has_segments = any(record.segments for record in truth.records)
    # Class masks have no scores to sweep, so they are judged at the model's own threshold.
    is_ranked = not has_segments or any(
        each.thing for record in truth.records for each in record.segments or ()
    )
    request = replace(request_of(options), model=model, threshold=0 if is_ranked else None, labels=())
    predictor = predictor_for(request, has_segments or is_masked(truth.records), scenes=has_segments)
    records = []
    jobs = loaded(options, predictor)(inputs.foreseeable())
    with Tally(options, inputs.foreseeable(), None) as tally, closing(jobs):
        for source, results in jobs:
            for result in results:
                records.append(result.record)
                if result.record.error:
                    tally.input_failed(source, result.record.error)
                tally.frame_done(0)
            tally.input_done()
    return Dataset(records, dict(predictor.classes)), tally.conclude()


def score(predictions: Dataset, truth: Dataset, wanted: Collection[str], report: Output | None) -> None:
    true = list(truth.records)
    if not any(record.findings for record in true):
        raise CvtoolError(
            "the truth holds no labels to score against; check that it comes last, and --subset"
        )
    if all(isinstance(record.id, int) for record in true):
        true.sort(key=lambda record: record.id or 0)  # COCO breaks ties between equal scores in this order
    predicted, remarks = pair_images(list(predictions.records), true)
    if truth.format == "instances" and list(truth.classes.values()) == [UNNAMED_OBJECT]:
        for record in predicted:  # this truth has no classes, so any name is right
            for each in record.findings:
                each.label = UNNAMED_OBJECT
    mismatches = align_classes(predicted, predictions.classes.values(), true, truth.classes.values())
    only = choose_labels(wanted, truth.classes.values())
    if not any(record.segments for record in true):  # a dropped segment would leave void, and excuse mistakes
        edit_labels(truth, None, wanted, {})
    if not is_masked(true) and any(each.mask for record in true for each in record.objects or ()):
        log.warning("only some of the true objects have masks, so boxes alone are scored")
    evaluation = Evaluation(predicted, true, truth.classes.values(), only)
    scores = dict(evaluation.scores)
    per_class = scores.pop("per_class")
    if not scores:
        raise CvtoolError(
            "nothing can be scored: the two sides hold different kinds of labels, such as boxes and masks; "
            "predict with the command that fits the truth, or use eval -m"
        )
    cut = _cut_of(predicted)
    if cut and "recall" in scores:
        if not any(each.thing is False for record in predicted for each in record.segments or ()):
            log.warning(
                f"the predictions were cut at {cut:g}, so AP is understated; use --threshold 0, or eval -m"
            )
        scores = {name: scores[name] for name in ("precision", "recall", "f1")} | {"threshold": cut} | scores
    scores |= {name: value for name, value in (remarks | mismatches).items() if value}
    if report:
        from cvtool.cli.score_report import report_page

        with report:
            report.send(report_page(scores, evaluation))
    if sys.stdout.isatty():
        _print_tables(scores, per_class)
    else:
        sys.stdout.buffer.write(msgspec.json.encode(scores | {"per_class": per_class}) + b"\n")


def _cut_of(predicted: Sequence[Record]) -> float:
    """The threshold that the records state or, as data set formats keep none, their lowest score if high."""
    if stated := [record.threshold for record in predicted if record.threshold is not None]:
        return max(stated)
    lowest = min(
        (each.score for record in predicted for each in record.findings if each.score is not None), default=0
    )
    return lowest if lowest >= _SUSPECT_SCORE else 0


def _print_tables(scores: Scores, per_class: dict[str, Scores]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from cvtool.formats.text import printable

    names = dict.fromkeys(name for row in per_class.values() for name in row)
    columns = [name for name in names if not name.endswith("75") and name != "best_f1"]
    classes = Table("class", *(Column(name, justify="right") for name in columns), box=None)
    for label, row in per_class.items():
        classes.add_row(Text(printable(label)), *(shown(row.get(name)) for name in columns))
    overall = Table("", Column(justify="right", style="bold"), box=None)
    for name, value in scores.items():
        if not isinstance(value, list):
            overall.add_row(name, shown(value))
    Console().print(overall, classes)
