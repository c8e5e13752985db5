"""The limits on input. The longest caption seen in a large public dump has about 60,000 characters."""

from pctl.shared.errors import InputError

TEXT_CHARACTERS = 1_000_000
ROW_CHARACTERS = 16_000_000
"""A row with all its columns, which leaves room for an embedded image."""
PICTURE_BYTES = 100_000_000
NESTING = 100
CONTAINER_NESTING = 3
"""Archives within archives, and likewise layers of compression."""
ARCHIVE_MEMBERS = 1_000_000
UNPACKED_BYTES = 1_000_000_000
UNPACKED_RATIO = 1000
"""A file may unpack to `UNPACKED_BYTES`, or to this many times its size if that is more. Real dumps stay below 50."""


def row_too_long(file: object, line: int) -> InputError:
    return InputError(
        f"{file}, line {line}: the row passes the limit of {ROW_CHARACTERS:,} characters. "
        "Close its quotes if they are open, or shorten it."
    )


def too_deep(file: object, line: int) -> InputError:
    return InputError(f"{file}, line {line}: the row passes the limit of {NESTING} levels of nesting. Flatten it.")


def too_large(file: object, most: int) -> InputError:
    return InputError(
        f"{file} passes the limit of {most:,} bytes when it is unpacked. If you trust it, unpack it yourself."
    )


def packed_too_deep(file: object) -> InputError:
    return InputError(
        f"{file} passes the limit of {CONTAINER_NESTING} levels of archives or compression. Unpack the outer ones."
    )
