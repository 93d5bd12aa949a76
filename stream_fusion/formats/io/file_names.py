"""Work out a file's format and sheet from its name, and name files in messages."""

import re
from pathlib import Path
from typing import Literal

from stream_fusion.core.errors import FusionError, InvalidItem

Format = Literal["csv", "jsonl", "parquet", "xlsx"]

STANDARD_STREAM = Path("-")

_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
_OTHER_WORKBOOKS = ".xls", ".xlsb", ".ods", ".numbers"
_WITH_SHEET = re.compile(r"(.*?\.xls[xm])#(.+)", re.IGNORECASE)


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """Split a path into the workbook's file and the sheet that is named after a `#`, if any.

    >>> file, sheet = split_sheet(Path("book.xlsx#Q1 2026"))
    >>> file.name, sheet
    ('book.xlsx', 'Q1 2026')
    """
    found = _WITH_SHEET.fullmatch(path.name)
    return (path.with_name(found[1]), found[2]) if found else (path, None)


def plain_name(path: Path) -> str:
    """Return the sheet's name if the path has one, or else the file's without its extensions."""
    return split_sheet(path)[1] or Path(re.sub(r"(?i)\.gz\Z", "", path.name)).stem


def input_format(path: Path) -> Format | None:
    """Return the format that a path implies, or None if only the content can tell."""
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise FusionError(f"{path}: cannot read {path.suffix}. Save it as .xlsx or CSV.")
    return "parquet" if path.is_dir() else _FORMATS.get(_ending(split_sheet(path)[0]))


def output_format(path: Path, *allowed: Format) -> Format:
    """Return the format to write, or raise an error if the extension is not allowed.

    If `allowed` is empty, all formats are. A name without an extension gets the first allowed one.
    """
    allowed = allowed or ("jsonl", "csv", "parquet", "xlsx")
    ending = _ending(path)
    found = _FORMATS.get(ending) if ending else allowed[0]
    is_packed_twice = found in ("parquet", "xlsx") and path.suffix.lower() == ".gz"
    if not found or found not in allowed or is_packed_twice or ending == ".xlsm":
        endings = " or ".join(f".{name}" for name in allowed)
        raise FusionError(f"{path}: cannot write {path.suffix}. End the name in {endings}.")
    return found


def name_of(given: object) -> str:
    """Return the name of an input for messages."""
    return "standard input" if given == STANDARD_STREAM else str(given)


def place_of(path: object, line: int) -> str:
    """Return a position for messages, such as "a.csv, line 3" or "a.xlsx, row 3"."""
    is_text = isinstance(path, Path) and input_format(path) not in ("parquet", "xlsx")
    return f"{name_of(path)}, {'line' if is_text else 'row'} {line}"


class at_line:
    """Turns an `InvalidItem` in the block into an error that names the file and the line.

    This is entered for every row, and a class costs far less than `contextmanager` does.
    """

    def __init__(self, path: object, line: int) -> None:
        self._path, self._line = path, line

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InvalidItem):
            raise FusionError(f"{place_of(self._path, self._line)}: {error}") from None


def output_name(path: Path) -> str:
    """Return the name of an output for messages."""
    return "standard output" if path == STANDARD_STREAM else str(path)


def _ending(path: Path) -> str:
    """Return the file's extension in lower case, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
