"""The golden topic, on the driver."""

import json
from dataclasses import replace

import pytest
from msgspec import structs

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.stream.position import GoldenTopic
from tests.support.identity_service import Service
from tests.support.verifier import golden_of


def config(columns=("x",), attributes=None, sources=None, **golden):
    others = {"attributes": attributes or {}, "sources": sources or {}}
    return parse_config({"golden": {"columns": list(columns)} | golden} | others)


def messages(service):
    return service.messages(service.topics.golden)


def rows(service):
    service.settle()
    return golden_of((m.key, m.value) for m in messages(service))


def test_a_row_is_typed_read_in_its_sources_locale_and_has_every_column():
    kinds = {"born": {"kind": "time"}, "staff": {"kind": "number"}, "vip": {"kind": "boolean"}}
    locales = {"uk": {"locale": "en_GB"}, "us": {"locale": "en_US"}}
    wanted = config(["Born", "staff", "vip", "fax"], kinds, locales, source=True, confidence=True)
    service = Service(None, wanted)
    for number in range(8):  # Either spelling may be the published one.
        item = {"cluster_id": f"c{number}", "record_id": number}
        said = {"uk": f"0{number + 1}/10/1984", "us": f"10/0{number + 1}/1984"}
        service.say("records", [item | {"source": s, "values": {"born": said[s]}} for s in said])
    assert [row["Born"] for _, row in sorted(rows(service).items())] == [
        f"1984-10-0{day}" for day in range(1, 9)
    ]
    service.record("a", 1, staff="1,200", vip="yes", fax=["x"])
    service.say("overrides", {"cluster_id": "a", "attribute": "vip", "value": "no"})
    row = rows(service)["a"]
    assert [row[name] for name in ("Born", "staff", "vip", "fax")] == [None, 1200, False, '["x"]']
    assert (row["vip_source"], row["vip_confidence"], row["Born_source"]) == ("override", 1, None)
    fields = json.loads(messages(service)[-1].value)["schema"]["fields"]
    assert [field["field"] for field in fields] == list(row)
    assert [field["type"] for field in fields[1::3]] == ["string", "double", "boolean", "string"]
    assert [field["optional"] for field in fields[:2]] == [False, True]


def test_dates_and_instants_are_connects_counts():
    service = Service(None, config(["d", "t"], types={"d": "date", "t": "timestamp"}))
    service.record("a", 1, d="2 Jan 1970", t="1969-12-31T23:59:59.5Z")
    assert rows(service)["a"] == {"cluster_id": "a", "d": 1, "t": -500}


def test_a_row_goes_out_only_when_it_differs_and_leaves_with_its_entity():
    service = Service(None, config()).record("a", 1, x="1").record("a", 2, x="1", y="2")
    assert (len(service.history()), len(messages(service))) == (2, 1)
    service.record("b", 3, x="3").merge("b", "a").assign("a", 3).record("c", 4, x="4").erase("c")
    assert list(rows(service)) == ["a"]
    assert rows(service.delete(1, 2, 3)) == {}


def test_it_fills_when_it_is_turned_on_or_changes_and_spares_the_fused_topic():
    service = Service(workers=2).record("a", 1, x="1", y="2").record("b", 2, x="3")
    service.restart(None, config())
    assert rows(service) == {"a": {"cluster_id": "a", "x": "1"}, "b": {"cluster_id": "b", "x": "3"}}
    service.restart(None, config("xy"))
    assert [rows(service)[name]["y"] for name in "ab"] == ["2", None]
    service.restart(None, config("xy"))
    assert (len(rows(service)), len(messages(service)), len(service.history())) == (2, 4, 2)

    service.restart()
    service.delete(2).record("c", 3, x="5")
    service.restart(None, config("xy"))
    assert (sorted(rows(service)), len(messages(service))) == (["a", "c"], 6)

    service.layout = replace(service.layout, golden=("made anew", 3))
    service.restart(None, config("xy"))
    assert (len(rows(service)), len(messages(service))) == (2, 8)


def test_a_key_stays_in_its_partition_when_the_topic_gets_more():
    service = Service(None, config())
    for x in "12":
        for name in "abcdef":
            service.record(name, name, x=x)
        service.layout = replace(service.layout, golden=("golden", 7))
        service.restart(None, config())
    assert len({(m.key, m.partition) for m in messages(service)}) == 6


def test_a_row_that_is_too_large_is_withdrawn_and_reported():
    service = Service(None, config("abcd")).record("a", 1, a="x")
    for name in "abcd":  # As text, each quote is escaped twice.
        service.record("a", name, **{name: ['"' * 70_000]})
    service.delete(1)
    assert (rows(service), list(service.fused())) == ({}, ["a"])
    assert "golden.columns" in service.rejections[-1].detail


def test_another_format_is_refused_while_the_topic_has_the_old_keys():
    service = Service(None, config())
    for task in service.workers[0].loop.owned.tasks.values():
        task.position = structs.replace(task.position, golden=GoldenTopic("golden", 3, "other"))
    service.record("a", 1, x=1).restart(None, config())
    with pytest.raises(FusionError, match="holds other"):
        service.settle()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (config(["x", "X_Source"], source=True), "'x_source' twice"),
        (config(types={"y": "date"}), "'y' is no column"),
    ],
)
def test_columns_that_cannot_be_are_refused(wrong, cause):
    with pytest.raises(FusionError, match=cause):
        Service(None, wrong)
