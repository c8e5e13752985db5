"""Excel and OpenDocument workbooks. A sheet holds about a million rows at most, and is read whole."""

from collections.abc import Iterator, Sequence

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from pctl.shared.errors import InputError
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import Columns, Header
from pctl.shared.tables.containers.files import File
from pctl.shared.tables.formats.grid import TITLE_ROWS, find_header
from pctl.shared.tables.formats.source import Row, Source

_last_loaded: dict[File, dict[str, CalamineSheet]] = {}
"""One workbook stays in memory between its header and its rows, however many a folder has."""


def open_workbook(file: File, columns: Columns) -> Source:
    """The one sheet that has a known header. Sheets of notes are passed over."""
    _last_loaded.clear()
    _last_loaded[file] = sheets = _sheets(file)
    tops = {name: sheet.to_python(skip_empty_area=False, nrows=TITLE_ROWS) for name, sheet in sheets.items()}
    headers = {
        name: find_header([[as_string(cell) or "" for cell in row] for row in top], columns)
        for name, top in tops.items()
    }
    tables = [name for name, header in headers.items() if "text" in header.roles]
    if len(tables) > 1:
        raise InputError(f"{file} has rows on the sheets {', '.join(map(repr, tables))}. Save each as its own file.")
    chosen = tables[0] if tables else max(headers, key=lambda name: headers[name].likelihood())
    header = headers[chosen]

    def rows(names: Sequence[str]) -> Iterator[Row]:
        places = [header.names.index(name) for name in names]
        grid = (_last_loaded.pop(file, None) or _sheets(file))[chosen].to_python(skip_empty_area=False)
        are_filled = [any(str(cell).strip() for cell in cells) for cells in grid]
        # With one column, a blank row above the last is a row with an empty text.
        keeps_blanks_until = len(grid) - are_filled[::-1].index(True) if sum(map(bool, header.names)) == 1 else 0
        for number, (cells, is_filled) in enumerate(zip(grid, are_filled, strict=True), 1):
            if number > header.rows_above + 1 and (is_filled or number < keeps_blanks_until):
                yield number, [cells[at] for at in places], None

    return Source(Header(file, header.names), "workbook", "row", rows)


def _sheets(file: File) -> dict[str, CalamineSheet]:
    with file.open_seekable() as stream:
        try:
            workbook = CalamineWorkbook.from_filelike(stream)
            return {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names}
        except CalamineError as error:
            raise InputError(f"{file} is not a readable workbook ({error}). Save it again.") from None
