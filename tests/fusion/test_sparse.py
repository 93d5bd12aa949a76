"""Sparse attributes are fused just as they are in columns."""

import csv
import random
from collections import defaultdict

import pyarrow as pa
import pytest

import stream_fusion
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.record_files.record_file import MOST_LEARNED, RecordFile
from stream_fusion.fusion import fuser as fusion
from stream_fusion.fusion.fused import AcceptedFact
from stream_fusion.fusion.fusers import Fusers
from stream_fusion.library import file_run
from stream_fusion.library.inputs import source_of

VALUES = "Oslo", "OSLO", "Bergen", "n/a", "(none)", "12", "12.0", "2020-01-02", "2 Jan 2020"
CONFIG = {
    "constraints": ["not(a2 = 'Oslo')"],
    "attributes": {"A0": {"rule": "newest"}, "a3": {"ignore": True}},
    "sources": {"leads": {"ignore": True}, "web": {"ignore": ["a1"], "locale": "de_DE"}},
}


def generated(attributes, clusters=150):
    chance, rows = random.Random(attributes), []
    for cluster in range(clusters):
        names = ["city", f"a{cluster % 4}", *(f"a{chance.randrange(attributes)}" for _ in range(8))]
        for _ in range(chance.randint(1, 6)):
            row = {"cluster_id": f"c{cluster}", "record_id": f"{cluster}-{chance.randrange(3)}"}
            row["source"] = chance.choice(["crm", "registry", "web", "leads", ""])
            rows.append(row | {name: chance.choice(VALUES) for name in chance.sample(names, 6)})
    chance.shuffle(rows)
    return rows


@pytest.mark.parametrize("model", [None, "models/records"])
@pytest.mark.parametrize("attributes", [300, 3000])
def test_a_sparse_file_gives_what_each_entity_gives_alone(model, attributes, monkeypatch):
    monkeypatch.setattr(file_run, "MAX_BATCH_ROWS", 200)
    rows, config = generated(attributes), parse_config(CONFIG)
    model = model and stream_fusion.load_model(model)
    overrides = [
        {"cluster_id": row["cluster_id"], "attribute": name.upper(), "value": "Bergen"} | condition
        for row, condition in zip(rows, [{}, {"source_values": ["Oslo"]}] * 20, strict=False)
        for name in (list(row)[-1], "new")
    ]
    by_cluster = defaultdict(list)
    for row in rows:
        by_cluster[row["cluster_id"]].append(row)
    alone = stream_fusion.Fuser(model, config=CONFIG)
    expected = [
        alone.fuse_entity(name, own, overrides=[o for o in overrides if o["cluster_id"] == name])
        for name, own in sorted(by_cluster.items())
    ]
    run = file_run.FileRun(source_of("r", rows), Fusers(config, model), source_of("o", overrides))
    assert len(run.batch.columns) == 3 + bool(model)
    assert list(map(encode, run.fuse())) == [encode(each) for each in expected if each]


def test_sparse_entities_of_the_stream_take_facts_and_give_what_columns_give(monkeypatch):
    config = parse_config(CONFIG | {"facts": {"attributes": {"based in": "city"}}})
    records, facts = defaultdict(list), {"based in": [AcceptedFact("Alta", 0.9, ("x",))]}
    for change in RecordFile(source_of("r", generated(300)), config).changes():
        records[change.cluster_id].append(change)
    entities = [
        fusion.Entity(name, list({(r.source, r.record_id): r for r in own}.values()), [], facts)
        for name, own in records.items()
    ]
    sparse = fusion.Fuser(None, config).fuse(entities)
    monkeypatch.setattr(fusion, "_CELLS_PER_CLAIM", 10**6)
    assert encode(sparse) == encode(fusion.Fuser(None, config).fuse(entities))


def test_every_format_gives_the_same_changes_and_row_ids(tmp_path):
    rows = [{k: v for k, v in row.items() if k != "record_id"} for row in generated(3000)]
    header, config = sorted(set().union(*rows)), parse_config({})
    with (tmp_path / "wide.csv").open("w") as file:
        csv.writer(file).writerows([header, *(map(row.get, header) for row in rows)])
    table = pa.table({name: [row.get(name) for row in rows] for name in header})
    of_json, *others = (
        list(RecordFile(source_of("r", each), config).changes())
        for each in (rows, tmp_path / "wide.csv", table)
    )
    assert others == [of_json, of_json]
    [narrow] = RecordFile(source_of("r", rows[:1]), config).changes()
    assert narrow == of_json[0]


def test_training_takes_the_commonest_attributes_and_explaining_those_of_its_cluster():
    rows = generated(3000)
    file = RecordFile(source_of("r", rows), parse_config({}))
    assert len(file.attributes) > 500
    assert (len(file.batch().columns), "city" in file.batch().columns) == (MOST_LEARNED, True)
    alone = RecordFile(
        source_of("r", [r for r in rows if r["cluster_id"] == "c7"]), parse_config({})
    )
    assert file.cluster("c7").columns.keys() == {
        n for n, c in alone.batch().columns.items() if c.values
    }
