"""Runs of entity resolution, stewards' joins and snapshots, through the commands."""

import csv
import json
import os
import signal
import time

import pytest

from stream_fusion.cli.send import clusters as send_clusters
from tests.support.kafka.faulty_worker import faulty
from tests.support.kafka.harness import eventually, record
from tests.support.kafka.run_commands import command, saved

pytestmark = pytest.mark.slow


def send_run(service, *options, check=True, **clusters):
    """Each letter is a record."""
    rows = (f"{name},crm,{letter}" for name, letters in clusters.items() for letter in letters)
    file = saved(service, "cluster_id,source,record_id", *rows)
    return command(service, "send-clusters", file, *options, check=check)


def expect_members(service, **entities):
    def check():
        live = {name: fused["members"] for name, fused in service.fused().items() if fused}
        assert {n: "".join(m["record_id"] for m in own) for n, own in live.items()} == entities

    eventually(check)


def test_entities_last_through_runs(service):
    service.worker().ready()
    names = {"a": "Ann", "b": "Bob", "c": "Cy"}
    service.produce("records", [record(f"k{n}", r, name=names[r]) for n, r in enumerate("abc", 1)])
    expect_members(service, k1="a", k2="b", k3="c")
    fact = {"subject": "k3", "relation": "owns", "object": "Acme", "correct": True}
    service.produce("facts", [fact, fact | {"correct": None, "extractor": "e"}])
    service.produce("overrides", {"cluster_id": "k1", "attribute": "phone", "value": "555"})
    eventually(lambda: "phone" in service.values()["k1"])

    send_run(service, "--as-given", k2="a", k1="b")
    ann = {"name": "Ann", "phone": "555"}
    service.expect({"k2": ann, "k1": {"name": "Bob"}, "k3": {"name": "Cy"}})
    shown = [fused["values"] for _, fused in service.history() if fused]
    assert {"name": "Bob", "phone": "555"} not in shown

    refused = command(service, "send", service.folder / "file.csv", check=False)
    assert (refused.returncode, "send-clusters" in refused.stderr) == (1, True)

    # The run is older than this change, and a new record has no cluster of its own.
    values = saved(service, "source,record_id,name", "crm,c,Bob", "crm,d,Ann")
    command(service, "send", values, "--unclustered")
    service.produce("records", record("k3", "c", name="Bob", city="Oslo"))
    assert "Would send 3 changes" in send_run(service, "--dry-run", x="ad", y="bc").stderr
    assert "Kept ids: 2. Renames: 2. Merges: 1." in send_run(service, x="ad", y="bc").stdout
    service.expect({"k2": ann, "k1": {"name": "Bob", "city": "Oslo"}, "k3": None})
    eventually(lambda: "owns" in service.fused()["k1"]["facts"])
    tombstone = [message for message in service.read("fused") if message.key() == b"k3"][-1]
    assert tombstone.headers() == [("merged_into", b"k1")]

    command(service, "join", "k1", "k2", "--steward", "dana", "--reason", "One person")
    assert "Sent 0 changes" in send_run(service, y="ad", x="bc").stderr
    expect_members(service, k2="abcd")
    listed = list(csv.reader(command(service, "decisions").stdout.splitlines()))
    assert [row[:7] for row in listed[1:]] == [
        ["join", "crm", each, "k1", "k2", "dana", "One person"] for each in "bc"
    ]
    command(service, "join", "k1", "k2", "--lift")
    command(service, "detach", "crm", "d", "--into", "k1")
    expect_members(service, k2="a", k1="bcd")

    service.produce("clusters", {"source": "crm", "record_id": "b", "cluster_id": "NULL"})
    [letter] = eventually(lambda: service.dead_letters() or False)
    (mended := service.folder / "letters.jsonl").write_text(
        json.dumps(letter).replace("NULL", "k2")
    )
    command(service, "send-clusters", mended)
    expect_members(service, k2="ab", k1="cd")


def test_snapshots_and_runs_while_no_worker_runs(service):
    header = "cluster_id,source,record_id,updated_at,x"
    rows = [f"k{letter},crm,{letter},2026-03-01,1" for letter in "abcde"]
    command(service, "send", saved(service, header, *rows, "kz,erp,z,2026-03-01,1"))
    assert "Kept ids: 1." in send_run(service, x="ab").stdout
    worker = service.worker().ready()

    refused = command(service, "send", saved(service, header, *rows[:2]), "--snapshot", check=False)
    assert "3 of the 5 records of 'crm'" in refused.stderr
    older = [row.replace("03-01", "01-01") for row in rows[:3]]
    command(service, "send", saved(service, header, *older), "--snapshot")
    expect_members(service, ka="ab", kc="c", kz="z")

    eventually(service.drained)
    assert worker.stop() == 0
    assert "Merges: 1." in send_run(service, x="abc").stdout
    service.produce("records", record("kn", "n", x=1))
    assert "records has unread messages" in send_run(service, x="abcn", check=False).stderr

    # As after an upgrade: the tables have records, and the crosswalk is new.
    service.make_anew("crosswalk", 2, cleanup_policy="compact")
    assert "may not be whole" in send_run(service, x="abcn", check=False).stderr
    worker.start()
    worker.ready()
    assert "Kept ids: 2." in send_run(service, x="abc", y="n").stdout


def test_a_run_waits_for_the_end_of_a_truncates_sweep(service):
    service.create_topic("crm", 1)
    (config := service.folder / "fusion.toml").write_text(
        f'[[topics]]\ntopic = "{service.topic("crm")}"\nsource = "crm"\n'
        'format = "debezium"\ntypes = {}'
    )
    service.worker("--config", config, **faulty("long-sweep")).ready()
    rows = [{"op": "c", "after": {"id": f"r{n:03}", "cluster_id": "old"}} for n in range(40)]
    service.produce("crm", *rows)
    eventually(lambda: service.fused().get("old", {}).get("members_total") == len(rows))
    service.produce("crm", {"op": "t"}, {"op": "c", "after": {"id": "a", "cluster_id": "old"}})
    sent = send_run(service, "--config", config, "--as-given", new="a")
    assert ("Merges: 1. Splits: 0." in sent.stdout, "leaves out" in sent.stderr) == (True, False)


def test_a_crosswalk_that_a_dead_worker_left_unfinished_is_refused(service):
    worker = service.worker().ready()
    eventually(service.drained)
    service.limit_message_size("crosswalk", 10)
    service.produce("records", record("k1", "a", x=1))
    eventually(lambda: "Kafka did not confirm" in worker.log)
    worker.stop(signal.SIGKILL)
    assert "may not be whole" in send_run(service, x="a", check=False).stderr


def test_a_bad_run_is_refused_and_the_good_run_undoes_a_forced_one(service):
    service.worker().ready()
    good = {f"k{n}": letter + letter.upper() for n, letter in enumerate("abcdefghijkl")}
    service.produce("records", [record(name, r, x=1) for name, own in good.items() for r in own])
    expect_members(service, **{name: own[::-1] for name, own in good.items()})
    fact = {"relation": "owns", "extractor": "e"}
    facts = [fact | {"subject": name, "object": f"Of {name}"} for name in good]
    service.produce("facts", facts, [item | {"correct": True} for item in facts])
    service.produce("overrides", [{"cluster_id": k, "attribute": "x", "value": k} for k in good])

    def all_is_with_its_own_id():
        live = {name: fused for name, fused in service.fused().items() if fused}
        assert {
            name: (own["values"], [f["object"] for f in own["facts"].get("owns", [])])
            for name, own in live.items()
        } == {name: ({"x": name}, [f"Of {name}"]) for name in good}

    eventually(all_is_with_its_own_id)
    everyone = "".join(good.values())
    for bad in {"x": everyone}, {f"x{n}": letter for n, letter in enumerate(everyone)}:
        sent = len(service.read("clusters"))
        for options in [], ["--as-given"]:
            refused = send_run(service, *options, check=False, **bad)
            assert (refused.returncode, "--force" in refused.stderr) == (1, True)
        assert "would be refused" in send_run(service, "--dry-run", **bad).stdout
        assert len(service.read("clusters")) == sent
        send_run(service, "--force", **bad)
        eventually(lambda bad=bad: sum(map(bool, service.fused().values())) == len(bad))
        send_run(service, **{f"y{own}": own for own in good.values()})
        eventually(all_is_with_its_own_id)


def test_commands_count_what_a_user_may_have_overlooked(service, monkeypatch):
    service.worker().ready()
    export = "cluster_id,source,record_id,x", "k1,crm,a,1", "k1,crm,b,1", "k1,crm,c,1"
    command(service, "send", saved(service, *export))
    taken_at = time.time()
    service.produce("records", record("k2", "n", x=1))
    os.utime(file := saved(service, *export[:-1]), (taken_at, taken_at))
    command(service, "send", file, "--snapshot", "--as-of", taken_at)
    expect_members(service, k1="ab", k2="n")
    assert "file was written: 1." in command(service, "send", file, "--snapshot").stderr
    expect_members(service, k1="ab")

    assert "Warning" not in send_run(service, x="a", y="b").stdout
    read = send_clusters.read_clustering

    def read_and_be_overtaken(*arguments):
        state = read(*arguments)
        service.produce("clusters", {"source": "crm", "record_id": "a", "cluster_id": "other"})
        return state

    with monkeypatch.context() as patch:
        patch.setattr(send_clusters, "read_clustering", read_and_be_overtaken)
        assert "a steward sent 1 change while" in send_run(service, x="ab").stdout
    send_run(service, x="ab")
    eventually(lambda: sum(map(bool, service.fused().values())) == 1)

    rows = saved(service, "cluster_id,source,x", "w,web,1", "w,web,2")
    command(service, "send", rows)
    eventually(lambda: "w" in service.fused() and service.drained())
    assert "lacks" not in command(service, "send", rows).stderr
    edited = saved(service, "cluster_id,source,x", "w,web,1", "w,web,3")
    assert "the file lacks: 1." in command(service, "send", edited).stderr

    typo = saved(service, "cluster_id,attribute,value", "ww,x,5")
    assert "do not exist: 'ww'" in command(service, "send-overrides", typo).stderr
    lift = saved(service, "cluster_id,attribute,value,deleted", "ww,x,,true")
    command(service, "send-overrides", lift)

    service.produce("facts", {"subject": "z", "relation": "owns", "object": "w", "extractor": "e"})
    service.produce("records", b'{"cluster_id": "w", "values": "secret"}')
    eventually(lambda: bool(service.dead_letters()) and service.drained())
    said = command(service, "erase", "w", "--yes").stdout
    assert "  Fact 'owns' of 'z'\n" in said
    assert "Dead letters: 1. Other entities' facts and overrides: 1." in said
