from datetime import date

import pandas as pd
import polars as pl
import pytest

import stream_fusion
from stream_fusion.samples.facts import generate_facts
from stream_fusion.samples.records import generate_records
from stream_fusion.samples.trickle import EXTRACTORS

CONFIG = {
    "attributes": {"share": {"kind": "number"}, "public": {"kind": "boolean"}},
    "golden": {"types": {"born": "date", "staff": "integer", "seen": "timestamp"}},
}


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_fused_records_become_a_typed_frame(library):
    cells = {"born": "29 April 1990", "public": "yes", "seen": "2020-01-02 03:04", "share": "0.5"}
    rows = [{"cluster_id": "a", "staff": 12, **cells}, {"cluster_id": "b", "tags": ["x"]}]
    fuser = stream_fusion.Fuser(config=CONFIG)
    frame = fuser.to_frame(fuser.fuse(rows), library, confidence=True)
    assert type(frame).__module__.startswith(library)
    first, second = (frame if library == "polars" else pl.DataFrame(frame)).to_dicts()
    assert [first[name] for name in ("public", "share", "staff")] == [True, 0.5, 12]
    assert (str(first["born"])[:10], first["born_confidence"]) == ("1990-04-29", 0.8333)
    assert isinstance(first["born"], date)
    assert first["seen"].isoformat() == "2020-01-02T03:04:00+00:00"
    assert {name for name, cell in second.items() if cell} == {
        "cluster_id",
        "tags",
        "tags_confidence",
    }
    assert len(stream_fusion.Fuser().to_frame([], library)) == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_train_and_fuse_as_their_rows_do(frame):
    rows, truth = generate_records(40, seed=1)
    model = stream_fusion.train(frame(rows), frame(truth))
    assert model.id == stream_fusion.train(rows, truth).id
    overrides = [{"cluster_id": rows[0]["cluster_id"], "attribute": "city", "value": "Hull"}]
    expected = stream_fusion.fuse(rows, model, overrides=overrides)
    assert stream_fusion.fuse(frame(rows), model, overrides=frame(overrides)) == expected
    by_source = {
        source: frame([{**row, "source": None} for row in rows if row["source"] == source])
        for source in {row["source"] for row in rows}
    }
    found = stream_fusion.fuse(by_source, model, overrides=overrides, clusters=frame(rows))
    assert found == expected


def test_facts_are_learned_saved_and_fused(tmp_path):
    facts, labels = generate_facts(60, EXTRACTORS, 0)
    model = stream_fusion.train_facts(pd.DataFrame(facts), pl.DataFrame(labels))
    stream_fusion.save_model(model, tmp_path)
    verdicts = stream_fusion.fuse_facts(
        pl.DataFrame(facts), stream_fusion.load_fact_model(tmp_path)
    )
    assert verdicts == stream_fusion.fuse_facts(facts, model) != stream_fusion.fuse_facts(facts)
    frame = stream_fusion.Fuser().to_frame(verdicts)
    assert frame.accepted.tolist() == [each.accepted for each in verdicts]
    with pytest.warns(UserWarning, match="goes by the consensus alone"):
        stream_fusion.train_facts(facts)


def test_a_kept_fuser_gives_each_entity_what_the_whole_file_does():
    rows, _ = generate_records(15, seed=2)
    fuser = stream_fusion.Fuser("models/records")
    for fused in stream_fusion.fuse(rows, "models/records"):
        own = [row | {"cluster_id": None} for row in rows if row["cluster_id"] == fused.cluster_id]
        assert fuser.fuse_entity(fused.cluster_id, own) == fused
    assert fuser.fuse_entity("c", []) is None


@pytest.mark.parametrize("records", [3, {"cluster_id": "c", "n": 1}, {}])
def test_what_is_no_table_is_refused(records):
    with pytest.raises(stream_fusion.FusionError, match="records"):
        stream_fusion.fuse(records)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_one_entitys_rows_may_be_a_frame(frame):
    rows, fuser = [{"ort": "Köln", "n": 1}, {"ort": "Köln", "n": None}], stream_fusion.Fuser()
    assert fuser.fuse_entity("c", frame(rows)) == fuser.fuse_entity("c", rows)
    for wrong in rows[0], ["Köln"], "rows.csv":
        with pytest.raises(stream_fusion.FusionError, match="a data frame or a list of dicts"):
            fuser.fuse_entity("c", wrong)
    with pytest.raises(stream_fusion.FusionError, match="dict of frames by source"):
        stream_fusion.fuse([frame(rows)])


def test_pandas_own_null_is_no_claim():
    rows = [{"cluster_id": "c", "ort": pd.NA, "tags": ["a", pd.NA]}]
    for given in rows, pd.DataFrame(rows):
        assert stream_fusion.fuse(given)[0].values == {"tags": ["a", None]}


@pytest.mark.parametrize(
    ("cells", "error"),
    [
        (pl.Series("cluster_id", [123456789, 123456790]).cast(pl.Float32), "lost digits"),
        (pl.Series("until", [0, 3_000_000]).cast(pl.Date), "column 'until'"),
    ],
)
def test_cells_that_cannot_be_read_rightly_are_refused(cells, error, tmp_path):
    frame = pl.DataFrame({"cluster_id": [1, 2], "n": [1, 2]}).with_columns(cells)
    frame.write_parquet(tmp_path / "rows.parquet")
    for given in frame, tmp_path / "rows.parquet":
        with pytest.raises(stream_fusion.FusionError, match=error):
            stream_fusion.fuse(given)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_labels_that_are_too_easy_for_the_solver_train_without_its_warning():
    def fact(number, thing, **more):
        return {"subject": f"Å{number}", "relation": "führt", "object": thing} | more

    facts = [fact(n, "Bier", extractor=name) for n in range(30) for name in "ab"]
    facts += [fact(n, f"Öl{n}", extractor="c") for n in range(30)]
    labels = [fact(n, o, correct=o == "Bier") for n in range(20) for o in ("Bier", f"Öl{n}")]
    verdicts = stream_fusion.fuse_facts(facts, stream_fusion.train_facts(facts, labels))
    assert {each.object for each in verdicts if each.accepted} == {"Bier"}
