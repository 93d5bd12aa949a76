"""The command, and what is left on the disks. test_erasure_slow.py times that, and has controls."""

import json

import pytest

from stream_fusion.formats.messages.ids import NO_ENTITY
from tests.support.kafka.harness import eventually, record
from tests.support.kafka.traces import PARTITIONS, TOPICS, Traces, share_and_flush, wait_for_shares
from tests.support.verifier import golden_of

pytestmark = pytest.mark.slow


def test_an_erased_entity_leaves_no_byte_stays_out_and_leaves_its_id_nothing(service, tmp_path):
    (config := tmp_path / "golden.toml").write_text('golden.columns = ["name", "phone", "city"]')
    options = "--erasure-time", 8, "--config", config
    workers = [service.worker(*options, partitions=PARTITIONS) for _ in range(2)]
    wait_for_shares(workers)
    (traces := Traces(service)).send()
    service.produce(
        "records", b"{other", b'{"cluster_id": "jane", "values": "secret"}', partition=0
    )
    eventually(lambda: len(service.dead_letters()) == 2)
    share_and_flush(workers)
    assert traces.places() >= TOPICS | {"golden", "worker-0", "worker-1"}

    said = service.run("erase", "jane", "--yes").stdout
    assert "2 records, 1 override and 1 accepted fact" in said
    assert "Erased 'jane'" in said
    assert f"Partition 0, offsets {service.read('dead-letters')[1].offset()}\n" in said
    assert not any(each in said for each in ("secret", *traces.markers.values()))
    service.expect(traces.rest | {"jane": None})

    traces.send_record("jane")
    service.produce("records", record("jane", "3", name="New"), partition=1)
    service.expect(traces.rest | {"jane": {"name": "New"}})
    fused = service.fused()["jane"]
    assert (fused["members_total"], fused.get("facts", {})) == (1, {})

    eventually(traces.check_gone)
    assert traces.places(traces.kept) >= {"fused", "golden", "internal.entities-changelog"}
    rows = golden_of((row.key(), row.value()) for row in service.read("golden"))
    assert rows["jane"] == {"cluster_id": "jane", "name": "New", "phone": None, "city": None}
    golden_ids = {json.loads(row.key())["payload"]["cluster_id"] for row in service.read("golden")}
    assert golden_ids == {"jane", *traces.rest, NO_ENTITY}  # Some sinks stop at an empty id.
    assert len(service.dead_letters()) == 2
    lines = service.run("tail", "--no-follow").stdout.splitlines()
    assert {json.loads(line)["cluster_id"] for line in lines} == {"jane", *traces.rest}
    assert not any("Kafka did not set" in each.log for each in workers)
    eventually(lambda: not any(each.metric("erasure_at_risk") for each in workers))
