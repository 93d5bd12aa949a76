import socket

import pytest

from deploy.kafka.local_kafka import LocalKafka, free_port


@pytest.mark.usefixtures("kafka_tools")
def test_the_local_broker_refuses_a_port_that_is_taken(tmp_path):
    broker = LocalKafka(tmp_path, port := free_port())
    with socket.create_server(("127.0.0.1", port)), pytest.raises(RuntimeError, match="listens"):
        broker.start()
