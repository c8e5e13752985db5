"""`pctl submit`, which gathers the kinds of job."""

import click

from pctl.cli.context import example
from pctl.cli.submit.augment import augment
from pctl.cli.submit.distill import distill
from pctl.cli.submit.ocr import ocr
from pctl.cli.submit.score import score
from pctl.cli.submit.train import train
from pctl.cli.submit.vote import vote


@click.group(
    commands=[train, score, ocr, augment, distill, vote],
    epilog=example("pctl submit score dump.csv --model memes --out scored.csv"),
)
def submit() -> None:
    """Submit a job, and print its id."""
