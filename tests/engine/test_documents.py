"""Documents are withdrawn and read again, and subjects may have no record."""

import cProfile
import json
import pstats
from random import Random

import msgspec
import pytest

from stream_fusion import fuse
from stream_fusion.cli.send.sending import without_time
from stream_fusion.core.json_codec import encode
from stream_fusion.engine.facts import rerun
from stream_fusion.engine.routing import ENTITIES
from stream_fusion.engine.state import keys
from stream_fusion.facts.fuser import FactFuser
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.input_items import parse_fact, to_item
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.stream.checkpoint import Checkpoint
from tests.support.backups import restored, snapshot_of
from tests.support.documents import SETTINGS, changing_companies
from tests.support.driver_faults import Faults
from tests.support.fact_claims import document
from tests.support.stream import Stream
from tests.support.verifier import differences, golden_of

CONFIG = parse_config(SETTINGS)
WITHDRAWAL = {"extractor": "a", "doc": "d", "deleted": True}


def send(stream, topic, *items, **options):
    stream.produce(topic, encode(items), **options)
    stream.rerun()
    return stream


def in_file(messages):
    rows = {"records": [], "facts": []}
    for topic, items in messages:
        rows[topic] += items
    fused = fuse(rows["records"], facts=rows["facts"], config=SETTINGS)
    return json.loads(msgspec.json.encode(fused))


@pytest.mark.parametrize("seed", range(6))
def test_any_schedule_and_a_restore_end_equal_to_the_file(seed, monkeypatch):
    monkeypatch.setattr(rerun, "CHUNK", 40)
    chance, stream = Random(seed), Stream(None, CONFIG, partitions=3, workers=2)
    messages, faults = changing_companies(seed, 12), Faults(stream, chance, rate=0.005)
    for topic, items in messages[:-10]:
        stream.produce(topic, encode(items), partition=chance.randrange(2) * (topic == "facts"))
        if chance.random() < 0.2:
            stream.start_rerun(chance.choice(stream.workers))
        for _ in range(chance.randrange(4)):
            faults.turn()
    faults.end()
    stream.rebalance()
    if seed % 2:
        stream = restored(stream, snapshot_of(stream), 5)
        stream.clock.now += 3600
    for topic, items in messages[-10:]:
        send(stream, topic, *items)
    expected = in_file(messages)
    assert differences(stream.history(), expected) == []
    facts_only = sum(not fused["members"] for fused in expected)
    assert sum(report.facts_only for report in stream.rerun_once()) == facts_only > 0


def read_in(doc, *subjects):
    return [
        row | {"start": 5}
        for subject in subjects
        for relation, said in (("works_at", "Oak"), ("works_at", "Elm"), ("likes", "Oak"))
        for row in document(said, None, "ab", subject, relation, doc)
    ]


def cited(stream):
    """What extractor a is cited for from the document d."""
    return {
        (name, relation, fact["object"])
        for name, fused in stream.fused().items()
        for relation, listed in fused["facts"].items()
        for fact in listed
        if {"extractor": "a", "doc": "d", "start": 5, "end": None} in fact["sources"]
    }


@pytest.mark.parametrize(
    ("narrowing", "left"),
    [
        ({}, 0),
        ({"subject": "x"}, 3),
        ({"relation": "Works At"}, 2),
        ({"object": "oak"}, 2),
        ({"subject": "x", "relation": "likes", "object": "Oak"}, 5),
        ({"extractor": "b"}, 6),
    ],
)
def test_any_of_subject_relation_and_object_narrows_a_withdrawal(narrowing, left):
    stream = send(Stream(), "facts", *read_in("d", "x", "y"), *read_in("other", "x", "y"))
    assert len(cited(send(stream, "facts", WITHDRAWAL | narrowing))) == left
    assert len(cited(send(stream, "facts", *read_in("d", "x", "y")))) == 6


def test_a_withdrawal_reads_only_its_documents_subjects(monkeypatch):
    others = [row for number in range(30) for row in read_in("other", f"s{number}")]
    stream, seen, votes = send(Stream(), "facts", *read_in("d", "x"), *others), [], FactFuser.votes

    def spy(fuser, extractions, *more, **named):
        seen.extend(extraction.subject for extraction in extractions)
        return votes(fuser, extractions, *more, **named)

    monkeypatch.setattr(FactFuser, "votes", spy)
    send(stream, "facts", WITHDRAWAL)
    assert set(seen) == {"x"}


def test_retracting_a_documents_facts_one_by_one_takes_linear_work():
    def calls(count):
        rows = [row for n in range(count) for row in document("Oak", None, "a", f"s{n}", doc="d")]
        stream = send(Stream(partitions=1), "facts", *rows)
        profile = cProfile.Profile()
        profile.runcall(send, stream, "facts", *(row | {"deleted": True} for row in rows[1:]))
        assert list(stream.fused()) == ["s0"]
        return pstats.Stats(profile).total_calls

    assert calls(200) < 5 * calls(50)


def test_a_withdrawal_keeps_out_an_older_fact_that_is_read_later():
    stream = send(Stream(), "facts", WITHDRAWAL | {"updated_at": "1970-01-01T00:00:09"})
    rows = [row | {"updated_at": "1970-01-01T00:00:01"} for row in read_in("d", "x")]
    assert cited(send(stream, "facts", *rows)) == set()
    assert cited(send(stream, "facts", *read_in("d", "x"))) != set()


def test_an_earlier_output_replaces_a_document_only_without_its_times_and_keeps_its_dates():
    def output(year):
        return [row | {"updated_at": year + "-01-01"} for row in read_in("d", "x")]

    stream = send(Stream(), "facts", *output("1969"))
    assert cited(send(stream, "facts", WITHDRAWAL, *output("1968"))) == set()
    changes = (parse_fact(row, row_stamp(0, None)) for row in output("1968"))
    assert len(cited(send(stream, "facts", *map(to_item, map(without_time, changes))))) == 3
    assert stream.fused()["x"]["facts"]["likes"][0]["as_of"] == "1968-01-01"


def test_a_withdrawal_that_loses_leaves_the_stored_facts_as_they_are():
    rows = [row | {"updated_at": "1970-01-01"} for row in read_in("d", "x")]
    stream = send(Stream(partitions=1), "facts", WITHDRAWAL, *rows)
    assert len(cited(stream)) == 3
    assert not any(b"true]]" in value for _, value in stream.stores(ENTITIES)[0].scan(keys.CLAIMS))


def test_a_retraction_counts_as_matched_once_or_not_at_all(monkeypatch):
    matched, add = [], Checkpoint.add

    def spy(checkpoint, task, step):
        matched.append(step.matched_retractions)
        add(checkpoint, task, step)

    monkeypatch.setattr(Checkpoint, "add", spy)
    stream = send(Stream(partitions=4, workers=2), "facts", *read_in("d", *"stuvwxyz"))
    one = read_in("d", "x")[1] | {"deleted": True}
    send(stream, "facts", WITHDRAWAL | {"doc": "D"}, one | {"start": 6})
    assert sum(matched) == 0
    send(stream, "facts", WITHDRAWAL, one)
    assert sum(matched) == 2


def spaces(stream):
    return {key[:1] for store in stream.stores(ENTITIES) for key, _ in store.scan(b"")}


def test_withdrawals_hold_no_text_and_go_with_an_erasure_or_with_time():
    stream = send(Stream(), "facts", *read_in("d", "x"))
    send(
        stream,
        "facts",
        *(WITHDRAWAL | {"extractor": e, "subject": "x", "object": "Elm"} for e in "ab"),
    )
    assert b"Elm" not in stream.stored() and b"elm" not in stream.stored()
    of_documents = {keys.DOCUMENTS, keys.WITHDRAWALS, keys.WITHDRAWAL_AGES}
    assert of_documents <= spaces(stream)
    assert not of_documents & spaces(send(stream, "clusters", {"cluster_id": "x", "erased": True}))
    send(stream, "facts", WITHDRAWAL).cutoff = int((stream.clock.now + 1) * 1e6)
    stream.clock.now += 10
    stream.rerun()
    assert not of_documents & spaces(stream)


def test_a_subject_gets_a_golden_row_with_a_record_or_with_the_setting():
    def golden():
        return sorted(golden_of((m.key, m.value) for m in stream.messages(stream.topics.golden)))

    def facts_only():
        return sum(report.facts_only for report in stream.rerun_once())

    stream = Stream(None, parse_config(SETTINGS | {"golden": {"columns": ["ceo"]}}))
    send(stream, "facts", *document("Ida", subject="x"), *document("Per", subject="y"))
    assert (golden(), sorted(stream.fused()), facts_only()) == ([], ["x", "y"], 2)
    send(stream, "records", {"cluster_id": "x", "record_id": 1, "values": {"n": 1}})
    assert (golden(), facts_only()) == (["x"], 1)
    send(stream, "records", {"record_id": 1, "deleted": True})
    assert (golden(), facts_only()) == ([], 2)
    stream.restart(
        None, parse_config(SETTINGS | {"golden": {"columns": ["ceo"], "facts_only": True}})
    )
    assert (facts_only(), golden()) == (2, ["x", "y"])
