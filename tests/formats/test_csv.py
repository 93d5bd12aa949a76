"""CSV is read in blocks, and gives what Python's own `csv` module finds in the whole file."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.tables.csv_files import MAX_CELL_CHARACTERS
from stream_fusion.formats.tables.reader import open_table
from stream_fusion.fusion.batching import cells_of

NAMES = ["id", "b", "c"]
PIECES = [
    "x",
    "é",
    " ",
    "\ufeff",
    '"',
    '""',
    ',"x,y"',
    ',"\n"',
    ",",
    ",",
    ",x,",
    "\n",
    "\r\n",
    "\r",
]


def read(path, most_rows):
    rows = []
    with open_table(path, ["id"]) as table:
        for lines, columns in table.chunks(NAMES, most_rows):
            cells = (cells_of(columns[name].dense(len(lines))) for name in NAMES)
            rows += zip(lines, *cells, strict=True)
    return rows


def expected(text, separator):
    """Return the rows with their lines, or None if the text must be refused."""
    options = {"delimiter": separator, "skipinitialspace": True, "strict": True}
    reader, rows, line = csv.reader(io.StringIO(text, newline=""), **options), [], 2
    try:
        for row in reader:
            cells = [cell.strip() or None for cell in row]
            if any(cells[3:]) or (len(cells) == 1 and cells[0]):
                return None
            if any(cells):
                rows.append((line, *[*cells, None][:3]))
            line = reader.line_num + 2
    except csv.Error:
        return None
    return rows


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES), max_size=14),
    st.sampled_from(",\t|"),
    st.sampled_from([None, 1, 2]),
)
def test_any_text_is_read_as_the_csv_module_reads_it(tmp_path_factory, pieces, separator, most):
    path, text = tmp_path_factory.getbasetemp() / "any.csv", "".join(pieces).replace(",", separator)
    path.write_bytes(f"{separator.join(NAMES)}\n{text}".encode())
    if (rows := expected(text, separator)) is None:
        with pytest.raises(FusionError, match=r"line \d+: "):
            read(path, most)
    else:
        assert read(path, most) == rows


@pytest.mark.parametrize("most_rows", [None, 1])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('2,"open\n3,x,y\n', "a quote is not closed"),
        ('2,"open\n3,"x",y\n', "text follows a closing quote"),
        ('2,x,y,"", ,z\n', "cell 6 has no column name"),
        ("2,x," + "y" * (MAX_CELL_CHARACTERS + 1), "a cell is too long"),
    ],
    ids=lambda given: given[:20],
)
def test_an_error_names_its_line_below_cells_of_several_lines(tmp_path, row, message, most_rows):
    (tmp_path / "t.csv").write_text(f'id,b,c\n1,"a\nb",c\n1,"short\nrow"\n{row}')
    with pytest.raises(FusionError, match=f"line 6: {message}"):
        read(tmp_path / "t.csv", most_rows)
