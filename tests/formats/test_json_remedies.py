"""A message that is not JSON gets a remedy that fits its cause."""

import pytest

from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.messages.json_items import load_json


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ('{"a": 1}'.encode("utf-8-sig"), "byte order mark"),
        ('{"a": 1}'.encode("utf-16"), "UTF-16"),
        ('{"a": 1}'.encode("utf-16-be"), "UTF-16"),
        ('{"a": "ø"}'.encode("latin-1"), "not UTF-8"),
        (b'{"a": NaN}', "Send null"),
        (b'{"a": -Infinity}', "Send null"),
        (b'{"a": "NaN', "cut short"),
        (b'[{"a": 1},', "cut short"),
        (b'{"a": 1}\n{"a": 2}', "in an array"),
        (b"\0\0\0\0\x07\x08Oslo", "Avro"),
        (b"{'a': 1}", "Correct the JSON"),
    ],
)
def test_the_remedy_fits_the_cause(message, remedy):
    with pytest.raises(InvalidItem, match=remedy):
        load_json(message)
