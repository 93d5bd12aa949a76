"""Sends a list of any length as a CSV file or a workbook, in bounded memory."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal

from fastapi.responses import StreamingResponse

from stream_fusion.core.config import ColumnType
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.tables.spreadsheet import write_csv
from stream_fusion.formats.tables.writer import write_table
from stream_fusion.values.meaning import Value
from stream_fusion.web.index.database import Database, Db
from stream_fusion.web.index.paging import Page, Row

Suffix = Literal["csv", "xlsx"]
Rows = Iterable[Sequence[Value | None]]

_PAGE_ROWS = 2000
_CHUNK_BYTES = 2**18
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def all_items(index: Database, read_page: Callable[[Db, int, str], Page[Row]]) -> Iterator[Row]:
    """Yield the items of every page. `read_page` takes a limit and a cursor.

    Each page has its own snapshot, so that a slow download never delays an erasure's rewrite.
    """
    after: str | None = ""
    while after is not None:
        with index.reading() as db:
            page = read_page(db, _PAGE_ROWS, after)
        yield from page.items
        after = page.next


def download(name: str, suffix: Suffix, header: Sequence[str], rows: Rows) -> StreamingResponse:
    """Return a table as an attachment."""
    headers = {"Content-Disposition": f'attachment; filename="{name}.{suffix}"'}
    if suffix == "csv":
        return StreamingResponse(_csv_chunks(chain([header], rows)), 200, headers, "text/csv")
    return StreamingResponse(_chunks_of(_workbook(header, rows)), 200, headers, _WORKBOOK)


def _csv_chunks(rows: Iterator[Sequence[Value | None]]) -> Iterator[bytes]:
    yield "".encode("utf-8-sig")  # Without this mark, Excel assumes another encoding.
    while some := list(islice(rows, _PAGE_ROWS)):
        write_csv(text := io.StringIO(), some)
        yield text.getvalue().encode()


def _workbook(header: Sequence[str], rows: Rows) -> BinaryIO:
    """Write a workbook in which every cell is text, and return it as an open, nameless file."""
    columns: dict[str, ColumnType] = {}
    for name in header:  # An attribute may be called like the first column.
        columns[f"{name} (value)" if name in columns else name] = "text"
    with TemporaryDirectory() as folder:
        path = Path(folder, "export.xlsx")
        try:
            write_table(path, columns, (dict(zip(columns, row, strict=True)) for row in rows))
        except FusionError as error:
            raise FusionError(str(error).replace(str(path), "This cannot be exported")) from None
        return path.open("rb")


def _chunks_of(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, _CHUNK_BYTES), b"")
