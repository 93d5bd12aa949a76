"""The pages of holds, models and the sources' health, on a service of their own."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from stream_fusion.client.stored_models import read_models_topic, write_models_topic
from stream_fusion.formats.models.record_model import load_record_model
from stream_fusion.learning.service_models import HoldRevision
from stream_fusion.records.holds import Hold
from stream_fusion.samples.records import generate_records
from stream_fusion.settings.models import BrokerSettings
from tests.support.kafka.harness import Service, eventually, record
from tests.support.server import TOKENS, Server
from tests.support.tools import ROOT

pytestmark = pytest.mark.browser

NOW = datetime.now(UTC).replace(microsecond=0)
FIRMS = range(8)


def hours_ago(hours):
    return (NOW - timedelta(hours=hours)).isoformat()


@pytest.fixture(scope="module")
def broken(kafka, tmp_path_factory):
    """A service without a model, in which `erp` has loaded its limits in cents."""
    with closing(Service(kafka, tmp_path_factory.mktemp("holds"))) as service:
        service.worker()
        with closing(Server(service)) as server:
            service.workers[0].ready()
            ids = "cluster_id", "record_id", "source"
            rows = generate_records(20, seed=3)[0]
            service.produce(
                "records",
                [record(*[row.pop(name) for name in ids], **row) for row in rows],
                [record(f"f{n}", n, "erp", hours_ago(20), limit=500 + n) for n in FIRMS],
                [record(f"f{n}", f"f{n}", "bank", hours_ago(15), limit=500 + n) for n in FIRMS[1:]],
            )
            eventually(lambda: "8 values" in server.get("/sources", attribute="limit").text)
            cents = [record(f"f{n}", n, "erp", hours_ago(5), limit=50_000 + n) for n in FIRMS]
            service.produce("records", cents)
            eventually(lambda: "8 changes" in server.get("/sources", attribute="limit").text)
            yield service, server.ready()


def settings_of(service):
    return BrokerSettings(broker=service.broker, name=service.name)


def decide(page, choice, reason):
    page.get_by_label(choice).check()
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name="Save").click()


def test_a_steward_makes_keeps_and_releases_a_hold(broken, visit, audit):
    service, server = broken
    page = visit("/holds", at=server)
    page.get_by_role("link", name="Make a hold").click()
    page.get_by_label("Source").select_option("erp")
    page.get_by_label("From").fill(hours_ago(6))
    page.get_by_label("Attributes").fill("limt")
    page.get_by_role("button", name="Show what it covers").click()
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'limit'?")
    page.get_by_label("Attributes").fill("Limit")
    page.get_by_role("button", name="Show what it covers").click()
    expect(page.locator("main")).to_contain_text("8 current values replaced another")
    audit(page)
    page.get_by_label("Reason").fill("Loaded in <cents>")
    page.get_by_role("button", name="Make the hold").click()
    expect(page.get_by_role("status")).to_contain_text("Made by first")
    expect(page.get_by_role("row", name="f3")).to_contain_text(
        re.compile(r"503\s*50003\s*503 bank")
    )
    expect(page.locator(".backing")).to_contain_text(re.compile(r"earlier value\s*88%"))
    audit(page)
    server.expect("f0", {"limit": 500})

    other = visit("/entity?cluster_id=f3", "second", at=server)
    expect(other.get_by_role("row", name="erp")).to_contain_text(re.compile(r"503\s*held 50003"))
    audit(other)
    other.get_by_role("link", name="held").click()
    expect(other.get_by_role("heading", level=1)).to_contain_text("open")
    health = visit("/sources", "viewer", at=server)
    card = health.get_by_role("region", name="Health of limit")
    expect(card.get_by_role("listitem").filter(has_text="erp")).to_contain_text(
        re.compile(r"open hold\s*16 values.*8 changes", re.DOTALL)
    )
    expect(card.locator(".held")).to_have_count(3)
    audit(health)
    health.goto(page.url)
    expect(health.get_by_role("button", name="Save")).to_have_count(0)
    path = page.url.removeprefix(server.address)
    assert server.ask("POST", f"/decide{path}", token=TOKENS["viewer"]).status == 403

    decide(page, "Keep the hold", "Finance confirms")
    expect(page.get_by_role("status")).to_contain_text(
        re.compile("Kept by first.*Finance confirms")
    )
    assert ",kept," in service.run("holds").stdout
    decide(other, "Release the hold", "Too late")
    expect(other.locator("main")).to_contain_text("now kept, as first decided")
    expect(other.get_by_label("Reason")).to_have_value("Too late")
    assert server.values("f0") == {"limit": 500}
    decide(page, "Release the hold", "It was real")
    server.expect("f0", {"limit": 50_000})
    health.reload()
    expect(health.locator("main")).not_to_contain_text("50003")


def test_a_hold_that_the_service_found_is_listed_and_kept_by_the_command(broken, visit, audit):
    service, server = broken
    found = Hold("5c1e07aa", "web", ("city",), 0, 10**15, "open", "Many are cut short.", True, 40)
    topic = read_models_topic(settings_of(service))
    write_models_topic(settings_of(service), topic.messages([HoldRevision(found, False)]))
    eventually(lambda: found.id in server.get("/holds").text)
    page = visit("/holds", at=server)
    expect(page.get_by_role("row", name="web")).to_contain_text("Found by the service")
    audit(page)
    service.run("keep", found.id, "--steward", "a script", "--reason", "Known fault")
    eventually(lambda: "Known fault" in server.get("/hold", id=found.id).text)
    page.reload()
    expect(page.get_by_role("row", name="web")).to_contain_text("Kept by a script")


def test_a_steward_approves_a_proposal_and_rolls_it_back(broken, visit, audit):
    service, server = broken
    model, topic = (
        load_record_model(ROOT / "models/records"),
        read_models_topic(settings_of(service)),
    )
    time = int(NOW.timestamp()) * 10**6
    proposal = topic.messages_to_publish(
        model, "trained", time, "A source is new.", is_proposal=True
    )
    write_models_topic(settings_of(service), proposal)
    eventually(lambda: model.id in server.get("/models").text)

    def deciders():
        cells = server.get("/api/entity", cluster_id="c1").json["evidence"].values()
        return {cell["decided_by"] for cell in cells}

    page = visit("/models", at=server)
    expect(page.get_by_role("region", name="Proposals")).to_contain_text("A source is new.")
    page.get_by_role("link", name="See what it would change").click()
    changes = page.get_by_role("region", name="What it changes")
    expect(changes).to_contain_text(
        re.compile(r"Against a vote.* [1-9]\d* of 28 sampled", re.DOTALL)
    )
    audit(page)
    late = visit(page.url, "second", at=server)
    for who in page, late:
        who.get_by_label("Reason").fill("It reads dates better")
        who.get_by_role("button", name="Approve it").click()
        who.wait_for_load_state()
    expect(late.locator("main")).to_contain_text(f"The current model is now {model.id}")
    expect(page.get_by_role("region", name="Current")).to_contain_text("Published by first")
    expect(page.get_by_role("region", name="Proposals")).to_contain_text("None waits")
    eventually(lambda: "model" in deciders())

    page.get_by_role("link", name="See what it changed").click()
    expect(page.get_by_role("region", name="Why it came")).to_contain_text("A source is new.")
    page.get_by_label("Reason").fill("Not yet")
    page.get_by_role("button", name="Roll it back").click()
    expect(page.get_by_role("region", name="History")).to_contain_text("rolled back by first")
    audit(page)
    eventually(lambda: deciders() == {"vote"})
