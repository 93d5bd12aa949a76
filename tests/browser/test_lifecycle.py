"""Restarts, outages and the demo."""

import os
import re
import signal
import subprocess
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from deploy.kafka.local_kafka import LocalKafka, free_port
from tests.support.kafka.harness import COMMAND, ONE_THREAD, Service, eventually, record
from tests.support.server import Server

pytestmark = pytest.mark.browser


def cities(server):
    return [each["to"] for each in server.get("/api/history", cluster_id="a").json["items"]]


def test_it_resumes_after_a_crash_is_rebuilt_and_follows_topics_made_anew(service):
    worker = service.worker().ready()
    with closing(Server(service)) as server:
        service.produce("records", record("a", 1, city="Oslo"))
        server.expect("a", {"city": "Oslo"})
        server.stop(signal.SIGKILL)
        service.produce("records", record("a", 1, city="Molde"))
        server.start().expect("a", {"city": "Molde"})
        assert cities(server) == ["Molde", "Oslo"]

        assert server.stop() == 0
        next(server.data_dir.glob("*/index.sqlite")).write_bytes(b"damaged" * 1000)
        server.start("--rebuild").expect("a", {"city": "Molde"})

        service.produce("records", record("private", 2, city="Zqxjkv"))
        server.expect("private", {"city": "Zqxjkv"})
        server.stop()
        service.produce("clusters", {"cluster_id": "private", "erased": True})
        service.expect({"a": {"city": "Molde"}, "private": None})
        server.start()
        while (answer := server.get("/api/entity", cluster_id="private")).status == 503:
            pass
        assert answer.status == 404

        worker.stop()
        with service.admin() as admin:
            topics = [each for each in admin.list_topics() if each.startswith(service.name)]
        for topic in topics:
            service.delete_topic(topic.partition(".")[2])
        service.worker().ready()
        service.produce("records", record("b", 1, city="Bergen"))
        server.expect("b", {"city": "Bergen"})
        server.expect("a", None)
        assert "made anew" in server.log


def test_while_kafka_is_away_it_serves_what_it_has_and_says_so(kafka_tools, tmp_path, visit, audit):
    broker = LocalKafka(tmp_path / "kafka", free_port())
    broker.start()
    try:
        with (
            closing(Service(broker.address, tmp_path)) as service,
            closing(Server(service)) as server,
        ):
            service.worker().ready()
            service.produce("records", record("a", 1, city="Oslo"))
            server.expect("a", {"city": "Oslo"})
            page = visit("/entity?cluster_id=a&attribute=city", at=server)
            broker.pause()
            page.get_by_label("Reason").first.fill("Called them")
            page.get_by_role("button", name="Confirm").click()
            expect(page.locator("main")).to_contain_text("Kafka does not answer. Nothing was sent.")
            expect(page.get_by_role("alert")).to_have_text("Nothing was saved.")
            expect(page.get_by_label("Reason")).to_have_value("Called them")
            expect(page.locator("#freshness")).to_contain_text("No answer from Kafka")
            audit(page)
            assert server.values("a") == {"city": "Oslo"}
            assert float(re.search(r"\n\w+lag_seconds (.*)", server.metrics)[1]) > 5
            server.stop(signal.SIGKILL)
            assert server.start().ready().values("a") == {"city": "Oslo"}
            refused, page = page, visit("/dead-letters", at=server)
            expect(page.locator("main")).to_contain_text("Kafka does not answer, so this is what")
            expect(page.locator(".empty")).to_contain_text("None has been read yet")
            broker.resume()
            expect(page.locator("#freshness")).to_have_text("Up to date")
            eventually(lambda: server.get("/api/holds").status == 200)
            refused.get_by_role("button", name="Send it again").click()
            expect(refused.get_by_role("status")).to_contain_text("Applied.")
            service.produce("records", record("b", 2, city="Molde"))
            server.expect("b", {"city": "Molde"})
    finally:
        broker.stop()


def test_a_decision_that_no_worker_has_read_waits_however_old_it_is(service, visit):
    sent = {"cluster_id": "a", "attribute": "city", "value": "Oslo", "context": {"ref": "old"}}
    service.create_topic("overrides", 1)
    service.produce("overrides", sent, timestamp=int(time.time() - 3600) * 1000)
    with closing(Server(service)) as server:
        eventually(lambda: "Oslo" in server.get("/activity").text)
        page = visit("/activity?sent=old", at=server)
        expect(page.get_by_role("status")).to_contain_text("waiting for the workers")
        assert server.get("/pulse", sent="old").json["outcome"] == "waiting"


def test_the_demo_serves_its_pages_on_the_embedded_broker(tmp_path, visit):
    command = [*COMMAND, "demo", "--serve", "--port", "0"]
    env = os.environ | ONE_THREAD | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as demo:
        try:
            link = next(line for line in demo.stdout if line.startswith("Open ")).split()[1]
            page = visit(link, who=None)
            expect(page.locator("#freshness")).to_have_text("Up to date")
            page.goto(link.partition("?")[0] + "review?kind=cells")
            expect(page.locator(".signals")).to_be_visible()
            page.get_by_role("button", name="Confirm").click()
            expect(page.get_by_role("status")).to_contain_text("Applied.")
        finally:
            demo.terminate()
        assert demo.wait(60) == 0
    eventually(lambda: list(tmp_path.iterdir()) == [])
