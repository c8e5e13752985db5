"""`pctl predict`."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
from rich.text import Text

from pctl.cli import context as shared
from pctl.cli.context import Context, example, pass_context
from pctl.cli.terminal import console, print_json
from pctl.cli.views import line
from pctl.scheduler.registry import models
from pctl.shared import machine
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.common import Precision, Reads
from pctl.shared.plain_text import plain
from pctl.shared.settings import QUIET_LIBRARIES
lazy from pctl.cli.piped import PipedRow, piped_rows
lazy from pctl.shared.spans.marking import stretches
lazy from pctl.shared.tables.columns import Columns
lazy from pctl.worker.predictor import (
    Prediction,
    Predictor,  # The model libraries read QUIET_LIBRARIES as they load.
)

_WHY_NOT = {
    "ok": "No label applies.",
    "empty": "The text is empty.",
    "damaged": "Not scored: the row or the picture is damaged.",
    "not_english": "Not scored: this is not English. `pctl submit score --translate` has an LLM translate it first.",
    "llm_failed": "Not scored: the LLM gave no usable reply.",
}


@click.command(epilog=example('pctl predict --model memes "Only a fool would trust them"'))
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@click.option("--model", "reference", required=True, metavar="NAME[@VERSION]", shell_complete=shared.complete_model)
@shared.text_column_option
@shared.encoding_option
@click.option(
    "--image",
    "images",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A picture to read and label. May be repeated.",
)
@shared.ocr_models_option
@shared.threshold_option
@shared.back_off_option
@shared.spans_option
@shared.reads_option
@shared.precision_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each text, with every label's score.")
@pass_context
def predict(
    context: Context,
    texts: Sequence[str],
    reference: str,
    text_column: str | None,
    encoding: str | None,
    images: Sequence[Path],
    ocr_models: Path | None,
    threshold: float | None,
    back_off: bool | None,
    spans: bool,
    reads: Reads | None,
    precision: Precision,
    as_json: bool,
) -> None:
    """Label texts or pictures here and now, with no job. Without any, standard input has a text a line, or a table."""
    texts = () if texts == ("-",) else texts
    if len(texts) == 1 and "." in texts[0] and os.path.isfile(texts[0]):  # noqa: PTH113  Path's fails on a long text.
        raise InputError(
            f"{texts[0]} is a file. Score its rows with `pctl submit score`, give a picture with --image, "
            "or pipe in the name as a text."
        )
    model = models.find(context.store, reference)
    if not (texts or images) and sys.stdin.isatty():
        raise InputError("Give a text to label, or pipe in some lines.")
    rows = [PipedRow(str(number), text) for number, text in enumerate(texts, 1)]
    rows = (
        rows if texts or images else piped_rows(sys.stdin.buffer.read(), Columns(text=text_column, encoding=encoding))
    )
    os.environ.update(QUIET_LIBRARIES | dict(os.environ))
    machine.keep_freed_memory()
    predictions = Predictor(context.store, context.settings, model, precision, ocr_models).predict(
        [*(row.text for row in rows), *images], threshold=threshold, back_off=back_off, reads=reads, spans=spans
    )
    text_count = len(rows)
    for image, found in zip(images, predictions[text_count:], strict=True):
        rows.append(PipedRow(click.format_filename(image), found.ocr_text or ""))
    for number, ((identifier, text, is_damaged), found) in enumerate(zip(rows, predictions, strict=True), 1):
        prediction, is_picture = replace(found, status="damaged") if is_damaged else found, number > text_count
        if as_json:
            fields = {name: value for name, value in vars(prediction).items() if value is not None}
            fields |= {"ocr_text": prediction.ocr_text} if is_picture else {}
            print_json({"id": identifier} | fields | ({"text": text} if spans else {}))
        else:
            above = [""] * (number > 1) + [line(f"{identifier}:", "dim")] * is_picture
            console().print(*above, *_lines(text, prediction, model.labels), sep="\n", soft_wrap=True)


def _lines(text: str, prediction: Prediction, labels: LabelSet) -> Iterator[Text]:
    pieces = stretches(text, prediction.spans or ())
    yield Text.assemble(*((_on_one_line(piece), "bold underline" * is_marked) for piece, is_marked in pieces))
    for label in sorted(prediction.labels, key=lambda label: -prediction.scores.get(label, 0)):
        if label in labels.groups:
            yield line(f"        {label}: some label of this group.")
        else:
            meaning = labels.labels[label].meaning
            yield line(f"  {prediction.scores[label]:.2f}  {label}" + (f": {meaning}" if meaning else ""))
        for span in (span for span in prediction.spans or () if span["label"] == label):
            yield Text.assemble("        > ", (_on_one_line(span["text"]), "bold"))
    if not prediction.labels:
        yield line(f"  {_WHY_NOT[prediction.status]}")


def _on_one_line(text: str) -> str:
    return plain(re.sub(r"\s+", " ", text))
