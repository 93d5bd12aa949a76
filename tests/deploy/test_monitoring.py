"""Real Prometheus scrapes Compose's workers and server, while its sample producer feeds them."""

import json
import math
import re
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import closing, contextmanager

import pytest
import yaml

from deploy.grafana.build import FOLDER
from deploy.kafka.local_kafka import free_port
from tests.support.kafka.harness import Service, eventually
from tests.support.server import Server
from tests.support.tools import DEPLOY, ROOT, output, tool

COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
PANELS = {
    panel["title"]: panel["targets"]
    for path in sorted(FOLDER.iterdir())
    for panel in json.loads(path.read_text())["panels"]
    if panel["type"] != "row"
}
VARIABLES = {"$job": "stream-fusion", "$__rate_interval": "2m", "$__range": "30m"}


class Prometheus:
    def __init__(self, service, server, address):
        self.service, self.server, self.address = service, server, address

    def get(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=30) as reply:
            return json.load(reply)["data"]

    def values(self, query):
        return [float(found["value"][1]) for found in self.get("query", query=query)["result"]]

    def draw(self, target):
        """The latest value of each legend entry, asked for as Grafana asks."""
        query, now = re.sub(r"\$[a-z_]+", lambda m: VARIABLES[m[0]], target["expr"]), time.time()
        if target["instant"]:
            found = self.get("query", query=query)["result"]
        else:
            found = self.get("query_range", query=query, start=now - 1, end=now, step=1)["result"]
        legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
        drawn = {
            legend.format(**line["metric"]): float((line.get("value") or line["values"][-1])[1])
            for line in found
        }
        assert len(drawn) == len(found), "two lines have one legend"
        return drawn

    def panel(self, title):
        return {name: v for target in PANELS[title] for name, v in self.draw(target).items()}


@contextmanager
def scraping(service, server):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    ports = *(worker.port for worker in service.workers), server.metrics_port
    targets = [f"127.0.0.1:{port}" for port in ports]
    config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
    (service.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    options = "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--log.level=warn"
    command = [tool("prometheus"), *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=service.folder) as process:
        try:
            yield Prometheus(service, server, address)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def prometheus(kafka, tmp_path_factory):
    options = [re.sub("^/", f"{ROOT}/", word) for word in COMPOSE["worker-1"]["command"][1:]]
    with closing(Service(kafka, tmp_path_factory.mktemp("monitoring"))) as service:
        (config := service.folder / "golden.toml").write_text("[golden]")
        workers = [service.worker(*options, "--config", config) for _ in range(2)]
        with closing(Server(service)) as server, scraping(service, server) as prometheus:
            server.get("/api/status")
            eventually(lambda: all(w.ready().metric("state_bytes") > 0 for w in workers))
            eventually(lambda: prometheus.values("sum(stream_fusion_ready)") == [2])
            service.run(*COMPOSE["sample"]["command"], "--companies=40", "--rate=20", "--seconds=6")
            server.get("/api/status")
            service.produce("records", b"not JSON")
            service.run("hold", "web", "--from", "2000-01-01", "--until", "2000-01-02")
            eventually(lambda: prometheus.values('ALERTS{alertstate="firing"}') == [1, 1])
            yield prometheus


@pytest.mark.parametrize("title", PANELS)
def test_every_query_of_every_panel_has_data(prometheus, title):
    def check(target):
        drawn = prometheus.draw(target)
        assert drawn and all(map(math.isfinite, drawn.values())), target["expr"]

    for target in PANELS[title]:
        eventually(lambda target=target: check(target), seconds=15)


def test_panels_add_up_over_workers(prometheus):
    def check():
        held = [worker.metric("facts_buffered") for worker in prometheus.service.workers]
        assert min(held) > 0
        assert prometheus.panel("Facts held and accepted")["held"] == sum(held)

    eventually(check)
    assert prometheus.panel("Workers ready") == {"Workers ready": 2}
    assert prometheus.panel("Dead letters") == {"Dead letters": 1}
    assert prometheus.panel("Alerts") == {"DeadLetters": 1, "SourceHeld": 1}
    assert list(prometheus.panel("Model").values()) == [2]
    assert prometheus.panel("How cells were decided") == {"model": 1}
    assert sum(prometheus.panel("Claims by source").values()) == pytest.approx(1, abs=0.05)


def test_the_dashboards_show_what_the_sample_was_made_with(prometheus):
    wins = prometheus.panel("Sources ranked")
    assert wins["registry"] > wins["web"]
    reliability = prometheus.panel("Extractor reliability")
    assert reliability["e1"] > reliability["e5"]


def test_every_alert_runs_on_series_that_exist(prometheus):
    (group,) = prometheus.get("rules")["groups"]
    for rule in group["rules"]:
        assert rule["health"] == "ok", rule
        for selector in re.findall(r"stream_fusion_\w+(?:{.*?})?", rule["query"]):
            assert prometheus.values(selector), selector


def test_the_metrics_keep_the_conventions(prometheus):
    text = prometheus.service.workers[0].get("/metrics")[1]
    output("promtool", "check", "metrics", input=text + prometheus.server.metrics)
