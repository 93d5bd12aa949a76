import csv

import pytest

from stream_fusion import fuse
from stream_fusion.core.errors import FusionError
from stream_fusion.engine.state.latest import live_overrides
from stream_fusion.formats.files.override_files import read_overrides
from stream_fusion.formats.files.review_sheet import write_sheet
from stream_fusion.formats.tables.json_rows import InMemoryRows
from stream_fusion.fusion.review_items import cells_to_review


def gist(changes):
    return [(c.cluster_id, c.attribute, c.value, c.source_values) for c in live_overrides(changes)]


def test_csv_overrides(tmp_path):
    (tmp_path / "o.csv").write_text(
        "Cluster ID;Attribute;Value;source_values;deleted;updated_at\n"
        "c1;zip;00501;;;2026-02-01\n"
        "c1;zip;older;;;2026-01-01\n"
        'c1;city;Oslo;"[""Bergen""]";;\n'
        "c1;fax;(none);;;\n"
        "c2;city;Bath;;;\n"
        "c2;city;;;yes;\n"
    )
    assert gist(read_overrides(tmp_path / "o.csv")) == [
        ("c1", "zip", "00501", None),
        ("c1", "city", "Oslo", ["Bergen"]),
        ("c1", "fax", None, None),
    ]


def test_json_overrides_keep_their_types(tmp_path):
    (tmp_path / "o.jsonl").write_text(
        '{"cluster_id": 1, "attribute": "staff", "value": 22, "source_values": [11]}\n'
        '{"cluster_id": 1, "attribute": "fax", "value": null}\n'
    )
    changes = read_overrides(tmp_path / "o.jsonl")
    assert gist(changes) == [("1", "staff", 22, [11]), ("1", "fax", None, None)]


@pytest.mark.parametrize(
    ("row", "message"), [("c1,city,,", "value is blank"), ("c1,city,a,b", "must be a JSON list")]
)
def test_an_unclear_override_is_refused(tmp_path, row, message):
    (tmp_path / "o.csv").write_text(f"cluster_id,attribute,value,source_values\n{row}\n")
    with pytest.raises(FusionError, match=f"line 2: .*{message}"):
        read_overrides(tmp_path / "o.csv")


@pytest.fixture
def filled_in(tmp_path):
    """Fills in the sheet of one cell with these claims, and saves it as a spreadsheet might."""

    def fill(claims, **typed):
        fused = fuse({"cluster_id": "007", "a": claim} for claim in claims)
        write_sheet(tmp_path / "sheet.csv", cells_to_review(fused, 10))
        with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
            [row] = csv.DictReader(file)
        assert not any(cell.startswith(("=", "00")) for cell in row.values())
        with (tmp_path / "sheet.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([row, (row | typed).values()])
        return [change[2:] for change in gist(read_overrides(tmp_path / "sheet.csv"))]

    return fill


@pytest.mark.parametrize(
    ("claims", "typed", "overrides"),
    [
        (["Oslo"], {}, []),
        (["Oslo"], {"correction": "Bergen"}, [("Bergen", None)]),
        (["Oslo"], {"correction": "(none)"}, [(None, None)]),
        (["00501"], {"correction": "'00502"}, [("00502", None)]),
        (["00501"], {"correction": "10001"}, [("10001", None)]),
        (["00501"], {"correction": "'502"}, [("502", None)]),
        (["=A1", "=A1", "=B2"], {"confirmed": "x"}, [("=A1", None)]),
        ([["golf"]], {"confirmed": "YES"}, [(["golf"], None)]),
        ([11, 11, 12], {"correction": "22", "until_sources_change": "x"}, [(22, [11, 12])]),
    ],
)
def test_a_filled_in_sheet_is_overrides(filled_in, claims, typed, overrides):
    assert filled_in(claims, **typed) == overrides


@pytest.mark.parametrize(
    ("claims", "typed", "message"),
    [
        (["Oslo"], {"fused_value": "Bergen"}, "fused_value was edited"),
        (["Oslo"], {"correction": "Bergen", "confirmed": "x"}, "both confirmed and corrected"),
        (["Oslo"], {"lift": "x", "confirmed": "x"}, "both lifted and kept"),
        (["Oslo"], {"put_on": "c2"}, "for suspended overrides alone"),
        (["Oslo"], {"confirmed": "x", "records": "crm/1"}, "records must be blank or a JSON list"),
        (["00501"], {"correction": "502"}, "dropped its leading zeros"),
        (["4000123412341234"], {"correction": "4.00012E+15"}, "rounded the correction"),
        (range(20), {"correction": "1", "until_sources_change": "x"}, "does not hold all"),
    ],
)
def test_an_unclear_sheet_is_refused(filled_in, claims, typed, message):
    with pytest.raises(FusionError, match=f"line 2: .*{message}"):
        filled_in(claims, **typed)


def test_rows_name_their_records_steward_and_reason_or_take_the_defaults(tmp_path):
    records = '"[{""source"": ""crm"", ""record_id"": 7}]"'
    (tmp_path / "o.csv").write_text(
        "cluster_id,attribute,value,deleted,Records,Steward,Reason\n"
        f"c1,city,Oslo,,{records},kim,'=called\nc1,zip,,true,{records},,\nc2,city,Bath,,,,\n"
    )
    changes = read_overrides(tmp_path / "o.csv", "desk", "audit")
    assert [(c.records, c.steward, c.reason) for c in changes] == [
        ((("crm", "7"),), "kim", "=called"),
        ((("crm", "7"),), "desk", "audit"),
        (None, "desk", "audit"),
    ]


def test_a_sheet_of_the_first_release_reads(tmp_path):
    (tmp_path / "sheet.csv").write_text(
        "cluster_id,attribute,fused_value,confidence_percent,sources,alternatives,decided_by,"
        "correction,confirmed,until_sources_change,source_values,all_listed\n"
        'c1,city,Oslo,50,crm,Bath (40%),vote,,x,x,"[""Oslo"",""Bath""]",yes\n'
    )
    [change] = read_overrides(tmp_path / "sheet.csv")
    assert (gist([change]), change.records) == ([("c1", "city", "Oslo", ["Oslo", "Bath"])], None)


@pytest.mark.parametrize(
    ("count", "width", "is_listed"), [(3, 1, True), (400, 100, False), (1001, 1, False)]
)
def test_the_sheet_has_all_of_an_entitys_records_or_none(tmp_path, count, width, is_listed):
    ids = [f"{number:0{width}}" for number in range(count)]
    fused = fuse({"cluster_id": "c", "record_id": name, "a": name[-1]} for name in ids)
    write_sheet(tmp_path / "sheet.csv", cells_to_review(fused, 1))
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    [change] = read_overrides(
        InMemoryRows("sheet", [{k: v for k, v in row.items() if v} | {"confirmed": "x"}])
    )
    assert change.records == (tuple(("", name) for name in ids) if is_listed else None)
