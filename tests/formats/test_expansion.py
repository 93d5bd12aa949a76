"""A small file that expands is read at the cost of its real cells, or refused with the cause."""

import gzip
import re
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from stream_fusion import FusionError, fuse, fuse_facts
from stream_fusion.formats.tables.workbooks import open_workbook

LONG = "x" * 100_000


def workbook(path, edit=lambda xml: xml, rows=(("c1", "Oslo"), ("c2", "Hull"))):
    """Write a workbook, and apply `edit` to the XML of its sheet."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("cluster_id", "city"), *rows]):
            sheet.write_row(number, 0, row)
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, edit(xml) if name.endswith("sheet1.xml") else xml)
    return path


def appending(rows="", merged=None):
    merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged else ""
    return lambda xml: xml.replace("</sheetData>", f"{rows}</sheetData>{merges}")


@pytest.mark.parametrize(
    "edit",
    [
        appending('<row r="1048576"/>', "XFD2:XFD1048576"),
        appending('<row r="1048576"/>', "A3:A1048576"),
        appending('<row r="1048576"/>', "C1:XFD1048576"),
        appending('<row r="2000000000"><c r="A2000000000"/></row>'),
        appending("".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(4, 500))),
    ],
)
def test_a_sheet_costs_only_its_filled_cells(tmp_path, edit):
    with open_workbook(workbook(tmp_path / "b.xlsx", edit)) as [sheet]:
        rows = sheet.rows("b.xlsx", 1)
        assert [next(rows, None) for _ in range(4)] == [
            (1, ["cluster_id", "city"]),
            (2, ["c1", "Oslo"]),
            (3, ["c2", "Hull"]),
            None,
        ]


def test_a_column_far_to_the_right_does_not_widen_the_rows(tmp_path):
    path = workbook(tmp_path / "b.xlsx", lambda xml: xml.replace('r="B', 'r="XFD'))
    with open_workbook(path) as [sheet]:
        assert {len(cells) for _, cells in sheet.rows("b.xlsx", 1)} == {2}
    assert [entity.values for entity in fuse(path)] == [{"city": "Oslo"}, {"city": "Hull"}]


@pytest.mark.parametrize(
    "edit",
    [
        lambda xml: re.sub(r' r="\w+"', "", xml),
        lambda xml: xml.replace('<dimension ref="A1:B3"/>', '<dimension ref="A1"/>'),
    ],
    ids=["no references", "a wrong size"],
)
def test_a_sheet_ends_where_its_values_do(tmp_path, edit):
    path = workbook(tmp_path / "b.xlsx", edit)
    assert [entity.values for entity in fuse(path)] == [{"city": "Oslo"}, {"city": "Hull"}]


@pytest.mark.parametrize(
    ("row", "message"), [(2, "it is damaged"), (2 * 10**9, "the gaps between its cells")]
)
def test_a_row_out_of_its_place_is_refused(tmp_path, row, message):
    edit = appending(f'<row r="{row}"><c r="A{row}"><v>7</v></c></row>')
    with pytest.raises(FusionError, match=message):
        fuse(workbook(tmp_path / "b.xlsx", edit))


def test_a_workbook_that_expands_is_refused(tmp_path):
    with pytest.raises(FusionError, match=r"a.xlsx: unpacking would expand.*200 times"):
        fuse(workbook(tmp_path / "a.xlsx", appending("<row/>" * 3_000_000)))
    with pytest.raises(FusionError, match="the text that its cells repeat would expand"):
        fuse(workbook(tmp_path / "b.xlsx", rows=[("c1", LONG[:32_000])] * 5000))
    rows = [("c1", LONG[:32_000]), *[("c1",)] * 5000]
    with pytest.raises(FusionError, match="its merged cells would expand"):
        fuse(workbook(tmp_path / "c.xlsx", appending(merged="B2:B9999"), rows))


@pytest.mark.parametrize("filler", [b"\n", b"x", b"c1,Oslo\n"])
def test_a_gzip_file_that_expands_is_refused(tmp_path, filler):
    content = b"cluster_id,city\n" + filler * (20_000_000 // len(filler))
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(content))
    with pytest.raises(FusionError, match=r"unpacking would expand.*unpack it first"):
        fuse(tmp_path / "r.csv.gz")


def repeated(value, count):
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), count), [value])


def one_list(items):
    return pa.ListArray.from_arrays([0, len(items)], items)


COLUMNS = {
    "text": (lambda: repeated(LONG, 50_000), {}),
    "text in a list": (lambda: one_list(repeated(LONG, 50_000)), {}),
    "text in a struct": (lambda: pa.StructArray.from_arrays([repeated(LONG, 50_000)], ["a"]), {}),
    "a long list": (lambda: one_list(pa.repeat(pa.scalar(1, pa.int8()), 20_000_000)), {}),
    "shared prefixes": (
        lambda: pa.chunked_array([pa.array([LONG] * 20)] * 100),
        {"use_dictionary": False, "column_encoding": {"notes": "DELTA_BYTE_ARRAY"}},
    ),
    "wide nulls": (lambda: pa.chunked_array([pa.nulls(20, pa.binary(100_000))] * 100), {}),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_parquet_column_that_expands_is_refused_unless_it_is_ignored(tmp_path, name):
    make, options = COLUMNS[name]
    notes = make()
    table = pa.table({"cluster_id": repeated("c1", len(notes)), "notes": notes})
    path = tmp_path / "r.parquet"
    pq.write_table(table, path, store_schema=False, compression="zstd", **options)
    with pytest.raises(FusionError, match="the values of column 'notes' would expand"):
        fuse(path)
    assert len(fuse(path, config={"columns": {"ignore": ["notes"]}})) == 1


@pytest.mark.parametrize("read", [fuse, fuse_facts])
def test_a_parquet_file_of_countless_rows_is_refused(tmp_path, read):
    names = "cluster_id", "subject", "relation", "object"
    pq.write_table(pa.table(dict.fromkeys(names, repeated("a", 10**6))), tmp_path / "r.parquet")
    with pytest.raises(FusionError, match="its 1,000,000 rows would expand"):
        read(tmp_path / "r.parquet")


@pytest.mark.parametrize("encoding", ["polars", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_ordinary_parquet_is_measured_and_read(tmp_path, encoding):
    values = {"a.b": "Oslo", "tags": ["x", "y"], "place": {"zip": "0150", "floor": 2}}
    frame, path = pl.DataFrame([{"cluster_id": "c1", **values}]), tmp_path / "r.parquet"
    if encoding == "polars":
        frame.write_parquet(path)
    else:
        options = {"use_dictionary": False, "column_encoding": {"cluster_id": encoding}}
        pq.write_table(frame.to_arrow(), path, **options)
    assert fuse(path)[0].values == values
