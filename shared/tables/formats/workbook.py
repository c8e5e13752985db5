"""Excel and OpenDocument workbooks. A sheet holds about a million rows at most, and is read whole."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from pctl.shared.errors import InputError
from pctl.shared.tables.cells import as_string
from pctl.shared.tables.columns import Columns, Header
from pctl.shared.tables.formats.grid import TITLE_ROWS, find_header
from pctl.shared.tables.formats.source import Row, Source
from pctl.shared.tables.formats.text import open_bytes


def open_workbook(path: Path, columns: Columns) -> Source:
    """The one sheet that has a known header. Sheets of notes are passed over."""
    with open_bytes(path) as file:
        try:
            workbook = CalamineWorkbook.from_filelike(file)
            sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names}
        except CalamineError as error:
            raise InputError(f"{path} is not a readable workbook ({error}). Unzip it, or save it again.") from None
    tops = {name: sheet.to_python(skip_empty_area=False, nrows=TITLE_ROWS) for name, sheet in sheets.items()}
    headers = {
        name: find_header([[as_string(cell) or "" for cell in row] for row in top], columns)
        for name, top in tops.items()
    }
    tables = [name for name, header in headers.items() if "text" in columns.roles(header.names)]
    if len(tables) > 1:
        raise InputError(f"{path} has rows on the sheets {', '.join(map(repr, tables))}. Save each as its own file.")
    chosen = tables[0] if tables else max(headers, key=lambda name: headers[name].likelihood())
    header = headers[chosen]

    def rows(names: Sequence[str]) -> Iterator[Row]:
        places = [header.names.index(name) for name in names]
        for number, cells in enumerate(sheets[chosen].to_python(skip_empty_area=False), 1):
            if number > header.rows_above + 1 and any(str(cell).strip() for cell in cells):
                yield number, [cells[at] for at in places], None

    return Source(Header(path, header.names), "row", rows)
