"""The commands on Parquet files, workbooks, several files and standard streams."""

import csv
import io
import json
import os
import pty
import select
import subprocess
import sys
from datetime import date
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.support.command_files import RECORDS, lines_of
from tests.support.kafka.harness import COMMAND

pytestmark = pytest.mark.usefixtures("run")

CRM = "Entity,Customer ID,Full Name,Modified,ssn\nc1,1,Ann,13/02/2026,123\nc2,2,Bob,01/02/2026,4\n"
ERP = "cluster_id,record_id,updated_at,Name,city\nc1,1,02/14/2026,Ann Roe,Oslo\n"
FILES = """
attributes.name.rule = "newest"
[files.crm]
cluster_id = "Entity"
record_id = "Customer ID"
rename = { "full name" = "name", Modified = "updated_at" }
ignore = ["SSN"]
"""


def converted(name, ending):
    frame = pd.read_csv(f"{name}.csv")
    save = frame.to_parquet if ending == "parquet" else frame.to_excel
    save(f"{name}.{ending}", index=False)


@pytest.mark.parametrize("ending", ["parquet", "xlsx"])
def test_every_table_may_be_in_either_format(run, ending):
    run("sample s --companies 30")
    os.chdir("s")
    records = pd.read_csv("records.csv", dtype=str, keep_default_na=False)
    records[["cluster_id", "source", "record_id"]].drop_duplicates().to_csv("run.csv", index=False)
    Path("o.csv").write_text(f"cluster_id,attribute,value\n{records.cluster_id[0]},city,Hull\n")
    for name in "facts", "labels", "run", "o":
        converted(name, ending)
    for name in "records", "truth":
        frame = pd.read_csv(f"{name}.csv", dtype=str, keep_default_na=False)
        frame = frame.map(lambda cell: cell.removeprefix("'"))
        (frame.to_parquet if ending == "parquet" else frame.to_excel)(
            f"{name}.{ending}", index=False
        )
    results = []
    for end in "csv", ending:
        run(f"train records.{end} --truth truth.{end} --out m{end}")
        inputs = f"--facts facts.{end} --clusters run.{end} --overrides o.{end} --model m{end}"
        run(f"fuse records.{end} {inputs} --out fused.jsonl")
        run(f"fuse-facts facts.{end} --labels labels.{end} --out verdicts.jsonl")
        results.append((lines_of("fused.jsonl"), lines_of("verdicts.jsonl")))
    assert results[0] == results[1]
    run(f"fuse-facts facts.csv --labels labels.csv --out v.{ending}")
    verdicts = (pd.read_parquet if ending == "parquet" else pd.read_excel)(f"v.{ending}")
    assert verdicts.probability.tolist() == [line["probability"] for line in results[0][1]]


@pytest.mark.parametrize("out", ["fused.parquet", "fused.xlsx"])
def test_fuse_writes_flat_typed_rows(run, out):
    Path("r.csv").write_text(
        "cluster_id,source,born,phone,staff,zip\n"
        '007,crm,29 April 1990,(206) 555-0100,"1,200",00501\nc2,web,,,lots,\n'
    )
    Path("c.toml").write_text(
        'attributes = { phone = { kind = "phone", locale = "en_US" }, staff.kind = "number" }\n'
        'golden = { types = { born = "date" }, source = true }'
    )
    assert "Values of 'staff' that are no number" in run(f"fuse r.csv --config c.toml --out {out}")
    if out.endswith("parquet"):
        first, second = pq.read_table(out).to_pylist()
    else:
        header, *rows = openpyxl.load_workbook(out).active.values
        first, second = (dict(zip(header, row, strict=True)) for row in rows)
        first["born"] = first["born"].date()
    values = {"born": date(1990, 4, 29), "phone": "+12065550100", "staff": 1200, "zip": "00501"}
    assert first == {"cluster_id": "007", **values, **{f"{name}_source": "crm" for name in values}}
    assert second == dict.fromkeys(first) | {"cluster_id": "c2"}
    assert "lack the evidence" in run(f"review {out} --out sheet.csv", fails=True)


def test_a_review_sheet_in_a_workbook_is_filled_in_and_read_back(run):
    Path("r.csv").write_text("cluster_id,source,zip\n007,a,00501\n007,b,=1\nc2,a,x\nc2,b,y\n")
    run("fuse r.csv --out fused.jsonl")
    for _ in range(2):  # A blank one may be replaced.
        run("review fused.jsonl --out sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    header = [cell.value for cell in book.active[1]]
    rows = {row[0].value: dict(zip(header, row, strict=True)) for row in book.active[2:3]}
    typed = rows["007"]["correction"]
    assert book.active.column_dimensions["E"].number_format == "@"
    typed.value, rows["c2"]["confirmed"].value = "00777", "x"
    book.save("sheet.xlsx")
    assert "no blank sheet" in run("review fused.jsonl --out sheet.xlsx", fails=True)
    run("export-truth sheet.xlsx --out truth.parquet")
    assert pq.read_table("truth.parquet").to_pylist() == [
        {"cluster_id": "007", "zip": "00777"},
        {"cluster_id": "c2", "zip": rows["c2"]["fused_value"].value},
    ]


def test_a_review_sheet_in_parquet_is_filled_in_and_read_back(run):
    run("fuse records.csv --out fused.jsonl")
    run("review fused.jsonl --limit 1 --out sheet.parquet")
    pd.read_parquet("sheet.parquet").assign(correction="Hull").to_parquet("sheet.parquet")
    run("fuse records.csv --overrides sheet.parquet --out fused.jsonl")
    assert lines_of("fused.jsonl")[0]["values"]["city"] == "Hull"


def test_csv_has_a_byte_order_mark_only_if_excel_needs_one(run):
    for city, start in ("Oslo", b"cluster_id"), ("Tromsø", b"\xef\xbb\xbfcluster_id"):
        Path("r.csv").write_text(f"cluster_id,city,zip\nc1,{city},00501\n")
        run("fuse r.csv --out fused.csv")
        assert (
            Path("fused.csv").read_bytes() == start + f",city,zip\r\nc1,{city},00501\r\n".encode()
        )


@pytest.mark.parametrize("inputs", ["crm.csv erp.csv", "crm=march.csv erp=erp.xlsx"])
def test_each_file_has_its_own_source_columns_and_order_of_dates(run, inputs):
    for name, text in {"crm.csv": CRM, "march.csv": CRM, "erp.csv": ERP, "c.toml": FILES}.items():
        Path(name).write_text(text)
    converted("erp", "xlsx")
    printed = run(f"fuse {inputs} --config c.toml --out fused.jsonl")
    assert ("so its source is 'erp'" in printed) == ("=" not in inputs)
    first, second = lines_of("fused.jsonl")
    assert (first["values"], second["values"]) == (
        {"city": "Oslo", "name": "Ann Roe"},
        {"name": "Bob"},
    )
    assert first["members"] == [{"source": name, "record_id": "1"} for name in ("crm", "erp")]


def test_a_later_file_changes_the_records_of_an_earlier_one(run):
    Path("more.csv").write_text(
        "Source,Record ID,deleted,Cluster ID,CITY\nweb,2,x,,\ncrm,2,,c1,Hull\n"
    )
    run("fuse records.csv more.csv --ignore-column Note --out fused.jsonl")
    first = lines_of("fused.jsonl")[0]
    assert (first["values"], first["members_total"]) == ({"city": "Hull"}, 1)
    assert "note" not in Path("fused.jsonl").read_text()


@pytest.mark.parametrize(
    ("line", "config", "message"),
    [
        ("fuse crm=records.csv", "", "its source column has 'erp'"),
        ("fuse records.csv --ignore-column ntoe", "", "Did you mean 'note'"),
        ("fuse records.csv", 'files.records.rename.town = "x"', "no column is named 'town'"),
        ("fuse records.csv", 'files.records.rename.note = "city"', "would both be 'city'"),
        ("send records.csv erp.csv", "", "Name its source, as in erp=erp.csv"),
    ],
)
def test_a_doubtful_mapping_is_refused(run, line, config, message):
    Path("c.toml").write_text(config)
    Path("erp.csv").write_text(ERP)
    out = "--out f.jsonl" * line.startswith("fuse")
    assert message in run(f"{line} --config c.toml {out}", fails=True)


def piped(line, given):
    done = subprocess.run([*COMMAND, *line.split()], input=given, capture_output=True, text=True)
    return done.stdout, done.stderr


def test_commands_work_in_a_pipe(run):
    run("fuse records.csv --out fused.jsonl")
    fused, said = piped("fuse - --out -", RECORDS)
    assert fused == Path("fused.jsonl").read_text()
    assert said == "Fused 5 records into 2 entities in standard output.\n"
    sheet, _ = piped("review - --limit 1 --out -", fused)
    assert [row["cluster_id"] for row in csv.DictReader(io.StringIO(sheet))] == ["c1"]
    assert "standard input, line 7: cluster_id" in piped("fuse - --out -", RECORDS + ",a,1,b,\n")[1]


@pytest.mark.parametrize(
    ("records", "needed"), [("records.csv", {"pyarrow"}), ("records.jsonl", set())]
)
def test_fusing_imports_only_the_heavy_libraries_that_it_needs(records, needed):
    Path("records.jsonl").write_text('{"cluster_id": "c1", "city": "Oslo"}')
    check = (
        "import sys, atexit; from stream_fusion.cli.main import main\n"
        f"atexit.register(lambda: print(*sys.modules)); main('fuse {records} --out f.csv'.split())"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", check], capture_output=True, text=True
    ).stdout.split()
    heavy = {"pyarrow", "openpyxl", "xlsxwriter", "narwhals", "pandas", "kafka", "rich.progress"}
    assert (Path("f.csv").exists(), heavy.intersection(loaded)) == (True, needed)


def test_a_missing_extra_is_named_before_any_work(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    monkeypatch.delitem(sys.modules, "stream_fusion.formats.tables.workbook_output", raising=False)
    assert "pip install '.[excel]'" in run("fuse nowhere.csv --out f.xlsx", fails=True)


def test_a_terminal_shows_progress_while_a_file_is_read():
    os.mkfifo("slow.csv")
    ours, theirs = pty.openpty()
    command, shown = [*COMMAND, "fuse", "slow.csv", "--out", "-"], b""
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        with Path("slow.csv").open("w") as file:
            while b"Reading slow.csv" not in shown:
                assert select.select([ours], [], [], 60)[0]
                shown += os.read(ours, 4096)
            file.write(RECORDS)
        assert [json.loads(line)["cluster_id"] for line in process.stdout] == ["c1", "c2"]
    os.close(ours)


def test_an_attribute_named_cluster_id_keeps_its_column(run):
    Path("r.csv").write_text("entity,cluster_id\ne1,c9\n")
    run("fuse r.csv --cluster-column entity --out fused.csv")
    assert Path("fused.csv").read_text().split() == ["fused_cluster_id,cluster_id", "e1,c9"]


def test_files_of_one_name_do_not_replace_each_others_records_unasked(run):
    for folder in map(Path, ("crm", "erp")):
        folder.mkdir()
        (folder / "export.csv").write_text(f"cluster_id,record_id,city\n{folder},1,Oslo\n")
    assert "SOURCE=FILE" in run("fuse crm/export.csv erp/export.csv --out f.jsonl", fails=True)
    assert "into 2 entities" in run("fuse a=crm/export.csv b=erp/export.csv --out f.jsonl")
