from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.record_files.record_file import read_records
from stream_fusion.formats.record_files.truth_files import read_truth
from stream_fusion.formats.tables.writer import write_table

CLEAN = """\
cluster_id,source,record_id,updated_at,zip,born,staff,public
7,crm,17,2026-03-01T09:30:00,00501,1990-04-29,12,true
7,web,18,2026-03-02,98109,,0.3,
"""
HEADER = CLEAN.split()[0].split(",")
TYPED = [
    [7, "crm", 17, datetime(2026, 3, 1, 9, 30), (501, "00000"), date(1990, 4, 29), 12.0, True],
    [7.0, "web", 18, date(2026, 3, 2), (98109, "00000"), None, 0.1 + 0.2],
]


@pytest.fixture
def saved(tmp_path):
    def save(sheets, merged=(), hidden=()):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in (sheets if isinstance(sheets, dict) else {"Sheet1": sheets}).items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for line, row in enumerate(rows, 1):
                for column, typed in enumerate(row, 1):
                    cell = sheet.cell(line, column, typed[0] if isinstance(typed, tuple) else typed)
                    if isinstance(typed, tuple):
                        cell.number_format = typed[1]
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def changes(path):
    return list(read_records(Path(path), Config()))


@pytest.mark.parametrize(
    ("sheets", "how"),
    [
        ([HEADER, *TYPED], {}),
        ([line.split(",") for line in CLEAN.split()], {}),
        ([["Customers, March"], [], HEADER, *TYPED], {"merged": ["A1:H1"]}),
        ([HEADER, [], TYPED[0], [" ", None], TYPED[1], []], {}),
        ([[None, None, *row] for row in [[], HEADER, *TYPED]], {}),
        ([HEADER, TYPED[0], [None, *TYPED[1][1:]]], {"merged": ["A2:A3"]}),
        ([[name.replace("cluster_id", " Cluster ID") for name in HEADER], *TYPED], {}),
        ({"Read me": [["Exported on Monday"]], "Empty": [], "Data": [HEADER, *TYPED]}, {}),
        ({"Old": [HEADER, TYPED[0]], "Data": [HEADER, *TYPED]}, {"hidden": ["Old"]}),
    ],
)
def test_a_workbook_as_people_keep_it_gives_what_a_clean_csv_does(saved, tmp_path, sheets, how):
    (tmp_path / "clean.csv").write_text(CLEAN)
    assert changes(saved(sheets, **how)) == changes(tmp_path / "clean.csv")


def test_of_several_sheets_that_fit_one_must_be_named(saved):
    path = saved({"crm": [HEADER, TYPED[0]], "Web 2": [HEADER, TYPED[1]]})
    with pytest.raises(FusionError, match=r"'crm', 'Web 2' could each be meant.*book.xlsx#crm"):
        changes(path)
    assert [each.source for each in changes(f"{path}#web 2")] == ["web"]
    with pytest.raises(FusionError, match=r"no sheet is named 'erp'. Pick from 'crm', 'Web 2'"):
        changes(f"{path}#erp")


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ((12345678, r"000\-00\-0000"), "012-34-5678"),
        ((1234.5, "#,##0.00"), "1234.5"),
        (0.00001, "0.00001"),
        (123456789012345, "123456789012345"),
        (time(14, 55), "14:55:00"),
        ("a_x000D_\nb", "a\r\nb"),
    ],
)
def test_cells_as_text(saved, cell, text):
    assert changes(saved([["cluster_id", "a"], ["c1", cell]]))[0].values == {"a": text}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[4000123456789012, "Oslo"]], "row 2: cluster_id .* a spreadsheet has rounded"),
        ([["c1", "Oslo"], [], ["Exported on Monday"]], "row 4: .*a note or a footer"),
        ([["c1", 2], ["Total", 2]], "row 3: .*row of totals"),
        ([["c1", "Oslo", "west"]], "row 2: cell 3 has no column name"),
        ([["c1", "Oslo"], [None, "Bergen"]], "row 3: cluster_id is missing"),
        ([["c1", "=UPPER(A2)"]], "cell B2: its formula has never been calculated"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_row_and_cause(saved, rows, message):
    with pytest.raises(FusionError, match=message):
        changes(saved([["cluster_id", "city"], *rows]))


def test_a_calculated_formula_gives_its_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "f.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["cluster_id", "c1", "c2"])
        sheet.write(0, 1, "a")
        sheet.write_formula(1, 1, "=1+1", value=2)
        sheet.write_formula(2, 1, "=UPPER(A3)", value="C2")
    assert [each.values["a"] for each in changes(tmp_path / "f.xlsx")] == ["2", "C2"]


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "no .xlsx workbook"), ("a.xls", "as .xlsx")]
)
def test_what_is_no_workbook_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(FusionError, match=message):
        changes(tmp_path / name)


PIECES = ["'", "=", "+", "0", "1", "e", "-", "é", "\x01", "\r", "\n", '"', "<r>", "</r>", "_x000D_"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join).map(str.strip)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
@settings(max_examples=10)
@given(st.lists(TEXTS.filter(bool), min_size=40, max_size=40))
def test_any_text_that_we_write_reads_back_whole(tmp_path_factory, name, texts):
    path = tmp_path_factory.getbasetemp() / name
    rows = [
        {"cluster_id": f"0{number}", "a": text} for number, text in enumerate([*texts, "<r>a</r>"])
    ]
    write_table(path, {"cluster_id": "text", "a": "text"}, rows)
    written = {row["cluster_id"]: {"a": row["a"]} for row in rows}
    assert read_truth(path, Config()) == written
    assert {each.cluster_id: each.values for each in changes(path)} == written


def test_a_workbook_holds_text_as_text_and_refuses_what_it_would_cut(tmp_path):
    path, columns = tmp_path / "t.xlsx", {"a": "text", "n": "integer", "d": "date"}
    rows = [
        {"a": "=1+1", "n": 12, "d": date(1990, 4, 29)},
        {"a": "007", "n": 2**60, "d": date(1850, 1, 2)},
    ]
    write_table(path, columns, rows)
    cells = [
        (c.value, c.data_type) for row in openpyxl.load_workbook(path).active[2:3] for c in row
    ]
    assert cells == [
        *[("=1+1", "s"), (12, "n"), (datetime(1990, 4, 29), "d")],
        *[("007", "s"), (str(2**60), "s"), ("1850-01-02", "s")],
    ]
    with pytest.raises(FusionError, match="32,767 characters in a cell, and 'a' in row 2"):
        write_table(path, columns, [{"a": "x" * 40_000}])
