"""What is sent again after `erase`, through the commands and with two workers."""

import time

from tests.support.kafka.harness import eventually, record
from tests.support.kafka.run_commands import command, saved
from tests.support.kafka.traces import PARTITIONS, wait_for_shares


def facts(subject, target):
    item = {"subject": subject, "relation": "owns", "object": target}
    return [item | {"extractor": "e1"}, item | {"correct": True}]


def owned(service):
    live = {name: fused for name, fused in service.fused().items() if fused}
    return {name: [f["object"] for f in own["facts"].get("owns", [])] for name, own in live.items()}


def test_what_is_sent_again_stays_out_until_a_lift_or_a_new_record(service):
    wait_for_shares(workers := [service.worker(partitions=PARTITIONS) for _ in range(2)])
    header = "cluster_id,source,name,city"
    command(service, "send", saved(service, header, "ann,web,Ann,Oslo"))
    service.produce("records", [record("bob", n, name="Bob") for n in "12"], partition=0)
    service.produce("records", {"source": "crm", "record_id": "2", "deleted": True}, partition=0)
    service.produce("clusters", {"cluster_id": "rob", "merged_into": "bob"}, partition=0)
    eventually(lambda: "Deleted record '2'" in command(service, "erase", "bob", check=False).stdout)
    eventually(lambda: service.fused().get("bob", {}).get("merged_from") == ["rob"])

    assert "no id can keep them out" in command(service, "erase", "ann", "--yes").stdout
    assert "no id can" not in command(service, "erase", "bob", "--yes").stdout
    assert b'"record_id":"2"' in service.read("clusters")[-1].value()
    erased_at = len(service.history())
    command(service, "send", saved(service, header, "ann,web,Ann,s3cret"))
    service.produce("records", record("other", "2", name="s3cret"))
    service.produce("facts", *(facts(name, "s3cret") for name in ("ann", "bob", "rob")))
    service.produce("overrides", {"cluster_id": "bob", "attribute": "name", "value": "s3cret"})

    # The facts are kept out before the record that was sent ahead of them has been read.
    sent_at = int(time.time() * 1000) + 1
    time.sleep(0.01)
    outdated = sum(worker.metric("outdated_changes_total") for worker in workers)
    service.produce("facts", facts("ann", "Oak"))
    eventually(
        lambda: sum(worker.metric("outdated_changes_total") for worker in workers) > outdated
    )
    service.produce("records", record("ann", "3", name="New"), timestamp=sent_at)
    command(service, "erase", "bob", "--lift")
    service.produce("facts", facts("rob", "Elm"))
    eventually(lambda: owned(service) == {"ann": ["Oak"], "bob": ["Elm"]})
    assert service.values()["ann"] == {"name": "New"}
    assert "s3cret" not in str(service.history()[erased_at:])
