import json

import pytest

from stream_fusion.core.config import TopicConfig
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.formats.user_topics.decoder import TopicDecoder
from stream_fusion.fusion.changes import Stamp
from tests.support.connector_events import event, with_default
from tests.support.stream import Stream

OTHER_DATES = """
    geburtsdatum Gründungsdatum fecha_alta FechaNacimiento data_di_nascita data_de_venda dt_nasc
    datenaissance naissance fødselsdato doğum_tarihi Дата_рождения 出生日期 生年月日 생년월일
    startdate contract_renewal anniversary
"""


def read(*messages, headers=(), **settings):
    topic = TopicDecoder(TopicConfig("t", "crm", **{"format": "debezium"} | settings))
    stamp = Stamp.in_log("t", 0, 0, 0)
    changes = [topic.decode(None, json.dumps(m).encode(), dict(headers), stamp) for m in messages]
    topic.checks.report(), topic.checks.report()
    return changes[-1].values


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dateOfBirth", 1984),
        ("DOB", -5),
        ("joined", 20812),
        ("born", 1200),
        ("contract_to", 20812),
        ("born_on", 1984),
        ("year_end_date", 20812),
        ("valid_to_date", 20812),
        *((name, 20812) for name in OTHER_DATES.split()),
        ("last_modified", 1_790_000_000_000),
        ("opening_time", 30_600_000_000),
        ("valid_from", [20812]),
        ("anything", 1_790_000_000_000_000),
        ("anything", "AJY="),
        ("anything", "AYag"),
        ("credit_limit", "BfXhAAAA"),
        ("eintritt", 20812),
        ("holidays", [None, 20812]),
        ("expires", 2_932_896),
        ("terms_accepted", -5184),
        ("anything", 1_790_000_000_000),
        ("anything", 30_600_000_000),
        ("file_name", "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAA="),
        ("anything", "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"),
    ],
)
def test_what_looks_raw_is_left_out_unless_the_config_says_otherwise(name, value, caplog):
    assert read(event(**{name: value}), null="cleared") == {name: None}
    assert "decimal.handling.mode=string" in caplog.messages[-1]
    assert read(event(**{name: value}), as_sent=(name,)) == {name: value}
    row = {"id": 1, name: value}
    assert read(row, format="json") == {name: value}
    headers = {"__debezium.context.taskId": b"0"}
    assert read(row, format="json", headers=headers) == {name: None}


def test_ordinary_values_pass_without_schemas():
    row = {
        "employees": 20812,
        "founded": 1984,
        "birth_year": 1984,
        "lead_time": 5,
        "phone": 4712345678,
    }
    row |= {"city": "Oslo", "code": "AB12", "shop": "eBay", "price": "1200", "born": "1984-03-12"}
    row |= {"surname": "McDonald", "date": 19840312, "total": 12.5}
    assert read(event(**row)) == row


@pytest.mark.parametrize(
    "row",
    [
        {"born": 1984, "birth_weight": 3400, "birth_month": 3, "birth_order": 2, "birth_day": 12},
        {"age_at_birth": 31, "country_of_birth": 276, "up_to_date": 1},
        {"points": 20812, "units_sold": 20812, "umsatz": 1_250_000, "bytesUsed": 2**33},
        {"zip": 20812, "population": 20812, "data_usage": 20812, "num_open": 20812, "update": 3},
        {"geburtsjahr": 1984, "geboren": 1984, "digest": "9e107d9d372bb6826bd81d3542a419d6"},
        {"renewals": 20812, "anniversary": 25, "graduation": 2004},
        {"imei": 861234567890123, "card_number": 2221000000000009},
        {"rate": "Variable", "discount": "SAVE2024", "price": "Free", "weight": "10kg"},
        {"rechtsform": "GmbH", "segment": "SaaS", "first_name": "JoJo", "sku": "Xb7Q"},
    ],
)
def test_a_value_that_only_resembles_a_raw_one_passes(row):
    assert read(event(**row)) == row


@pytest.mark.parametrize(("plain", "doubtful"), [(20812, 120), ("AJY=", "Anna"), ("AYag", "Oslo")])
def test_a_column_that_has_shown_a_raw_value_is_left_out_whole(plain, doubtful):
    assert read(event(x=doubtful)) == {"x": doubtful}
    assert read(event(x=plain), event(x=doubtful, y=doubtful)) == {"x": None, "y": doubtful}


def test_later_rows_of_a_snapshot_show_what_the_first_ones_hold():
    topics = [{"topic": "t", "source": "crm", "format": "debezium"}]
    stream = Stream(None, parse_config({"topics": topics}))
    rows = {"a": 120, "b": "Anna", "c": "JoJo", "d": 7}, {"a": 20812, "b": "AJY=", "c": "Per"}
    for number, row in enumerate(rows):
        message = event("r", id=number, cluster_id=f"c{number}", **row)
        stream.produce("t", json.dumps(message).encode())
    stream.settle()
    assert stream.values() == {"c0": {"c": "JoJo", "d": 7}, "c1": {"c": "Per"}}


def test_a_column_that_has_shown_text_keeps_its_odd_words():
    assert read(event(x="JoJo")) == {"x": None}
    assert read(event(x="Peter"), event(x="JoJo")) == {"x": "JoJo"}


def test_a_column_comes_back_once_the_connector_sends_text():
    assert read(event(x="AJY="), event(x="1200")) == {"x": "1200"}
    assert read(event(x=20812), event(x="1984-03-12")) == {"x": "1984-03-12"}


def test_an_attributes_kind_outranks_its_name():
    kinds = {"a": "time", "b": "number", "born": "number", "price": "text"}
    settings = {"attributes": {name: {"kind": kind} for name, kind in kinds.items()}}
    topics = [{"topic": "t", "source": "crm", "format": "debezium"}]
    stream = Stream(None, parse_config(settings | {"topics": topics}))
    row = event(cluster_id="c", a=20812, b="Fuqa", born=3, price="Free")
    stream.produce("t", json.dumps(row).encode())
    stream.settle()
    assert stream.values() == {"c": {"born": 3, "price": "Free"}}


@pytest.mark.parametrize(
    ("events", "warnings"),
    [
        ([event(status="new")] * 2, 1),
        ([event(status="old")], 0),
        ([event(status="new", snapshot=None)], 0),
        ([event("r", status="new", snapshot="true"), event("r", status=None)], 0),
    ],
)
def test_a_default_that_may_stand_for_null_is_reported(events, warnings, caplog):
    read(*map(with_default, events))
    assert caplog.text.count("replace.null.with.default=false") == warnings


@pytest.mark.parametrize(("before", "warnings"), [(None, 1), ({"id": 1}, 0)])
def test_an_array_that_an_update_may_have_left_out_is_reported(before, warnings, caplog):
    read(event(sums=[1.5, 2], tags=["a", "b"]), *[event("u", before, sums=None, tags=None)] * 2)
    assert caplog.text.count("REPLICA IDENTITY FULL") == warnings


def test_a_field_that_no_message_has_is_reported_once(caplog):
    fields = {
        "a": "rare",
        "b": "adress.city",
        "c": "address.city",
        "d": "empty",
        "e": "address.cty",
    }
    rows = {"address": None, "empty": None}, {"rare": 1, "address": {"city": "Oslo"}}
    read(*({"id": 1} | row for row in rows), format="json", attributes=fields)
    (warning,) = caplog.messages
    assert "has the field 'address.cty', 'adress.city'." in warning
