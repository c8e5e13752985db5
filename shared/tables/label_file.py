"""A user's own label set: TOML for a hierarchy, or a plain list with one label a line."""

import tomllib
from pathlib import Path
from typing import Any

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet, persuasion_labels
from pctl.shared.tables.containers.files import File
from pctl.shared.tables.formats.text import TextFile, has_bad_bytes


def read_label_file(path: Path) -> LabelSet:
    lines = [line for line in map(str.strip, _read(path).splitlines()) if line and not line.startswith("#")]
    if not lines:
        raise InputError(f"{path} names no labels. Give one a line.")
    if path.suffix.lower() == ".toml" or lines[0].startswith(("[labels", "[groups")):
        values = read_toml(path)
    elif lines[0].startswith(("[", "{")):
        raise InputError(f"{path} looks like JSON. Give one label a line, or TOML.")
    else:
        values = {"labels": lines}
    if isinstance(names := values.get("labels"), list):
        values["labels"] = {str(name): {} for name in names}
    return LabelSet.checked(values, str(path))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_read(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _read(path: Path) -> str:
    text = "".join(line for _, line in TextFile(File.at(path)).as_saved().lines())
    if has_bad_bytes(text):
        raise InputError(f"{path} is not UTF-8 text throughout. Save it as UTF-8.")
    return text


def chosen_labels(file: str | None) -> LabelSet:
    """What `--labels` says, or else the 20 techniques."""
    return read_label_file(Path(file)) if file else persuasion_labels()
