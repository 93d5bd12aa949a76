"""fuse, explain, review and export-truth, over files."""

import csv
import gzip
import json
import os
import re
from pathlib import Path

import pytest

from stream_fusion import fuse, save_model, train
from stream_fusion.core.config import Config
from stream_fusion.formats.record_files.truth_files import read_truth
from tests.support.command_files import RECORDS, fill_in, lines_of, rows_of


def test_fuse_writes_the_topics_form(run):
    assert "Fused 5 records into 2 entities" in run("fuse records.csv --out new/fused.jsonl")
    first, second = lines_of("new/fused.jsonl")
    assert list(first) == [
        *("cluster_id", "version", "model", "values", "evidence", "facts"),
        *("members", "members_total"),
    ]
    assert (first["cluster_id"], second["values"]["city"].lower()) == ("c1", "oslo")
    evidence = second["evidence"]["city"]
    assert evidence["records"] == [{"source": s, "record_id": "1"} for s in ("crm", "erp")]
    assert [other["value"] for other in evidence["alternatives"]] == ["Bergen"]
    run("fuse records.csv --out fused.jsonl.gz")
    packed = Path("fused.jsonl.gz").read_bytes()
    assert gzip.decompress(packed) == Path("new/fused.jsonl").read_bytes()


def test_fused_csv_holds_no_formula_and_reads_back_whole(run):
    run("fuse records.csv --out fused.csv")
    run("fuse records.csv --out fused.jsonl")
    assert rows_of("fused.csv")[1]["note"] == "'=1+1"
    values = {line["cluster_id"]: line["values"] for line in lines_of("fused.jsonl")}
    assert read_truth(Path("fused.csv"), Config()) == values


def test_fuse_takes_facts(run):
    rows = [f"e{n},c3,founded_by,Ana\n" for n in range(3)]
    Path("facts.csv").write_text("extractor,subject,relation,object\n" + "".join(rows))
    run("fuse records.csv --facts facts.csv --out fused.jsonl")
    last = lines_of("fused.jsonl")[-1]
    assert (last["cluster_id"], last["values"]) == ("c3", {})
    assert last["facts"]["founded_by"][0]["object"] == "Ana"


def test_a_config_takes_effect_in_any_case_or_says_that_it_cannot(run):
    rule = 'attributes.CITY = {rule = "source_priority", sources = ["Web"]}'
    Path("c.toml").write_text(f'constraints = ["city -> note"]\n{rule}')
    printed = run("fuse records.csv --config c.toml --out fused.jsonl")
    assert [line["values"]["CITY"] for line in lines_of("fused.jsonl")] == ["York", "Bergen"]
    assert (printed.count("Note:"), "no effect without a model" in printed) == (1, True)
    Path("c.toml").write_text('attributes.cty.rule = "newest"')
    assert "'cty', which no record has" in run("train records.csv --config c.toml --out model")
    with pytest.warns(UserWarning, match="'cty', which no record has"):
        fuse("records.csv", config="c.toml")


def test_fuse_notes_a_delete_that_misses_and_a_relation_that_no_fact_has(run):
    Path("r.csv").write_text("cluster_id,source,record_id,deleted,x\nc1,crm,1,,a\n,CRM,1,true,\n")
    Path("f.csv").write_text("extractor,subject,relation,object\ne,c1,Owns,X\n")
    Path("c.toml").write_text('facts.single_valued = ["owns", "onws"]')
    printed = run("fuse r.csv --facts f.csv --config c.toml --out fused.csv")
    for note in "match no record: 1", "'crm' and 'CRM' count as two", "names 'onws', which is no":
        assert note in printed


def test_fuse_notes_what_may_be_a_mistake(run):
    Path("c.toml").write_text('attributes.cty = {rule = "source_priority", sources = ["CRN"]}')
    Path("o.csv").write_text("cluster_id,attribute,value\nc9,city,Oslo\n")
    Path("records.csv").write_text(RECORDS + "c1,web,2,Hull,\n")
    printed = run("fuse records.csv --config c.toml --overrides o.csv --out fused.jsonl")
    for note in ("'cty', which no record has", "'CRN', which is no", "replaced: 1", "used: 1"):
        assert note in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fuse records.csv --out records.csv", "also an input"),
        ("fuse records.csv --out fused.xls", ".jsonl or .csv or .parquet or .xlsx"),
        ("fuse crm=records.csv --out records.csv", "also an input"),
        ("fuse missing.csv --out fused.csv", "missing.csv: No such file"),
        ("fuse records.csv --model nowhere --out fused.csv", "model folder is missing"),
        ("explain c9 records.csv", "has no entity 'c9'"),
        ("review records.csv --out sheet.csv", "line 1: this is not a fused record"),
        ("review fused.jsonl --out records.csv", "no blank sheet"),
    ],
)
def test_refusals_lose_nothing(run, line, message):
    assert message in run(line, fails=True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("records.csv", RECORDS)
    ]


def test_a_command_that_reads_its_file_twice_takes_a_pipe(run):
    run("fuse records.csv --out fused.jsonl")
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(Path("fused.jsonl").read_bytes())
    with os.fdopen(reading, "rb"):
        run(f"review /dev/fd/{reading} --out piped.csv")
    run("review fused.jsonl --out sheet.csv")
    assert rows_of("piped.csv") == rows_of("sheet.csv") != []


def test_explain_shows_candidates_witnesses_chances_and_signals(run):
    printed = run("explain c2 records.csv --all")
    assert "by the vote" in printed
    [loser] = [line.split() for line in printed.splitlines() if "Bergen" in line]
    assert loser == ["Bergen", "31.2%", "web/1", "-1.00", "votes"]


def test_explain_shows_a_models_signals(run):
    example = Path(__file__).parents[2] / "docs/example"
    save_model(train(example / "companies.csv", example / "truth.csv"), "model")
    claims = "c1,registry,Austin\nc1,web,Boston\nc1,directory,Boston\n"
    Path("records.csv").write_text(f"cluster_id,source,city\n{claims}")
    printed = run("explain c1 records.csv --model model")
    assert re.search(r"city: Austin .*by the model", printed)
    assert re.search(r"Austin .*% +registry +[-+]\d\.\d\d \w", printed)


def test_explain_prints_values_as_text(run):
    assert r"[bold]x\x1b[2J" in run("explain c1 records.csv")


def test_explain_names_rules_overrides_and_lapsed_overrides(run):
    Path("c.toml").write_text('attributes.city.rule = "newest"')
    Path("o.csv").write_text(
        'cluster_id,attribute,value,source_values\nc2,note,fine,\nc2,city,Rome,"[""Oslo""]"\n'
    )
    printed = run("explain c2 records.csv --config c.toml --overrides o.csv")
    assert "city: Bergen  (31.2%, by the rule newest)" in printed
    assert "The override to Rome has lapsed" in printed
    assert "note: fine  (by a steward's override)" in printed


def test_a_reviewed_cell_is_corrected_becomes_truth_and_is_not_listed_again(run):
    run("fuse records.csv --out fused.jsonl")
    run("review fused.jsonl --attribute City --out sheet.csv")
    listed = [(row["cluster_id"], row["attribute"]) for row in rows_of("sheet.csv")]
    assert listed == [("c1", "city"), ("c2", "city")]

    fill_in("sheet.csv", {"correction": "Hull"}, {})
    assert "no blank sheet" in run("review fused.jsonl --out sheet.csv", fails=True)
    run("fuse records.csv --overrides sheet.csv --out fused.jsonl")
    assert lines_of("fused.jsonl")[0]["values"]["city"] == "Hull"

    run("export-truth sheet.csv --out truth.csv")
    assert rows_of("truth.csv") == [{"cluster_id": "c1", "city": "Hull"}]
    run("review fused.jsonl --below 0.7 --out next.csv")
    assert [row["cluster_id"] for row in rows_of("next.csv")] == ["c2"]


@pytest.mark.parametrize("out", ["truth.csv", "truth.jsonl"])
def test_export_adds_to_truth_without_lifted_or_lapsed_overrides(run, out):
    Path("truth.csv").write_text("cluster_id,city,note\nc1,Bath,wrong\nc3,Rome,\n")
    Path("o.csv").write_text(
        "cluster_id,attribute,value,source_values,deleted\n"
        "c1,CITY,Hull,,\n"
        "c1,note,(none),,\n"
        'c2,city,Paris,"[""Oslo""]",\n'
        "c3,city,Milan,,\n"
        "c3,city,,,true\n"
    )
    run(f"export-truth o.csv --add-to truth.csv --records records.csv --out {out}")
    assert read_truth(Path(out), Config()) == {"c1": {"city": "Hull"}, "c3": {"city": "Rome"}}


def test_train_reports_locales_placeholders_and_real_changes_and_explain_shows_the_times(run):
    run("sample s --companies 400")
    report = " ".join(run("train s/records.csv --out model").split())
    assert "founded: read with the month first." in report
    assert "founded: placeholders '01/01/1900'" in report
    assert "employees: '9999' from 'crm' is taken for a placeholder" in report
    assert "city: a later value outdates" in report
    Path("moved.csv").write_text(
        "cluster_id,source,record_id,updated_at,city\n"
        "c,crm,1,2020-01-01,Oslo\nc,web,1,2021-02-03,Oslo\n"
        "c,crm,1,2024-05-06,Bergen\nc,web,1,2025-01-01,Oslo\n"
    )
    shown = run("explain c moved.csv --model model")
    assert "city: Bergen" in shown
    assert "crm, changed 2024-05-06" in shown
    assert "web, since 2021-02-03, outdated" in shown


def test_a_cleared_cell_can_be_reviewed_and_confirmed(run):
    Path("r.csv").write_text("cluster_id,source,fax\nc,a,(none)\nc,b,(none)\nc,d,555\n")
    run("fuse r.csv --out fused.jsonl")
    run("review fused.jsonl --out sheet.csv")
    [row] = rows_of("sheet.csv")
    assert row["fused_value"] == "(none)"
    with Path("sheet.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, row)
        writer.writeheader()
        writer.writerow(row | {"confirmed": "x", "until_sources_change": "x"})
    run("fuse r.csv --overrides sheet.csv --out fused.jsonl")
    [fused] = lines_of("fused.jsonl")
    assert (fused["values"], fused["evidence"]["fax"]["decided_by"]) == ({}, "override")


def write_lines(name, *items):
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in items))


def people(*rows):
    """Each row is a cluster id and a city. Its place is its record's id."""
    lines = [f"{cluster},s{n},{n},{city}\n" for n, (cluster, city) in enumerate(rows)]
    Path("records.csv").write_text("cluster_id,source,record_id,city\n" + "".join(lines))


def refs(*numbers):
    return [{"source": f"s{n}", "record_id": str(n)} for n in numbers]


def reviewed(run, overrides, options="--below 0"):
    """The cities that these overrides give, and the rows of the sheet that follows."""
    Path("next.csv").unlink(missing_ok=True)
    run(f"fuse records.csv --overrides {overrides} --out fused.jsonl")
    run(
        f"review fused.jsonl --overrides {overrides} --records records.csv --out next.csv {options}"
    )
    cities = {line["cluster_id"]: line["values"]["city"] for line in lines_of("fused.jsonl")}
    return cities, rows_of("next.csv")


def test_a_sheet_filled_in_after_the_ids_were_swapped_reaches_its_entity(run):
    people(("k1", "Oslo"), ("k1", "Bergen"), ("k2", "Bath"))
    run("fuse records.csv --out fused.jsonl")
    run("review fused.jsonl --limit 1 --out sheet.csv")
    people(("k2", "Oslo"), ("k2", "Bergen"), ("k1", "Bath"))
    fill_in("sheet.csv", {"correction": "Rome", "steward": "'007", "reason": "[b]'=rang"})
    assert reviewed(run, "sheet.csv") == ({"k1": "Bath", "k2": "Rome"}, [])
    printed = run("explain k2 records.csv --overrides sheet.csv")
    for line in "Records: s0/0, s1/1", "Steward: 007", "Reason: [b]'=rang":
        assert line in printed
    assert "Time" not in printed
    run("export-truth sheet.csv --records records.csv --out truth.csv")
    assert rows_of("truth.csv") == [{"cluster_id": "k2", "city": "Rome"}]


@pytest.mark.parametrize("by_sheet", [True, False])
@pytest.mark.parametrize(
    ("typed", "city"),
    [
        ({"confirmed": "x"}, "Denver"),
        ({"confirmed": "x", "until_sources_change": "x"}, "Denver"),
        ({"lift": "x"}, "Boston"),
    ],
)
def test_an_override_that_the_sources_have_left_is_listed_until_decided(run, by_sheet, typed, city):
    people(("c", "Denver"), ("c", "Denver"), ("c", "Boston"))
    Path("o.csv").write_text("cluster_id,attribute,value\nc,city,DENVER\n")
    if by_sheet:
        run("fuse records.csv --out fused.jsonl")
        run("review fused.jsonl --out sheet.csv")
        fill_in("sheet.csv", {"confirmed": "x"})
        Path("sheet.csv").replace("o.csv")
    assert reviewed(run, "o.csv")[1] == []

    people(("c", "Boston"), ("c", "Boston"), ("c", "Boston"), ("a", "Oslo"), ("a", "Bath"))
    cities, rows = reviewed(run, "o.csv", "--limit 1")
    assert (cities["c"].title(), [row["cluster_id"] for row in rows]) == ("Denver", ["c", "a"])
    assert "Every source contradicts" in rows[0]["problem"]
    assert "Every source contradicts" in run("explain c records.csv --overrides o.csv")
    fill_in("next.csv", typed)
    run("export-overrides o.csv next.csv --out all.jsonl")
    cities, rows = reviewed(run, "all.jsonl")
    assert (cities["c"].title(), rows) == (city, [])


def test_a_correction_that_no_source_shares_is_listed_once_the_sources_change(run):
    people(("c", "Oslo"), ("c", "Bergen"))
    run("fuse records.csv --out fused.jsonl")
    run("review fused.jsonl --out sheet.csv")
    fill_in("sheet.csv", {"correction": "Rome"})
    people(("c", "OSLO"), ("c", "Bergen"), ("c", "Bergen"))
    assert reviewed(run, "sheet.csv") == ({"c": "Rome"}, [])
    people(("c", "Oslo"), ("c", "Bergen"), ("c", "Hull"))
    assert len(reviewed(run, "sheet.csv")[1]) == 1


@pytest.mark.parametrize(
    ("typed", "cities"),
    [
        ({"lift": "x"}, {"a": "Oslo", "b": "Bath"}),
        ({"put_on": "b"}, {"a": "Oslo", "b": "Rome"}),
        ({"put_on": "a", "correction": "Hull"}, {"a": "Hull", "b": "Bath"}),
    ],
)
def test_a_suspended_override_is_listed_and_then_lifted_or_put_on_an_entity(run, typed, cities):
    people(("a", "Oslo"), ("a", "Oslo"), ("b", "Bath"), ("b", "Bath"))
    made = {"cluster_id": "a", "attribute": "city", "value": "Rome", "records": refs(0, 1, 2, 3)}
    write_lines("o.jsonl", made | {"steward": "kim", "updated_at": "2026-03-01"})
    fused, [row] = reviewed(run, "o.jsonl")
    assert (fused, row["fused_value"]) == ({"a": "Oslo", "b": "Bath"}, "Rome")
    assert "in a: s0/0, s1/1; in b: s2/2, s3/3. Decided by kim on 2026-03-01" in row["problem"]
    assert "left out: 1" in run("export-truth o.jsonl --records records.csv --out truth.csv")
    assert reviewed(run, "o.jsonl", "--attribute zip")[1] == []

    reviewed(run, "o.jsonl")
    fill_in("next.csv", {"confirmed": "x"})
    assert "under put_on" in run("export-overrides next.csv --out all.jsonl", fails=True)
    fill_in("next.csv", {"confirmed": "", "put_on": "B"})
    assert "has none of the" in run("export-overrides next.csv --out all.jsonl", fails=True)
    fill_in("next.csv", {"put_on": ""} | typed)
    run("export-overrides o.jsonl next.csv --out all.jsonl")
    fused, rows = reviewed(run, "all.jsonl")
    assert fused == cities
    assert "suspended override" not in [row["decided_by"] for row in rows]


def test_lifting_a_suspended_override_spares_a_later_one_on_some_of_its_records(run):
    people(("a", "Oslo"), ("b", "Bath"), ("c", "York"))
    cell = {"cluster_id": "a", "attribute": "city"}
    later = cell | {"value": "OSLO", "records": refs(0)}
    write_lines("o.jsonl", cell | {"value": "Rome", "records": refs(0, 1, 2)}, later)
    assert len(reviewed(run, "o.jsonl")[1]) == 1
    fill_in("next.csv", {"lift": "x"})
    run("export-overrides o.jsonl next.csv --out all.jsonl")
    assert reviewed(run, "all.jsonl") == ({"a": "OSLO", "b": "Bath", "c": "York"}, [])


def test_explain_leads_from_a_merged_id_to_its_survivor(run):
    write_lines("k.jsonl", {"cluster_id": "old", "merged_into": "c1"})
    write_lines("r.jsonl", *rows_of("records.csv"))
    printed = run("explain old r.jsonl --clusters k.jsonl")
    for line in "'old' has merged into 'c1'", "Merged into it: old", "Records: crm/2, web/2":
        assert line in printed


def test_fuse_refuses_an_attribute_that_looks_misspelled(run):
    Path("o.csv").write_text("cluster_id,attribute,value\nc1,ctiy,Hull\nc1,tier,gold\n")
    refusal = run("fuse records.csv --overrides o.csv --out fused.jsonl", fails=True)
    assert "Did you mean 'city'?" in refusal
    assert not Path("fused.jsonl").exists()
    Path("c.toml").write_text("[attributes]\n" + re.search(r'"ctiy" = {}', refusal)[0])
    run("fuse records.csv --overrides o.csv --config c.toml --out fused.jsonl")
    assert lines_of("fused.jsonl")[0]["values"].keys() >= {"ctiy", "tier"}
