"""What the workers and commands leave in Kafka beside their messages, and read again later."""

from confluent_kafka import TopicPartition

from stream_fusion.fusion.contradiction import digests
from stream_fusion.service.kafka.member import as_commit, as_offset
from stream_fusion.service.kafka.topics import is_trimmed_by_workers
from stream_fusion.stream.ports import Offset, Partition


def test_a_commit_names_its_topic_and_one_of_format_1_names_none():
    assert as_offset(TopicPartition("t", 0, 5, "topic id 7")) == Offset(5, 7)
    assert as_offset(TopicPartition("t", 0, 5, "")) == Offset(5, 0)
    assert as_commit(Partition("t", 0), Offset(5, 7)).metadata == "topic id 7"


def test_a_topic_that_was_made_for_the_workers_to_trim_is_known_by_its_mark():
    assert is_trimmed_by_workers({"cleanup.policy": "delete", "delete.retention.ms": "604800001"})


def test_what_a_steward_saw_keeps_its_digests():
    assert digests(["Tromsø", "TROMSØ", 12, ["a"], None]) == "0000 21f4 44cd a40c"
