import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_fusion import fuse
from stream_fusion.core import limits
from stream_fusion.core.config import TopicConfig
from stream_fusion.core.errors import FusionError, InvalidItem
from stream_fusion.formats.files.fused_files import write_json_lines
from stream_fusion.formats.messages.dead_letters import REASONS
from stream_fusion.formats.messages.envelopes import pack, unpack
from stream_fusion.formats.messages.input_items import (
    parse_fact,
    parse_override,
    parse_record,
    to_item,
)
from stream_fusion.formats.messages.json_items import load_items, load_json
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.fusion.changes import Stamp
from tests.support.stream import Stream

STAMP = Stamp(1, 0, 0, 0, "topic")
RECORD = {"cluster_id": "c", "record_id": "r", "values": {"x": 1}}
FACT = {"extractor": "e", "subject": "s", "relation": "r", "object": "o"}
OVERRIDE = {"cluster_id": "c", "attribute": "x", "value": None}
VALID = [(parse_record, RECORD), (parse_fact, FACT), (parse_override, OVERRIDE)]


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"record_id": " "}, "missing_field"),
        ({"record_id": True}, "bad_field"),
        ({"record_id": 1.5}, "bad_field"),
        ({"cluster_id": "x" * (limits.NAME_LENGTH + 1)}, "too_large"),
        ({"deleted": "false"}, "bad_field"),
        ({"values": []}, "bad_field"),
        ({"values": {"": 1}}, "bad_field"),
        ({"values": {"x": nested(limits.NESTING + 1)}}, "too_deep"),
        ({"values": {"x": "x" * limits.RECORD_BYTES}}, "too_large"),
        ({"values": dict.fromkeys(map(str, range(limits.ATTRIBUTES + 1)))}, "too_large"),
        ({"updated_at": "yesterday"}, "bad_time"),
        ({"updated_at": "2026"}, "bad_time"),
        ({"updated_at": "202603010900"}, "bad_time"),
        ({"updated_at": -1e16}, "bad_time"),
        ({"updated_at": "2999-01-01"}, "future_time"),
    ],
)
def test_a_bad_record_says_why(change, reason):
    with pytest.raises(InvalidItem) as raised:
        parse_record(RECORD | change, STAMP)
    assert raised.value.reason == reason


def test_ids_times_and_values_at_the_edge():
    values = {"x": nested(limits.NESTING), "zip": "00501", "big": 10**30, "ratio": 1.0}
    change = parse_record({"cluster_id": 7, "record_id": 17, "values": values}, STAMP)
    assert (change.cluster_id, change.record_id, change.source) == ("7", "17", "")
    assert json.dumps(Stream().send(change).values()["7"]) == json.dumps(values, sort_keys=True)
    spellings = "2026-03-01T09:00:00Z", "2026-03-01 09:00", "2026-03-01T10:00+01:00", 1772355600
    times = {parse_record(RECORD | {"updated_at": time}, STAMP).stamp.time for time in spellings}
    assert times == {1772355600 * 10**6}


def test_envelopes_keep_order_and_refuse_a_newer_format():
    changes = [parse_record(RECORD | {"values": {"x": "y" * n}}, STAMP) for n in range(1200)]
    messages = list(pack(changes, 5))
    assert max(map(len, messages)) < 2**20
    assert [change for message in messages for change in unpack(message, "").changes] == changes
    with pytest.raises(FusionError, match="newer release"):
        unpack(b'[4,"anything"]', "The topic")
    with pytest.raises(InvalidItem):
        unpack(b"[4,", "The topic")


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=6,
)
fields = st.sampled_from(
    [
        *RECORD,
        *FACT,
        *OVERRIDE,
        "source",
        "updated_at",
        "deleted",
        "via",
        "correct",
        "confidence",
        "doc",
        "start",
        "source_values",
    ]
)


@settings(max_examples=400)
@given(st.sampled_from(VALID), st.dictionaries(fields, anything, max_size=2))
@pytest.mark.long
def test_fuzzed_items_are_refused_or_fused_and_can_be_sent_again(valid, mutation):
    parse, item = valid
    try:
        change = parse(load_json(json.dumps(item | mutation).encode()), STAMP)
    except InvalidItem as error:
        reason = error.reason
    else:
        assert parse(to_item(change), STAMP) == change
        stream = Stream(partitions=1).send(parse_record(RECORD, STAMP._replace(time=0)), change)
        stream.rerun()
        assert stream.rejections == []
        return
    assert reason in REASONS


event_fields = st.sampled_from(["op", "before", "after", "source", "payload", "schema", "id", "at"])
EVENT = {"op": "u", "after": {"id": 1, "cluster_id": "c"}, "source": {"ts_ms": 1}, "id": 1}
fuzzed_bytes = st.binary(max_size=30) | st.dictionaries(event_fields, anything, max_size=2).map(
    lambda mutation: json.dumps(EVENT | {"cluster_id": "c"} | mutation).encode()
)


@settings(max_examples=400)
@given(st.none() | fuzzed_bytes, st.none() | fuzzed_bytes, st.sampled_from(["json", "debezium"]))
def test_fuzzed_bytes_raise_nothing_but_invalid_item(key, value, form):
    topic = TopicConfig("t", "s", form, updated_at="at" if form == "json" else None, types={})
    for decode in (
        lambda: load_items(value),
        lambda: unpack(value, ""),
        lambda: TopicDecoder(topic).decode(key, value, {"__debezium.oldkey": key}, STAMP),
    ):
        try:
            decode()
        except InvalidItem as error:
            reasons = {error.reason}
        else:
            reasons = set()
        assert reasons <= set(REASONS)


@pytest.mark.parametrize("digits", ["12345678901234567.89", "-0.1000000000000000000001", "0.25"])
def test_a_number_keeps_its_digits(tmp_path, digits):
    text = f'{{"cluster_id": "c", "record_id": 1, "values": {{"x": {digits}, "y": [{digits}]}}}}'
    stream, expected = Stream(partitions=1), f'"values":{{"x":{digits},"y":[{digits}]}}'.encode()
    stream.send(parse_record(load_json(text.encode()), STAMP))
    assert expected in stream.emitted_again("c")
    (tmp_path / "in.jsonl").write_text(text)
    write_json_lines(tmp_path / "out.jsonl", fuse(tmp_path / "in.jsonl"))
    assert expected in (tmp_path / "out.jsonl").read_bytes()


def test_decimals_that_one_float_would_hold_are_different_values(tmp_path):
    rows = [f'{{"cluster_id": "c", "x": 12345678901234567.{end}}}\n' for end in (11, 89, 89)]
    (tmp_path / "in.jsonl").write_text("".join(rows))
    (fused,) = fuse(tmp_path / "in.jsonl")
    assert (str(fused.values["x"]), fused.evidence["x"].records_total) == (
        "12345678901234567.89",
        2,
    )


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"1e400", "out of range"),
        (b"-1e-400", "out of range"),
        (b"9" * 5000, "out of range"),
        (rb'"cut \ud83d"', "surrogate"),
        (rb'"\ude00 cut"', "surrogate"),
        (b'"\xe9"', "UTF-8"),
        (b"NaN", "malformed"),
    ],
    ids=lambda value: value[:12],
)
def test_an_unreadable_item_costs_only_itself(bad, cause):
    item = b'{"values": {"x": ' + bad + b"}}"
    first, unreadable, last = load_items(b' [ {"a": "\xc3\xa9],"} ,\n' + item + b",{} ] ")
    assert (first, unreadable.data, last) == ({"a": "é],"}, item, {})
    assert cause in str(unreadable.error)
    with pytest.raises(InvalidItem, match=r"malformed|truncated|range|UTF-8|surrogate"):
        load_items(b"[{}, " + item)


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("form", [int, str, float])
def test_a_count_since_1970_in_any_unit_and_type(unit, form):
    change = parse_record(RECORD | {"updated_at": form(1790101012 * unit)}, STAMP)
    assert change.stamp.time == 1790101012 * 10**6
