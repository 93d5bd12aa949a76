"""What can be told of the deployment files without a Docker engine, a cluster or Grafana."""

import json
import re
import textwrap
import tomllib
from collections import defaultdict
from itertools import chain
from pathlib import PurePosixPath

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from deploy.grafana.build import FOLDER, render
from stream_fusion.kafka.connection import Connection
from stream_fusion.settings.models import WorkerSettings
from tests.support.project import PROJECT
from tests.support.tools import DEPLOY, ROOT, output

IMAGE_OF_CONNECT = DEPLOY / "connect/Dockerfile"
CASES = ROOT / "tests/deploy/alert_cases.yml"
METRICS = "--metrics-port", "6066"


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


@pytest.fixture(scope="module")
def compose():
    config = output("docker-compose", "-f", DEPLOY / "compose.yaml", "config")
    return yaml.safe_load(config)["services"]


def manifests(folder):
    built = yaml.safe_load_all(output("kustomize", "build", folder))
    return {manifest["kind"]: manifest for manifest in built}


def on_host(service, path):
    """The file in the checkout that a container sees at this path."""
    path = PurePosixPath(path)
    (mount,) = (mount for mount in service["volumes"] if path.is_relative_to(mount["target"]))
    return DEPLOY / mount["source"] / path.relative_to(mount["target"])


def test_compose_publishes_on_loopback_only_and_pins_its_images(compose):
    ports = [port for service in compose.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    for service in compose.values():
        assert "build" in service or re.fullmatch(r"\w+/\w+:v?\d+\.\d+\.\d+", service["image"])


def test_grafana_has_no_account_and_finds_its_files(compose):
    grafana = compose["grafana"]
    settings = grafana["environment"]
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert on_host(grafana, settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()
    (provider,) = load("grafana/provisioning/dashboards/stream-fusion.yaml")["providers"]
    assert on_host(grafana, provider["options"]["path"]) == FOLDER
    (source,) = load("grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    interval = load("prometheus/prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == interval


def test_each_worker_is_scraped_and_has_its_own_volume_and_the_models(compose):
    workers = {name: s for name, s in compose.items() if "worker" in (s.get("command") or ())}
    (job,) = load("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"{name}:6066" for name in (*workers, "serve")]}]
    assert compose["serve"]["command"][1:] == list(METRICS)
    states = {on_host(worker, "/var/lib/stream-fusion") for worker in workers.values()}
    assert len(states) == len(workers) == 2
    for worker in workers.values():
        assert all(on_host(worker, folder).is_dir() for folder in worker["command"][2::2])
        listeners = compose["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
        assert f"//{worker['environment']['STREAM_FUSION_BROKER']}," in listeners


def test_the_postgresql_profile_gives_the_shipped_files_all_that_they_name():
    file, profile = ("-f", DEPLOY / "compose.yaml"), ("--profile", "postgresql")
    services = yaml.safe_load(output("docker-compose", *file, *profile, "config"))["services"]
    connect, worker = services["connect"], services["tables"]["environment"]
    files = [on_host(connect, path) for path in connect["command"]]
    texts = [path.read_text() for path in (*files, DEPLOY / "connect/connect.properties")]
    given = {*connect["environment"], *re.findall(r"(\w+)=", IMAGE_OF_CONNECT.read_text())}
    assert set(re.findall(r"\$\{env:(\w+)", "".join(texts))) <= given
    source, sink = (json.loads(text)["config"] for text in texts[:2])
    config = tomllib.loads(on_host(services["tables"], worker["STREAM_FUSION_CONFIG"]).read_text())
    tables = source["table.include.list"].split(",")
    assert [own["topic"] for own in config["topics"]] == [f"db.{table}" for table in tables]
    assert sink["topics"] == f"{worker['STREAM_FUSION_NAME']}.golden"
    assert worker["STREAM_FUSION_SCHEMA_REGISTRY"].startswith(
        connect["environment"]["REGISTRY_URL"]
    )
    assert not any("ports" in services[name] for name in ("postgres", "registry", "connect"))


def test_the_manifests_are_valid_and_select_the_workers():
    built = manifests(DEPLOY / "kubernetes")
    for manifest in built.values():
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    pod = built["StatefulSet"]["spec"]["template"]
    assert built["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    budget = built["PodDisruptionBudget"]["spec"]
    assert budget["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert pod["spec"]["containers"][0]["image"] == f"{PROJECT['name']}:{PROJECT['version']}"


def test_the_pod_takes_its_credentials_from_a_secret_and_sends_them_over_tls(tmp_path):
    built = manifests(DEPLOY / "kubernetes")
    (worker,) = built["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    (tmp_path / "password").write_text("secret")
    secret = {"sasl_username": "fusion", "sasl_password_file": str(tmp_path / "password")}
    assert [variable["name"] for variable in worker["env"]] == [
        f"STREAM_FUSION_{name.upper()}" for name in secret
    ]
    config = tomllib.loads(built["ConfigMap"]["data"]["fusion.toml"])["worker"]
    options = Connection(WorkerSettings(**config | secret)).kafka_python()
    assert (options["security_protocol"], options["sasl_plain_password"]) == ("SASL_SSL", "secret")


def test_the_overlay_in_the_docs_builds(tmp_path):
    (overlay,) = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/how-to/deploy.md").read_text(), re.DOTALL
    )
    (tmp_path / "deploy").symlink_to(DEPLOY)
    (tmp_path / "production").mkdir()
    (tmp_path / "production/kustomization.yaml").write_text(textwrap.dedent(overlay))
    (tmp_path / "production/fusion.toml").write_text("# mine")
    built = manifests(tmp_path / "production")
    assert built["ConfigMap"]["data"] == {"fusion.toml": "# mine"}
    pod = built["StatefulSet"]["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == "my-team/fusion:1"
    assert {"name": built["ConfigMap"]["metadata"]["name"]} in [
        volume.get("configMap") for volume in pod["volumes"]
    ]


def test_the_server_is_a_component_that_shares_the_config_and_not_the_selector(tmp_path):
    (tmp_path / "deploy").symlink_to(DEPLOY)
    parts = "resources: [deploy/kubernetes]\ncomponents: [deploy/kubernetes/serve]"
    (tmp_path / "kustomization.yaml").write_text(parts)
    built = list(yaml.safe_load_all(output("kustomize", "build", tmp_path)))
    own = {each["kind"]: each for each in built if each["metadata"]["name"].endswith("-serve")}
    others = {each["kind"]: each for each in built if each not in own.values()}
    for manifest in own.values():
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    pod = own["StatefulSet"]["spec"]["template"]
    assert own["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    assert not others["Service"]["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert pod["spec"]["volumes"][0]["configMap"]["name"] == others["ConfigMap"]["metadata"]["name"]
    assert pod["spec"]["containers"][0]["image"] == f"{PROJECT['name']}:{PROJECT['version']}"


def test_the_dashboards_are_what_grafanas_builders_write():
    assert {path: path.read_text() for path in FOLDER.iterdir()} == render(), "make dashboards"


@pytest.mark.parametrize("text", render().values(), ids=[path.stem for path in render()])
def test_every_panel_is_explained_keeps_to_the_job_and_has_its_own_place(text):
    taken = []
    for panel in json.loads(text)["panels"]:
        x, y, w, h = map(panel["gridPos"].get, "xywh")
        taken += [(column, line) for column in range(x, x + w) for line in range(y, y + h)]
        if panel["type"] != "row":
            assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
            assert all('job="$job"' in target["expr"] for target in panel["targets"])
    assert sorted(taken) == [(x, y) for x in range(24) for y in range(len(taken) // 24)]


@pytest.mark.long
def test_the_alerts_fire_and_stay_quiet_as_their_cases_say():
    output("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    output("promtool", "test", "rules", CASES)


def test_every_alert_has_both_cases_and_advice():
    (group,) = load("prometheus/alerts.yml")["groups"]
    alerts = [rule["alert"] for rule in group["rules"]]
    cases = {
        (case["alertname"], "exp_alerts" in case)
        for test in yaml.safe_load(CASES.read_text())["tests"]
        for case in test["alert_rule_test"]
    }
    assert cases == {(alert, fires) for alert in alerts for fires in (True, False)}
    manual = (ROOT / "docs/reference/alerts.md").read_text()
    assert re.findall(r"^## (StreamFusion\w+)", manual, re.MULTILINE) == alerts


def test_the_lock_file_pins_every_dependency_within_its_range():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    locked = defaultdict(list)
    for each in (Requirement(line) for line in lines if not line.startswith("#")):
        [pin] = each.specifier
        assert (pin.operator, each.url) == ("==", None)
        locked[each.name].append(pin.version)
    extras = PROJECT["optional-dependencies"].values()
    for each in map(Requirement, chain(PROJECT["dependencies"], *extras)):
        if each.name != PROJECT["name"]:
            versions = locked[canonicalize_name(each.name)]
            assert versions, f"Run `make lock` for {each}."
            assert all(map(each.specifier.contains, versions)), f"Run `make lock` for {each}."
