import json

import pytest

from stream_fusion.engine.store import Rejection
from stream_fusion.formats.dead_letters import for_gap, for_message, for_rejection
from stream_fusion.formats.letter_search import letters_about

IDS, RECORDS = ["c3", "Zoë"], [("crm", "17"), ("erp", '["eu","42"]')]


def parts(value, offset=17, **more):
    value = value if isinstance(value, bytes | None) else json.dumps(value).encode()
    return for_message("t", 0, offset, "bad_field", "Mend it.", value=value, **more).parts


def found(messages):
    return [at for _, at in search(messages).places]


def search(messages):
    return letters_about((((0, n), m) for n, m in enumerate(messages)), IDS, RECORDS)


@pytest.mark.parametrize(
    "messages",
    [
        parts({"cluster_id": "c3"}),
        parts([{"via": {"subject": "Zoë"}}]),
        parts({"source": "crm", "record_id": 17}),
        parts({"after": {"id": 17}}),
        parts({"after": {"region": "eu", "number": 42}}),
        parts(b'{"cluster_id": "Zo\\u00eb", oops'),
        parts(b"\xff\x00Xc3Y"),
        parts(b"\x00\x00\x00\x00\x01Hc3Y"),
        parts(None, key=b"crm:17"),
        parts(None, headers=[("entity", b"\xffc3")]),
        for_rejection(Rejection("c3", "too_large", "Mend it.")).parts,
        [b"c3, from another producer"],
    ],
)
def test_a_mention_is_found(messages):
    assert found(messages) == [0]


@pytest.mark.parametrize(
    "messages",
    [
        parts({"cluster_id": "c30", "record_id": 5, "source": "crm", "values": {"age": 17}}),
        parts({"source": "erp", "record_id": 17}),
        parts({"after": {"region": "eu", "number": 43}}),
        parts(b"{c30 170"),
        for_gap("t", 0, 17, 17).parts,
        [None],
    ],
)
def test_other_ids_and_a_letters_own_fields_are_no_mention(messages):
    assert found(messages) == []


def test_parts_are_joined_even_with_others_between_them():
    ours, theirs = (parts(b"\xff" * 10**6 + name, at) for at, name in enumerate([b"c3", b"c4"]))
    assert len(ours) == 3
    assert found([part for pair in zip(ours, theirs, strict=True) for part in pair]) == [0, 2, 4]


def test_binary_letters_that_may_hide_an_id_are_counted():
    avro_17 = b"\x00\x00\x00\x00\x01\x22"
    hidden = parts(avro_17) + parts(None, key=avro_17) + parts(b"\xff" * 10**6)
    others = parts(b"{oops\n", headers=[("trace", b"\xff")]) + parts(b"\xffc3")
    assert search(others + hidden) == ([(0, 1)], 3)
