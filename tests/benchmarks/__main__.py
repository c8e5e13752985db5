"""The one benchmark command. A suite is a file in this folder with a function `run(bench)` that prints its table."""

import os
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import click

from tests.benchmarks.harness import Bench, machine

SUITES = [
    file.name for file in pkgutil.iter_modules([Path(__file__).parent]) if file.name not in ("__main__", "harness")
]
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option("--data", type=FOLDER, required=True, help="Holds semeval2021/ and, for over 700 rows, ptc/.")
@click.option("--base", default="FacebookAI/roberta-base", help="The encoder to fine-tune.")
@click.option("--member", type=FOLDER, help="A trained member to score with. By default, the training suite's.")
@click.option("--rows", type=click.IntRange(1), default=512, help="Texts to score.")
@click.option("--train-rows", type=click.IntRange(1), default=688, help="Memes to train on.")
@click.option("--epochs", type=click.IntRange(1), default=1)
def main(suites, **options):
    """Time pctl beside its peers. With no suite named, run training and scoring."""
    os.environ.update(
        OPENVINO_TELEMETRY_OPTOUT="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_HUB_DISABLE_PROGRESS_BARS="1",
        TRANSFORMERS_VERBOSITY="error",
    )
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory(prefix="pctl-benchmark-") as scratch:
        for suite in suites or ("training", "scoring"):
            import_module(f"tests.benchmarks.{suite}").run(Bench(scratch=Path(scratch), **options))


if __name__ == "__main__":
    main()
