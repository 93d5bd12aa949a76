import json

import pytest

from stream_fusion.stream.driver import Driver

OLD, NEW = "1970-01-01T00:00:01Z", "1970-01-01T00:00:02Z"


def send(driver, topic, **item):
    driver.produce(topic, json.dumps(item).encode())
    driver.settle()


@pytest.mark.parametrize(
    ("retention", "seconds", "returned"),
    [(100, 200, {"plain"}), (100, 50, set()), (None, 200, set())],
)
def test_only_an_old_plain_delete_is_forgotten(retention, seconds, returned):
    driver = Driver()
    driver.workers[0].loop.retention.markers = retention
    driver.settle()
    deleted = "plain", "assigned", "overridden", "erased"
    for name in *deleted, "live":
        send(driver, "records", cluster_id=name, record_id=name, values={"x": 1}, updated_at=NEW)
    send(driver, "clusters", record_id="assigned", cluster_id="assigned")
    send(driver, "overrides", cluster_id="overridden", attribute="y", value=1)
    send(driver, "clusters", cluster_id="erased", erased=True)
    for name in deleted:
        send(driver, "records", record_id=name, deleted=True, updated_at=NEW)
    driver.clock.now += seconds
    for _ in range(10):  # A step that finds nothing ends the turn.
        driver.settle()
    for name in *deleted, "live":
        send(driver, "records", cluster_id=name, record_id=name, values={"x": 0}, updated_at=OLD)
    values = {name: fused["values"] for name, fused in dict(driver.history()).items() if fused}
    assert values == {"live": {"x": 1}} | {name: {"x": 0} for name in returned}
