"""The index, fed by the real loop on the broker in memory."""

import json
import sqlite3
import stat
import time
from contextlib import closing
from random import Random

import pytest

from stream_fusion.core.config import Config, SourceConfig
from stream_fusion.core.errors import FusionError
from stream_fusion.fusion.review_items import cells_to_review
from stream_fusion.records.holds import Hold
from stream_fusion.stream.ports import Outgoing, Partition
from stream_fusion.web import decisions, review_queue
from stream_fusion.web.causes import causes_of
from stream_fusion.web.hold_view import unknown_name
from stream_fusion.web.index import (
    activity,
    dead_letters,
    entities,
    health,
    history,
    review,
    search,
    summaries,
)
from stream_fusion.web.index.database import FORMAT, Database, get_metadata
from stream_fusion.web.index.paging import page_of
from stream_fusion.web.pages import exports
from tests.support.index_scene import DAY, MARKER, Scene, assigned, override
from tests.support.kafka.harness import record


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path / "index")
    yield scene
    scene.database.close()


def test_history_has_each_change_of_a_value_with_its_cause(scene):
    scene.send("records", record("a", 1, city="Oslo", zip=1))
    scene.send("records", record("a", 1, city="Bergen", zip=True))
    scene.send("records", record("a", 2, "erp", city="Bergen"))
    scene.send("overrides", override("a", "city", "Bodø", steward="first", reason="Called"))
    scene.send("overrides", {"cluster_id": "a", "attribute": "city", "deleted": True})
    changes = history.changes(scene.db, "a", 100, None, causes_of).items
    assert [
        (each.before, each.after, each.why) for each in changes if each.attribute == "city"
    ] == [
        (
            "Bodø",
            "Bergen",
            "A steward lifted the override. Given by crm and erp, and no source disagrees.",
        ),
        ("Bergen", "Bodø", "Set by first: Called."),
        ("Oslo", "Bergen", "A source changed. Given by crm, and no source disagrees."),
        (None, "Oslo", "First seen, with 1 record. Given by crm, and no source disagrees."),
    ]
    assert sum(each.attribute == "zip" for each in changes) == 2
    paged, after = [], None
    while after or not paged:
        page = history.changes(scene.db, "a", 1, after, causes_of)
        paged, after = paged + page.items, page.next
    assert paged == changes


def test_history_and_activity_expire_and_the_entity_stays(scene):
    scene.send("records", record("a", 1, city="Oslo"))
    scene.send("overrides", override("a", "city", "Bodø"))
    scene.driver.clock.now += 3500
    scene.send("overrides", override("a", "city", "Molde"))
    scene.open(retention=1000)
    scene.read()
    assert scene.changes("a") == [("city", "Bodø", "Molde")]
    assert len(scene.decisions()) == 1
    assert scene.found("molde") == ["a"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("oslo", ["b", "a"]),  # Where it won comes first.
        ("CAFÉ orsted", ["a"]),
        ("ørst", ["a"]),
        ("2065550100", ["a"]),
        ("206.555.0100", ["a"]),
        ("555-0100", ["a"]),
        ("(206) 555-01", ["a"]),
        ("817 555 0162", ["b"]),
        ("jazz", ["b"]),
        ("京都", ["b"]),
        ("b", ["b"]),
        ("r-7", ["a", "b"]),
        ("erp/r-7", ["b"]),
        ("erp r-7", ["b"]),
        ("oslo jazz", ["b"]),
        ("oslo OR nowhere", []),
        ("won: oslo", []),
        ('"oslo*', ["b", "a"]),
        ("' ) -- \0 % ^", []),
    ],
)
def test_search(scene, query, expected):
    scene.send(
        "records",
        record("a", "r-7", name="Café Ørsted", city="Molde", phone="+1 (206) 555-0100"),
        record("a", "8", "erp", city="Molde"),
        record("a", "9", "web", city="Oslo"),
        record(
            "b",
            "r-7",
            "erp",
            city="Oslo",
            likes=["golf", "jazz", "ring 1-817-555-0162"],
            address="東京都港区",
        ),
    )
    assert scene.found(query) == expected


@pytest.mark.parametrize("query", ["oslo", "os"])
@pytest.mark.parametrize("count", [8, 130])
def test_search_forgets_old_values_and_pages_through_every_match_once(scene, count, query):
    scene.send("records", *(record(f"c{n}", n, city="Oslo") for n in range(count)))
    scene.send("records", record("c0", 0, city="Molde"), record("oslo", "x", city="Oslo"))
    scene.send("overrides", *(override(f"c{n}", "city", "Bodø") for n in range(1, 6)))
    pages, after = [], None
    while after or not pages:
        page = search.Search(scene.db, query).page(3, after)
        pages, after = pages + [each.cluster_id for each in page.items], page.next
    assert pages[0] == "oslo" or query == "os"
    assert set(pages[-5:]) == {f"c{n}" for n in range(1, 6)}
    assert sorted(pages) == sorted([*(f"c{n}" for n in range(1, count)), "oslo"])
    assert search.Search(scene.db, query).count() == count  # One matches by its id and a word.


@pytest.mark.parametrize(
    "spellings",
    [
        ["(206) 555-0142", "+12065550142", "2065550142", "1-206-555-0142", "12065550142"],
        ["020 7946 0958", "+44 20 7946 0958", "+44 (0)20 7946 0958", "00442079460958"],
        ["+353 1 496 0123", "01 496 0123", "(+353) 14960123"],
        ["O'Brien", "OBrien", "O\u2019Brien"],
        ["I.B.M.", "IBM"],
        ["Coca-Cola Co", "cocacola co"],
    ],
)
def test_any_spelling_finds_every_other(scene, spellings):
    scene.send("records", *(record(f"c{n}", n, x=text) for n, text in enumerate(spellings)))
    assert [len(scene.found(text)) for text in spellings] == [len(spellings)] * len(spellings)


@pytest.mark.parametrize("count", [3, 120])
def test_whole_words_come_before_beginnings_and_all_are_counted(scene, count):
    scene.send("records", *(record(f"w{n}", n, name="Northwind") for n in range(count)))
    scene.send("records", record("star", "s", name="North Star"))
    assert scene.found("North")[0] == "star"
    assert search.Search(scene.db, "North").count() == count + 1


def test_a_value_that_equals_the_query_comes_first(scene):
    scene.send("records", record("a", 1, name="North Star"), record("b", 2, name="North"))
    assert scene.found("north") == ["b", "a"]


def test_an_export_reads_every_page(scene, monkeypatch):
    monkeypatch.setattr(exports, "_PAGE_ROWS", 2)
    scene.send("records", *(record(f"c{n}", n, city="Oslo") for n in range(5)))
    hits = exports.all_items(scene.database, search.all_hits)
    assert sorted(hit.cluster_id for hit in hits) == [f"c{n}" for n in range(5)]


def test_health_keeps_replaced_values_and_follows_erasure_and_ignore(scene):
    def counts(source="erp"):
        return list(health.over_time(scene.db, source, "limit", 0, health.HOUR).values())

    def send(hours_ago, **values):
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - hours_ago * 3600))
        scene.send(
            "records", *(record(name, name, "erp", at, city="Oslo", **values) for name in "ab")
        )

    everything = Hold("h", "ERP", ("Limit",), 0, None)
    scene.send("records", *(record(n, n, source, limit=5) for n in "ab" for source in ("x", "y")))
    send(9, limit=5)
    assert health.count_changes(scene.db, everything) == {}
    send(6, limit=500)
    send(3)
    assert counts() == [(2, 2, 0), (2, 0, 2), (0, 0, 2)]
    assert health.count_changes(scene.db, everything) == {"limit": 2}
    assert unknown_name(scene.db, everything) is None
    scene.send("clusters", {"cluster_id": "a", "erased": True})
    assert health.changed_entities(scene.db, everything, 10) == ["b"]
    scene.open(config=Config(sources={"erp": SourceConfig(ignore=True)}))
    assert (counts(), health.changed_entities(scene.db, everything, 10)) == ([], [])
    assert counts("x") == [(1, 1, 0)]


def test_a_merged_id_leads_through_the_chain_until_it_stands_again(scene):
    scene.send("records", *(record(name, name, city=name * 3) for name in "abc"))
    scene.send("clusters", assigned("a", "b"), {"cluster_id": "a", "merged_into": "b"})
    merge = {"cluster_id": "b", "merged_into": "c"}
    scene.send("clusters", assigned("a", "c"), assigned("b", "c"), merge)
    assert [entities.resolve(scene.db, name) for name in "abcd"] == ["c", "c", "c", None]
    assert (scene.found("a"), get_metadata(scene.db, "entities")) == (["c"], 1)
    scene.send("clusters", assigned("a", "a"), {"cluster_id": "a", "merged_into": None})
    assert entities.resolve(scene.db, "a") == "a"
    scene.send("records", {"source": "crm", "record_id": "a", "deleted": True})
    assert entities.resolve(scene.db, "a") is None


def test_the_queue_is_that_of_the_review_command(scene):
    chance = Random(1)
    scene.send(
        "records",
        *(
            record(f"c{n % 9}", n, f"s{n % 7}", city=chance.choice("ABC"), zip=chance.choice("XY"))
            for n in range(40)
        ),
        *(record("split", name, city="Oslo") for name in "pq"),
    )
    scene.send("overrides", override("c1", "city", "Nowhere"), override("split", "city", "Bodø"))
    scene.send("clusters", assigned("q", "other"))
    listed, after = [], None
    while after or not listed:
        page = page_of(review_queue.review_items(scene.db, review.Filter(), after), 4)
        listed, after = listed + page.items, page.next
    fused = entities.newest(scene.db, 100, "").items
    assert [each.kind for each in listed[:3]] == ["suspended", "contradicted", "cell"]
    assert [(d.cluster_id, d.attribute) for d in listed[1:]] == [
        doubt[:2] for doubt in cells_to_review(fused, 100)
    ]
    some = [
        entry
        for entry, _ in review_queue.review_items(scene.db, review.Filter("all", "ZIP", 0.6), "")
    ]
    assert [(each.cluster_id, each.name) for each in some] == [
        doubt[:2] for doubt in cells_to_review(fused, 100, 0.6, ["ZIP"])
    ]
    scene.send("clusters", assigned("q", "split"))
    assert "suspended" not in {each.kind for each in review.queue(scene.db, review.Filter(), None)}


def test_a_spot_check_takes_every_cell_as_often_whatever_its_entity_has(scene):
    scene.send("records", record("wide", 1, a=1, b=1, c=1, d=1), record("slim", 2, a=1))
    scene.send("overrides", override("wide", "d", 2))
    drawn = [review_queue.draw_random_cell(scene.db, seed)[1:4:2] for seed in range(800)]
    shares = {cell: drawn.count(cell) / len(drawn) for cell in set(drawn)}
    cells = ("wide", "a"), ("wide", "b"), ("wide", "c"), ("slim", "a")
    assert shares == pytest.approx(dict.fromkeys(cells, 0.25), abs=0.05)


def test_precision_counts_each_cell_s_last_answer_for_one_model(scene):
    for name, model, was_right in [
        *(("a", "m", False), ("a", "m", True), ("b", "m", False), ("c", "m", True)),
        *(("c", "m", None), ("d", "older", True)),
    ]:
        context = {"checked_model": model, "was_right": was_right}
        scene.send("overrides", override(name, "city", "Oslo", context=context))
    scene.send("overrides", override("e", "city", "Oslo", context="not ours"))
    assert activity.precision(scene.db, "m") == (2, 1)


def test_wins_are_of_the_entities_as_they_are(scene):
    votes = {"crm": "Oslo", "erp": "OSLO", "web": "Molde"}
    scene.send("records", *(record("a", 1, source, city=city) for source, city in votes.items()))
    scene.send("records", record("b", 2, "web", city="Bodø"))
    assert summaries.wins(scene.db) == {
        ("crm", "city"): (1, 1),
        ("erp", "city"): (1, 1),
        ("web", "city"): (2, 1),
    }
    scene.send("records", {"source": "web", "record_id": 2, "deleted": True})
    assert summaries.wins(scene.db)["web", "city"] == (1, 0)
    assert list(summaries.wins_over_time(scene.db, "web", 0, 2**50).values()) == [(2, 1)]


def test_a_source_wins_though_the_evidence_has_no_room_for_it(scene):
    spellings = ["Oslo"] * 6 + ["OSLO", "oslo"]
    scene.send("records", *(record("a", 1, f"s{n}", city=c) for n, c in enumerate(spellings)))
    assert set(summaries.wins(scene.db).values()) == {(1, 1)}
    scene.send("records", record("a", 1, "web", city="Molde"))
    assert [key for key, share in summaries.wins(scene.db).items() if not share.won] == [
        ("web", "city")
    ]


def test_unlisted_winners_are_told_from_losers_in_any_spelling(scene):
    phones = ["(425) 555-0199", "425.555.0199", *["(206) 555-0142"] * 5]
    phones += "206-555-0142", "+1 206 555 0142", "N/A", "  "
    scene.send("records", *(record("a", 1, f"s{n:02}", phone=p) for n, p in enumerate(phones)))
    assert [share.won for share in summaries.wins(scene.db).values()] == [0, 0, *[1] * 7, 0]


def test_a_record_that_is_taken_out_gets_an_id_that_was_never_used(scene):
    scene.send("records", record("a", 1, city="Oslo"), record("a", 2, city="Oslo"))
    by = decisions.Signature(None, None)
    first = decisions.detach(scene.db, "a", ("crm", "2"), by)[-1].change.cluster_id
    scene.send("records", record(first, 3, city="Bodø"))
    assert decisions.detach(scene.db, "a", ("crm", "2"), by)[-1].change.cluster_id != first


def test_a_batch_that_fails_leaves_neither_rows_nor_offsets(scene, monkeypatch):
    scene.send("records", record("a", 1, city="Oslo"), read=False)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(summaries, "refresh", lambda *_: 1 / 0)
        scene.indexer.apply(scene.fetch(scene.topics.fused))
    scene.open()
    assert (scene.indexer.offsets, scene.changes("a")) == ({}, [])
    scene.read()
    scene.open()
    assert not scene.fetch(scene.topics.fused).messages
    assert scene.changes("a") == [("city", None, "Oslo")]


def test_fillers_and_foreign_messages_are_passed_over(scene):
    scene.send("records", record("a", 1, city="Oslo"))
    for topic in scene.indexer.appliers:
        for key, value in (b"", None), (b"a", b"{oops"), (b"\xff", b"\xff"), (None, b"[]"):
            scene.kafka.append(Outgoing(topic, value, key, 0), 0)
    scene.read()
    assert (scene.found("oslo"), len(scene.changes("a")), scene.decisions()) == (["a"], 1, [])
    assert dead_letters.counts(scene.db) == {}


def test_an_override_of_an_ignored_attribute_is_not_stored(scene):
    scene.driver.produce("overrides", json.dumps(override("a", "SSN", MARKER)).encode())
    scene.read()
    assert scene.indexer.offsets and MARKER.encode() not in scene.bytes()


def test_letters_go_when_they_are_cleared_from_the_topic(scene):
    scene.send("records", {"cluster_id": "a"}, {"cluster_id": "b"}, "text")
    assert dead_letters.counts(scene.db) == {"missing_field": 2, "bad_field": 1}
    scene.indexer.clean_up({Partition(scene.topics.dead_letters, 0): 2})
    assert dead_letters.counts(scene.db) == {"bad_field": 1}


def test_a_fused_topic_made_anew_keeps_history_and_loses_what_went_meanwhile(scene):
    scene.send("records", record("a", 1, city="Oslo"), record("b", 2, city="Bodø"))
    scene.send("records", {"source": "crm", "record_id": 2, "deleted": True}, read=False)
    scene.make_anew(scene.topics.fused)
    scene.send("records", record("a", 1, city="Molde"))
    assert scene.changes("a") == [("city", None, "Oslo"), ("city", "Oslo", "Molde")]
    assert (entities.resolve(scene.db, "b"), scene.found("bodo")) == (None, [])


def test_a_service_made_anew_leaves_nothing_of_the_old_one(scene):
    scene.send("records", record("a", 1, city=MARKER))
    scene.send("overrides", override("a", "city", MARKER))
    for topic in scene.indexer.appliers:
        scene.make_anew(topic)
    scene.read()
    assert (get_metadata(scene.db, "entities"), scene.decisions()) == (0, [])
    assert MARKER.encode() not in scene.bytes()


def test_after_a_long_absence_it_finds_what_compaction_has_hidden(scene):
    scene.send("records", record("a", 1, city="Oslo"), record("a", 2, "erp", city=MARKER))
    scene.send("records", {"source": "erp", "record_id": 2, "deleted": True}, read=False)
    for log in scene.kafka.logs.values():
        log.compact()
        log.entries = {at: each for at, each in log.entries.items() if each[0].value is not None}
    scene.read(now=time.time() + 2 * DAY)
    assert (scene.found("erp/2"), scene.found(MARKER), scene.found("oslo")) == ([], [], ["a"])


@pytest.mark.parametrize("seed", [None, 1, 2, 3, 4])
def test_an_erased_entity_leaves_no_byte_in_whatever_order_the_topics_are_read(scene, seed):
    def send(topic, *items):
        scene.send(topic, *items, read=seed is None)

    send("records", *(record(f"c{n}", n, name=f"Other {n}") for n in range(200)))
    send("records", record("host", "h", name="Host"), record("host", "x", "erp", note=MARKER))
    send("overrides", override("host", "note", f"{MARKER} 1", reason=MARKER))
    send("records", record("old", "o", name=f"{MARKER} 2"), record("a", "a", name=MARKER * 900))
    send("overrides", override("old", "name", f"{MARKER} 3"))
    send("overrides", {"cluster_id": "host", "attribute": "note", "deleted": True})
    send("clusters", assigned("x", "a", "erp", pinned=True, reason=MARKER, **{"from": "host"}))
    send("clusters", assigned("o", "a"), {"cluster_id": "old", "merged_into": "a"})
    named = [{"source": "crm", "record_id": "a"}]
    send("overrides", override("elsewhere", "city", f"{MARKER} 4", records=named))
    send("facts", {"subject": "a", "relation": "makes", "object": MARKER, "correct": True})
    send("records", {"cluster_id": "a", "values": {"name": MARKER}})
    send("overrides", override("c1", "name", "Kept"))
    assert seed or MARKER.encode() in scene.bytes()
    send("clusters", {"cluster_id": "a", "erased": True})
    send("records", record("a", "new", name="Newcomer"))
    if seed:
        scene.read(Random(seed).sample(list(scene.indexer.appliers), k=7))

    assert MARKER.encode() not in scene.bytes()
    assert scene.changes("a") == [("name", None, "Newcomer")]
    assert scene.decisions() == [("correct", "c1"), ("erase", "a")]
    assert (scene.found("kept"), len(scene.changes("c1")), scene.found("host")) == (
        ["c1"],
        2,
        ["host"],
    )
    assert dead_letters.counts(scene.db) == {"missing_field": 1}


def test_the_past_of_an_erased_entity_without_records_reaches_to_its_tombstone(scene):
    scene.send("facts", {"subject": "a", "relation": "makes", "object": "Kites", "extractor": "e"})
    for _ in range(3):
        scene.driver.workers[0].loop.start_rerun()
        scene.driver.settle()
    scene.send("overrides", override("a", "name", MARKER))
    fused = scene.topics.fused
    assert scene.changes("a") == [("name", None, MARKER)]
    scene.send("clusters", {"cluster_id": "a", "erased": True}, read=False)
    scene.read([*(topic for topic in scene.indexer.appliers if topic != fused), fused])
    assert MARKER.encode() not in scene.bytes()


@pytest.mark.parametrize("reopens", [False, True])
def test_decisions_that_an_erased_id_keeps_out_leave_no_byte(scene, reopens):
    scene.send("records", record("a", 1, name="Ann"))
    scene.send("clusters", {"cluster_id": "a", "erased": True})
    label = {"subject": "a", "relation": "makes", "object": MARKER, "correct": True}
    scene.send("facts", label, read=False)
    scene.send("overrides", override("a", "name", MARKER), read=False)
    if reopens:
        scene.send("records", record("a", "new", name="Newcomer"), read=False)
        scene.send("overrides", override("a", "name", "Kept"), read=False)
    scene.read()
    assert MARKER.encode() not in scene.bytes()
    assert scene.decisions() == [("erase", "a"), *[("correct", "a")] * reopens]


def test_a_decision_stays_while_the_workers_may_yet_reopen_its_id(scene):
    scene.send("records", record("a", 1, name="Ann"))
    scene.send("clusters", {"cluster_id": "a", "erased": True})
    scene.driver.clock.now = time.time()
    scene.send("facts", {"subject": "a", "relation": "makes", "object": "Kites", "correct": True})
    assert scene.decisions() == [("erase", "a"), ("accept", "a")]


def test_a_reader_that_holds_the_rewrite_up_does_not_end_it(scene):
    scene.send("records", record("a", 1, name=MARKER))
    scene.db.execute("PRAGMA busy_timeout = 10")
    with scene.database.reading() as reader:
        assert entities.resolve(reader, "a")
        scene.send("clusters", {"cluster_id": "a", "erased": True})
        assert MARKER.encode() in scene.bytes()
    scene.indexer.scrub()
    assert MARKER.encode() not in scene.bytes()


def test_the_files_are_private_and_for_one_server(scene):
    scene.send("records", record("a", 1, city="Oslo"))
    files = [scene.folder, *scene.folder.glob("index*")]
    assert {stat.S_IMODE(each.stat().st_mode) for each in files} == {0o700, 0o600}
    with pytest.raises(FusionError, match="in use by another server"):
        Database(scene.folder)


def test_a_newer_or_damaged_index_is_refused_until_it_is_rebuilt(scene):
    scene.send("records", record("a", 1, city="Oslo"))
    scene.database.close()
    with closing(sqlite3.connect(path := scene.folder / "index.sqlite")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(FusionError, match="newer release"):
        scene.open()
    path.write_bytes(b"no database" * 1000)
    with pytest.raises(FusionError, match="--rebuild"):
        scene.open()
    scene.open(rebuild=True)
    scene.read()
    assert scene.found("oslo") == ["a"]
