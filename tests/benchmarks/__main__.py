"""The one benchmark command. A suite is a file in this folder with a function `run(bench)` that prints its tables."""

import os
import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import click

from pctl.shared.settings import QUIET_LIBRARIES
from tests.benchmarks import generated, matrix
from tests.benchmarks.harness import HAS_COMMAND, Bench, fresh, machine

SUITES = (
    "training",
    "scoring",
    "predict",
    "pretraining",
    "deberta",
    "t5",
    "steps",
    "tables",
    "dumps",
    "exports",
    "cluster",
    "ocr",
)
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
COUNT = click.IntRange(1)

NO_TELEMETRY = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
"""Both runtimes report to their makers unless these are set before they are imported."""


@click.command(context_settings={"show_default": True})
@click.argument("suites", nargs=-1, type=click.Choice([*SUITES, "gpu"]))
@click.option("--data", type=FOLDER, help="Holds semeval2021/ and ptc/. Only the gpu suite does without.")
@click.option("--base", default="FacebookAI/roberta-base", help="The encoder to train.")
@click.option("--model", type=FOLDER, help="An exported vote to score with. By default, one is trained.")
@click.option("--student", type=FOLDER, help="An exported model that was distilled from --model.")
@click.option("--rows", type=COUNT, default=4000, help="Texts to score.")
@click.option("--subset", type=COUNT, default=512, help="How many of them a slow contender gets.")
@click.option("--final/--tuning", default=True, help="Which half of PTC to score. Tune on one, and report the other.")
@click.option("--train-rows", type=COUNT, help="Memes to train on. Each suite has its own default.")
@click.option("--epochs", type=COUNT, help="By default the recipe's in the training suite, and 1 in others.")
@click.option("--skip", metavar="REGEX", help="Leave out the contenders and inputs whose names match.")
@click.option("--tiny", is_flag=True, help="Try the suites out on tiny random models. The figures mean nothing.")
def main(suites, base, **options):
    """Time pctl beside its peers. With no suite named, run all but gpu."""
    if suites != ("gpu",) and not options["data"]:
        raise click.UsageError("Give --data.")
    os.environ.update(QUIET_LIBRARIES | NO_TELEMETRY)
    processor = fresh(matrix.processor)
    print(machine(processor), flush=True)
    with tempfile.TemporaryDirectory(prefix="pctl-benchmark-") as scratch:
        if options["tiny"]:
            base = str(fresh(generated.encoder, Path(scratch, "tiny"), "roberta", "tiny"))
        bench = Bench(scratch=Path(scratch), processor=processor, base=base, **options)
        with bench.local if HAS_COMMAND else nullcontext():
            for suite in suites or SUITES:
                import_module(f"tests.benchmarks.{suite}").run(bench)


if __name__ == "__main__":
    main()
