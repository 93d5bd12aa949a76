"""Scan a sheet's XML for what openpyxl's read-only mode does not tell.

That mode leaves merged ranges out, and takes a formula that was never calculated for a blank cell.
It also fills the gaps between cells, so it must be told where the values end.
"""

from collections import defaultdict
from string import digits
from typing import IO
from xml.parsers import expat

from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

from stream_fusion.core.errors import FusionError


class SheetLayout:
    """Holds a sheet's merged ranges, and the last row and column that have a value."""

    def __init__(self, xml: IO[bytes], place: str, first_row: int) -> None:
        """Scan the XML, and refuse a formula without a result in `first_row` or below it."""
        self.last_row = self.last_column = 1
        # By a merged range's first row: its column, counted from 0, and its last row.
        self.merges: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._place, self._first_row = place, first_row
        self._row = self._column = 0
        self._is_text = self._lacks_result = False
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start_element
        self._parser.ParseFile(xml)
        self._check_result()

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        """Handle an opening XML tag: track the position, and note formulas and merged cells."""
        match tag.rpartition(":")[2]:
            case "c":  # A cell. One without a reference follows the one before it.
                self._check_result()
                letters = attributes.get("r", "").rstrip(digits)
                self._column = column_index_from_string(letters) if letters else self._column + 1
                self._is_text = attributes.get("t") == "str"
            case "v" | "is":  # The cell's value.
                self.last_row = self._row
                if self._column > self.last_column:
                    self.last_column = self._column
                if self._lacks_result:
                    self._parser.CharacterDataHandler = self._found_result
            case "row":
                self._check_result()
                self._start_row(int(float(attributes.get("r", self._row + 1))))
            case "f":  # The cell's formula. A result that is text may be empty.
                self._lacks_result = not self._is_text and self._row >= self._first_row
            case "mergeCells":
                self._check_result()
            case "mergeCell":
                column, top, _, last = range_boundaries(attributes["ref"])
                self.merges[top].append((column - 1, last))

    def _start_row(self, number: int) -> None:
        if number <= self._row:  # openpyxl would skip the row without a word.
            raise ValueError("The rows are out of order")
        self._row, self._column = number, 0

    def _found_result(self, _: str) -> None:
        self._lacks_result, self._parser.CharacterDataHandler = False, None

    def _check_result(self) -> None:
        """Raise an error if the cell that has just ended has a formula and no result."""
        if self._lacks_result:
            raise FusionError(
                f"{self._place}, cell {get_column_letter(self._column)}{self._row}: its formula "
                "has never been calculated. Open the workbook in a spreadsheet and save it, or put "
                "values in the place of the formulas."
            )
