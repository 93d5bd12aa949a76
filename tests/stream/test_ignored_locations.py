"""The locations table loses the values of an attribute that is ignored later."""

import pytest

from stream_fusion.engine.locations import ignoring as ignored_locations
from stream_fusion.engine.routing import LOCATIONS
from tests.support.ignoring import NO_LEADS, NO_SSN, SECRET, restart, send
from tests.support.kafka.harness import record
from tests.support.stream import Stream


def stored(stream):
    return b"".join(value for store in stream.stores(LOCATIONS) for _, value in store.scan(b""))


def has_removed(stream):
    return any(map(ignored_locations.has_removed_values, stream.stores(LOCATIONS)))


@pytest.fixture
def stream(monkeypatch):
    monkeypatch.setattr(ignored_locations, "_RECORDS_PER_STEP", 2)
    stream = Stream(partitions=2)
    send(stream, "records", *(record(f"c{n}", n, city="Oslo", ssn=SECRET) for n in range(9)))
    # The undated version of this record stays as a runner-up, and the other has only the secret.
    dated = record("c0", 0, city="Oslo", ssn=SECRET) | {"updated_at": "2020-01-01T00:00:00Z"}
    send(stream, "records", dated, record(None, "waiting", ssn=SECRET))
    return stream


def test_the_values_go_each_time_that_the_setting_is_added(stream):
    for _ in range(2):
        assert SECRET.encode() in stored(stream)
        restart(stream, NO_SSN)
        assert SECRET.encode() not in stored(stream)
        assert has_removed(stream)
        assert stream.values() == {f"c{n}": {"city": "Oslo"} for n in range(9)}
        restart(stream, {})
        send(stream, "records", record("c1", 1, city="Oslo", ssn=SECRET))


def test_a_record_that_lost_its_only_value_is_not_deleted(stream):
    restart(stream, NO_SSN)
    send(stream, "clusters", {"source": "crm", "record_id": "waiting", "cluster_id": "c1"})
    assert stream.fused()["c1"]["members_total"] == 2


@pytest.mark.parametrize("config", [NO_LEADS, {"sources": {"crm": {"ignore": ["ssn"]}}}])
def test_what_is_ignored_for_one_source_stays(stream, config):
    before = stored(stream).count(SECRET.encode())
    restart(stream, config)
    assert stored(stream).count(SECRET.encode()) == before


def test_an_attribute_that_was_never_stored_starts_no_purge(stream):
    restart(stream, {"attributes": {"salary": {"ignore": True}}})
    assert not has_removed(stream)
