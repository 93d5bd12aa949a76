from stream_fusion.kafka import member as module
from stream_fusion.kafka.connection import Connection
from stream_fusion.settings.models import BrokerSettings
from stream_fusion.stream.ports import Partition
from tests.support.kafka.harness import eventually


def test_a_member_whose_client_never_rejoins_gets_a_new_one(service, monkeypatch):
    monkeypatch.setattr(module, "_REBALANCE_SECONDS", 0)
    service.create_topic("records", 1)
    connection, topic = Connection(BrokerSettings(broker=service.broker)), service.topic("records")
    member = module.Member(connection, service.name, "worker", session=3)

    def is_assigned():
        return {Partition(topic, 0)} in member.rebalances()

    member.subscribe([topic])
    eventually(is_assigned)
    member._consumer.unsubscribe()
    eventually(is_assigned)
    member.leave()
