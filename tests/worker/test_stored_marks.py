"""What the workers and commands leave in Kafka beside their messages, and read again later."""

from stream_fusion.fusion.contradiction import digests
from stream_fusion.kafka.member import as_commit, as_offset
from stream_fusion.kafka.retention import has_trimming_mark
from stream_fusion.stream.config_guard import ConfigSummary, current_summary
from stream_fusion.stream.offset_log import latest_offsets
from stream_fusion.stream.ports import Offset, Partition


def test_a_commit_names_its_topic_and_one_of_format_1_names_none():
    assert as_offset(5, "topic id 7") == Offset(5, 7)
    assert as_offset(5, "") == Offset(5, 0)
    assert as_commit(Partition("t", 0), Offset(5, 7)).metadata == "topic id 7"


def test_a_topic_that_format_2_made_for_the_workers_to_trim_is_known_by_its_mark():
    assert has_trimming_mark({"cleanup.policy": "delete", "delete.retention.ms": "604800001"})


def test_logged_offsets_keep_their_form():
    entries = [(b'["t",0]', b'["ab-1",[5,7]]'), (b"null", b'["ab-2",null]')]
    assert latest_offsets(entries) == {Partition("t", 0): Offset(5, 7)}


def test_the_summary_of_a_config_keeps_its_form():
    stored = b'{"is_given":true,"ignored":{"attributes":["ssn"]},"topics":["t"],"has_golden":true}'
    assert len(current_summary([(b"!config", stored)]).dropped_by(ConfigSummary())) == 4


def test_what_a_steward_saw_keeps_its_digests():
    assert digests(["Tromsø", "TROMSØ", 12, ["a"], None]) == "0000 21f4 44cd a40c"
