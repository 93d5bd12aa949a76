"""`explain` reads its files in chunks, and must find what reading them whole finds."""

import io
import sys
from pathlib import Path
from random import Random

import pyarrow.parquet
import pytest

from stream_fusion import FusionError, load_model
from stream_fusion.core.config import Config
from stream_fusion.formats.files.fused_files import write_json_lines
from stream_fusion.formats.record_files import entity_excerpt
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.formats.record_files.record_file import RecordFile
from stream_fusion.formats.tables import table as tables
from stream_fusion.formats.tables.writer import write_table
from stream_fusion.fusion.explanation import explain
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library import file_run
from stream_fusion.library.file_run import FileRun

NAMES = [f"c{number}" for number in range(8)]
VOTE = Fusers(Config())


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(entity_excerpt, "CHUNK_ROWS", 4)
    monkeypatch.setattr(tables, "CHUNK_ROWS", 4)


def saved(path, rows):
    if path.suffix == ".jsonl":
        write_json_lines(path, rows)
    else:
        write_table(path, {name: "text" for row in rows for name in row}, rows)
    return path


def generated(chance, folder, ending):
    """Rows that move, are deleted or repeat without an id. Only the last shows the dates' order."""
    one = chance.choice

    def row():
        cells = {"cluster_id": one(NAMES[:6]), "source": one(["crm", "web"])}
        if chance.random() < 0.4:
            return cells | {"city": "Oslo", "updated_at": "1/2/2020"}
        cells |= {"record_id": one("12345"), "updated_at": one(["2/1/2020", "1/2/2020", None])}
        cells |= {one(["city", "City", "zip"]): one(["Oslo", "Bergen"])}
        return cells | ({"deleted": "yes"} if chance.random() < 0.1 else {})

    rows = [row() for _ in range(30)] + [row() | {"updated_at": "13/1/2020"}]
    other = [{"cluster_id": one(NAMES[:6]), "CITY": "Bergen"} for _ in range(6)]
    records = [saved(folder / f"rows{ending}", rows), saved(folder / f"erp{ending}", other)]
    known = [{"source": s, "record_id": r} for s, r in RecordFile(records, Config()).clusters()]
    overrides = [
        {"cluster_id": one(NAMES), "attribute": one(["zip", "city"]), "value": f"v{number}"}
        | one([{}, {"records": chance.sample(known, 3)}])
        for number in range(one([0, 3]))
    ]
    run = [record | {"cluster_id": one(NAMES[:5])} for record in chance.sample(known, 12)]
    items = [{"cluster_id": f"c{n}", "merged_into": one(NAMES[:n])} for n in (5, 6, 7)]
    items += [{"cluster_id": one(NAMES), "erased": True}, one(run) | {"deleted": True}]
    facts = [
        {"subject": one(NAMES), "relation": "owns", "object": one("AB"), "extractor": one("xyz")}
        for _ in range(20)
    ]
    clusters = saved(folder / f"run{ending}", run), saved(folder / "items.jsonl", run + items)
    return records, {
        "overrides": saved(folder / "overrides.jsonl", overrides),
        "clusters": one([None, *clusters, clusters[1]]),
        "facts": one([None, None, saved(folder / "facts.csv", facts)]),
    }


def explained(name, records, fusers=VOTE, **files):
    run = FileRun(records, fusers, only_entity=name, **files)
    name = run.survivor_of(name)
    return explain(
        run.fuser, name, run.batch, run.overrides, run.facts, run.merged_from.get(name, ())
    )


def read_whole(_, records, clusters, overrides, config):
    return RecordFile(records, config, bool(clusters)), clusters and ClusterFile(clusters, config)


@pytest.mark.parametrize("seed", range(9))
def test_it_is_explained_as_from_the_whole_files_and_fused_as_by_fuse(seed, tmp_path, monkeypatch):
    records, files = generated(Random(seed), tmp_path, [".csv", ".jsonl", ".parquet"][seed % 3])
    fusers = Fusers(Config(), load_model("models/records")) if seed % 2 else VOTE
    whole = FileRun(records, fusers, **files)
    fused = {each.cluster_id: each for each in whole.fuse()}
    found = [explained(name, records, fusers, **files) for name in NAMES]
    assert [each and each.fused for each in found] == [
        fused.get(whole.survivor_of(name)) for name in NAMES
    ]
    monkeypatch.setattr(file_run, "read_entity", read_whole)
    assert found == [explained(name, records, fusers, **files) for name in NAMES]


def test_a_folder_of_parquet_has_the_columns_of_its_names_and_of_all_its_files(tmp_path):
    parts = {
        "source=crm": {"cluster_id": ["c"] * 5, "n": [1] * 5, "at": [{"a": 1}] * 5},
        "source=007": {"cluster_id": ["c"], "n": [1.5], "at": [{"b": 2}], "x.y": ["z"]},
    }
    for folder, columns in parts.items():
        (tmp_path / folder).mkdir()
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / folder / "part.parquet")
    assert [explained("c", tmp_path).fused] == FileRun(tmp_path, VOTE).fuse()


def test_a_lift_on_an_id_that_has_other_records_by_now_leaves_the_override(tmp_path):
    rows = [{"cluster_id": name, "record_id": name, "x": "1"} for name in ("new", "old")]
    cell = {"cluster_id": "old", "attribute": "x"}
    changes = [cell | {"value": "2", "records": [{"record_id": "new"}]}, cell | {"deleted": True}]
    overrides = saved(tmp_path / "overrides.jsonl", changes)
    found = explained("new", saved(tmp_path / "rows.csv", rows), overrides=overrides)
    assert found.fused.values == {"x": "2"}


def test_other_entities_rows_are_not_held(tmp_path, monkeypatch):
    rows = [{"cluster_id": f"c{n // 2}", "record_id": f"r{n}", "x": "1"} for n in range(40)]
    text = saved(tmp_path / "rows.csv", rows).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    run = saved(tmp_path / "run.csv", [row | {"cluster_id": row["record_id"]} for row in rows])
    file, clusters = entity_excerpt.read_entity("r7", Path("-"), run, [], Config())
    assert (file.rows, clusters.run) == (1, {("", "r7"): "r7"})


@pytest.mark.parametrize(
    ("last", "in_run", "error"),
    [
        ({"cluster_id": "NULL", "record_id": "z"}, [], "row 10: cluster_id is 'NULL'"),
        ({"cluster_id": "Total", "record_id": "z"}, [], "row 10: This looks like a row of totals"),
        ({"cluster_id": "c", "record_id": "z"}, [{"cluster_id": "k", "record_id": "1"}], "row 10"),
    ],
)
def test_a_fault_in_another_entitys_row_is_named_too(last, in_run, error, tmp_path):
    rows = [{"cluster_id": f"c{n}", "record_id": str(n)} for n in range(9)]
    records = saved(tmp_path / "rows.parquet", [*rows, last])
    with pytest.raises(FusionError, match=error):
        explained("c0", records, clusters=saved(tmp_path / "run.parquet", rows + in_run))
