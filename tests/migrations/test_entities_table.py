"""The pass over the entities table at a takeover, with faults and with partitions that lag."""

import json
from random import Random

import pytest

from stream_fusion.backup.repartition import Repartition
from stream_fusion.engine.routing import ENTITIES, TABLES
from stream_fusion.engine.state import keys
from stream_fusion.migrations import entities_table, migrate_entities
from stream_fusion.migrations.progress import PROGRESS
from stream_fusion.stream.topology import partition_of
from tests.support.driver_faults import Faults
from tests.support.identity_service import Service
from tests.support.stored_formats import STORED, as_stored_by_format_2, entries, opened


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(entities_table, "KEYS_PER_STEP", 1)


def erased_ids():
    """Both ids are erased, and a new record has reopened one of them."""
    service = Service(partitions=4, workers=2).record("closed", 1, x=1).erase("closed")
    service.record("open", 2, x=1).erase("open").record("open", 3, x=1)
    return service.record("other", 4, x=1).override("other", "555").fact("other", "Oak")


def assert_only_the_open_id_takes_facts(service):
    service.fact("closed", "s3cret").fact("open", "Elm")
    assert (service.owned("open"), service.owned("other")) == (["Elm"], ["Oak"])
    assert service.phones() == {"open": None, "other": "555"}
    assert b"s3cret" not in service.stored()


@pytest.mark.parametrize("seed", range(10))
def test_faults_in_mid_migration_lose_nothing(seed):
    service = as_stored_by_format_2(erased_ids())
    faults = Faults(service, Random(seed), 0.02)
    for _ in range(100):
        faults.turn()
    faults.end()
    service.rebalance()  # So that every worker has partitions, and reports its reruns.
    assert_only_the_open_id_takes_facts(service)


@pytest.mark.parametrize(("name", "is_kept"), [("open", True), ("closed", False)])
def test_a_fact_may_come_before_its_ids_partition_has_migrated(name, is_kept):
    service, home = as_stored_by_format_2(erased_ids()), partition_of(name, 4)
    root = next(root for root in "abcdefgh" if partition_of(root, 4) != home)
    first, second = service.workers
    service.rebalance({first: {0, 1, 2, 3} - {home}, second: []})
    via = {"subject": root, "relation": "owns", "object": name}
    fact = {"subject": name, "relation": "owns", "object": "Elm", "extractor": "e1", "via": via}
    service.produce("facts", json.dumps(fact).encode(), partition=(home + 1) % 4)
    assert b"Elm" in service.stored()
    service.rebalance()
    service.rerun()
    assert (b"Elm" in service.stored()) == is_kept


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_backup_of_an_old_service_is_migrated_after_its_restore(partitions):
    old, new = as_stored_by_format_2(erased_ids()), Service(partitions=partitions)
    new.clock.now = old.clock.now
    new.kafka.topic_ids.clear()
    new.kafka.topic_ids.default_factory = lambda: 2
    new.restart()
    new.kafka.logs.clear()  # A restore fills new topics, before any worker has started.
    new.kafka.commits.clear()
    new.workers[0].tables.tables.clear()
    repartition = Repartition(new.topics, new.layout, 4)
    for table in TABLES:
        messages = old.messages(old.topics.changelogs[table])
        latest = {(m.key, m.partition): m.value for m in messages}
        stored = sorted((*place, value) for place, value in latest.items() if value)
        for message in repartition.changelog(table, stored):
            new.kafka.append(message, 0)
    assert_only_the_open_id_takes_facts(new)


def test_a_new_fused_topic_is_filled_after_a_restart_in_mid_migration():
    stream = opened()
    stream.settle()
    stream.load(ENTITIES, {})
    stream.layout.outputs[ENTITIES] = "made anew", 1
    emitted = len(stream.history())
    stream.restart()
    (worker,) = stream.workers
    while not any(
        b'"cursor":"' in (task.store.get(PROGRESS) or b"")
        for task in worker.loop.owned.of(ENTITIES)
    ):
        worker.turn()
    stream.restart()
    stream.settle()
    assert "a" in dict(stream.history()[emitted:])


def test_of_the_spellings_that_format_1_kept_only_the_latest_override_stays():
    stream, key = opened(), keys.named(keys.PARTS, "a") + keys.DATED_OVERRIDE_PART
    tag, (time, *stamp), name, _, _, *rest = json.loads(entries(STORED[ENTITIES])[key + b'"x"'])
    later = json.dumps([tag, [time + 1, *stamp], name, "X", "later", *rest])
    stream.load(ENTITIES, {key + b'"X"': later.encode()})
    (store,) = stream.stores(ENTITIES)
    assert [found for found, _ in store.scan(key)] == [key + b'"X"']
    assert stream.values()["a"]["x"] == "later"


def test_a_table_of_the_current_format_is_read_once_and_left_as_it_is():
    for store in erased_ids().merge("old", "other").stores(ENTITIES):
        assert store.get(PROGRESS) == b'{"format":3,"cursor":null}'
        assert list(migrate_entities(store)) == []
        store.write({PROGRESS: None})
        for step in migrate_entities(store):
            assert (list(step.writes), step.forwards) == ([PROGRESS], [])
