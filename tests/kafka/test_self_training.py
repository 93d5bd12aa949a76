"""Two workers that start without a model, on generated customers."""

import pytest

from stream_fusion.samples.customers import Customers
from stream_fusion.stream.models_topic import ModelsTopic
from tests.support.kafka.harness import eventually
from tests.support.learning import BATCH, EVENT, as_item, precision

pytestmark = pytest.mark.slow

HELD = "billing", ("limit",)


def test_a_cold_service_trains_a_model_and_catches_a_broken_source(service):
    customers = Customers(600, seed=1)
    workers = [service.worker("--learning", "auto") for _ in range(2)]

    def send(rows):
        items = list(map(as_item, rows))
        service.produce("records", *(items[at : at + 500] for at in range(0, len(items), 500)))

    def state():
        topic = ModelsTopic(service.topic("models"))
        topic.add((message.key(), message.value()) for message in service.read("models"))
        return topic.state

    def is_fused_well():
        deciders = {fused["evidence"]["limit"]["decided_by"] for fused in service.fused().values()}
        assert "model" in deciders, "".join(worker.log for worker in workers)
        assert precision(service.values(), customers, "limit") > 0.96

    for worker in workers:
        worker.ready()
    send(customers.rows())
    eventually(is_fused_well, 180)
    assert state().current("record").origin == "trained"
    assert not state().holds()

    customers.rewrite("billing", 1, BATCH, lambda row: {"limit": f"{row['limit']}00"})
    send(customers.rows(EVENT))
    eventually(lambda: [(h.source, h.attributes) for h in state().holds()] == [HELD])
    eventually(
        lambda: sum("hold" in f["evidence"]["limit"] for f in service.fused().values()) > 500
    )
    eventually(is_fused_well)
    assert not any("Training failed" in worker.log for worker in workers)
