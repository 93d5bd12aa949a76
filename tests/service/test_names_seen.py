import pytest

from stream_fusion.formats.config_file import parse_config
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.service import names_seen

CONFIG = {
    "attributes": {"status": {"rule": "newest"}, "phnoe": {"kind": "phone"}},
    "topics": [{"topic": name, "source": name, "format": "debezium"} for name in ("crm", "erp")],
}


@pytest.fixture
def names(monkeypatch):
    monkeypatch.setattr(names_seen, "_FIRST_RECORDS_SECONDS", -1)
    return names_seen.NamesSeen(parse_config(CONFIG), None)


def read(names, topic, **values):
    names.add([RecordChange(Stamp.in_log(topic, 0, 0, 0), topic, "1", "c1", values)])
    names.report()


def test_a_name_counts_as_missing_only_once_every_table_has_sent_a_row(names, caplog):
    read(names, "crm", phone="555 0100")
    assert caplog.messages == []
    read(names, "erp", status="open")
    read(names, "erp", status="closed")
    (warning,) = caplog.messages
    assert "names 'phnoe', which no record has" in warning


def test_a_table_whose_attributes_are_listed_is_not_waited_for(names, caplog):
    topic = {"topic": "erp", "source": "erp", "attributes": {"status": "state"}}
    config = parse_config(CONFIG | {"topics": [topic], "sources": {"erp": {"locale": "de_DE"}}})
    read(names_seen.NamesSeen(config, None), "web", phone="555 0100")
    (warning,) = caplog.messages
    assert "names 'phnoe', which no record has" in warning
