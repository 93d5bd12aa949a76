"""Files of clusters, and `fuse` with them and with its previous output."""

import json

import pytest

from stream_fusion import FusionError, fuse
from stream_fusion.cli.main import main
from stream_fusion.core.config import Columns, Config
from stream_fusion.formats.record_files.cluster_files import ClusterFile
from stream_fusion.formats.record_files.record_file import RecordFile

RUN = {("crm", "1"): "k1", ("erp", "1"): "k2"}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="run.csv"):
        if not isinstance(content, str):
            content, name = "\n".join(map(json.dumps, content)), "run.jsonl"
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


def row(record_id, cluster_id=None, **more):
    own = {"cluster_id": cluster_id} if cluster_id else {}
    return {"source": "crm", "record_id": record_id} | own | more


def members(fused):
    return {each.cluster_id: "".join(ref.record_id for ref in each.members) for each in fused}


@pytest.mark.parametrize(
    "content",
    [
        "cluster_id,source,record_id\nk1,crm,1\nk2,erp,1\nk2,erp,1\n",
        "Run 7\n\nRecord ID;Source;Cluster ID;updated_at;deleted\r\n1; crm ;k1;?;?\r\n1;erp;k2\r\n",
        "cluster_id,source_dataset,unique_id,source,record_id\nk1,crm,1,a,7\nk2,erp,1,a,7\n",
        [
            {"cluster_id": "k1", "source_dataset": "crm", "unique_id": 1, "updated_at": "?"},
            {"Cluster ID": "k2", "source": "erp", "record_id": "1", "tags": ["a"]},
        ],
    ],
)
def test_forms_of_a_run(saved, content):
    assert ClusterFile(saved(content), Config()).run == RUN


def test_columns_under_other_names(saved):
    config = Config(columns=Columns(cluster_id="entity", source="system", record_id="key"))
    assert ClusterFile(saved("entity,system,key\nk1,crm,1\nk2,erp,1\n"), config).run == RUN
    with pytest.raises(FusionError, match="line 1: system is missing"):
        ClusterFile(saved("entity,key\nk1,1\n"), config)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("cluster_id,source,record_id\nk1,crm,1\nk2,crm,1\n", "line 3: .* 'k2', .* in 'k1'"),
        ("cluster_id,system,record_id\nk1,crm,1\nk2,erp,1\n", "line 3: .*--source-column"),
        ([row(1, "k1"), row(1, "k2")], "line 2: .* 'k2', .* in 'k1'"),
        ("cluster_id,record_id\nk1,1\n-1,2\n", "line 3: cluster_id is '-1'"),
        ("cluster_id,record_id\nk1,4.00012E+15\n", "line 2: record_id .* rounded"),
        ("cluster_id,record_id\n,1\n", "line 2: cluster_id is missing or blank"),
        ("cluster_id,id\nk1,1\n", "line 1: record_id is missing.*--record-column"),
        ("entity,record_id\nk1,1\n", "--cluster-column"),
        ([row(1.5, "k1")], "line 1: record_id must be text or an integer"),
    ],
)
def test_runs_that_are_refused(saved, content, problem):
    with pytest.raises(FusionError, match=problem):
        ClusterFile(saved(content), Config())


def test_dead_letters_go_back_only_to_their_own_topic(saved):
    letter = {"topic": "f.clusters", "reason": "bad_field", "detail": "", "item": 0}
    letter["value"] = json.dumps(row(1, "k1"))
    file = ClusterFile(saved([letter]), Config())
    assert (file.run, [change.cluster_id for change in file.changes()]) == (None, ["k1"])
    with pytest.raises(FusionError, match="send-clusters"):
        RecordFile(saved([letter]), Config())
    with pytest.raises(FusionError, match="Give it to send or"):
        ClusterFile(saved([letter | {"topic": "f.records"}]), Config())


def test_the_topics_items_are_ordered_as_on_the_stream():
    items = [
        row("a", "new", updated_at="2026-02-01"),
        row("a", "old", updated_at="2026-01-01"),
        row("b", "pinned", pinned=True),
        row("b", "new"),
        row("c", "new"),
        row("c", deleted=True),
        {"cluster_id": "gone", "merged_into": "new"},
    ]
    fused = fuse([row(each, "own", x=1) for each in "abc"], clusters=items)
    assert members(fused) == {"new": "a", "own": "c", "pinned": "b"}
    assert fused[0].merged_from == ["gone"]


def test_an_override_stays_with_its_person_when_labels_are_swapped():
    first = fuse([row("a", "k1", name="Ann"), row("b", "k2", name="Bob")])
    overrides = [{"cluster_id": "k1", "attribute": "phone", "value": "555"}]
    swapped = [row("a", "k2", name="Ann"), row("b", "k1", name="Bob")]
    second = fuse(swapped, overrides=overrides, previous=first)
    assert {each.cluster_id: each.values for each in second} == {
        "k1": {"name": "Ann", "phone": "555"},
        "k2": {"name": "Bob"},
    }


def test_merges_carry_overrides_and_facts_from_run_to_run():
    values = [row(each, x=each) for each in "abcde"]
    given = {
        "facts": [{"subject": "B", "relation": "owns", "object": "Acme", "extractor": "e"}],
        "overrides": [{"cluster_id": "B", "attribute": "phone", "value": "555"}],
    }
    given["facts"].append(given["facts"][0] | {"extractor": None, "correct": True})
    fused = fuse(values, clusters=map(row, "abcde", "AABCC"))
    for labels in "xxx", "yyy":  # The runs leave d and e out.
        fused = fuse(values, clusters=map(row, "abc", labels), previous=fused, **given)
        assert members(fused) == {"A": "abc", "C": "de"}
        assert (fused[0].merged_from, fused[0].values["phone"]) == (["B"], "555")
        assert fused[0].facts["owns"][0].object == "Acme"


def test_an_override_does_not_stay_with_an_id_that_keeps_half_of_its_records():
    first = fuse([row(each, "A", x=1) for each in "abcd"])
    overrides = [{"cluster_id": "A", "attribute": "x", "value": 2}]
    halves = [row(each, label, x=1) for each, label in zip("abcd", "xxyy", strict=True)]
    assert [each.values for each in fuse(halves, previous=first, overrides=overrides)] == [
        {"x": 1}
    ] * 2


def test_the_commands(saved, tmp_path, capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code or "".join(capsys.readouterr())

    values, out = (
        saved("source,record_id,x\ncrm,1,a\ncrm,2,b\n", "values.csv"),
        tmp_path / "o.jsonl",
    )
    assert "--unclustered" in command("send", values)
    assert "fuse --clusters" in command("fuse", values, "--out", out)
    run = saved("cluster_id,source,record_id\nk1,crm,1\nk2,crm,2\n")
    assert "send-clusters" in command("send", run)
    command("fuse", values, "--clusters", run, "--out", out)
    again = values, "--clusters", saved([row(1, 7), row(2, 7)]), "--previous", out
    assert "Merges: 1." in command("fuse", *again, "--out", out)
    assert json.loads(out.read_text())["merged_from"] == ["k2"]
    assert "k1" in command("explain", "k1", *again)
    no_ids = saved("cluster_id,x\nk1,a\n")
    assert "no record_id" in command("fuse", no_ids, "--previous", out, "--out", out)


@pytest.mark.parametrize("size", [1000, 1001])
def test_a_cut_list_of_members_gets_a_warning(saved, tmp_path, capsys, size):
    values, out = saved([row(str(n), "big", x=1) for n in range(size)]), tmp_path / "out.jsonl"
    for options in [], ["--previous", str(out)]:
        with pytest.raises(SystemExit):
            main(["fuse", str(values), "--out", str(out), *options])
    assert ("only some members of 'big'" in capsys.readouterr().err) == (size > 1000)
