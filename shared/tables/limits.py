"""The limits on input. The longest caption seen in a large public dump has about 60,000 characters."""

from pathlib import Path

from pctl.shared.errors import InputError

TEXT_CHARACTERS = 1_000_000
ROW_CHARACTERS = 16_000_000
"""A row with all its columns, which leaves room for an embedded image."""
NESTING = 100


def row_too_long(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: the row passes the limit of {ROW_CHARACTERS:,} characters. "
        "Close its quotes if they are open, or shorten it."
    )


def too_deep(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: the row passes the limit of {NESTING} levels of nesting. Flatten it.")
