from types import SimpleNamespace

import pytest

from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.fusion.changes import RecordChange, Stamp
from stream_fusion.worker import config_names as names_seen

CONFIG = {
    "attributes": {"status": {"rule": "newest"}, "phnoe": {"kind": "phone"}},
    "topics": [
        {"topic": name, "source": name, "format": "debezium", "types": {}}
        for name in ("crm", "erp")
    ],
}


@pytest.fixture
def names(monkeypatch):
    monkeypatch.setattr(names_seen, "_FIRST_RECORDS_SECONDS", -1)
    return names_seen.NamesSeen(parse_config(CONFIG), None)


def read(names, topic, **values):
    names.add([RecordChange(Stamp.in_log(topic, 0, 0, 0), topic, "1", "c1", values)])
    names.report([])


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


def ignoring(**sections):
    return names_seen.NamesSeen(parse_config(sections | {"topics": CONFIG["topics"]}), None)


@pytest.mark.parametrize(
    ("sections", "meant"),
    [
        ({"attributes": {"ssn_no": {"ignore": True}}}, "ssn"),
        ({"attributes": {"salary": {"ignore": True}}}, "annual_salary"),
        ({"sources": {"cmr": {"ignore": True}}}, "crm"),
        ({"sources": {"crm": {"ignore": ["snn"]}}}, "ssn"),
    ],
)
def test_an_unmatched_ignore_is_reported_while_a_topic_is_silent(names, caplog, sections, meant):
    names = ignoring(**sections)
    for _ in range(2):
        read(names, "crm", ssn="1", annual_salary=2)
    (warning,) = caplog.messages
    assert "ignores nothing" in warning and f"Did you mean '{meant}'?" in warning


def test_an_unmatched_ignore_is_reported_again_when_the_close_name_appears(names, caplog):
    names = ignoring(sources={"crm": {"ignore": ["phone"]}})
    read(names, "erp", phone="555 0100")
    assert caplog.messages == []
    read(names, "crm", city="Oslo")
    read(names, "crm", zip="0150")
    read(names, "crm", phone_no="555 0100")
    assert [text.rpartition(". ")[2] for text in caplog.messages] == [
        "Check its spelling.",
        "Did you mean 'phone_no'?",
    ]


def test_stored_entities_show_a_misspelled_ignore_without_any_input(names, caplog):
    names = ignoring(attributes={"ssn_no": {"ignore": True}, "salary": {"ignore": True}})
    names.add_stored([RecordChange(Stamp.in_log("crm", 0, 0, 0), "crm", "1", "c1", {"ssn": 1})])
    names.report([])
    (warning,) = caplog.messages
    assert "Did you mean 'ssn'?" in warning


def test_an_attribute_that_intake_has_dropped_is_matched(names, caplog):
    names = ignoring(attributes={"SSN": {"ignore": True}, "salary": {"ignore": True}})
    names.add([RecordChange(Stamp.in_log("crm", 0, 0, 0), "crm", "1", "c1", {"ssn_kind": 1})])
    names.report(["ssn"])
    (warning,) = caplog.messages
    assert "attributes.salary.ignore ignores nothing" in warning


def test_a_name_that_only_the_model_has_matches_no_ignore(names, caplog):
    model = SimpleNamespace(attributes=["ssn"], sources=[])
    config = parse_config({"attributes": {"ssn": {"ignore": True}}})
    read(names_seen.NamesSeen(config, model), "crm", ssn_no="1")
    assert "Did you mean 'ssn_no'?" in caplog.text


def test_a_column_that_is_ignored_only_in_files_is_reported_once(names, caplog):
    names = ignoring(columns={"ignore": ["SSN", "exported_at"]})
    for source in "crm", "erp":
        read(names, source, ssn="1")
    (warning,) = caplog.messages
    assert "set attributes.ssn.ignore = true" in warning


def test_a_setting_that_misses_an_attribute_is_a_leak_until_its_name_appears(names):
    names = ignoring(attributes={"ssn_no": {"ignore": True}})
    read(names, "crm", city="Oslo")
    assert not names.may_leak
    read(names, "crm", ssn="1")
    assert names.may_leak
    read(names, "crm", ssn_no="1")
    assert not names.may_leak


def test_an_attribute_that_is_ignored_only_in_files_is_a_leak(names):
    read(names := ignoring(columns={"ignore": ["ssn"]}), "crm", ssn="1")
    assert names.may_leak
