"""What every command starts from, and the options that several share."""

import io
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from pctl.shared.settings import Settings
from pctl.shared.store import Store, open_store
lazy from pctl.scheduler import jobs
lazy from pctl.scheduler.registry import models
lazy from pctl.shared.tables.columns import Columns
lazy from pctl.worker.ocr.models import find_models


class Context:
    """Lazy, so that `--help` works whatever the environment says."""

    submitting: list[str] | None = None
    """In `submit`, the ids of the jobs that it has begun to store."""

    @cached_property
    def settings(self) -> Settings:
        return Settings.from_environment(os.environ)

    @cached_property
    def store(self) -> Store:
        return open_store(self.settings.store)


class Numbers(click.ParamType[Any]):
    name = "numbers"

    def __init__(self, each: click.ParamType[Any]) -> None:
        self._each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Any, ...]:
        return tuple(self._each.convert(part.strip(), param, ctx) for part in value.strip(", ").split(","))


class Positive(click.FloatRange):
    def __init__(self, most: float) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (number := super().convert(value, param, ctx)) > 0:  # NaN passes click's own comparisons.
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def _known_encoding(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError, ValueError:
        raise click.BadParameter(f"{name!r} is not an encoding. Give one such as utf-8, cp1252 or cp1251.") from None


def _holds_ocr_models(_context: click.Context, _parameter: click.Parameter, folder: Path | None) -> Path | None:
    if folder:
        find_models(folder)
    return folder


def example(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def completing(names: Callable[[Store], list[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda _context, _parameter, start: [name for name in names(Context().store) if name.startswith(start)]


def _job_ids(store: Store) -> list[str]:
    return jobs.all_ids(store)


def _model_names(store: Store) -> list[str]:
    return sorted({reference.partition("@")[0] for reference in models.references(store)})


complete_job, complete_model = completing(_job_ids), completing(_model_names)
pass_context = click.make_pass_decorator(Context, ensure=True)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
job_argument = click.argument("job_id", metavar="JOB", shell_complete=complete_job)
model_argument = click.argument("reference", metavar="NAME[@VERSION]", shell_complete=complete_model)
labels_option = click.option(
    "--labels", "label_file", metavar="FILE", help="Your own label set, in place of the 20 techniques."
)
text_column_option = click.option("--text-column", metavar="NAME", help="Where the text is, if not under a usual name.")
id_column_option = click.option("--id-column", metavar="NAME", help="Where the id is, if not under a usual name.")
encoding_option = click.option(
    "--encoding", metavar="NAME", callback=_known_encoding, help="Of text files, if not UTF-8, UTF-16 or Windows-1252."
)
keep_option = click.option(
    "--keep",
    multiple=True,
    metavar="COLUMNS",
    callback=lambda _context, _parameter, lists: tuple(name for names in lists for name in names.split(",") if name),
    help="Columns to carry into the results, with commas or repeated.",
)
precision_option = click.option(
    "--precision",
    type=click.Choice(["auto", "bf16", "fp32"]),
    default="auto",
    help="auto, the default, is the fastest precision that keeps fp32's labels on 99% of rows.",
)
reads_option = click.option(
    "--reads", type=click.Choice(["english", "anything"]), help="Override which texts the model is given."
)
threshold_option = click.option(
    "--threshold", type=Positive(1), help="Give any label from this probability up, in place of the model's thresholds."
)
back_off_option = click.option(
    "--back-off/--no-back-off",
    default=None,
    help="Name a group, such as Ethos, where it is likely and none of its labels is. By default as the model does.",
)
spans_option = click.option("--spans", is_flag=True, help="Mark the words behind each label.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
ocr_models_option = click.option(
    "--ocr-models",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    callback=_holds_ocr_models,
    help="PaddleOCR models in ONNX format, to read pictures in other scripts.",
)


def picture_options(command: Callable[..., None]) -> Callable[..., None]:
    column = click.option("--image-column", metavar="NAME", help="Read each row's picture, whose path is here.")
    flag = click.option("--pictures", is_flag=True, help="Read an export's pictures, or those under a usual name.")
    return column(flag(ocr_models_option(command)))


def pop_columns(options: dict[str, Any]) -> Columns:
    """Take what says how to read a dump out of a command's options."""
    image = options.pop("image_column", None)
    return Columns(
        text=options.pop("text_column"),
        id=options.pop("id_column"),
        labels=options.pop("labels_column", None),
        keep=options.pop("keep", ()),
        encoding=options.pop("encoding"),
        image=image,
        pictures=options.pop("pictures", False) or image is not None,
        ocr_models=options.pop("ocr_models", None),
    )
