"""`pctl predict`."""

import os
import sys
from collections.abc import Sequence

import click

from pctl.cli import context as shared
from pctl.cli.context import Context, example, pass_context
from pctl.cli.terminal import print_json, say
from pctl.scheduler.registry import models
from pctl.shared import machine
from pctl.shared.errors import InputError
from pctl.shared.params.common import Precision, Reads
from pctl.shared.settings import QUIET_LIBRARIES
lazy from pctl.worker.predictor import Predictor  # The model libraries read QUIET_LIBRARIES as they load.

_WHY_NOT = {
    "ok": "No label applies.",
    "empty": "The text is empty.",
    "not_english": "Not scored: this is not English. `pctl submit score --translate` has an LLM translate it first.",
    "llm_failed": "Not scored: the LLM gave no usable reply.",
}


@click.command(epilog=example('pctl predict --model memes "Only a fool would trust them"'))
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@click.option("--model", "reference", required=True, metavar="NAME[@VERSION]", shell_complete=shared.complete_model)
@shared.threshold_option
@shared.back_off_option
@shared.reads_option
@shared.precision_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each text, with every label's score.")
@pass_context
def predict(
    context: Context,
    texts: Sequence[str],
    reference: str,
    threshold: float | None,
    back_off: bool | None,
    reads: Reads | None,
    precision: Precision,
    as_json: bool,
) -> None:
    """Label a few texts here and now, with no job. Without TEXT, each line of standard input is one."""
    if len(texts) == 1 and "." in texts[0] and os.path.isfile(texts[0]):  # noqa: PTH113  Path's fails on a long text.
        raise InputError(
            f"{texts[0]} is a file. Score its rows with `pctl submit score`, or pipe in the name as a text."
        )
    model = models.find(context.store, reference)
    if not texts and sys.stdin.isatty():
        raise InputError("Give a text to label, or pipe in some lines.")
    texts = texts or [line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer.read().splitlines()]
    os.environ.update(QUIET_LIBRARIES | dict(os.environ))
    machine.keep_freed_memory()
    predictions = Predictor(context.store, context.settings, model, precision).predict(
        texts, threshold=threshold, back_off=back_off, reads=reads
    )
    for number, (text, prediction) in enumerate(zip(texts, predictions, strict=True), 1):
        if as_json:
            print_json({"id": str(number)} | vars(prediction))
            continue
        say("\n" * (number > 1) + " ".join(text.split()))
        for label in sorted(prediction.labels, key=lambda label: -prediction.scores.get(label, 0)):
            if label in model.labels.groups:
                say(f"        {label}: some label of this group.")
                continue
            meaning = model.labels.labels[label].meaning
            say(f"  {prediction.scores[label]:.2f}  {label}" + (f": {meaning}" if meaning else ""))
        if not prediction.labels:
            say(f"  {_WHY_NOT[prediction.status]}")
