"""The stream and a file agree on sources and attributes that are spelled in several ways."""

import json

import pytest

import stream_fusion
from stream_fusion.core.json_codec import encode
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.messages.times import row_stamp
from stream_fusion.fusion.changes import RecordChange
from stream_fusion.fusion.fuser import Entity, Fuser
from stream_fusion.fusion.wins import claims_and_wins
from tests.support.learning import LearningService


def row(source, values, record_id="1"):
    return {"cluster_id": "a", "source": source, "record_id": record_id} | values


def from_both(rows, config):
    """Return the one fused record, which the stream and the file must agree on."""
    [from_file] = stream_fusion.fuse(rows, config=config)
    from_stream = LearningService(None, parse_config(config)).send_rows(rows).fused()["a"]
    assert from_stream == json.loads(encode(from_file))
    return from_stream


def test_two_spellings_of_a_source_are_two_sources():
    rows = [row("erp", {"x": "Oslo"}), row("ERP", {"x": "Oslo"}), row("crm", {"x": "Rome"})]
    fused = from_both(rows, {})
    assert [member["source"] for member in fused["members"]] == ["ERP", "crm", "erp"]
    assert (fused["values"], fused["evidence"]["x"]["records_total"]) == ({"x": "Oslo"}, 2)


@pytest.mark.parametrize("source", ["web_shop", "Web Shop", "WEBSHOP"])
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            {"attributes": {"net_sum": {"rule": "source_priority", "sources": ["web-shop"]}}},
            "1.500",
        ),
        ({"attributes": {"net_sum": {"rule": "max", "kind": "number"}}}, "20"),
        (
            {
                "attributes": {"net_sum": {"rule": "max", "kind": "number"}},
                "sources": {"web-shop": {"locale": "de_DE"}},
            },
            "1.500",
        ),
        (
            {
                "attributes": {"net_sum": {"rule": "max", "kind": "number"}},
                "sources": {"web-shop": {"scale": {"net_sum": 100}}},
            },
            "1.500",
        ),
        (
            {
                "attributes": {"net_sum": {"rule": "min", "kind": "number"}},
                "sources": {"web-shop": {"ignore": ["NetSum"]}},
            },
            "20",
        ),
        (
            {
                "attributes": {"net_sum": {"rule": "min", "kind": "number"}},
                "constraints": ["not(NETSUM < 10)"],
            },
            "20",
        ),
    ],
    ids=["priority", "no setting for the source", "locale", "scale", "ignore", "constraint"],
)
def test_a_setting_applies_to_every_spelling(source, config, expected):
    rows = [
        row(source, {"Net Sum": "1.500"}),
        row("crm", {"NET_SUM": "20"}),
        row("erp", {"net_sum": "20"}),
    ]
    assert from_both(rows, config)["values"] == {"net_sum": expected}


def test_a_claim_wins_under_the_spelling_that_is_published():
    records = [RecordChange(row_stamp(0, None), "erp", "1", "a", {"Net Sum": 20})]
    [fused] = Fuser(None, parse_config({"attributes": {"net_sum": {}}})).fuse(
        [Entity("a", records)]
    )
    assert [claim[2:] for claim in claims_and_wins(records, fused)] == [("net_sum", True)]
