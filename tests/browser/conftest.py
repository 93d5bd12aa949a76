"""`make test-web`: the pages in Chromium, on real Kafka with a worker."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from stream_fusion.samples.records import generate_records
from tests.support.kafka.harness import Service, eventually, record
from tests.support.server import TOKENS, Server
from tests.support.tools import ROOT

MODEL = "--model", ROOT / "models/records"
AXE = ROOT / ".venv/axe/node_modules/axe-core/axe.min.js"
RUN_AXE = """async () => (await axe.run({preload: false})).violations.map(
    (each) => `${each.id}: ${each.nodes[0].html} ${each.nodes[0].failureSummary}`)"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The tests of the pages need `chromium` on the PATH.")
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=options)


@pytest.fixture(scope="session")
def fusion(kafka, tmp_path_factory):
    """A worker with the example model, and generated companies. Each test adds its own entities."""
    with closing(Service(kafka, tmp_path_factory.mktemp("pages"))) as service:
        service.worker(*MODEL).ready()
        ids = "cluster_id", "record_id", "source"
        rows = generate_records(40, seed=3)[0]
        service.produce(
            "records", [record(*[row.pop(each) for each in ids], **row) for row in rows]
        )
        yield service


@pytest.fixture(scope="session")
def server(fusion):
    with closing(Server(fusion)) as server:
        eventually(lambda: server.get("/api/status").json["entities"] == 40)
        yield server.ready()


@pytest.fixture
def given(fusion, server):
    """Makes an entity of each source's values, and waits until it is in the index."""

    def make(name, **sources):
        fusion.produce("records", [record(name, name, s, **own) for s, own in sources.items()])

        def is_indexed():
            found = server.get("/api/entity", source=min(sources), record_id=name).json
            return found.get("members_total") == len(sources)

        eventually(is_indexed)

    return make


@pytest.fixture
def visit(browser, server):
    """Opens a page as someone. A script's error, or a breach of the policy, fails the test."""
    contexts, errors = [], []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    def open_page(path, who="first", at=server, **options):
        contexts.append(context := browser.new_context(base_url=at.address, **options))
        if who:
            context.request.get(f"/?token={TOKENS[who]}")
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog))
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
    assert "ERROR" not in server.log


@pytest.fixture(scope="session")
def audit():
    """All of axe's rules: in light on a wide window, and in dark on a narrow one."""
    script = AXE.read_text()

    def check(page):
        page.wait_for_load_state()
        page.evaluate(script)
        for scheme, width in ("dark", 360), ("light", 1280):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(RUN_AXE) == [], (page.url, scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

    return check
